//! `pond.toml`.

use std::collections::BTreeMap;

use semver::Version;
use serde::Deserialize;

use crate::error::{Error, ErrorKind, Result, fail};
use crate::storage::Catalog;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    pub(super) pond: Identity,
    /// The least version of each, on that major line.
    #[serde(default)]
    pub(super) sources: BTreeMap<String, Version>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) version: Version,
}

impl Manifest {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let manifest: Self = toml::from_str(text).map_err(|error| Error::caused(ErrorKind::Plan, error).within("pond.toml"))?;
        manifest.sources.keys().chain([&manifest.pond.name]).try_for_each(|name| Catalog::check_name(name))?;
        if manifest.sources.contains_key(&manifest.pond.name) {
            fail!(Plan, "pond.toml: {} cannot be its own source", manifest.pond.name);
        }
        Ok(manifest)
    }
}
