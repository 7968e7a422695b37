//! The name of a computed column that has no alias. It is the one that DataFusion gives, such as `sum(line.units)`.

use std::ops::ControlFlow;

use arrow::datatypes::Field;
use datafusion::common::DFSchema;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::{self, Expr as Sql, ExprWithAlias, Ident, SelectItem, SetExpr, VisitorMut};

use super::Binder;
use super::scope::{Column, Scope};
use crate::syntax::walk;

impl Binder<'_> {
    /// What DataFusion cannot plan is named by its text.
    pub(super) fn label(&mut self, expr: &Sql) -> String {
        if let Sql::Subquery(query) = expr
            && let SetExpr::Select(select) = &*query.body
            && let [SelectItem::ExprWithAlias { alias, .. }] = &select.projection[..]
        {
            return alias.value.clone();
        }
        let (mut respelt, Some(scope)) = (expr.clone(), self.scopes.last()) else { return expr.to_string() };
        let mut names = Respeller { scope, used: vec![] };
        let planned = walk(&mut respelt, &mut names).and_then(|()| {
            let field = |column: &Column| {
                let own = self.typer.type_of(&column.expr())?;
                Ok((column.table.clone(), Field::new(&column.name, own, true).into()))
            };
            let schema = DFSchema::new_with_metadata(
                names.used.iter().map(field).collect::<datafusion::error::Result<_>>()?,
                Default::default(),
            )?;
            self.typer.session.create_logical_expr_from_sql_expr(ExprWithAlias { expr: respelt, alias: None }, &schema)
        });
        planned.map_or_else(|_| expr.to_string(), |planned| planned.schema_name().to_string())
    }
}

/// What PostgreSQL calls such a column: the function that makes it, or what it is a cast or a field of.
pub(super) fn synonym(expr: &Sql) -> Option<String> {
    match expr {
        Sql::Nested(inner) | Sql::Cast { expr: inner, .. } => synonym(inner),
        Sql::Identifier(name) => Some(name.value.clone()),
        Sql::CompoundIdentifier(path) => Some(path.last()?.value.clone()),
        Sql::Function(call) => Some(call.name.to_string()),
        _ => None,
    }
}

/// Spells each column as its table does.
struct Respeller<'a> {
    scope: &'a Scope,
    used: Vec<Column>,
}

impl VisitorMut for Respeller<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Self::Break> {
        ControlFlow::Break(DataFusionError::NotImplemented(String::new()))
    }

    fn post_visit_expr(&mut self, expr: &mut Sql) -> ControlFlow<Self::Break> {
        let path = match expr {
            Sql::Identifier(name) => std::slice::from_mut(name),
            Sql::CompoundIdentifier(path) => path,
            _ => return ControlFlow::Continue(()),
        };
        if let Ok(Some((column, used))) = self.scope.find(&Vec::from_iter(path.iter().map(|name| name.value.as_str()))) {
            let own = column.table.iter().flat_map(|table| table.to_vec()).chain([column.name.clone()]).collect::<Vec<_>>();
            path[..used].iter_mut().rev().zip(own.into_iter().rev()).for_each(|(name, own)| *name = Ident::with_quote('"', own));
            self.used
                .extend((!self.used.iter().any(|earlier| earlier.qualified() == column.qualified())).then(|| column.clone()));
        }
        ControlFlow::Continue(())
    }
}
