//! A query that is parsed, and knows which tables it needs before it can be planned.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, Expr, ObjectName, Select, SelectItem, SetExpr, Spanned, TableFactor, Value, ValueWithSpan, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use super::limits::{DEEPEST, check_parts, too_deep};
use super::parse::{Parameter, UNKNOWN, parse_with};
use super::statement::Text;
use super::{Reading, Statement, walk};
use crate::error::{located, refuse};

/// Whether two names are the same, letter case aside.
pub(crate) fn is_named(written: &str, name: &str) -> bool {
    written.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase))
}

/// The items that have just this name, or else those that have it in another letter case.
pub(crate) fn closest<T>(written: &str, items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<T> {
    let mut found = Vec::from_iter(items.into_iter().filter(|item| is_named(written, name(item))));
    if found.iter().any(|item| name(item) == written) {
        found.retain(|item| name(item) == written);
    }
    found
}

/// The one of some names that SQL means by `written`: their only spelling of it, or else itself.
pub fn spelling<'a>(written: &'a str, names: impl IntoIterator<Item = &'a String>) -> &'a str {
    let mut spellings = names.into_iter().filter(|name| is_named(written, name));
    spellings.next().filter(|first| spellings.all(|other| other == *first)).map_or(written, String::as_str)
}

pub(crate) fn parts(name: &ObjectName) -> Vec<&str> {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect()
}

/// What `information_schema` calls the one database. It may stand before a pond.
pub const CATALOG: &str = "millpond";

/// A table, as a statement spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName {
    /// What stands before the dot, if there is one.
    pub pond: Option<String>,
    /// Its own name.
    pub table: String,
}

impl TableName {
    pub(crate) fn of(name: &ObjectName) -> Result<Self> {
        match parts(name)[..] {
            [table] => Ok(Self { pond: None, table: table.to_owned() }),
            [pond, table] => Ok(Self { pond: Some(pond.to_owned()), table: table.to_owned() }),
            [catalog, pond, table] if is_named(catalog, CATALOG) => {
                Ok(Self { pond: Some(pond.to_owned()), table: table.to_owned() })
            }
            _ => refuse!("{name} has too many parts; a table is pond.table, or {CATALOG}.pond.table"),
        }
    }
}

/// A statement that only reads. It displays without its spacing and comments, and with its keywords in capitals.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) tree: Box<ast::Query>,
    /// Those of its placeholders.
    pub(crate) values: Vec<ScalarValue>,
    tables: Vec<TableName>,
    /// The first line that names each of those.
    lines: Vec<u64>,
    /// The last part of each name in an expression, in lowercase.
    columns: BTreeSet<String>,
}

impl Query {
    /// Refuses any other statement, and one that is past a limit.
    pub fn parse(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Self> {
        match Statement::parse(session, sql, parameters)? {
            Statement::Read(Reading::Query(query)) => Ok(query),
            _ => refuse!("only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES"),
        }
    }

    pub(super) fn of(text: Text, tokens: Vec<TokenWithSpan>) -> Result<Self> {
        parse_with(text, tokens, |parser| Ok(parser.parse_query()?)).and_then(|(tree, values)| Self::new(tree, values))
    }

    pub(super) fn new(mut tree: Box<ast::Query>, values: Vec<ScalarValue>) -> Result<Self> {
        let mut survey = Survey::default();
        walk(&mut tree, &mut survey)?;
        let (tables, lines) = survey.tables.into_iter().unzip();
        Ok(Self { tree, values, tables, lines, columns: survey.columns })
    }

    /// The tables that it reads, in order of their names.
    pub fn tables(&self) -> &[TableName] {
        &self.tables
    }

    /// For each of its [`tables`](Self::tables), the first line of the text that names it.
    pub fn table_lines(&self) -> &[u64] {
        &self.lines
    }

    /// The columns of its result that are just an unknown parameter, in some row: the position of each, and the parameter's number.
    pub fn unknown_outputs(&self) -> Vec<(usize, usize)> {
        fn number(expr: &Expr) -> Option<usize> {
            match expr {
                Expr::Nested(inner) => number(inner),
                Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => name.strip_prefix(UNKNOWN)?.parse().ok(),
                _ => None,
            }
        }
        let of_item = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => number(expr),
            _ => None,
        };
        let outputs = match &*self.tree.body {
            SetExpr::Values(values) => values.rows.iter().flat_map(|row| row.iter().map(number).enumerate()).collect(),
            SetExpr::Select(select) => select.projection.iter().map(of_item).enumerate().collect(),
            _ => vec![],
        };
        outputs.into_iter().filter_map(|(at, number)| Some((at, number?))).collect()
    }

    /// Whether an expression in it names a column, given in lowercase.
    pub fn names_column(&self, name: &str) -> bool {
        self.columns.contains(name)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tree.fmt(formatter)
    }
}

/// Collects a query's names, and measures it.
#[derive(Default)]
struct Survey {
    tables: BTreeMap<TableName, u64>,
    columns: BTreeSet<String>,
    depth: usize,
    parts: usize,
    /// The queries that are being visited, from the outermost.
    open: Vec<Open>,
}

struct Open {
    parts_before: usize,
    /// Whether it is a common table expression of the one around it.
    is_cte: bool,
    is_recursive: bool,
    /// Its own common table expressions, each with its parts once it has been visited.
    ctes: Vec<(String, Option<usize>)>,
}

impl Survey {
    fn add(&mut self, parts: usize) -> ControlFlow<DataFusionError> {
        self.parts += parts;
        check_parts(self.parts).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    /// The parts of the common table expression that a name means here.
    fn cte(&self, written: &str) -> Option<usize> {
        self.open.iter().rev().find_map(|open| {
            let known = open.ctes.iter().take_while(|(_, parts)| parts.is_some()).count() + usize::from(open.is_recursive);
            closest(written, open.ctes.iter().take(known), |(name, _)| name).first().map(|(_, parts)| parts.unwrap_or(0))
        })
    }
}

impl VisitorMut for Survey {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        let is_cte = self.open.last().is_some_and(|outer| outer.ctes.iter().any(|(_, parts)| parts.is_none()));
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| (cte.alias.name.value.clone(), None)).collect();
        self.open.push(Open {
            parts_before: self.parts,
            is_cte,
            is_recursive: query.with.iter().any(|with| with.recursive),
            ctes,
        });
        self.add(query.pipe_operators.len())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<Self::Break> {
        if let Some(Open { parts_before, is_cte: true, .. }) = self.open.pop()
            && let Some((_, parts)) =
                self.open.last_mut().and_then(|outer| outer.ctes.iter_mut().find(|(_, parts)| parts.is_none()))
        {
            *parts = Some(std::mem::replace(&mut self.parts, parts_before) - parts_before);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &mut Select) -> ControlFlow<Self::Break> {
        self.add(1)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        let TableFactor::Table { name, args: None, .. } = factor else { return self.add(1) };
        let span = name.span();
        let name = TableName::of(name).map_err(|error| located(error, || span));
        let name = name.map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        let cte = self.cte(&name.table).filter(|_| name.pond.is_none());
        if cte.is_none() {
            self.tables.entry(name).or_insert(span.start.line);
        }
        self.add(1 + cte.unwrap_or(0))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Identifier(name) => self.columns.extend([name.value.to_lowercase()]),
            Expr::CompoundIdentifier(path) => self.columns.extend(path.last().map(|name| name.value.to_lowercase())),
            _ => {}
        }
        self.depth += 1;
        if self.depth > DEEPEST { ControlFlow::Break(too_deep()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
