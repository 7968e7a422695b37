//! CSV files as typed rows. A value is given a type only where that loses nothing, so `00123` is text.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::csv::ReaderBuilder;
use arrow::csv::reader::Format;
use arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use futures::{StreamExt, TryStreamExt, stream};

use super::{BATCH_ROWS, bad_file, open};
use crate::error::{Error, Result, error, fail};
use crate::storage::{Batches, position_of};
use crate::zset::{batch, nullable};

const SEPARATORS: [u8; 4] = *b",;\t|";

/// Columns in `known` keep their types. Any other gets the first type that all its values, in all the files, spell.
pub(super) fn read(paths: Vec<PathBuf>, known: &Schema, separator: Option<char>) -> Result<(SchemaRef, Batches)> {
    let files = paths.into_iter().map(|path| CsvFile::open(path, separator)).collect::<Result<Vec<_>>>()?;
    let mut candidates: HashMap<String, Vec<DataType>> = HashMap::new();
    for file in files.iter().filter(|file| file.header.fields().iter().any(|field| position_of(known, field.name()).is_none())) {
        for rows in file.text()? {
            for (field, values) in
                file.header.fields().iter().zip(rows?.columns()).filter(|(_, values)| values.null_count() < values.len())
            {
                let types = candidates.entry(field.name().to_lowercase()).or_insert_with(inferable);
                types.retain(|data_type| {
                    values.as_string::<i32>().iter().flatten().all(|text| spells(text, data_type))
                        && parse(values, data_type).is_ok()
                });
            }
        }
    }
    let type_of = |name: &String| match position_of(known, name) {
        Some(column) => known.field(column).data_type(),
        None => candidates.get(&name.to_lowercase()).and_then(|types| types.first()).unwrap_or(&DataType::Utf8),
    };
    let typed = |file: CsvFile| (nullable(file.header.fields().iter().map(|field| (field.name(), type_of(field.name())))), file);
    let files: Vec<_> = files.into_iter().map(typed).collect();
    Ok((files[0].0.clone(), stream::iter(files).map(|(schema, file)| file.typed(schema)).try_flatten().boxed()))
}

fn inferable() -> Vec<DataType> {
    let timestamp = |zone: Option<&str>| DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into));
    vec![DataType::Int64, DataType::Float64, DataType::Boolean, DataType::Date32, timestamp(None), timestamp(Some("UTC"))]
}

/// Whether text, if it parses as the type, is more surely that than a code or a word.
fn spells(text: &str, data_type: &DataType) -> bool {
    const DIGITS_OF_A_FLOAT: usize = 15;
    let text = text.trim();
    let digits = text.trim_start_matches('-');
    let is_number = !digits.starts_with('+') && !matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    match data_type {
        DataType::Int64 => is_number,
        DataType::Float64 => {
            is_number && (digits.len() <= DIGITS_OF_A_FLOAT || !digits.bytes().all(|byte| byte.is_ascii_digit()))
        }
        DataType::Boolean => text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false"),
        _ => text.as_bytes().get(4) == Some(&b'-'),
    }
}

/// Whether parsing would silently drop a part of the value.
fn is_cut(text: &str, data_type: &DataType) -> bool {
    const DATE: usize = "2000-01-01".len();
    let time = text.get(DATE..).unwrap_or_default();
    match data_type {
        DataType::Decimal128(_, scale) => {
            text.split_once('.').is_some_and(|(_, part)| part.trim_end_matches('0').len() > *scale as usize)
        }
        DataType::Date32 => time.contains(|c| ('1'..='9').contains(&c)),
        DataType::Timestamp(_, None) => time.contains(['Z', 'z', '+', '-']),
        _ => false,
    }
}

/// The values as the type, or the first row that is not one.
fn parse(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, usize> {
    if data_type == &DataType::Utf8 {
        return Ok(values.clone());
    }
    let trimmed: StringArray =
        values.as_string::<i32>().iter().map(|text| text.map(str::trim).filter(|text| !text.is_empty())).collect();
    let parsed = cast(&trimmed, data_type).unwrap_or_else(|_| arrow::array::new_null_array(data_type, values.len()));
    let is_lost = |&row: &usize| trimmed.is_valid(row) && (parsed.is_null(row) || is_cut(trimmed.value(row), data_type));
    (0..values.len()).find(is_lost).map_or(Ok(parsed), Err)
}

struct CsvFile {
    path: PathBuf,
    format: Format,
    /// Every column as text.
    header: SchemaRef,
}

impl CsvFile {
    fn open(path: PathBuf, separator: Option<char>) -> Result<Self> {
        let separator = match separator {
            Some(given) => {
                u8::try_from(given).ok().filter(u8::is_ascii).ok_or_else(|| error!(Plan, "the separator {given} is not ASCII"))?
            }
            None => separator_of(&path)?,
        };
        let format = Format::default().with_header(true).with_delimiter(separator);
        let names = format.infer_schema(open(&path)?, Some(0)).map_err(bad_file(&path))?.0;
        if names.fields().is_empty() {
            fail!(Data, "{}: the file is empty; its first line should name the columns", path.display());
        }
        Ok(Self { header: nullable(names.fields().iter().map(|field| (field.name().trim(), &DataType::Utf8))), path, format })
    }

    fn text(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let reader = ReaderBuilder::new(self.header.clone()).with_format(self.format.clone()).with_batch_size(BATCH_ROWS);
        let (reader, path) = (reader.build(open(&self.path)?).map_err(bad_file(&self.path))?, self.path.clone());
        let hint = "it is read as UTF-8, with the columns' names on its first line";
        Ok(reader.map(move |rows| rows.map_err(|error| Error::from(error).within(format_args!("{} ({hint})", path.display())))))
    }

    fn typed(self, schema: SchemaRef) -> Result<Batches> {
        let mut rows_before = 0;
        let batches = self.text()?.map(move |text| {
            let text = text?;
            let columns = text.columns().iter().zip(schema.fields()).map(|(values, field)| {
                parse(values, field.data_type()).map_err(|row| {
                    let (place, value) =
                        (format!("row {}, column {}", rows_before + row + 1, field.name()), values.as_string::<i32>().value(row));
                    error!(Data, "{}: {place}: {value:?} is not a value of {}", self.path.display(), field.data_type())
                })
            });
            let rows = batch(&schema, columns.collect::<Result<_>>()?, text.num_rows())?;
            rows_before += rows.num_rows();
            // A spreadsheet saves an empty row as a line of separators.
            let has_a_value: BooleanArray =
                (0..text.num_rows()).map(|row| text.columns().iter().any(|values| values.is_valid(row))).collect();
            Ok(filter_record_batch(&rows, &has_a_value)?)
        });
        Ok(stream::iter(batches).boxed())
    }
}

/// The one that splits the first line into the most columns.
fn separator_of(path: &Path) -> Result<u8> {
    let mut widths = Vec::new();
    for separator in SEPARATORS {
        let header = Format::default().with_header(true).with_delimiter(separator).infer_schema(open(path)?, Some(0));
        widths.push((header.map_err(bad_file(path))?.0.fields().len(), separator));
    }
    widths.sort_by_key(|&(width, _)| std::cmp::Reverse(width));
    if let [(width @ 2.., first), (next, second), ..] = widths[..]
        && width == next
    {
        let [first, second] = [first, second].map(char::from);
        fail!(Data, "{}: both {first:?} and {second:?} could separate its columns; choose one with --separator", path.display());
    }
    Ok(widths[0].1)
}
