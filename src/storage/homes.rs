//! Where a catchment's data and its catalog are, and the check that the two belong together.
//!
//! Data that is written under a catalog which is not its own would be taken for abandoned, and collected. So where the two are
//! apart, each holds the same small file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::log::{Catalog, encode, read_document};
use super::store::{Documents, Durability, ReadOnly, Store};
use crate::error::{Result, fail};

const PAIRING: &str = "_pairing.json";

#[derive(PartialEq, Serialize, Deserialize)]
struct Pairing {
    id: Uuid,
    /// Where the data was when the two were paired.
    data: String,
}

pub(crate) struct Homes {
    pub(crate) data: Arc<dyn Store>,
    /// `None` if it is with the data.
    pub(crate) catalog: Option<Arc<dyn Documents>>,
    pub(crate) read_only: bool,
}

impl Homes {
    /// Pairs the two if both are new.
    pub(crate) async fn check(&self) -> Result<()> {
        let (data, root) = (&*self.data as &dyn Documents, self.data.location(""));
        let Some(catalog) = self.catalog.as_deref() else {
            if data.read(PAIRING).await?.is_some() {
                fail!(Plan, "the catalog of {root} is apart from its data; give both, as when it was first opened");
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
        match (read_document::<Pairing>(data, PAIRING).await?, read_document::<Pairing>(catalog, PAIRING).await?) {
            (Some(ours), Some(theirs)) if ours == theirs => Ok(()),
            (None, Some(theirs)) if is_new && theirs.data == root => data.replace(PAIRING, encode(&theirs)?).await,
            (_, Some(theirs)) => {
                fail!(Plan, "the catalog belongs to the data first put at {}, not to what is at {root}", theirs.data)
            }
            (_, None) => fail!(Plan, "the catalog is not that of the data at {root}"),
        }
    }

    /// The data's store and the catalog's, which refuse writes if they have to.
    pub(super) fn into_stores(self) -> (Arc<dyn Store>, Arc<dyn Documents>) {
        let catalog = self.catalog.unwrap_or_else(|| self.data.clone());
        if self.read_only { (Arc::new(ReadOnly(self.data)), Arc::new(ReadOnly(catalog))) } else { (self.data, catalog) }
    }
}

async fn holds_a_log(documents: &dyn Documents) -> Result<bool> {
    for pond in documents.folders().await?.iter().filter(|pond| Catalog::check_name(pond).is_ok()) {
        for log in ["_deployments", "v0/_runs"] {
            if !documents.names(&format!("{pond}/{log}")).await?.is_empty() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
