//! Keeps a table's conditions true, and makes sure of those that a reader requires of a source.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};

use super::writing::Writing;
use super::{Engine, Input, Run, Terminal};
use crate::condition::{Added, Bound, Proof};
use crate::definition::{Compiled, Reference};
use crate::error::{ErrorKind, Result};
use crate::storage::{Edited, Kind, Position};

impl Engine {
    pub(crate) fn bind(&self, conditions: &[String], schema: &SchemaRef) -> Result<Vec<Arc<Bound>>> {
        let bind = |text: &String| {
            self.conditions
                .get_or_insert_with(&(text.clone(), schema.clone()), || Bound::new(&self.session, text, schema).map(Arc::new))
        };
        conditions.iter().map(bind).collect()
    }

    /// Those of a terminal's conditions that are sure to hold of the rows that it writes.
    pub(super) fn proved(
        &self,
        compiled: &Compiled,
        inputs: &[Input],
        conditions: &[String],
        appends: bool,
    ) -> Result<Vec<String>> {
        if conditions.is_empty() {
            return Ok(vec![]);
        }
        let given = inputs.iter().map(|input| self.bind(&input.table.layout.options.conditions, &input.table.layout.visible()));
        let conditions = self.bind(conditions, &compiled.schema)?;
        let proof = Proof::new(compiled, &given.collect::<Result<Vec<_>>>()?, &conditions);
        // An append's table holds more than the query's result, so what is unique in that need not be in the table.
        let holds = conditions
            .iter()
            .zip(proof.is_proved)
            .filter(|(condition, is_proved)| *is_proved && !(appends && condition.unique().is_some()));
        Ok(holds.map(|(condition, _)| condition.text.clone()).collect())
    }
}

impl Writing {
    /// Checks the written table's conditions that are not `proved`: on its new files, or on all of it for one that is new itself.
    pub(super) async fn uphold(&self, Edited { table, tally }: &Edited, proved: &[String]) -> Result<()> {
        let (layout, mut conditions) =
            (&table.layout, self.run.engine.bind(&table.layout.options.conditions, &table.layout.visible())?);
        let key = layout.key.as_ref().filter(|_| layout.kind == Kind::Merge);
        conditions.retain(|condition| !key.is_some_and(|key| condition.follows_from(key)));
        // The same text says something else of a column of another type.
        let keeps_type = |field: &FieldRef| layout.schema.field_with_name(field.name()).is_ok_and(|now| now == &**field);
        let old = self.old.as_ref().filter(|old| old.schema().fields().iter().all(keeps_type));
        let has_held = |condition: &Arc<Bound>| old.is_some_and(|old| old.layout.options.conditions.contains(&condition.text));
        let (mut held, mut new): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_held);
        held.retain(|condition| tally.added > 0 && !proved.contains(&condition.text));
        // A proof does not cover the rows that an append's table had before.
        new.retain(|condition| !proved.contains(&condition.text) || (layout.kind == Kind::Append && self.old.is_some()));
        if let Some(old) = old.filter(|_| !held.is_empty()) {
            Bound::check_all(&held, &self.io, table, &Added::Files(Arc::new(table.files_beyond(old)))).await?;
        }
        Bound::check_all(&new, &self.io, table, &Added::Files(table.clone())).await
    }
}

impl Run {
    /// Each condition that a terminal would keep, and whether it is proved.
    pub(crate) async fn verdicts(&self, terminal: &Terminal, sources: &[(Reference, usize)]) -> Result<Vec<(String, bool)>> {
        let (inputs, appends) = (self.read_all(sources).await?, terminal.append.is_some());
        let (compiled, kind) =
            (self.plan(terminal.definition.clone(), appends, &inputs)?, if appends { Kind::Append } else { Kind::Merge });
        let old = self.staged()?.state.tables.get(&self.output_name(&terminal.table)?).cloned();
        let conditions = terminal.choices.options(old.as_deref(), kind, &compiled.schema)?.conditions;
        let proved = self.engine.proved(&compiled, &inputs, &conditions, appends)?;
        Ok(conditions.into_iter().map(|text| (text.clone(), proved.contains(&text))).collect())
    }

    /// Checks conditions on an input, of which they held at an earlier position if one is given.
    pub(crate) async fn require(&self, input: Input, conditions: Vec<Arc<Bound>>, since: Option<Position>) -> Result<()> {
        let io = self.io();
        let check = async move {
            let changes = match since {
                Some(since) => input.changes(&io.storage, since).await?.ok(),
                None => None,
            };
            let added = match changes {
                Some(changes) => match changes.read(&io, &input.table.layout.columns()).await {
                    Err(error) if error.kind() == ErrorKind::Limit => None,
                    change => Some(Added::Rows(change?.expand(1)?)),
                },
                None => None,
            };
            Bound::check_all(&conditions, &io, &input.table, &added.unwrap_or_else(|| Added::Files(input.table.clone()))).await
        };
        self.engine.workers.run(check).await
    }
}
