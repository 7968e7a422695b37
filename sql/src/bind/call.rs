//! Calls: which kind of function a name means, and its arguments.

use arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::logical_expr::arguments::{ArgumentName, resolve_function_arguments};
use datafusion::logical_expr::expr::{HigherOrderFunction, Lambda, LambdaVariable, NullTreatment};
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, Expr as Sql, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, OrderByExpr,
};

use super::Binder;
use crate::error::{excerpt, mistake, refuse};
use crate::syntax::{TAKES_A_LAMBDA, parts};

/// A call as it is written.
pub(super) struct Written<'s> {
    /// In lowercase.
    pub(super) name: String,
    /// Each with its name, if it is given one. There is none for `*`.
    pub(super) args: Vec<(Option<&'s str>, &'s Sql)>,
    pub(super) is_distinct: bool,
    pub(super) order: &'s [OrderByExpr],
    pub(super) nulls: Option<NullTreatment>,
    pub(super) call: &'s ast::Function,
}

pub(super) fn argument(written: &FunctionArg) -> Result<Option<(Option<&str>, &Sql)>> {
    Ok(match written {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some((None, value)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Some((Some(&name.value), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => None,
        other => refuse!("{} cannot be an argument", excerpt(other)),
    })
}

pub(super) fn plain_arguments(written: &FunctionArguments) -> Option<Vec<&Sql>> {
    let FunctionArguments::List(list) = written else { return None };
    list.args.iter().map(|own| Some(argument(own).ok()??.1)).collect()
}

impl<'s> Written<'s> {
    pub(super) fn of(call: &'s ast::Function) -> Result<Self> {
        let name = parts(&call.name).join(".").to_lowercase();
        let name = name.strip_prefix("pg_catalog.").unwrap_or(&name).to_owned();
        let mut own =
            Self { name, args: vec![], is_distinct: false, order: &[], nulls: call.null_treatment.map(Into::into), call };
        match (&call.args, &call.parameters) {
            (FunctionArguments::None, FunctionArguments::None) => {}
            (FunctionArguments::List(list), FunctionArguments::None) => {
                own.args = list.args.iter().filter_map(|own| argument(own).transpose()).collect::<Result<_>>()?;
                own.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                if own.args.len() < list.args.len() && (own.name != "count" || list.args.len() > 1 || own.is_distinct) {
                    refuse!("only count takes *");
                }
                for clause in &list.clauses {
                    match clause {
                        FunctionArgumentClause::OrderBy(order) => own.order = order,
                        FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => own.nulls = Some((*nulls).into()),
                        other => refuse!("{} is not supported in a call", excerpt(other)),
                    }
                }
            }
            _ => refuse!("{} is not supported", excerpt(call)),
        }
        Ok(own)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &'s Sql> {
        self.args.iter().map(|(_, value)| *value)
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &call.args
            && call.name.to_string().eq_ignore_ascii_case("array")
        {
            return self.list_of_rows(query);
        }
        let written = Written::of(call)?;
        let (name, session) = (written.name.as_str(), self.typer.session);
        let is_programs = session.scalar_functions().get(name).is_some_and(|own| !crate::functions::is_builtin(own));
        if call.over.is_some() {
            return self.window(&written);
        } else if !is_programs && self.is_aggregate(name) {
            return self.aggregate(&written);
        } else if session.window_functions().contains_key(name) && !is_programs {
            refuse!("{name} needs OVER");
        } else if written.is_distinct
            || !written.order.is_empty()
            || call.filter.is_some()
            || !call.within_group.is_empty()
            || written.nulls.is_some()
        {
            refuse!("there is no aggregate function {}", excerpt(name));
        }
        match (name, &written.args[..]) {
            _ if is_programs => self.scalar(&written),
            _ if super::series::gives_rows(name) => self.series(&written),
            // `user` and the like are read as calls.
            (_, []) if call.args == FunctionArguments::None && !name.starts_with("current_") && !name.starts_with("local") => {
                self.expr(&Sql::Identifier(ast::Ident::new(call.name.to_string())))
            }
            (_, [(_, list), (_, Sql::Lambda(lambda))]) => self.with_lambda(name, list, lambda),
            ("struct_pack", fields) if fields.iter().all(|(name, _)| name.is_some()) => {
                self.record(fields.iter().map(|(name, value)| (name.unwrap_or_default().to_owned(), *value)).collect())
            }
            ("make_interval", args) => {
                const PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
                let mut all = vec![lit(0i64); PARTS.len()];
                for (at, (part, value)) in args.iter().enumerate() {
                    let at = part.map_or(Some(at), |part| PARTS.iter().position(|own| own.eq_ignore_ascii_case(part)));
                    *at.and_then(|at| all.get_mut(at)).ok_or_else(|| mistake!("make_interval takes {}", PARTS.join(", ")))? =
                        self.expr(value)?;
                }
                self.typer.builtin(name, all, None)
            }
            _ => self.scalar(&written),
        }
    }

    pub(super) fn scalar(&mut self, written: &Written) -> Result<Expr> {
        let name = written.name.as_str();
        let takes_lists = ["array_", "list_", "len", "cardinality"].iter().any(|start| name.starts_with(start));
        let mut args =
            written.values().map(|arg| if takes_lists { self.as_list(arg) } else { self.expr(arg) }).collect::<Result<_>>()?;
        if written.args.iter().any(|(name, _)| name.is_some()) {
            let known = self.typer.session.scalar_functions().get(name).and_then(|own| own.signature().parameter_names.as_ref());
            let given =
                written.args.iter().map(|(name, _)| name.map(|name| ArgumentName { value: name.to_owned(), is_quoted: false }));
            args = resolve_function_arguments(
                known.ok_or_else(|| mistake!("{name} takes no named arguments"))?,
                args,
                given.collect(),
            )?;
        }
        self.typer.call(name, args)
    }

    fn with_lambda(&mut self, name: &str, list: &Sql, lambda: &ast::LambdaFunction) -> Result<Expr> {
        let known = TAKES_A_LAMBDA.iter().find(|(own, _)| *own == name);
        let function = known.and_then(|(_, own)| self.typer.session.higher_order_functions().get(*own));
        let list = self.as_list(list)?;
        let (Some(function), (list, DataType::List(item)), [parameter]) = (function, self.typer.plain(list)?, &lambda.params[..])
        else {
            refuse!("{} does not take a list and a lambda", excerpt(name));
        };
        // By its depth, so that two calls that are written alike are equal, as `GROUP BY` needs.
        let id = format!("lambda {}", self.variables.len());
        let variable = LambdaVariable::new(id.clone(), Some(Field::new(&id, item.data_type().clone(), true).into()));
        self.variables.push((parameter.name.value.clone(), Expr::LambdaVariable(variable)));
        let body = self.in_clause("a lambda", Default::default(), |binder| binder.expr(&lambda.body));
        self.variables.pop();
        let body = if function.name() == "array_transform" { body? } else { self.typer.truth(body?, name)? };
        if crate::rewrite::has_subquery(&body) {
            refuse!("a lambda cannot hold a subquery");
        }
        Ok(Expr::HigherOrderFunction(HigherOrderFunction::new(
            function.clone(),
            vec![list, Expr::Lambda(Lambda::new(vec![id], body))],
        )))
    }
}
