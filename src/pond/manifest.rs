//! `pond.toml`. Each value is checked as it is parsed, so that an error has its line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use chrono::Utc;
use croner::Cron;
use semver::Version;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::models::ModelOptions;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::{Catalog, DeltaSourceFields, KeyColumns, Keys, OutsideAddress, Pin, outside_url};

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) immediate_retries: u8,
    /// If `None`, every run of a failed pond executes.
    pub(crate) source_retries: Option<u32>,
    pub(crate) has_contract: bool,
    /// When `keep_fresh` runs it, if not within that call's lag.
    pub(crate) pace: Option<Pace>,
    pub(crate) sources: BTreeMap<String, Pin>,
    pub(crate) outside: BTreeMap<String, OutsideAddress>,
    pub(crate) tables: BTreeMap<String, ModelOptions>,
}

#[derive(Clone, Debug)]
pub(crate) enum Pace {
    Lag(Duration),
    /// In UTC.
    Schedule(Box<Cron>),
}

impl Pace {
    fn lag(text: &str) -> Result<Self> {
        humantime::parse_duration(text)
            .map(Self::Lag)
            .map_err(|error| error!(Plan, "{text:?} is not a lag such as \"30s\": {error}"))
    }

    fn schedule(text: &str) -> Result<Self> {
        let cron = text.parse::<Cron>().and_then(|cron| cron.find_next_occurrence(&Utc::now(), false).map(|_| cron));
        cron.map(|cron| Self::Schedule(cron.into()))
            .map_err(|error| error!(Plan, "{text:?} is not a schedule such as \"0 2 * * *\": {error}"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ManifestFile {
    pond: PondSection,
    #[serde(default)]
    sources: BTreeMap<String, Spanned<Value>>,
    #[serde(default)]
    tables: BTreeMap<Spanned<String>, toml::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PondSection {
    name: Spanned<String>,
    version: Spanned<String>,
    #[serde(default)]
    immediate_retries: u8,
    source_retries: Option<u32>,
    contract: Option<bool>,
    lag: Option<Spanned<String>>,
    schedule: Option<Spanned<String>>,
}

fn version(text: &str) -> Result<Version> {
    Version::parse(text).map_err(|error| error!(Plan, "{text:?} is not a version such as \"1.0.0\": {error}"))
}

impl Manifest {
    pub(crate) fn new(name: &str, version: &str) -> Result<Self> {
        Catalog::check_name(name)?;
        let (version, (sources, outside, tables)) = (self::version(version)?, Default::default());
        Ok(Self {
            name: name.to_owned(),
            version,
            immediate_retries: 0,
            source_retries: None,
            has_contract: true,
            pace: None,
            sources,
            outside,
            tables,
        })
    }

    /// Relative paths in the manifest are resolved against `folder`.
    pub(crate) fn parse(text: &str, folder: &Path) -> Result<Self> {
        let ManifestFile { pond, sources, tables } =
            toml::from_str(text).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
        let at = |span: Range<usize>| {
            let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            move |error: Error| error.within(format_args!("line {line}"))
        };
        Catalog::check_name(pond.name.get_ref()).map_err(at(pond.name.span()))?;
        let mut manifest = Self::new(pond.name.get_ref(), pond.version.get_ref()).map_err(at(pond.version.span()))?;
        (manifest.immediate_retries, manifest.source_retries) = (pond.immediate_retries, pond.source_retries);
        manifest.has_contract = pond.contract.unwrap_or(true);
        manifest.pace = match (pond.lag, pond.schedule) {
            (Some(lag), Some(_)) => return Err(at(lag.span())(error!(Plan, "a pond has a lag or a schedule, not both"))),
            (Some(lag), None) => Some(Pace::lag(lag.get_ref()).map_err(at(lag.span()))?),
            (None, Some(schedule)) => Some(Pace::schedule(schedule.get_ref()).map_err(at(schedule.span()))?),
            (None, None) => None,
        };
        for (name, source) in sources {
            let declared = match source.get_ref() {
                Value::String(pin) => manifest.with_source(&name, pin),
                fields if let Ok(DeltaSourceFields { delta, pk }) = fields.clone().try_into() => {
                    manifest.with_delta_source(&name, Path::new(&delta), folder, pk)
                }
                _ => Err(error!(
                    Plan,
                    "a source is a version such as \"1.0.0\", or {{ delta = \"FOLDER\" }}, to which pk = \"COLUMN\" may be added"
                )),
            };
            manifest = declared.map_err(at(source.span()))?;
        }
        for (name, options) in tables {
            let options = ModelOptions::parse(options).map_err(|error| error.within(format_args!("[tables.{name}]")));
            manifest.tables.insert(name.get_ref().clone(), options.map_err(at(name.span()))?);
        }
        Ok(manifest)
    }

    pub(super) fn with_source(mut self, name: &str, pin: &str) -> Result<Self> {
        check_source(&self.name, name)?;
        let (least, optional) = pin.strip_suffix('?').map_or((pin, false), |least| (least, true));
        self.outside.remove(name);
        self.sources.insert(name.to_owned(), Pin { least: version(least)?, optional });
        Ok(self)
    }

    pub(super) fn with_delta_source(mut self, name: &str, address: &Path, folder: &Path, keys: Option<Keys>) -> Result<Self> {
        check_source(&self.name, name)?;
        self.sources.remove(name);
        self.outside.insert(name.to_owned(), OutsideAddress { url: outside_url(address, folder)?, keys });
        Ok(self)
    }

    /// `table` is `source.table`, or the name of a source that is one table.
    pub(super) fn with_source_pk(mut self, table: &str, columns: Vec<String>) -> Result<Self> {
        let (Reference { pond, table }, columns) = (Reference::parse(table)?, KeyColumns::Several(columns));
        let source = pond.as_ref().unwrap_or(&table);
        let Some(OutsideAddress { keys, .. }) = self.outside.get_mut(source) else {
            fail!(Plan, "{source} is given a key before it is declared as a Delta source");
        };
        match (keys, pond) {
            (keys, None) => *keys = Some(Keys::OfTheTable(columns)),
            (Some(Keys::ByTable(keys)), Some(_)) => drop(keys.insert(table, columns)),
            (keys, Some(_)) => *keys = Some(Keys::ByTable([(table, columns)].into())),
        }
        Ok(self)
    }
}

pub(crate) fn check_source(pond: &str, source: &str) -> Result<()> {
    if source == pond {
        fail!(Plan, "{source} cannot be its own source");
    }
    Catalog::check_name(source)
}
