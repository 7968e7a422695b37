//! The first pass over text files, which finds their columns and the types that those need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use super::text::Texts;
use super::{Fault, FileFormat, Folders, Guess, InputFile, Lot};
use crate::error::{Result, error, fail};
use crate::write::{Incoming, WriteMode};

#[derive(Default)]
struct Survey {
    /// Keyed by `KnownColumns::id`.
    guesses: HashMap<String, Guess>,
    /// The column names of each file.
    columns: Vec<Vec<String>>,
    has_rows: bool,
}

impl Texts {
    /// The columns of all the files: the table's in its order, and then the others as they first appear.
    pub(super) fn survey(&self, inputs: &[InputFile], folders: &Folders) -> Result<Incoming> {
        let (Self { known, dialect, destination, .. }, mut survey) = (self, Survey::default());
        for input in inputs {
            self.survey_file(input, &mut survey).map_err(|fault| self.explain(input, fault))?;
        }
        if let Some(first) = inputs.first().filter(|_| !survey.has_rows && destination.replaces_rows && !dialect.allows_empty) {
            return Err(
                first.blame(error!(Data, "it has no rows, as a failed export leaves; --allow-empty lets it remove the table's"))
            );
        }
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        for name in survey.columns.iter().flatten().filter(|name| seen.insert(known.id(name))) {
            let guess = survey.guesses.remove(&known.id(name)).unwrap_or_else(|| Guess::new(dialect, known.widenable(name)));
            let settled = known.settled(name, guess, dialect);
            let (field, doubt) =
                settled.map_err(|((file, start), error)| self.explain(&inputs[file], Fault::at(start, error)))?;
            doubt.into_iter().for_each(|doubt| destination.warnings.add(format!("column {name}: {doubt}")));
            fields.push(field);
        }
        // A JSON object may leave out what is NULL, but a CSV file names all of its columns.
        for (input, names) in
            inputs.iter().zip(&survey.columns).filter(|(input, _)| input.format == FileFormat::Csv && !destination.adds_columns)
        {
            let own = HashSet::<_>::from_iter(names.iter().map(|name| known.id(name)));
            if let Some(field) = fields.iter().find(|field| !own.contains(&field.name().to_lowercase())) {
                let name = field.name();
                return Err(
                    input.blame(error!(Data, "it lacks the column {name}, which another file has; --add-columns allows that"))
                );
            }
        }
        let unseen =
            known.fields.iter().filter(|field| !seen.contains(&field.name().to_lowercase()) && !folders.gives(field.name()));
        let (mut absent, is_json) = (Vec::new(), inputs.iter().all(|input| input.format == FileFormat::JsonLines));
        for field in unseen {
            if self.is_null_if_absent(field, is_json, survey.has_rows)? {
                absent.push(field.name().clone());
                fields.push(field.clone());
            }
        }
        let imposed = fields.iter().filter_map(|field| known.imposed(field)).collect();
        Ok(Incoming { imposed, absent, ..Arc::new(Schema::new(known.in_order(fields))).into() })
    }

    /// Whether a known column that no file has is filled with NULL. It is an error if the column is required.
    fn is_null_if_absent(&self, field: &Field, is_json: bool, has_rows: bool) -> Result<bool> {
        let (name, destination) = (field.name(), &self.destination);
        let (is_replaced, is_needed) =
            (destination.mode == WriteMode::Overwrite, destination.is_keyed_by(name) || destination.dates_events_by(name));
        match self.known.stored(name) {
            _ if is_json && !has_rows => Ok(true),
            Some(_) if is_needed && !is_replaced => {
                fail!(Data, "no file has the column {name}, which is part of the table's key")
            }
            Some(_) => Ok(is_json && !is_replaced),
            None if is_json => Ok(true),
            None => fail!(Data, "a type is given for the column {name}, which no file has"),
        }
    }

    /// Adds a lot of the file with this number to its columns' guesses, on all cores.
    fn observe(&self, Lot { columns, texts, starts }: &Lot, file: usize, guesses: &mut HashMap<String, Guess>) {
        let (Self { known, dialect, .. }, mut own) = (self, HashMap::new());
        for (column, text) in columns.iter().zip(texts).filter(|(column, _)| known.is_open(&column.name)) {
            guesses.entry(known.id(&column.name)).or_insert_with(|| Guess::new(dialect, known.widenable(&column.name)));
            own.insert(known.id(&column.name), (column, text));
        }
        let work = Vec::from_iter(guesses.iter_mut().filter_map(|(id, guess)| Some((guess, *own.get(id)?))));
        work.into_par_iter().for_each(|(guess, (column, text))| guess.observe(dialect, column, text, &|row| (file, starts[row])));
    }

    fn survey_file(&self, input: &InputFile, survey: &mut Survey) -> Result<(), Fault> {
        let (Self { known, dialect, .. }, number) = (self, survey.columns.len());
        let mut lots = self.cut(&input.uncounted())?;
        let mut has_rows = false;
        if input.format == FileFormat::JsonLines || lots.cells.columns.iter().any(|column| known.is_open(&column.name)) {
            input.expect_a_pass();
            lots = self.cut(input)?;
            let mut observe = |lot: &Lot| {
                self.observe(lot, number, &mut survey.guesses);
                Ok(())
            };
            while lots.with_next(&mut observe)?.is_some() {
                has_rows = true;
            }
        } else {
            has_rows = lots.file.next_row(&mut lots.cells)?;
        }
        let cells = lots.cells;
        if !has_rows && input.format == FileFormat::JsonLines && !dialect.allows_empty {
            return Err(
                error!(Data, "the file is empty, as a failed export leaves one; --allow-empty reads it as no rows").into()
            );
        }
        let mut names = HashMap::new();
        for name in cells.columns.iter().map(|column| &column.name) {
            if let Some(other) = names.insert(known.id(name), name) {
                return Err(error!(Data, "{other} and {name} name the same column; rename one").into());
            }
        }
        survey.has_rows |= has_rows;
        survey.columns.push(cells.columns.into_iter().map(|column| column.name).collect());
        Ok(())
    }
}
