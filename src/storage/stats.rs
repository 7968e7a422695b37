//! A data file's statistics, as the Delta log spells them.
//!
//! Only types whose bounds JSON holds exactly are listed, so no reader can prune a file wrongly. Lookups prune by
//! the Parquet page index instead.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{cast, max, max_string, min, min_string};
use arrow::datatypes::{DataType, Int64Type};
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::table::Table;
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

impl Stats {
    pub(super) fn of(batches: &[RecordBatch]) -> Result<Self> {
        let mut stats = Self::default();
        let fields = batches.first().map(|batch| batch.schema_ref().fields().to_vec()).unwrap_or_default();
        for (column, field) in
            fields.iter().enumerate().take(COLUMNS_WITH_STATS).filter(|(_, field)| !field.data_type().is_nested())
        {
            let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(column).as_ref()).collect();
            stats.null_count.insert(field.name().clone(), arrays.iter().map(|array| array.logical_null_count() as u64).sum());
            if let Some((low, high)) = bounds(field.data_type(), &arrays)? {
                stats.min_values.insert(field.name().clone(), low);
                stats.max_values.insert(field.name().clone(), high);
            }
        }
        Ok(stats)
    }

    /// The least and greatest value of an integer or date column.
    fn range(&self, column: &str) -> Option<(i64, i64)> {
        let number =
            |value: &Value| value.as_i64().or_else(|| Some(value.as_str()?.parse::<NaiveDate>().ok()?.to_epoch_days().into()));
        number(self.min_values.get(column)?).zip(number(self.max_values.get(column)?))
    }
}

fn bounds(data_type: &DataType, arrays: &[&dyn Array]) -> Result<Option<(Value, Value)>> {
    if data_type == &DataType::Utf8 {
        let low = arrays.iter().filter_map(|array| min_string(array.as_string::<i32>())).min();
        let high = arrays.iter().filter_map(|array| max_string(array.as_string::<i32>())).max();
        let short = |text: &str| (text.len() <= LONGEST_TEXT_BOUND).then(|| Value::from(text));
        return Ok(low.and_then(short).zip(high.and_then(short)));
    }
    if !data_type.is_signed_integer() && data_type != &DataType::Date32 {
        return Ok(None);
    }
    let mut extremes = Vec::new();
    for array in arrays {
        let numbers = cast(*array, &DataType::Int64)?;
        extremes
            .extend([min(numbers.as_primitive::<Int64Type>()), max(numbers.as_primitive::<Int64Type>())].into_iter().flatten());
    }
    let spell = |&number: &i64| match data_type {
        DataType::Date32 => {
            let date = NaiveDate::from_epoch_days(number.try_into().ok()?).filter(|date| (1..=9999).contains(&date.year()))?;
            Some(Value::from(date.to_string()))
        }
        _ => Some(Value::from(number)),
    };
    Ok(extremes.iter().min().and_then(spell).zip(extremes.iter().max().and_then(spell)))
}

impl Table {
    /// A rough count of the distinct values in some columns. The higher it is, the fewer rows a key finds.
    pub(crate) fn distinct(&self, columns: &[usize]) -> f64 {
        let rows = self.rows().max(1) as f64;
        if self.layout.key.as_ref().is_some_and(|key| key.iter().all(|column| columns.contains(column))) {
            return rows;
        }
        let values = |&column: &usize| {
            let field = self.schema().field(column);
            let ranges = self.files.iter().filter_map(|file| file.stats.range(field.name()));
            match ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
                Some((low, high)) => high as f64 - low as f64 + 1.0,
                None if field.data_type() == &DataType::Boolean => 2.0,
                None => rows.sqrt(),
            }
        };
        columns.iter().map(values).product::<f64>().min(rows)
    }
}
