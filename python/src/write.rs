//! One write of rows, with its options.

use millpond::{Error, ErrorKind, Options, Pond, Result, Write, WriteReport};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::rows::Source;

pub(crate) fn parsed<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, so that the message has no line and column of a text that the user never saw.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| Error::new(ErrorKind::Plan, format!("an option has the wrong value: {error}")))
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Overwrite,
    Append,
    Merge,
    Upsert,
    Zset,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Request {
    pub(crate) table: String,
    mode: Mode,
    options: Options,
    latest_by: Option<Vec<String>>,
    delete_when: Option<String>,
    within: Option<String>,
    #[serde(default)]
    add_columns: bool,
}

impl Request {
    /// `None` if the rows were used up by an earlier attempt.
    pub(crate) async fn write(self, pond: Pond, source: Source) -> Result<Option<WriteReport>> {
        let Some(rows) = source.rows(&pond)? else { return Ok(None) };
        let write = match self.mode {
            Mode::Overwrite => pond.write_table(self.table, rows),
            Mode::Append => pond.append_table(self.table, rows),
            Mode::Merge => pond.merge_table(self.table, rows),
            Mode::Upsert => pond.upsert(self.table, rows),
            Mode::Zset => pond.apply_zset(self.table, rows),
        };
        let mut options = self.options;
        (options.latest_by, options.delete_when) = (self.latest_by, self.delete_when.map(Into::into));
        let write = self.within.into_iter().fold(write.options(options), Write::within);
        Ok(Some(if self.add_columns { write.add_columns() } else { write }.await?.report().clone()))
    }
}
