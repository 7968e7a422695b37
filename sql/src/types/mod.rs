//! The type of each operator's result, and the casts that its operands need.
//!
//! Arrow has several spellings of most of SQL's types. An operand is first given the [plain](Typer::plain) one, so that
//! nothing after that has to know the others. Quoted text and NULL have no type until they meet a value that has one.

mod arithmetic;
mod cast;
mod common;
mod compare;
mod convert;
pub(crate) mod decimal;
mod floats;
mod inference;
mod retype;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable};

pub use common::{common_type, is_lossless};
pub(crate) use compare::{all_of, any_of, interval_key};
pub(crate) use convert::zone_of;
pub use convert::{assign, convert};
pub use floats::{holds_floats, normalise};
pub use inference::Inference;
pub(crate) use inference::unknown_parameter;

use crate::error::{mistake, over_limit};
use crate::kernel::Kernel;

pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const UTC: &str = "UTC";

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

/// A type as SQL spells it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "TEXT",
        Binary | LargeBinary | BinaryView => "BYTEA",
        Date32 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(..) => "TIMESTAMPTZ",
        Interval(_) | Duration(_) => "INTERVAL",
        Map(..) => "MAP",
        Decimal128(digits, scale) | Decimal256(digits, scale) => return format!("DECIMAL({digits}, {scale})"),
        List(item) | LargeList(item) | FixedSizeList(item, _) => return format!("{}[]", type_name(item.data_type())),
        Struct(fields) => {
            let fields = Vec::from_iter(fields.iter().map(|field| format!("{} {}", field.name(), type_name(field.data_type()))));
            return format!("STRUCT({})", fields.join(", "));
        }
        other => return other.to_string(),
    };
    name.to_owned()
}

/// The text of a quoted literal.
pub(crate) fn quoted(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

pub(crate) fn null(data_type: &DataType) -> Result<Expr> {
    Ok(Expr::Literal(ScalarValue::try_from(data_type)?, None))
}

/// A copy of an expression, for a construct that uses one twice. Such constructs can nest, and double it each time.
pub(crate) fn again(expr: &Expr) -> Result<Expr> {
    const MOST_PARTS: usize = 20_000;
    let mut parts = 0;
    expr.apply(|_| {
        parts += 1;
        match parts {
            ..=MOST_PARTS => Ok(TreeNodeRecursion::Continue),
            _ => Err(over_limit(format!("an expression may come to at most {MOST_PARTS} parts; split it into steps"))),
        }
    })?;
    Ok(expr.clone())
}

/// Builds typed expressions over columns that each have a name of their own.
#[derive(Debug)]
pub(crate) struct Typer<'a> {
    pub(crate) session: &'a SessionState,
    columns: HashMap<String, FieldRef>,
    /// The session's, in which an instant has its local time.
    zone: Arc<str>,
}

impl ExprSchema for Typer<'_> {
    fn field_from_column(&self, column: &Column) -> Result<&FieldRef> {
        self.columns.get(&column.name).ok_or_else(|| mistake!("there is no column {}", column.name))
    }
}

impl<'a> Typer<'a> {
    pub(crate) fn new(session: &'a SessionState, schema: &DFSchema) -> Self {
        let zone = session.config_options().execution.time_zone.as_deref().filter(|zone| *zone != "+00:00").unwrap_or(UTC);
        let columns = schema.fields().iter().map(|field| (field.name().clone(), field.clone())).collect();
        Self { session, columns, zone: zone.into() }
    }

    pub(crate) fn declare(&mut self, name: &str, data_type: DataType) {
        self.columns.insert(name.to_owned(), Field::new(name, data_type, true).into());
    }

    pub(crate) fn type_of(&self, expr: &Expr) -> Result<DataType> {
        Kernel::of(expr).map_or_else(|| expr.get_type(self), |kernel| Ok(kernel.result.clone()))
    }

    pub(crate) fn types_of(&self, exprs: &[Expr]) -> Result<Vec<DataType>> {
        exprs.iter().map(|expr| self.type_of(expr)).collect()
    }

    /// `TIMESTAMPTZ`.
    pub(crate) fn zoned(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some(self.zone.clone()))
    }

    pub(crate) fn plain_type(&self, data_type: &DataType) -> DataType {
        use DataType::*;
        match data_type {
            UInt8 => Int16,
            UInt16 => Int32,
            UInt32 => Int64,
            UInt64 => Decimal128(20, 0),
            Float16 => Float32,
            Decimal32(digits, scale) | Decimal64(digits, scale) => Decimal128(*digits, *scale),
            Decimal256(digits, scale) => Decimal128(*digits.min(&decimal::DIGITS), *scale.min(&(decimal::DIGITS as i8))),
            LargeUtf8 | Utf8View => Utf8,
            LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
            Date64 => Date32,
            Time32(_) | Time64(_) => TIME,
            Timestamp(_, None) => TIMESTAMP,
            Timestamp(..) => self.zoned(),
            Interval(_) | Duration(_) => INTERVAL,
            Dictionary(_, values) => self.plain_type(values),
            List(item) if self.plain_type(item.data_type()) == *item.data_type() => data_type.clone(),
            List(item) | LargeList(item) | FixedSizeList(item, _) => list_of(self.plain_type(item.data_type())),
            other => other.clone(),
        }
    }

    /// A value in the plain spelling of its type, and that type.
    pub(crate) fn plain(&self, expr: Expr) -> Result<(Expr, DataType)> {
        let own = self.type_of(&expr)?;
        let plain = self.plain_type(&own);
        Ok((if own == plain { expr } else { self.arrow_cast(expr, &plain) }, plain))
    }
}
