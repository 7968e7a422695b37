//! Encodes rows as Parquet that a lookup can read a page of. A file's row groups can be encoded side by side.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, LogicalType, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rayon::iter::{IndexedParallelIterator, IntoParallelIterator, ParallelIterator};

use super::{PAGE_ROWS, SMALL_ROWS, file_rows, file_schema};
use crate::error::Result;
use crate::storage::read::change_type_field;
use crate::storage::{Holds, Kind, Layout};
use crate::task::on_all_cores;
use crate::zset::rows_within;

/// Reading any page also decodes its column's dictionary, so that has to stay small.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Long rows are written this much at a time, since a page ends only between two writes.
const PAGE_BYTES: usize = 4 << 20;

pub(in crate::storage) struct RowGroup(Vec<ArrowColumnChunk>);

impl RowGroup {
    pub(in crate::storage) fn bytes(&self) -> usize {
        self.0.iter().map(|column| column.close().bytes_written as usize).sum()
    }
}

/// Makes the row groups of one file.
#[derive(Clone)]
pub(in crate::storage) struct GroupEncoder {
    schema: SchemaRef,
    /// How many leaves each column has.
    leaves: Arc<[usize]>,
    factory: Arc<ArrowRowGroupWriterFactory>,
}

pub(in crate::storage) struct Encoder {
    pub(in crate::storage) groups: GroupEncoder,
    file: SerializedFileWriter<Vec<u8>>,
}

impl Encoder {
    /// `first` is the file's first batch, which gives the schema.
    pub(in crate::storage) fn new(layout: &Layout, holds: Holds, first: &RecordBatch, is_small: bool) -> Result<Self> {
        let schema = file_schema(first.schema_ref());
        // A change file, or a small one, is only ever read whole.
        let page_rows = if holds == Holds::Rows && !is_small { PAGE_ROWS } else { SMALL_ROWS } as usize;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(rows_within(first, PAGE_BYTES).min(PAGE_ROWS as usize))
            .set_dictionary_enabled(!is_small)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        let columns = ArrowSchemaConverter::new().convert(&schema)?;
        for column in columns.columns().iter().filter(|_| !is_small) {
            // Snappy takes long over floats, and finds little in them that a dictionary has not.
            if matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE) {
                properties = properties.set_column_compression(column.path().clone(), Compression::UNCOMPRESSED);
            }
            // Nothing prunes a change file, but a reader sizes its batches by the statistics of texts.
            if holds == Holds::Changes
                && (column.physical_type() != Type::BYTE_ARRAY || column.name() == change_type_field().name())
            {
                properties = properties.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
            }
        }
        // Packed integers are smaller and quicker than compressed ones. Any reader that knows deletion vectors can read them.
        if layout.uses_vectors() && !is_small {
            for column in columns.columns() {
                if matches!(column.physical_type(), Type::INT32 | Type::INT64) {
                    properties = properties
                        .set_column_dictionary_enabled(column.path().clone(), false)
                        .set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED);
                } else if layout.kind == Kind::State && column.logical_type_ref() != Some(&LogicalType::String) {
                    // Every refresh reads some states, and most of those are totals and decimals, which are slow to decompress.
                    properties = properties
                        .set_column_dictionary_enabled(column.path().clone(), false)
                        .set_column_compression(column.path().clone(), Compression::UNCOMPRESSED);
                }
            }
        }
        let (file, factory) =
            ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?.into_serialized_writer()?;
        let mut leaves = vec![0; schema.fields().len()];
        (0..columns.num_columns()).for_each(|leaf| leaves[columns.get_column_root_idx(leaf)] += 1);
        Ok(Self { groups: GroupEncoder { schema, leaves: leaves.into(), factory: Arc::new(factory) }, file })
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
        // A page ends only between two writes, so the batches are cut where the pages are to end.
        let (page, mut len, mut pieces) = (PAGE_ROWS as usize, 0, Vec::new());
        for batch in batches {
            let (rows, first) = (file_rows(&self.schema, batch)?, batch.num_rows().min((page - len % page) % page));
            pieces.extend(
                [rows.slice(0, first), rows.slice(first, rows.num_rows() - first)]
                    .into_iter()
                    .filter(|piece| piece.num_rows() > 0),
            );
            len += rows.num_rows();
        }
        // The group's number matters only to encryption.
        let mut writers = self.factory.create_column_writers(0)?.into_iter();
        let columns = Vec::from_iter(self.leaves.iter().map(|&leaves| Vec::from_iter(writers.by_ref().take(leaves))));
        let encode = |(column, mut writers): (usize, Vec<ArrowColumnWriter>)| {
            for piece in &pieces {
                let leaves = compute_leaves(self.schema.field(column), piece.column(column))?;
                leaves.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
            }
            writers.into_iter().map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>()
        };
        let chunks: Result<Vec<_>, _> = match len > SMALL_ROWS as usize {
            true => on_all_cores(|| columns.into_par_iter().enumerate().map(encode).collect()),
            false => columns.into_iter().enumerate().map(encode).collect(),
        };
        Ok(RowGroup(chunks?.into_iter().flatten().collect()))
    }
}
