//! Casts, as expressions.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast, lit, try_cast};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, CharacterLength, ExactNumberInfo, TimezoneInfo};

use super::convert::{can_convert, converted, is_arrows};
use super::{INTERVAL, TIME, TIMESTAMP, Typer, decimal, list_of, null, quoted, type_name};
use crate::error::{excerpt, invalid, refuse};
use crate::kernel::Kernel;

impl Typer<'_> {
    /// A cast with Arrow's meaning.
    pub(crate) fn arrow_cast(&self, expr: Expr, to: &DataType) -> Expr {
        match expr.as_literal().map(|value| value.cast_to(to)) {
            Some(Ok(value)) => lit(value),
            _ => cast(expr, to.clone()),
        }
    }

    pub(crate) fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        self.cast_or_null(expr, to, false)
    }

    /// With `is_forgiving` it is a `TRY_CAST`.
    pub(crate) fn cast_or_null(&self, expr: Expr, to: &DataType, is_forgiving: bool) -> Result<Expr> {
        super::inference::note_cast(self.session, &expr, to);
        // Only a count is unsigned, and a lookup has to see the one cast that makes it a BIGINT.
        let (expr, from) = match self.type_of(&expr)? {
            own if own == *to || (own.is_integer() && to.is_integer()) => (expr, own),
            _ => self.plain(expr)?,
        };
        if from == *to {
            return Ok(expr);
        } else if !can_convert(&from, to) {
            refuse!("{} cannot be cast to {}", type_name(&from), type_name(to));
        } else if expr.as_literal().is_some_and(ScalarValue::is_null) {
            return null(to);
        }
        match expr.as_literal().map(|value| converted(&value.to_array()?, to, is_forgiving)) {
            Some(Ok(value)) => return Ok(lit(ScalarValue::try_from_array(&value, 0)?)),
            Some(Err(error)) if from == Utf8 => return Err(error),
            _ => {}
        }
        let (name, to) = (format!("as {}", type_name(to)), to.clone());
        Ok(match (is_arrows(&from, &to), is_forgiving) {
            (true, false) => cast(expr, to),
            (true, true) => try_cast(expr, to),
            (false, true) => {
                Kernel::total(format!("try {name}"), to, |args| converted(&args.arrays[0], args.result, true)).call(vec![expr])
            }
            (false, false) => {
                let is_total = to == Utf8 || (to.is_floating() && from.is_numeric()) || (to.is_temporal() && from.is_temporal());
                let kernel = if is_total { Kernel::total } else { Kernel::new };
                kernel(name, to, |args| converted(&args.arrays[0], args.result, false)).call(vec![expr])
            }
        })
    }

    /// A cast to a type as SQL spells it, with whatever the spelling asks for beyond the type.
    pub(crate) fn cast_as_written(&self, expr: Expr, to: &ast::DataType, is_forgiving: bool) -> Result<Expr> {
        use ast::DataType as Sql;
        let (expr, from) = self.plain(expr)?;
        let data_type = match (to, quoted(&expr).map(|text| decimal::literal(text.trim()))) {
            // With no scale given, a number keeps the digits that it has.
            (Sql::Numeric(ExactNumberInfo::None) | Sql::Decimal(ExactNumberInfo::None), literal) => match literal {
                Some(Ok(value @ ScalarValue::Decimal128(..))) => return Ok(lit(value)),
                _ => decimal::shape(&from)
                    .map_or(self.data_type(to)?, |(_, scale)| decimal::holding(decimal::DIGITS.into(), scale)),
            },
            _ => self.data_type(to)?,
        };
        let value = self.cast_or_null(expr, &data_type, is_forgiving)?;
        match to {
            Sql::Varchar(Some(length))
            | Sql::CharacterVarying(Some(length))
            | Sql::Char(Some(length))
            | Sql::Character(Some(length)) => {
                let CharacterLength::IntegerLength { length, .. } = length else { return Ok(value) };
                self.call("left", vec![value, lit(i64::try_from(*length).unwrap_or(i64::MAX))])
            }
            Sql::Timestamp(Some(places @ 0..6), _) | Sql::Time(Some(places @ 0..6), _) => {
                let rounded = Kernel::total("round_seconds", data_type, |args| {
                    args.map(|row| Ok(row.int(0).saturating_add(row.int(1) / 2).div_euclid(row.int(1)) * row.int(1)))
                });
                Ok(rounded.call(vec![value, lit(10i64.pow(6 - *places as u32))]))
            }
            Sql::JSON | Sql::JSONB => Ok(crate::functions::valid_json(value, is_forgiving)),
            Sql::Uuid if !is_forgiving => {
                Ok(Kernel::new("as UUID", Utf8, |args| args.map(|row| uuid(row.text(0)))).call(vec![value]))
            }
            Sql::Uuid => {
                Ok(Kernel::total("try as UUID", Utf8, |args| args.map_some(&mut |row| Ok(uuid(row.text(0)).ok())))
                    .call(vec![value]))
            }
            _ => Ok(value),
        }
    }

    pub(crate) fn data_type(&self, written: &ast::DataType) -> Result<DataType> {
        use ast::DataType as Sql;
        Ok(match written {
            Sql::Boolean | Sql::Bool => Boolean,
            Sql::TinyInt(_) => Int8,
            Sql::SmallInt(_) | Sql::Int2(_) | Sql::Int16 => Int16,
            Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) | Sql::Int32 => Int32,
            Sql::BigInt(_) | Sql::Int8(_) | Sql::Int64 => Int64,
            Sql::HugeInt => Decimal128(decimal::DIGITS, 0),
            Sql::TinyIntUnsigned(_) | Sql::UTinyInt => UInt8,
            Sql::SmallIntUnsigned(_) | Sql::Int2Unsigned(_) | Sql::USmallInt => UInt16,
            Sql::IntUnsigned(_) | Sql::IntegerUnsigned(_) | Sql::Int4Unsigned(_) => UInt32,
            Sql::BigIntUnsigned(_) | Sql::Int8Unsigned(_) | Sql::UBigInt => UInt64,
            Sql::Real | Sql::Float4 | Sql::Float(ExactNumberInfo::Precision(..=24)) => Float32,
            Sql::Float(_) | Sql::Double(_) | Sql::DoublePrecision | Sql::Float8 | Sql::Float64 => Float64,
            Sql::Numeric(size) | Sql::Decimal(size) | Sql::Dec(size) => match *size {
                ExactNumberInfo::None => Decimal128(decimal::DIGITS, decimal::PLACES[0] as i8),
                ExactNumberInfo::Precision(digits @ 1..=38) => Decimal128(digits as u8, 0),
                ExactNumberInfo::PrecisionAndScale(digits @ 1..=38, scale @ 0..) if scale as u64 <= digits => {
                    Decimal128(digits as u8, scale as i8)
                }
                _ => refuse!("a decimal has 1 to 38 digits, and a scale no larger than that; {written} does not"),
            },
            Sql::Varchar(_) | Sql::CharacterVarying(_) | Sql::Char(_) | Sql::Character(_) | Sql::Nvarchar(_) => Utf8,
            Sql::Text | Sql::String(_) | Sql::JSON | Sql::JSONB | Sql::Uuid => Utf8,
            Sql::Bytea | Sql::Blob(_) | Sql::Binary(_) | Sql::Varbinary(_) => Binary,
            Sql::Date => Date32,
            Sql::Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
            Sql::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => self.zoned(),
            Sql::Timestamp(..) | Sql::TimestampNtz(_) | Sql::Datetime(_) => TIMESTAMP,
            Sql::Interval { fields: None, precision: None } => INTERVAL,
            Sql::Array(ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, _)) => {
                list_of(self.data_type(item)?)
            }
            Sql::Struct(fields, _) => {
                let field = |(at, field): (usize, &ast::StructField)| {
                    let name = field.field_name.as_ref().map_or_else(|| format!("c{at}"), |name| name.value.clone());
                    Ok(Field::new(name, self.data_type(&field.field_type)?, true))
                };
                Struct(fields.iter().enumerate().map(field).collect::<Result<Fields>>()?)
            }
            other => refuse!("there is no type {}", excerpt(other)),
        })
    }

    /// An instant's local time in the session's zone, or a date's midnight.
    pub(crate) fn local(&self, moment: Expr) -> Result<Expr> {
        self.cast(moment, &TIMESTAMP)
    }
}

/// A UUID is text, in its usual spelling.
fn uuid(text: &str) -> Result<String> {
    uuid::Uuid::try_parse(text).map(|id| id.to_string()).map_err(|_| invalid!("'{}' cannot be read as UUID", excerpt(text)))
}
