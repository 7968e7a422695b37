//! Encodes rows as Parquet that a lookup can read a page of. A file's row groups can be encoded side by side.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::{PAGE_ROWS, file_rows, file_schema};
use crate::error::Result;
use crate::storage::Layout;

/// Reading any page also decodes its column's dictionary, so that has to stay about a page's size.
const DICTIONARY_BYTES: usize = 64 << 10;

pub(in crate::storage) struct RowGroup(Vec<ArrowColumnChunk>);

/// Makes the row groups of one file.
#[derive(Clone)]
pub(in crate::storage) struct GroupEncoder {
    schema: SchemaRef,
    factory: Arc<ArrowRowGroupWriterFactory>,
}

pub(in crate::storage) struct Encoder {
    pub(in crate::storage) groups: GroupEncoder,
    file: SerializedFileWriter<Vec<u8>>,
}

impl Encoder {
    /// `first` is the file's first batch, which gives the schema.
    pub(in crate::storage) fn new(layout: &Layout, first: &RecordBatch, is_small: bool) -> Result<Self> {
        let schema = file_schema(first.schema_ref());
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_data_page_row_count_limit(PAGE_ROWS as usize)
            .set_dictionary_enabled(!is_small)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        // Packed integers are smaller and quicker than compressed ones. Any reader that knows deletion vectors can read them.
        if layout.uses_vectors() && !is_small {
            for column in ArrowSchemaConverter::new().convert(&schema)?.columns() {
                if matches!(column.physical_type(), Type::INT32 | Type::INT64) {
                    properties = properties
                        .set_column_dictionary_enabled(column.path().clone(), false)
                        .set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED);
                }
            }
        }
        let (file, factory) =
            ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?.into_serialized_writer()?;
        Ok(Self { groups: GroupEncoder { schema, factory: Arc::new(factory) }, file })
    }

    pub(in crate::storage) fn finish(mut self, groups: Vec<RowGroup>) -> Result<(Vec<u8>, ParquetMetaData)> {
        for RowGroup(columns) in groups {
            let mut group = self.file.next_row_group()?;
            columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
            group.close()?;
        }
        let metadata = self.file.finish()?;
        Ok((std::mem::take(self.file.inner_mut()), metadata))
    }
}

impl GroupEncoder {
    pub(in crate::storage) fn encode(&self, batches: &[RecordBatch]) -> Result<RowGroup> {
        // The group's number matters only to encryption.
        let mut writers = self.factory.create_column_writers(0)?;
        for batch in batches {
            let mut writers = writers.iter_mut();
            for (field, column) in self.schema.fields().iter().zip(file_rows(&self.schema, batch)?.columns()) {
                compute_leaves(field, column)?.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
            }
        }
        Ok(RowGroup(writers.into_iter().map(|writer| writer.close()).collect::<Result<_, _>>()?))
    }
}
