//! Calls of window functions. Each is noted in its scope, and a column takes its place.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
    ident, lit,
};
use datafusion::sql::sqlparser::ast::{self, Ident, NamedWindowExpr, WindowSpec, WindowType};

use super::Binder;
use super::aggregate::Over;
use super::call::Written;
use super::scope::Allowed;
use crate::error::{excerpt, mistake, refuse};
use crate::functions::collecting::Formula;
use crate::functions::is_builtin_aggregate;
use crate::syntax::is_named;
use crate::types::{INTERVAL, TIMESTAMP, type_name};

/// The aggregate functions that follow rows out of a frame by themselves, or that a metric will.
const SLIDE: [&str; 5] = ["count", "sum", "avg", "min", "max"];

impl Binder<'_> {
    pub(super) fn window(&mut self, written: &Written) -> Result<Expr> {
        let allowed = self.scope().allowed;
        if !allowed.windows {
            refuse!("{} works on one row at a time, so it cannot hold the window function {}", self.scope().clause, written.name);
        }
        let spec = match &written.call.over {
            Some(WindowType::WindowSpec(spec)) => self.inherited(spec, 0)?,
            Some(WindowType::NamedWindow(name)) => self.named_window(name, 0)?,
            None => refuse!("{} needs OVER", written.name),
        };
        let inner = Allowed { aggregates: allowed.aggregates, ..Allowed::default() };
        let ((args, over), mut window) =
            self.in_clause("a window", inner, |binder| Ok((binder.operands(written)?, binder.spec(&spec)?)))?;
        if !over.order.is_empty() && written.call.within_group.is_empty() {
            refuse!("a window function takes its order from OVER, and not from among its arguments");
        }
        let name = match written.name.as_str() {
            "first" => "first_value",
            "last" => "last_value",
            "rank_dense" => "dense_rank",
            other => other,
        };
        let Some(function) = self.typer.session.window_functions().get(name).cloned() else {
            if !self.is_aggregate(name) {
                refuse!("there is no window function {}", excerpt(name));
            }
            return self.aggregated(written, args, Over { window: Some(window), ..over });
        };
        if over.is_distinct || over.filter.is_some() {
            refuse!("{name} takes neither DISTINCT nor FILTER");
        }
        if window.order_by.is_empty()
            && matches!(name, "row_number" | "lag" | "lead")
            && !self.scope().is_grouped
            && self.scope().aggregates.is_empty()
        {
            window.order_by = self.scope().order.clone();
        }
        window.null_treatment = over.nulls;
        let mut args = args.into_iter().map(|arg| Ok(self.typer.plain(self.typer.folded(arg))?.0)).collect::<Result<Vec<_>>>()?;
        if let Some(count) =
            args.get_mut(usize::from(name != "ntile")).filter(|_| matches!(name, "lag" | "lead" | "nth_value" | "ntile"))
        {
            *count = self.typer.cast(count.clone(), &Int64)?;
            match count.as_literal() {
                Some(ScalarValue::Int64(None)) => return crate::types::null(&self.typer.type_of(&args[0])?),
                Some(ScalarValue::Int64(Some(..=0))) if !matches!(name, "lag" | "lead") => {
                    refuse!("{name} takes a positive number")
                }
                Some(_) => {}
                None => refuse!("the number of rows that {name} takes has to be a constant"),
            }
        }
        let function = WindowFunctionDefinition::WindowUDF(function);
        // DataFusion takes only a constant for the default, and gives it the value's type.
        if let ("lag" | "lead", [value, count, default]) = (name, &args[..]) {
            let (mut values, _) = self.typer.unify(vec![value.clone(), default.clone()], name)?;
            let (default, value) = (values.remove(1), values.remove(0));
            let is_present = self
                .typer
                .case(vec![(if over.nulls.is_some() { value.clone().is_not_null() } else { lit(true) }, lit(true))], None)?;
            let has_row = self.noted_window(function.clone(), vec![is_present, count.clone()], window.clone())?;
            let found = self.noted_window(function, vec![value, count.clone()], window)?;
            return self.typer.case(vec![(has_row, found)], Some(default));
        }
        let WindowFunctionDefinition::WindowUDF(own) = &function else { refuse!("{name} is not a window function") };
        let result = self.noted_window(function.clone(), self.typer.coerced(&**own, args)?, window)?;
        self.typer.result(result)
    }

    fn named_window(&mut self, name: &Ident, depth: usize) -> Result<WindowSpec> {
        let known = &self.scope().named_windows;
        let found = known.iter().find(|own| is_named(&own.0.value, &name.value)).filter(|_| depth <= known.len()).cloned();
        match found.ok_or_else(|| mistake!("there is no window {name}"))?.1 {
            NamedWindowExpr::NamedWindow(other) => self.named_window(&other, depth + 1),
            NamedWindowExpr::WindowSpec(spec) => self.inherited(&spec, depth + 1),
        }
    }

    /// With what it takes from the window that it names.
    fn inherited(&mut self, spec: &WindowSpec, depth: usize) -> Result<WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
        let base = self.named_window(name, depth)?;
        if !spec.partition_by.is_empty() || (!spec.order_by.is_empty() && !base.order_by.is_empty()) {
            refuse!("a window that names {name} cannot replace its partition or its order");
        }
        let order_by = if spec.order_by.is_empty() { base.order_by } else { spec.order_by.clone() };
        Ok(WindowSpec { order_by, window_frame: spec.window_frame.clone().or(base.window_frame), ..base })
    }

    fn spec(&mut self, spec: &WindowSpec) -> Result<WindowFunctionParams> {
        let partition_by =
            self.exprs(&spec.partition_by)?.into_iter().map(|value| self.typer.key(value)).collect::<Result<_>>()?;
        let mut order_by = Vec::new();
        for sort in &spec.order_by {
            let value = self.expr(&sort.expr)?;
            order_by.push(self.sort(value, &sort.options)?);
        }
        let window_frame = self.frame(spec.window_frame.as_ref().unwrap_or(&ast::WindowFrame::default()), &mut order_by)?;
        Ok(WindowFunctionParams {
            args: vec![],
            partition_by,
            order_by,
            window_frame,
            filter: None,
            null_treatment: None,
            distinct: false,
        })
    }

    fn frame(&mut self, frame: &ast::WindowFrame, order: &mut [SortExpr]) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let ends = [&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow)];
        let rank = |end: &ast::WindowFrameBound| match end {
            Preceding(distance) => i8::from(distance.is_some()),
            CurrentRow => 2,
            Following(distance) => 4 - i8::from(distance.is_some()),
        };
        if rank(ends[0]) > rank(ends[1]) || rank(ends[0]) == 4 || rank(ends[1]) == 0 {
            refuse!("a frame cannot go from {} to {}", ends[0], ends[1]);
        }
        let mut distances = self.exprs(
            ends.iter().filter_map(|end| if let Preceding(Some(own)) | Following(Some(own)) = end { Some(&**own) } else { None }),
        )?;
        let mut units = WindowFrameUnits::from(frame.units);
        match (units, &mut *order) {
            (WindowFrameUnits::Groups, []) => refuse!("a frame of GROUPS needs an ORDER BY"),
            // With no order, every row is level with every other.
            (WindowFrameUnits::Range, []) if distances.is_empty() => return Ok(WindowFrame::new(None)),
            (WindowFrameUnits::Range, _) if distances.is_empty() => units = WindowFrameUnits::Groups,
            (WindowFrameUnits::Range, [sort]) => distances = self.in_units_of(sort, distances)?,
            (WindowFrameUnits::Range, _) => refuse!("a RANGE with a distance needs an ORDER BY of one value"),
            _ => {}
        }
        let mut distances = distances.into_iter().map(|distance| {
            let distance = if units == WindowFrameUnits::Range { distance } else { self.typer.cast(distance, &Int64)? };
            let is_negative = |value: &&ScalarValue| ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| **value < zero);
            let value = self.typer.folded(distance).as_literal().filter(|value| !value.is_null() && !is_negative(value)).cloned();
            let value = value.ok_or_else(|| mistake!("the distance in a frame is a constant, and is not negative"))?;
            // DataFusion adds a count to a row's place, which must not overflow.
            if units == WindowFrameUnits::Range {
                Ok(value)
            } else {
                value
                    .cast_to(&UInt64)
                    .map(|count| if count > u64::from(u32::MAX).into() { u64::from(u32::MAX).into() } else { count })
            }
        });
        let [start, end] = ends.map(|end| {
            let mut distance =
                |own: &Option<_>| own.as_ref().and_then(|_| distances.next()).unwrap_or(Ok(ScalarValue::UInt64(None)));
            match end {
                CurrentRow => Ok(WindowFrameBound::CurrentRow),
                Preceding(own) => distance(own).map(WindowFrameBound::Preceding),
                Following(own) => distance(own).map(WindowFrameBound::Following),
            }
        });
        Ok(WindowFrame::new_bounds(units, start?, end?))
    }

    /// Gives an order and the distances along it types that can be added.
    fn in_units_of(&self, sort: &mut SortExpr, distances: Vec<Expr>) -> Result<Vec<Expr>> {
        let (typer, own) = (&self.typer, self.typer.type_of(&sort.expr)?);
        let all = |to: &DataType| distances.iter().map(|distance| typer.cast(distance.clone(), to)).collect::<Result<Vec<_>>>();
        if let Date32 | Timestamp(..) = own {
            sort.expr = if own == Date32 { typer.cast(sort.expr.clone(), &TIMESTAMP)? } else { sort.expr.clone() };
            let interval = |distance: &Expr| match typer.type_of(distance)?.is_integer() && own == Date32 {
                true => typer.builtin("to_days", vec![distance.clone()], None),
                false => typer.cast(distance.clone(), &INTERVAL),
            };
            return distances.iter().map(interval).collect();
        } else if !own.is_numeric() {
            refuse!("a RANGE with a distance needs an order of numbers, dates or timestamps, not of {}", type_name(&own));
        }
        let (_, common) = typer.unify([vec![sort.expr.clone()], distances.clone()].concat(), "RANGE")?;
        // A sum of two decimals has another type than they have, unless that has the most digits.
        let common = if let Decimal128(_, scale) = common { Decimal128(38, scale) } else { common };
        sort.expr = typer.cast(sort.expr.clone(), &common)?;
        all(&common)
    }

    pub(super) fn noted_aggregate_window(&mut self, function: Arc<AggregateUDF>, args: Vec<Expr>, over: &Over) -> Result<Expr> {
        let Some(mut window) = over.window.clone() else { refuse!("{} needs OVER", function.name()) };
        (window.filter, window.null_treatment, window.distinct) =
            (over.filter.clone().map(Box::new), over.nulls, over.is_distinct);
        let is_slid = is_builtin_aggregate(&function) && SLIDE.contains(&function.name());
        let function = match over.is_distinct || !(is_slid || window.window_frame.is_ever_expanding()) {
            true => Formula::Sliding(function.clone()).giving(self.typer.type_of(&function.call(args.clone()))?),
            false => function,
        };
        self.noted_window(function.into(), args, window)
    }

    fn noted_window(&mut self, fun: WindowFunctionDefinition, args: Vec<Expr>, window: WindowFunctionParams) -> Result<Expr> {
        let name = fun.name().to_owned();
        let call = Expr::WindowFunction(WindowFunction { fun, params: WindowFunctionParams { args, ..window } }.into());
        if let Some((id, _)) = self.scope().windows.iter().find(|(_, earlier)| *earlier == call) {
            return Ok(ident(id));
        }
        let id = self
            .id_for(&name, &call)
            .map_err(|error| mistake!("{name} cannot take these arguments: {}", excerpt(error.find_root().message())))?;
        self.scope().windows.push((id.clone(), call));
        Ok(ident(id))
    }

    /// The rows with a column for each call. There is a node for each pair of a partition and an order.
    pub(super) fn windowed(&mut self, plan: LogicalPlan, calls: Vec<(String, Expr)>) -> Result<LogicalPlan> {
        let (mut added, mut nodes) = (Vec::new(), Vec::<((Vec<Expr>, Vec<SortExpr>), Vec<Expr>)>::new());
        for (id, call) in calls {
            let Expr::WindowFunction(mut call) = call else { continue };
            let WindowFunctionParams { args, partition_by, order_by, filter, .. } = &mut call.params;
            let computed = args.iter_mut().filter(|arg| arg.as_literal().is_none()).chain(filter.as_deref_mut());
            for value in computed.chain(partition_by.iter_mut()).chain(order_by.iter_mut().map(|sort| &mut sort.expr)) {
                *value = self.as_column("value", value.clone(), &mut added)?;
            }
            let (spec, call) = ((partition_by.clone(), order_by.clone()), Expr::WindowFunction(call).alias(id));
            match nodes.iter_mut().find(|(own, _)| *own == spec) {
                Some((_, calls)) => calls.push(call),
                None => nodes.push((spec, vec![call])),
            }
        }
        nodes
            .into_iter()
            .try_fold(self.extend(plan, added)?, |rows, (_, calls)| Window::try_new(calls, rows.into()).map(LogicalPlan::Window))
    }
}
