//! Rows as stretches of one line, so that a range lookup is the same for every type and every kind of comparison.
//!
//! A value's place on the line is its *ordinal*, an `i64`. A greater value never has a lesser ordinal, but two values may share
//! one: text that starts with the same eight bytes, and numbers that are the same as floats. So ordinals only propose rows.
//!
//! A [`Measure`] gives each row a [`Span`] of ordinals. That is a point for `ts`, and a stretch for `valid_from` to `valid_to`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, new_null_array};
use arrow::compute::{SortOptions, cast, concat};
use arrow::datatypes::{DataType, Int64Type, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use millpond_sql::comparison::ROUNDING;

use crate::error::Result;

/// From one ordinal to another, both included. Two spans *overlap* if each starts no later than the other ends.
pub(crate) type Span = [i64; 2];

/// No value has either of these ordinals.
pub(crate) const EVERYWHERE: Span = [i64::MIN, i64::MAX];
/// The span of a row that no comparison is true of.
pub(crate) const NOWHERE: Span = [i64::MAX, i64::MIN];

pub(crate) fn overlap(one: Span, other: Span) -> bool {
    one[0] <= other[1] && other[0] <= one[1]
}

pub(crate) fn has_ordinal(data_type: &DataType) -> bool {
    use DataType::{Boolean, Date32, Time64, Timestamp};
    data_type.is_numeric() || is_bytes(data_type) || matches!(data_type, Boolean | Date32 | Time64(_) | Timestamp(..))
}

fn is_bytes(data_type: &DataType) -> bool {
    data_type.is_string() || matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Floats in their order, with NaN above the rest. Inverting an ordinal's bits negates its number.
pub(crate) fn ordinal(number: f64) -> i64 {
    let bits = if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }.to_bits().cast_signed();
    bits ^ (bits >> 63 & i64::MAX)
}

pub(crate) fn number_at(ordinal: i64) -> f64 {
    f64::from_bits((ordinal ^ (ordinal >> 63 & i64::MAX)).cast_unsigned())
}

fn numbers(values: &ArrayRef) -> Result<Float64Array> {
    let values = if values.data_type().is_temporal() { cast(values, &DataType::Int64)? } else { values.clone() };
    Ok(cast(&values, &DataType::Float64)?.as_primitive().clone())
}

fn ordinals(values: &ArrayRef) -> Result<Vec<Option<i64>>> {
    if !is_bytes(values.data_type()) {
        return Ok(numbers(values)?.iter().map(|number| number.map(ordinal)).collect());
    }
    let of = |bytes: &[u8]| {
        let start = u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        (start.cast_signed() ^ i64::MIN).clamp(i64::MIN + 1, i64::MAX - 1)
    };
    Ok(cast(values, &DataType::LargeBinary)?.as_binary::<i64>().iter().map(|bytes| bytes.map(of)).collect())
}

/// The places of a column's values along a sort by it.
pub(crate) fn places(values: &ArrayRef, options: SortOptions) -> Result<Vec<i64>> {
    let null = EVERYWHERE[usize::from(!options.nulls_first)];
    let place = |ordinal: i64| if options.descending { !ordinal } else { ordinal };
    Ok(ordinals(values)?.into_iter().map(|ordinal| ordinal.map_or(null, place)).collect())
}

type Value = Arc<dyn PhysicalExpr>;

/// How the values of an [`End`] make an ordinal.
#[derive(Clone, Debug)]
pub(crate) enum Scale {
    /// The one value's own. A row with a NULL has `null`.
    Value { null: i64 },
    /// That of the sum of the values, each times its factor, less or plus the slack.
    Sum { factors: Vec<f64>, constant: f64, slack: f64, null: i64 },
    /// The one value's [place](places).
    Sorted(SortOptions),
    /// The one value is an ordinal already.
    Ordinal,
}

/// One end of a row's span.
#[derive(Clone)]
pub(crate) struct End {
    pub(crate) values: Vec<Value>,
    pub(crate) scale: Scale,
}

impl End {
    /// A row on which a value fails has NULL, since no comparison of that value can succeed either.
    pub(crate) fn evaluate(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.values.iter().map(|value| or_null(value, rows)).collect()
    }

    /// `sign` is -1 for the start of a span, and 1 for its end.
    fn ordinals(&self, values: &[ArrayRef], sign: f64) -> Result<Vec<i64>> {
        Ok(match &self.scale {
            Scale::Value { null } => ordinals(&values[0])?.into_iter().map(|ordinal| ordinal.unwrap_or(*null)).collect(),
            Scale::Sorted(options) => places(&values[0], *options)?,
            Scale::Ordinal => values[0].as_primitive::<Int64Type>().values().to_vec(),
            Scale::Sum { factors, constant, slack, null } => {
                let terms = values.iter().map(numbers).collect::<Result<Vec<_>>>()?;
                let of = |row: usize| {
                    let (mut sum, mut size) = (*constant, constant.abs());
                    for (numbers, factor) in terms.iter().zip(factors) {
                        let term = numbers.is_valid(row).then(|| numbers.value(row) * factor)?;
                        (sum, size) = (sum + term, size + term.abs());
                    }
                    // Rearranging says nothing about a NaN, or about a float that is near overflow.
                    let is_tame = size < 1e200;
                    let margin = slack + size * ROUNDING + 1e-200;
                    Some(if is_tame { ordinal(sum + sign * margin) } else { EVERYWHERE[usize::from(sign > 0.0)] })
                };
                (0..values[0].len()).map(|row| of(row).unwrap_or(*null)).collect()
            }
        })
    }
}

fn or_null(value: &Value, rows: &RecordBatch) -> Result<ArrayRef> {
    let (len, half) = (rows.num_rows(), rows.num_rows() / 2);
    match value.evaluate(rows).and_then(|values| values.into_array(len)) {
        Ok(values) => Ok(values),
        Err(_) if half == 0 => Ok(new_null_array(&value.data_type(rows.schema_ref())?, len)),
        Err(_) => Ok(concat(&[&or_null(value, &rows.slice(0, half))?, &or_null(value, &rows.slice(half, len - half))?])?),
    }
}

/// What a range lookup goes by: a key, which may have no parts, and a span.
#[derive(Clone)]
pub(crate) struct Measure {
    pub(crate) keys: Vec<Value>,
    pub(crate) ends: [End; 2],
}

/// What a range lookup asks for: the rows that have one of these keys, and overlap the span beside it.
pub(crate) struct Ranges {
    pub(crate) keys: Vec<ArrayRef>,
    pub(crate) spans: Vec<Span>,
}

pub(crate) fn column(at: usize) -> Value {
    Arc::new(Column::new("", at))
}

impl Measure {
    pub(crate) fn keys_of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.keys.iter().map(|key| or_null(key, rows)).collect()
    }

    pub(crate) fn spans(&self, rows: &RecordBatch) -> Result<Vec<Span>> {
        if rows.num_rows() == 0 {
            return Ok(vec![]);
        }
        let [start, end] = &self.ends;
        let first = start.evaluate(rows)?;
        let last = if start.values == end.values { first.clone() } else { end.evaluate(rows)? };
        Ok(start.ordinals(&first, -1.0)?.into_iter().zip(end.ordinals(&last, 1.0)?).map(Span::from).collect())
    }

    fn values(&self) -> impl Iterator<Item = &Value> {
        self.keys.iter().chain(self.ends.iter().flat_map(|end| &end.values))
    }

    /// The columns that it reads, in order.
    pub(crate) fn columns(&self) -> Vec<usize> {
        let columns = self.values().flat_map(collect_columns).map(|column| column.index());
        Vec::from_iter(std::collections::BTreeSet::from_iter(columns))
    }

    /// The same measure of other rows, in which each column is this value.
    pub(crate) fn replacing(&self, value_of: impl Fn(usize) -> Value) -> Result<Self> {
        let replace = |part: Value| match part.downcast_ref::<Column>() {
            Some(column) => Ok(Transformed::yes(value_of(column.index()))),
            None => Ok(Transformed::no(part)),
        };
        let mut measure = self.clone();
        for value in measure.keys.iter_mut().chain(measure.ends.iter_mut().flat_map(|end| &mut end.values)) {
            *value = value.clone().transform_up(replace).data()?;
        }
        Ok(measure)
    }

    /// A text that differs for any two measures of rows with this schema. `None` if it calls a function of the caller's.
    pub(crate) fn text(&self, schema: &Schema) -> Result<Option<String>> {
        let (mut text, mut is_known) = (format!("{} {:?} {:?}", self.keys.len(), self.ends[0].scale, self.ends[1].scale), true);
        for value in self.values() {
            value.apply(|part| {
                is_known &= part.downcast_ref::<ScalarFunctionExpr>().is_none_or(|call| millpond_sql::is_own(call.fun()));
                let literal = part.downcast_ref::<Literal>().map(Literal::value);
                text += &format!("\n{part} {} {literal:?} {:?}", part.children().len(), part.data_type(schema).ok());
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        Ok(is_known.then_some(text))
    }
}

/// A measure of a stored table's rows, which its indexes can hold.
pub(crate) struct TableMeasure {
    /// The table's columns that it reads.
    pub(crate) columns: Vec<usize>,
    /// Of a batch with only those.
    pub(crate) measure: Measure,
    /// Sets it apart from any other.
    pub(crate) text: String,
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    #[test]
    fn ordinals_keep_the_order_of_their_values() {
        let floats = [f64::NEG_INFINITY, -2.5, -1e-300, 0.0, 1e-300, 1.0, f64::INFINITY, -f64::NAN];
        assert!(floats.map(ordinal).is_sorted_by(|a, b| a < b) && ordinal(-0.0) == ordinal(0.0));
        assert_eq!([number_at(ordinal(-2.5)), number_at(!ordinal(-2.5))], [-2.5, 2.5]);
        let texts: ArrayRef =
            Arc::new(StringArray::from(vec![None, Some(""), Some("a"), Some("abcdefgh"), Some("abcdefghi"), Some("é")]));
        let ascending = places(&texts, SortOptions::default()).unwrap();
        assert!(ascending.is_sorted() && ascending[0] < ascending[1] && ascending[3] == ascending[4]);
        assert!(places(&texts, SortOptions::new(true, false)).unwrap().iter().rev().is_sorted());
    }
}
