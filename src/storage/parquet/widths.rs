//! How many of a file's rows to decode at once, so that long values fit in memory.

use std::ops::Range;

use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::{ROW_GROUP_ROWS, Reader};
use crate::error::Result;

/// About the bytes of a decoded row of these leaves, in the row group where that is most.
pub(crate) fn row_bytes(file: &ParquetMetaData, is_wanted: impl Fn(usize) -> bool) -> usize {
    let decoded = |chunk: &ColumnChunkMetaData| {
        let each = if chunk.column_type() == Type::INT32 { 4 } else { 8 };
        let long = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
        long.saturating_add(chunk.num_values().saturating_mul(each)).max(chunk.uncompressed_size())
    };
    let widths = file.row_groups().iter().map(|group| {
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| is_wanted(*leaf));
        chunks.map(|(_, chunk)| decoded(chunk)).fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    widths.max().and_then(|width| usize::try_from(width).ok()).unwrap_or(0).max(1)
}

impl Reader {
    /// Whether the file has few rows and no long values, so that it can be decoded whole.
    pub(super) fn is_slight(&self) -> bool {
        self.is_small() && self.file.bytes <= 1 << 20
    }

    /// How many rows of these columns take about this many bytes, but at least one.
    pub(in crate::storage) async fn rows_within(&self, columns: &[usize], bytes: usize) -> Result<usize> {
        let footer = self.footer().await?;
        let roots = Vec::from_iter(columns.iter().filter_map(|&column| self.find(column, footer.schema().fields())));
        let is_wanted = |leaf| roots.contains(&footer.parquet_schema().get_column_root_idx(leaf));
        Ok((bytes / row_bytes(footer.metadata(), is_wanted)).max(1))
    }

    /// How many rows of these columns make a piece of a stream.
    pub(in crate::storage) async fn piece_rows(&self, columns: &[usize]) -> Result<usize> {
        if self.is_slight() {
            return Ok(ROW_GROUP_ROWS);
        }
        let rows = self.rows_within(columns, self.storage.pool.batch_bytes()).await?;
        // So that pieces end where pages and row groups do.
        Ok(1 << rows.min(ROW_GROUP_ROWS).ilog2())
    }

    /// All of the file's rows, a piece at a time.
    pub(in crate::storage) async fn pieces(&self, columns: &[usize]) -> Result<Vec<Range<usize>>> {
        let (len, step) = (self.file.rows as usize, self.piece_rows(columns).await?);
        Ok((0..len).step_by(step).map(|start| start..len.min(start + step)).collect())
    }
}
