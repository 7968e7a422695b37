//! One Parquet file: how it is encoded, verified and read a page at a time.

mod as_text;
mod blocks;
mod decode;
mod encode;
mod from_text;
mod held;
mod pages;
mod reader;
mod spans;
mod sums;
mod widths;
mod writers;

pub(super) use as_text::file_type;
pub(crate) use as_text::{TYPE_OF_TEXT, file_rows, file_schema};
pub(super) use blocks::{Block, Blocks};
pub(super) use encode::{Encoder, RowGroup};
pub(super) use from_text::is_rounded;
pub(crate) use from_text::{DIGITS_OF_A_FLOAT, ISO_DATE, is_code, is_cut, is_iso, parse_respelt, respelt, significant_digits};
pub(super) use held::Held;
pub(super) use pages::{Locations, alone, within};
pub(super) use reader::{PAGE_ROWS, ROW_GROUP_ROWS, Reader, SMALL_ROWS};
pub(super) use sums::{Seal, Tail, footer_at, is_large, seal};
pub(crate) use widths::row_bytes;
pub(crate) use writers::{LegacyCalendar, with_int96_whole};
