//! Subqueries that stand for a value, and comparisons with all the rows of one or all the items of a list.

use arrow::datatypes::{DataType, Field};
use datafusion::common::ExprSchema;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::array_agg;
use datafusion::logical_expr::expr::{
    Exists, HigherOrderFunction, InSubquery, Lambda, LambdaVariable, SetComparison, SetQuantifier,
};
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlan, Operator, Subquery, lit};
use datafusion::sql::sqlparser::ast::{self, Expr as Sql};

use super::expression::{as_row, operator, unless};
use super::{Binder, Rows};
use crate::error::{mistake, refuse};
use crate::nodes::aggregate;
use crate::types::{again, any_of, list_of, quoted, type_name};

pub(super) fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: plan.into(), spans: Default::default() }
}

impl Binder<'_> {
    /// The rows of a subquery that has to have this many columns.
    fn rows_of(&mut self, query: &ast::Query, width: Option<usize>) -> Result<Rows> {
        if self.resolver.is_some() {
            refuse!("an expression here cannot hold a subquery; use a join");
        }
        let rows = self.query(query)?;
        match (width, rows.visible().count()) {
            (Some(wanted), own) if wanted != own => refuse!("a subquery here has to have {wanted} column(s), not {own}"),
            _ => Ok(rows),
        }
    }

    pub(super) fn over_rows(&mut self, expr: &Sql) -> Result<Expr> {
        match expr {
            Sql::Subquery(query) => {
                let rows = self.rows_of(query, Some(1))?;
                Ok(Expr::ScalarSubquery(subquery(self.project(rows.plan.clone(), rows.values())?)))
            }
            Sql::Exists { subquery: query, negated } => {
                Ok(Expr::Exists(Exists { subquery: subquery(self.rows_of(query, None)?.plan), negated: *negated }))
            }
            Sql::InSubquery { expr, subquery, negated } => Ok(unless(*negated, self.of_any_row(expr, Operator::Eq, subquery)?)),
            Sql::AnyOp { left, compare_op, right, .. } => self.of_any(left, operator(compare_op)?, right),
            Sql::AllOp { left, compare_op, right } => {
                let opposite = match operator(compare_op)? {
                    Operator::RegexMatch => Some(Operator::RegexNotMatch),
                    Operator::RegexNotMatch => Some(Operator::RegexMatch),
                    other => other.negate(),
                };
                Ok(unless(
                    true,
                    self.of_any(left, opposite.ok_or_else(|| mistake!("ALL does not go with {compare_op}"))?, right)?,
                ))
            }
            other => self.expr(other),
        }
    }

    /// `value operator ANY (values)`, which is NULL if only a NULL might have made it true.
    pub(super) fn of_any(&mut self, value: &Sql, operator: Operator, values: &Sql) -> Result<Expr> {
        let items = match values {
            Sql::Nested(inner) => return self.of_any(value, operator, inner),
            Sql::Subquery(query) => return self.of_any_row(value, operator, query),
            Sql::Array(ast::Array { elem: items, .. }) | Sql::Tuple(items) => items,
            list => {
                let (value, list) = (self.expr(value)?, self.as_list(list)?);
                return self.of_any_item(value, operator, list);
            }
        };
        let (value, items) = (self.expr(value)?, self.exprs(items)?);
        match operator {
            Operator::Eq => self.typer.is_in(value, items),
            _ => Ok(any_of(
                items.into_iter().map(|item| self.typer.binary(again(&value)?, operator, item)).collect::<Result<_>>()?,
            )),
        }
    }

    fn of_any_item(&mut self, value: Expr, operator: Operator, list: Expr) -> Result<Expr> {
        let (value, own) = self.typer.plain(value)?;
        let is_untyped = quoted(&list).is_some() || self.typer.type_of(&list)? == DataType::Null;
        let (list, item) = match self.typer.plain(if is_untyped { self.typer.cast(list, &list_of(own))? } else { list })? {
            (list, DataType::List(item)) => (list, item.data_type().clone()),
            (_, other) => refuse!("ANY and ALL take a subquery or a list, not {}", type_name(&other)),
        };
        let id = "any item".to_owned();
        let variable = Expr::LambdaVariable(LambdaVariable::new(id.clone(), Some(Field::new(&id, item, true).into())));
        let test = Expr::Lambda(Lambda::new(vec![id], self.typer.binary(value, operator, variable)?));
        let any =
            self.typer.session.higher_order_functions().get("array_any_match").ok_or_else(|| mistake!("ANY is not supported"))?;
        Ok(Expr::HigherOrderFunction(HigherOrderFunction::new(any.clone(), vec![list, test])))
    }

    fn of_any_row(&mut self, value: &Sql, operator: Operator, query: &ast::Query) -> Result<Expr> {
        let values = self.exprs(as_row(value).unwrap_or(vec![value]))?;
        let rows = self.rows_of(query, Some(values.len()))?;
        if let [value] = &values[..]
            && operator.supports_propagation()
        {
            let mut keys = self.typer.comparable([vec![value.clone()], rows.values()].concat())?;
            let (column, expr) = (keys.remove(1), Box::new(keys.remove(0)));
            let id = self.id_for("value", &column)?;
            let subquery = subquery(self.project(rows.plan, vec![column.alias(id)])?);
            return Ok(match operator {
                Operator::Eq => Expr::InSubquery(InSubquery { expr, subquery, negated: false }),
                op => Expr::SetComparison(SetComparison { expr, subquery, op, quantifier: SetQuantifier::Any }),
            });
        }
        if values.iter().any(crate::rewrite::has_subquery) {
            refuse!("a row that is compared with a subquery cannot hold another; give that a name in an inner query");
        }
        let as_outer = |part: Expr| match part {
            Expr::Column(column) => {
                Ok(Transformed::yes(Expr::OuterReferenceColumn(self.typer.field_from_column(&column)?.clone(), column)))
            }
            other => Ok(Transformed::no(other)),
        };
        let mut outer = values.into_iter().map(|value| value.transform_up(as_outer).data()).collect::<Result<Vec<_>>>()?;
        let test = match outer.len() {
            1 => self.typer.binary(outer.remove(0), operator, rows.values().remove(0))?,
            _ => self.typer.compare_rows(outer, operator, rows.values())?,
        };
        let any = |test: Expr| {
            Ok::<_, datafusion::error::DataFusionError>(Expr::Exists(Exists {
                subquery: subquery(self.filter(rows.plan.clone(), Some(test))?),
                negated: false,
            }))
        };
        Ok(any(test.clone())?.or(any(test.is_null())?.and(lit(ScalarValue::Boolean(None)))))
    }

    /// `ARRAY(query)`.
    pub(super) fn list_of_rows(&mut self, query: &ast::Query) -> Result<Expr> {
        let rows = self.rows_of(query, Some(1))?;
        let call = array_agg(rows.values().remove(0)).order_by(rows.order).build()?;
        let id = self.id_for("list", &call)?;
        let list = Expr::ScalarSubquery(subquery(aggregate(rows.plan, vec![], vec![call.alias(id)])?));
        self.typer.coalesce(vec![list, self.typer.builtin("make_array", vec![], None)?])
    }
}

/// A condition whose result only counts if it is true. So `found OR (unknown AND NULL)`, of a row `IN` a subquery, is `found`.
pub(super) fn only_if_true(condition: Expr) -> Expr {
    let Expr::BinaryExpr(mut binary) = condition else { return condition };
    let is_never_true = matches!(&*binary.right, Expr::BinaryExpr(right) if right.op == Operator::And && *right.right == lit(ScalarValue::Boolean(None)));
    match binary.op {
        Operator::Or if is_never_true => return only_if_true(*binary.left),
        Operator::And | Operator::Or => {
            (*binary.left, *binary.right) = (only_if_true(*binary.left.clone()), only_if_true(*binary.right.clone()))
        }
        _ => {}
    }
    Expr::BinaryExpr(binary)
}
