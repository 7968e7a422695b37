//! A statement of any kind, and those that only read.

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parse::{Parameter, lexed, parse_with};
use super::tokens::keyword;
use super::{Definition, Query, RowChange, TableName, parts};
use crate::error::refuse;

/// One statement.
#[derive(Debug)]
pub enum Statement {
    /// It gives rows, and changes nothing.
    Read(Reading),
    /// It changes this table or view.
    Write(TableName, Action),
}

/// A statement that only reads.
#[derive(Debug)]
pub enum Reading {
    /// The rows of a query.
    Query(Query),
    /// The columns of a table or a view.
    Describe(TableName),
    /// The columns of a query's result.
    DescribeQuery(Query),
    /// The tables and views of one pond, or of all.
    Tables(Option<String>),
    /// How another statement would be carried out.
    Explain {
        /// That statement.
        subject: Box<Statement>,
        /// Whether it is run, to say what each step took.
        analyzes: bool,
    },
}

/// What a statement does to its table or view.
#[derive(Debug)]
pub enum Action {
    /// `INSERT`, `UPDATE`, `DELETE`, `MERGE` or `TRUNCATE`.
    Change(Box<RowChange>),
    /// `CREATE`, `ALTER` or `DROP`.
    Define(Definition),
    /// `REFRESH MATERIALIZED VIEW`.
    Refresh,
}

impl Statement {
    /// Refuses any clause that would be ignored, and a statement that is past a limit.
    pub fn parse(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Self> {
        let mut tokens = lexed(sql)?;
        while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
        tokens.drain(..tokens.iter().take_while(|first| first.token == Token::SemiColon).count());
        if tokens.is_empty() || tokens.iter().any(|token| token.token == Token::SemiColon) {
            refuse!("give exactly one SQL statement");
        }
        Text { session, sql, parameters }.statement(tokens)
    }
}

/// What a statement is parsed from.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub(super) session: &'a SessionState,
    pub(super) sql: &'a str,
    pub(super) parameters: &'a [Parameter],
}

impl Text<'_> {
    fn statement(self, mut tokens: Vec<TokenWithSpan>) -> Result<Statement> {
        use Keyword::*;
        let (first, second) = (keyword(tokens.first()), keyword(tokens.get(1)));
        let is_a_query = |token: Option<&TokenWithSpan>| {
            matches!(keyword(token), SELECT | FROM | WITH | VALUES | PIVOT | UNPIVOT)
                || token.is_some_and(|token| token.token == Token::LParen)
        };
        Ok(match first {
            INSERT | UPDATE | DELETE | MERGE | TRUNCATE => {
                RowChange::parse(self, tokens).map(|(table, change)| Statement::Write(table, Action::Change(change.into())))?
            }
            CREATE | ALTER | DROP => {
                Definition::parse(self, tokens).map(|(table, own)| Statement::Write(table, Action::Define(own)))?
            }
            REFRESH => Statement::Write(parse_with(self, tokens, refreshed)?.0, Action::Refresh),
            EXPLAIN => {
                let rest = tokens.split_off(1 + usize::from(second == ANALYZE));
                if keyword(rest.first()) == EXPLAIN {
                    refuse!("EXPLAIN cannot be explained");
                }
                Statement::Read(Reading::Explain { subject: self.statement(rest)?.into(), analyzes: second == ANALYZE })
            }
            DESCRIBE | DESC if is_a_query(tokens.get(1)) => {
                Statement::Read(Reading::DescribeQuery(Query::of(self, tokens.split_off(1))?))
            }
            DESCRIBE | DESC | SHOW => Statement::Read(parse_with(self, tokens, described)?.0),
            NoKeyword => Statement::Read(Reading::Query(Query::of(self, tokens)?)),
            _ if is_a_query(tokens.first()) => Statement::Read(Reading::Query(Query::of(self, tokens)?)),
            _ => refuse!(
                "{first:?} is not supported; a statement is a query, or INSERT, UPDATE, DELETE, MERGE, TRUNCATE, CREATE, ALTER, \
                 DROP, REFRESH, DESCRIBE, SHOW or EXPLAIN"
            ),
        })
    }
}

fn refreshed(parser: &mut Parser) -> Result<TableName> {
    parser.expect_keywords(&[Keyword::REFRESH, Keyword::MATERIALIZED, Keyword::VIEW])?;
    // Readers never wait for a refresh.
    _ = parser.parse_keyword(Keyword::CONCURRENTLY);
    written_table(&parser.parse_object_name(false)?)
}

fn described(parser: &mut Parser) -> Result<Reading> {
    use Keyword::*;
    if parser.expect_one_of_keywords(&[DESCRIBE, DESC, SHOW])? == SHOW {
        let (subject, names_one) =
            (parser.expect_one_of_keywords(&[TABLES, COLUMNS])?, parser.parse_one_of_keywords(&[FROM, IN]));
        if subject == TABLES {
            return Ok(Reading::Tables(names_one.map(|_| parser.parse_identifier()).transpose()?.map(|pond| pond.value)));
        }
    } else if matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) {
        parser.expect_keyword(TABLE)?;
    }
    Ok(Reading::Describe(TableName::of(&parser.parse_object_name(false)?)?))
}

pub(super) fn written_table(name: &ObjectName) -> Result<TableName> {
    // Where a table's name is given as text, they are taken for quotes, and it would then mean another table.
    if parts(name).iter().any(|part| part.contains('`')) {
        refuse!("{name} cannot name a table: it holds a backtick");
    }
    TableName::of(name)
}
