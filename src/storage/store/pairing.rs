//! Where a catchment's data and its catalog are, and the check that the two belong together.
//!
//! Data that is written under a catalog which is not its own would be taken for abandoned, and collected. So where the two are
//! apart, each holds the same small file. A copy of the data has that file too, so the catalog also records where its data is.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::interface::Identity;
use super::read_only::ReadOnly;
use super::{DocumentStore, Durability, Store};
use crate::error::{Result, fail};
use crate::storage::Catalog;
use crate::storage::log::{encode, read_document};
use crate::task::blocking;

const PAIRING: &str = "_pairing.json";
const PLACES: &str = "_places.json";

#[derive(PartialEq, Serialize, Deserialize)]
struct Pairing {
    id: Uuid,
    /// Where the data was when it was paired with the catalog.
    data: String,
}

/// Where the data and the catalog were when they were last opened for writing.
#[derive(Serialize, Deserialize)]
struct Places {
    data: Identity,
    catalog: Identity,
}

pub(crate) struct Stores {
    pub(crate) data: Arc<dyn Store>,
    /// `None` if the catalog is kept with the data.
    pub(crate) catalog: Option<Arc<dyn DocumentStore>>,
    pub(crate) read_only: bool,
}

impl Stores {
    /// Checks that data and catalog belong together, or pairs them if both are unused. `has_moved` says the data is no copy.
    pub(crate) async fn check(&self, has_moved: bool) -> Result<()> {
        let (data, root) = (&*self.data as &dyn DocumentStore, self.data.location(""));
        let Some(catalog) = self.catalog.as_deref() else {
            if data.read(PAIRING).await?.is_some() {
                fail!(
                    Plan,
                    "the catalog of {root} is stored separately from its data; pass both --root and --catalog, as when it was first opened"
                );
            }
            return Ok(());
        };
        // This comes first, since another process may pair the two and write a pond at any moment.
        let is_new = data.read(PAIRING).await?.is_none() && !holds_a_log(catalog).await?;
        if is_new && holds_a_log(data).await? && data.read(PAIRING).await?.is_none() {
            fail!(Plan, "{root} keeps its catalog with its data; open it without another");
        }
        if is_new && self.read_only {
            return Ok(());
        }
        if is_new {
            let pairing = Pairing { id: Uuid::new_v4(), data: root.clone() };
            catalog.create(PAIRING, encode(&pairing)?, Durability::After(vec![])).await?;
        }
        let pairing = match (read_document::<Pairing>(data, PAIRING).await?, read_document::<Pairing>(catalog, PAIRING).await?) {
            (Some(ours), Some(theirs)) if ours == theirs => theirs,
            (None, Some(theirs)) if is_new && theirs.data == root => {
                data.replace(PAIRING, encode(&theirs)?).await.map(|()| theirs)?
            }
            (_, Some(theirs)) => {
                fail!(Plan, "the catalog belongs to the data first put at {}, not to what is at {root}", theirs.data)
            }
            (_, None) => fail!(Plan, "the catalog is not that of the data at {root}"),
        };
        if self.read_only { Ok(()) } else { check_place(data, catalog, &pairing, has_moved).await }
    }

    /// The data's store and the catalog's, both of which refuse writes if `read_only` is set.
    pub(in crate::storage) fn into_stores(self) -> (Arc<dyn Store>, Arc<dyn DocumentStore>) {
        let catalog = self.catalog.unwrap_or_else(|| self.data.clone());
        if self.read_only { (Arc::new(ReadOnly(self.data)), Arc::new(ReadOnly(catalog))) } else { (self.data, catalog) }
    }
}

/// Refuses a copy of the data with the original's catalog, since its runs would name files that the original lacks.
async fn check_place(data: &dyn DocumentStore, catalog: &dyn DocumentStore, pairing: &Pairing, has_moved: bool) -> Result<()> {
    let now = Places { data: data.identity(), catalog: catalog.identity() };
    let original = match read_document::<Places>(catalog, PLACES).await? {
        Some(then) if then.data.is(&now.data) && then.catalog.is(&now.catalog) => return Ok(()),
        // With a copy of the catalog, a copy of the data is a catchment of its own.
        Some(then) => (!then.data.is(&now.data) && then.catalog.is(&now.catalog)).then_some(then.data.location),
        // Format 1 noted only the path.
        None => {
            let first = Path::new(&pairing.data).join(PAIRING);
            let is_still_there = pairing.data.contains("://") || blocking(move || Ok(first.exists())).await?;
            (pairing.data != now.data.location && is_still_there).then(|| pairing.data.clone())
        }
    };
    if let Some(original) = original.filter(|_| !has_moved) {
        fail!(
            Plan,
            "{} is a copy of the data that the catalog has at {original}; open it as read-only, or if it has replaced \
             the original permanently, open it once with --data-moved or data_moved()",
            now.data.location
        );
    }
    catalog.replace(PLACES, encode(&now)?).await
}

pub(in crate::storage) async fn holds_a_log(documents: &dyn DocumentStore) -> Result<bool> {
    for pond in documents.folders().await?.iter().filter(|pond| Catalog::check_name(pond).is_ok()) {
        for log in ["_deployments", "v0/_runs"] {
            if !documents.names(&format!("{pond}/{log}")).await?.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
