//! Reading from outside any run: what a catchment holds.

use std::sync::Arc;

use serde::Serialize;

use crate::definition::Reference;
use crate::error::{Error, Result, display_as_json, or_damage};
use crate::run::{Engine, Pins};
use crate::storage::{Kind, Object, Origin, with_major};

/// Which writes a table takes, and what downstream views see of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TableKind {
    /// It is replaced whole, by [`write_table`](crate::Pond::write_table).
    Overwrite,
    /// It gains rows, each stamped with its run's time.
    Append,
    /// Its rows come and go, and it keeps a changelog.
    Merge,
}

display_as_json!(TableKind);

/// One table, as [`Catchment::tables`](crate::Catchment::tables) lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its pond's name, which is as in `sales_v2` for a major version that is not served.
    pub pond: String,
    /// Its name in the pond.
    pub table: String,
    /// How it is written.
    pub kind: TableKind,
    /// The columns of its key, if it has one.
    pub pk: Option<Vec<String>>,
    /// How many rows it holds.
    pub rows: u64,
    /// How many data files hold them.
    pub files: u64,
    /// Its Delta version.
    pub version: u64,
    /// What a Delta reader opens.
    pub location: String,
    /// The tables that it is made from, as `pond.table`. For a direct write, these are the tables that its ripple had read.
    pub reads: Vec<String>,
}

/// One object, as [`Catchment::objects`](crate::Catchment::objects) lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ObjectInfo {
    /// Its pond's name, which is as in `sales_v2` for a major version that is not served.
    pub pond: String,
    /// Its name in the pond.
    pub name: String,
    /// Whether it is a folder, and not one file.
    pub is_folder: bool,
    /// Its size as it is stored.
    pub bytes: u64,
}

/// From [`Catchment::listing`](crate::Catchment::listing). Each list is in order of ponds, major versions and names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The tables, without the state tables of views.
    pub tables: Vec<TableInfo>,
    /// The objects, both files and folders.
    pub objects: Vec<ObjectInfo>,
    /// The error of each pond that is left out because it is damaged.
    pub damaged: Vec<Error>,
}

impl Listing {
    pub(super) async fn of(Engine { catalog, storage, .. }: &Engine) -> Result<Self> {
        let (mut lines, mut listing) = (Vec::new(), Self::default());
        for pond in catalog.ponds().await? {
            let of_pond = async {
                let (own, deployments) = catalog.lines(&pond).await?;
                for line in own.into_iter().filter(|line| deployments.is_open(line.major)).collect::<Vec<_>>() {
                    line.latest().await?;
                    // A Delta reader is about to open these locations, and the last writer may not have updated the Delta logs.
                    line.install().await?;
                    lines.push((deployments.name_of(&pond, line.major), line));
                }
                Ok(())
            };
            listing.damaged.extend(or_damage(of_pond.await)?.err());
        }
        let spelt = |Origin { pond, major, table }: &Origin| {
            let known = lines.iter().find(|(_, line)| line.pond == *pond && Some(line.major) == *major);
            let pond = known.map(|(name, _)| name.clone()).or(major.map(|major| with_major(pond, major))).unwrap_or(pond.clone());
            Reference { pond: Some(pond), table: table.clone() }.to_string()
        };
        for (pond, line) in &lines {
            let state = line.known_state();
            listing.tables.extend(state.shown().map(|(name, table)| TableInfo {
                pond: pond.clone(),
                table: name.clone(),
                kind: match table.layout.kind {
                    Kind::Overwrite => TableKind::Overwrite,
                    Kind::Append => TableKind::Append,
                    Kind::Merge | Kind::State => TableKind::Merge,
                },
                pk: table.layout.key_names(),
                rows: table.rows(),
                files: table.file_count() as u64,
                version: table.version.number,
                location: storage.location(table),
                reads: state.lineage.get(name).into_iter().flat_map(|origins| origins.iter()).map(spelt).collect(),
            }));
            listing.objects.extend(state.objects.iter().map(|(name, object)| ObjectInfo {
                pond: pond.clone(),
                name: name.clone(),
                is_folder: object.is_folder,
                bytes: object.bytes,
            }));
        }
        Ok(listing)
    }

    pub(super) fn whole(self) -> Result<Self> {
        self.damaged.first().cloned().map_or(Ok(self), Err)
    }
}

pub(super) async fn object(engine: &Arc<Engine>, reference: &str) -> Result<Arc<Object>> {
    let (pond, name) = Reference::qualified(reference)?;
    Pins::any(engine).pond(&pond).await?.object(&name)
}
