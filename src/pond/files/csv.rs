//! Cuts a CSV file into cells.

use std::collections::VecDeque;

use super::cells::{Cells, Cutter, Fault};
use super::header::Top;
use super::input::Input;
use super::options::{Dialect, Header};
use super::records::{Record, Records};
use crate::error::{Result, error};
use crate::storage::MOST_COLUMNS;

pub(super) struct Csv {
    records: Records,
    record: Record,
    /// The rows that have been read ahead, of which the last `footer_rows` may be the footer.
    ahead: VecDeque<Record>,
    footer_rows: usize,
    /// The column of each field that has a name.
    columns: Vec<Option<usize>>,
    /// Whether the names have a space after each separator, which is then no part of a value either.
    is_padded: bool,
    /// Whether the rows end with a separator that the names lack. If only some did, they would have a field too many.
    has_trailing_separator: Option<bool>,
}

impl Csv {
    /// Adds the file's columns to the cells.
    pub(super) fn open(
        input: &Input,
        dialect: &Dialect,
        is_known: &dyn Fn(&str) -> bool,
        cells: &mut Cells,
    ) -> Result<Self, Fault> {
        let separator = Top { input, dialect, is_known }.separator()?;
        let (mut records, mut first) = (Records::open(input, dialect, separator)?, Record::default());
        let has_first = records.advance(&mut first)?;
        let Record { fields, start } = &first;
        let may_be_empty = dialect.allows_empty && matches!(dialect.header, Header::Absent(Some(_)));
        if !has_first && !may_be_empty {
            return Err(error!(Data, "the file is empty, as a failed export leaves one").into());
        } else if fields.len() > MOST_COLUMNS {
            return Err(Fault::too_wide(*start));
        }
        let is_padded = fields.len() > 1 && fields.iter().skip(1).all(|name| name.starts_with(b" "));
        let name = |name| {
            let name = str::from_utf8(name).ok().filter(|name| !name.contains('\0')).ok_or_else(|| Fault::not_utf8(*start))?;
            Ok(if is_padded { unpadded(name) } else { name.trim().to_owned() })
        };
        let names = match &dialect.header {
            Header::Absent(Some(names)) => names.clone(),
            Header::Absent(None) => (1..=fields.len()).map(|number| format!("column{number}")).collect(),
            Header::Likely | Header::Sure => fields.iter().map(name).collect::<Result<_, Fault>>()?,
        };
        let columns = names.iter().map(|name| (!name.is_empty()).then(|| cells.add_column(name))).collect();
        cells.columns.iter_mut().for_each(|column| column.follows_semicolon = separator == b';');
        let ahead = VecDeque::from_iter((has_first && matches!(dialect.header, Header::Absent(_))).then_some(first));
        let footer_rows = dialect.footer_rows.unwrap_or(0);
        Ok(Self { records, record: Record::default(), ahead, footer_rows, columns, is_padded, has_trailing_separator: None })
    }

    fn advance(&mut self) -> Result<bool, Fault> {
        while self.ahead.len() <= self.footer_rows {
            let mut next = std::mem::take(&mut self.record);
            if !self.records.advance(&mut next)? {
                return Ok(false);
            }
            self.ahead.push_back(next);
        }
        self.record = self.ahead.pop_front().unwrap_or_default();
        Ok(true)
    }
}

/// After a space, the parser takes a quote for a part of the value.
fn unpadded(field: &str) -> String {
    let quoted = field.strip_prefix(" \"").and_then(|field| field.strip_suffix('"'));
    quoted.map_or_else(|| field.trim().to_owned(), |text| text.replace("\"\"", "\""))
}

impl Cutter for Csv {
    fn next_row(&mut self, cells: &mut Cells) -> Result<bool, Fault> {
        if !self.advance()? {
            return Ok(false);
        }
        let (Record { fields, start }, all) = (&self.record, self.columns.len());
        let named = self.columns.iter().rposition(Option::is_some).map_or(0, |at| at + 1);
        let has_one_more = fields.len() == all + 1 && fields[all].trim_ascii().is_empty();
        let is_trailing = *self.has_trailing_separator.get_or_insert(has_one_more);
        let is_split = |field: &[u8]| field.strip_prefix(b" \"").is_some_and(|rest| !rest.ends_with(b"\""));
        let fits = if is_trailing { has_one_more } else { (named..=all).contains(&fields.len()) };
        if !fits || (self.is_padded && fields.iter().any(is_split)) {
            let cause = match fields.iter().any(|field| field.starts_with(b" \"")) {
                true => "a quote protects a separator only if no space comes before it",
                false if is_trailing => "either every row ends with a separator, as the first does, or none does",
                false => {
                    "a field that holds the separator needs quotes, lines above the names need --skip-rows, and lines below the rows \
                     need --skip-footer"
                }
            };
            return Err(Fault::at(
                *start,
                error!(Data, "the row has {} fields, but there are {named} columns; {cause}", fields.len()),
            ));
        }
        cells.starts.push(*start);
        for (at, field) in fields.iter().enumerate().filter(|(_, field)| !field.is_empty()) {
            let field = str::from_utf8(field).map_err(|_| Fault::not_utf8(*start))?;
            match self.columns.get(at) {
                Some(Some(column)) if !self.is_padded => drop(cells.set(*column, field)),
                _ if field.trim().is_empty() => {}
                Some(Some(column)) => drop(cells.set(*column, &unpadded(field))),
                _ => {
                    let remedy = "give it one, or if the first line is a title, skip it with --skip-rows";
                    return Err(Fault::at(*start, error!(Data, "column {} holds {field:?} but has no name; {remedy}", at + 1)));
                }
            }
        }
        Ok(true)
    }
}
