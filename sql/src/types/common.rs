//! The one type in which several values meet, as the branches of a `CASE` or the sides of a `UNION` do.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Fields};
use datafusion::error::Result;
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, lit};

use super::decimal::{self, DIGITS};
use super::{TIMESTAMP, Typer, list_of, quoted, type_name};
use crate::error::mistake;

/// Of two plain types. Text holds anything.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_signed_integer() && b.is_signed_integer() => {
            if a.primitive_width() < b.primitive_width() { b } else { a }.clone()
        }
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
        _ if let Some((a, b)) = decimal::shape(a).zip(decimal::shape(b)) => decimal::holding(a.0.max(b.0), a.1.max(b.1)),
        (Boolean, other) | (other, Boolean) if other.is_numeric() => other.clone(),
        (Date32 | Timestamp(..), zoned @ Timestamp(_, Some(_))) | (zoned @ Timestamp(_, Some(_)), Date32 | Timestamp(..)) => {
            zoned.clone()
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => TIMESTAMP,
        (List(a), List(b)) => list_of(common_type(a.data_type(), b.data_type())?),
        (Struct(a), Struct(b)) if a.len() == b.len() => {
            let by_name = |field: &Field| b.iter().find(|other| other.name().eq_ignore_ascii_case(field.name()));
            let is_by_name = a.iter().all(|field| by_name(field).is_some());
            let fields = a.iter().zip(b).map(|(ours, in_place)| {
                let theirs = by_name(ours).filter(|_| is_by_name).unwrap_or(in_place);
                Some(Field::new(ours.name(), common_type(ours.data_type(), theirs.data_type())?, true))
            });
            Struct(fields.collect::<Option<Fields>>()?)
        }
        (Utf8, other) | (other, Utf8) if !other.is_nested() => Utf8,
        (Map(..), Map(..)) => comparison_coercion(a, b)?,
        _ => return None,
    })
}

/// Whether every value survives the cast, and casting back finds it again.
pub fn is_lossless(from: &DataType, to: &DataType) -> bool {
    // Digits before and after the point.
    let digits = |data_type: &DataType| match data_type {
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        Decimal128(precision, scale) | Decimal256(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        _ => None,
    };
    match (from, to) {
        _ if from == to => true,
        _ if from.is_integer() && to.is_integer() => {
            from.primitive_width() < to.primitive_width() && (to.is_signed_integer() || from.is_unsigned_integer())
        }
        (_, Decimal128(..) | Decimal256(..)) => {
            digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1)
        }
        (Int8 | Int16 | UInt8 | UInt16, Float32 | Float64) | (Int32 | UInt32 | Float32, Float64) => true,
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (Date32, Timestamp(_, None)) => true,
        (Timestamp(from, from_zone), Timestamp(to, to_zone)) => from <= to && from_zone.is_some() == to_zone.is_some(),
        _ => false,
    }
}

impl Typer<'_> {
    /// Gives quoted text the type of the value that it meets. Beside a decimal it keeps all of its digits.
    pub(crate) fn adopt(&self, expr: Expr, other: &DataType) -> Result<Expr> {
        match quoted(&expr) {
            Some(text) if other.is_decimal() => Ok(lit(decimal::literal(text.trim())?)),
            Some(_) if *other != Null => self.cast(expr, other),
            _ => Ok(expr),
        }
    }

    /// Some values in their plain types, with quoted text in that of the others. `meet` finds the type for all of them.
    pub(crate) fn meeting(
        &self,
        exprs: Vec<Expr>,
        meet: fn(&DataType, &DataType) -> Option<DataType>,
        what: &str,
    ) -> Result<(Vec<Expr>, DataType)> {
        let all = |exprs: &mut dyn Iterator<Item = &Expr>| {
            exprs.map(|expr| self.type_of(expr)).try_fold(Null, |all, own| {
                let own = own?;
                meet(&all, &own).ok_or_else(|| mistake!("{what} cannot take both {} and {}", type_name(&all), type_name(&own)))
            })
        };
        let exprs = exprs.into_iter().map(|expr| Ok(self.plain(expr)?.0)).collect::<Result<Vec<_>>>()?;
        let known = all(&mut exprs.iter().filter(|expr| quoted(expr).is_none()))?;
        let exprs = exprs.into_iter().map(|expr| self.adopt(expr, &known)).collect::<Result<Vec<_>>>()?;
        let common = all(&mut exprs.iter())?;
        Ok((exprs.into_iter().map(|expr| self.cast(expr, &common)).collect::<Result<_>>()?, common))
    }

    /// Some values in their common type. `what` is the construct that needs them so.
    pub(crate) fn unify(&self, exprs: Vec<Expr>, what: &str) -> Result<(Vec<Expr>, DataType)> {
        self.meeting(exprs, common_type, what)
    }
}

/// The type in which two are compared, where no digit may be lost and text is read as the other.
pub(super) fn compared_as(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        (Utf8, Decimal128(..)) | (Decimal128(..), Utf8) => Some(Float64),
        (Utf8, other) | (other, Utf8) if *other != Null => Some(other.clone()),
        (Float32, other) | (other, Float32) if other.is_numeric() && a != b => Some(Float64),
        _ => match decimal::shape(a).zip(decimal::shape(b)).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1))) {
            Some((whole, scale)) if whole + scale > DIGITS.into() => Some(Decimal256((whole + scale) as u8, scale as i8)),
            _ => common_type(a, b),
        },
    }
}
