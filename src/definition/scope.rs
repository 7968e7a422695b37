//! The names that a step can use, and the columns of the plan that they mean.

use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::Expr;

use crate::error::{Result, error, fail};

/// A name as written.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub(super) text: &'a str,
    /// If false, the name may match in another letter case when nothing matches exactly.
    pub(super) is_exact: bool,
}

impl<'a> Name<'a> {
    pub(super) fn exact(text: &'a str) -> Self {
        Self { text, is_exact: true }
    }

    pub(super) fn loose(text: &'a str) -> Self {
        Self { text, is_exact: false }
    }

    /// How closely the name matches `other`, if at all. Lower is closer.
    fn distance(self, other: &str) -> Option<u8> {
        if self.text == other {
            Some(0)
        } else {
            (!self.is_exact && self.text.to_lowercase() == other.to_lowercase()).then_some(1)
        }
    }
}

/// What can stand before a column's name.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub(super) enum Qualifier {
    Alias(String),
    /// `s0`, `s1` and so on.
    #[display("s{_0}")]
    Position(usize),
    Table(String),
}

impl Qualifier {
    /// Lower is closer. An alias outranks a position or a table that is spelt the same.
    fn distance(&self, name: Name) -> Option<(u8, u8)> {
        let rank = match self {
            Self::Alias(_) => 0,
            Self::Position(_) => 1,
            Self::Table(_) => 2,
        };
        Some((rank, name.distance(&self.to_string())?))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) name: String,
    /// The column's unique name in the plan.
    pub(super) id: String,
    pub(super) qualifiers: Vec<Qualifier>,
    /// One side's copy of a shared join key, which only a qualified name reaches.
    pub(super) is_hidden: bool,
}

impl Column {
    pub(super) fn expr(&self) -> Expr {
        Expr::Column(PlanColumn::new_unqualified(&self.id))
    }

    fn qualified(&self) -> String {
        self.qualifiers.first().map_or_else(|| self.name.clone(), |qualifier| format!("{qualifier}.{}", self.name))
    }
}

#[derive(Debug)]
pub(super) struct Scope {
    pub(super) columns: Vec<Column>,
    /// Sets of columns, by id, that are known to be unique. The best comes first.
    pub(super) keys: Vec<Vec<String>>,
    /// False if the keys rely on an input key that writes do not enforce, and that may therefore repeat.
    pub(super) keys_are_checked: bool,
    /// How many tables the rows come from.
    pub(super) tables: usize,
}

/// The items that are closest, among those that match at all.
fn closest<T, D: Ord + Copy>(items: impl Iterator<Item = T>, distance: impl Fn(&T) -> Option<D>) -> Vec<T> {
    let matches: Vec<_> = items.filter_map(|item| Some((distance(&item)?, item))).collect();
    let least = matches.iter().map(|(distance, _)| *distance).min();
    matches.into_iter().filter(|(distance, _)| Some(*distance) == least).map(|(_, item)| item).collect()
}

impl Scope {
    pub(super) fn visible(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_hidden)
    }

    /// The columns of `qualifier.*`, or of `*`.
    pub(super) fn under(&self, qualifier: Option<Name>) -> Vec<&Column> {
        match qualifier {
            Some(name) => {
                closest(self.columns.iter(), |column| column.qualifiers.iter().filter_map(|own| own.distance(name)).min())
            }
            None => self.visible().collect(),
        }
    }

    pub(super) fn find(&self, qualifier: Option<Name>, name: Name) -> Result<Option<&Column>> {
        match closest(self.under(qualifier).into_iter(), |column| name.distance(&column.name))[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            [first, second, ..] => {
                fail!(Plan, "the column {} is ambiguous: it could be {} or {}", name.text, first.qualified(), second.qualified())
            }
        }
    }

    /// A column given by its exact name, or else as `alias.column`.
    pub(super) fn named(&self, name: &str) -> Result<&Column> {
        let mut found = self.find(None, Name::exact(name))?;
        if let (None, Some((qualifier, column))) = (found, name.split_once('.')) {
            found = self.find(Some(Name::exact(qualifier)), Name::exact(column))?;
        }
        found.ok_or_else(|| self.unknown(name))
    }

    /// Fails if two visible columns have one name, since no qualifier tells them apart outside the steps.
    pub(super) fn check_names(&self) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        match self.visible().find(|column| !seen.insert(&column.name)) {
            Some(column) => fail!(Plan, "two columns are called {}; choose or rename them with select", column.name),
            None => Ok(()),
        }
    }

    pub(super) fn unknown(&self, name: &str) -> crate::Error {
        let known: Vec<_> = self.visible().map(Column::qualified).collect();
        error!(Plan, "there is no column {name}; the columns are {}", known.join(", "))
    }
}
