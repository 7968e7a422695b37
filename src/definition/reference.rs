//! Names of tables, and references to them.

use std::fmt;

use millpond_sql::spelling;

use crate::error::{Result, fail};
use crate::storage::{RESERVED, split_major};

const LONGEST_NAME: usize = 255;
pub(crate) const CHANGELOG: &str = "__changelog";
pub(crate) const DROPLOG: &str = "__droplog";

/// The name of a table or an object, written and displayed as `table` or `pond.table`, with backticks around a part with a dot.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The pond. `None` means the reader's own pond.
    pub pond: Option<String>,
    /// The name of the table or object, without backticks.
    pub table: String,
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut is_quoted = false;
        let dot = text.find(|c| {
            is_quoted ^= c == '`';
            c == '.' && !is_quoted
        });
        let unquote = |part: &str| part.strip_prefix('`').and_then(|part| part.strip_suffix('`')).unwrap_or(part).to_owned();
        let reference = match dot {
            Some(dot) => Self { pond: Some(unquote(&text[..dot])), table: unquote(&text[dot + 1..]) },
            None => Self { pond: None, table: unquote(text) },
        };
        let name = reference.owner();
        if name.is_empty()
            || name.len() > LONGEST_NAME
            || name.chars().all(|c| c == '.')
            || name.contains(|c: char| c.is_control() || "/\\`".contains(c))
        {
            fail!(
                Plan,
                "{text:?} cannot name a table: use 1 to {LONGEST_NAME} bytes, with no slash, stray backtick or control character"
            );
        }
        if name.starts_with(RESERVED) {
            fail!(Plan, "the table name {name} is reserved");
        }
        Ok(reference)
    }

    /// The pond and the table of `pond.table`. Anything else is a `plan` error.
    pub fn qualified(text: &str) -> Result<(String, String)> {
        let Self { pond: Some(pond), table } = Self::parse(text)? else {
            fail!(Plan, "name the table with its pond, as in shop.{text}");
        };
        Ok((pond, table))
    }

    /// Whether this name, in SQL, refers to `alias`.
    pub(super) fn is_alias(&self, alias: &str) -> bool {
        self.pond.is_none() && self.table.to_lowercase() == alias.to_lowercase()
    }

    /// The table's name, or that of the table whose changelog or droplog it is.
    pub(crate) fn owner(&self) -> &str {
        [CHANGELOG, DROPLOG].iter().find_map(|ending| self.table.strip_suffix(ending)).unwrap_or(&self.table)
    }
}

/// Respells a pond's name from SQL in the letter case that it has among `ponds`, keeping any major version after it.
pub(crate) fn pond_spelling<'a>(written: &'a str, ponds: impl IntoIterator<Item = &'a String>) -> String {
    let (pond, _) = split_major(written);
    format!("{}{}", spelling(pond, ponds), &written[pond.len()..])
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |part: &String| if part.contains('.') { format!("`{part}`") } else { part.clone() };
        formatter.write_str(&self.pond.iter().chain([&self.table]).map(quote).collect::<Vec<_>>().join("."))
    }
}
