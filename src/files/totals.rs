//! Notices a last row that holds the totals of those above it, and would double every sum.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{cast, sum};
use arrow::datatypes::{DataType, Float64Type};

use crate::error::Result;
use crate::write::Destination;

const LABELS: [&str; 12] =
    ["total", "totals", "subtotal", "sum", "summe", "gesamt", "totaal", "totale", "totalt", "suma", "итого", "合計"];

/// Whether text in lower case is such as `grand total`.
pub(super) fn is_label(text: &str) -> bool {
    let words = Vec::from_iter(text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    words.len() <= 3 && words.iter().any(|word| LABELS.contains(word))
}

#[derive(Default)]
pub(super) struct TotalsRow {
    /// For each numeric column: its sum, and its count of non-zero values, of which at most 4 in a batch are counted.
    sums: Vec<(f64, usize)>,
    /// The last row so far, and its byte offset.
    last: Option<(u64, RecordBatch)>,
}

pub(super) enum TotalsVerdict {
    /// Holds the name of a column whose last value is the sum of the others.
    Sure(String),
    Likely,
}

impl TotalsRow {
    pub(super) fn add(&mut self, rows: &RecordBatch, last_start: u64) -> Result<()> {
        self.sums.resize(rows.num_columns(), (0.0, 0));
        for ((total, terms), column) in self.sums.iter_mut().zip(rows.columns()).filter(|(_, own)| own.data_type().is_numeric()) {
            let numbers = cast(column, &DataType::Float64)?;
            *total += sum(numbers.as_primitive::<Float64Type>()).unwrap_or(0.0);
            *terms += numbers.as_primitive::<Float64Type>().iter().flatten().filter(|number| *number != 0.0).take(4).count();
        }
        self.last = Some((last_start, rows.slice(rows.num_rows() - 1, 1)));
        Ok(())
    }

    /// Small numbers often add up by chance, as the ids 1, 2 and 3 do. So `Sure` also needs a label, or a NULL key.
    pub(super) fn verdict(self, first_column: &str, destination: &Destination) -> Option<(u64, TotalsVerdict)> {
        let ((start, row), mut sums, mut misses, mut texts) = (self.last?, Vec::new(), 0, Vec::new());
        let cells = row.schema_ref().fields().iter().zip(row.columns()).zip(self.sums);
        for ((field, cell), (total, terms)) in cells.filter(|((_, cell), _)| cell.logical_null_count() == 0) {
            if !field.data_type().is_numeric() {
                texts.push(cell.as_string_opt::<i32>().map_or("", |text| text.value(0)).to_lowercase());
                continue;
            }
            let own = cast(cell, &DataType::Float64).ok()?.as_primitive::<Float64Type>().value(0);
            // A total may be rounded to cents.
            match terms > 2 && (total - 2.0 * own).abs() <= own.abs() * 1e-9 + if own.abs() > 1.0 { 0.00501 } else { 0.0 } {
                true => sums.push((field.name(), terms)),
                false => misses += 1,
            }
        }
        let is_labelled = texts.len() == 1 && is_label(&texts[0]);
        let mut cells = row.schema_ref().fields().iter().zip(row.columns());
        let lacks_key = cells.any(|(field, cell)| destination.is_keyed_by(field.name()) && cell.logical_null_count() > 0);
        let only_adds_up = misses == 0 && sums.iter().all(|(name, _)| name.to_lowercase() != first_column);
        match sums.first() {
            Some((name, _)) if is_labelled || (only_adds_up && texts.is_empty() && lacks_key) => {
                Some(TotalsVerdict::Sure((*name).clone()))
            }
            Some((_, terms)) if only_adds_up && (texts.is_empty() || (texts.len() == 1 && *terms > 3)) => {
                Some(TotalsVerdict::Likely)
            }
            Some(_) if texts.iter().any(|text| is_label(text)) => Some(TotalsVerdict::Likely),
            _ => (is_labelled && misses > 0).then_some(TotalsVerdict::Likely),
        }
        .map(|verdict| (start, verdict))
    }
}
