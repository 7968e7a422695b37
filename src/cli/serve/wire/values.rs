//! Values between Arrow and the protocol.
//!
//! Text goes through SQL's own casts, which spell it as PostgreSQL does. A `NUMERIC` in binary goes by way of its text too: the
//! decimal type that arrow-pg and the drivers' crates encode has 28 digits, and ours have 38.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType, IntervalUnit,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use bytes::{Buf, BufMut, BytesMut};
use datafusion::common::ScalarValue;
use pgwire::api::Type;

use super::{refusal, unsupported};
use crate::{Result, cast};

/// PostgreSQL counts from 2000, and Arrow from 1970.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
const MOST_DIGITS: u8 = 38;

/// Each type that is not text here, with that of its arrays.
fn types() -> [(Type, Type, DataType); 14] {
    use DataType::*;
    [
        (Type::BOOL, Type::BOOL_ARRAY, Boolean),
        (Type::INT2, Type::INT2_ARRAY, Int16),
        (Type::INT4, Type::INT4_ARRAY, Int32),
        (Type::INT8, Type::INT8_ARRAY, Int64),
        (Type::OID, Type::OID_ARRAY, Int64),
        (Type::FLOAT4, Type::FLOAT4_ARRAY, Float32),
        (Type::FLOAT8, Type::FLOAT8_ARRAY, Float64),
        (Type::NUMERIC, Type::NUMERIC_ARRAY, Decimal128(MOST_DIGITS, 0)),
        (Type::BYTEA, Type::BYTEA_ARRAY, Binary),
        (Type::DATE, Type::DATE_ARRAY, Date32),
        (Type::TIME, Type::TIME_ARRAY, Time64(TimeUnit::Microsecond)),
        (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, Timestamp(TimeUnit::Microsecond, None)),
        (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
        (Type::INTERVAL, Type::INTERVAL_ARRAY, Interval(IntervalUnit::MonthDayNano)),
    ]
}

/// The one number in which PostgreSQL holds the size of a `numeric(digits, places)`.
pub(in crate::cli::serve) fn numeric_modifier(digits: i32, places: i32) -> i32 {
    (digits << 16) + places + 4
}

/// A struct, a map and a list of lists are text.
pub(in crate::cli::serve) fn pg_type(data_type: &DataType) -> Type {
    match data_type {
        DataType::List(item) if !item.data_type().is_nested() => {
            arrow_pg::datatypes::into_pg_type(data_type).unwrap_or(Type::TEXT)
        }
        _ if data_type.is_nested() || data_type.is_null() => Type::TEXT,
        _ => arrow_pg::datatypes::into_pg_type(data_type).unwrap_or(Type::TEXT),
    }
}

fn is_array(own: &Type) -> bool {
    own.name().starts_with('_')
}

fn arrow_type(own: &Type) -> DataType {
    let item = types().into_iter().find(|(one, many, _)| own == one || own == many).map_or(DataType::Utf8, |(.., item)| item);
    if is_array(own) { DataType::new_list(item, true) } else { item }
}

/// As [`arrow_type`], with a number of any size as its text.
pub(super) fn carrier(own: &Type) -> DataType {
    match *own {
        Type::NUMERIC => DataType::Utf8,
        Type::NUMERIC_ARRAY => DataType::new_list(DataType::Utf8, true),
        _ => arrow_type(own),
    }
}

/// A NULL of a type. Text has none, since like a quoted literal it takes that of whatever it meets.
pub(super) fn null_of(own: Option<&Type>) -> ScalarValue {
    let data_type = own.map(arrow_type).filter(|own| *own != DataType::Utf8);
    data_type.and_then(|own| ScalarValue::try_from(own).ok()).unwrap_or(ScalarValue::Null)
}

/// A column as text, or in the type from which [`put_value`] writes it in binary.
pub(super) fn as_sent(values: &ArrayRef, is_binary: bool) -> Result<ArrayRef> {
    match values.as_boolean_opt() {
        _ if is_binary => cast(values, &carrier(&pg_type(values.data_type()))),
        Some(truths) => Ok(Arc::new(StringArray::from_iter(truths.iter().map(|truth| Some(if truth? { "t" } else { "f" }))))),
        None => cast(values, &DataType::Utf8),
    }
}

/// Writes a value after its length. `own` is the type that the column had before [`as_sent`].
pub(super) fn put_value(values: &ArrayRef, own: &DataType, row: usize, out: &mut BytesMut) -> Result<()> {
    let (start, too_far) = (out.len() + 4, || refusal("22008", "a date is too far off for the protocol"));
    out.put_i32(-1);
    match values.data_type() {
        _ if values.is_null(row) => return Ok(()),
        DataType::Utf8 if own.is_numeric() && pg_type(own) == Type::NUMERIC => {
            put_numeric(values.as_string::<i32>().value(row), out)
        }
        DataType::Utf8 => out.put_slice(values.as_string::<i32>().value(row).as_bytes()),
        DataType::Binary => out.put_slice(values.as_binary::<i32>().value(row)),
        DataType::Boolean => out.put_u8(values.as_boolean().value(row).into()),
        DataType::Int16 => out.put_i16(values.as_primitive::<Int16Type>().value(row)),
        DataType::Int32 => out.put_i32(values.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => out.put_i64(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => out.put_f32(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => out.put_f64(values.as_primitive::<Float64Type>().value(row)),
        DataType::Date32 => {
            out.put_i32(values.as_primitive::<Date32Type>().value(row).checked_sub(EPOCH_DAYS).ok_or_else(too_far)?)
        }
        DataType::Time64(TimeUnit::Microsecond) => out.put_i64(values.as_primitive::<Time64MicrosecondType>().value(row)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => out
            .put_i64(values.as_primitive::<TimestampMicrosecondType>().value(row).checked_sub(EPOCH_MICROS).ok_or_else(too_far)?),
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let span = values.as_primitive::<IntervalMonthDayNanoType>().value(row);
            out.put_i64(span.nanoseconds / 1000);
            out.put_i32(span.days);
            out.put_i32(span.months);
        }
        DataType::List(_) if let DataType::List(item) = own => {
            let items = values.as_list::<i32>().value(row);
            // Its dimensions, whether it has a NULL and the items' type, and then the length and the first index of each dimension.
            let header = [(!items.is_empty()).into(), (items.null_count() > 0).into(), pg_type(item.data_type()).oid()];
            header
                .into_iter()
                .chain([items.len() as u32, 1].into_iter().filter(|_| !items.is_empty()))
                .for_each(|own| out.put_u32(own));
            (0..items.len()).try_for_each(|at| put_value(&items, item.data_type(), at, out))?;
        }
        other => return Err(unsupported(format!("{other} cannot be sent in binary"))),
    }
    let length = i32::try_from(out.len() - start).map_err(|_| refusal("54000", "a value is too large for the protocol"))?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// A `NUMERIC` is digits to the base 10,000, after their count, the power of the first, the sign, and the number of places.
fn put_numeric(text: &str, out: &mut BytesMut) {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| four.iter().fold(0, |digit, byte| digit * 10 + i16::from(byte & 0xf));
    let all = Vec::from_iter(padded.as_bytes().chunks(4).map(digit));
    let (first, last) = (all.iter().position(|digit| *digit != 0), all.iter().rposition(|digit| *digit != 0));
    let digits = first.zip(last).map_or(&[][..], |(first, last)| &all[first..=last]);
    let weight = first.map_or(0, |first| (before / 4) as i16 - 1 - first as i16);
    let header = [digits.len() as i16, weight, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    header.iter().chain(digits).for_each(|number| out.put_i16(*number));
}

fn numeric(bytes: &mut &[u8]) -> Option<String> {
    let [count, weight, sign, places] = [(); 4].map(|()| bytes.try_get_i16().ok());
    let digits = (0..count?).map(|_| bytes.try_get_u16().ok().filter(|digit| *digit < 10_000)).collect::<Option<Vec<_>>>()?;
    let sign = [(0, ""), (0x4000, "-")].into_iter().find(|(own, _)| Some(*own) == sign).map(|(_, sign)| sign);
    let (Some(sign), weight, places) = (sign, i32::from(weight?), usize::try_from(places?).ok()?) else {
        return Some("NaN".into());
    };
    // A few bytes can stand for a great many zeros. No decimal has room for more digits than these, or is rounded by them.
    let (weight, places) = (Some(weight).filter(|weight| *weight <= 10)?, places.min(usize::from(MOST_DIGITS) + 2));
    let digit = |power: i32| format!("{:04}", usize::try_from(weight - power).ok().and_then(|at| digits.get(at)).unwrap_or(&0));
    let whole = String::from_iter((0..=weight).rev().map(digit));
    let fraction = String::from_iter((1..=places.div_ceil(4) as i32).map(|power| digit(-power)));
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    Some(format!("{sign}{whole}{}{}", if places > 0 { "." } else { "" }, &fraction[..places]))
}

/// A value in binary, in its type's [`carrier`].
pub(super) fn from_binary(own: &Type, mut bytes: &[u8]) -> Result<ScalarValue> {
    let value = read(own, &mut bytes).filter(|_| bytes.is_empty());
    value.ok_or_else(|| refusal("22P03", format!("its bytes are no {own} that can be stored")))
}

fn read(own: &Type, bytes: &mut &[u8]) -> Option<ScalarValue> {
    let moment = |bytes: &mut &[u8]| bytes.try_get_i64().ok().filter(|own| *own != i64::MIN)?.checked_add(EPOCH_MICROS);
    Some(match *own {
        Type::BOOL => (bytes.try_get_u8().ok()? != 0).into(),
        Type::INT2 => bytes.try_get_i16().ok()?.into(),
        Type::INT4 => bytes.try_get_i32().ok()?.into(),
        Type::INT8 => bytes.try_get_i64().ok()?.into(),
        Type::OID => i64::from(bytes.try_get_u32().ok()?).into(),
        Type::FLOAT4 => bytes.try_get_f32().ok()?.into(),
        Type::FLOAT8 => bytes.try_get_f64().ok()?.into(),
        Type::NUMERIC => numeric(bytes)?.into(),
        Type::BYTEA => ScalarValue::Binary(Some(std::mem::take(bytes).to_vec())),
        Type::DATE => {
            ScalarValue::Date32(Some(bytes.try_get_i32().ok().filter(|own| *own != i32::MIN)?.checked_add(EPOCH_DAYS)?))
        }
        Type::TIME => {
            ScalarValue::Time64Microsecond(Some(bytes.try_get_i64().ok().filter(|own| (0..86_400_000_000).contains(own))?))
        }
        Type::TIMESTAMP => ScalarValue::TimestampMicrosecond(Some(moment(bytes)?), None),
        Type::TIMESTAMPTZ => ScalarValue::TimestampMicrosecond(Some(moment(bytes)?), Some("UTC".into())),
        Type::INTERVAL => {
            let (nanos, days) = (bytes.try_get_i64().ok()?.checked_mul(1000)?, bytes.try_get_i32().ok()?);
            ScalarValue::new_interval_mdn(bytes.try_get_i32().ok()?, days, nanos)
        }
        Type::UUID => uuid::Uuid::from_slice(std::mem::take(bytes)).ok()?.to_string().into(),
        // Its first byte is a version.
        Type::JSONB => bytes.try_get_u8().ok().and_then(|_| read(&Type::TEXT, bytes))?,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::CHAR | Type::JSON => {
            str::from_utf8(std::mem::take(bytes)).ok()?.into()
        }
        _ if is_array(own) => {
            let [dimensions, _, item] = [(); 3].map(|()| bytes.try_get_u32().ok());
            let (item, mut items) = (Type::from_oid(item?).filter(|item| own.name().get(1..) == Some(item.name()))?, Vec::new());
            let length = match dimensions? {
                0 => 0,
                1 => bytes.try_get_u64().ok()? >> 32,
                _ => return None,
            };
            for _ in 0..length {
                items.push(match usize::try_from(bytes.try_get_i32().ok()?) {
                    Ok(length) => from_binary(&item, bytes.split_off(..length)?).ok()?,
                    Err(_) => ScalarValue::try_from(carrier(&item)).ok()?,
                });
            }
            ScalarValue::List(ScalarValue::new_list_nullable(&items, &carrier(&item)))
        }
        _ => return None,
    })
}

/// The smallest decimal type that has all the digits of some numbers.
fn decimal_for(numbers: &ArrayRef) -> DataType {
    let (mut before, mut after) = (1, 0);
    for text in numbers.as_string::<i32>().iter().flatten() {
        let (digits, power) = text.split_once(['e', 'E']).map_or((text, 0), |(own, power)| (own, power.parse().unwrap_or(0i16)));
        let (whole, fraction) = digits.trim().trim_start_matches(['-', '+', '0']).split_once('.').unwrap_or((digits, ""));
        before = before.max(whole.len() as i64 + i64::from(power));
        after = after.max(fraction.len() as i64 - i64::from(power));
    }
    let most = i64::from(MOST_DIGITS);
    DataType::Decimal128((before + after).min(most) as u8, after.min(most - before).max(0) as i8)
}

pub(super) fn parameter(own: Option<&Type>, bytes: Option<&[u8]>, is_binary: bool) -> Result<ScalarValue> {
    let (Some(bytes), is_typed) = (bytes, own.is_some()) else { return Ok(null_of(own)) };
    let own = own.unwrap_or(&Type::TEXT);
    let value = match is_binary && is_typed {
        true => from_binary(own, bytes)?.to_array()?,
        false => {
            let text = str::from_utf8(bytes).map_err(|_| refusal("22021", "it is not UTF-8"))?;
            cast(&ScalarValue::from(text).to_array()?, &carrier(own))?
        }
    };
    let value = match *own {
        Type::NUMERIC => cast(&value, &decimal_for(&value))?,
        Type::NUMERIC_ARRAY => cast(&value, &DataType::new_list(decimal_for(value.as_list::<i32>().values()), true))?,
        _ => value,
    };
    Ok(ScalarValue::try_from_array(&value, 0)?)
}
