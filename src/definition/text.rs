//! Spells a definition's `Expr`s as SQL. The spelling is a guess, which is used only if it compiles to the same plan.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions::core::expr_fn::arrow_cast;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem};
use datafusion::sql::unparser::Unparser;
use datafusion::sql::unparser::dialect::Dialect;
use millpond_sql::parse_list;

use super::{Definition, Step};
use crate::arguments::{Expression, ExpressionSource, Sort};

impl Definition {
    /// `None` if SQL has no spelling for one of its expressions.
    pub(super) fn as_text(&self) -> Option<Self> {
        Some(Self { start: self.start.clone(), steps: self.steps.iter().map(step).collect::<Option<_>>()? })
    }
}

fn step(step: &Step) -> Option<Step> {
    Some(match step {
        Step::Join { how, other, on } => Step::Join { how: *how, other: other.as_text()?, on: on.clone() },
        Step::UnionAll(other) => Step::UnionAll(other.as_text()?),
        Step::Filter(predicate) => Step::Filter(value(predicate)?),
        Step::Mutate(columns) => Step::Mutate(
            columns.iter().map(|(name, expression)| Some((name.clone(), value(expression)?))).collect::<Option<_>>()?,
        ),
        Step::Select(list) => Step::Select(list.iter().map(item).collect::<Option<_>>()?),
        Step::Top { n, order } => Step::Top { n: *n, order: order.iter().map(sort).collect::<Option<_>>()? },
        other => other.clone(),
    })
}

fn value(expression: &Expression) -> Option<Expression> {
    match &expression.0 {
        ExpressionSource::Sql(_) => Some(expression.clone()),
        ExpressionSource::Expr(expr) => sql(expr).map(Into::into),
    }
}

/// A member of a select list, under the name that the `Expr` would give it.
fn item(expression: &Expression) -> Option<Expression> {
    let ExpressionSource::Expr(expr) = &expression.0 else { return value(expression) };
    let name = match &**expr {
        Expr::Column(_) => return value(expression),
        Expr::Alias(alias) => alias.name.clone(),
        other => other.schema_name().to_string(),
    };
    Some(format!("{} AS {}", sql(expr)?, Ident::with_quote('"', name)).into())
}

fn sort(sort: &Sort) -> Option<Sort> {
    let Sort::Expr(sort) = sort else { return Some(sort.clone()) };
    let (direction, nulls) = (if sort.asc { "ASC" } else { "DESC" }, if sort.nulls_first { "FIRST" } else { "LAST" });
    Some(Sort::Sql(format!("{} {direction} NULLS {nulls}", sql(&sort.expr)?)))
}

/// SQL reads `5` as Int64 and `1.5` as a decimal, so all literals but Int64, text and booleans get an explicit cast.
fn sql(expr: &Expr) -> Option<String> {
    use DataType::*;
    let typed = |expr, data_type: DataType| match data_type {
        Boolean
        | Int8
        | Int16
        | Int32
        | Int64
        | Float64
        | Decimal128(..)
        | Utf8
        | Date32
        | Timestamp(TimeUnit::Microsecond, None) => cast(expr, data_type),
        _ => arrow_cast(expr, lit(data_type.to_string())),
    };
    let exact = expr.clone().unalias().transform_up(|expr| {
        Ok(Transformed::yes(match expr {
            Expr::Literal(ref value, _) => match value.data_type() {
                Null => expr,
                Boolean | Int64 | Utf8 if !value.is_null() => expr,
                other => typed(expr, other),
            },
            Expr::Cast(cast) => typed(*cast.expr, cast.field.data_type().clone()),
            other => other,
        }))
    });
    Some(Unparser::new(&LooseNames).expr_to_sql(&exact.ok()?.data).ok()?.to_string())
}

/// Quotes only the names that need it.
struct LooseNames;

impl Dialect for LooseNames {
    fn identifier_quote_style(&self, name: &str) -> Option<char> {
        let is_name =
            |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(ast::Expr::Identifier(read)) if read.value == name);
        (!parse_list(name).is_ok_and(|items| items.iter().any(is_name))).then_some('"')
    }
}
