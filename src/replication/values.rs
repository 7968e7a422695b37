//! PostgreSQL's types, and its text for their values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int16Array, Int32Array,
    Int64Array, IntervalMonthDayNanoArray, ListArray, StringArray, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use deadpool_postgres::tokio_postgres::types::Type;

use crate::storage::{Form, Scalar};
use crate::structs::PLACES;

/// For a `numeric` that declares no digits, or more than Delta has.
const ANY_NUMERIC: Scalar = Scalar::Decimal(38, PLACES);
/// Holds the 20 places that a division on the server gives.
const FINE_NUMERIC: Scalar = Scalar::Decimal(38, 20);

impl Form {
    pub(super) const TEXT: Self = Self { scalar: Scalar::Text, is_array: false };

    /// `type_id` is that of neither a domain nor an array.
    pub(super) fn of(type_id: u32, modifier: i32, is_array: bool) -> Self {
        let scalar = match Type::from_oid(type_id).unwrap_or(Type::TEXT) {
            Type::BOOL => Scalar::Boolean,
            Type::INT2 => Scalar::Int16,
            Type::INT4 => Scalar::Int32,
            Type::INT8 | Type::OID => Scalar::Int64,
            Type::FLOAT4 => Scalar::Float32,
            Type::FLOAT8 => Scalar::Float64,
            Type::NUMERIC => numeric(modifier),
            Type::DATE => Scalar::Date,
            Type::TIME => Scalar::Time,
            Type::TIMESTAMP => Scalar::Timestamp,
            Type::TIMESTAMPTZ => Scalar::Timestamptz,
            Type::INTERVAL => Scalar::Interval,
            Type::BYTEA => Scalar::Bytes,
            Type::BPCHAR => Scalar::Padded,
            _ => Scalar::Text,
        };
        Self { scalar, is_array }
    }

    pub(super) fn data_type(mut self) -> DataType {
        self.read(&[]).data_type().clone()
    }

    /// Reads some values. If one does not fit, the form first becomes one that holds them all, at worst text.
    pub(super) fn read(&mut self, values: &[Option<&str>]) -> ArrayRef {
        loop {
            if let Some(array) = if self.is_array { lists(self.scalar, values) } else { scalars(self.scalar, values) } {
                return array;
            }
            *self = match self.scalar {
                ANY_NUMERIC => Self { scalar: FINE_NUMERIC, ..*self },
                Scalar::Text => Self::TEXT,
                _ => Self { scalar: Scalar::Text, ..*self },
            };
        }
    }
}

/// The modifier holds the precision, and a scale of 11 bits that may be negative or exceed it.
fn numeric(modifier: i32) -> Scalar {
    let Some(packed) = modifier.checked_sub(4).filter(|packed| *packed >= 0) else { return ANY_NUMERIC };
    let (precision, scale) = (packed >> 16, ((packed & 0x7ff) ^ 1024) - 1024);
    match ((precision - scale.min(0)).max(scale), scale.max(0)) {
        (digits @ ..=38, scale) => Scalar::Decimal(digits as u8, scale as i8),
        (_, scale) => Scalar::Decimal(38, scale.min(PLACES.into()) as i8),
    }
}

/// `None` if a value does not fit.
fn scalars(scalar: Scalar, values: &[Option<&str>]) -> Option<ArrayRef> {
    fn each<'a, T, A: FromIterator<Option<T>>>(values: &[Option<&'a str>], read: impl Fn(&'a str) -> Option<T>) -> Option<A> {
        values.iter().map(|value| value.map_or(Some(None), |text| read(text).map(Some))).collect()
    }
    let moments = || each::<_, TimestampMicrosecondArray>(values, |text| Some(moment(text)?.and_utc().timestamp_micros()));
    Some(match scalar {
        Scalar::Boolean => Arc::new(each::<_, BooleanArray>(values, |text| Some(text == "t"))?),
        Scalar::Int16 => Arc::new(each::<i16, Int16Array>(values, |text| text.parse().ok())?),
        Scalar::Int32 => Arc::new(each::<i32, Int32Array>(values, |text| text.parse().ok())?),
        Scalar::Int64 => Arc::new(each::<i64, Int64Array>(values, |text| text.parse().ok())?),
        Scalar::Float32 => Arc::new(each::<f32, Float32Array>(values, |text| text.parse().ok())?),
        Scalar::Float64 => Arc::new(each::<f64, Float64Array>(values, |text| text.parse().ok())?),
        Scalar::Decimal(digits, places) => {
            let fitting = |text| scaled(text, places as usize).filter(|units| units.unsigned_abs() < 10u128.pow(digits.into()));
            Arc::new(each::<_, Decimal128Array>(values, fitting)?.with_precision_and_scale(digits, places).ok()?)
        }
        Scalar::Date => Arc::new(each::<_, Date32Array>(values, |text| Some(moment(text)?.date().to_epoch_days()))?),
        Scalar::Time => Arc::new(each::<_, Time64MicrosecondArray>(values, |text| {
            (text.parse::<NaiveTime>().ok()? - NaiveTime::MIN).num_microseconds()
        })?),
        Scalar::Timestamp => Arc::new(moments()?),
        Scalar::Timestamptz => Arc::new(moments()?.with_timezone("UTC")),
        Scalar::Interval => Arc::new(each::<_, IntervalMonthDayNanoArray>(values, interval)?),
        Scalar::Bytes => Arc::new(each::<_, BinaryArray>(values, |text| hex::decode(text.strip_prefix("\\x")?).ok())?),
        Scalar::Padded => Arc::new(each::<_, StringArray>(values, |text| Some(text.trim_end_matches(' ')))?),
        Scalar::Text => Arc::new(StringArray::from_iter(values)),
    })
}

/// A number times ten to the power of `places`, if that is whole.
fn scaled(text: &str, places: usize) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').map_or((text, ""), |(whole, fraction)| (whole, fraction.trim_end_matches('0')));
    format!("{whole}{fraction:0<places$}").parse().ok().filter(|_| fraction.len() <= places)
}

/// A date or a timestamp in UTC. The infinities become the first and the last moment that every Delta reader has.
fn moment(text: &str) -> Option<NaiveDateTime> {
    let text = match text {
        "infinity" => "9999-12-31 23:59:59.999999",
        "-infinity" => "0001-01-01",
        text => text,
    };
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let (date, time) = text.split_once(' ').unwrap_or((text, "00:00:00"));
    let mut parts = date.split('-').map(|part| part.parse::<u32>().ok());
    let year = i32::try_from(parts.next()??).ok()?;
    let date = NaiveDate::from_ymd_opt(if is_bc { 1 - year } else { year }, parts.next()??, parts.next()??)?;
    Some(date.and_time(time.strip_suffix("+00").unwrap_or(time).parse().ok()?))
}

/// As in `P1Y-2M3DT4H5M-6.5S`.
fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    let text = text.strip_prefix('P')?;
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let total = |text: &str, places, units: &[(char, i128)]| {
        let parts = text.split_inclusive(char::is_alphabetic);
        let of_unit = |&(unit, size): &(char, i128)| match parts.clone().find_map(|part| part.strip_suffix(unit)) {
            Some(count) => scaled(count, places)?.checked_mul(size),
            None => Some(0),
        };
        units.iter().map(of_unit).sum::<Option<i128>>()
    };
    let (months, days) = (total(date, 0, &[('Y', 12), ('M', 1)])?, total(date, 0, &[('D', 1)])?);
    let nanoseconds = total(time, 9, &[('H', 3600), ('M', 60), ('S', 1)])?;
    Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, nanoseconds.try_into().ok()?))
}

fn lists(scalar: Scalar, values: &[Option<&str>]) -> Option<ArrayRef> {
    let lists = values.iter().map(|value| value.map_or(Some(vec![]), items)).collect::<Option<Vec<_>>>()?;
    let items = scalars(scalar, &Vec::from_iter(lists.iter().flatten().map(Option::as_deref)))?;
    let (field, offsets) =
        (Field::new("element", items.data_type().clone(), true), OffsetBuffer::from_lengths(lists.iter().map(Vec::len)));
    Some(Arc::new(ListArray::try_new(field.into(), offsets, items, Some(values.iter().map(Option::is_some).collect())).ok()?))
}

/// `None` for an array that has more than one dimension, or does not start at 1.
fn items(text: &str) -> Option<Vec<Option<Cow<'_, str>>>> {
    let (mut rest, mut items) = (text.strip_prefix('{')?.strip_suffix('}').filter(|rest| !rest.starts_with('{'))?, Vec::new());
    while !rest.is_empty() {
        let after = if let Some(quoted) = rest.strip_prefix('"') {
            let (mut chars, mut item) = (quoted.chars(), String::new());
            while let Some(next) = Some(chars.next()?).filter(|next| *next != '"') {
                item.push(if next == '\\' { chars.next()? } else { next });
            }
            items.push(Some(item.into()));
            chars.as_str()
        } else {
            let (item, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            items.push((item != "NULL").then_some(item.into()));
            after
        };
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    Some(items)
}
