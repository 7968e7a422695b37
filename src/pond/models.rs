//! A pond that is a folder of SQL. Each `NAME.sql` is a model: a ripple that maintains the table `NAME`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use datafusion::execution::SessionState;
use millpond_sql::{Query, spelling};
use serde::Deserialize;
use walkdir::WalkDir;

use super::{Manifest, Pond, PondCode, Ripple};
use crate::builder::Merge;
use crate::definition::{Reference, pond_spelling, references};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::options::Options;
use crate::storage::{Snapshot, split_major};

const MANIFEST: &str = "pond.toml";

#[derive(Clone, Hash)]
pub(crate) struct Model {
    pub(super) file: String,
    pub(super) sql: String,
}

/// By the name of its table.
pub(crate) type Models = BTreeMap<String, Model>;

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::caused(ErrorKind::Plan, error).within(path.display())
}

fn text_of(path: &Path) -> Result<String> {
    Ok(std::fs::read_to_string(path).map_err(unreadable(path))?.trim_start_matches('\u{feff}').to_owned())
}

/// Searches subfolders too.
fn sql_files(folder: &Path) -> Result<Vec<PathBuf>> {
    // Editors leave hidden files beside the real ones. A subfolder may also be another pond, or hold tables.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_other = |path: &Path| [MANIFEST, "_retention.json", "_runs", "_delta_log"].iter().any(|name| path.join(name).exists());
    let is_sql = |path: &Path| !is_hidden(path) && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql"));
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !is_hidden(entry.path()) && !is_other(entry.path())) {
        match entry {
            Ok(entry) => files.extend((!entry.file_type().is_dir() && is_sql(entry.path())).then(|| entry.into_path())),
            Err(error) if error.path().is_some_and(|path| is_sql(path) || path.is_dir() && error.loop_ancestor().is_none()) => {
                return Err(Error::caused(ErrorKind::Plan, error));
            }
            Err(_) => {}
        }
    }
    Ok(files)
}

fn read(folder: &Path) -> Result<(Manifest, Models)> {
    let (path, mut models) = (folder.join(MANIFEST), Models::new());
    let manifest = Manifest::parse(&text_of(&path)?, folder).map_err(|error| error.within(path.display()))?;
    for path in sql_files(folder)? {
        let file = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy().into_owned();
        let table = &*path.file_stem().unwrap_or_default().to_string_lossy();
        if let Some((_, other)) = models.iter().find(|(other, _)| other.to_lowercase() == table.to_lowercase()) {
            fail!(Plan, "{} and {file} would write the same table, since names ignore case", other.file);
        }
        models.insert(table.to_owned(), Model { sql: text_of(&path)?, file });
    }
    if models.is_empty() {
        fail!(Plan, "{} holds no NAME.sql file", folder.display());
    }
    Ok((manifest, models))
}

impl PondCode {
    /// Reads a pond from a folder: its `pond.toml`, and in it or below it a `NAME.sql` with the query of each table.
    ///
    /// The tables are maintained in dependency order, and `[tables.NAME]` in the manifest gives a table's options. A cycle or an
    /// unknown table is a `plan` error at deployment, which names the file.
    pub fn from_folder(folder: impl AsRef<Path>) -> Self {
        match read(folder.as_ref()) {
            Ok((manifest, models)) => Self { models, ..Self::with(Ok(manifest)) },
            Err(error) => Self::with(Err(error)),
        }
    }

    /// A hash of its manifest and its SQL, by which one process can tell whether a folder has changed. It leaves out any ripples.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (format!("{:?}", self.manifest), &self.models).hash(&mut hasher);
        hasher.finish()
    }
}

/// What the models of one pond are checked against.
pub(crate) struct ModelFolder<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) models: &'a Models,
    pub(crate) session: &'a SessionState,
    /// The pond's latest snapshot, which may hold tables that transactions wrote.
    pub(crate) state: &'a Snapshot,
}

impl ModelFolder<'_> {
    pub(crate) fn ripples(&self) -> Result<Vec<Ripple>> {
        if let Some(table) = self.manifest.tables.keys().find(|table| !self.models.contains_key(*table)) {
            fail!(Plan, "{MANIFEST} has options for the table {table}, but there is no {table}.sql");
        }
        self.models.iter().map(|(table, model)| self.ripple(table, model).map_err(|error| error.within(&model.file))).collect()
    }

    fn ripple(&self, table: &str, model: &Model) -> Result<Ripple> {
        let parents = Vec::from_iter(self.parents(model)?.into_iter().map(|parent| parent.file.clone()));
        let (options, sql, table) = (self.options(table), model.sql.clone(), table.to_owned());
        let refresh = move |pond: Pond| {
            let output = options.output(&pond, &table, &sql);
            async move { output.await.map(|_| pond.skip()) }
        };
        Ok(Ripple::new(&model.file, refresh).parents(parents))
    }

    pub(super) fn options(&self, table: &str) -> ModelOptions {
        self.manifest.tables.get(table).cloned().unwrap_or_default()
    }

    /// The models whose tables this one reads.
    pub(super) fn parents(&self, model: &Model) -> Result<Vec<&Model>> {
        let query = Query::parse(self.session, &model.sql, &[])?;
        let tables = references(&query).into_iter().zip(query.table_lines());
        tables.filter_map(|(name, &line)| self.model_of(&name).map_err(|error| error.at_line(Some(line))).transpose()).collect()
    }

    /// `None` if the table is a source's, or was written by a transaction.
    fn model_of(&self, reference: &Reference) -> Result<Option<&Model>> {
        let Manifest { name, version, sources, outside, .. } = self.manifest;
        if let Some(written) = &reference.pond {
            let pond = pond_spelling(written, sources.keys().chain(outside.keys()).chain([name]));
            match split_major(&pond) {
                (pond, major) if pond == name && major.is_none_or(|major| major == version.major) => {}
                (pond, _) if sources.contains_key(pond) || outside.contains_key(pond) => return Ok(None),
                _ => fail!(Plan, "it reads {reference}, but {written} is not listed under [sources] in {MANIFEST}"),
            }
        }
        if let Some(model) = self.models.get(reference.owner()) {
            return Ok(Some(model));
        }
        let table =
            spelling(reference.owner(), self.models.keys().chain(self.state.tables.keys()).chain(self.state.views.keys()));
        match self.models.get(table) {
            None if self.state.views.contains_key(table) || outside.contains_key(spelling(table, outside.keys())) => Ok(None),
            None if !self.state.tables.contains_key(table) || self.state.cursors.contains_key(table) => {
                fail!(Plan, "it reads the table {table}, but there is no {table}.sql; for a source's table, write SOURCE.{table}")
            }
            model => Ok(model),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ModelKind {
    #[default]
    Merge,
    Append,
}

/// What `[tables.NAME]` says of a model.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelOptions {
    kind: ModelKind,
    p: Option<f64>,
    options: Options,
}

impl ModelOptions {
    pub(super) fn parse(mut options: toml::Table) -> Result<Self> {
        let invalid = |error: toml::de::Error| Error::new(ErrorKind::Plan, error.to_string().trim_end().replace('\n', " "));
        let kind = options.remove("kind").map(toml::Value::try_into).transpose().map_err(invalid)?.unwrap_or_default();
        let p = options.remove("p").map(toml::Value::try_into).transpose().map_err(invalid)?;
        match options.try_into().map_err(invalid)? {
            Options { table: Some(_), .. } => fail!(Plan, "a model's table is always named after its file"),
            options => Ok(Self { kind, p, options }),
        }
    }

    /// The manifest states all of the table's options, so an option that is removed from it is reset.
    pub(super) fn output(&self, pond: &Pond, table: &str, sql: &str) -> Merge {
        let reset_options = self.options.reset_options.or(Some(true));
        let options = Options { reset_options, key_is_optional: Some(true), ..self.options.clone() };
        let rows = self.p.into_iter().fold(pond.trickle_sql(sql), |rows, p| rows.p(p));
        let mut output = rows.merge(Reference { pond: None, table: table.to_owned() }.to_string()).options(options);
        output.view.appends = self.kind == ModelKind::Append;
        output
    }
}
