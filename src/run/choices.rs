//! The options that a write states, laid over those that its table remembers.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::datatypes::Schema;

use super::key::{KeyChoice, positions};
use crate::condition::Condition;
use crate::definition::Expression;
use crate::error::{Result, fail};
use crate::storage::{Kind, Options, Table, position_of};

/// Each is `None`, or false, unless it is stated.
#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    pub(crate) key: KeyChoice,
    pub(crate) reset_options: bool,
    pub(crate) cluster_by: Option<Vec<String>>,
    pub(crate) interleave: Option<bool>,
    pub(crate) cluster_bits: Option<u32>,
    pub(crate) partition_by: Option<Vec<String>>,
    pub(crate) metadata: Option<BTreeMap<String, String>>,
    pub(crate) copy_on_write: Option<bool>,
    pub(crate) private: Option<bool>,
    pub(crate) retain_t: Option<Duration>,
    pub(crate) retain_n: Option<u64>,
    pub(crate) conditions: Option<Vec<Condition>>,
    pub(crate) latest_by: Option<Vec<String>>,
    pub(crate) delete_when: Option<Expression>,
}

impl Choices {
    /// With the columns that it names in a schema's letter case, since whoever saves a file chooses that.
    pub(super) fn spelt_as(mut self, schema: &Schema) -> Self {
        let key = if let KeyChoice::Columns(names) = &mut self.key { Some(names) } else { None };
        let lists = [key, self.cluster_by.as_mut(), self.partition_by.as_mut(), self.latest_by.as_mut()];
        for name in lists.into_iter().flatten().flatten() {
            *name = position_of(schema, name).map_or(&*name, |at| schema.field(at).name()).clone();
        }
        self
    }

    /// The options of a table of this kind and these visible columns, which was `old`.
    pub(super) fn options(&self, old: Option<&Table>, kind: Kind, schema: &Schema) -> Result<Options> {
        let mut options = old.filter(|_| !self.reset_options).map(|old| old.layout.options.clone()).unwrap_or_default();
        // Only the write knows which columns it leaves without a value.
        options.untyped.clear();
        let columns = |option: &str, stated: &Option<Vec<String>>, remembered: &[String]| match stated {
            Some(names) => positions(option, names, schema).map(|_| names.clone()),
            // A column that is gone takes its part of the layout with it.
            None => {
                Ok(remembered.iter().filter_map(|name| Some(schema.field(position_of(schema, name)?).name().clone())).collect())
            }
        };
        options.partition_by = columns("partition_by", &self.partition_by, &options.partition_by)?;
        options.cluster.by = columns("cluster_by", &self.cluster_by, &options.cluster.by)?;
        options.cluster.interleave = self.interleave.or(options.cluster.interleave);
        options.cluster.bits = self.cluster_bits.or(options.cluster.bits);
        options.metadata = self.metadata.clone().unwrap_or(options.metadata);
        options.copy_on_write = self.copy_on_write.unwrap_or(options.copy_on_write) && kind == Kind::Merge;
        options.private = self.private.unwrap_or(options.private);
        options.retain_t = self.retain_t.or(options.retain_t);
        options.retain_n = self.retain_n.or(options.retain_n);
        options.conditions = self.conditions.as_deref().map(Condition::texts).transpose()?.unwrap_or(options.conditions);
        let dated_by = columns("latest_by", &self.latest_by, &options.latest_by)?;
        // Events that have lost a part of their date can no longer be compared.
        if kind == Kind::Merge && (self.latest_by.is_some() || dated_by.len() == options.latest_by.len()) {
            options.latest_by = dated_by;
        } else {
            (options.latest_by, options.delete_when) = Default::default();
        }
        options.delete_when = self.delete_when.as_ref().map(Expression::to_sql).transpose()?.or(options.delete_when);

        if options.cluster.by.is_empty() && (self.interleave.is_some() || self.cluster_bits.is_some()) {
            fail!(Plan, "interleave and cluster_bits need the columns of cluster_by");
        }
        if kind == Kind::Overwrite && (self.retain_t.is_some() || self.retain_n.is_some()) {
            fail!(Plan, "an overwritten table has no history to retain");
        }
        if self.retain_n == Some(0) {
            fail!(Plan, "retain_n is at least 1");
        }
        if let Some(name) = options.metadata.keys().find(|name| name.to_lowercase().starts_with("delta.")) {
            fail!(Plan, "the metadata {name} would be one of Delta's own settings; give it another name");
        }
        options.cluster.check()?;
        options.check_partitions(schema).map(|()| options)
    }
}
