//! Which table a name means, where SQL has spelt it.

use super::Pond;
use crate::definition::{Definition, Reference, Source, pond_spelling};
use crate::error::{Result, fail};

impl Pond {
    /// The tables that a definition reads, each with the number of its `p`.
    pub(crate) async fn sources(&self, definition: &Definition) -> Result<Vec<(Reference, usize)>> {
        let mut sources = Vec::new();
        for Source { name, is_from_sql, site } in definition.sources(&self.run.engine.session)? {
            sources.push((if is_from_sql { self.meant_by(name).await? } else { name }, site));
        }
        Ok(sources)
    }

    /// A name in SQL, with the letter case of the pond and the table that it means, and whether that table exists.
    pub(crate) async fn spelt(&self, mut written: Reference) -> Result<(Reference, bool)> {
        if let Some(pond) = written.pond.as_ref().filter(|pond| *pond != self.name()) {
            let mut ponds = self.run.shared.terms.pins.mounts.names();
            if !ponds.contains(pond) {
                ponds.extend(self.run.engine.catalog.ponds_for(pond).await?);
            }
            written.pond = Some(pond_spelling(pond, ponds.iter().chain([&self.run.line.pond])));
        }
        let pond = self.run.pond_of(&written).await?;
        let spelt = Reference { table: pond.spelling(&written.table), pond: written.pond };
        let exists = pond.state.tables.contains_key(spelt.owner());
        Ok((spelt, exists))
    }

    /// The table that a query means by a name, which if it is bare may be a source's.
    pub(crate) async fn meant_by(&self, written: Reference) -> Result<Reference> {
        let (spelt, exists) = self.spelt(written.clone()).await?;
        if exists {
            self.see(&spelt.to_string())?;
        }
        if spelt.pond.is_some() || exists {
            return Ok(spelt);
        }
        let table = spelt.table;
        match self.ripple.seen.lock().iter().filter(|seen| seen.table.to_lowercase() == table.to_lowercase()).collect::<Vec<_>>()
            [..]
        {
            [] => Ok(written),
            [source] => Ok(source.clone()),
            [first, second, ..] => fail!(Plan, "the table {table} is ambiguous: it could be {first} or {second}"),
        }
    }
}
