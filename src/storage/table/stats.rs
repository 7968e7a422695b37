//! A data file's statistics, in the form that the Delta log has them.
//!
//! Only types whose bounds JSON holds exactly are listed, so no reader can prune a file wrongly.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{cast, max, max_string, min, min_string};
use arrow::datatypes::{DataType, Int64Type, Schema};
use chrono::{Datelike, NaiveDate};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Table;
use crate::error::Result;

/// Delta's own default.
const COLUMNS_WITH_STATS: usize = 32;
const LONGEST_TEXT_BOUND: usize = 32;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stats {
    min_values: BTreeMap<String, Value>,
    max_values: BTreeMap<String, Value>,
    null_count: BTreeMap<String, u64>,
}

/// Whether [`Stats::range`] applies to a column of this type.
pub(in crate::storage) fn has_range(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || data_type == &DataType::Date32
}

impl Stats {
    pub(in crate::storage) fn of(schema: &Schema, file: &ParquetMetaData) -> Result<Self> {
        let (mut stats, groups) = (Self::default(), file.row_groups());
        for field in schema.fields().iter().take(COLUMNS_WITH_STATS).filter(|field| !field.data_type().is_nested()) {
            let column = StatisticsConverter::try_new(field.name(), schema, file.file_metadata().schema_descr())?;
            stats.null_count.insert(field.name().clone(), column.row_group_null_counts(groups)?.values().iter().sum());
            if let Some((low, high)) = bounds(&column.row_group_mins(groups)?, &column.row_group_maxes(groups)?)? {
                stats.min_values.insert(field.name().clone(), low);
                stats.max_values.insert(field.name().clone(), high);
            }
        }
        Ok(stats)
    }

    /// Statistics that have only the least and the greatest value of some columns.
    pub(in crate::storage) fn bounded(columns: impl Iterator<Item = (String, (Value, Value))>) -> Self {
        let (min_values, max_values) = columns.map(|(name, (low, high))| ((name.clone(), low), (name, high))).unzip();
        Self { min_values, max_values, null_count: BTreeMap::new() }
    }

    /// The least and greatest value of an integer or date column.
    pub(in crate::storage) fn range(&self, column: &str) -> Option<(i64, i64)> {
        let number =
            |value: &Value| value.as_i64().or_else(|| Some(value.as_str()?.parse::<NaiveDate>().ok()?.to_epoch_days().into()));
        number(self.min_values.get(column)?).zip(number(self.max_values.get(column)?))
    }
}

/// The earliest and the latest stamp in an append table's file.
pub(in crate::storage) fn stamps(file: &ParquetMetaData) -> Option<[i64; 2]> {
    let bounds = |group: &RowGroupMetaData| match group.columns().last()?.statistics()? {
        Statistics::Int64(stamps) => Some([*stamps.min_opt()?, *stamps.max_opt()?]),
        _ => None,
    };
    file.row_groups().iter().filter_map(bounds).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
}

/// A column's bounds in a file, from those of each row group. Parquet truncates only text too long to be listed here.
fn bounds(mins: &ArrayRef, maxes: &ArrayRef) -> Result<Option<(Value, Value)>> {
    let data_type = mins.data_type();
    if data_type == &DataType::Utf8 {
        let short = |text: &str| (text.len() <= LONGEST_TEXT_BOUND).then(|| Value::from(text));
        return Ok(min_string(mins.as_string::<i32>()).and_then(short).zip(max_string(maxes.as_string::<i32>()).and_then(short)));
    }
    if !has_range(data_type) {
        return Ok(None);
    }
    let (mins, maxes) = (cast(mins, &DataType::Int64)?, cast(maxes, &DataType::Int64)?);
    let spell = |number: i64| match data_type {
        DataType::Date32 => {
            let date = NaiveDate::from_epoch_days(number.try_into().ok()?).filter(|date| (1..=9999).contains(&date.year()))?;
            Some(Value::from(date.to_string()))
        }
        _ => Some(Value::from(number)),
    };
    Ok(min(mins.as_primitive::<Int64Type>()).and_then(spell).zip(max(maxes.as_primitive::<Int64Type>()).and_then(spell)))
}

impl Table {
    /// The least and the greatest value of a column, over the files whose [range](Stats::range) is known. It is only for estimates.
    pub(in crate::storage) fn span(&self, column: usize) -> Option<(i64, i64)> {
        let ranges = self.files.iter().filter_map(|file| file.stats.range(self.schema().field(column).name()));
        ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// A rough count of the distinct values in some columns. The higher it is, the fewer rows a key finds.
    pub(crate) fn distinct(&self, columns: &[usize]) -> f64 {
        let rows = self.rows().max(1) as f64;
        if self.layout.key.as_ref().is_some_and(|key| key.iter().all(|column| columns.contains(column))) {
            return rows;
        }
        let values = |&column: &usize| match self.span(column) {
            Some((low, high)) => high as f64 - low as f64 + 1.0,
            None if self.schema().field(column).data_type() == &DataType::Boolean => 2.0,
            None => rows.sqrt(),
        };
        columns.iter().map(values).product::<f64>().min(rows)
    }
}
