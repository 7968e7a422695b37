//! Opens the folders of outside tables that a pond names as sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Catchment;
use crate::error::Result;
use crate::run::{Mounts, Pins, Sightings};
use crate::storage::{Deployment, Pin, outside_at};

impl Catchment {
    /// A folder stays open, so that the next run has only the new commits to read.
    pub(super) fn mount(&self, mounts: &Mounts, source: &str, url: &str) -> Result<()> {
        let mut folders = self.outside.lock();
        if !folders.contains_key(url) {
            folders.insert(
                url.to_owned(),
                Arc::new(outside_at(url).map_err(|error| error.within(format_args!("source {source}")))?),
            );
        }
        mounts.add(source, folders[url].clone())
    }

    /// Pins the sources of a deployed pond. A puddle stands in for an outside one as it does for a pond.
    pub(super) async fn pins(&self, deployment: &Deployment, seen: &mut Sightings) -> Result<Pins> {
        let (mut ponds, mut folders) = (deployment.sources.clone(), BTreeMap::new());
        for (source, url) in &deployment.outside {
            match self.is_puddle(source).await? {
                true => drop(ponds.insert(source.clone(), Pin { least: semver::Version::new(0, 0, 0), optional: false })),
                false => drop(folders.insert(source, url)),
            }
        }
        let pins = Pins::declared(&self.engine, &ponds, seen).await?;
        folders.into_iter().try_for_each(|(source, url)| self.mount(&pins.mounts, source, url)).map(|()| pins)
    }
}
