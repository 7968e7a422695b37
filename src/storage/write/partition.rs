//! Splits rows by the values of a table's partition columns, formatted as the Delta log has them.
//!
//! The columns stay in the data files, and the values are only in the log, so no user's text is ever part of a path.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Date32Type, Schema};
use arrow::util::display::array_value_to_string;
use chrono::{Datelike, NaiveDate};

use crate::error::{Result, fail};
use crate::options::StoredOptions;
use crate::storage::Partition;
use crate::zset::{KeySet, columns_at, take_rows};

impl StoredOptions {
    /// The partition columns must all be in the schema.
    pub(crate) fn check_partitions(&self, schema: &Schema) -> Result<()> {
        for name in &self.partition_by {
            let data_type = schema.field_with_name(name)?.data_type();
            if !data_type.is_signed_integer() && !matches!(data_type, DataType::Boolean | DataType::Date32 | DataType::Utf8) {
                fail!(Plan, "partition_by takes integers, dates, text and booleans, but {name} is {data_type}");
            }
        }
        if self.partition_by.len() == schema.fields().len() {
            fail!(Plan, "partition_by has to leave out at least one column");
        }
        Ok(())
    }

    /// Each partition's rows, in the order that they had.
    pub(super) fn split(&self, rows: RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        if self.partition_by.is_empty() {
            return Ok(vec![(Partition::default(), rows)]);
        }
        let columns = self.partition_by.iter().map(|name| rows.schema_ref().index_of(name)).collect::<Result<Vec<_>, _>>()?;
        let (keys, numbers) = KeySet::group(&columns_at(&rows, &columns), rows.num_rows())?;
        let mut members = vec![Vec::new(); keys.len()];
        numbers.iter().enumerate().for_each(|(row, &key)| members[key as usize].push(row as u32));
        let partition = |(key, members): (usize, Vec<u32>)| {
            let values =
                self.partition_by.iter().zip(keys.columns()).map(|(name, values)| Ok((name.clone(), spell(name, values, key)?)));
            Ok((Arc::new(values.collect::<Result<_>>()?), take_rows(&rows, members)?))
        };
        members.into_iter().enumerate().map(partition).collect()
    }
}

fn spell(name: &str, values: &ArrayRef, row: usize) -> Result<Option<String>> {
    if values.is_null(row) {
        return Ok(None);
    }
    if values.as_string_opt::<i32>().is_some_and(|texts| texts.value(row).is_empty()) {
        fail!(Data, "the partition column {name} holds empty text, which Delta's readers would take for NULL; replace it");
    }
    let has_four_digits = |days| NaiveDate::from_epoch_days(days).is_some_and(|date| (1..=9999).contains(&date.year()));
    if values.as_primitive_opt::<Date32Type>().is_some_and(|dates| !has_four_digits(dates.value(row))) {
        fail!(Data, "the partition column {name} holds a date outside the years 1 to 9999");
    }
    Ok(Some(array_value_to_string(values, row)?))
}
