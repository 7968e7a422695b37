//! Reading JSON, which is held as text.
//!
//! A part of plain text comes without spaces and with its numbers respelt, as in DuckDB. After a cast to `JSON` it keeps its
//! spelling, as in PostgreSQL.
//!
//! `datafusion-functions-json` is not used: it gives NULL for text that is not JSON, where SQL gives an error.

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, *};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use serde_json::value::RawValue;

use super::Call;
use crate::error::{excerpt, invalid};
use crate::kernel::{Args, Kernel, Row, Run, Value};
use crate::types::{list_of, quoted};

const AS_WRITTEN: &str = "json_part";

fn parsed(text: &str) -> Result<&RawValue> {
    serde_json::from_str(text).map_err(|_| invalid!("'{}' is not JSON", excerpt(text)))
}

/// The text, which has to be JSON.
pub(crate) fn valid_json(text: Expr, is_forgiving: bool) -> Expr {
    match is_forgiving {
        true => {
            Kernel::total("try as JSON", Utf8, |args| args.map_some(&mut |row| Ok(parsed(row.text(0)).ok().map(|_| row.text(0)))))
        }
        false => Kernel::new("as JSON", Utf8, |args| args.map(|row| parsed(row.text(0)).map(|_| row.text(0)))),
    }
    .call(vec![text])
}

fn members(object: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object.get()).ok()
}

fn items(array: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(array.get()).ok()
}

/// A string without its quotes, and anything else as it is.
fn text_of(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}

/// A value without spaces, and with each string and number in its shortest spelling.
fn compact(value: &RawValue) -> String {
    let (mut text, mut rest) = (String::new(), value.get());
    while let Some(first) = rest.chars().next() {
        let len = match first {
            '"' => serde_json::Deserializer::from_str(rest)
                .into_iter::<&RawValue>()
                .next()
                .and_then(Result::ok)
                .map_or(1, |own| own.get().len()),
            '-' | '0'..='9' => rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(len);
        let is_respelt = if first == '"' { token.contains('\\') } else { token.len() > 1 && token.contains(['.', 'e', 'E']) };
        match is_respelt.then(|| serde_json::from_str::<serde_json::Value>(token).ok()).flatten() {
            Some(own) => text.push_str(&own.to_string()),
            None => text.push_str(token.trim()),
        }
    }
    text
}

fn compact_text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(compact(value)))
}

/// One step of a path: a key for an object, a place for an array, or both.
struct Step<'a>(Option<Cow<'a, str>>, Option<i64>);

impl<'a> Step<'a> {
    fn either(key: impl Into<Cow<'a, str>>) -> Self {
        let key = key.into();
        let place = key.parse().ok();
        Self(Some(key), place)
    }

    /// A negative place is from the end.
    fn from<'j>(&self, value: &'j RawValue) -> Option<&'j RawValue> {
        if value.get().starts_with('{') {
            return members(value)?.get(&**self.0.as_ref()?).copied();
        }
        let (place, items) = (self.1?, items(value)?);
        items.get(usize::try_from(if place < 0 { place + items.len() as i64 } else { place }).ok()?).copied()
    }
}

/// The steps of `$.a."b c"[0]` or `/a/0`. Any other text is one key.
fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    if let Some(pointer) = path.strip_prefix('/') {
        return Some(pointer.split('/').map(|key| Step::either(key.replace("~1", "/").replace("~0", "~"))).collect());
    }
    let key = |key| Step(Some(Cow::Borrowed(key)), None);
    let Some(mut rest) = path.strip_prefix('$') else { return Some(vec![key(path)]) };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix(".\"") {
            quoted.split_once('"').map(|(own, rest)| (key(own), rest))?
        } else if let Some(bare) = rest.strip_prefix('.') {
            let (own, rest) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
            (Some(own).filter(|own| !own.is_empty() && !own.starts_with('*')).map(key)?, rest)
        } else {
            let (place, rest) = rest.strip_prefix('[')?.split_once(']')?;
            (Step(None, Some(place.trim_start_matches('#').parse().ok()?)), rest)
        };
        steps.push(step);
    }
    Some(steps)
}

/// The part of the first argument that the second leads to: a path, a place, or a list of keys.
fn found<'a>(row: Row<'a, '_>) -> Result<Option<&'a RawValue>> {
    let whole = parsed(row.text(0))?;
    let follow = |steps: Vec<Step>| steps.iter().try_fold(whole, |value, step| step.from(value));
    Ok(match (row.len() > 1).then(|| row.any(1).0.data_type()) {
        None => Some(whole),
        Some(Int64) => Step(None, Some(row.int(1))).from(whole),
        Some(Utf8) => follow(steps(row.text(1)).ok_or_else(|| unsound(row.text(1)))?),
        Some(_) => row.list(1).as_string::<i32>().iter().map(|key| key.map(Step::either)).collect::<Option<_>>().and_then(follow),
    })
}

/// The parts that a path with `[*]` or `.*` leads to.
fn all_found<'a>(row: Row<'a, '_>) -> Result<Vec<&'a RawValue>> {
    let (path, mut parts) = (row.text(1).replace("[*]", "\0").replace(".*", "\0"), vec![parsed(row.text(0))?]);
    for (at, piece) in path.split('\0').enumerate() {
        let piece = if at == 0 { piece.to_owned() } else { format!("${piece}") };
        let steps = steps(&piece).ok_or_else(|| unsound(row.text(1)))?;
        let within = |value| {
            if at == 0 {
                vec![value]
            } else {
                items(value).unwrap_or_else(|| in_order(value).into_iter().map(|(_, own)| own).collect())
            }
        };
        parts = parts
            .into_iter()
            .flat_map(within)
            .filter_map(|value| steps.iter().try_fold(value, |value, step| step.from(value)))
            .collect();
    }
    Ok(parts)
}

fn unsound(path: &str) -> datafusion::error::DataFusionError {
    invalid!("the JSON path {} is not one of keys and places, such as $.a[0]", excerpt(path))
}

/// Each value is a slice of the object's text, so their addresses give their order there.
fn in_order(object: &RawValue) -> Vec<(String, &RawValue)> {
    let mut members = Vec::from_iter(members(object).unwrap_or_default());
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    members
}

fn of_found<'a, T: Value>(args: &'a Args, each: impl Fn(&'a RawValue) -> Result<Option<T>>) -> Result<ArrayRef> {
    args.map_some(&mut |row| found(row)?.map_or(Ok(None), &each))
}

fn all_items(array: &RawValue) -> Result<Vec<&RawValue>> {
    items(array).ok_or_else(|| invalid!("'{}' is not a JSON array", excerpt(array.get())))
}

pub(super) fn call(call: &Call) -> Result<Option<Expr>> {
    let arguments = || match &call.types[..] {
        [Utf8 | Null, path] if path.is_integer() => call.all_taken(&[Utf8, Int64]),
        [Utf8 | Null, List(_)] if call.name.contains("path") => call.all_taken(&[Utf8, list_of(Utf8)]),
        [Utf8 | Null] | [Utf8 | Null, Utf8 | Null] => call.all_taken(&[Utf8]),
        _ => Err(call.misfit()),
    };
    let at_path = |gives: DataType, run: Run| arguments().map(|args| Kernel::new(call.name, gives, run).call(args));
    let path = call.args.get(1).and_then(quoted).filter(|path| path.starts_with('$'));
    let has_many = path.is_some_and(|path| path.contains("[*]") || path.contains(".*"));
    let is_cast = path.is_none()
        && matches!(call.args.first(), Some(Expr::ScalarFunction(own)) if [AS_WRITTEN, "as JSON"].contains(&own.name()));
    let name = call.name.replacen("jsonb_", "json_", 1);
    Ok(Some(match (name.as_str(), call.args.len()) {
        ("json_extract_path" | "json_extract_path_text", 2..) if !call.types[1].is_list() && path.is_none() => {
            call.other(&name, vec![call.arg(0), call.other("make_array", call.all_taken(&[Utf8])?.split_off(1))?])?
        }
        ("json_extract" | "json_extract_path", 2) if is_cast => {
            Kernel::new(AS_WRITTEN, Utf8, |args| of_found(args, |value| Ok(Some(value.get())))).call(arguments()?)
        }
        ("json_extract_string" | "json_extract_path_text", 2) if is_cast => {
            Kernel::new("json_text", Utf8, |args| of_found(args, |value| Ok(text_of(value)))).call(arguments()?)
        }
        ("json_extract", 2) if has_many => Kernel::new("json_parts", list_of(Utf8), |args| {
            args.map(|row| Ok(Vec::from_iter(all_found(row)?.into_iter().map(|part| Some(compact(part))))))
        })
        .call(arguments()?),
        ("json_extract_string", 2) if has_many => Kernel::new("json_texts", list_of(Utf8), |args| {
            args.map(|row| Ok(Vec::from_iter(all_found(row)?.into_iter().map(compact_text))))
        })
        .call(arguments()?),
        ("json_extract" | "json_extract_path", 2) => at_path(Utf8, |args| of_found(args, |value| Ok(Some(compact(value)))))?,
        ("json_extract_string" | "json_extract_path_text", 2) => {
            at_path(Utf8, |args| of_found(args, |value| Ok(compact_text(value))))?
        }
        ("json_value", 2) => {
            at_path(Utf8, |args| of_found(args, |value| Ok(Some(value.get()).filter(|json| !json.starts_with(['{', '[', 'n'])))))?
        }
        ("json_exists", 2) => at_path(Boolean, |args| args.map(|row| Ok(found(row)?.is_some())))?,
        ("json_valid", 1) => call.total(&[Utf8], Boolean, |args| args.map(|row| Ok(parsed(row.text(0)).is_ok())))?,
        ("json", 1) => at_path(Utf8, |args| of_found(args, |value| Ok(Some(compact(value)))))?,
        ("json_keys", 1 | 2) => at_path(list_of(Utf8), |args| {
            of_found(args, |value| Ok(Some(Vec::from_iter(in_order(value).into_iter().map(|(key, _)| Some(key))))))
        })?,
        ("json_array_elements", 1) => at_path(list_of(Utf8), |args| {
            of_found(args, |value| Ok(Some(Vec::from_iter(all_items(value)?.into_iter().map(|item| Some(item.get()))))))
        })?,
        ("json_array_elements_text", 1) => at_path(list_of(Utf8), |args| {
            of_found(args, |value| Ok(Some(Vec::from_iter(all_items(value)?.into_iter().map(text_of)))))
        })?,
        ("json_array_length", 1 | 2) => {
            at_path(Int64, |args| of_found(args, |value| Ok(Some(items(value).map_or(0, |items| items.len() as i64)))))?
        }
        ("json_typeof", 1) => at_path(Utf8, |args| of_found(args, |value| Ok(Some(kind(value.get())[0]))))?,
        ("json_type", 1 | 2) => at_path(Utf8, |args| of_found(args, |value| Ok(Some(kind(value.get())[1]))))?,
        _ => return Ok(None),
    }))
}

/// As PostgreSQL names it, and as DuckDB does.
fn kind(json: &str) -> [&'static str; 2] {
    match json.chars().next() {
        Some('{') => ["object", "OBJECT"],
        Some('[') => ["array", "ARRAY"],
        Some('"') => ["string", "VARCHAR"],
        Some('t' | 'f') => ["boolean", "BOOLEAN"],
        Some('n') => ["null", "NULL"],
        _ if json.parse::<u64>().is_ok() => ["number", "UBIGINT"],
        _ if json.parse::<i64>().is_ok() => ["number", "BIGINT"],
        _ => ["number", "DOUBLE"],
    }
}
