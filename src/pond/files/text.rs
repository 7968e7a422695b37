//! Text files as typed rows. Where a column's type is not known, they are all read once beforehand to find it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use chrono::format::StrftimeItems;

use super::cells::{Cells, Cutter, Fault};
use super::csv::Csv;
use super::infer::Guess;
use super::input::{Blocking, Format, Input, Reading};
use super::json::JsonLines;
use super::options::Dialect;
use crate::error::{Error, Result, error, fail};
use crate::run::Destination;
use crate::storage::stored_type;
use crate::zset::batch;

/// A name without its letter case, and with one spelling of the gaps between its words.
fn loosely(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

/// The columns whose types are given or stored.
#[derive(Default)]
struct Known {
    fields: Vec<Field>,
    exact: HashMap<String, usize>,
    loose: HashMap<String, usize>,
}

impl Known {
    fn new(stored: Option<&SchemaRef>, given: Option<&SchemaRef>) -> Self {
        let mut known = Self::default();
        stored.iter().flat_map(|stored| stored.fields()).for_each(|field| known.push(field));
        for field in given.iter().flat_map(|given| given.fields()) {
            // As it will be stored, or a timestamp would have to fit in nanoseconds on its way.
            let stored = stored_type(field.data_type()).ok().filter(|_| field.data_type().is_temporal());
            let field = &Field::new(field.name(), stored.unwrap_or_else(|| field.data_type().clone()), true);
            match known.position(field.name()) {
                Some(at) => known.fields[at].set_data_type(field.data_type().clone()),
                None => known.push(field),
            }
        }
        known
    }

    fn push(&mut self, field: &Field) {
        self.exact.insert(field.name().to_lowercase(), self.fields.len());
        self.loose.insert(loosely(field.name()), self.fields.len());
        self.fields.push(field.clone().with_nullable(true));
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(&name.to_lowercase()).or_else(|| self.loose.get(&loosely(name))).copied()
    }

    /// What a file's column goes by, in every file.
    fn id(&self, name: &str) -> String {
        self.position(name).map_or(name, |at| self.fields[at].name()).to_lowercase()
    }
}

struct Texts {
    dialect: Dialect,
    known: Known,
}

pub(super) fn open(inputs: &[Input], dialect: Dialect, destination: &Destination) -> Result<(SchemaRef, Reading)> {
    if dialect.thousands == Some(dialect.decimal_mark()) {
        fail!(Plan, "one mark cannot come both between thousands and before the decimals");
    }
    if (dialect.has_decimal_comma || dialect.thousands.is_some()) && inputs.iter().any(|input| input.format == Format::JsonLines)
    {
        fail!(Plan, "JSON spells its numbers in one way, so it takes neither a decimal comma nor a mark between thousands");
    }
    if let Some(format) =
        dialect.date_formats.iter().find(|format| format.contains("%Z") || StrftimeItems::new(format).parse().is_err())
    {
        fail!(Plan, "{format} is not a date format such as %d/%m/%Y; for a time zone, only an offset can be read, with %z");
    }
    let texts = Arc::new(Texts { known: Known::new(destination.stored.as_ref(), dialect.given.as_ref()), dialect });
    let schema = texts.survey(inputs, destination)?;
    let ids = Arc::new(Vec::from_iter(schema.fields().iter().map(|field| field.name().to_lowercase())));
    let wanted = schema.clone();
    let read = move |input: &Input| {
        let (texts, input, schema, ids) = (texts.clone(), input.clone(), wanted.clone(), ids.clone());
        let (mut file, mut cells) = texts.cut(&input).map_err(|fault| texts.explain(&input, fault))?;
        let next = move || {
            let rows =
                cells.refill(&mut *file).and_then(|text| text.map(|text| texts.typed(&cells, &text, &schema, &ids)).transpose());
            rows.map_err(|fault| texts.explain(&input, fault)).transpose()
        };
        Ok(Box::new(std::iter::from_fn(next)) as Blocking)
    };
    Ok((schema, Arc::new(read)))
}

impl Texts {
    fn cut(&self, input: &Input) -> Result<(Box<dyn Cutter>, Cells), Fault> {
        let mut cells = Cells::default();
        let file: Box<dyn Cutter> = match input.format {
            Format::JsonLines => Box::new(JsonLines::new(input.text(&self.dialect)?)),
            _ => Box::new(Csv::open(input, &self.dialect, &|name| self.known.position(name).is_some(), &mut cells)?),
        };
        Ok((file, cells))
    }

    fn explain(&self, input: &Input, Fault { start, error }: Fault) -> Error {
        input.blame(match start.and_then(|start| input.line_at(&self.dialect, start).ok()) {
            Some(line) => error.within(format_args!("line {line}")),
            None => error,
        })
    }

    /// The columns of all the files, in the table's order and then in that in which they first appear.
    fn survey(&self, inputs: &[Input], destination: &Destination) -> Result<SchemaRef> {
        let (mut guesses, mut columns) = (HashMap::new(), Vec::new());
        for input in inputs {
            columns.push(self.survey_file(input, &mut guesses).map_err(|fault| self.explain(input, fault))?);
        }
        let (mut fields, mut seen) = (Vec::new(), HashSet::new());
        for name in columns.iter().flatten().filter(|name| seen.insert(self.known.id(name))) {
            let guessed = guesses.remove(&self.known.id(name)).unwrap_or_else(|| Guess::new(&self.dialect));
            fields.push(
                self.known
                    .position(name)
                    .map_or_else(|| Field::new(name, guessed.finish(), true), |at| self.known.fields[at].clone()),
            );
        }
        // A JSON object may leave out what is NULL, but a CSV file names all of its columns.
        for (input, names) in
            inputs.iter().zip(&columns).filter(|(input, _)| input.format == Format::Csv && !destination.adds_columns)
        {
            let own = HashSet::<_>::from_iter(names.iter().map(|name| self.known.id(name)));
            if let Some(field) = fields.iter().find(|field| !own.contains(&field.name().to_lowercase())) {
                return Err(input.blame(error!(
                    Data,
                    "it lacks the column {}, which another file has; --add-columns allows that",
                    field.name()
                )));
            }
        }
        let is_json = inputs.iter().all(|input| input.format == Format::JsonLines);
        let is_stored = |name: &String| destination.stored.as_ref().is_some_and(|stored| stored.index_of(name).is_ok());
        for field in self.known.fields.iter().filter(|field| !seen.contains(&field.name().to_lowercase())) {
            match is_stored(field.name()) {
                _ if destination.needed.contains(field.name()) && !destination.is_replaced => {
                    fail!(Data, "no file has the column {}, by which the table tells its rows apart", field.name())
                }
                true => fields.extend((is_json && !destination.is_replaced).then(|| field.clone())),
                false if is_json => fields.push(field.clone()),
                false => fail!(Data, "a type is given for the column {}, which no file has", field.name()),
            }
        }
        // Columns that a file has in another order are no change to the table.
        fields.sort_by_key(|field| {
            destination.stored.as_ref().and_then(|stored| stored.index_of(field.name()).ok()).unwrap_or(usize::MAX)
        });
        Ok(Arc::new(Schema::new(fields)))
    }

    /// Returns the names of its columns.
    fn survey_file(&self, input: &Input, guesses: &mut HashMap<String, Guess>) -> Result<Vec<String>, Fault> {
        let is_unknown = |name: &str| self.known.position(name).is_none();
        let (_, mut cells) = self.cut(&input.uncounted())?;
        if input.format == Format::JsonLines || cells.columns.iter().any(|column| is_unknown(&column.name)) {
            input.expect_a_pass();
            let (mut file, mut has_rows);
            ((file, cells), has_rows) = (self.cut(input)?, input.format == Format::Csv);
            while let Some(text) = cells.refill(&mut *file)? {
                has_rows = true;
                for (column, text) in cells.columns.iter().zip(&text).filter(|(column, _)| is_unknown(&column.name)) {
                    let guess = guesses.entry(self.known.id(&column.name)).or_insert_with(|| Guess::new(&self.dialect));
                    guess.observe(&self.dialect, column, text);
                }
            }
            if !has_rows {
                return Err(error!(Data, "the file is empty").into());
            }
        }
        let mut names = HashMap::new();
        for name in cells.columns.iter().map(|column| &column.name) {
            if let Some(other) = names.insert(self.known.id(name), name) {
                return Err(error!(Data, "{other} and {name} name the same column; rename one").into());
            }
        }
        Ok(cells.columns.into_iter().map(|column| column.name).collect())
    }

    fn typed(&self, cells: &Cells, text: &[StringArray], schema: &SchemaRef, ids: &[String]) -> Result<RecordBatch, Fault> {
        let (mut found, len) = (
            HashMap::<_, _>::from_iter(cells.columns.iter().map(|column| self.known.id(&column.name)).zip(text)),
            cells.starts.len(),
        );
        let columns = schema.fields().iter().zip(ids).map(|(field, id)| {
            let parsed = match (found.remove(id), field.data_type()) {
                (None, data_type) => Ok(new_null_array(data_type, len)),
                (Some(text), data_type) if data_type.is_nested() => self.dialect.parse_nested(text, data_type),
                (Some(text), data_type) => self.dialect.parse(text, data_type),
            };
            parsed.map_err(|(row, error)| Fault::at(cells.starts[row], error.within(format_args!("column {}", field.name()))))
        });
        let rows = batch(schema, columns.collect::<Result<_, _>>()?, len)?;
        found
            .keys()
            .next()
            .map_or(Ok(rows), |name| Err(error!(Data, "it gained the column {name} while it was being read").into()))
    }
}
