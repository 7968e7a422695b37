//! Compares a maintained table with a recompute from its inputs as its cursor last read them.
//!
//! The recompute uses as few optimiser rules as it can, so that a faulty rule does not give the same wrong rows twice.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{Effort, plain_session};

use super::history;
use crate::definition::{Compiled, Definition};
use crate::error::{ErrorKind, Result};
use crate::operators::Recompute;
use crate::plan::{maintainable, sorting_joins};
use crate::run::Engine;
use crate::storage::{
    Batches, Catalog, DIALECT, Io, Kind, Origin, OutsideAddress, Position, Scanner, Snapshot, Storage, Table, conform, outside_at,
};
use crate::task::with_ample_stack;
use crate::zset::Flat;

pub(crate) enum Comparison {
    Equal,
    /// How many rows the table has, and how many the recompute.
    Differs(u64, u64),
    /// Why the two cannot be compared.
    Skipped(String),
}

/// The count of some rows and the sum of their hashes, which their order does not change.
#[derive(Default, PartialEq)]
struct Digest(u64, u64);

/// `name` is a table in `state` that has a cursor. `catalog` has to be over `storage`.
pub(crate) async fn verify(
    engine: &Engine,
    storage: &Arc<Storage>,
    catalog: &Catalog,
    state: &Snapshot,
    name: &str,
) -> Result<Comparison> {
    let skipped = |reason: &str| Ok(Comparison::Skipped(reason.to_owned()));
    let (Some(table), Some(cursor), Some(recipe)) = (state.tables.get(name), state.cursors.get(name), state.recipes.get(name))
    else {
        return skipped("it is not a view's table");
    };
    let Some(steps) = &recipe.steps else { return skipped("it holds a closure, or an Expr that has no equivalent in SQL") };
    if table.layout.kind == Kind::Append {
        return skipped("an append output keeps rows that a recompute lacks");
    } else if table.position() != cursor.output {
        return skipped("another kind of write has changed it since");
    } else if !cursor.closed.is_empty() {
        return skipped("it keeps what expired rows contributed, which a recompute lacks");
    } else if cursor.dialect < DIALECT {
        return skipped("an earlier release's SQL wrote it, and its next run recomputes it");
    }
    let mut inputs = Vec::new();
    for ((origin, address), &position) in recipe.inputs.iter().zip(&cursor.inputs) {
        match input_at(storage, catalog, origin, address.as_ref(), position).await? {
            Some(input) => inputs.push((origin.table.clone(), input)),
            None => {
                return skipped(&format!("{}.{} can no longer be read as of the view's last refresh", origin.pond, origin.table));
            }
        }
    }
    let (definition, session) = (Definition::from_json(steps)?, engine.session.clone());
    let layouts = Vec::from_iter(inputs.iter().map(|(name, input)| (name.clone(), input.layout.clone())));
    if definition.sources(&session)?.len() != inputs.len() {
        return skipped("its query now names other tables");
    }
    let compiled = match with_ample_stack(|| definition.compile(&session, false, &layouts, (engine.clock)())) {
        Err(error) => return skipped(&format!("this program cannot plan it: {error}")),
        Ok(compiled) if compiled.reads_clock && (compiled.tree.is_err() || cursor.clock.is_none()) => {
            return skipped("it calls a function whose result changes");
        }
        Ok(compiled) if compiled.schema != *table.schema() && cursor.history.is_none() => {
            return skipped("its query now gives other columns");
        }
        Ok(compiled) => compiled,
    };
    let io = Io { f: cursor.clock.map_or(0, |clock| clock.from), ..Io::reading(storage.clone(), engine.context.clone()) };
    let stored = if cursor.history.is_some() { history::current(&io, table, &compiled.schema) } else { io.scan(table) };
    let compare = async move {
        let digest_of =
            async |plan: &LogicalPlan, session: &SessionState| match recompute(session, &io, plan, &compiled, &inputs).await {
                Err(error) if error.is_exhaustion() => recompute(&sorting_joins(session), &io, plan, &compiled, &inputs).await,
                recomputed => recomputed,
            };
        let plain = with_ample_stack(|| maintainable(&session, compiled.written.clone(), Effort::Least))?;
        let (recomputed, if_equal) = match digest_of(&plain, &plain_session(&session)).await {
            // Only the optimised plan avoids evaluating a value that nothing uses, or whose row a later filter removes.
            Err(error) if error.kind() == ErrorKind::Data || error.is_exhaustion() => {
                let note = format!("it equals its optimised recompute, but the plain one fails: {error}");
                (digest_of(&compiled.plan, &session).await?, Comparison::Skipped(note))
            }
            recomputed => (recomputed?, Comparison::Equal),
        };
        let stored = digest(stored).await?;
        Ok(if stored == recomputed { if_equal } else { Comparison::Differs(stored.0, recomputed.0) })
    };
    engine.workers.run(compare).await
}

async fn input_at(
    storage: &Arc<Storage>,
    catalog: &Catalog,
    origin: &Origin,
    address: Option<&OutsideAddress>,
    position: Position,
) -> Result<Option<Arc<Table>>> {
    let is_it = |table: &Arc<Table>| table.position() == position;
    let Some(major) = origin.major else {
        let Some(OutsideAddress { url, keys }) = address else { return Ok(None) };
        return Ok(outside_at(url)?.with_keys(keys.clone()).named(storage, &origin.pond, &origin.table).await?.filter(is_it));
    };
    catalog.line(&origin.pond, major).table_at(&origin.table, position).await
}

/// Reads and writes no state table.
async fn recompute(
    session: &SessionState,
    io: &Io,
    plan: &LogicalPlan,
    compiled: &Compiled,
    inputs: &[(String, Arc<Table>)],
) -> Result<Digest> {
    let inputs = &inputs.iter().map(|(_, table)| Scanner::provider(&io.storage, table)).enumerate().collect();
    let rows = Recompute::stateless(session, io, inputs).run(plan).await?;
    let (schema, columns) = (compiled.schema.clone(), Vec::from_iter(0..compiled.schema.fields().len()));
    digest(rows.map(move |rows| conform(&rows?, &columns, &schema)).boxed()).await
}

async fn digest(mut rows: Batches) -> Result<Digest> {
    let mut digest = Digest::default();
    while let Some(batch) = rows.try_next().await? {
        let hashes = Flat::new(batch.columns())?.hashes(batch.num_rows());
        digest = Digest(digest.0 + hashes.len() as u64, hashes.into_iter().fold(digest.1, u64::wrapping_add));
    }
    Ok(digest)
}
