//! Calls of aggregate functions. Each is noted in its scope, and a column takes its place.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunctionParams};
use datafusion::logical_expr::{AggregateUDF, Expr, Operator, SortExpr, ident, lit};

use super::Binder;
use super::call::Written;
use super::scope::Allowed;
use crate::error::{excerpt, mistake, refuse};
use crate::functions::collecting::Formula;
use crate::functions::is_builtin_aggregate;
use crate::kernel::Kernel;
use crate::types::{INTERVAL, again, interval_key, type_name};

/// The dialect's names for aggregate functions, beyond DataFusion's, and the one that each is known by here.
const NAMES: [(&str, &str); 29] = [
    ("arg_max", "arg_max"),
    ("argmax", "arg_max"),
    ("max_by", "arg_max"),
    ("arg_min", "arg_min"),
    ("argmin", "arg_min"),
    ("min_by", "arg_min"),
    ("any_value", "any_value"),
    ("approx_count_distinct", "approx_distinct"),
    ("arbitrary", "first_value"),
    ("first", "first_value"),
    ("last", "last_value"),
    ("count_if", "count_if"),
    ("countif", "count_if"),
    ("count_star", "count"),
    ("every", "bool_and"),
    ("group_concat", "string_agg"),
    ("listagg", "string_agg"),
    ("grouping", "grouping"),
    ("grouping_id", "grouping"),
    ("list", "array_agg"),
    ("mean", "avg"),
    ("median", "median"),
    ("mode", "mode"),
    ("percentile_disc", "percentile_disc"),
    ("quantile", "percentile_disc"),
    ("quantile_disc", "percentile_disc"),
    ("quantile_cont", "percentile_cont"),
    ("product", "product"),
    ("variance", "var"),
];
const SHOW_THEIR_ORDER: [&str; 6] = ["any_value", "array_agg", "first_value", "last_value", "nth_value", "string_agg"];

/// Everything about a call but its function and its arguments.
#[derive(Clone, Default)]
pub(super) struct Over {
    pub(super) is_distinct: bool,
    pub(super) filter: Option<Expr>,
    pub(super) order: Vec<SortExpr>,
    pub(super) nulls: Option<NullTreatment>,
    /// If it is a window function's.
    pub(super) window: Option<WindowFunctionParams>,
}

impl Over {
    fn and(&self, condition: Expr) -> Self {
        Self { filter: Some(self.filter.clone().map_or(condition.clone(), |own| own.and(condition))), ..self.clone() }
    }
}

impl Binder<'_> {
    pub(super) fn is_aggregate(&self, name: &str) -> bool {
        NAMES.iter().any(|(own, _)| *own == name) || self.typer.session.aggregate_functions().contains_key(name)
    }

    pub(super) fn aggregate(&mut self, written: &Written) -> Result<Expr> {
        if !self.scope().allowed.aggregates {
            refuse!("{} works on one row at a time, so it cannot hold the aggregate {}", self.scope().clause, written.name);
        }
        let (args, mut over) =
            self.in_clause("an aggregate's argument", Allowed::default(), |binder| binder.operands(written))?;
        let parts = || args.iter().chain(&over.filter);
        if !parts().any(Expr::any_column_refs) && parts().any(Expr::contains_outer) {
            refuse!("an aggregate of only the outer query's columns belongs to that query; move {} there", excerpt(written.call));
        }
        if let Some(condition) = self.scope().only_where.clone() {
            over = over.and(condition);
        }
        self.aggregated(written, args, over)
    }

    /// A call's arguments, and its clauses. What it has `WITHIN GROUP` is its first argument.
    pub(super) fn operands(&mut self, written: &Written) -> Result<(Vec<Expr>, Over)> {
        let (mut args, within) = (self.exprs(written.values())?, &written.call.within_group);
        let mut order = Vec::new();
        for sort in written.order.iter().chain(within) {
            let value = self.expr(&sort.expr)?;
            args.splice(..0, (!within.is_empty() && written.name != "listagg").then(|| value.clone()));
            order.push(self.sort(value, &sort.options)?);
        }
        let filter = written.call.filter.as_ref().map(|filter| self.test(filter, "FILTER")).transpose()?;
        Ok((args, Over { is_distinct: written.is_distinct, filter, order, nulls: written.nulls, window: None }))
    }

    /// The call's result, which may be worked out from those of several simpler calls.
    pub(super) fn aggregated(&mut self, written: &Written, args: Vec<Expr>, mut over: Over) -> Result<Expr> {
        let registered = self.typer.session.aggregate_functions().get(&written.name);
        if let Some(function) = registered.filter(|function| !is_builtin_aggregate(function)) {
            return self.noted(function.clone(), args, &over);
        }
        let listed = NAMES.iter().find(|(own, _)| *own == written.name).map(|(_, name)| *name);
        let name = listed.or(registered.map(|function| function.name())).unwrap_or(&written.name);
        let plain = |arg| self.typer.plain(arg).and_then(|(arg, own)| Ok((self.typer.settled(arg)?, own)));
        let (args, types): (Vec<_>, Vec<DataType>) = args.into_iter().map(plain).collect::<Result<_>>()?;
        let is_descending = lit(over.order.first().is_some_and(|sort| !sort.asc));
        if SHOW_THEIR_ORDER.contains(&name) && over.order.is_empty() && !over.is_distinct && over.window.is_none() {
            over.order = self.scope().order.clone();
        } else if !SHOW_THEIR_ORDER.contains(&name) && !name.starts_with("approx_percentile") {
            over.order.clear();
        }
        let (arg, typer) = (|at: usize| args[at].clone(), &self.typer);
        match (name, &types[..]) {
            ("grouping", [_, ..]) if over.window.is_none() => {
                let id = self.id_for("grouping", &lit(0i64))?;
                self.scope().groupings.push((id.clone(), args));
                Ok(ident(id))
            }
            ("count", []) => self.datafusions(name, vec![lit(1i64)], &over),
            ("count", [_]) if over.is_distinct => self.datafusions(name, vec![typer.key(arg(0))?], &over),
            ("count", [_, _, ..]) if over.is_distinct => {
                let all = crate::types::all_of(args.iter().map(|arg| again(arg).map(Expr::is_not_null)).collect::<Result<_>>()?);
                self.datafusions(name, vec![typer.builtin("struct", args, None)?], &over.and(all))
            }
            ("count_if", [_]) => self.datafusions("sum", vec![typer.cast(typer.truth(arg(0), name)?, &Int64)?], &over),
            ("sum" | "avg", [Boolean | Null]) => self.datafusions(name, vec![typer.cast(arg(0), &Int64)?], &over),
            ("sum", [Interval(_)]) if !over.is_distinct => self.sum_of_intervals(arg(0), &over),
            ("avg", [Decimal128(..) | Interval(_)]) if !over.is_distinct || types[0] != INTERVAL => {
                let total = if types[0] == INTERVAL {
                    self.sum_of_intervals(arg(0), &over)
                } else {
                    self.datafusions("sum", args.clone(), &over)
                };
                let (total, count) = (total?, self.datafusions("count", args, &over)?);
                self.typer.arithmetic(total, Operator::Divide, count)
            }
            ("sum" | "avg", [own]) if !own.is_numeric() => refuse!("there is no function {name}({})", type_name(own)),
            ("min" | "max", [Null]) => self.datafusions(name, vec![typer.cast(arg(0), &Utf8)?], &over),
            ("min" | "max", [Interval(_)]) => self.noted(
                Formula::Extreme { is_greatest: name == "max" }.giving(INTERVAL),
                vec![arg(0), interval_key(arg(0))],
                &over,
            ),
            ("arg_max" | "arg_min", [own, _]) => {
                let function = Formula::Extreme { is_greatest: name == "arg_max" }.giving(own.clone());
                self.noted(function, vec![arg(0), typer.key(arg(1))?], &Over { is_distinct: false, ..over })
            }
            ("any_value", [_]) => self.datafusions("first_value", args.clone(), &over.and(arg(0).is_not_null())),
            ("string_agg", [_] | [_, _]) => {
                let separator =
                    args.get(1).map_or(Ok(lit(",")), |separator| typer.cast(typer.folded(separator.clone()), &Utf8))?;
                if separator.as_literal().is_none() {
                    refuse!("the separator of {} has to be a constant", written.name);
                }
                self.datafusions(name, vec![typer.cast(arg(0), &Utf8)?, separator], &over)
            }
            ("mode", [own]) => self.noted(Formula::Mode.giving(own.clone()), vec![arg(0), is_descending], &over),
            ("product", [own]) if own.is_numeric() => {
                self.noted(Formula::Product.giving(Float64), vec![typer.cast(arg(0), &Float64)?], &over)
            }
            ("median", [_]) | ("percentile_cont" | "percentile_disc", [_, _]) => {
                let fraction =
                    args.get(1).map_or(Ok(lit(0.5)), |fraction| typer.cast(typer.folded(fraction.clone()), &Float64))?;
                if fraction.as_literal().is_none() {
                    refuse!("the fraction of {} has to be a constant", written.name);
                }
                // DuckDB's functions keep a decimal's type, and PostgreSQL's does not.
                let value = if written.name == "percentile_cont" && types[0].is_decimal() {
                    typer.cast(arg(0), &Float64)?
                } else {
                    arg(0)
                };
                self.percentile(name != "percentile_disc", [value, fraction, is_descending], &over)
            }
            _ if ["var", "stddev", "covar", "corr", "regr"].iter().any(|start| name.starts_with(start))
                && types.iter().all(DataType::is_numeric) =>
            {
                self.datafusions(name, args.iter().map(|arg| typer.cast(arg.clone(), &Float64)).collect::<Result<_>>()?, &over)
            }
            _ => self.datafusions(name, args.clone(), &over).map_err(|error| match registered {
                Some(_) => error,
                None => {
                    mistake!("there is no function {}({})", written.name, Vec::from_iter(types.iter().map(type_name)).join(", "))
                }
            }),
        }
    }

    /// The arguments are the value, the fraction, and whether that is from the top.
    fn percentile(&mut self, interpolates: bool, [value, fraction, is_descending]: [Expr; 3], over: &Over) -> Result<Expr> {
        let (typer, own) = (&self.typer, self.typer.type_of(&value)?);
        let number = match own {
            _ if !interpolates || own == Utf8 || own.is_decimal() => {
                let formula = Formula::Percentile { interpolates: interpolates && own != Utf8 };
                return self.noted(formula.giving(own), vec![value, fraction, is_descending], over);
            }
            Date32 | Timestamp(..) | Interval(_) => typer.builtin("epoch", vec![value], None)?,
            _ => typer.cast(value, &Float64)?,
        };
        let result =
            self.noted(Formula::Percentile { interpolates }.giving(Float64), vec![number, fraction, is_descending], over)?;
        match own {
            Date32 | Timestamp(..) => {
                let instant = self.typer.builtin("to_timestamp", vec![result], None)?;
                if let Timestamp(_, Some(_)) = own {
                    Ok(instant)
                } else {
                    self.typer.builtin("timezone", vec![lit("UTC"), instant], None)
                }
            }
            Interval(_) => self.typer.builtin("justify_hours", vec![self.typer.builtin("to_seconds", vec![result], None)?], None),
            _ => Ok(result),
        }
    }

    /// The months, the days and the time are each added up by themselves.
    fn sum_of_intervals(&mut self, value: Expr, over: &Over) -> Result<Expr> {
        let parts = [
            Kernel::total("months", Int64, |args| args.map(|row| Ok(row.span(0).months))),
            Kernel::total("days", Int64, |args| args.map(|row| Ok(row.span(0).days))),
            Kernel::total("microseconds", Int64, |args| args.map(|row| Ok(row.span(0).micros))),
        ];
        let totals = parts.into_iter().map(|part| self.datafusions("sum", vec![part.call(vec![again(&value)?])], over));
        let whole = Kernel::new("interval", INTERVAL, |args| {
            args.map(|row| Ok(crate::calendar::Span { months: row.int(0), days: row.int(1), micros: row.int(2) }))
        });
        Ok(whole.call(totals.collect::<Result<_>>()?))
    }

    fn datafusions(&mut self, name: &str, args: Vec<Expr>, over: &Over) -> Result<Expr> {
        let function =
            self.typer.session.aggregate_functions().get(name).ok_or_else(|| mistake!("there is no function {name}"))?;
        let result = self.noted(function.clone(), args, over)?;
        self.typer.result(result)
    }

    /// The column that will hold a call's result.
    fn noted(&mut self, function: Arc<AggregateUDF>, args: Vec<Expr>, over: &Over) -> Result<Expr> {
        let args = self.typer.coerced(&*function, args.into_iter().map(|arg| self.typer.folded(arg)).collect())?;
        let args = Vec::from_iter(args.into_iter().map(|arg| self.typer.folded(arg)));
        if over.nulls.is_some() && !function.supports_null_handling_clause() {
            refuse!("{} does not take IGNORE NULLS or RESPECT NULLS", function.name());
        } else if over.window.is_some() {
            return self.noted_aggregate_window(function, args, over);
        }
        let name = function.name().to_owned();
        let call = AggregateFunction::new_udf(
            function,
            args,
            over.is_distinct,
            over.filter.clone().map(Box::new),
            over.order.clone(),
            over.nulls,
        );
        let call = Expr::AggregateFunction(call);
        if let Some((id, _)) = self.scope().aggregates.iter().find(|(_, earlier)| *earlier == call) {
            return Ok(ident(id));
        }
        let id = self
            .id_for(&name, &call)
            .map_err(|error| mistake!("{name} cannot take these arguments: {}", excerpt(error.find_root().message())))?;
        self.scope().aggregates.push((id.clone(), call));
        Ok(ident(id))
    }
}
