//! Decimals of up to 38 digits. Whatever has to be rounded is rounded half away from zero.

use arrow::array::Decimal128Array;
use arrow::datatypes::{DataType, i256};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};

use super::type_name;
use crate::error::{excerpt, invalid};

pub(crate) const DIGITS: u8 = 38;
/// The least and the most places that are kept of a result which has no end of them, as a third has.
pub(crate) const PLACES: [i32; 2] = [16, 20];

/// How many digits an integer or a decimal has before the point, and after it.
pub(crate) fn shape(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::*;
    match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((20, 0)),
        Decimal128(digits, scale) | Decimal256(digits, scale) => Some((i32::from(*digits) - i32::from(*scale), (*scale).into())),
        _ => None,
    }
}

/// The type with this many places, and as many of these digits before the point as there is room for.
pub(crate) fn holding(whole: i32, scale: i32) -> DataType {
    let scale = scale.clamp(0, DIGITS.into());
    DataType::Decimal128((whole.max(0) + scale).clamp(1, DIGITS.into()) as u8, scale as i8)
}

pub(crate) fn scale_of(data_type: &DataType) -> i32 {
    shape(data_type).map_or(0, |(_, scale)| scale)
}

pub(crate) fn overflow(data_type: &DataType) -> DataFusionError {
    crate::error::coded("22003", invalid!("overflow: a result does not fit {}", type_name(data_type)))
}

/// The digits, if a type has room for them.
pub(crate) fn fitted(digits: Option<i256>, data_type: &DataType) -> Result<i128> {
    let room = shape(data_type).map_or(0, |(whole, scale)| whole + scale).clamp(0, DIGITS.into());
    digits
        .and_then(i256::to_i128)
        .filter(|digits| digits.unsigned_abs() < 10u128.pow(room as u32))
        .ok_or_else(|| overflow(data_type))
}

pub(crate) fn divided(above: i256, below: i256) -> Option<i256> {
    let (quotient, rest) = (above.checked_div(below)?, above.checked_rem(below)?.wrapping_abs());
    let is_up = rest >= below.wrapping_abs() - rest;
    Some(if is_up { quotient + above.signum() * below.signum() } else { quotient })
}

pub(crate) fn power(places: i32) -> Option<i256> {
    i256::from(10).checked_pow(places.try_into().ok()?)
}

/// Digits with this many more places, or fewer.
pub(crate) fn shifted(digits: i256, places: i32) -> Option<i256> {
    match places {
        _ if digits == i256::ZERO => Some(digits),
        0.. => digits.checked_mul(power(places)?),
        _ => power(places.saturating_neg()).map_or(Some(i256::ZERO), |unit| divided(digits, unit)),
    }
}

/// The digits of a number such as `-1.50` or `2e-3`, and how many of them follow the point.
pub(crate) fn read(text: &str) -> Option<(i256, i32)> {
    const MOST_DIGITS: usize = 70;
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let unsigned = whole.strip_prefix(['+', '-']).unwrap_or(whole);
    if unsigned.len() + fraction.len() == 0 || !unsigned.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MOST_DIGITS.saturating_sub(unsigned.len()))];
    let add = |digits: i256, byte: u8| digits.checked_mul(10.into())?.checked_add(i32::from(byte - b'0').into());
    let digits = unsigned.bytes().chain(fraction.bytes()).try_fold(i256::ZERO, add)?;
    Some((
        if whole.starts_with('-') { -digits } else { digits },
        fraction.len() as i32 - i32::from(exponent.parse::<i16>().ok()?),
    ))
}

/// A number with just the digits that it is written with. One that no decimal holds is a float.
pub(crate) fn literal(text: &str) -> Result<ScalarValue> {
    let exact = read(text).and_then(|(digits, scale)| {
        let (digits, scale) = (shifted(digits, -scale.min(0))?.to_i128()?, scale.max(0));
        let len = (digits.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1).max(scale);
        (len <= DIGITS.into()).then_some(ScalarValue::Decimal128(Some(digits), len as u8, scale as i8))
    });
    exact.or_else(|| text.parse::<f64>().ok().map(Into::into)).ok_or_else(|| invalid!("'{}' is not a number", excerpt(text)))
}

/// The nearest float.
pub(crate) fn to_float((digits, scale): (i128, i32)) -> f64 {
    // Both are then floats exactly, and a division is rounded once.
    match digits.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        true => digits as i64 as f64 / 10u128.pow(scale as u32) as f64,
        false => format!("{digits}e{}", -scale).parse().unwrap_or(f64::NAN),
    }
}

/// Fails if a value has more than this many digits. Arrow's own check is several times slower where none has.
pub fn check_digits(values: &Decimal128Array, digits: u8) -> Result<(), ArrowError> {
    let bound = 10u128.saturating_pow(digits.into());
    if values.values().iter().all(|value| value.unsigned_abs() < bound) {
        Ok(())
    } else {
        values.validate_decimal_precision(digits)
    }
}
