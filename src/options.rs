//! Every option of a write or a terminal, in one place: as it is stated, as a table remembers it, and as a method.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::arguments::{Condition, Expression};
use crate::condition::Constraint;
use crate::error::{Error, ErrorKind, Result};

/// Each entry is a field, a key in plans and manifests, and (from its brackets) a CLI flag, whose help is its doc comment.
macro_rules! options {
    ($($(#[$attribute:meta])* $visibility:vis $name:ident: $value:ty [$($flag:tt)*],)+) => {
        /// The options of a write or a view as data, for [`Write::options`](crate::Write::options) and
        /// [`Merge::options`](crate::Merge::options). Each is `None` unless it is set, and means what the method of its name does.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
        #[serde(deny_unknown_fields)]
        pub struct Options {
            $(
                $(#[$attribute])*
                #[serde(skip_serializing_if = "Option::is_none")]
                #[cfg_attr(feature = "cli", arg($($flag)*))]
                $visibility $name: Option<$value>,
            )+
        }
    };
}

options! {
    /// Only in a JSON plan: the table's name.
    pub(crate) table: String [skip],
    /// The primary key's columns.
    pub pk: Vec<String> [long, value_delimiter = ',', value_name = "A,B"],
    /// Give a merge table no key, so that it may hold duplicate rows.
    pub keyless: bool [long, num_args = 0, default_missing_value = "true", conflicts_with = "pk"],
    /// Make a view's table keyless if no key is given, saved or inferred.
    #[serde(skip)]
    pub key_is_optional: bool [skip],
    /// Refuse a query that cannot be maintained incrementally.
    pub strict: bool [skip],
    /// Keep every version of each key, with valid_from and valid_to.
    pub history: bool [skip],
    /// Keep expired rows of an append table in the view's totals.
    pub keep_expired: bool [skip],
    /// With false, recompute the query this time.
    pub ivm: bool [skip],
    /// With false, read each joined input whole.
    pub key_filter: bool [skip],
    /// A part of the definition that changes when a closure or a UDF does.
    pub revision: String [skip],
    /// A data check: a SQL predicate that every row has to meet, or unique(A, B). Can be repeated.
    pub ensures: Vec<Condition> [long, value_name = "CONDITION"],
    /// Refuse a condition that cannot be proved.
    pub must_prove: bool [skip],
    /// Cluster each file's rows, so that a filter on any of these columns skips most of the file.
    pub cluster_by: Vec<String> [long, value_delimiter = ',', value_name = "A,B"],
    /// With false, cluster by a plain sort.
    pub interleave: bool [long, value_name = "BOOL"],
    /// How many bits of each column's rank to interleave.
    pub cluster_bits: u32 [long, value_name = "N"],
    /// The Delta table's partition columns.
    pub partition_by: Vec<String> [long, value_delimiter = ',', value_name = "A,B"],
    /// The table's metadata.
    pub metadata: BTreeMap<String, String> [skip],
    /// Rewrite files instead of using deletion vectors, for Delta readers that lack them.
    pub copy_on_write: bool [long, num_args = 0, default_missing_value = "true"],
    /// Hide the table from other ponds.
    pub private: bool [long, num_args = 0, default_missing_value = "true"],
    /// Keep an append table's rows, or a merge table's changes, for this long, such as 7d.
    pub retain_t: String [long, value_name = "DURATION", value_parser = |text: &str| humantime::parse_duration(text).map(|_| text.to_owned())],
    /// Keep an append table's rows, or a merge table's changes, from this many runs.
    pub retain_n: u64 [long, value_name = "RUNS"],
    /// Clear the options that earlier writes saved.
    pub reset_options: bool [long, num_args = 0, default_missing_value = "true"],
    /// With false, an append drops its conflicts, or if it is given its rows may repeat a key.
    pub fail_on_conflict: bool [skip],
    /// With false, forget the conflicts that an append drops.
    pub log_drops: bool [skip],
    /// Only from SQL: the table's constraints.
    #[serde(skip)]
    pub(crate) constraints: Vec<Constraint> [skip],
    /// Only from SQL: the defaults of the table's columns.
    #[serde(skip)]
    pub(crate) defaults: BTreeMap<String, String> [skip],
    /// In an upsert, keep each key's greatest row by these columns.
    #[serde(skip)]
    pub latest_by: Vec<String> [skip],
    /// In an upsert, a row of which this is true deletes its key.
    #[serde(skip)]
    pub delete_when: Expression [skip],
}

impl Options {
    pub(crate) fn retain_t(&self) -> Result<Option<Duration>> {
        let span = self.retain_t.as_deref().map(humantime::parse_duration).transpose();
        span.map_err(|error| Error::caused(ErrorKind::Plan, error).within("retain_t"))
    }

    /// The options that a table remembers after this write: those stated here, and `old` for the rest.
    pub(crate) fn laid_over(&self, old: StoredOptions) -> Result<StoredOptions> {
        let own = self.clone();
        let old = if self.reset_options == Some(true) { StoredOptions::default() } else { old };
        Ok(StoredOptions {
            cluster: Clustering {
                by: own.cluster_by.unwrap_or(old.cluster.by),
                interleave: own.interleave.or(old.cluster.interleave),
                bits: own.cluster_bits.or(old.cluster.bits),
            },
            partition_by: own.partition_by.unwrap_or(old.partition_by),
            metadata: own.metadata.unwrap_or(old.metadata),
            copy_on_write: own.copy_on_write.unwrap_or(old.copy_on_write),
            private: own.private.unwrap_or(old.private),
            retain_t: self.retain_t()?.or(old.retain_t),
            retain_n: own.retain_n.or(old.retain_n),
            conditions: own.ensures.as_deref().map(Condition::texts).transpose()?.unwrap_or(old.conditions),
            constraints: own.constraints.unwrap_or(old.constraints),
            defaults: own.defaults.unwrap_or(old.defaults),
            latest_by: own.latest_by.unwrap_or(old.latest_by),
            delete_when: own.delete_when.as_ref().map(Expression::to_sql).transpose()?.or(old.delete_when),
            // Only the write knows which columns it leaves without a value.
            untyped: vec![],
        })
    }
}

/// The options that a table remembers. They are stored in run records, so their fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredOptions {
    pub(crate) cluster: Clustering,
    pub(crate) partition_by: Vec<String>,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) copy_on_write: bool,
    pub(crate) private: bool,
    pub(crate) retain_t: Option<Duration>,
    pub(crate) retain_n: Option<u64>,
    /// As SQL text. They hold of all the table's rows.
    pub(crate) conditions: Vec<String>,
    /// Those that SQL has declared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) constraints: Vec<Constraint>,
    /// By column, as SQL text: what an `INSERT` gives it if the statement has no value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) defaults: BTreeMap<String, String>,
    /// How a merge table applies an upsert. `delete_when` is SQL text.
    pub(crate) latest_by: Vec<String>,
    pub(crate) delete_when: Option<String>,
    /// The path of positions to each column or field that has held only NULL, and is stored as text until it gets a type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) untyped: Vec<Vec<usize>>,
}

/// The order of the rows within each data file. With no columns, it is the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clustering {
    pub(crate) by: Vec<String>,
    pub(crate) interleave: Option<bool>,
    pub(crate) bits: Option<u32>,
}

impl StoredOptions {
    pub(crate) fn bounds_history(&self) -> bool {
        self.retain_t.is_some() || self.retain_n.is_some()
    }

    /// The earliest time, in microseconds, that `retain_t` keeps as of `now`.
    pub(crate) fn earliest(&self, now: i64) -> i64 {
        self.retain_t.map_or(i64::MIN, |span| now.saturating_sub(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

/// Adds the methods that every write and terminal has to a type, given the path to its [`Options`].
macro_rules! table_setters {
    ($($options:ident).+) => {
        /// Orders the rows of each data file, so that a filter on any of these columns skips most of it.
        ///
        /// Two or more are interleaved along a Hilbert curve over their ranks. Changing them rewrites the table's files,
        /// which downstream views do not see as a change.
        pub fn cluster_by(mut self, columns: impl Into<$crate::Names>) -> Self {
            self.$($options).+.cluster_by = Some(columns.into().0);
            self
        }

        /// `false` makes [`cluster_by`](Self::cluster_by) a plain sort, which favours its first column.
        pub fn interleave(mut self, is_on: bool) -> Self {
            self.$($options).+.interleave = Some(is_on);
            self
        }

        /// How many bits of each column's rank [`cluster_by`](Self::cluster_by) interleaves. The default is 16.
        pub fn cluster_bits(mut self, bits: u32) -> Self {
            self.$($options).+.cluster_bits = Some(bits);
            self
        }

        /// Makes these integer, date, text or boolean columns the Delta table's partition columns.
        ///
        /// Changing them rewrites the table, and downstream views are recomputed.
        pub fn partition_by(mut self, columns: impl Into<$crate::Names>) -> Self {
            self.$($options).+.partition_by = Some(columns.into().0);
            self
        }

        /// Replaces the table's metadata, which Delta's readers see among its properties.
        pub fn metadata(mut self, entries: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
            self.$($options).+.metadata = Some(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
            self
        }

        /// Keeps a merge table free of deletion vectors, for readers that lack them. A change then rewrites each file that
        /// loses a row.
        ///
        /// A table that had them moves to a new folder, and downstream views are recomputed.
        pub fn copy_on_write(mut self) -> Self {
            self.$($options).+.copy_on_write = Some(true);
            self
        }

        /// Sets all of the table's [data checks](crate::Condition), which are saved with it. A write that would break one is a `data`
        /// error with the count and a few of the rows.
        ///
        /// A condition that is not proved is checked on the rows that each write adds, and on the whole table when it is first set.
        pub fn ensures(mut self, conditions: impl IntoIterator<Item = $crate::Condition>) -> Self {
            self.$($options).+.ensures.get_or_insert_default().extend(conditions);
            self
        }

        /// Keeps other ponds from reading the table.
        pub fn private(mut self) -> Self {
            self.$($options).+.private = Some(true);
            self
        }

        /// Keeps history for this long, counted back from each write.
        ///
        /// An append table loses its older rows. A merge table loses only its older changes, so a view that is further
        /// behind is recomputed.
        pub fn retain_t(mut self, span: std::time::Duration) -> Self {
            self.$($options).+.retain_t = Some(humantime::format_duration(span).to_string());
            self
        }

        /// As [`retain_t`](Self::retain_t), for the last `runs` runs that changed the table.
        pub fn retain_n(mut self, runs: u64) -> Self {
            self.$($options).+.retain_n = Some(runs);
            self
        }

        /// Clears the options that earlier writes saved with the table, other than its key.
        pub fn reset_options(mut self) -> Self {
            self.$($options).+.reset_options = Some(true);
            self
        }

        /// Sets the key: unique columns, in which NULL equals NULL. It is saved with the table, as is each option here.
        pub fn pk(mut self, columns: impl Into<$crate::Names>) -> Self {
            (self.$($options).+.pk, self.$($options).+.keyless) = (Some(columns.into().0), None);
            self
        }

        /// Gives the table no key, so that it may hold duplicate rows.
        pub fn keyless(mut self) -> Self {
            (self.$($options).+.pk, self.$($options).+.keyless) = (None, Some(true));
            self
        }

        /// Sets every option at once, in place of any that were given so far.
        pub fn options(mut self, options: $crate::Options) -> Self {
            self.$($options).+ = options;
            self
        }
    };
}

pub(crate) use table_setters;
