//! Names of tables, and references to them.

use std::fmt;

use crate::error::{Result, fail};
use crate::storage::RESERVED;

const LONGEST_NAME: usize = 255;
const RESERVED_ENDINGS: [&str; 2] = ["__changelog", "__droplog"];

/// `table` or `pond.table`, split at the first dot that is not between backticks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub(crate) pond: Option<String>,
    pub(crate) table: String,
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
        let name = &reference.table;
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
        if name.starts_with(RESERVED) || RESERVED_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            fail!(Plan, "the table name {name} is reserved");
        }
        Ok(reference)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |part: &String| if part.contains('.') { format!("`{part}`") } else { part.clone() };
        formatter.write_str(&self.pond.iter().chain([&self.table]).map(quote).collect::<Vec<_>>().join("."))
    }
}
