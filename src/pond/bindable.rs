//! The values that a statement takes as parameters.

use chrono::{DateTime, FixedOffset, Local, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use datafusion::common::ScalarValue;
use rust_decimal::Decimal;
use uuid::Uuid;

/// A value that [`bind`](crate::Statement::bind) takes: whatever makes a [`ScalarValue`], a date or a time of `chrono`, a
/// [`Decimal`], a [`Uuid`], a [`serde_json::Value`], or an `Option` of one of those.
///
/// Each has the type that it has as a field of a [struct](crate::Rows::from_structs). `How` is always inferred.
pub trait Bindable<How> {
    /// The value as SQL has it.
    fn into_scalar(self) -> ScalarValue;
}

/// The two values of `How`. Without them the impls would conflict, since DataFusion could add conversions for these types.
pub(crate) mod how {
    /// DataFusion converts the value.
    #[derive(Debug)]
    pub enum ByDataFusion {}

    /// Millpond converts the value.
    #[derive(Debug)]
    pub enum ByMillpond {}
}

impl<T: Into<ScalarValue>> Bindable<how::ByDataFusion> for T {
    fn into_scalar(self) -> ScalarValue {
        self.into()
    }
}

macro_rules! bindable {
    ($($type:ty => $scalar:expr;)*) => {$(
        impl Bindable<how::ByMillpond> for Option<&$type> {
            fn into_scalar(self) -> ScalarValue {
                let scalar: fn(Self) -> ScalarValue = $scalar;
                scalar(self)
            }
        }

        impl Bindable<how::ByMillpond> for Option<$type> {
            fn into_scalar(self) -> ScalarValue {
                self.as_ref().into_scalar()
            }
        }

        impl Bindable<how::ByMillpond> for &$type {
            fn into_scalar(self) -> ScalarValue {
                Some(self).into_scalar()
            }
        }

        impl Bindable<how::ByMillpond> for $type {
            fn into_scalar(self) -> ScalarValue {
                Some(&self).into_scalar()
            }
        }
    )*};
}

fn instant(micros: Option<i64>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(micros, Some("UTC".into()))
}

fn decimal(value: Option<&Decimal>) -> ScalarValue {
    let (digits, places) = value.map_or((0, 0), |value| (value.mantissa(), value.scale()));
    let len = (digits.unsigned_abs().checked_ilog10().unwrap_or(0) + 1).max(places);
    ScalarValue::Decimal128(value.map(|_| digits), len as u8, places as i8)
}

bindable! {
    DateTime<Utc> => |time| instant(time.map(DateTime::timestamp_micros));
    DateTime<FixedOffset> => |time| instant(time.map(DateTime::timestamp_micros));
    DateTime<Local> => |time| instant(time.map(DateTime::timestamp_micros));
    NaiveDateTime => |time| ScalarValue::TimestampMicrosecond(time.map(|time| time.and_utc().timestamp_micros()), None);
    NaiveDate => |day| ScalarValue::Date32(day.map(|day| (*day - NaiveDate::default()).num_days() as i32));
    NaiveTime => |time| ScalarValue::Time64Microsecond(time.and_then(|time| (*time - NaiveTime::MIN).num_microseconds()));
    Decimal => decimal;
    Uuid => |id| ScalarValue::Utf8(id.map(Uuid::to_string));
    serde_json::Value => |json| ScalarValue::Utf8(json.filter(|json| !json.is_null()).map(ToString::to_string));
}
