//! `CREATE`, `ALTER` and `DROP`. A query or an expression that is to be stored is kept as its author wrote it.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::grammar::Grammar;
use super::parse::parse_with;
use super::statement::{Text, written_table};
use super::stored::as_written;
use super::tokens::keyword;
use super::{Query, TableName};
use crate::error::refuse;
use crate::types::Typer;

/// What a statement makes of a table or a view.
#[derive(Debug)]
pub enum Definition {
    /// `CREATE TABLE`.
    Table {
        /// It has none if it is made from a query.
        columns: Vec<ColumnDefinition>,
        /// Those of its columns too.
        constraints: Vec<Constraint>,
        /// The query after `AS`.
        rows: Option<Query>,
        /// What becomes of a table that has its name.
        existing: Existing,
    },
    /// `CREATE [MATERIALIZED] VIEW`.
    View {
        /// Its query.
        sql: String,
        /// The names of its first columns.
        columns: Vec<String>,
        /// Whether its rows are stored.
        is_materialized: bool,
        /// What becomes of a view that has its name.
        existing: Existing,
    },
    /// `ALTER TABLE`.
    Alter {
        /// In order.
        changes: Vec<TableChange>,
        /// Whether a missing table is no error.
        if_exists: bool,
        /// Whether the views that it would break are dropped.
        cascades: bool,
    },
    /// `DROP`.
    Drop {
        /// What the statement says that it is.
        kind: Relation,
        /// Whether a missing one is no error.
        if_exists: bool,
        /// Whether the views that read it are dropped too.
        cascades: bool,
    },
}

/// What `CREATE` does if the name is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existing {
    /// It fails.
    Refused,
    /// `OR REPLACE`.
    Replaced,
    /// `IF NOT EXISTS`.
    Kept,
}

/// What has rows and a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// Its rows are written.
    Table,
    /// Its rows are worked out when they are read.
    View,
    /// Its rows are maintained.
    MaterializedView,
}

/// One column of a table.
#[derive(Debug)]
pub struct ColumnDefinition {
    /// As the statement spells it.
    pub name: String,
    /// As SQL has it.
    pub data_type: DataType,
    /// The text of an expression.
    pub default: Option<String>,
}

/// What has to hold of a table's rows.
#[derive(Debug)]
pub struct Constraint {
    /// The name after `CONSTRAINT`.
    pub name: Option<String>,
    /// What it says.
    pub rule: Rule,
}

/// What a constraint says, of columns as the statement spells them.
#[derive(Debug)]
pub enum Rule {
    /// `PRIMARY KEY`.
    Key(Vec<String>),
    /// `NOT NULL`.
    NotNull(String),
    /// `UNIQUE`.
    Unique(Vec<String>),
    /// `CHECK`, with the text of its expression.
    Check(String),
}

/// One action of an `ALTER TABLE`. A flag is `IF EXISTS` or `IF NOT EXISTS`.
#[derive(Debug)]
pub enum TableChange {
    /// `ADD COLUMN`, with the column's constraints.
    AddColumn(ColumnDefinition, Vec<Constraint>, bool),
    /// `DROP COLUMN`.
    DropColumn(String, bool),
    /// `RENAME COLUMN`, from the first name to the second.
    RenameColumn(String, String),
    /// `ALTER COLUMN … TYPE`.
    Retype(String, DataType),
    /// `SET DEFAULT` or `DROP DEFAULT`.
    SetDefault(String, Option<String>),
    /// `DROP NOT NULL`.
    DropNotNull(String),
    /// `ADD CONSTRAINT` or `SET NOT NULL`.
    AddConstraint(Constraint),
    /// `DROP CONSTRAINT`.
    DropConstraint(String, bool),
    /// `RENAME TO`.
    Rename(TableName),
}

impl Definition {
    pub(super) fn parse(text: Text, mut tokens: Vec<TokenWithSpan>) -> Result<(TableName, Self)> {
        let kind =
            tokens.iter().map(|token| keyword(Some(token))).find(|word| !matches!(word, CREATE | OR | REPLACE | MATERIALIZED));
        let body = tokens.iter().position(|token| keyword(Some(token)) == AS).filter(|_| kind == Some(VIEW));
        let body = body.map(|at| view_text(text, tokens.split_off(at + 1))).transpose()?;
        let mut rows = None;
        let ((table, mut own), values) = parse_with(text, tokens, |parser| {
            let mut reader = Reader { parser, text };
            match reader.parser.expect_one_of_keywords(&[CREATE, ALTER, DROP])? {
                CREATE => reader.create(body, &mut rows),
                ALTER => reader.alter(),
                _ => reader.dropped(),
            }
        })?;
        if let (Self::Table { rows: query, .. }, Some(rows)) = (&mut own, rows) {
            *query = Some(Query::new(rows, values)?);
        }
        Ok((table, own))
    }
}

fn view_text(text: Text, mut tokens: Vec<TokenWithSpan>) -> Result<String> {
    if [1, 0].map(|back| keyword(tokens.iter().nth_back(back))) == [WITH, DATA] {
        tokens.truncate(tokens.len() - 2);
    }
    let Some((first, last)) = tokens.first().zip(tokens.last()) else { refuse!("a view needs a query after AS") };
    let sql = as_written(text.sql, first, last, "a view's query")?;
    Query::of(Text { parameters: &[], ..text }, tokens).map(|_| sql)
}

struct Reader<'a, 'p> {
    parser: &'a mut Parser<'p>,
    text: Text<'a>,
}

type Rows = Option<Box<datafusion::sql::sqlparser::ast::Query>>;

impl Reader<'_, '_> {
    fn takes(&mut self, keywords: &[Keyword]) -> bool {
        self.parser.parse_keywords(keywords)
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Ok(self.parser.expected(what, self.parser.peek_token())?)
    }

    fn name(&mut self) -> Result<String> {
        Ok(self.parser.parse_identifier()?.value)
    }

    fn table(&mut self) -> Result<TableName> {
        written_table(&self.parser.parse_object_name(false)?)
    }

    /// Items with commas between them, in parentheses.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        self.parser.expect_token(&Token::RParen)?;
        Ok(items)
    }

    fn opens(&self) -> bool {
        self.parser.peek_token_ref().token == Token::LParen
    }

    fn relation(&mut self) -> Result<Relation> {
        match () {
            () if self.takes(&[TABLE]) => Ok(Relation::Table),
            () if self.takes(&[VIEW]) => Ok(Relation::View),
            () if self.takes(&[MATERIALIZED, VIEW]) => Ok(Relation::MaterializedView),
            () => self.expected("TABLE, VIEW or MATERIALIZED VIEW"),
        }
    }

    fn cascades(&mut self) -> bool {
        self.parser.parse_one_of_keywords(&[CASCADE, RESTRICT]) == Some(CASCADE)
    }

    fn create(&mut self, body: Option<String>, rows: &mut Rows) -> Result<(TableName, Definition)> {
        let (replaces, kind) = (self.takes(&[OR, REPLACE]), self.relation()?);
        let existing = match (replaces, self.takes(&[IF, NOT, EXISTS])) {
            (_, true) => Existing::Kept,
            (true, _) => Existing::Replaced,
            _ => Existing::Refused,
        };
        let (table, mut columns, mut constraints) = (self.table()?, Vec::new(), Vec::new());
        if kind != Relation::Table {
            let columns = if self.opens() { self.list(Self::name)? } else { vec![] };
            let Some(sql) = body.filter(|_| self.takes(&[AS])) else { return self.expected("AS") };
            return Ok((table, Definition::View { sql, columns, is_materialized: kind != Relation::View, existing }));
        }
        if self.opens() {
            self.list(|reader| {
                match reader.constraint(None)? {
                    Some(constraint) => constraints.push(constraint),
                    None => columns.push(reader.column(&mut constraints)?),
                }
                Ok(())
            })?;
        }
        if columns.is_empty() {
            *rows =
                Some(if self.takes(&[AS]) { self.parser.parse_query()? } else { self.expected("columns, or AS and a query")? });
        } else if self.takes(&[AS]) {
            refuse!("a table has either a list of columns or a query; create it, and then INSERT the query's rows");
        }
        Ok((table, Definition::Table { columns, constraints, rows: None, existing }))
    }

    fn data_type(&mut self) -> Result<DataType> {
        Typer::new(self.text.session, &DFSchema::empty()).data_type(&self.parser.parse_data_type()?)
    }

    fn expression(&mut self, precedence: u8, what: &str) -> Result<String> {
        let first = self.parser.peek_token();
        self.parser.parse_subexpr(precedence)?;
        as_written(self.text.sql, &first, self.parser.get_current_token(), what)
    }

    /// It ends before a `NOT NULL`.
    fn default(&mut self) -> Result<String> {
        self.expression(Grammar.prec_value(Precedence::Is), "a DEFAULT")
    }

    fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let mut column = ColumnDefinition { name: self.name()?, data_type: self.data_type()?, default: None };
        loop {
            match self.constraint(Some(&column.name))? {
                Some(constraint) => constraints.push(constraint),
                None if self.takes(&[NULL]) => {}
                None if column.default.is_none() && self.takes(&[DEFAULT]) => column.default = Some(self.default()?),
                None if matches!(self.parser.peek_token_ref().token, Token::Word(_)) => {
                    return self.expected("NOT NULL, DEFAULT, PRIMARY KEY, UNIQUE or CHECK");
                }
                None => return Ok(column),
            }
        }
    }

    /// One of the table's, or else of one column.
    fn constraint(&mut self, column: Option<&String>) -> Result<Option<Constraint>> {
        let name = self.takes(&[CONSTRAINT]).then(|| self.name()).transpose()?;
        let columns = |reader: &mut Self| column.map_or_else(|| reader.list(Self::name), |column| Ok(vec![column.clone()]));
        let rule = match column {
            _ if self.takes(&[PRIMARY, KEY]) => Rule::Key(columns(self)?),
            _ if self.takes(&[UNIQUE]) => Rule::Unique(columns(self)?),
            _ if self.takes(&[CHECK]) => {
                self.parser.expect_token(&Token::LParen)?;
                let check = self.expression(0, "a CHECK")?;
                self.parser.expect_token(&Token::RParen).map(|_| Rule::Check(check))?
            }
            _ if self.takes(&[FOREIGN, KEY]) || (column.is_some() && self.takes(&[REFERENCES])) => {
                refuse!("a foreign key is not supported; check for the other table's row in the transaction")
            }
            Some(column) if self.takes(&[NOT, NULL]) => Rule::NotNull(column.clone()),
            _ if name.is_some() => return self.expected("PRIMARY KEY, UNIQUE or CHECK"),
            _ => return Ok(None),
        };
        Ok(Some(Constraint { name, rule }))
    }

    fn alter(&mut self) -> Result<(TableName, Definition)> {
        self.parser.expect_keyword(TABLE)?;
        let (if_exists, table, mut changes, mut cascades) = (self.takes(&[IF, EXISTS]), self.table()?, Vec::new(), false);
        while changes.is_empty() || self.parser.consume_token(&Token::Comma) {
            changes.push(self.change()?);
            cascades |= self.cascades();
        }
        Ok((table, Definition::Alter { changes, if_exists, cascades }))
    }

    fn change(&mut self) -> Result<TableChange> {
        let verb = self.parser.expect_one_of_keywords(&[ADD, DROP, RENAME, ALTER])?;
        let names_column = self.takes(&[COLUMN]);
        Ok(match verb {
            ADD if !names_column && let Some(constraint) = self.constraint(None)? => TableChange::AddConstraint(constraint),
            ADD => {
                let (if_not_exists, mut constraints) = (self.takes(&[IF, NOT, EXISTS]), Vec::new());
                TableChange::AddColumn(self.column(&mut constraints)?, constraints, if_not_exists)
            }
            DROP => {
                let (is_constraint, if_exists) = (!names_column && self.takes(&[CONSTRAINT]), self.takes(&[IF, EXISTS]));
                (if is_constraint { TableChange::DropConstraint } else { TableChange::DropColumn })(self.name()?, if_exists)
            }
            RENAME if !names_column && self.takes(&[TO]) => TableChange::Rename(self.table()?),
            RENAME => {
                let from = self.name()?;
                self.parser.expect_keyword(TO)?;
                TableChange::RenameColumn(from, self.name()?)
            }
            _ => match self.name()? {
                name if self.takes(&[TYPE]) || self.takes(&[SET, DATA, TYPE]) => TableChange::Retype(name, self.data_type()?),
                name if self.takes(&[SET, DEFAULT]) => TableChange::SetDefault(name, Some(self.default()?)),
                name if self.takes(&[DROP, DEFAULT]) => TableChange::SetDefault(name, None),
                name if self.takes(&[SET, NOT, NULL]) => {
                    TableChange::AddConstraint(Constraint { name: None, rule: Rule::NotNull(name) })
                }
                name if self.takes(&[DROP, NOT, NULL]) => TableChange::DropNotNull(name),
                _ => return self.expected("TYPE, SET DEFAULT, DROP DEFAULT, SET NOT NULL or DROP NOT NULL"),
            },
        })
    }

    fn dropped(&mut self) -> Result<(TableName, Definition)> {
        let (kind, if_exists, table) = (self.relation()?, self.takes(&[IF, EXISTS]), self.table()?);
        if self.parser.consume_token(&Token::Comma) {
            refuse!("drop one table at a time");
        }
        Ok((table, Definition::Drop { kind, if_exists, cascades: self.cascades() }))
    }
}
