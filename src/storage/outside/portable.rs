//! A `Table` serialised for another process. An outside table needs more for that than a run record holds.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use delta_kernel::table_features::ColumnMappingMode;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::mapping::Mapping;
use super::{Descriptor, Foreign, ForeignFile};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::{Table, outside_at, schema_as_text};

#[derive(Serialize, Deserialize)]
pub(crate) struct Portable {
    table: Arc<Table>,
    foreign: Option<Described>,
}

#[derive(Serialize, Deserialize)]
struct Described {
    root: String,
    #[serde(with = "schema_as_text")]
    declared: SchemaRef,
    partitioned: Vec<usize>,
    mapping: ColumnMappingMode,
    /// The path and the vector of each of the table's files.
    files: Vec<(String, Option<Descriptor>)>,
}

impl Portable {
    pub(crate) fn new(table: &Arc<Table>) -> Self {
        let files = table.files.iter().filter_map(|file| file.file.foreign.as_deref());
        let foreign = table.layout.foreign.as_ref().map(|foreign| Described {
            root: foreign.root.to_string(),
            declared: Arc::new(Schema::new(foreign.declared.clone())),
            partitioned: foreign.partitioned.clone(),
            mapping: foreign.mapping.0,
            files: files.map(|file| (file.path.to_string(), file.vector.clone())).collect(),
        });
        Self { table: table.clone(), foreign }
    }

    pub(crate) fn into_table(self) -> Result<Arc<Table>> {
        let Some(Described { root, declared, partitioned, mapping, files }) = self.foreign else { return Ok(self.table) };
        let (mut table, folder) = (Arc::unwrap_or_clone(self.table), outside_at(&root)?);
        Arc::make_mut(&mut table.layout).foreign = Some(Arc::new(Foreign {
            objects: folder.objects,
            root: folder.url,
            generation: table.layout.generation,
            declared: declared.fields().clone(),
            partitioned,
            mapping: Mapping(mapping),
        }));
        for (file, (path, vector)) in table.files.iter_mut().zip(files) {
            let path = Path::parse(path).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
            Arc::make_mut(file).file.foreign = Some(Arc::new(ForeignFile { path, vector }));
        }
        Ok(Arc::new(table))
    }
}
