//! Checks the options that a write states against its table's kind and columns.

use arrow::datatypes::Schema;

use super::positions;
use crate::error::{Result, fail};
use crate::options::{Options, StoredOptions};
use crate::storage::{Kind, Table, position_of};

/// Respells the options' column names in the schema's letter case, since an imported file's header may use any.
pub(super) fn spelt_as(mut options: Options, schema: &Schema) -> Options {
    let Options { pk, cluster_by, partition_by, latest_by, .. } = &mut options;
    for name in [pk, cluster_by, partition_by, latest_by].into_iter().flatten().flatten() {
        *name = position_of(schema, name).map_or(&*name, |at| schema.field(at).name()).clone();
    }
    options
}

/// The options that a table remembers after a write. `kind` and `schema` (its visible columns) are as after the write too.
pub(crate) fn options_after(stated: &Options, old: Option<&Table>, kind: Kind, schema: &Schema) -> Result<StoredOptions> {
    let mut options = stated.laid_over(old.map(|old| old.layout.options.clone()).unwrap_or_default())?;
    let columns = |option: &str, stated: &Option<Vec<String>>, names: &[String]| match stated {
        Some(names) => positions(option, names, schema).map(|_| names.clone()),
        // A remembered column that the schema no longer has is dropped from the option.
        None => Ok(names.iter().filter_map(|name| Some(schema.field(position_of(schema, name)?).name().clone())).collect()),
    };
    options.partition_by = columns("partition_by", &stated.partition_by, &options.partition_by)?;
    options.cluster.by = columns("cluster_by", &stated.cluster_by, &options.cluster.by)?;
    options.defaults.retain(|column, _| position_of(schema, column).is_some());
    options.constraints.retain(|own| own.rule.columns().iter().all(|column| position_of(schema, column).is_some()));
    options.copy_on_write &= kind == Kind::Merge;
    let dated_by = columns("latest_by", &stated.latest_by, &options.latest_by)?;
    // Events cannot be ordered once a `latest_by` column is gone, so the table then forgets that option and `delete_when`.
    if kind == Kind::Merge && dated_by.len() == options.latest_by.len() {
        options.latest_by = dated_by;
    } else {
        (options.latest_by, options.delete_when) = (vec![], options.delete_when.filter(|_| stated.delete_when.is_some()));
    }

    if options.cluster.by.is_empty() && (stated.interleave.is_some() || stated.cluster_bits.is_some()) {
        fail!(Plan, "interleave and cluster_bits need the columns of cluster_by");
    }
    if kind == Kind::Overwrite && (stated.retain_t.is_some() || stated.retain_n.is_some()) {
        fail!(Plan, "an overwritten table has no history to retain");
    }
    if stated.retain_n == Some(0) {
        fail!(Plan, "retain_n is at least 1");
    }
    if let Some(name) = options.metadata.keys().find(|name| name.to_lowercase().starts_with("delta.")) {
        fail!(Plan, "the metadata {name} would be one of Delta's own settings; give it another name");
    }
    options.cluster.check()?;
    options.check_partitions(schema).map(|()| options)
}
