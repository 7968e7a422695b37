//! Respells what queries of the system tables use and the dialect lacks, and lists the system tables and the functions that they name.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArguments, GroupByExpr, Ident, JoinOperator, ObjectName, Query, Select,
    SelectItem, SetExpr, Statement, Subscript, TableFactor, Value, Visit, VisitMut, Visitor, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserOptions};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::tables::Builtin;

/// A chain of operators is as deep as it is long, and the tree is walked by recursion.
const MOST_WORDS: usize = 4000;
/// A value of one of these types is a number, which is shown as a name.
const NUMBERED: [&str; 3] = ["regclass", "regtype", "regnamespace"];

#[derive(Default)]
pub(super) struct Rewritten {
    pub(super) sql: String,
    /// Each system table as it is written, and by its own name.
    pub(super) tables: BTreeSet<(String, String)>,
    /// In lowercase, without `pg_catalog`.
    pub(super) calls: BTreeSet<String>,
}

struct Rewriter<'a> {
    builtin: &'a Builtin,
    found: Rewritten,
    has_changed: bool,
}

/// Strings keep their quotes as they are written, so that they are printed the same.
fn parser(sql: &str) -> Option<Parser<'static>> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).with_unescape(false).tokenize().ok()?;
    let is_item = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Placeholder(_) | Token::SingleQuotedString(_) | Token::Number(..)
        )
    };
    let parser = Parser::new(&PostgreSqlDialect {}).with_options(ParserOptions::new().with_unescape(false));
    (tokens.iter().filter(|token| !is_item(token)).count() <= MOST_WORDS).then(|| parser.with_tokens(tokens))
}

/// A text that PostgreSQL's grammar does not take is left as it is, for the library to run or refuse.
pub(super) fn rewrite(sql: &str, builtin: &Builtin) -> Rewritten {
    let mut rewriter = Rewriter { builtin, found: Rewritten::default(), has_changed: false };
    let mut statement = parser(sql).and_then(|mut parser| parser.parse_statements().ok()?.pop());
    if let Some(statement) = &mut statement {
        let ControlFlow::Continue(()) = VisitMut::visit(statement, &mut rewriter);
    }
    if let Some(Statement::Query(query)) = &mut statement {
        rewriter.show_names(&mut query.body);
    }
    let sql = statement.filter(|_| rewriter.has_changed).map_or(sql.to_owned(), |statement| statement.to_string());
    Rewritten { sql, ..rewriter.found }
}

fn plain(name: &ObjectName) -> String {
    let name = Vec::from_iter(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase()))).join(".");
    name.strip_prefix("pg_catalog.").unwrap_or(&name).to_owned()
}

/// The type of a value that stands for a name.
fn numbered_type(expr: &Expr) -> Option<&'static str> {
    match expr {
        Expr::Nested(inner) => numbered_type(inner),
        Expr::Function(call) => NUMBERED.into_iter().find(|own| *own == plain(&call.name).trim_start_matches("to_")),
        _ => None,
    }
}

impl Rewriter<'_> {
    fn call(&mut self, name: &str, arguments: impl std::fmt::Display) -> String {
        self.found.calls.insert(name.to_owned());
        format!("{name}({arguments})")
    }

    fn replace(&mut self, expr: &mut Expr, sql: Option<String>) {
        if let Some(new) = sql.and_then(|sql| parser(&sql)?.parse_expr().ok()) {
            (*expr, self.has_changed) = (new, true);
        }
    }

    fn as_name(&mut self, expr: &Expr) -> Option<String> {
        numbered_type(expr).map(|own| self.call(&format!("{own}_name"), expr))
    }

    /// Shows each number of a result that stands for a name as that, and calls the column of a function as PostgreSQL does.
    fn show_names(&mut self, rows: &mut SetExpr) {
        match rows {
            SetExpr::Select(select) => {
                for item in &mut select.projection {
                    if let SelectItem::UnnamedExpr(expr @ Expr::Function(call)) = &*item {
                        let alias = Ident::with_quote('"', plain(&call.name).replace('"', ""));
                        (*item, self.has_changed) = (SelectItem::ExprWithAlias { expr: expr.clone(), alias }, true);
                    }
                    if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                        let name = self.as_name(expr);
                        self.replace(expr, name);
                    }
                }
            }
            SetExpr::SetOperation { left, right, .. } => [left, right].into_iter().for_each(|rows| self.show_names(rows)),
            _ => {}
        }
    }

    fn cast(&mut self, value: &Expr, written: &str) -> Option<String> {
        let name = written.trim_start_matches("pg_catalog.").replace('"', "");
        let (item, brackets) = name.strip_suffix("[]").map_or((&*name, ""), |item| (item, "[]"));
        let own = match item {
            _ if NUMBERED.contains(&&*name) => return Some(self.call(&name, value)),
            "text" | "name" | "varchar" if let Some(name) = self.as_name(value) => return Some(name),
            "oid" | "xid" => "BIGINT",
            "name" | "regproc" => "TEXT",
            "char" if written.contains('"') => "TEXT",
            _ if written.starts_with("pg_catalog.") => item,
            _ => return None,
        };
        Some(format!("CAST({value} AS {own}{brackets})"))
    }

    /// Whether no row can come of a `FROM`.
    fn is_empty(&self, select: &Select) -> bool {
        let is_empty =
            |table: &TableFactor| matches!(table, TableFactor::Table { name, .. } if self.builtin.is_always_empty(&plain(name)));
        select.from.iter().any(|from| {
            let is_inner = |join: &JoinOperator| matches!(join, JoinOperator::Join(_) | JoinOperator::Inner(_));
            let is_left = |join: &JoinOperator| matches!(join, JoinOperator::Left(_) | JoinOperator::LeftOuter(_));
            from.joins.iter().all(|join| is_inner(&join.join_operator) || is_left(&join.join_operator))
                && (is_empty(&from.relation)
                    || from.joins.iter().any(|join| is_inner(&join.join_operator) && is_empty(&join.relation)))
        })
    }
}

/// Finds an aggregate that is not inside a subquery.
#[derive(Default)]
struct Aggregates {
    depth: usize,
}

impl Visitor for Aggregates {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let is_one = |call: &Function| all_default_aggregate_functions().iter().any(|own| own.name() == plain(&call.name));
        if matches!(expr, Expr::Function(call) if self.depth == 0 && is_one(call)) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl VisitorMut for Rewriter<'_> {
    type Break = Infallible;

    /// Clients ask about policies, triggers and much else that no table here has, with functions and types to match. None of that
    /// need be understood, since there is no row to work it out for.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let is_grouped = select.group_by != GroupByExpr::Expressions(vec![], vec![]) || select.having.is_some();
        // Every parameter has to stay in use.
        if !is_grouped
            && self.is_empty(select)
            && !select.to_string().contains('$')
            && Visit::visit(&select.projection, &mut Aggregates::default()).is_continue()
        {
            (select.selection, self.has_changed) = (Some(Expr::value(Value::Boolean(false))), true);
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_))
                {
                    *expr = Expr::value(Value::Null);
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args, .. } = table {
            let own = plain(name);
            if self.builtin.has(&own) {
                self.has_changed |= args.take().is_some();
                self.found.tables.insert((name.to_string().replace('"', ""), own));
            } else if args.is_some() && name.0.len() > 1 {
                (*name, self.has_changed) = (vec![Ident::new(own)].into(), true);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        let sql = match &*expr {
            Expr::Collate { expr, .. } => Some(expr.to_string()),
            Expr::BinaryOp { left, op: BinaryOperator::PGCustomBinaryOperator(path), right } => {
                path.last().map(|operator| format!("(({left}) {operator} ({right}))"))
            }
            Expr::Cast { expr, data_type, .. } => self.cast(expr, &data_type.to_string().to_lowercase()),
            Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("current_schema") => {
                Some(self.call("current_schema", ""))
            }
            Expr::Function(call) => match (plain(&call.name), &call.args) {
                (name, FunctionArguments::List(list)) if name == "generate_subscripts" => {
                    let [list, dimension] = &list.args[..] else { return ControlFlow::Continue(()) };
                    Some(format!("generate_series(1, CASE WHEN {dimension} = 1 THEN cardinality({list}) END)"))
                }
                (name, _) => {
                    self.found.calls.insert(name);
                    None
                }
            },
            // An index's columns are counted from 0.
            Expr::CompoundFieldAccess { root, access_chain } => match access_chain.split_last() {
                Some((AccessExpr::Subscript(Subscript::Index { index }), path)) => {
                    let list = format!("{root}{}", String::from_iter(path.iter().map(ToString::to_string)));
                    list.ends_with("indkey").then(|| format!("{list}[({index}) + 1]"))
                }
                _ => None,
            },
            _ => None,
        };
        self.replace(expr, sql);
        ControlFlow::Continue(())
    }
}
