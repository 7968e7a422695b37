//! Turns an expression as written into one over the plan's columns.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem};
use millpond_sql::{bind_expression, parse_list, type_expression};

use super::{Name, Relation};
use crate::arguments::{Expression, ExpressionSource};
use crate::error::{Result, fail};

pub(super) fn name_of(ident: &Ident) -> Name<'_> {
    Name::loose(&ident.value)
}

/// The text of every node of an expression, from the top down.
pub(super) fn outline(expr: &Expr) -> Result<Vec<String>> {
    let mut nodes = Vec::new();
    expr.apply(|node| {
        nodes.push(node.to_string());
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(nodes)
}

impl Relation<'_> {
    pub(super) fn expression(&self, expression: &Expression) -> Result<Expr> {
        match &expression.0 {
            ExpressionSource::Expr(expr) => self.resolve_expr(expr.clone().unalias()),
            ExpressionSource::Sql(sql) => match <[_; 1]>::try_from(parse_list(sql)?) {
                Ok([SelectItem::UnnamedExpr(expr)]) => self.resolve_sql(&expr),
                _ => fail!(Plan, "{sql} is not one expression"),
            },
        }
    }

    pub(super) fn resolve_sql(&self, expr: &ast::Expr) -> Result<Expr> {
        Ok(bind_expression(self.session, self.plan.schema(), expr, &|path| Ok(self.column_at(path)?))?)
    }

    /// `a.b.c` is an alias, a column and a field, or else a column and two fields.
    fn column_at(&self, path: &[Ident]) -> Result<(String, usize)> {
        if let [qualifier, name, ..] = path
            && let Some(column) = self.scope.find(Some(name_of(qualifier)), name_of(name))?
        {
            return Ok((column.id.clone(), 2));
        }
        let found = self.scope.find(None, name_of(&path[0]))?;
        Ok((found.ok_or_else(|| self.scope.unknown(&ast::ObjectName::from(path.to_vec()).to_string()))?.id.clone(), 1))
    }

    pub(super) fn resolve_expr(&self, expr: Expr) -> Result<Expr> {
        let resolved = expr.transform_up(|expr| {
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            // `col("Name")` lowercases the name, so match it in any letter case.
            let qualifier = column.relation.as_ref().map(|relation| Name::loose(relation.table()));
            let found = self.scope.find(qualifier, Name::loose(&column.name))?;
            Ok(Transformed::yes(found.ok_or_else(|| self.scope.unknown(&column.flat_name()))?.expr()))
        })?;
        self.checked(resolved.data)
    }

    /// Rejects what is not a row-by-row expression, and gives the rest the types and the meaning that it would have as SQL text.
    pub(super) fn checked(&self, expr: Expr) -> Result<Expr> {
        let spans_rows = |expr: &Expr| matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_));
        if expr.exists(|expr| Ok(spans_rows(expr)))? {
            fail!(Plan, "an expression here works on one row at a time; for totals, use aggregate");
        }
        if expr.exists(|expr| {
            Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::Placeholder(_)))
        })? {
            fail!(Plan, "an expression here can hold neither a subquery nor a parameter");
        }
        Ok(type_expression(self.session, self.plan.schema(), expr)?)
    }
}
