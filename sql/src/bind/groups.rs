//! `GROUP BY`.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, Operator, binary_expr, cast, ident, lit};
use datafusion::sql::sqlparser::ast::{Expr as Sql, GroupByExpr, GroupByWithModifier};

use super::Binder;
use super::scope::Column;
use super::select::place;
use crate::error::{over_limit, refuse};
use crate::nodes;

const MOST_SETS: usize = 4096;
/// Which of them a set lacks is kept in the bits of an integer.
const MOST_VALUES_IN_SETS: usize = 63;

#[derive(Default)]
pub(super) struct Groups {
    /// What the rows are grouped by, each with the column that holds it.
    values: Vec<(Expr, Expr)>,
    /// The values that have to become columns first.
    added: Vec<Expr>,
    /// The places in `values` of each grouping set's.
    sets: Vec<Vec<usize>>,
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MOST_SETS { Err(over_limit(format!("a query may have at most {MOST_SETS} grouping sets"))) } else { Ok(()) }
}

impl Binder<'_> {
    /// `None` if there is no such clause.
    pub(super) fn groups(&mut self, clause: &GroupByExpr, items: &[(Column, Expr)]) -> Result<Option<Groups>> {
        let mut groups = Groups { sets: vec![vec![]], ..Groups::default() };
        match clause {
            GroupByExpr::Expressions(list, modifiers) if list.is_empty() && modifiers.is_empty() => return Ok(None),
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                for (_, value) in items.iter().filter(|(_, value)| value.any_column_refs()) {
                    if self.is_of_one_row(value) {
                        let at = self.group_by(value.clone(), &mut groups)?;
                        groups.sets[0].push(at);
                    }
                }
                return Ok(Some(groups).filter(|groups| !groups.values.is_empty()));
            }
            GroupByExpr::Expressions(list, modifiers) => {
                let each = || list.iter().map(|value| vec![value.clone()]).collect();
                let whole = match modifiers[..] {
                    [] => None,
                    [GroupByWithModifier::Rollup] => Some([Sql::Rollup(each())]),
                    [GroupByWithModifier::Cube] => Some([Sql::Cube(each())]),
                    _ => refuse!("{clause} is not supported"),
                };
                for item in whole.as_ref().map_or(&list[..], |whole| whole) {
                    let own = self.sets_of(item, items, &mut groups)?;
                    check_count(groups.sets.len() * own.len())?;
                    groups.sets =
                        groups.sets.iter().flat_map(|earlier| own.iter().map(move |own| [&earlier[..], own].concat())).collect();
                }
            }
            other => refuse!("{other} is not supported"),
        }
        Ok(Some(groups))
    }

    fn sets_of(&mut self, item: &Sql, items: &[(Column, Expr)], groups: &mut Groups) -> Result<Vec<Vec<usize>>> {
        let mut set = |values: &[Sql]| -> Result<Vec<usize>> {
            let value = |value| {
                let value = place(value, items)?.map_or_else(|| self.expr(value), |at| Ok(items[at].1.clone()))?;
                if !self.is_of_one_row(&value) {
                    refuse!(
                        "GROUP BY works on one row at a time, so it cannot hold an aggregate, a window function or an unnest"
                    );
                }
                self.group_by(value, groups)
            };
            values.iter().map(value).collect()
        };
        let (Sql::GroupingSets(lists) | Sql::Rollup(lists) | Sql::Cube(lists)) = item else {
            return Ok(vec![set(if let Sql::Tuple(values) = item { values } else { std::slice::from_ref(item) })?]);
        };
        let lists = lists.iter().map(|list| set(list)).collect::<Result<Vec<_>>>()?;
        Ok(match item {
            Sql::Rollup(_) => (0..=lists.len()).rev().map(|len| lists[..len].concat()).collect(),
            Sql::Cube(_) => {
                check_count(1 << lists.len().min(20))?;
                let chosen = |mask: usize| {
                    lists.iter().enumerate().filter(move |(at, _)| mask >> at & 1 == 1).flat_map(|(_, list)| list.clone())
                };
                (0..1 << lists.len()).rev().map(|mask| chosen(mask).collect()).collect()
            }
            _ => lists,
        })
    }

    /// Whether a value holds nothing but columns of the `FROM`.
    fn is_of_one_row(&mut self, value: &Expr) -> bool {
        value.column_refs().iter().all(|used| self.scope().columns.iter().any(|column| column.id == used.name))
    }

    /// A value's place among those of the groups.
    fn group_by(&mut self, value: Expr, groups: &mut Groups) -> Result<usize> {
        let value = self.typer.settled(value)?;
        if let Some(at) = groups.values.iter().position(|(own, _)| *own == value) {
            return Ok(at);
        }
        let column = self.as_column("group", value.clone(), &mut groups.added)?;
        groups.values.push((value, column));
        Ok(groups.values.len() - 1)
    }

    /// An expression over the rows, as one over their groups.
    pub(super) fn over_groups(&mut self, expr: Expr, groups: &mut Groups) -> Result<Expr> {
        let replace = |part: Expr| {
            // A float's group is that of its normalised value.
            let is_it = |own: &Expr| *own == part || crate::rewrite::unwrap_normalised(own) == Some(&part);
            if let Some((_, column)) = groups.values.iter().find(|(own, _)| is_it(own)).filter(|_| part.as_literal().is_none()) {
                return Ok(Transformed::new(column.clone(), true, TreeNodeRecursion::Jump));
            }
            match &part {
                Expr::Column(column) => self.require(&column.name, groups)?,
                Expr::ScalarSubquery(subquery)
                | Expr::Exists(Exists { subquery, .. })
                | Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. }) => {
                    for reference in &subquery.outer_ref_columns {
                        if let Expr::OuterReferenceColumn(_, column) = reference {
                            self.require(&column.name, groups)?;
                        }
                    }
                }
                _ => {}
            }
            Ok(Transformed::no(part))
        };
        expr.transform_down(replace).data()
    }

    /// Makes sure that a column has one value in each group: it is grouped by, or its table's primary key is.
    fn require(&mut self, id: &str, groups: &mut Groups) -> Result<()> {
        let place = |id: &str| groups.values.iter().position(|(own, _)| *own == ident(id));
        let Some(name) = self.scope().columns.iter().find(|column| column.id == id).map(Column::qualified) else { return Ok(()) };
        let is_in_every_set = |id: &String| place(id).is_some_and(|at| groups.sets.iter().all(|set| set.contains(&at)));
        if place(id).is_some() {
            return Ok(());
        } else if !self
            .keys
            .iter()
            .any(|[key, all]| !key.is_empty() && key.iter().all(is_in_every_set) && all.iter().any(|own| own == id))
        {
            refuse!("the column {name} has to be in GROUP BY, or inside an aggregate function");
        }
        groups.sets.iter_mut().for_each(|set| set.push(groups.values.len()));
        groups.values.push((ident(id), ident(id)));
        Ok(())
    }

    /// A row for each group, with a column for each aggregate that the scope has noted.
    pub(super) fn grouped(&mut self, plan: LogicalPlan, mut groups: Groups) -> Result<LogicalPlan> {
        let calls = Vec::from_iter(std::mem::take(&mut self.scope().aggregates).into_iter().map(|(id, call)| call.alias(id)));
        let (plan, columns) = (
            self.extend(plan, std::mem::take(&mut groups.added))?,
            Vec::from_iter(groups.values.iter().map(|(_, column)| column.clone())),
        );
        let (by, absent) = match &groups.sets[..] {
            [_] if !columns.is_empty() || !calls.is_empty() => (columns.clone(), lit(0i64)),
            _ if columns.len() > MOST_VALUES_IN_SETS => {
                return Err(over_limit(format!("grouping sets may have at most {MOST_VALUES_IN_SETS} values")));
            }
            sets => {
                let sets = sets
                    .iter()
                    .map(|set| (0..columns.len()).filter(|at| set.contains(at)).map(|at| columns[at].clone()).collect());
                (
                    vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))],
                    cast(ident(Aggregate::INTERNAL_GROUPING_ID), DataType::Int64),
                )
            }
        };
        let rows = self.node(nodes::aggregate(plan, by, calls))?;
        let (mut list, is_internal) = (nodes::columns_of(&rows), |own: &Expr| *own == ident(Aggregate::INTERNAL_GROUPING_ID));
        let in_order = list[..columns.len()].to_vec();
        list.retain(|own| !is_internal(own));
        for (id, values) in std::mem::take(&mut self.scope().groupings) {
            let mut bits = lit(0i64);
            for value in values {
                let column = groups.values.iter().find(|(own, _)| *own == value).map(|(_, column)| column);
                let Some(at) = in_order.iter().rev().position(|own| Some(own) == column) else {
                    refuse!("grouping takes values that are in GROUP BY")
                };
                let bit = binary_expr(
                    binary_expr(absent.clone(), Operator::BitwiseShiftRight, lit(at as i64)),
                    Operator::BitwiseAnd,
                    lit(1i64),
                );
                bits = binary_expr(binary_expr(bits, Operator::BitwiseShiftLeft, lit(1i64)), Operator::BitwiseOr, bit);
            }
            list.push(bits.alias(id));
        }
        if list == nodes::columns_of(&rows) { Ok(rows) } else { self.project(rows, list) }
    }

    /// The groups of a query that has aggregates and no `GROUP BY`, or of one that groups by these values.
    pub(super) fn groups_of(&mut self, values: Vec<Expr>) -> Result<Groups> {
        let mut groups = Groups::default();
        let set = values.into_iter().map(|value| self.group_by(value, &mut groups)).collect::<Result<_>>()?;
        Ok(Groups { sets: vec![set], ..groups })
    }
}
