//! A deployed pond's promise to its readers: within a major, its public tables and their columns stay, and types only widen.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use semver::Version;

use super::dialect::Retyped;
use crate::error::{Result, error};
use crate::storage::{Columns, DIALECT, Deployment, State};

/// What a run did, as far as its contract cares.
pub(super) struct Deeds<'a> {
    pub(super) deployment: &'a Deployment,
    pub(super) written: BTreeSet<String>,
    pub(super) dropped: BTreeSet<String>,
    /// Whether ripples are publishing it. A transaction writes only some tables, and may leave one to be rebuilt.
    pub(super) is_whole: bool,
}

impl Deeds<'_> {
    fn version(&self) -> &Version {
        &self.deployment.version
    }

    /// Checks a state against the contracts of the versions up to this one, and records in it what is new.
    pub(super) fn uphold(&self, pond: &str, base: &State, state: &mut State) -> Result<()> {
        if self.deployment.waives_contract {
            state.contracts.clear();
            return Ok(());
        }
        for name in self.deployment.unmodelled(base).filter(|name| self.dropped.contains(*name)) {
            for contract in state.contracts.values_mut().map(Arc::make_mut) {
                contract.tables.remove(name);
                contract.staples.iter_mut().for_each(|staples| staples.retain(|other| other != name));
            }
        }
        if let Some((since, breach)) = self.breach(state) {
            let remedy = "release that as a new major version, or reset the contract if no reader would mind";
            return Err(error!(Contract, "{pond} {} breaks the contract of {since}: {breach}; {remedy}", self.version()));
        }
        let mut own = state.contracts.get(self.version()).map(|own| (**own).clone()).unwrap_or_default();
        let public: Vec<_> = state.public().filter(|(name, _)| self.written.contains(*name)).collect();
        for (name, table) in &public {
            let columns = Columns(table.layout.visible());
            if state.contracts.range(..=self.version()).rev().find_map(|(_, promised)| promised.tables.get(*name))
                != Some(&columns)
            {
                own.tables.insert((*name).clone(), columns);
            }
        }
        if self.is_whole {
            let written = BTreeSet::from_iter(public.into_iter().map(|(name, _)| name.clone()));
            own.dialect = DIALECT;
            own.staples = Some(own.staples.map_or(written.clone(), |staples| &staples & &written));
        }
        if own != Default::default() {
            state.contracts.insert(self.version().clone(), Arc::new(own));
        }
        Ok(())
    }

    /// Each table that is given its rows, with the columns that may owe their new types to a new dialect of SQL.
    ///
    /// Its query is not known. So this takes any change from one kind of number or of time to another, in the first run under that
    /// dialect of a version that has run before.
    pub(super) fn retyped(&self, base: &State, state: &State) -> Vec<(String, Retyped)> {
        let is_first = state.contracts.get(self.version()).is_some_and(|own| own.staples.is_some() && own.dialect < DIALECT);
        let given = self.written.iter().filter(|name| is_first && self.is_whole && !state.cursors.contains_key(*name));
        let changes = given.filter_map(|name| {
            let changes = Retyped::between(&base.tables.get(name)?.layout.visible(), &state.tables.get(name)?.layout.visible());
            Some(changes.into_iter().map(|change| (name.clone(), change)))
        });
        let is_alike = |Retyped { from, to, .. }: &Retyped| {
            (from.is_numeric() && to.is_numeric()) || (from.is_temporal() && to.is_temporal())
        };
        changes.flatten().filter(|(_, change)| is_alike(change)).collect()
    }

    fn breach<'a>(&self, state: &'a State) -> Option<(&'a Version, String)> {
        let contracts = || state.contracts.range(..=self.version());
        for (since, contract) in contracts() {
            for (name, Columns(promised)) in &contract.tables {
                let breach = match state.tables.get(name) {
                    None => (self.is_whole || self.dropped.contains(name)).then(|| format!("the table {name} is gone")),
                    Some(_) if !self.written.contains(name) => None,
                    Some(table) if table.layout.options.private => Some(format!("the table {name} has become private")),
                    Some(table) => narrowing(name, promised, &table.layout.visible()),
                };
                if let Some(breach) = breach {
                    return Some((since, breach));
                }
            }
        }
        // A table outlives the code that wrote it, so this is the only sign that a new version has dropped or renamed it. A folder
        // of SQL names such a table in each run instead.
        let (since, staples) = contracts().rev().find_map(|(since, contract)| Some((since, contract.staples.as_ref()?)))?;
        let is_new_code = self.is_whole && since != self.version() && self.deployment.models.is_none();
        let dropped = staples.difference(&self.written).next().filter(|_| is_new_code)?;
        Some((since, format!("no ripple writes the table {dropped} any more")))
    }
}

/// Makes every version's promise fit a column's new type.
pub(super) fn accept(state: &mut State, table: &str, change: &Retyped) {
    let is_broken = |field: &Field| *field.name() == change.column && !is_widening(field.data_type(), &change.to);
    for contract in state.contracts.values_mut() {
        let Some(Columns(promised)) =
            contract.tables.get(table).filter(|own| own.0.fields().iter().any(|field| is_broken(field)))
        else {
            continue;
        };
        let field =
            |own: &FieldRef| if is_broken(own) { Field::new(own.name(), change.to.clone(), true).into() } else { own.clone() };
        let fitted = Columns(Schema::new(Vec::from_iter(promised.fields().iter().map(field))).into());
        Arc::make_mut(contract).tables.insert(table.to_owned(), fitted);
    }
}

fn narrowing(table: &str, promised: &Schema, now: &Schema) -> Option<String> {
    promised.fields().iter().find_map(|field| {
        let (column, from) = (field.name(), field.data_type());
        match now.field_with_name(column).map(|field| field.data_type()) {
            Ok(to) if is_widening(from, to) => None,
            Ok(to) => Some(format!("the column {column} of {table} has gone from {from} to {to}")),
            Err(_) => Some(format!("the column {column} of {table} is gone")),
        }
    })
}

/// Of stored types, in which integers are signed and timestamps have one unit. A reader's arithmetic has to mean the same,
/// so an integer does not widen to a float or a decimal.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal128(digits, scale), DataType::Decimal128(new_digits, new_scale)) => {
            scale <= new_scale && i16::from(*digits) - i16::from(*scale) <= i16::from(*new_digits) - i16::from(*new_scale)
        }
        _ if (from.is_integer() && to.is_integer()) || (from.is_floating() && to.is_floating()) => {
            from.primitive_width() <= to.primitive_width()
        }
        _ => from == to,
    }
}
