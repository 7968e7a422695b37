//! The clock, as one row of *readings*: the values that a step works out from it alone, such as `current_date - 30`. Its change is
//! the readings at the last run's time for those at this run's. [`Scalars`] finds the rows which that affects.
//!
//! A view is next *due* when a reading first reaches a row. The range indexes give the nearest rows on either side of each
//! comparison, and the readings are tried at ever closer times until the first that leaves that gap. Filters on the way are
//! ignored, so a view may be due early, and is never due late.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, ident};
use datafusion::physical_expr::PhysicalExpr;
use millpond_sql::readings::{has_reading, reading_of, rises, with_clock};

use super::scalars::{Beneath, Use};
use super::{Lookup, Lowering, Operator, OperatorNode, Pass, Scalars, Stop, Tree, readable, with_keys};
use crate::error::Result;
use crate::zset::{EVERYWHERE, Flat, Span, ZSet, batch, nullable, places};

/// No reading falls back and recovers within this many microseconds: a zone's offset moves by at least half an hour.
const STRIDE: i64 = 15 * 60 * 1_000_000;
/// How many times are tried at once.
const TRIES: i64 = 32;
/// A view is due after this many tries of a stride at the latest, which is 35 days.
const MOST_STRIDES: i64 = 35 * 96;

type OfTime = Arc<dyn PhysicalExpr>;

pub(super) struct Clock {
    readings: Vec<OfTime>,
    /// The parts of the readings that rise with the time, each with whether it is used in a way that may not.
    rising: Vec<(OfTime, bool)>,
    schema: SchemaRef,
}

fn time_schema() -> SchemaRef {
    nullable([("time", &DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))])
}

impl Clock {
    /// Adds the clock for a step's expressions, and gives those with its columns in place of their readings.
    pub(super) fn under(lowering: &mut Lowering<'_>, exprs: &[Expr]) -> Result<Beneath, Stop> {
        let (mut values, name) = (Vec::<Expr>::new(), |at: usize| format!("reading {at}"));
        let mut replace = |part: Expr| {
            let Some(value) = reading_of(&part) else { return Ok(Transformed::no(part)) };
            values.extend((!values.contains(value)).then(|| value.clone()));
            Ok(Transformed::yes(ident(name(values.iter().take_while(|own| *own != value).count()))))
        };
        let in_lambda = |part: &Expr| Ok(matches!(part, Expr::HigherOrderFunction(_)) && has_reading(part));
        if exprs.iter().any(|expr| expr.exists(in_lambda).unwrap_or(true)) {
            return Err(Stop::NotIncremental("the clock in a lambda".into()));
        }
        let exprs = exprs.iter().map(|expr| expr.clone().transform_up(&mut replace).data()).collect::<Result<_, _>>()?;
        let time = DFSchema::try_from(time_schema())?;
        let of_time = |value: &Expr| {
            lowering.session.create_physical_expr(with_clock(value.clone(), |zoned| cast(ident("time"), zoned.clone()))?, &time)
        };
        let (mut rising, mut types) = (Vec::new(), Vec::new());
        for value in &values {
            types.push(value.get_type(&time)?);
            value.apply(|part| {
                if !rises(part) {
                    return Ok(TreeNodeRecursion::Continue);
                }
                part.apply(|stage| {
                    rising.extend(
                        rises(stage).then(|| of_time(stage)).transpose()?.map(|own| (own, stage == part && part != value)),
                    );
                    Ok(TreeNodeRecursion::Continue)
                })?;
                Ok(TreeNodeRecursion::Jump)
            })?;
        }
        let schema = nullable(types.iter().enumerate().map(|(at, data_type)| (name(at), data_type)));
        let clock = Self { readings: values.iter().map(of_time).collect::<Result<_, _>>()?, rising, schema: schema.clone() };
        let detail = Vec::from_iter(values.iter().map(readable)).join(", ");
        Ok(Beneath {
            node: lowering.push(clock, vec![], schema.clone(), detail),
            schema: DFSchema::try_from(schema)?.into(),
            exprs,
        })
    }

    /// A row of readings for each time.
    fn at(&self, times: &[i64]) -> Result<RecordBatch> {
        batch(&self.schema, self.readings.iter().map(|reading| evaluate(reading, times)).collect::<Result<_>>()?, times.len())
    }

    /// The first of some times, in order, at which a result may differ from what it is `now`. The first time is known to be safe.
    fn first_unsafe(&self, uses: &[(&Use, Option<Span>)], now: i64, times: &[i64]) -> Result<Option<usize>> {
        let times = [&[now], times].concat();
        let (readings, mut is_safe) = (self.at(&times)?, vec![true; times.len()]);
        for (part, is_frozen) in &self.rising {
            let places = places(&evaluate(part, &times)?, Default::default())?;
            (1..times.len())
                .for_each(|at| is_safe[at] &= if *is_frozen { places[at] == places[0] } else { places[at] >= places[at - 1] });
        }
        for (Use { values, compared }, gap) in uses {
            let (own, edges) =
                (Flat::new(&values.evaluate(&readings)?)?, compared.as_ref().map(|own| own.edges(&readings)).transpose()?);
            let is_in_gap = |at: usize| {
                let (edge, [after, before]) = (edges.as_ref()?[at]?, (*gap)?);
                (after < edge[0] && edge[1] <= before).then_some(())
            };
            (1..times.len()).for_each(|at| is_safe[at] &= own.is_equal(0, &own, at) || is_in_gap(0).and(is_in_gap(at)).is_some());
        }
        Ok(is_safe[2..].iter().position(|is_safe| !is_safe).map(|at| at + 1))
    }

    fn due(&self, uses: &[(&Use, Option<Span>)], now: i64) -> Result<i64> {
        let (mut from, mut stride, last) = (now, STRIDE, now.saturating_add(MOST_STRIDES * STRIDE));
        while from < last {
            let times = Vec::from_iter((0..=TRIES).map(|at| from.saturating_add(at * stride)));
            match self.first_unsafe(uses, now, &times)? {
                Some(at) if stride == 1 => return Ok(times[at]),
                Some(at) => (from, stride) = (times[at - 1], stride.cast_unsigned().div_ceil(TRIES as u64).cast_signed()),
                None if stride < STRIDE => return Ok(from + 1),
                None => from = times[times.len() - 1],
            }
        }
        Ok(last)
    }
}

fn evaluate(value: &OfTime, times: &[i64]) -> Result<ArrayRef> {
    let column = Arc::new(TimestampMicrosecondArray::from(times.to_vec()).with_timezone("UTC"));
    Ok(value.evaluate(&batch(&time_schema(), vec![column], times.len())?)?.into_array(times.len())?)
}

impl Tree {
    pub(crate) fn has_clock(&self) -> bool {
        self.nodes.iter().any(|node| node.is::<Clock>().is_some())
    }
}

impl Pass<'_> {
    /// After this pass: a time, in microseconds, before which the clock alone changes no result. `None` if none reads the clock.
    pub(crate) async fn due(&self) -> Result<Option<i64>> {
        let (now, mut dues) = (self.times[1], Vec::new());
        for node in &self.tree.nodes {
            let Some(scalars) = node.is::<Scalars>() else { continue };
            let Some(clock) = self.tree.nodes[node.children[1]].is::<Clock>() else { continue };
            // A reading that fails, now or later, is left for the run that needs it.
            let Ok(readings) = clock.at(&[now]) else { return Ok(Some(now + 1)) };
            let mut uses = Vec::new();
            for own in &scalars.uses {
                uses.push((own, self.gap_around(own, &readings).await?));
            }
            dues.push(clock.due(&uses, now).unwrap_or(now + 1));
        }
        Ok(dues.into_iter().min())
    }

    /// Where the nearest rows are on either side of a comparison's edge. `None` if that is not known.
    async fn gap_around(&self, own: &Use, readings: &RecordBatch) -> Result<Option<Span>> {
        // A sum of readings need not move one way.
        let Some(compared) = own.compared.as_ref().filter(|_| own.values.values.len() == 1) else { return Ok(None) };
        let Some((tables, [_, edge])) = compared.rows.tables(self).zip(compared.edges(readings)?[0]) else { return Ok(None) };
        let mut gap = EVERYWHERE;
        for (table, measure) in tables {
            let own = self.io.gap(&table, &measure, edge).await?;
            gap = [gap[0].max(own[0]), gap[1].min(own[1])];
        }
        Ok(Some(gap))
    }
}

#[async_trait]
impl Operator for Clock {
    fn describe(&self) -> [&'static str; 3] {
        ["Clock", "moves from the last run's time to this one's", ""]
    }

    async fn change(&self, pass: &Pass<'_>, _: &OperatorNode, _: &[ZSet]) -> Result<ZSet> {
        Ok(ZSet::new(self.at(&pass.times)?, [-1, 1]))
    }

    async fn lookup(&self, pass: &Pass<'_>, _: &OperatorNode, lookup: Lookup<'_>) -> Result<RecordBatch> {
        with_keys(&self.at(&pass.times[1..])?, lookup.by, lookup.keys)
    }
}
