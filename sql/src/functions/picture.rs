//! A number as text, by a template such as `FM999,990.00`.

use arrow::datatypes::i256;
use datafusion::error::Result;

use crate::error::{excerpt, invalid};
use crate::types::decimal;

/// The number is its digits, and how many of them follow the point.
pub(super) fn format((digits, scale): (i128, i32), written: &str) -> Result<String> {
    let unsupported =
        || invalid!("a number's template takes 9, 0, a point, commas, FM, S, MI and symbols; '{}' has more", excerpt(written));
    let template = written.to_ascii_uppercase();
    let is_filled = !template.contains("FM");
    let template = template.replace("FM", "").replace("MI", "M").replace('D', ".").replace('G', ",");
    if template.contains(|c: char| c.is_ascii_alphabetic() && !"SM".contains(c)) {
        return Err(unsupported());
    }
    let (before, after) = template.split_once('.').unwrap_or((&template, ""));
    let count = |part: &str| part.matches(['9', '0']).count();
    let places = count(after);
    let rounded = decimal::shifted(i256::from_i128(digits), places.min(99) as i32 - scale).ok_or_else(unsupported)?;
    let shown = format!("{:0>1$}", rounded.wrapping_abs().to_string(), places.max(1));
    let (whole, fraction) = shown.split_at(shown.len() - places);
    let (is_negative, overflows) = (rounded.is_negative(), whole.len() > count(before));

    // A `9` before the first digit shows nothing, and nor does one after the last under `FM`.
    let first = before.find('0').map_or(0, |zero| count(&before[zero..])).max(whole.len());
    let last = after.rfind('0').map_or(0, |zero| count(&after[..=zero])).max(fraction.trim_end_matches('0').len());
    let all = format!("{whole:0>0$}{fraction}", count(before));
    let (mut text, mut at, mut has_begun) = (String::new(), 0, false);
    let pad = if is_filled { " " } else { "" };
    let mut sign = match template.find('S') {
        Some(place) if count(&template[..place]) == 0 => Some(if is_negative { "-" } else { "+" }),
        _ if template.contains(['S', 'M']) => None,
        _ => Some(if is_negative { "-" } else { pad }),
    };
    for symbol in template.chars() {
        let is_digit = matches!(symbol, '9' | '0');
        if symbol == '.' || (is_digit && (overflows || at + first >= count(before))) {
            has_begun = true;
            text.extend(sign.take());
        }
        match symbol {
            '9' | '0' | ',' if !has_begun => text.push_str(pad),
            _ if is_digit && overflows => text.push('#'),
            _ if is_digit && !is_filled && at >= count(before) + last => {}
            _ if is_digit => text.push_str(&all[at..=at]),
            'S' if at > 0 => text.push(if is_negative { '-' } else { '+' }),
            'S' => {}
            'M' => text.push_str(if is_negative { "-" } else { pad }),
            other => text.push(other),
        }
        at += usize::from(is_digit);
    }
    Ok(text)
}
