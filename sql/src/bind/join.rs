//! Joins.

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::functions_window::lead_lag::lead_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, ident};
use datafusion::sql::sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::scope::{Column, Scope, bare};
use super::subquery::{only_if_true, subquery};
use super::{Binder, Rows};
use crate::error::{excerpt, mistake, refuse};
use crate::nodes;
use crate::syntax::{is_named, parts};

/// The right side of a join.
pub(super) struct Right {
    rows: Rows,
    /// Whether it refers to the left.
    is_lateral: bool,
}

impl Binder<'_> {
    /// Binds tables that may refer to those on their left.
    pub(super) fn beside(
        &mut self,
        left: &Rows,
        first: &TableFactor,
        bind: impl FnOnce(&mut Self) -> Result<Rows>,
    ) -> Result<Right> {
        let is_last_resort = matches!(first, TableFactor::Derived { lateral: false, .. });
        let (rows, scope) = self.within(Scope { is_last_resort, ..Scope::new(left.columns.clone(), "FROM") }, bind)?;
        let tables = |rows: &Rows| Vec::from_iter(rows.columns.iter().filter_map(|column| column.table.clone()));
        let is_named_function =
            |table: &datafusion::common::TableReference| super::series::gives_rows(table.table()) || table.table() == "range";
        let (mut ours, theirs) = (tables(left), tables(&rows));
        ours.dedup();
        match ours.iter().find(|table| theirs.contains(table) && !is_named_function(table)) {
            Some(table) => refuse!("two tables in one FROM are called {table}; give one an alias"),
            None => Ok(Right { rows, is_lateral: scope.is_used }),
        }
    }

    pub(super) fn join_on(&mut self, left: Rows, right: Right, how: JoinType, on: Vec<Expr>) -> Result<Rows> {
        let Right { rows: Rows { plan, columns, .. }, is_lateral } = right;
        if is_lateral && matches!(how, JoinType::Right | JoinType::Full | JoinType::RightSemi | JoinType::RightAnti) {
            refuse!("the right side of a {} join cannot refer to its left", how.to_string().to_uppercase());
        }
        let plan = if is_lateral { LogicalPlan::Subquery(subquery(plan)) } else { plan };
        let columns = match how {
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => columns,
            _ => [left.columns, columns].concat(),
        };
        Ok(Rows { plan: self.node(nodes::join(left.plan, plan, how, on))?, columns, order: vec![] })
    }

    pub(super) fn join(&mut self, mut left: Rows, join: &ast::Join) -> Result<Rows> {
        use JoinOperator as Written;
        let (how, constraint) = match &join.join_operator {
            Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) => (JoinType::Inner, on),
            Written::Left(on) | Written::LeftOuter(on) => (JoinType::Left, on),
            Written::Right(on) | Written::RightOuter(on) => (JoinType::Right, on),
            Written::FullOuter(on) => (JoinType::Full, on),
            Written::Semi(on) | Written::LeftSemi(on) => (JoinType::LeftSemi, on),
            Written::Anti(on) | Written::LeftAnti(on) => (JoinType::LeftAnti, on),
            Written::RightSemi(on) => (JoinType::RightSemi, on),
            Written::RightAnti(on) => (JoinType::RightAnti, on),
            _ => refuse!("{} is not supported", excerpt(join.to_string().trim())),
        };
        let (mut right, is_asof) = (self.beside(&left, &join.relation, |binder| binder.factor(&join.relation))?, join.global);
        let names = match constraint {
            JoinConstraint::Using(names) => Vec::from_iter(names.iter().map(|name| parts(name).join("."))),
            JoinConstraint::Natural => {
                let is_shared = |name: &String| right.rows.visible().any(|theirs| is_named(&theirs.name, name));
                left.visible().map(|column| column.name.clone()).filter(is_shared).collect()
            }
            _ => vec![],
        };
        let (mut on, mut pairs) = (Vec::new(), Vec::new());
        for (at, name) in names.iter().enumerate() {
            let (ours, theirs) = (hide(&mut left, name, "left")?, hide(&mut right.rows, name, "right")?);
            let operator = if is_asof && at + 1 == names.len() { Operator::GtEq } else { Operator::Eq };
            on.push(self.typer.compare(ours.expr(), operator, theirs.expr())?);
            pairs.push((ours, theirs));
        }
        if let JoinConstraint::On(condition) = constraint {
            let scope = Scope::new([&left.columns[..], &right.rows.columns].concat(), "ON");
            on.push(only_if_true(self.within(scope, |binder| binder.test(condition, "ON"))?.0));
        }
        if is_asof {
            self.nearest(&left.plan, &mut right, &mut on)?;
        }
        let mut rows = self.join_on(left, right, how, on)?;
        // A shared key comes first, once, and holds whichever side has it.
        let (mut shared, mut added) = (Vec::new(), Vec::new());
        for (ours, theirs) in pairs {
            let is_filtered = matches!(how, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::RightSemi | JoinType::RightAnti);
            let (values, _) = self.typer.unify(vec![ours.expr(), theirs.expr()], "USING")?;
            let value = match how {
                JoinType::RightSemi | JoinType::RightAnti => theirs.expr(),
                _ if is_filtered => ours.expr(),
                JoinType::Right => values[1].clone(),
                JoinType::Full => self.typer.coalesce(values)?,
                _ => values[0].clone(),
            };
            let id = self.as_column(&ours.name, value, &mut added)?.qualified_name().1;
            match rows.columns.iter_mut().find(|column| is_filtered && column.id == id) {
                Some(column) => column.is_hidden = false,
                None => shared.push(Column { id, ..Column::named(ours.name) }),
            }
        }
        rows.columns.splice(..0, shared);
        Ok(Rows { plan: self.extend(rows.plan, added)?, ..rows })
    }

    /// Makes a join an `ASOF` one. Each right row holds until the next of its key, so a left row matches only the nearest.
    fn nearest(&mut self, left: &LogicalPlan, right: &mut Right, on: &mut Vec<Expr>) -> Result<()> {
        const FORM: &str = "an ASOF join takes one of <, <=, > and >= between its two sides, and any number of equalities";
        let is_of = |value: &Expr, side: &LogicalPlan| value.column_refs().iter().all(|column| side.schema().has_column(column));
        let (mut keys, mut bounds) = (Vec::new(), Vec::new());
        for condition in on.iter().flat_map(split_conjunction) {
            let Expr::BinaryExpr(BinaryExpr { left: a, op, right: b }) = condition else { refuse!("{FORM}") };
            let mut ways = [(a, Some(*op), b), (b, op.swap(), a)].into_iter();
            match ways.find(|(ours, _, theirs)| is_of(ours, left) && is_of(theirs, &right.rows.plan)) {
                Some((_, Some(Operator::Eq | Operator::IsNotDistinctFrom), theirs)) => keys.push((**theirs).clone()),
                Some((ours, Some(op @ (Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)), theirs)) => {
                    bounds.push(((**ours).clone(), op, (**theirs).clone()))
                }
                _ => refuse!("{FORM}"),
            }
        }
        let Ok([(ours, operator, theirs)]) = <[_; 1]>::try_from(bounds) else { refuse!("{FORM}") };
        let mut next = WindowFunction::new(lead_udwf(), vec![theirs.clone()]);
        (next.params.partition_by, next.params.order_by) =
            (keys, vec![theirs.sort(matches!(operator, Operator::Gt | Operator::GtEq), false)]);
        let next = Expr::from(next);
        let id = self.id_for("next", &next)?;
        right.rows.plan = self.windowed(right.rows.plan.clone(), vec![(id.clone(), next)])?;
        on.push(binary_expr(ours, operator, ident(id)).is_not_true());
        Ok(())
    }
}

/// Leaves a side's copy of a shared key to qualified names, and returns it.
fn hide(side: &mut Rows, name: &str, which: &str) -> Result<Column> {
    let found = bare(name, &side.columns)?.cloned();
    let found = found.ok_or_else(|| mistake!("there is no column {name} on the {which} of the join that uses it"))?;
    side.columns
        .iter_mut()
        .filter(|column| column.id == found.id && column.name == found.name)
        .for_each(|column| column.is_hidden = true);
    Ok(found)
}
