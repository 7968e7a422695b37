//! Turns an expression as written into one over the plan's columns.

use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::sql::sqlparser::ast::{self, AccessExpr, ExprWithAlias, Ident, SelectItem, Subscript, Value, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::arguments::{Expression, Written};
use super::relation::Relation;
use super::scope::{Name, Scope};
use super::sql::{DEEPEST, check_chains, syntax_error, walk};
use crate::error::{Error, ErrorKind, Result, fail};

pub(super) fn parse_list(sql: &str) -> Result<Vec<SelectItem>> {
    parse(sql, |parser| parser.parse_projection())
}

pub(super) fn parse_order(sql: &str) -> Result<Vec<ast::OrderByExpr>> {
    parse(sql, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))
}

/// The Arrow type of one that SQL spells.
#[cfg(feature = "cli")]
pub(crate) fn parse_type(session: &datafusion::execution::SessionState, sql: &str) -> Result<arrow::datatypes::DataType> {
    use datafusion::logical_expr::ExprSchemable;

    let (data_type, no_columns) = (parse(sql, |parser| parser.parse_data_type())?, datafusion::common::DFSchema::empty());
    Ok(session.create_logical_expr(&format!("CAST(NULL AS {data_type})"), &no_columns)?.get_type(&no_columns)?)
}

/// The columns, if the text is `unique(a, b)`.
pub(crate) fn unique_columns(sql: &str) -> Option<Vec<String>> {
    let names = parse(sql, |parser| {
        parser.expect_keyword(Keyword::UNIQUE).and_then(|_| parser.expect_token(&Token::LParen))?;
        let names = parser.parse_comma_separated(Parser::parse_identifier)?;
        parser.expect_token(&Token::RParen).map(|_| names)
    });
    Some(names.ok()?.into_iter().map(|name| name.value).collect())
}

fn parse<T>(sql: &str, whole: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    check_chains(sql)?;
    let parsed = Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut parser| {
        let parsed = whole(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    });
    parsed.map_err(|error| syntax_error(error, sql))
}

pub(super) fn name_of(ident: &Ident) -> Name<'_> {
    Name { text: &ident.value, is_exact: ident.quote_style.is_some() }
}

/// Every node of an expression, from the top down.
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
            Written::Expr(expr) => self.resolve_expr(expr.clone().unalias()),
            Written::Sql(sql) => match <[_; 1]>::try_from(parse_list(sql)?) {
                Ok([SelectItem::UnnamedExpr(expr)]) => self.resolve_sql(expr),
                _ => fail!(Plan, "{sql} is not one expression"),
            },
        }
    }

    pub(super) fn resolve_sql(&self, mut expr: ast::Expr) -> Result<Expr> {
        if let ControlFlow::Break(error) = walk(&mut expr, &mut Resolver { scope: &self.scope, depth: 0 }) {
            return Err(error);
        }
        self.checked(self.session.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, self.plan.schema())?)
    }

    pub(super) fn resolve_expr(&self, expr: Expr) -> Result<Expr> {
        let resolved = expr.transform_up(|expr| {
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            // `col("Name")` has lost its letter case by now.
            let qualifier = column.relation.as_ref().map(|relation| Name::loose(relation.table()));
            let found = self.scope.find(qualifier, Name::loose(&column.name))?;
            Ok(Transformed::yes(found.ok_or_else(|| self.scope.unknown(&column.flat_name()))?.expr()))
        })?;
        self.checked(resolved.data)
    }

    /// Casts operands as DataFusion would later, so that a type is right from here on and a mistake names its step.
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
        Ok(expr.rewrite(&mut TypeCoercionRewriter::new(self.plan.schema()))?.data)
    }
}

/// Replaces each column's name with its id.
struct Resolver<'a> {
    scope: &'a Scope,
    depth: usize,
}

impl Resolver<'_> {
    /// `a.b.c` is an alias, a column and a field, or else a column and two fields.
    fn resolve(&self, path: &[Ident]) -> Result<ast::Expr> {
        let qualified = match path {
            [qualifier, name, fields @ ..] => {
                self.scope.find(Some(name_of(qualifier)), name_of(name))?.map(|column| (column, fields))
            }
            _ => None,
        };
        let found = match (qualified, path) {
            (None, [name, fields @ ..]) => self.scope.find(None, name_of(name))?.map(|column| (column, fields)),
            (qualified, _) => qualified,
        };
        let (column, fields) = found.ok_or_else(|| self.scope.unknown(&ast::ObjectName::from(path.to_vec()).to_string()))?;
        let root = ast::Expr::Identifier(Ident::with_quote('"', &column.id));
        Ok(match fields {
            [] => root,
            _ => ast::Expr::CompoundFieldAccess { root: Box::new(root), access_chain: fields.iter().map(field_access).collect() },
        })
    }
}

fn field_access(field: &Ident) -> AccessExpr {
    AccessExpr::Subscript(Subscript::Index { index: ast::Expr::value(Value::SingleQuotedString(field.value.clone())) })
}

impl VisitorMut for Resolver<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Error> {
        ControlFlow::Break(Error::new(ErrorKind::Plan, "an expression here cannot hold a subquery; use a join"))
    }

    /// In `t.list[1].field`, only the leading names can be a column's.
    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return ControlFlow::Break(Error::new(
                ErrorKind::Limit,
                format!("an expression may nest or chain at most {DEEPEST} operators"),
            ));
        }
        if let ast::Expr::CompoundFieldAccess { root, access_chain } = expr {
            if let ast::Expr::Identifier(first) = &**root {
                let mut path = vec![first.clone()];
                while let Some(AccessExpr::Dot(ast::Expr::Identifier(next))) = access_chain.first() {
                    path.push(next.clone());
                    access_chain.remove(0);
                }
                **root = ast::Expr::CompoundIdentifier(path);
            }
            for access in access_chain {
                if let AccessExpr::Dot(ast::Expr::Identifier(field)) = access {
                    *access = field_access(field);
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        let resolved = match &*expr {
            ast::Expr::Identifier(name) => self.resolve(std::slice::from_ref(name)),
            ast::Expr::CompoundIdentifier(path) => self.resolve(path),
            _ => return ControlFlow::Continue(()),
        };
        resolved.map_or_else(ControlFlow::Break, |resolved| {
            *expr = resolved;
            ControlFlow::Continue(())
        })
    }
}
