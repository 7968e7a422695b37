//! Rows as serde types.
//!
//! Serde knows a date, a decimal and a UUID only as text, and a JSON value as whatever it holds. So a type's
//! [shape](shape::Shape) is traced first, and such fields pass through Arrow as text, which a write reads exactly or refuses.

mod reading;
mod shape;
mod writing;

pub(crate) use reading::structs_of;
pub(crate) use writing::{PLACES, Structs};
