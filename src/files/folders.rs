//! The columns that Hive-style folders give their files, as `year=2024/` does.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Schema};
use percent_encoding::percent_decode_str;

use super::{Blocking, CellColumn, Dialect, Guess, InputFile, KnownColumns, Reading, loosely};
use crate::error::Result;
use crate::write::{Destination, Incoming};

/// The folder value that Hive and Spark write for NULL.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct Folders {
    inputs: Vec<InputFile>,
    /// Each column's name, and its value for each file.
    columns: Vec<(String, Vec<Option<String>>)>,
}

impl Folders {
    pub(super) fn of(inputs: &[InputFile]) -> Self {
        let mut columns: Vec<(String, Vec<Option<String>>)> = Vec::new();
        for (file, input) in inputs.iter().enumerate().filter(|(_, input)| !input.is_piped) {
            let folders = input.path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
            for (name, value) in folders.filter(|(name, _)| !name.is_empty()) {
                let [name, value] = [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
                let at = columns.iter().position(|(own, _)| loosely(own) == loosely(&name)).unwrap_or(columns.len());
                columns.extend((at == columns.len()).then(|| (name, vec![None; inputs.len()])));
                columns[at].1[file] = Some(value).filter(|value| !value.is_empty() && value != NULL);
            }
        }
        Self { inputs: if columns.is_empty() { vec![] } else { inputs.to_vec() }, columns }
    }

    pub(super) fn gives(&self, name: &str) -> bool {
        self.columns.iter().any(|(own, _)| loosely(own) == loosely(name))
    }

    /// Adds the folders' columns to the files' schema and rows. A column that the files also hold is read from the files.
    pub(super) fn added_to(
        self,
        mut incoming: Incoming,
        read: Reading,
        dialect: &Dialect,
        destination: &Destination,
    ) -> Result<(Incoming, Reading)> {
        let (known, own, mut added) = (KnownColumns::new(destination, dialect), incoming.schema.clone(), Vec::new());
        for (name, values) in &self.columns {
            if own.fields().iter().any(|field| loosely(field.name()) == loosely(name)) {
                continue;
            } else if destination.stored.is_some() && known.field(name).is_none() && !destination.adds_columns {
                destination
                    .warnings
                    .add(format!("the folders' {name} is left out, since the table has no such column; see --add-columns"));
                continue;
            }
            let (field, values) = self.typed(name, values, &known, dialect)?;
            incoming.imposed.extend(known.imposed(&field));
            added.push((field, values));
        }
        if added.is_empty() {
            return Ok((incoming, read));
        }
        let fields = own.fields().iter().cloned().chain(added.iter().map(|(field, _)| field.clone().into()));
        incoming.schema = Arc::new(Schema::new(known.in_order(fields.map(|field| (*field).clone()).collect())));
        let files = HashMap::<PathBuf, u32>::from_iter(self.inputs.into_iter().map(|input| input.path).zip(0..));
        let added = Arc::new(added);
        let read = move |input: &InputFile| {
            let (added, file) = (added.clone(), files.get(&input.path).copied().unwrap_or(0));
            let widen = move |rows: Result<RecordBatch>| {
                let rows = rows?;
                let (schema, each) = (rows.schema(), UInt32Array::from_value(file, rows.num_rows()));
                let mut columns = Vec::from_iter(schema.fields().iter().map(|field| field.name()).zip(rows.columns().to_vec()));
                for (field, values) in added.iter() {
                    columns.push((field.name(), take(values, &each, None)?));
                }
                Ok(RecordBatch::try_from_iter(columns)?)
            };
            Ok(Box::new(read(input)?.map(widen)) as Blocking)
        };
        Ok((incoming, Arc::new(read)))
    }

    fn typed(&self, name: &str, values: &[Option<String>], known: &KnownColumns, dialect: &Dialect) -> Result<(Field, ArrayRef)> {
        // Folder names pad months, days and hours with a zero so that they sort. Such values are still numbers.
        let is_number = values.iter().flatten().all(|value| value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit()))
            && known.field(name).is_none_or(|field| !field.data_type().is_string());
        let unpadded =
            |value: &String| value.strip_prefix('0').filter(|rest| is_number && !rest.is_empty()).unwrap_or(value).to_owned();
        let text = StringArray::from_iter(values.iter().map(|value| value.as_ref().map(unpadded)));
        let mut guess = Guess::new(dialect, known.widenable(name));
        guess.observe(dialect, &CellColumn::default(), &text, &|file| (file, 0));
        let (field, _) = known.settled(name, guess, dialect).map_err(|((file, _), error)| self.inputs[file].blame(error))?;
        let values = dialect.parse(&known.as_meant(name, &text), field.data_type());
        let values = values.map_err(|(file, error)| self.inputs[file].blame(error.within(format_args!("column {name}"))))?;
        Ok((field, values))
    }
}
