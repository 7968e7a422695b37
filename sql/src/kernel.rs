//! The dialect's own scalar functions, each a plain Rust function over arguments whose types are settled already.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use chrono::{NaiveDate, NaiveDateTime};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::calendar::{self, Span};
use crate::room::Room;

pub(crate) type Run = fn(&Args) -> Result<ArrayRef>;

/// The most bytes that a function makes up for one value, and the most items for one list.
pub(crate) const LONGEST_VALUE: usize = 1 << 26;

/// Two kernels that have one name and one result have to do the same.
#[derive(Debug)]
pub(crate) struct Kernel {
    name: String,
    pub(crate) result: DataType,
    run: Run,
    pub(crate) can_fail: bool,
    signature: Signature,
}

impl Kernel {
    pub(crate) fn new(name: impl Into<String>, result: DataType, run: Run) -> Self {
        Self { name: name.into(), result, run, can_fail: true, signature: Signature::variadic_any(Volatility::Immutable) }
    }

    /// One that has a result for any arguments, and so may be run on rows that a later step removes.
    pub(crate) fn total(name: impl Into<String>, result: DataType, run: Run) -> Self {
        Self { can_fail: false, ..Self::new(name, result, run) }
    }

    pub(crate) fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(arguments)
    }

    pub(crate) fn of(expr: &Expr) -> Option<&Self> {
        if let Expr::ScalarFunction(call) = expr { call.func.inner().downcast_ref() } else { None }
    }
}

/// The operator that a call stands for, where DataFusion's own would answer otherwise.
pub fn operator_of(expr: &Expr) -> Option<Operator> {
    match Kernel::of(expr)?.name.as_str() {
        "multiply" => Some(Operator::Multiply),
        "divide" => Some(Operator::Divide),
        _ => None,
    }
}

/// Whether a call stands for a `CAST`, and so gives what [`convert`](crate::convert) does.
pub fn is_cast(expr: &Expr) -> bool {
    Kernel::of(expr).is_some_and(|kernel| kernel.name.starts_with("as "))
}

crate::identified_by!(Kernel: name, result);

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.result)));
        }
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let arrays = call.args.into_iter().map(|argument| argument.into_array(1)).collect::<Result<_>>()?;
        let len = if is_constant { 1 } else { call.number_rows };
        let room = Room::of(&call.config_options);
        let results = (self.run)(&Args { arrays, len, result: &self.result, is_forgiving: false, room })?;
        Ok(if is_constant { ColumnarValue::Scalar(ScalarValue::try_from_array(&results, 0)?) } else { results.into() })
    }
}

pub(crate) struct Args<'a> {
    /// A constant has one value, whatever the number of rows.
    pub(crate) arrays: Vec<ArrayRef>,
    pub(crate) len: usize,
    pub(crate) result: &'a DataType,
    /// Whether a row that has no result is NULL, and not an error.
    pub(crate) is_forgiving: bool,
    /// The bytes that a function which makes long values from short ones may allocate.
    pub(crate) room: usize,
}

impl Args<'_> {
    pub(crate) fn type_of(&self, at: usize) -> &DataType {
        self.arrays[at].data_type()
    }

    /// An argument with a value for each row.
    pub(crate) fn whole(&self, at: usize) -> Result<ArrayRef> {
        match &self.arrays[at] {
            array if array.len() == self.len => Ok(array.clone()),
            constant => ScalarValue::try_from_array(constant, 0)?.to_array_of_size(self.len),
        }
    }

    /// A result for each row. It is NULL where any argument is.
    pub(crate) fn map<'s, T: Value>(&'s self, mut each: impl FnMut(Row<'s, '_>) -> Result<T>) -> Result<ArrayRef> {
        self.map_some(&mut |row| each(row).map(Some))
    }

    /// The same, where other rows can be NULL too.
    pub(crate) fn map_some<'s, T: Value>(&'s self, each: &mut dyn FnMut(Row<'s, '_>) -> Result<Option<T>>) -> Result<ArrayRef> {
        let mut nulls = None;
        for array in &self.arrays {
            match array.logical_nulls() {
                own if array.len() == self.len => nulls = NullBuffer::union(nulls.as_ref(), own.as_ref()),
                Some(own) if own.is_null(0) => return Ok(new_null_array(self.result, self.len)),
                _ => {}
            }
        }
        self.map_all(&mut |row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row.at)) { Ok(None) } else { each(row) })
    }

    /// The same, for a function that sees to NULL arguments itself.
    pub(crate) fn map_all<'s, T: Value>(&'s self, each: &mut dyn FnMut(Row<'s, '_>) -> Result<Option<T>>) -> Result<ArrayRef> {
        let columns = Vec::from_iter(self.arrays.iter().map(|array| (Column::of(array), array.len() > 1)));
        let mut results = Vec::with_capacity(self.len);
        for at in 0..self.len {
            results.push(each(Row { arrays: &self.arrays, columns: &columns, at }).or_else(|error| match self.is_forgiving {
                true => Ok(None),
                false => Err(error),
            })?);
        }
        T::collect(results, self.result)
    }
}

/// An argument's values, by how they lie in memory.
enum Column<'a> {
    Text(&'a StringArray),
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
    Float(&'a [f64]),
    Decimal(&'a [i128]),
    Interval(&'a [IntervalMonthDayNano]),
    Other,
}

impl<'a> Column<'a> {
    fn of(array: &'a ArrayRef) -> Self {
        match array.data_type() {
            DataType::Utf8 => Self::Text(array.as_string()),
            DataType::Date32 => Self::Narrow(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => Self::Wide(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Wide(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Time64(TimeUnit::Microsecond) => Self::Wide(array.as_primitive::<Time64MicrosecondType>().values()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().values()),
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                Self::Interval(array.as_primitive::<IntervalMonthDayNanoType>().values())
            }
            _ => Self::Other,
        }
    }
}

/// One row of the arguments. One that the call left out reads as zero, or as empty text.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a, 'b> {
    arrays: &'a [ArrayRef],
    /// Each with whether it varies from row to row.
    columns: &'b [(Column<'a>, bool)],
    at: usize,
}

impl<'a> Row<'a, '_> {
    fn cell(&self, column: usize) -> (&Column<'a>, usize) {
        self.columns.get(column).map_or((&Column::Other, 0), |(values, varies)| (values, if *varies { self.at } else { 0 }))
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    /// An argument of any type, and this row's place in it.
    pub(crate) fn any(&self, column: usize) -> (&'a ArrayRef, usize) {
        (&self.arrays[column], self.cell(column).1)
    }

    pub(crate) fn is_null(&self, column: usize) -> bool {
        self.arrays[column].is_null(self.cell(column).1)
    }

    pub(crate) fn text(&self, column: usize) -> &'a str {
        if let (Column::Text(values), at) = self.cell(column) { values.value(at) } else { "" }
    }

    /// An integer, a date's days, or the microseconds of a timestamp or a time.
    pub(crate) fn int(&self, column: usize) -> i64 {
        match self.cell(column) {
            (Column::Wide(values), at) => values[at],
            (Column::Narrow(values), at) => values[at].into(),
            _ => 0,
        }
    }

    pub(crate) fn float(&self, column: usize) -> f64 {
        if let (Column::Float(values), at) = self.cell(column) { values[at] } else { 0.0 }
    }

    /// A decimal's digits, and how many of them follow the point.
    pub(crate) fn decimal(&self, column: usize) -> (i128, i32) {
        match (self.cell(column), self.arrays[column].data_type()) {
            ((Column::Decimal(values), at), DataType::Decimal128(_, scale)) => (values[at], (*scale).into()),
            _ => (0, 0),
        }
    }

    pub(crate) fn span(&self, column: usize) -> Span {
        if let (Column::Interval(values), at) = self.cell(column) { values[at].into() } else { Span::default() }
    }

    /// A timestamp, or a date at its midnight.
    pub(crate) fn moment(&self, column: usize) -> Result<NaiveDateTime> {
        match self.cell(column) {
            (Column::Narrow(values), at) => calendar::date_of(values[at].into()).map(NaiveDateTime::from),
            _ => calendar::moment_of(self.int(column)),
        }
    }

    /// A timestamp's microseconds, if they are [ordinary](calendar::ordinary). Sums of these need no calendar.
    pub(crate) fn micros(&self, column: usize) -> Option<i64> {
        if let (Column::Wide(values), at) = self.cell(column) { calendar::ordinary(values[at]) } else { None }
    }

    pub(crate) fn list(&self, column: usize) -> ArrayRef {
        let (array, at) = self.any(column);
        array.as_list::<i32>().value(at)
    }
}

/// What a kernel works out for one row.
pub(crate) trait Value: Sized {
    fn collect(values: Vec<Option<Self>>, result: &DataType) -> Result<ArrayRef>;
}

macro_rules! values {
    ($($value:ty: |$values:ident, $result:pat_param| $array:expr;)+) => {$(
        impl Value for $value {
            fn collect($values: Vec<Option<Self>>, $result: &DataType) -> Result<ArrayRef> {
                Ok(Arc::new($array))
            }
        }
    )+};
}

values! {
    bool: |values, _| BooleanArray::from(values);
    f64: |values, _| Float64Array::from(values);
    i64: |values, result| make_array(Int64Array::from(values).into_data().into_builder().data_type(result.clone()).build()?);
    i128: |values, result| Decimal128Array::from(values).with_data_type(result.clone());
    String: |values, _| arrow::compute::cast(&LargeStringArray::from(values), &DataType::Utf8)?;
    &str: |values, _| arrow::compute::cast(&LargeStringArray::from(values), &DataType::Utf8)?;
    Vec<u8>: |values, _| BinaryArray::from_iter(values);
    NaiveDate: |values, _| Date32Array::from_iter(values.iter().map(|date| date.map(|date| date.to_epoch_days())));
    NaiveDateTime: |values, result| {
        let micros = values.iter().map(|moment| moment.map(|moment| moment.and_utc().timestamp_micros()));
        TimestampMicrosecondArray::from_iter(micros).with_data_type(result.clone())
    };
    Span: |values, _| {
        let stored = values.into_iter().map(|span| span.map(IntervalMonthDayNano::try_from).transpose());
        stored.collect::<Result<IntervalMonthDayNanoArray>>()?
    };
}

/// A list's items.
impl<T: Value> Value for Vec<Option<T>> {
    fn collect(lists: Vec<Option<Self>>, result: &DataType) -> Result<ArrayRef> {
        let DataType::List(item) = result else { return datafusion::common::internal_err!("{result} is no list") };
        let nulls = NullBuffer::from_iter(lists.iter().map(Option::is_some));
        let lengths = || lists.iter().map(|list| list.as_ref().map_or(0, Vec::len));
        i32::try_from(lengths().sum::<usize>()).map_err(|_| crate::error::over_limit("the lists of one batch are too long"))?;
        let offsets = OffsetBuffer::from_lengths(lengths());
        let items = T::collect(lists.into_iter().flatten().flatten().collect(), item.data_type())?;
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, Some(nulls))?))
    }
}
