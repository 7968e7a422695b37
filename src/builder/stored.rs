//! A terminal's options as they are written down: in a JSON plan, or under `[tables.NAME]` in a manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Merge, Trickle, Written};
use crate::condition::{Condition, unique};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::{self, Choices, KeyChoice, OnConflict};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Merge,
    Append,
}

/// Each field is optional, and is left out when it is not stated.
macro_rules! stated_options {
    ($($(#[$doc:meta])* $visibility:vis $field:ident: $value:ty,)+) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct Terminal {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] $visibility $field: Option<$value>,)+
        }
    };
}

stated_options! {
    pub(super) table: String,
    pk: Vec<String>,
    keyless: bool,
    strict: bool,
    ivm: bool,
    key_filter: bool,
    revision: String,
    ensures: Vec<Stated>,
    must_prove: bool,
    cluster_by: Vec<String>,
    interleave: bool,
    cluster_bits: u32,
    partition_by: Vec<String>,
    metadata: BTreeMap<String, String>,
    copy_on_write: bool,
    private: bool,
    /// With its unit, as in `7d`.
    retain_t: String,
    retain_n: u64,
    reset_options: bool,
    fail_on_conflict: bool,
    log_drops: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// What a builder's terminal states, less the defaults.
    pub(super) fn of(terminal: &run::Terminal) -> Result<Self> {
        let (choices, unless) = (terminal.choices.clone(), |default: bool, value: bool| (value != default).then_some(value));
        let conditions = choices.conditions.as_deref().map(Condition::texts).transpose()?;
        Ok(Self {
            table: Some(terminal.table.clone()),
            keyless: unless(false, matches!(choices.key, KeyChoice::Keyless)),
            pk: if let KeyChoice::Columns(columns) = choices.key { Some(columns) } else { None },
            strict: unless(false, terminal.strict),
            ivm: unless(true, terminal.ivm),
            key_filter: unless(true, terminal.key_filter),
            revision: terminal.revision.clone(),
            ensures: conditions.map(|texts| texts.into_iter().map(Stated::Text).collect()),
            must_prove: unless(false, terminal.must_prove),
            cluster_by: choices.cluster_by,
            interleave: choices.interleave,
            cluster_bits: choices.cluster_bits,
            partition_by: choices.partition_by,
            metadata: choices.metadata,
            copy_on_write: choices.copy_on_write,
            private: choices.private,
            retain_t: choices.retain_t.map(|span| humantime::format_duration(span).to_string()),
            retain_n: choices.retain_n,
            reset_options: unless(false, choices.reset_options),
            fail_on_conflict: unless(true, terminal.append.is_none_or(|on_conflict| on_conflict == OnConflict::Fail)),
            log_drops: unless(true, terminal.append != Some(OnConflict::Forget)),
        })
    }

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
