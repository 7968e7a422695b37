//! A folder of outside tables, and the last version that this process has seen of each.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use url::Url;
use uuid::Uuid;

use super::{DeltaCommit, FileAction, Foreign, Keys, Latest, OutsideAddress, commit_path, path_of};
use crate::error::{Result, error};
use crate::storage::store::if_found;
use crate::storage::{DataFile, Holds, Layout, Position, Storage, Table, Version};

pub(super) const REQUESTS_AT_ONCE: usize = 16;
/// A table that is more commits behind than this is loaded afresh, since a Delta checkpoint is then quicker.
const MOST_COMMITS_REPLAYED: usize = 64;

pub(crate) struct Outside {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) url: Url,
    keys: Option<Keys>,
    /// Each table with the metadata of its last commit's file, which changes if the table is recreated.
    seen: Mutex<HashMap<String, (Arc<Table>, ObjectMeta)>>,
}

impl DataFile {
    /// Tells a file with one deletion vector from the same file with another.
    pub(super) fn identity(&self) -> u128 {
        self.deleted.as_ref().map_or(self.file.id, |vector| vector.id).as_u128()
    }
}

pub(super) fn identity_of<'a>(files: impl IntoIterator<Item = &'a Arc<DataFile>>) -> u128 {
    files.into_iter().fold(0, |all, file| all ^ file.identity())
}

/// The stamp is the XOR of the files' identities and of the row count plus one, so XOR with those files gives the count back.
/// Format 1's stamps have only the files, and give 0.
fn table_of(layout: Arc<Layout>, number: u64, files: Vec<Arc<DataFile>>) -> Arc<Table> {
    let rows: u64 = files.iter().map(|file| file.live_rows()).sum();
    let stamp = Uuid::from_u128(identity_of(&files) ^ (u128::from(rows) + 1));
    let version = Version::foreign(Position { generation: layout.generation, run: number, stamp });
    Arc::new(Table { layout, version: Arc::new(version), files })
}

async fn added(
    foreign: &Foreign,
    storage: &Arc<Storage>,
    layout: &Arc<Layout>,
    actions: Vec<FileAction>,
) -> Result<Vec<Arc<DataFile>>> {
    stream::iter(actions)
        .map(|action| foreign.added(storage, layout, action))
        .buffered(REQUESTS_AT_ONCE)
        .boxed()
        .try_collect()
        .await
}

impl Outside {
    /// `objects` has to be rooted so that the path of a URL is also the path in the store.
    pub(crate) fn new(objects: Arc<dyn ObjectStore>, url: Url) -> Self {
        Self { objects, url, keys: None, seen: Mutex::default() }
    }

    pub(crate) fn with_keys(self, keys: Option<Keys>) -> Self {
        Self { keys, ..self }
    }

    pub(crate) fn address(&self) -> OutsideAddress {
        OutsideAddress { url: self.url.to_string(), keys: self.keys.clone() }
    }

    /// The table that `source.name` means. A source that is one table gives that under its own name, and under its folder's.
    /// One whose name is its URL has to be a table.
    pub(crate) async fn named(&self, storage: &Arc<Storage>, source: &str, name: &str) -> Result<Option<Arc<Table>>> {
        if source == self.url.as_str() {
            let table = self.table(storage, "").await?;
            return table.ok_or_else(|| error!(Missing, "there is no Delta table at {source}")).map(Some);
        }
        let folder = path_of(&self.url)?;
        let may_be_whole =
            [Some(source), folder.filename()].iter().flatten().any(|own| own.to_lowercase() == name.to_lowercase());
        let is_whole = may_be_whole && self.seen.lock().contains_key("");
        match if is_whole { None } else { self.table(storage, name).await? } {
            None if may_be_whole => self.table(storage, "").await,
            found => Ok(found),
        }
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    /// The names of the subfolders, which need not all be tables.
    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let folders = self.objects.list_with_delimiter(Some(&path_of(&self.url)?)).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename()).map(str::to_owned).collect())
    }

    /// The latest version of a table, if there is one. With no name, the folder is the table.
    pub(crate) async fn table(&self, storage: &Arc<Storage>, name: &str) -> Result<Option<Arc<Table>>> {
        let mut root = self.url.clone();
        root.path_segments_mut()
            .map_err(|()| error!(Plan, "the URL is not that of a folder"))?
            .pop_if_empty()
            .extend([name].into_iter().filter(|name| !name.is_empty()))
            .push("");
        let seen = self.seen.lock().remove(name);
        let latest = async {
            if let Some((table, made)) = seen
                && let Some((table, made)) = self.catch_up(storage, table, made).await?
            {
                return Ok(Some((table, Some(made))));
            }
            self.load(storage, &root, name).await
        };
        let Some((table, made)) = latest.await.map_err(|error: crate::Error| error.within(&root))? else { return Ok(None) };
        self.seen.lock().extend(made.map(|made| (name.to_owned(), (table.clone(), made))));
        Ok(Some(table))
    }

    async fn load(&self, storage: &Arc<Storage>, root: &Url, name: &str) -> Result<Option<(Arc<Table>, Option<ObjectMeta>)>> {
        let log = self.objects.list(Some(&path_of(root)?.join("_delta_log")));
        let is_versioned =
            |file: &ObjectMeta| file.location.extension().is_some_and(|ending| ["json", "parquet"].contains(&ending));
        if !log.try_any(|file| std::future::ready(is_versioned(&file))).await? {
            return Ok(None);
        }
        let latest = Latest::read(self.objects.clone(), root.clone()).await?;
        let key = self.keys.as_ref().map(|keys| keys.of(name)).transpose()?.flatten();
        let (layout, foreign) = Foreign::layout(self.objects.clone(), root.clone(), &latest, key)?;
        let made = if_found(self.objects.head(&commit_path(root, latest.version)?).await)?.filter(|made| {
            latest
                .listed
                .is_some_and(|listed| (listed.size, listed.last_modified) == (made.size, made.last_modified.timestamp_millis()))
        });
        let files = added(&foreign, storage, &layout, latest.files).await?;
        Ok(Some((table_of(layout, latest.version, files), made)))
    }

    /// Applies the commits after the table's version. `None` if the table has to be loaded afresh.
    async fn catch_up(
        &self,
        storage: &Arc<Storage>,
        mut table: Arc<Table>,
        mut made: ObjectMeta,
    ) -> Result<Option<(Arc<Table>, ObjectMeta)>> {
        let (layout, first) = (table.layout.clone(), made.clone());
        let Some(foreign) = &layout.foreign else { return Ok(None) };
        for _ in 0..MOST_COMMITS_REPLAYED {
            let number = table.position().run + 1;
            let Some((commit, file)) = DeltaCommit::read(&*self.objects, &foreign.root, number).await? else {
                // Check last that the starting commit is still there, since a log clean-up deletes the oldest commits first.
                let is_same = if_found(self.objects.head(&first.location).await)?.is_some_and(|now| now.e_tag == first.e_tag);
                return Ok((is_same && first.e_tag.is_some()).then_some((table, made)));
            };
            if commit.metadata.is_some() || commit.sets_protocol {
                break;
            }
            let named =
                commit.removed.iter().chain(&commit.added).map(|action| Ok(foreign.file(action, Holds::Rows)?.identity()));
            let replaced = named.collect::<Result<HashSet<_>>>()?;
            // A file that a later commit removes may be gone already.
            let Ok(new) = added(foreign, storage, &layout, commit.added).await else { break };
            let kept = table.files.iter().filter(|file| !replaced.contains(&file.identity())).cloned();
            (table, made) = (table_of(layout.clone(), number, kept.chain(new).collect()), file);
        }
        Ok(None)
    }
}
