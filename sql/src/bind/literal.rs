//! Literals.

use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, Value};

use super::Binder;
use crate::calendar::{Span, Unit};
use crate::error::{excerpt, mistake, refuse};
use crate::syntax::UNKNOWN;
use crate::types::{INTERVAL, convert, decimal, quoted, unknown_parameter};

/// A BIGINT if it is whole and fits, and else a decimal.
pub(super) fn number(text: &str) -> Result<Expr> {
    let text = text.replace('_', "");
    text.parse::<i64>().map(lit).or_else(|_| decimal::literal(&text).map(lit))
}

impl Binder<'_> {
    pub(super) fn literal(&self, value: &Value) -> Result<Expr> {
        Ok(match value {
            Value::Number(text, _) => number(text)?,
            Value::Boolean(truth) => lit(*truth),
            Value::Null => lit(ScalarValue::Null),
            Value::HexStringLiteral(digits) => lit(ScalarValue::try_from_array(
                &convert(&ScalarValue::from(format!("\\x{digits}")).to_array()?, &arrow::datatypes::DataType::Binary)?,
                0,
            )?),
            Value::Placeholder(name) if let Some(number) = name.strip_prefix(UNKNOWN) => unknown_parameter(number),
            Value::Placeholder(name) => {
                let bound = name[1..].parse::<usize>().ok().and_then(|number| self.values.get(number.checked_sub(1)?));
                lit(bound.ok_or_else(|| mistake!("nothing is bound to {name}"))?.clone())
            }
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => lit(text),
            Value::NationalStringLiteral(text) | Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                lit(text)
            }
            other => refuse!("the literal {} is not supported", excerpt(other)),
        })
    }

    /// `INTERVAL '1 day'`, `INTERVAL '3' MONTH` or `INTERVAL (n) DAY`.
    pub(super) fn interval(&mut self, written: &ast::Interval) -> Result<Expr> {
        let unit = |field: &Option<ast::DateTimeField>| field.as_ref().map(|field| Unit::named(&field.to_string())).transpose();
        let (value, first) = (self.expr(&written.value)?, unit(&written.leading_field)?);
        let last = unit(&written.last_field)?.or(first);
        let span = match (quoted(&value), last) {
            (Some(text), None) => Span::read(text, Unit::Second)?,
            (Some(text), Some(Unit::Second)) if first == Some(Unit::Minute) => Span::read(&format!("0:{text}"), Unit::Second)?,
            (Some(text), Some(unit @ (Unit::Second | Unit::Week))) => Span::read(text, unit)?,
            (Some(text), Some(unit)) => unit.truncate(Span::read(text, unit)?)?,
            (None, None) => return self.typer.cast(value, &INTERVAL),
            (None, Some(unit)) => {
                let one = unit.span().ok_or_else(|| mistake!("{written} has no length"))?;
                return self.typer.arithmetic(
                    lit(ScalarValue::IntervalMonthDayNano(Some(one.try_into()?))),
                    Operator::Multiply,
                    value,
                );
            }
        };
        Ok(lit(ScalarValue::IntervalMonthDayNano(Some(span.try_into()?))))
    }
}
