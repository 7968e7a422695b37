//! `--param`, whose text is read as JSON to give the value a type.

use datafusion::common::ScalarValue;
use serde_json::Value;

use super::print::mistake;
use crate::{Result, Statement};

pub(super) fn bind<T>(statement: Statement<T>, parameters: &[String]) -> Result<Statement<T>> {
    parameters.iter().try_fold(statement, |statement, text| {
        Ok(match serde_json::from_str(text) {
            Ok(Value::Array(items)) => statement.bind_list(items.iter().map(scalar).collect::<Result<Vec<_>>>()?),
            Ok(Value::Object(object)) => match object.get("identifier").filter(|_| object.len() == 1) {
                Some(Value::String(name)) => statement.bind_identifier(name),
                Some(Value::Array(names)) if names.iter().all(Value::is_string) => {
                    statement.bind_identifiers(names.iter().filter_map(Value::as_str))
                }
                _ => statement.bind(text.as_str()),
            },
            // A number that JSON would respell stays text: 1.10 may be a version, and as text it still fits a decimal exactly.
            Ok(Value::Number(number)) if number.to_string() != *text => statement.bind(text.as_str()),
            Ok(value) => statement.bind(scalar(&value)?),
            Err(_) => statement.bind(text.as_str()),
        })
    })
}

fn scalar(value: &Value) -> Result<ScalarValue> {
    Ok(match value {
        Value::Null => ScalarValue::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) if number.is_f64() => number.as_f64().into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_u64().into(), ScalarValue::from),
        Value::String(text) => text.as_str().into(),
        Value::Array(_) | Value::Object(_) => {
            return Err(mistake("a list in --param holds only numbers, text, booleans and null"));
        }
    })
}
