//! `pond.toml`. Each value is checked as it is parsed, so that an error has its line.

use std::collections::BTreeMap;

use semver::Version;
use serde::Deserialize;
use toml::Spanned;

use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::{Catalog, Pin};

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(super) immediate_retries: u8,
    /// Without a budget, every run of a failed pond executes.
    pub(super) source_retries: Option<u32>,
    pub(crate) sources: BTreeMap<String, Pin>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    pond: Heading,
    #[serde(default)]
    sources: BTreeMap<Spanned<String>, Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Heading {
    name: Spanned<String>,
    version: Spanned<String>,
    #[serde(default)]
    immediate_retries: u8,
    source_retries: Option<u32>,
}

fn version(text: &str) -> Result<Version> {
    Version::parse(text).map_err(|error| error!(Plan, "{text:?} is not a version such as \"1.0.0\": {error}"))
}

impl Manifest {
    pub(super) fn new(name: &str, version: &str) -> Result<Self> {
        Catalog::check_name(name)?;
        let version = self::version(version)?;
        Ok(Self { name: name.to_owned(), version, immediate_retries: 0, source_retries: None, sources: BTreeMap::new() })
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let File { pond, sources } = toml::from_str(text).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
        let at = |value: &Spanned<String>| {
            let line = 1 + text.bytes().take(value.span().start).filter(|byte| *byte == b'\n').count();
            move |error: Error| error.within(format_args!("line {line}"))
        };
        Catalog::check_name(pond.name.get_ref()).map_err(at(&pond.name))?;
        let mut manifest = Self::new(pond.name.get_ref(), pond.version.get_ref()).map_err(at(&pond.version))?;
        (manifest.immediate_retries, manifest.source_retries) = (pond.immediate_retries, pond.source_retries);
        for (name, pin) in sources {
            manifest = manifest.with_source(name.get_ref(), pin.get_ref()).map_err(at(&pin))?;
        }
        Ok(manifest)
    }

    pub(super) fn with_source(mut self, name: &str, pin: &str) -> Result<Self> {
        Catalog::check_name(name)?;
        if name == self.name {
            fail!(Plan, "{name} cannot be its own source");
        }
        let (least, optional) = pin.strip_suffix('?').map_or((pin, false), |least| (least, true));
        self.sources.insert(name.to_owned(), Pin { least: version(least)?, optional });
        Ok(self)
    }
}
