//! Parses text as values of a type. Nothing is rounded, truncated or turned to NULL, except that nanoseconds are dropped.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;

pub(crate) const DIGITS_OF_A_FLOAT: usize = 15;
pub(crate) const ISO_DATE: usize = "2000-01-01".len();

/// Parses text that is [in Arrow's syntax](respelt). The error is the first row that does not parse.
pub(crate) fn parse_respelt(text: &StringArray, data_type: &DataType) -> Result<ArrayRef, usize> {
    let parsed = cast(text, data_type).unwrap_or_else(|_| new_null_array(data_type, text.len()));
    if parsed.logical_null_count() == text.null_count() {
        return Ok(parsed);
    }
    Err((0..text.len()).find(|&row| text.is_valid(row) && (data_type.is_null() || parsed.is_null(row))).unwrap_or(0))
}

/// Rewrites text in the syntax that Arrow parses for a type. `None` if Arrow would lose a part of the value.
pub(crate) fn respelt<'a>(text: Cow<'a, str>, data_type: &DataType) -> Option<Cow<'a, str>> {
    let text = match data_type {
        _ if data_type.is_nested() || data_type.is_binary() || (data_type.is_numeric() && is_code(&text)) => return None,
        _ if data_type.is_integer() => without_zero_part(without_exponent(text)?),
        _ if data_type.is_decimal() => without_exponent(text)?,
        DataType::Date32 | DataType::Timestamp(..) if !is_iso(&text) => millpond_sql::iso_moment(&text).map_or(text, Cow::Owned),
        _ => text,
    };
    (!is_cut(&text, data_type)).then_some(text)
}

/// Whether digits are a code, which as a number would lose its leading zero, or the `+` of a telephone number.
pub(crate) fn is_code(text: &str) -> bool {
    const SHORTEST_PHONE: usize = 7;
    let digits = match text.as_bytes() {
        [b'0', rest @ ..] | [b'-' | b'+', b'0', rest @ ..] if !rest.is_empty() => rest,
        [b'+', rest @ ..] if rest.len() >= SHORTEST_PHONE => rest,
        _ => return false,
    };
    digits.iter().all(u8::is_ascii_digit)
}

/// Whether text has the shape of an ISO 8601 date, or of a timestamp with its seconds and any offset.
pub(crate) fn is_iso(text: &str) -> bool {
    match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => true,
        [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', _, _, rest @ ..] => !rest.contains(&b' '),
        _ => false,
    }
}

fn without_zero_part(number: Cow<'_, str>) -> Cow<'_, str> {
    match number.split_once('.') {
        Some((whole, part)) if !whole.is_empty() && part.bytes().all(|digit| digit == b'0') => whole.to_owned().into(),
        _ => number,
    }
}

/// Expands an exponent by way of a float. `None` if that might not be exact.
fn without_exponent(number: Cow<'_, str>) -> Option<Cow<'_, str>> {
    let Some((digits, exponent)) = number.split_once(['e', 'E']) else { return Some(number) };
    let is_exact = significant_digits(digits).len() <= DIGITS_OF_A_FLOAT && exponent.parse::<i8>().is_ok();
    number.parse::<f64>().ok().filter(|_| is_exact).map(|float| float.to_string().into())
}

/// A number's digits, without its exponent and the zeros around them.
pub(crate) fn significant_digits(number: &str) -> String {
    let digits = number.split(['e', 'E']).next().unwrap_or_default().matches(|c: char| c.is_ascii_digit());
    String::from_iter(digits).trim_matches('0').to_owned()
}

/// Whether parsing would silently drop a part of the value.
pub(crate) fn is_cut(text: &str, data_type: &DataType) -> bool {
    let time = || text.get(ISO_DATE..).unwrap_or_default();
    match data_type {
        DataType::Decimal128(_, scale) => {
            let places = text.split_once('.').map_or(0, |(_, part)| part.trim_end_matches('0').len());
            places > *scale as usize || !text.contains(|c: char| c.is_ascii_digit())
        }
        DataType::Float32 => overflows(text, text.parse::<f32>().is_ok_and(f32::is_infinite)),
        DataType::Float64 if text.len() > DIGITS_OF_A_FLOAT || text.contains(['e', 'E']) => {
            text.parse::<f64>().is_ok_and(|float| {
                let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
                overflows(text, float.is_infinite()) || (is_integer && text != float.to_string() && text != format!("{float:.0}"))
            })
        }
        DataType::Date32 if text.starts_with(['+', '-']) => text.contains(':'),
        DataType::Date32 => time().contains(|c| ('1'..='9').contains(&c)),
        DataType::Timestamp(_, None) => time().contains(|c: char| "+-".contains(c) || (c.is_alphabetic() && !"Tt".contains(c))),
        _ => false,
    }
}

fn overflows(text: &str, is_infinite: bool) -> bool {
    is_infinite && text.contains(|c: char| c.is_ascii_digit())
}

/// Whether parsing text as a float would change its significant digits.
pub(in crate::storage) fn is_rounded(text: &str, data_type: &DataType) -> bool {
    let differs = |printed: String| significant_digits(&printed) != significant_digits(text);
    match data_type {
        DataType::Float32 => {
            text.parse::<f32>().is_ok_and(|float| text.parse() != Ok(f64::from(float)) && differs(format!("{float:e}")))
        }
        DataType::Float64 if text.len() > DIGITS_OF_A_FLOAT => {
            text.parse::<f64>().is_ok_and(|float| text != format!("{float:.0}") && differs(format!("{float:e}")))
        }
        _ => false,
    }
}
