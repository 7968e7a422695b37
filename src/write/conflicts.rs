//! `ON CONFLICT`: which incoming rows find a stored row, or an earlier incoming one, in their way.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use millpond_sql::OnConflict;

use super::TableWrite;
use crate::condition::Rule;
use crate::error::{Result, error, fail};
use crate::storage::{Io, Table, position_of};
use crate::zset::{Interner, KeySet, columns_at, show_row, take_rows};

pub(super) struct Conflicts {
    io: Io,
    table: Arc<Table>,
    arbiters: Vec<Arbiter>,
    updates: bool,
}

/// Some columns that the table keeps unique.
struct Arbiter {
    by: Vec<usize>,
    skips_nulls: bool,
    /// Their values in the incoming rows so far, and whether a row that has each is to be written.
    seen: Interner,
    is_taken: Vec<bool>,
}

/// One batch of incoming rows, less those that are left out.
pub(super) struct Sorted {
    pub(super) new: RecordBatch,
    /// For `DO UPDATE`: each stored row that is in the way, and the row whose way it is in.
    pub(super) stored: RecordBatch,
    pub(super) excluded: RecordBatch,
}

impl Conflicts {
    pub(super) fn new(write: &TableWrite, table: &Arc<Table>, clause: &OnConflict) -> Result<Self> {
        let (layout, updates) = (&table.layout, clause.update.is_some());
        let mut sets =
            Vec::from_iter(layout.key.clone().map(|key| (key, false)).into_iter().chain(write.run.engine.unique_sets(layout)?));
        let named = match &clause.constraint {
            None => clause.columns.clone(),
            Some(name) => {
                match layout.options.constraints.iter().find(|own| own.name.eq_ignore_ascii_case(name)).map(|own| &own.rule) {
                    Some(Rule::Unique(columns)) => columns.clone(),
                    _ if name.eq_ignore_ascii_case(&format!("{}_pkey", write.name))
                        && let Some(key) = layout.key_names() =>
                    {
                        key
                    }
                    _ => fail!(Plan, "the table has no key or UNIQUE constraint called {name}"),
                }
            }
        };
        if !named.is_empty() {
            let position =
                |name: &String| position_of(&layout.schema, name).ok_or_else(|| error!(Plan, "the table has no column {name}"));
            let wanted = named.iter().map(position).collect::<Result<BTreeSet<_>>>()?;
            let set = sets.into_iter().find(|(by, _)| BTreeSet::from_iter(by.iter().copied()) == wanted);
            sets =
                vec![set.ok_or_else(|| {
                    error!(Plan, "ON CONFLICT names ({}), which is neither the key nor UNIQUE", named.join(", "))
                })?];
        } else if updates && sets.len() != 1 {
            fail!(Plan, "ON CONFLICT DO UPDATE has to name the columns of the table's key, or of a UNIQUE constraint");
        }
        let arbiter = |(by, skips_nulls)| Arbiter { by, skips_nulls, seen: Interner::default(), is_taken: vec![] };
        Ok(Self { io: write.io.clone(), table: table.clone(), arbiters: sets.into_iter().map(arbiter).collect(), updates })
    }

    /// The rows have the table's visible columns.
    pub(super) async fn sort(&mut self, rows: &RecordBatch) -> Result<Sorted> {
        let Self { io, table, arbiters, updates } = self;
        let (len, wanted) = (rows.num_rows(), if *updates { table.layout.visible_columns() } else { vec![] });
        // For each arbiter that a row is subject to: the number of its values, and the stored row that has them.
        let (mut verdicts, mut stored) = (Vec::new(), rows.slice(0, 0));
        for Arbiter { by, skips_nulls, seen, is_taken } in arbiters.iter_mut() {
            let columns = columns_at(rows, by);
            let ((numbers, _), (keys, key_of)) = (seen.intern(&columns, len)?, KeySet::group(&columns, len)?);
            is_taken.resize(seen.len(), false);
            io.admit(seen.bytes())?;
            let (found, mut holders) = (io.lookup(table, by, &keys, &wanted, None).await?, vec![None; keys.len()]);
            (0..).zip(&found.keys).for_each(|(row, &key)| holders[key as usize] = Some(row));
            let is_subject = |row: usize| !*skips_nulls || columns.iter().all(|values| values.is_valid(row));
            verdicts
                .push(Vec::from_iter((0..len).map(|row| is_subject(row).then(|| (numbers[row], holders[key_of[row] as usize])))));
            stored = if *updates { found.rows } else { stored };
        }
        let (mut new, mut pairs) = (Vec::new(), Vec::<(u32, u32)>::new());
        for row in 0..len {
            let own = || verdicts.iter().enumerate().filter_map(|(at, verdicts)| Some((at, verdicts[row]?)));
            let (holder, repeated) =
                (own().find_map(|(_, (_, holder))| holder), own().find(|&(at, (number, _))| arbiters[at].is_taken[number]));
            match (repeated, holder) {
                (Some((at, _)), _) if *updates => {
                    fail!(
                        Data,
                        "ON CONFLICT DO UPDATE is given {} twice; give one row for each",
                        show_row(rows, &arbiters[at].by, row)
                    )
                }
                (None, Some(holder)) if *updates => pairs.push((holder, row as u32)),
                (None, None) => new.push(row as u32),
                _ => continue,
            }
            own().for_each(|(at, (number, _))| arbiters[at].is_taken[number] = true);
        }
        let (holders, excluded): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        Ok(Sorted { new: take_rows(rows, new)?, stored: take_rows(&stored, holders)?, excluded: take_rows(rows, excluded)? })
    }
}
