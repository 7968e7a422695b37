//! Keeps a table's conditions true, and makes sure of those that a reader requires of a source.

use std::sync::Arc;

use arrow::datatypes::FieldRef;

use super::TableWrite;
use crate::condition::{Added, BoundCondition};
use crate::error::{ErrorKind, Result};
use crate::run::{Input, Run};
use crate::storage::{Edited, Kind, Position};

impl TableWrite {
    /// Checks the conditions that are not `proved`: on the added files, or on the whole table for one that has not held before.
    pub(crate) async fn uphold(&self, Edited { table, tally }: &Edited, proved: &[String]) -> Result<()> {
        let (layout, conditions) =
            (&table.layout, self.run.engine.bind(&table.layout.options.conditions, &table.layout.visible())?);
        // A condition's meaning changes with the types of its columns.
        let keeps_type = |field: &FieldRef| layout.schema.field_with_name(field.name()).is_ok_and(|now| now == &**field);
        let old = self.old.as_ref().filter(|old| old.schema().fields().iter().all(keeps_type));
        let has_held =
            |condition: &Arc<BoundCondition>| old.is_some_and(|old| old.layout.options.conditions.contains(&condition.text));
        let (mut held, mut new): (Vec<_>, Vec<_>) = conditions.into_iter().partition(has_held);
        for (constraint, bound) in layout.options.constraints.iter().zip(self.run.engine.bind_constraints(layout)?) {
            if old.is_some_and(|old| old.layout.options.constraints.contains(constraint)) { &mut held } else { &mut new }
                .push(bound);
        }
        let key = layout.key.as_ref().filter(|_| layout.kind == Kind::Merge);
        for conditions in [&mut held, &mut new] {
            conditions.retain(|condition| !key.is_some_and(|key| condition.follows_from(key)));
        }
        held.retain(|condition| tally.added > 0 && !proved.contains(&condition.text));
        // A proof does not cover the rows that an append table already had.
        new.retain(|condition| !proved.contains(&condition.text) || (layout.kind == Kind::Append && self.old.is_some()));
        if let Some(old) = old.filter(|_| !held.is_empty()) {
            BoundCondition::check_all(&held, &self.io, table, &Added::Files(Arc::new(table.files_beyond(old)))).await?;
        }
        BoundCondition::check_all(&new, &self.io, table, &Added::Files(table.clone())).await
    }
}

/// Checks conditions on an input. With `since`, they are known to have held at that position, so the added rows suffice.
pub(crate) async fn require(
    run: &Run,
    input: Input,
    conditions: Vec<Arc<BoundCondition>>,
    since: Option<Position>,
) -> Result<()> {
    let io = run.io();
    let check = async move {
        let changes = match since {
            Some(since) => input.changes(&io.storage, since).await?.ok(),
            None => None,
        };
        let added = match changes {
            Some(changes) => match io.changes(&changes, &input.table.layout.columns()).await {
                Err(error) if error.kind() == ErrorKind::Limit => None,
                change => Some(Added::Rows(change?.expand(1)?)),
            },
            None => None,
        };
        BoundCondition::check_all(&conditions, &io, &input.table, &added.unwrap_or_else(|| Added::Files(input.table.clone())))
            .await
    };
    run.engine.workers.run(check).await
}
