//! SQL as its author wrote it: the text that a table or a view stores, and the statements of a script.

use std::ops::{ControlFlow, Range};

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, Ident, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::parse::{lexed, parse_part, tokens_of};
use super::{is_named, unique_columns, walk};
use crate::error::refuse;

fn offset(sql: &str, Location { line, column }: Location) -> usize {
    let start = sql.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum::<usize>();
    start + sql[start..].chars().take(column.saturating_sub(1) as usize).map(char::len_utf8).sum::<usize>()
}

/// The text from one token to another. A syntax tree cannot be stored in its place, since some display as other SQL.
pub(super) fn as_written(sql: &str, first: &TokenWithSpan, last: &TokenWithSpan, what: &str) -> Result<String> {
    let text = sql.get(offset(sql, first.span.start)..offset(sql, last.span.end)).unwrap_or_default();
    if lexed(text)?.iter().any(|token| matches!(token.token, Token::Placeholder(_))) {
        refuse!("{what} is stored as text, so it cannot take a parameter");
    }
    Ok(text.to_owned())
}

/// The statements of a script, each without the comments around it and its semicolon.
pub fn split(script: &str) -> Result<Vec<&str>> {
    let text = |own: &[TokenWithSpan]| script.get(offset(script, own.first()?.span.start)..offset(script, own.last()?.span.end));
    Ok(tokens_of(script)?.split(|own| own.token == Token::SemiColon).filter_map(text).collect())
}

/// A name as SQL text that means just that.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The text of an expression or of a `unique(…)`, with another name for a column. `None` if it does not name that column.
pub fn with_column_renamed(sql: &str, from: &str, to: &str) -> Result<Option<String>> {
    if let Some(columns) = unique_columns(sql) {
        let names = Vec::from_iter(columns.iter().map(|name| quoted(if is_named(name, from) { to } else { name })));
        return Ok(columns.iter().any(|name| is_named(name, from)).then(|| format!("unique({})", names.join(", "))));
    }
    let (mut mentions, mut text) = (Mentions { sql, column: from, places: vec![] }, sql.to_owned());
    walk(&mut parse_part(sql, |parser| parser.parse_expr())?, &mut mentions)?;
    mentions.places.sort_by_key(|place| place.start);
    mentions.places.iter().rev().for_each(|place| text.replace_range(place.clone(), &quoted(to)));
    Ok((!mentions.places.is_empty()).then_some(text))
}

struct Mentions<'a> {
    sql: &'a str,
    column: &'a str,
    places: Vec<Range<usize>>,
}

impl VisitorMut for Mentions<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let name = match expr {
            Expr::Identifier(name) => Some(&*name),
            Expr::CompoundIdentifier(path) => path.first(),
            _ => None,
        };
        let place = |name: &Ident| offset(self.sql, name.span.start)..offset(self.sql, name.span.end);
        self.places.extend(name.filter(|name| is_named(&name.value, self.column)).map(place));
        ControlFlow::Continue(())
    }
}
