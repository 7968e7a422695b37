//! Parses one statement, with its parameters.
//!
//! They are bound among the tokens, so nothing in one is ever read as SQL. A value becomes a call of a function that gives it:
//! DataFusion knows the type of that as it plans, which it does not of a placeholder, and folds it into a constant.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::limits::check_chains;
use crate::error::{Error, ErrorKind, Result, error, fail};

const MOST_VALUES: usize = 10_000;

/// Each stands for its items, with commas between them.
#[derive(Clone, Debug)]
pub(crate) enum Parameter {
    Values(Vec<ScalarValue>),
    Identifiers(Vec<String>),
}

pub(super) struct Parsed {
    /// `None` for one of DataFusion's own, such as `COPY`.
    pub(super) statement: Option<ast::Statement>,
    /// One for each value.
    pub(super) functions: Vec<Arc<ScalarUDF>>,
}

pub(super) fn parse(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Parsed> {
    check_chains(sql)?;
    let options = &session.config_options().sql_parser;
    let dialect = dialect_from_str(options.dialect).ok_or_else(|| error!(Plan, "there is no dialect {}", options.dialect))?;
    let tokens = Tokenizer::new(&*dialect, sql).tokenize_with_location().map_err(|error| syntax_error(error.into(), sql))?;
    let mut binder = Binder { parameters, used: BTreeSet::new(), unnumbered: 0, tokens: vec![], functions: vec![] };
    tokens.into_iter().try_for_each(|token| binder.take(token))?;
    if let Some(unused) = (1..=parameters.len()).find(|number| !binder.used.contains(number)) {
        fail!(Plan, "parameter {unused} is bound, but the SQL has no ${unused}");
    }
    let parser = DFParserBuilder::new(binder.tokens).with_dialect(&*dialect).with_recursion_limit(options.recursion_limit.get());
    let mut statements = parser.build()?.parse_statements().map_err(|error| match error.find_root() {
        DataFusionError::SQL(syntax, _) => syntax_error((**syntax).clone(), sql),
        _ => error.into(),
    })?;
    let (1, Some(statement)) = (statements.len(), statements.pop_front()) else { fail!(Plan, "give exactly one SQL statement") };
    let statement = if let Statement::Statement(statement) = statement { Some(*statement) } else { None };
    Ok(Parsed { statement, functions: binder.functions })
}

struct Binder<'a> {
    parameters: &'a [Parameter],
    used: BTreeSet<usize>,
    /// How many `?` there have been.
    unnumbered: usize,
    tokens: Vec<TokenWithSpan>,
    functions: Vec<Arc<ScalarUDF>>,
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
            fail!(Plan, "nothing is bound to {written}{}; parameters are $1, $2 and so on, or each a ?", token.span.start);
        };
        self.used.insert(number);
        let items: Vec<_> = match parameter {
            Parameter::Values(values) => values.iter().map(|value| self.call(value)).collect::<Result<_>>()?,
            Parameter::Identifiers(names) => names.iter().map(|name| vec![Token::make_word(name, Some('"'))]).collect(),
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
        let mut before =
            self.tokens.iter().rev().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
        matches!((before.next(), before.next()), (Some(Token::LParen), Some(Token::Word(word))) if word.keyword == Keyword::IN)
    }

    fn call(&mut self, value: &ScalarValue) -> Result<Vec<Token>> {
        if self.functions.len() == MOST_VALUES {
            fail!(Limit, "a statement may have at most {MOST_VALUES} bound values; store them as a table, and join it");
        }
        // An integer in SQL text is a BIGINT, and some functions take no other.
        let is_narrow = value.data_type().is_integer() && value.data_type() != DataType::UInt64;
        let value = if is_narrow { value.cast_to(&DataType::Int64)? } else { value.clone() };
        let (name, data_type) = (format!("${}", self.functions.len() + 1), value.data_type());
        let give = Arc::new(move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone())));
        self.functions.push(create_udf(&name, vec![], data_type, Volatility::Immutable, give).into());
        Ok(vec![Token::make_word(&name, Some('"')), Token::LParen, Token::RParen])
    }
}

/// The parser's error, with a position even at the end of the text.
pub(crate) fn syntax_error(error: ParserError, sql: &str) -> Error {
    match &error {
        ParserError::RecursionLimitExceeded => {
            error!(Limit, "SQL may nest at most 50 levels by default, and a subquery takes two")
        }
        ParserError::ParserError(message) | ParserError::TokenizerError(message) if !message.contains(" at Line: ") => {
            let (line, last) = (sql.trim_end().lines().count().max(1), sql.trim_end().lines().last().unwrap_or_default());
            let place = if message.ends_with("EOF") {
                format!(" at Line: {line}, Column: {}", last.chars().count() + 1)
            } else {
                String::new()
            };
            error!(Plan, "{error}{place}")
        }
        _ => Error::caused(ErrorKind::Plan, error),
    }
}
