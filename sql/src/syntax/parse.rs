//! Parses a statement with its parameters, or a part of one.
//!
//! Parameters are bound among the tokens, so nothing in one is ever read as SQL. A name becomes a quoted word, and a value a
//! placeholder that holds its place in a list.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{OrderByExpr, SelectItem};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::grammar::Grammar;
use super::limits::{check_chains, check_length};
use super::statement::Text;
use super::tokens::respelt;
use crate::error::{coded, mistake, over_limit, refuse};
use crate::stack::with_ample_stack;
use crate::types::Typer;

const MOST_VALUES: usize = 10_000;
/// The placeholder of an unknown parameter is this, and then the parameter's own number.
pub(crate) const UNKNOWN: char = '?';

/// What a placeholder stands for: its items, with commas between them.
#[derive(Clone, Debug)]
pub enum Parameter {
    /// Each is as a literal would be.
    Values(Vec<ScalarValue>),
    /// Each is as if it were in double quotes.
    Identifiers(Vec<String>),
    /// One value, which is yet to come. Planning the statement [infers](crate::Inference) its type.
    Unknown,
}

/// What `whole` makes of some of a text's tokens, and the values of its placeholders `$1`, `$2` and so on.
pub(super) fn parse_with<T>(
    Text { session, sql, parameters }: Text,
    tokens: Vec<TokenWithSpan>,
    whole: impl FnOnce(&mut Parser) -> Result<T>,
) -> Result<(T, Vec<ScalarValue>)> {
    let mut binder = Binder { parameters, used: BTreeSet::new(), unnumbered: 0, tokens: vec![], values: vec![] };
    respelt(tokens)?.into_iter().try_for_each(|token| binder.take(token))?;
    if let Some(unused) = (1..=parameters.len()).find(|number| !binder.used.contains(number)) {
        refuse!("parameter {unused} is bound, but the SQL has no ${unused}");
    }
    let parser = Parser::new(&Grammar).with_recursion_limit(session.config_options().sql_parser.recursion_limit.get());
    let mut parser = parser.with_tokens_with_locations(binder.tokens);
    let parsed = with_ample_stack(|| whole(&mut parser)).and_then(|parsed| match parser.peek_token() {
        TokenWithSpan { token: Token::EOF, .. } => Ok((parsed, binder.values)),
        further => Ok(parser.expected("end of statement", further)?),
    });
    parsed.map_err(|error| if let DataFusionError::SQL(error, _) = error { syntax_error(*error, sql) } else { error })
}

/// The tokens as they are written, without whitespace.
pub(super) fn tokens_of(sql: &str) -> Result<Vec<TokenWithSpan>> {
    check_length(sql)?;
    let mut tokens = Tokenizer::new(&Grammar, sql).tokenize_with_location().map_err(|error| syntax_error(error.into(), sql))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// The tokens of one statement, which is within the limits.
pub(super) fn lexed(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = tokens_of(sql)?;
    check_chains(&tokens).map(|()| tokens)
}

pub(super) fn parse_part<T>(sql: &str, whole: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
    let mut parser = Parser::new(&Grammar).with_tokens_with_locations(respelt(lexed(sql)?)?);
    let parsed = with_ample_stack(|| whole(&mut parser)).and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    parsed.map_err(|error| syntax_error(error, sql))
}

/// A select list.
pub fn parse_list(sql: &str) -> Result<Vec<SelectItem>> {
    parse_part(sql, |parser| parser.parse_projection())
}

/// What follows `ORDER BY`.
pub fn parse_order(sql: &str) -> Result<Vec<OrderByExpr>> {
    parse_part(sql, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))
}

/// The Arrow type of one that SQL spells.
pub fn parse_type(session: &SessionState, sql: &str) -> Result<DataType> {
    Typer::new(session, &DFSchema::empty()).data_type(&parse_part(sql, |parser| parser.parse_data_type())?)
}

/// The columns, if the text is `unique(a, b)`.
pub fn unique_columns(sql: &str) -> Option<Vec<String>> {
    let names = parse_part(sql, |parser| {
        parser.expect_keyword(Keyword::UNIQUE).and_then(|_| parser.expect_token(&Token::LParen))?;
        let names = parser.parse_comma_separated(Parser::parse_identifier)?;
        parser.expect_token(&Token::RParen).map(|_| names)
    });
    Some(names.ok()?.into_iter().map(|name| name.value).collect())
}

struct Binder<'a> {
    parameters: &'a [Parameter],
    used: BTreeSet<usize>,
    /// How many `?` there have been.
    unnumbered: usize,
    tokens: Vec<TokenWithSpan>,
    values: Vec<ScalarValue>,
}

impl Binder<'_> {
    fn take(&mut self, token: TokenWithSpan) -> Result<()> {
        let Token::Placeholder(written) = &token.token else {
            self.tokens.push(token);
            return Ok(());
        };
        self.unnumbered += usize::from(written == "?");
        let number = if written == "?" { Some(self.unnumbered) } else { written.get(1..).and_then(|digits| digits.parse().ok()) };
        let Some((number, parameter)) = number.and_then(|number| Some((number, self.parameters.get(number.checked_sub(1)?)?)))
        else {
            refuse!("nothing is bound to {written}{}; parameters are $1, $2 and so on, or each a ?", token.span.start);
        };
        self.used.insert(number);
        let items: Vec<_> = match parameter {
            Parameter::Values(values) => values.iter().map(|value| Ok(vec![self.placeholder(value)?])).collect::<Result<_>>()?,
            Parameter::Identifiers(names) => names.iter().map(|name| vec![Token::make_word(name, Some('"'))]).collect(),
            Parameter::Unknown => vec![vec![Token::Placeholder(format!("{UNKNOWN}{number}"))]],
        };
        let mut tokens = items.join(&Token::Comma);
        // SQL has no empty list.
        if tokens.is_empty() && self.opens_an_in_list() {
            tokens = ["SELECT", "NULL", "WHERE", "FALSE"].map(Token::make_keyword).into();
        }
        self.tokens.extend(tokens.into_iter().map(|own| TokenWithSpan::new(own, token.span)));
        Ok(())
    }

    fn opens_an_in_list(&self) -> bool {
        let mut before = self.tokens.iter().rev().map(|token| &token.token);
        matches!((before.next(), before.next()), (Some(Token::LParen), Some(Token::Word(word))) if word.keyword == Keyword::IN)
    }

    fn placeholder(&mut self, value: &ScalarValue) -> Result<Token> {
        if self.values.len() == MOST_VALUES {
            return Err(over_limit(format!(
                "a statement may have at most {MOST_VALUES} bound values; store them as a table, and join it"
            )));
        }
        // An integer in SQL text is a BIGINT, and some functions take no other.
        let widened = value.data_type().is_integer().then(|| value.cast_to(&DataType::Int64).ok()).flatten();
        self.values.push(widened.unwrap_or_else(|| value.clone()));
        Ok(Token::Placeholder(format!("${}", self.values.len())))
    }
}

/// The parser's error, with a position even at the end of the text.
fn syntax_error(error: ParserError, sql: &str) -> DataFusionError {
    match &error {
        ParserError::RecursionLimitExceeded => over_limit("SQL may nest at most 50 levels by default, and a subquery takes two"),
        ParserError::ParserError(message) if message.ends_with("EOF") => {
            let (line, last) = (sql.trim_end().lines().count().max(1), sql.trim_end().lines().last().unwrap_or_default());
            coded("42601", mistake!("{error} at Line: {line}, Column: {}", last.chars().count() + 1))
        }
        _ => coded("42601", mistake!("{error}")),
    }
}
