//! Functions that give rows, such as `unnest` and `generate_series`. Each makes a list, whose items then become rows.

use arrow::datatypes::DataType;
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column as PlanColumn, NullHandling, TableReference, UnnestOptions};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};
use datafusion::sql::sqlparser::ast::{Expr as Sql, TableAlias};

use super::call::Written;
use super::scope::{Column, Scope};
use super::{Binder, Rows};
use crate::error::{excerpt, refuse};
use crate::types::{again, list_of, type_name};

/// Each with the function that gives the same as a list.
const GIVE_ROWS: [(&str, &str); 12] = [
    ("unnest", ""),
    ("unnest_outer", ""),
    ("generate_series", "generate_series"),
    ("generate_subscripts", "generate_subscripts"),
    ("regexp_split_to_table", "regexp_split_to_array"),
    ("string_to_table", "string_to_array"),
    ("json_array_elements", "json_array_elements"),
    ("jsonb_array_elements", "json_array_elements"),
    ("json_array_elements_text", "json_array_elements_text"),
    ("jsonb_array_elements_text", "json_array_elements_text"),
    ("json_object_keys", "json_keys"),
    ("jsonb_object_keys", "json_keys"),
];

pub(super) fn gives_rows(name: &str) -> bool {
    GIVE_ROWS.iter().any(|(own, _)| *own == name)
}

pub(super) fn one_row() -> Result<Rows> {
    Ok(Rows { plan: LogicalPlanBuilder::empty(true).build()?, columns: vec![], order: vec![] })
}

impl Binder<'_> {
    /// An expression where a list is expected. There, `generate_series` gives one.
    pub(super) fn as_list(&mut self, expr: &Sql) -> Result<Expr> {
        match expr {
            Sql::Function(call) if call.name.to_string().eq_ignore_ascii_case("generate_series") => {
                self.scalar(&Written::of(call)?)
            }
            other => self.expr(other),
        }
    }

    /// The lists of a call's rows. Only `unnest` can have several.
    fn lists(&mut self, name: &str, args: &[&Sql]) -> Result<Vec<Expr>> {
        let lists = match GIVE_ROWS.iter().find(|(own, _)| *own == name).map_or(name, |(_, list)| list) {
            "" => args.iter().map(|list| self.as_list(list)).collect::<Result<_>>()?,
            function => {
                let args = self.exprs(args.iter().copied())?;
                vec![self.typer.call(function, args)?]
            }
        };
        let list = |value| match self.typer.plain(value)? {
            (list, DataType::List(_)) if name == "unnest_outer" => {
                let is_empty = self.typer.coalesce(vec![self.typer.call("len", vec![again(&list)?])?, lit(0i64)])?.eq(lit(0i64));
                self.typer.case(
                    vec![(is_empty, self.typer.call("make_array", vec![lit(datafusion::common::ScalarValue::Null)])?)],
                    Some(list),
                )
            }
            (list, DataType::List(_)) => Ok(list),
            (value, DataType::Null) => self.typer.cast(value, &list_of(DataType::Utf8)),
            (_, own) => refuse!("{} takes a list, not {}", excerpt(name), type_name(&own)),
        };
        lists.into_iter().map(list).collect()
    }

    /// An id for the items of a list.
    fn item_id(&mut self, hint: &str, list: &Expr) -> Result<String> {
        let (id, own) = (self.names.fresh(hint), self.typer.type_of(list)?);
        self.typer.declare(&id, if let DataType::List(item) = own { item.data_type().clone() } else { own });
        Ok(id)
    }

    /// A call in a select list. It is noted in its scope, and a column takes its place.
    pub(super) fn series(&mut self, written: &Written) -> Result<Expr> {
        if !self.scope().allowed.series {
            refuse!("{} works on one row at a time, so it cannot hold {}, which gives rows", self.scope().clause, written.name);
        }
        let Ok([list]) = <[_; 1]>::try_from(self.lists(&written.name, &Vec::from_iter(written.values()))?) else {
            refuse!("in a select list, {} takes one list", written.name);
        };
        if let Some((id, _)) = self.scope().series.iter().find(|(_, earlier)| *earlier == list) {
            return Ok(ident(id));
        }
        let id = self.item_id(&written.name, &list)?;
        self.scope().series.push((id.clone(), list));
        Ok(ident(id))
    }

    /// A row for each item of the longest of some lists. A list that is made of another's items comes after that one.
    pub(super) fn unnested(&mut self, mut plan: LogicalPlan, mut lists: Vec<(String, Expr)>) -> Result<LogicalPlan> {
        while !lists.is_empty() {
            let pending = Vec::from_iter(lists.iter().map(|(id, _)| ident(id)));
            let ready: Vec<_>;
            (ready, lists) =
                lists.into_iter().partition(|(_, list)| !list.exists(|part| Ok(pending.contains(part))).unwrap_or(false));
            let columns = ready.iter().map(|(id, _)| PlanColumn::new_unqualified(id)).collect();
            let rows = self.extend(plan, ready.into_iter().map(|(id, list)| list.alias(id)).collect())?;
            plan = unnest_with_options(rows, columns, UnnestOptions::new().with_null_handling(NullHandling::Drop))?;
        }
        Ok(plan)
    }

    /// A call in `FROM`.
    pub(super) fn table_function(
        &mut self,
        name: &str,
        args: &[&Sql],
        is_numbered: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Rows> {
        if !gives_rows(name) && name != "range" {
            refuse!("there is no function {} that gives rows", excerpt(name));
        }
        let (mut lists, _) = self.within(Scope::new(vec![], "a function in FROM"), |binder| binder.lists(name, args))?;
        if lists.is_empty() {
            refuse!("{name} needs a list");
        }
        let mut names = Vec::from_iter((0..lists.len()).map(|_| if name == "unnest" { "unnest" } else { "value" }));
        let mut rows = match &lists[..] {
            [Expr::ScalarFunction(call)] if !is_numbered && let Some(plan) = self.streamed(name, &call.args)? => {
                self.scanned(&plan)?
            }
            _ => {
                if is_numbered {
                    let lengths = lists.iter().map(|list| self.typer.call("len", vec![again(list)?])).collect::<Result<_>>()?;
                    lists.push(self.typer.builtin(
                        "generate_series",
                        vec![lit(1i64), self.typer.builtin("greatest", lengths, None)?],
                        None,
                    )?);
                    names.push("ordinality");
                }
                let lists = lists.into_iter().map(|list| Ok((self.item_id(name, &list)?, list))).collect::<Result<Vec<_>>>()?;
                let columns =
                    lists.iter().zip(&names).map(|((id, _), name)| Column { id: id.clone(), ..Column::named(*name) }).collect();
                Rows { plan: self.unnested(one_row()?.plan, lists)?, columns, order: vec![] }
            }
        };
        rows.columns.iter_mut().for_each(|column| column.table = Some(TableReference::bare(name)));
        // As in PostgreSQL, its one column also goes by the name of its table.
        let synonyms = [name].into_iter().chain(alias.map(|alias| alias.name.value.as_str()));
        rows.columns[0].synonyms = synonyms.map(str::to_owned).collect();
        Ok(rows)
    }

    /// A series of integers between constants. It may be far longer than a list can be.
    fn streamed(&self, name: &str, args: &[Expr]) -> Result<Option<LogicalPlan>> {
        let (args, session) = (Vec::from_iter(args.iter().map(|arg| self.typer.folded(arg.clone()))), self.typer.session);
        let is_integer =
            |arg: &Expr| arg.as_literal().is_some_and(|value| value.data_type() == DataType::Int64 && !value.is_null());
        let Some(function) = session.table_functions().get(name).filter(|_| args.iter().all(is_integer)) else { return Ok(None) };
        let rows = function.create_table_provider_with_args(TableFunctionArgs::new(&args, session))?;
        LogicalPlanBuilder::scan(
            format!("{name}({})", Vec::from_iter(args.iter().map(Expr::to_string)).join(", ")),
            provider_as_source(rows),
            None,
        )?
        .build()
        .map(Some)
    }
}
