//! A deployed pond's promise to its readers: within a major, its public tables and their columns stay, and types only widen.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use millpond_sql::type_name;
use semver::Version;

use crate::error::{Result, error};
use crate::storage::{DIALECT, Deployment, PromisedColumns, Snapshot, position_of};

/// What a run did, as far as the pond's contract is concerned.
pub(super) struct ContractCheck {
    pub(super) deployment: Deployment,
    pub(crate) written: BTreeSet<String>,
    pub(crate) dropped: BTreeSet<String>,
    /// Whether the pond's ripples are publishing the run. A transaction writes only some tables, and may drop one to rebuild it.
    pub(super) is_whole: bool,
}

impl ContractCheck {
    fn version(&self) -> &Version {
        &self.deployment.version
    }

    /// Checks a snapshot against the contracts of all versions up to this one, and adds the run's promises to the snapshot.
    pub(crate) fn uphold(&self, pond: &str, base: &Snapshot, state: &mut Snapshot, accepted: &[(String, Retyped)]) -> Result<()> {
        accepted.iter().for_each(|(table, change)| accept(state, table, change));
        if self.deployment.waives_contract {
            state.contracts.clear();
            return Ok(());
        }
        for name in self.deployment.unmodelled(base).filter(|name| self.dropped.contains(*name)) {
            for contract in state.contracts.iter_mut().map(|(_, contract)| Arc::make_mut(contract)) {
                contract.tables.remove(name);
                contract.always_written.iter_mut().for_each(|always_written| always_written.retain(|other| other != name));
            }
        }
        if let Some((since, breach)) = self.breach(state) {
            let remedy = "release that as a new major version, or use reset-contract if nothing downstream depends on it";
            return Err(error!(Contract, "{pond} {} breaks the contract of {since}: {breach}; {remedy}", self.version()));
        }
        let mut own = state.contracts.get(self.version()).map(|own| (**own).clone()).unwrap_or_default();
        let public: Vec<_> = state.public().filter(|(name, _)| self.written.contains(*name)).collect();
        for (name, table) in &public {
            let columns = PromisedColumns(table.layout.visible());
            if state.contracts.range(..=self.version().clone()).rev().find_map(|(_, promised)| promised.tables.get(*name))
                != Some(&columns)
            {
                own.tables.insert((*name).clone(), columns);
            }
        }
        if self.is_whole {
            let written = BTreeSet::from_iter(public.into_iter().map(|(name, _)| name.clone()));
            own.dialect = DIALECT;
            own.always_written = Some(own.always_written.map_or(written.clone(), |always_written| &always_written & &written));
        }
        if own != Default::default() {
            state.contracts.insert(self.version().clone(), Arc::new(own));
        }
        Ok(())
    }

    /// The type changes that a later SQL dialect may have caused, in tables that are written directly and not by a trickle.
    ///
    /// Such a table's query is unknown. So any change between numeric types, or between temporal types, counts, but only in the
    /// first run under that dialect of a version that has run before.
    pub(crate) fn retyped(&self, base: &Snapshot, state: &Snapshot) -> Vec<(String, Retyped)> {
        let is_first =
            state.contracts.get(self.version()).is_some_and(|own| own.always_written.is_some() && own.dialect < DIALECT);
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

    fn breach<'a>(&self, state: &'a Snapshot) -> Option<(&'a Version, String)> {
        let contracts = || state.contracts.range(..=self.version().clone());
        for (since, contract) in contracts() {
            for (name, PromisedColumns(promised)) in &contract.tables {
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
        // A table outlives the code that wrote it, so a missing write is the only sign that a later version has dropped or
        // renamed it. A folder of SQL instead reports such a table as stale in each run.
        let (since, always_written) =
            contracts().rev().find_map(|(since, contract)| Some((since, contract.always_written.as_ref()?)))?;
        let is_new_code = self.is_whole && since != self.version() && self.deployment.models.is_none();
        let dropped = always_written.difference(&self.written).next().filter(|_| is_new_code)?;
        Some((since, format!("no ripple writes the table {dropped} any more")))
    }
}

/// Rewrites every version's contract to allow a column's changed type.
fn accept(state: &mut Snapshot, table: &str, change: &Retyped) {
    let is_broken = |field: &Field| *field.name() == change.column && !is_widening(field.data_type(), &change.to);
    for (_, contract) in state.contracts.iter_mut() {
        let Some(PromisedColumns(promised)) =
            contract.tables.get(table).filter(|own| own.0.fields().iter().any(|field| is_broken(field)))
        else {
            continue;
        };
        let field =
            |own: &FieldRef| if is_broken(own) { Field::new(own.name(), change.to.clone(), true).into() } else { own.clone() };
        let fitted = PromisedColumns(Schema::new(Vec::from_iter(promised.fields().iter().map(field))).into());
        Arc::make_mut(contract).tables.insert(table.to_owned(), fitted);
    }
}

fn narrowing(table: &str, promised: &Schema, now: &Schema) -> Option<String> {
    promised.fields().iter().find_map(|field| {
        let (column, from) = (field.name(), field.data_type());
        match now.field_with_name(column).map(|field| field.data_type()) {
            Ok(to) if is_widening(from, to) => None,
            Ok(to) => Some(format!("the column {column} of {table} has changed from {from} to {to}")),
            Err(_) => Some(format!("the column {column} of {table} is gone")),
        }
    })
}

/// Compares stored types, in which integers are signed and timestamps have one unit. A reader's arithmetic has to keep its
/// meaning, so an integer does not widen to a float or a decimal.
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

pub(crate) struct Retyped {
    pub(crate) column: String,
    pub(crate) from: DataType,
    pub(crate) to: DataType,
}

impl Retyped {
    pub(crate) fn between(old: &Schema, new: &Schema) -> Vec<Self> {
        let change = |field: &FieldRef| {
            let to = new.field(position_of(new, field.name())?).data_type();
            (to != field.data_type()).then(|| Self {
                column: field.name().clone(),
                from: field.data_type().clone(),
                to: to.clone(),
            })
        };
        old.fields().iter().filter_map(change).collect()
    }

    pub(crate) fn warning(&self) -> String {
        format!(
            "the column {} has changed from {} to {}, because this release has new SQL type rules",
            self.column,
            type_name(&self.from),
            type_name(&self.to)
        )
    }
}
