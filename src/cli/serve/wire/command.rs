//! What kind of statement a text is. Only those that concern the session are parsed here.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::copy::Copy;
use super::words::{Words, is_word, tokens};
use super::{refusal, unsupported};
use crate::Result;
use crate::cli::serve::catalog;

pub(super) enum Command {
    Query(Query),
    Write(Write),
    Control(Control),
    Copy(Copy),
    Declare(String, Query),
    /// A number of rows of a cursor, or all.
    Fetch(String, Option<u64>),
    Move(String, Option<u64>),
    /// A cursor, or all.
    Close(Option<String>),
    /// A prepared statement, or all.
    Deallocate(Option<String>),
    Discard,
    /// The tag of a statement that has nothing to do here, and why.
    Needless(&'static str, &'static str),
}

pub(super) struct Query {
    pub(super) sql: String,
    /// Whether it needs PostgreSQL's system tables or functions.
    pub(super) is_about_the_server: bool,
}

pub(super) struct Write {
    pub(super) sql: String,
    /// The start of its command tag.
    pub(super) tag: String,
    pub(super) returns: bool,
}

pub(super) enum Control {
    Begin(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    SetTransaction(Modes),
    SetDefaults(Modes),
    /// With no values, it goes back to its default.
    Set {
        name: String,
        values: Vec<String>,
        is_local: bool,
    },
    ResetAll,
    Show(String),
}

/// What a statement says of a transaction, where it says anything.
#[derive(Clone, Copy, Default)]
pub(super) struct Modes {
    pub(super) is_read_only: Option<bool>,
    /// The other levels of isolation are all the same here.
    pub(super) is_serializable: Option<bool>,
}

/// The statements of a text, each with the number of its parameters.
pub(super) fn parse(text: &str) -> Result<Vec<(Command, usize)>> {
    let number =
        |token: &Token| if let Token::Placeholder(name) = token { name.strip_prefix('$')?.parse::<u16>().ok() } else { None };
    let tokens = tokens(text)?;
    let parse = |mut words: Words| {
        let parameters = words.all().filter_map(number).max().map_or(0, usize::from);
        Ok((Command::of(&mut words)?, parameters))
    };
    Words::statements(text, &tokens).map(parse).collect()
}

impl Query {
    pub(super) fn of(words: &Words) -> Self {
        Self { sql: words.rest().to_owned(), is_about_the_server: catalog::is_needed(words.all()) }
    }
}

impl Write {
    fn of(words: &Words) -> Option<Self> {
        let mut ahead = words.clone();
        let tag =
            match ahead.take_any(&["INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "REFRESH"])? {
                "INSERT" => "INSERT 0".to_owned(),
                "TRUNCATE" => "TRUNCATE TABLE".to_owned(),
                verb @ ("UPDATE" | "DELETE" | "MERGE") => verb.to_owned(),
                verb => {
                    ahead.take("OR REPLACE");
                    format!("{verb} {}", ahead.take_any(&["MATERIALIZED VIEW", "VIEW"]).unwrap_or("TABLE"))
                }
            };
        Some(Self { sql: words.rest().to_owned(), tag, returns: words.all().any(|token| is_word(token, "RETURNING")) })
    }

    /// Whether its tag ends with a number of rows.
    pub(super) fn counts(&self) -> bool {
        !self.tag.ends_with("TABLE") && !self.tag.ends_with("VIEW")
    }
}

impl Command {
    fn of(words: &mut Words) -> Result<Self> {
        const FIRST: [&str; 10] = [
            "COPY",
            "DECLARE",
            "FETCH",
            "MOVE",
            "CLOSE",
            "DEALLOCATE",
            "DISCARD ALL",
            "CREATE SCHEMA",
            "CREATE INDEX",
            "CREATE UNIQUE",
        ];
        let name_or_all = |words: &mut Words| (!words.take("ALL")).then(|| words.value()).transpose();
        let command = match words.take_any(&FIRST) {
            Some("COPY") => Self::Copy(Copy::of(words)?),
            Some("DECLARE") => return declaration(words),
            Some("FETCH") => fetched(words).map(|(name, count)| Self::Fetch(name, count))?,
            Some("MOVE") => fetched(words).map(|(name, count)| Self::Move(name, count))?,
            Some("CLOSE") => Self::Close(name_or_all(words)?),
            Some("DEALLOCATE") => {
                words.take("PREPARE");
                Self::Deallocate(name_or_all(words)?)
            }
            Some("DISCARD ALL") => Self::Discard,
            Some("CREATE SCHEMA") => {
                words.take("IF NOT EXISTS");
                words.value()?;
                Self::Needless("CREATE SCHEMA", "a schema is a pond, which appears with its first table")
            }
            Some("CREATE INDEX") => {
                return Ok(Self::Needless("CREATE INDEX", "no index is made: keys, UNIQUE columns and views have their own"));
            }
            Some(_) => return Err(unsupported("there is no CREATE UNIQUE INDEX; use ALTER TABLE … ADD UNIQUE (columns)")),
            None => match Control::of(words)? {
                Some(control) => Self::Control(control),
                None => return Ok(Write::of(words).map_or_else(|| Self::Query(Query::of(words)), Self::Write)),
            },
        };
        if words.is_done() { Ok(command) } else { Err(words.lacks("the end of the statement")) }
    }
}

fn declaration(words: &mut Words) -> Result<Command> {
    let name = words.value()?;
    while words.take_any(&["NO SCROLL", "INSENSITIVE", "ASENSITIVE", "CURSOR", "WITHOUT HOLD"]).is_some() {}
    if let Some(option) = words.take_any(&["SCROLL", "BINARY", "WITH HOLD"]) {
        return Err(unsupported(format!("a cursor cannot be {option}: it goes forward, until the end of its transaction")));
    }
    words.expect("FOR").map(|()| Command::Declare(name, Query::of(words)))
}

fn fetched(words: &mut Words) -> Result<(String, Option<u64>)> {
    if words.take_any(&["PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD"]).is_some() {
        return Err(unsupported("a cursor only goes forward"));
    }
    words.take_any(&["FORWARD", "NEXT"]);
    let count = (!words.take("ALL")).then(|| words.number().unwrap_or(1));
    words.take_any(&["FROM", "IN"]);
    Ok((words.value()?, count))
}

fn modes(words: &mut Words) -> Modes {
    const LEVELS: [&str; 4] = ["SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED"];
    let mut modes = Modes::default();
    while let Some(mode) = words.take_any(&["READ ONLY", "READ WRITE", "ISOLATION LEVEL", "DEFERRABLE", "NOT DEFERRABLE", ","]) {
        match mode {
            "READ ONLY" | "READ WRITE" => modes.is_read_only = Some(mode == "READ ONLY"),
            "ISOLATION LEVEL" => modes.is_serializable = words.take_any(&LEVELS).map(|level| level == LEVELS[0]),
            _ => {}
        }
    }
    modes
}

fn setting(words: &mut Words) -> Result<String> {
    Ok(match words.take_any(&["TIME ZONE", "TRANSACTION ISOLATION LEVEL"]) {
        Some("TIME ZONE") => "timezone".to_owned(),
        Some(_) => "transaction_isolation".to_owned(),
        None => words.values(".")?.join(".").to_lowercase(),
    })
}

impl Control {
    fn of(words: &mut Words) -> Result<Option<Self>> {
        const FIRST: [&str; 11] =
            ["BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE", "SET", "RESET", "SHOW"];
        if words.clone().take_any(&["SHOW TABLES", "SHOW COLUMNS"]).is_some() {
            return Ok(None);
        }
        let Some(first) = words.take_any(&FIRST) else { return Ok(None) };
        if !matches!(first, "SAVEPOINT" | "RELEASE" | "SET" | "RESET" | "SHOW") {
            words.take_any(&["WORK", "TRANSACTION"]);
        }
        let savepoint = |words: &mut Words| {
            words.take("SAVEPOINT");
            words.value()
        };
        Ok(Some(match first {
            "BEGIN" | "START TRANSACTION" => Self::Begin(modes(words)),
            "COMMIT" | "END" => Self::Commit,
            "ROLLBACK" if words.take("TO") => Self::RollbackTo(savepoint(words)?),
            "ROLLBACK" | "ABORT" => Self::Rollback,
            "SAVEPOINT" => Self::Savepoint(words.value()?),
            "RELEASE" => Self::Release(savepoint(words)?),
            "SHOW" => Self::Show(setting(words)?),
            "RESET" if words.take("ALL") => Self::ResetAll,
            "RESET" => Self::Set { name: setting(words)?, values: vec![], is_local: false },
            _ if words.take("TRANSACTION") => Self::SetTransaction(modes(words)),
            _ if words.take("SESSION CHARACTERISTICS AS TRANSACTION") => Self::SetDefaults(modes(words)),
            _ => {
                let (is_local, name) = (words.take_any(&["LOCAL", "SESSION"]) == Some("LOCAL"), setting(words)?);
                if words.take_any(&["TO", "="]).is_none() && name != "timezone" {
                    return Err(refusal("42601", "a setting is given as SET name = value"));
                }
                Self::Set { name, values: if words.take("DEFAULT") { vec![] } else { words.values(",")? }, is_local }
            }
        }))
    }
}
