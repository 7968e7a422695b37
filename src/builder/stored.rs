//! A terminal's options as they are written down: in a JSON plan, or under `[tables.NAME]` in a manifest.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Merge, Trickle, Written};
use crate::condition::{Condition, unique};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::{Choices, KeyChoice};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Merge,
    Append,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Terminal {
    pub(super) table: Option<String>,
    pk: Option<Vec<String>>,
    keyless: Option<bool>,
    strict: Option<bool>,
    ivm: Option<bool>,
    key_filter: Option<bool>,
    revision: Option<String>,
    ensures: Option<Vec<Stated>>,
    must_prove: Option<bool>,
    cluster_by: Option<Vec<String>>,
    interleave: Option<bool>,
    cluster_bits: Option<u32>,
    partition_by: Option<Vec<String>>,
    metadata: Option<BTreeMap<String, String>>,
    copy_on_write: Option<bool>,
    private: Option<bool>,
    /// With its unit, as in `7d`.
    retain_t: Option<String>,
    retain_n: Option<u64>,
    reset_options: Option<bool>,
    fail_on_conflict: Option<bool>,
    log_drops: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a condition, which is a predicate or unique with a list of columns")]
enum Stated {
    Text(String),
    Unique { unique: Vec<String> },
}

impl From<&Stated> for Condition {
    fn from(stated: &Stated) -> Self {
        match stated {
            Stated::Text(text) => text.as_str().into(),
            Stated::Unique { unique: columns } => unique(columns.clone()),
        }
    }
}

impl Terminal {
    /// `otherwise` is the key if it states none.
    pub(super) async fn store(&self, rows: &Trickle, kind: Kind, table: &str, otherwise: KeyChoice) -> Result<Written> {
        let merge = self.merge(rows, table, otherwise)?;
        match kind {
            Kind::Merge if self.fail_on_conflict.or(self.log_drops).is_some() => {
                fail!(Plan, "{table} is a merge, and only an append takes fail_on_conflict and log_drops")
            }
            Kind::Merge => merge.await,
            Kind::Append => {
                merge
                    .appending()
                    .fail_on_conflict(self.fail_on_conflict != Some(false))
                    .log_drops(self.log_drops != Some(false))
                    .await
            }
        }
    }

    fn merge(&self, rows: &Trickle, table: &str, otherwise: KeyChoice) -> Result<Merge> {
        let mut merge = rows.merge(table).ivm(self.ivm != Some(false)).key_filter(self.key_filter != Some(false));
        let retain_t = self.retain_t.as_deref().map(humantime::parse_duration).transpose();
        (merge.terminal.strict, merge.terminal.revision) = (self.strict == Some(true), self.revision.clone());
        merge.terminal.must_prove = self.must_prove == Some(true);
        merge.terminal.choices = Choices {
            key: match (&self.pk, self.keyless == Some(true)) {
                (Some(_), true) => fail!(Plan, "{table} cannot both have a pk and be keyless"),
                (Some(pk), false) => KeyChoice::Columns(pk.clone()),
                (None, true) => KeyChoice::Keyless,
                (None, false) => otherwise,
            },
            reset_options: self.reset_options == Some(true),
            cluster_by: self.cluster_by.clone(),
            interleave: self.interleave,
            cluster_bits: self.cluster_bits,
            partition_by: self.partition_by.clone(),
            metadata: self.metadata.clone(),
            copy_on_write: self.copy_on_write,
            private: self.private,
            retain_t: retain_t.map_err(|error| Error::caused(ErrorKind::Plan, error).within("retain_t"))?,
            retain_n: self.retain_n,
            conditions: self.ensures.as_ref().map(|stated| stated.iter().map(Condition::from).collect()),
            ..Choices::default()
        };
        Ok(merge)
    }
}

/// How the query of a SQL file is stored.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelOptions {
    kind: Kind,
    p: Option<f64>,
    terminal: Terminal,
}

impl ModelOptions {
    pub(crate) fn parse(mut options: toml::Table) -> Result<Self> {
        let invalid = |error: toml::de::Error| Error::new(ErrorKind::Plan, error.to_string().trim_end().replace('\n', " "));
        let kind = options.remove("kind").map(toml::Value::try_into).transpose().map_err(invalid)?.unwrap_or_default();
        let p = options.remove("p").map(toml::Value::try_into).transpose().map_err(invalid)?;
        match options.try_into().map_err(invalid)? {
            Terminal { table: Some(_), .. } => fail!(Plan, "a table has the name of its file"),
            terminal => Ok(Self { kind, p, terminal }),
        }
    }

    /// The manifest states all of the table's options, so one that is taken out of it is forgotten.
    pub(crate) async fn store(mut self, rows: Trickle, table: &str) -> Result<Written> {
        self.terminal.reset_options.get_or_insert(true);
        self.terminal.store(&self.p.into_iter().fold(rows, |rows, p| rows.p(p)), self.kind, table, KeyChoice::IfAny).await
    }
}
