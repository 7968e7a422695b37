//! Text that looks like other text and does not equal it. It is stored as it is, but a join or a group would silently miss it.

use std::collections::HashSet;

use arrow::array::StringArray;
use parking_lot::Mutex;

use super::values::{Misfit, type_flag};
use crate::error::error;

/// The columns in which one has been found.
#[derive(Default)]
pub(super) struct Blemishes(Mutex<HashSet<String>>);

impl Blemishes {
    /// There is only one for each column.
    pub(super) fn first_in(&self, column: &str, text: &StringArray) -> Option<Misfit> {
        if self.0.lock().contains(column) {
            return None;
        }
        let is_ascii = text.value_data().is_ascii();
        let blemish = |text: &str| match () {
            () if text.starts_with(' ') || text.ends_with(' ') => Some("a space before or after it"),
            () if is_ascii => None,
            () if text.contains('\u{a0}') => Some("a no-break space"),
            () => text.contains(|c| ('\u{300}'..='\u{36f}').contains(&c)).then_some("an accent apart from its letter"),
        };
        let (row, blemish) = text.iter().enumerate().find_map(|(row, text)| Some((row, blemish(text?)?)))?;
        self.0.lock().insert(column.to_owned());
        let (shown, flag) = (String::from_iter(text.value(row).chars().take(100)), type_flag(column, "TEXT"));
        Some((row, error!(Data, "{shown:?} has {blemish}, and is stored so; {flag} says that this is meant")))
    }
}
