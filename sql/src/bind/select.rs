//! One `SELECT`. Its clauses take effect in this order: `FROM`, `WHERE`, `GROUP BY`, `HAVING`, windows, `QUALIFY`, functions
//! that give rows, the select list, `DISTINCT`, `ORDER BY`.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, SortExpr, ident, lit};
use datafusion::sql::sqlparser::ast::{
    self, Distinct, Expr as Sql, GroupByExpr, NamedWindowDefinition, OrderByKind, SelectItem, Value, ValueWithSpan,
};

use super::groups::Groups;
use super::query::refuse_any;
use super::scope::{Allowed, Column, Scope};
use super::subquery::only_if_true;
use super::{Binder, Rows};
use crate::error::{excerpt, located, refuse};
use crate::syntax::{closest, is_named};

/// The clauses that follow `FROM`.
#[derive(Default)]
pub(super) struct Select<'s> {
    /// With none, it is as `*`.
    pub(super) items: &'s [SelectItem],
    pub(super) distinct: Option<&'s Distinct>,
    pub(super) filter: Option<&'s Sql>,
    pub(super) groups: Option<&'s GroupByExpr>,
    pub(super) having: Option<&'s Sql>,
    pub(super) windows: &'s [NamedWindowDefinition],
    pub(super) qualify: Option<&'s Sql>,
    pub(super) order: Option<&'s OrderByKind>,
}

const ANYTHING: Allowed = Allowed { aggregates: true, windows: true, series: true };

/// The place of the item that a number in `GROUP BY` or `ORDER BY` means.
pub(super) fn place(written: &Sql, items: &[(Column, Expr)]) -> Result<Option<usize>> {
    let Sql::Value(ValueWithSpan { value: Value::Number(number, _), .. }) = written else { return Ok(None) };
    match number.parse::<usize>() {
        Ok(place) if (1..=items.len()).contains(&place) => Ok(Some(place - 1)),
        _ => refuse!("the select list has no item number {number}"),
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order: Option<&OrderByKind>) -> Result<Rows> {
        refuse_any(&[
            ("PREWHERE", select.prewhere.is_some()),
            ("CONNECT BY", !select.connect_by.is_empty()),
            ("SELECT AS STRUCT or AS VALUE", select.value_table_mode.is_some()),
            ("EXCLUDE that does not follow *", select.exclude.is_some()),
            ("SELECT INTO", select.into.is_some()),
            ("TOP", select.top.is_some()),
            ("LATERAL VIEW", !select.lateral_views.is_empty()),
            ("CLUSTER BY or SORT BY", !select.cluster_by.is_empty() || !select.sort_by.is_empty()),
        ])?;
        let clauses = Select {
            items: &select.projection,
            distinct: select.distinct.as_ref(),
            filter: select.selection.as_ref(),
            groups: Some(&select.group_by),
            having: select.having.as_ref(),
            windows: &select.named_window,
            qualify: select.qualify.as_ref(),
            order,
        };
        let rows = self.from(&select.from).and_then(|rows| self.selected(rows, &clauses));
        rows.map_err(|error| located(error, || select.select_token.0.span))
    }

    pub(super) fn selected(&mut self, rows: Rows, select: &Select) -> Result<Rows> {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } => Some((alias.value.clone(), Some(expr.clone()))),
            _ => None,
        };
        let scope = Scope {
            aliases: select.items.iter().filter_map(alias).collect(),
            named_windows: select.windows.to_vec(),
            order: rows.order.clone(),
            is_grouped: select.groups.is_some_and(|groups| *groups != GroupByExpr::Expressions(vec![], vec![])),
            ..Scope::new(rows.columns.clone(), "a select list")
        };
        Ok(self.within(scope, |binder| binder.clauses(rows, select))?.0)
    }

    fn clauses(&mut self, mut rows: Rows, select: &Select) -> Result<Rows> {
        let filter = self.condition(select.filter, "WHERE", Allowed::default())?;
        rows.plan = self.filter(rows.plan, filter)?;
        let mut items = self.in_clause("a select list", ANYTHING, |binder| binder.items(select.items))?;
        let groups =
            select.groups.map(|clause| self.in_clause("GROUP BY", Allowed::default(), |binder| binder.groups(clause, &items)));
        let mut groups = groups.transpose()?.flatten();

        // In these a name is a column's if that can be meant, and else an alias.
        let later = |binder: &mut Self| {
            let having = binder.condition(select.having, "HAVING", Allowed { aggregates: true, ..Allowed::default() })?;
            let qualify = binder.condition(select.qualify, "QUALIFY", Allowed { series: false, ..ANYTHING })?;
            let order = binder.in_clause("ORDER BY", ANYTHING, |binder| binder.order(select.order, &items))?;
            let mut on = Vec::new();
            for value in if let Some(Distinct::On(on)) = select.distinct { &on[..] } else { &[] } {
                on.push(binder.in_clause("DISTINCT ON", ANYTHING, |binder| binder.item_or_value(value, &items))?);
            }
            Ok(Later { having, qualify, order, on })
        };
        let windows = self.scope().windows.len();
        let mut after = later(self)?;
        if groups.is_none()
            && (select.having.is_some() || !self.scope().aggregates.is_empty() || !self.scope().groupings.is_empty())
        {
            groups = Some(self.groups_of(vec![])?);
        }
        if let Some(mut groups) = groups {
            if let Err(error) = self.regroup(&mut after, windows, &mut groups) {
                self.scope().windows.truncate(windows);
                self.scope().prefers_aliases = true;
                after = later(self)
                    .and_then(|mut own| self.regroup(&mut own, windows, &mut groups).map(|()| own))
                    .map_err(|_| error)?;
            }
            let (mut calls, mut lists) = (std::mem::take(&mut self.scope().windows), std::mem::take(&mut self.scope().series));
            let values = calls[..windows].iter_mut().chain(&mut lists).map(|(_, value)| value);
            for value in values.chain(items.iter_mut().map(|(_, value)| value)) {
                *value = self.over_groups(value.clone(), &mut groups)?;
            }
            (self.scope().windows, self.scope().series) = (calls, lists);
            rows = Rows { plan: self.grouped(rows.plan, groups)?, columns: vec![], order: vec![] };
        }
        rows.plan = self.filter(rows.plan, after.having)?;
        let (calls, lists) = (std::mem::take(&mut self.scope().windows), std::mem::take(&mut self.scope().series));
        rows.plan = self.windowed(rows.plan, calls).and_then(|plan| self.filter(plan, after.qualify))?;
        rows.plan = self.unnested(rows.plan, lists)?;
        if select.order.is_some() || select.distinct.is_some_and(|distinct| *distinct != Distinct::All) {
            rows.order = after.order;
        }
        match select.distinct {
            Some(Distinct::Distinct) => self.distinct_rows(rows, items),
            Some(Distinct::On(_)) => self.first_of_each(rows, after.on).and_then(|rows| self.with_columns(&rows, items)),
            _ => self.with_columns(&rows, items),
        }
    }

    fn condition(&mut self, written: Option<&Sql>, clause: &'static str, allowed: Allowed) -> Result<Option<Expr>> {
        written
            .map(|written| self.in_clause(clause, allowed, |binder| binder.test(written, clause)).map(only_if_true))
            .transpose()
    }

    /// Each column of the result, with its value.
    fn items(&mut self, written: &[SelectItem]) -> Result<Vec<(Column, Expr)>> {
        let (mut items, mut aliases) = (Vec::new(), 0);
        for item in written {
            match item {
                SelectItem::UnnamedExpr(expr) => items.extend(self.unnamed(expr)?),
                SelectItem::ExprWithAlias { expr, alias } => {
                    // An item cannot use its own alias.
                    let own = self.scope().aliases[aliases].1.take();
                    items.push((Column::named(&alias.value), self.expr(expr)?));
                    self.scope().aliases[aliases].1 = own;
                    aliases += 1;
                }
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options)?),
                SelectItem::QualifiedWildcard(of, options) => items.extend(self.wildcard(Some(of), options)?),
                other => refuse!("{} cannot be selected", excerpt(other)),
            }
        }
        if written.is_empty() && !self.scope().columns.is_empty() {
            items = self.wildcard(None, &Default::default())?;
        }
        items.into_iter().map(|(column, value)| Ok((Column { table: None, ..column }, self.typer.settled(value)?))).collect()
    }

    pub(super) fn unnamed(&mut self, expr: &Sql) -> Result<Vec<(Column, Expr)>> {
        let path = match expr {
            Sql::Nested(inner) => return self.unnamed(inner),
            Sql::Identifier(name) => std::slice::from_ref(name),
            Sql::CompoundIdentifier(path) => path,
            // It gives a column for each field of a struct.
            Sql::Function(call)
                if call.name.to_string().eq_ignore_ascii_case("unnest")
                    && let Some([of]) = super::call::plain_arguments(&call.args).as_deref()
                    && let Some(fields) = self.as_list(of).and_then(|value| self.fields_of(&value))? =>
            {
                return Ok(fields);
            }
            _ => &[],
        };
        let (value, names) = (self.expr(expr)?, Vec::from_iter(path.iter().map(|name| name.value.as_str())));
        let found = self.scopes.iter().rev().filter(|_| !names.is_empty()).find_map(|scope| scope.find(&names).ok()?);
        let column = match (found, &names[..]) {
            (Some((column, used)), _) if used == names.len() => {
                let written = names[used - 1];
                Column {
                    label: column.table.clone(),
                    ..Column::named(if is_named(written, &column.name) { &column.name } else { written })
                }
            }
            (_, [alias]) => Column::named(*alias),
            _ => Column { synonyms: super::label::synonym(expr).into_iter().collect(), ..Column::named(self.label(expr)) },
        };
        Ok(vec![(column, value)])
    }

    /// A number or a bare name means an item of the select list, if there is such a one.
    fn item_or_value(&mut self, written: &Sql, items: &[(Column, Expr)]) -> Result<Expr> {
        let mut named =
            if let Sql::Identifier(name) = written { closest(&name.value, items, |(column, _)| &column.name) } else { vec![] };
        if let (Sql::Identifier(name), []) = (written, &named[..]) {
            named.extend(items.iter().filter(|(column, _)| column.synonyms.iter().any(|own| is_named(&name.value, own))));
        }
        named.dedup_by_key(|(_, value)| value);
        match (place(written, items)?, &named[..]) {
            (Some(at), _) => Ok(items[at].1.clone()),
            (_, [(_, value)]) => Ok(value.clone()),
            (_, []) => self.expr(written).and_then(|value| self.typer.settled(value)),
            _ => refuse!("the name {written} is ambiguous: the select list has it twice"),
        }
    }

    fn order(&mut self, written: Option<&OrderByKind>, items: &[(Column, Expr)]) -> Result<Vec<SortExpr>> {
        match written {
            None => Ok(vec![]),
            Some(OrderByKind::All(options)) => items.iter().map(|(_, value)| self.sort(value.clone(), options)).collect(),
            Some(OrderByKind::Expressions(list)) => list
                .iter()
                .map(|sort| self.item_or_value(&sort.expr, items).and_then(|value| self.sort(value, &sort.options)))
                .collect(),
        }
    }

    /// Puts those clauses, and the window functions from this one on, in terms of the groups.
    fn regroup(&mut self, later: &mut Later, first_window: usize, groups: &mut Groups) -> Result<()> {
        let mut calls = self.scope().windows.split_off(first_window);
        let conditions = later.having.iter_mut().chain(&mut later.qualify).chain(&mut later.on);
        for value in
            conditions.chain(later.order.iter_mut().map(|sort| &mut sort.expr)).chain(calls.iter_mut().map(|(_, call)| call))
        {
            *value = self.over_groups(value.clone(), groups)?;
        }
        self.scope().windows.extend(calls);
        Ok(())
    }

    fn distinct_rows(&mut self, rows: Rows, items: Vec<(Column, Expr)>) -> Result<Rows> {
        let values = Vec::from_iter(items.iter().map(|(_, value)| value.clone()));
        let mut own = self.with_columns(&Rows { order: vec![], ..rows.clone() }, items)?;
        for sort in rows.order {
            let columns = own.values();
            let replace = |part: Expr| match values.iter().position(|value| *value == part) {
                Some(at) => Ok(Transformed::new(columns[at].clone(), true, TreeNodeRecursion::Jump)),
                None if part.try_as_col().is_some() => {
                    refuse!("with DISTINCT, each ORDER BY expression has to be in the select list")
                }
                None => Ok(Transformed::no(part)),
            };
            own.order.push(sort.with_expr(sort.expr.clone().transform_down(replace)?.data));
        }
        own.plan = self.distinct(own.plan)?;
        match own.order.iter().all(|sort| sort.expr.try_as_col().is_some()) {
            true => Ok(own),
            false => self.with_columns(&own, own.visible().map(|column| (column.clone(), column.expr())).collect()),
        }
    }

    /// `DISTINCT ON`.
    fn first_of_each(&mut self, rows: Rows, on: Vec<Expr>) -> Result<Rows> {
        let mut number = WindowFunction::new(row_number_udwf(), vec![]);
        number.params.partition_by = on.into_iter().map(|value| self.typer.key(value)).collect::<Result<_>>()?;
        number.params.order_by = rows.order.clone();
        let number = Expr::from(number);
        let id = self.id_for("place", &number)?;
        let numbered = self.windowed(rows.plan, vec![(id.clone(), number)])?;
        Ok(Rows { plan: self.filter(numbered, Some(ident(id).eq(lit(1u64))))?, ..rows })
    }
}

/// The clauses that can use both the groups and the select list's aliases.
struct Later {
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortExpr>,
    /// The values of `DISTINCT ON`.
    on: Vec<Expr>,
}
