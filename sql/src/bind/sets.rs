//! `VALUES`, `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, JoinConstraint, JoinType, NullEquality, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{Distinct, Expr, Join, LogicalPlan, Operator, Union, Values, lit};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, Spanned};

use super::scope::{Column, Scope, bare};
use super::series::one_row;
use super::{Binder, Rows};
use crate::error::{excerpt, located, over_limit, refuse};
use crate::nodes::{self, columns_of};
use crate::rewrite::has_subquery;
use crate::stack::with_stack;
use crate::types::quoted;

impl Binder<'_> {
    pub(super) fn set(&mut self, body: &SetExpr) -> Result<Rows> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { op, set_quantifier: quantifier, right: last, .. } => {
                // A chain of one kind of union is one operation.
                let (mut terms, mut rest) = (Vec::new(), body);
                while let SetExpr::SetOperation { left, op: own, set_quantifier, right } = rest
                    && (terms.is_empty() || (*op == SetOperator::Union && (own, set_quantifier) == (op, quantifier)))
                {
                    terms.push(&**right);
                    rest = left;
                }
                let terms = [rest].into_iter().chain(terms.into_iter().rev()).map(|term| with_stack(|| self.set(term)));
                let terms = terms.collect::<Result<_>>()?;
                self.combined(*op, *quantifier, terms).map_err(|error| located(error, || last.span()))
            }
            other => refuse!("only a query can be run here, not {}", excerpt(other)),
        }
    }

    /// The same rows, in these types.
    pub(super) fn cast_to(&mut self, rows: &Rows, types: &[DataType]) -> Result<Rows> {
        let values = rows.visible().zip(types).map(|(column, own)| Ok((column.clone(), self.typer.cast(column.expr(), own)?)));
        let values = values.collect::<Result<_>>()?;
        self.with_columns(rows, values)
    }

    pub(super) fn distinct(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        self.node(Ok(LogicalPlan::Distinct(Distinct::All(plan.into()))))
    }

    pub(super) fn combined(&mut self, operator: SetOperator, quantifier: SetQuantifier, terms: Vec<Rows>) -> Result<Rows> {
        let mut names = Vec::from_iter(terms[0].visible().map(|column| column.name.clone()));
        let mut lists =
            Vec::from_iter(terms.iter().map(|term| Vec::from_iter(term.visible().map(|column| as_written(&term.plan, column)))));
        if let SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName = quantifier {
            for column in terms.iter().flat_map(Rows::visible) {
                names
                    .extend((!names.iter().any(|name| crate::syntax::is_named(name, &column.name))).then(|| column.name.clone()));
            }
            let value = |term: &Rows, name| {
                Ok(bare(name, &term.columns)?.map_or(lit(ScalarValue::Null), |column| as_written(&term.plan, column)))
            };
            lists = terms.iter().map(|term| names.iter().map(|name| value(term, name)).collect()).collect::<Result<_>>()?;
        } else if let Some(other) = lists.iter().find(|list| list.len() != names.len()) {
            refuse!("the sides of {operator} have {} and {} columns", names.len(), other.len());
        }
        self.align(&mut lists, &operator.to_string())?;
        let mut sides = Vec::new();
        for (term, list) in terms.into_iter().zip(lists) {
            sides.push(self.with_columns(&Rows { order: vec![], ..term }, names.iter().map(Column::named).zip(list).collect())?);
        }
        let (keeps_copies, first) = (matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName), sides[0].clone());
        let how = match operator {
            SetOperator::Union => {
                let inputs = sides.iter().map(|side| nodes::renamed(side.plan.clone(), first.plan.schema()).map(Arc::new));
                let all = LogicalPlan::Union(Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?);
                return Ok(Rows { plan: if keeps_copies { all } else { self.distinct(all)? }, ..first });
            }
            SetOperator::Intersect => JoinType::LeftSemi,
            SetOperator::Except | SetOperator::Minus => JoinType::LeftAnti,
        };
        let (pairs, right) = (first.values().into_iter().zip(sides[1].values()), sides[1].plan.clone());
        let joined = match keeps_copies {
            true => Join::try_new(
                first.plan.into(),
                right.into(),
                pairs.collect(),
                None,
                how,
                JoinConstraint::On,
                NullEquality::NullEqualsNull,
                false,
            )
            .map(LogicalPlan::Join),
            false => {
                let on = pairs
                    .map(|(ours, theirs)| self.typer.compare(ours, Operator::IsNotDistinctFrom, theirs))
                    .collect::<Result<_>>()?;
                nodes::join(self.distinct(first.plan)?, right, how, on)
            }
        };
        Ok(Rows { plan: self.node(joined)?, ..first })
    }

    /// Gives the values in each place of some lists one type.
    fn align(&self, lists: &mut [Vec<Expr>], what: &str) -> Result<()> {
        for at in 0..lists[0].len() {
            let (values, _) = self.typer.unify(lists.iter_mut().map(|list| std::mem::take(&mut list[at])).collect(), what)?;
            for (list, value) in lists.iter_mut().zip(values) {
                list[at] = self.typer.settled(value)?;
            }
        }
        Ok(())
    }

    fn values(&mut self, values: &ast::Values) -> Result<Rows> {
        const MOST_WITH_SUBQUERIES: usize = 128;
        let bind = |binder: &mut Self| values.rows.iter().map(|row| binder.exprs(row.iter())).collect::<Result<Vec<_>>>();
        let (mut lists, _) = self.within(Scope::new(vec![], "VALUES"), bind)?;
        if lists.iter().any(|list| list.len() != lists[0].len() || list.is_empty()) {
            refuse!("the rows of VALUES have to have the same number of values");
        }
        self.align(&mut lists, "VALUES")?;
        let columns = Vec::from_iter((1..=lists[0].len()).map(|number| Column::named(format!("column{number}"))));
        // DataFusion's own node takes only constants.
        if lists.iter().flatten().any(|value| value.contains_outer() || has_subquery(value)) {
            if lists.len() > MOST_WITH_SUBQUERIES {
                return Err(over_limit(format!(
                    "VALUES with a subquery or a column may have at most {MOST_WITH_SUBQUERIES} rows"
                )));
            }
            let rows = lists.into_iter().map(|list| self.with_columns(&one_row()?, columns.iter().cloned().zip(list).collect()));
            let mut rows = rows.collect::<Result<Vec<_>>>()?;
            return if rows.len() == 1 {
                Ok(rows.remove(0))
            } else {
                self.combined(SetOperator::Union, SetQuantifier::All, rows)
            };
        }
        let (mut fields, mut named) = (Vec::new(), Vec::new());
        for (column, value) in columns.into_iter().zip(&lists[0]) {
            let id = self.id_for(&column.name, value)?;
            fields.push(Field::new(&id, self.typer.type_of(value)?, true));
            named.push(Column { id, ..column });
        }
        let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?.into();
        Ok(Rows { plan: LogicalPlan::Values(Values { schema, values: lists }), columns: named, order: vec![] })
    }
}

/// A column, or the quoted text that it is, which can then take the type of the other side's.
fn as_written(plan: &LogicalPlan, column: &Column) -> Expr {
    let LogicalPlan::Projection(step) = plan else { return column.expr() };
    let value = columns_of(plan)
        .into_iter()
        .zip(&step.expr)
        .find(|(own, _)| *own == column.expr())
        .map(|(_, value)| value.clone().unalias());
    value.filter(|value| quoted(value).is_some()).unwrap_or_else(|| column.expr())
}
