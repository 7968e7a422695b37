//! The ponds of a catchment: which versions of each are deployed, and the line of each major.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::commit::Outcome;
use super::document::encode;
use super::line::Line;
use crate::error::{Result, fail};
use crate::storage::io::Storage;
use crate::storage::store::Durability;

const LONGEST_POND_NAME: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deployment {
    pub(crate) version: Version,
    /// The least version of each source, on that major line.
    pub(crate) sources: BTreeMap<String, Version>,
}

/// A pond's deployments. Each numbered file in `<pond>/_deployments` states all of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deployments {
    sequence: u64,
    /// The major that a reader gets when it names none.
    pub(crate) served: u64,
    pub(crate) majors: BTreeMap<u64, Deployment>,
}

pub(crate) struct Catalog {
    storage: Arc<Storage>,
    deployments: Mutex<HashMap<String, Arc<Deployments>>>,
    lines: Mutex<HashMap<(String, u64), Arc<Line>>>,
}

impl Catalog {
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, deployments: Mutex::default(), lines: Mutex::default() }
    }

    /// A pond's name is its folder's.
    pub(crate) fn check_name(pond: &str) -> Result<()> {
        let is_plain = pond.starts_with(char::is_alphanumeric) && pond.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        if !is_plain || pond.len() > LONGEST_POND_NAME {
            fail!(
                Plan,
                "{pond:?} cannot name a pond: use up to {LONGEST_POND_NAME} letters, digits, '_', '-' and '.', from a letter or digit"
            );
        }
        Ok(())
    }

    pub(crate) async fn ponds(&self) -> Result<Vec<String>> {
        let folders = self.storage.store.objects().list_with_delimiter(None).await?.common_prefixes;
        let mut ponds: Vec<_> = folders.into_iter().map(String::from).filter(|pond| Self::check_name(pond).is_ok()).collect();
        ponds.sort();
        Ok(ponds)
    }

    pub(crate) async fn deployments(&self, pond: &str) -> Result<Arc<Deployments>> {
        Self::check_name(pond)?;
        let mut latest = self.deployments.lock().get(pond).cloned().unwrap_or_default();
        while let Some(next) = self.storage.read_document::<Deployments>(&path(pond, latest.sequence + 1)).await? {
            latest = Arc::new(Deployments { sequence: latest.sequence + 1, ..next });
            self.deployments.lock().insert(pond.to_owned(), latest.clone());
        }
        Ok(latest)
    }

    /// Replaces the deployments that `next` was cloned from.
    pub(crate) async fn redeploy(&self, pond: &str, mut next: Deployments) -> Result<Outcome> {
        next.sequence += 1;
        let created = self.storage.store.create(&path(pond, next.sequence), encode(&next)?, Durability::After(vec![])).await?;
        Ok(if created { Outcome::Committed } else { Outcome::Lost })
    }

    pub(crate) fn line(&self, pond: &str, major: u64) -> Arc<Line> {
        self.lines
            .lock()
            .entry((pond.to_owned(), major))
            .or_insert_with(|| Arc::new(Line::new(self.storage.clone(), pond, major)))
            .clone()
    }

    pub(crate) async fn served(&self, pond: &str) -> Result<Arc<Line>> {
        Ok(self.line(pond, self.deployments(pond).await?.served))
    }
}

fn path(pond: &str, sequence: u64) -> String {
    format!("{pond}/_deployments/{sequence:020}.json")
}
