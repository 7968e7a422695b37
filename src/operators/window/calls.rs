//! The two kinds of call in a window, and how far from its own row each looks.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, when};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;

use crate::acc::{self, Running};
use crate::agg::Udaf;
use crate::error::Result;
use crate::plan::{SqlCall, arrow_schema};
use crate::zset::number_at;

#[derive(Clone)]
pub(super) enum Call {
    Carried(Carried),
    /// With no reach, it needs its whole partition.
    Framed(Arc<dyn WindowExpr>, Option<Reach>),
}

#[derive(Clone)]
pub(super) struct Carried {
    pub(super) running: Arc<dyn Running>,
    pub(super) inputs: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) peers: Peers,
}

/// What a carried call makes of *peers*, the rows that tie in the `ORDER BY`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Peers {
    /// Each has a result of its own.
    Apart,
    /// All have the result of the first.
    First,
    /// All have the result of the last.
    Last,
    /// The call's one input is NULL in all but the first.
    Once,
}

/// No row further from a call's own than all of these matters to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    pub(super) rows: usize,
    /// Sets of peers, its own included.
    pub(super) groups: usize,
    /// In the first sort column, as a number.
    pub(super) distance: f64,
}

impl Reach {
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            rows: self.rows.max(other.rows),
            groups: self.groups.max(other.groups),
            distance: self.distance.max(other.distance),
        }
    }

    /// The distance, with room for rounding near a place.
    pub(super) fn distance_at(self, place: i64) -> f64 {
        self.distance + (self.distance + number_at(place).abs()) * millpond_sql::comparison::ROUNDING
    }

    /// How many rows on from the first of these places there is one that is as far as it reaches, or further.
    pub(super) fn along(self, mut places: impl Iterator<Item = i64>) -> Option<usize> {
        let first = places.next()?;
        let (mut last, mut groups) = (first, 0);
        let is_beyond = |(rows, place): &(usize, i64)| {
            (groups, last) = (groups + usize::from(*place != last), *place);
            let is_near = (number_at(*place) - number_at(first)).abs() <= self.distance_at(first);
            *rows >= self.rows && groups >= self.groups && (self.distance == 0.0 || !is_near)
        };
        (1..).zip(places).find(is_beyond).map(|(rows, _)| rows)
    }
}

impl Call {
    pub(super) fn of_sql(session: &SessionState, call: &SqlCall, schema: &DFSchema) -> Result<Self> {
        if let Some(carried) = carried(session, call, schema)? {
            return Ok(Self::Carried(carried));
        }
        // A padded or a stored column can be NULL, whatever the plan says.
        let names = schema.iter().map(|(name, _)| name.cloned()).collect();
        let lenient = DFSchema::from_field_specific_qualified_schema(names, &arrow_schema(schema))?;
        let (written, props) = (Expr::from(call.call.clone()), session.execution_props());
        let framed = create_window_expr_with_name(&written, "window", &lenient, props, &Default::default())?;
        Ok(Self::Framed(framed, reach(call, schema)))
    }

    pub(super) fn carried(&self) -> Option<&Carried> {
        if let Self::Carried(carried) = self { Some(carried) } else { None }
    }
}

fn skips_nulls(call: &SqlCall) -> bool {
    call.call.params.null_treatment == Some(NullTreatment::IgnoreNulls)
}

fn carried(session: &SessionState, call: &SqlCall, schema: &DFSchema) -> Result<Option<Carried>> {
    let (params, frame) = (&call.call.params, &call.call.params.window_frame);
    let ranking = |running, peers| Ok(Some(Carried { running, inputs: vec![], peers }));
    match call.builtin() {
        Some("row_number") => return ranking(acc::sql::count(), Peers::Apart),
        Some("rank") => return ranking(acc::sql::count(), Peers::First),
        Some("dense_rank") => return ranking(acc::sql::count_of(), Peers::Once),
        _ if params.distinct || !frame.start_bound.is_unbounded() || frame.end_bound != WindowFrameBound::CurrentRow => {
            return Ok(None);
        }
        _ => {}
    }
    let types = params.args.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>, _>>()?;
    let running = match (&call.call.fun, call.builtin(), &types[..]) {
        (WindowFunctionDefinition::AggregateUDF(function), ..) if let Some(udaf) = function.inner().downcast_ref::<Udaf>() => {
            match udaf.kind() {
                "sum" => acc::sql::sum(&types[0])?,
                _ => acc::sql::prefixes(udaf.fold.clone()),
            }
        }
        (_, Some("count"), [_]) => acc::sql::count_of(),
        (_, Some("min"), [own]) if !own.is_nested() => acc::sql::min(own),
        (_, Some("max"), [own]) if !own.is_nested() => acc::sql::max(own),
        (_, Some("first_value" | "last_value"), _) if params.filter.is_some() => return Ok(None),
        (_, Some("first_value"), [own]) => acc::sql::first(own, skips_nulls(call)),
        (_, Some("last_value"), [own]) if skips_nulls(call) => acc::sql::last_present(own),
        _ => return Ok(None),
    };
    let input = |value: &Expr| {
        let value = params.filter.as_deref().map_or(Ok(value.clone()), |only| when(only.clone(), value.clone()).end())?;
        session.create_physical_expr(value, schema)
    };
    let peers = if frame.units == WindowFrameUnits::Rows { Peers::Apart } else { Peers::Last };
    Ok(Some(Carried { running, inputs: params.args.iter().map(input).collect::<Result<_, _>>()?, peers }))
}

fn reach(call: &SqlCall, schema: &DFSchema) -> Option<Reach> {
    const HOUR: f64 = 3.6e9;
    let (params, frame) = (&call.call.params, &call.call.params.window_frame);
    let number = |value: &ScalarValue| match value.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(number)) => number.map(f64::abs).filter(|number| number.is_finite()),
        _ => None,
    };
    let ends = match (&call.call.fun, call.builtin()) {
        (_, Some("lag" | "lead")) if !skips_nulls(call) => {
            let rows = params.args.get(1).map_or(Some(1.0), |offset| number(offset.as_literal()?))?;
            return Some(Reach { rows: rows as usize, ..Reach::default() });
        }
        // Where its frame starts makes no difference, as long as that is not after the row.
        (_, Some("last_value")) if !skips_nulls(call) && frame.start_bound.is_unbounded() => [&frame.end_bound; 2],
        (WindowFunctionDefinition::AggregateUDF(_), _) | (_, Some("first_value" | "last_value" | "nth_value")) => {
            [&frame.start_bound, &frame.end_bound]
        }
        _ => return None,
    };
    let of = |end: &WindowFrameBound| {
        let (WindowFrameBound::Preceding(far) | WindowFrameBound::Following(far)) = end else {
            return Some(Reach { groups: (frame.units != WindowFrameUnits::Rows).into(), ..Reach::default() });
        };
        let distance = match (frame.units, far, params.order_by.first().and_then(|sort| sort.expr.get_type(schema).ok())) {
            (WindowFrameUnits::Rows, ..) => return Some(Reach { rows: number(far)? as usize, ..Reach::default() }),
            (WindowFrameUnits::Groups, ..) => return Some(Reach { groups: number(far)? as usize + 1, ..Reach::default() }),
            (_, ScalarValue::IntervalMonthDayNano(Some(span)), Some(DataType::Timestamp(TimeUnit::Microsecond, _))) => {
                // A month has 31 days at most, and a change of a zone's offset makes a day longer.
                let days = f64::from(span.months).abs() * 31.0 + f64::from(span.days).abs();
                days * 24.0 * HOUR + days.min(1.0) * 25.0 * HOUR + (span.nanoseconds as f64).abs() / 1e3
            }
            (_, _, Some(own)) if own.is_numeric() && own != DataType::Float32 => number(far)?,
            _ => return None,
        };
        Some(Reach { rows: 0, groups: 1, distance })
    };
    Some(of(ends[0])?.or(of(ends[1])?))
}
