//! The indexes of one table by one set of columns, which share a folder, and the removal of those that are of no more use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::codes::has_code;
use super::{Indexed, Probes};
use crate::error::Result;
use crate::storage::{Collected, DIALECT, Io, Layout, Line, SMALL_ROWS, Snapshot, Table};
use crate::task::cores;
use crate::zset::{KeySet, TableMeasure};

const FOLDER: &str = "_indexes";
const ENDING: &str = ".index";

#[derive(Clone)]
pub(crate) struct IndexSet {
    pub(super) layout: Arc<Layout>,
    /// In the table's order, and never empty.
    pub(super) columns: Vec<usize>,
    /// Set for range indexes.
    pub(super) measure: Option<Arc<TableMeasure>>,
    /// The table's generation, in which columns keep their positions, and a hash of those.
    pub(crate) name: String,
}

impl IndexSet {
    /// The indexes that can serve a lookup by these columns, if any can.
    pub(in crate::storage) fn serving(layout: &Arc<Layout>, by: &[usize]) -> Option<Self> {
        let mut columns = Vec::from_iter(by.iter().copied().filter(|&column| has_code(layout.schema.field(column).data_type())));
        columns.sort_unstable();
        columns.dedup();
        let positions = Vec::from_iter(columns.iter().flat_map(|&column| (column as u32).to_le_bytes()));
        let name = format!("{}.{}", layout.generation, &blake3::hash(&positions).to_hex()[..16]);
        (!columns.is_empty()).then(|| Self { layout: layout.clone(), columns, measure: None, name })
    }

    /// The range indexes by a measure. What its functions give may differ from release to release.
    pub(crate) fn measuring(layout: &Arc<Layout>, measure: &Arc<TableMeasure>) -> Self {
        let text = format!("{} {DIALECT} {:?} {}", env!("CARGO_PKG_VERSION"), measure.columns, measure.text);
        let name = format!("{}.{}", layout.generation, &blake3::hash(text.as_bytes()).to_hex()[..16]);
        Self { layout: layout.clone(), columns: measure.columns.clone(), measure: Some(measure.clone()), name }
    }

    /// The indexes that a lookup by these columns needs. It needs none if it can search the order of the files.
    pub(crate) fn needed(layout: &Arc<Layout>, by: &[usize]) -> Option<Self> {
        Self::serving(layout, by).filter(|_| layout.searchable(by).is_empty())
    }

    /// `by` are the columns of the keys, and those that this set was made for.
    pub(in crate::storage) fn probes(&self, by: &[usize], keys: &KeySet) -> Arc<Probes> {
        let parts = self.columns.iter().filter_map(|column| by.iter().position(|own| own == column));
        Arc::new(Probes::new(keys, parts.collect()))
    }

    fn folder(&self, home: &str) -> String {
        format!("{home}/{FOLDER}/{}", self.name)
    }

    pub(super) fn path(&self, home: &str, file: Uuid) -> String {
        format!("{}/{file}{ENDING}", self.folder(home))
    }

    /// Builds the indexes that the table's files lack, and deletes those of files that it no longer has.
    pub(crate) async fn update(&self, io: &Io, table: &Table) -> Result<()> {
        let Some(home) = io.home.as_deref().filter(|_| !io.storage.read_only) else { return Ok(()) };
        let store = &io.storage.store;
        let mut stored = HashSet::<_>::from_iter(store.names(&self.folder(home)).await?.iter().filter_map(|name| file_of(name)));
        let lacking = table.files.iter().filter(|file| !stored.remove(&file.file.id));
        let builds = lacking.filter_map(|file| Indexed::new(io, self, file)).map(|index| async move { index.create().await });
        let builds = Vec::from_iter(builds);
        store.delete(stored.into_iter().map(|file| self.path(home, file)).collect()).await?;
        stream::iter(builds).buffer_unordered(cores() + 1).try_collect().await
    }
}

/// Whether a write to a table may use the set of this name: to find the rows that it replaces, or to check a condition.
fn serves_writes(layout: &Arc<Layout>, name: &str) -> bool {
    let is_it = |by: Vec<usize>| IndexSet::serving(layout, &by).is_some_and(|set| set.name == name);
    !layout.options.conditions.is_empty()
        || !layout.options.constraints.is_empty()
        || is_it(layout.identity())
        || is_it(layout.visible_columns())
}

fn file_of(name: &str) -> Option<Uuid> {
    Uuid::try_parse(name.strip_suffix(ENDING)?).ok()
}

impl Table {
    /// A digest of the files that are large enough to have indexes. `None` if none is.
    pub(crate) fn indexable(&self) -> Option<Uuid> {
        let large = self.files.iter().filter(|file| file.file.rows > SMALL_ROWS).map(|file| file.file.id.as_u128());
        large.reduce(|digest, id| digest ^ id).map(Uuid::from_u128)
    }
}

impl Line {
    /// Deletes the indexes that neither a view nor a write to one of the line's tables would use. `inputs` are the latest
    /// versions of those of the views' inputs that could be found.
    pub(crate) async fn collect_indexes(&self, state: &Snapshot, inputs: &[Arc<Table>]) -> Result<Collected> {
        let folder = format!("{}/{FOLDER}", self.folder);
        let ids =
            |table: &Arc<Table>| (table.layout.generation, HashSet::<_>::from_iter(table.files.iter().map(|file| file.file.id)));
        let files = HashMap::<_, _>::from_iter(state.tables.values().chain(inputs).map(ids));
        let own = HashMap::<_, _>::from_iter(state.tables.values().map(|table| (table.layout.generation, &table.layout)));
        let named = HashSet::<_>::from_iter(state.cursors.values().flat_map(|cursor| cursor.indexes.keys().map(String::as_str)));
        let (mut collected, mut doomed) = (Collected::default(), Vec::new());
        for (path, stored) in self.listing_of(&folder).await? {
            let parsed = path
                .strip_prefix(&folder)
                .and_then(|rest| rest.strip_prefix('/')?.split_once('/'))
                .and_then(|(set, name)| Some((set, Uuid::try_parse(set.split_once('.')?.0).ok()?, file_of(name)?)));
            let Some((set, generation, file)) = parsed else { continue };
            let is_used = named.contains(set) || own.get(&generation).is_some_and(|layout| serves_writes(layout, set));
            if !is_used || files.get(&generation).is_some_and(|ids| !ids.contains(&file)) {
                (collected.files, collected.bytes) = (collected.files + 1, collected.bytes + stored.size);
                doomed.push(path);
            }
        }
        if !doomed.is_empty() {
            self.storage.store.delete(doomed).await?;
            self.storage.store.prune(vec![folder]).await?;
        }
        Ok(collected)
    }
}
