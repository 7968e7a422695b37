//! Rows that are put by, to be read later: in memory while they are few, and then in the temporary folder.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SpillFile;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Batches, Io};
use crate::error::Result;
use crate::zset::bytes_of;

pub(crate) struct Spool {
    disk: SpillManager,
    held: Vec<RecordBatch>,
    /// How many more bytes may be held.
    room: usize,
    /// The rows that follow those.
    file: Option<Spill>,
}

/// Adds rows to a file, or with `None` ends it. DataFusion gives the type that does so no public name.
type Spill = Box<dyn FnMut(Option<&RecordBatch>) -> datafusion::error::Result<Option<Arc<dyn SpillFile>>> + Send>;

impl Spool {
    pub(crate) fn new(io: &Io, schema: SchemaRef) -> Self {
        Self::holding(io, schema, io.storage.pool.piece_bytes())
    }

    /// It keeps up to `room` bytes in memory.
    pub(crate) fn holding(io: &Io, schema: SchemaRef, room: usize) -> Self {
        let disk = SpillManager::new(io.context.runtime_env(), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0), schema);
        Self { disk, held: vec![], room, file: None }
    }

    pub(crate) fn push(&mut self, rows: RecordBatch) -> Result<()> {
        match (&mut self.file, self.room.checked_sub(bytes_of(&rows))) {
            (Some(file), _) => drop(file(Some(&rows))?),
            (None, Some(room)) => {
                self.room = room;
                self.held.push(rows);
            }
            (None, None) => {
                let mut file = self.disk.create_in_progress_file("rows put by")?;
                file.append_batch(&rows)?;
                self.file = Some(Box::new(move |rows| match rows {
                    Some(rows) => file.append_batch(rows).map(|_| None),
                    None => file.finish(),
                }));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Spooled> {
        Ok(Spooled { file: self.file.map(|mut file| file(None)).transpose()?.flatten(), disk: self.disk, held: self.held })
    }

    pub(crate) fn into_rows(self) -> Result<Batches> {
        self.finish()?.rows()
    }
}

/// All of a spool's rows, which can be read any number of times.
pub(crate) struct Spooled {
    disk: SpillManager,
    held: Vec<RecordBatch>,
    file: Option<Arc<dyn SpillFile>>,
}

impl Spooled {
    #[cfg(feature = "postgres")]
    pub(crate) fn is_on_disk(&self) -> bool {
        self.file.is_some()
    }

    pub(crate) fn rows(&self) -> Result<Batches> {
        let spilled = self.file.clone().map(|file| self.disk.read_spill_as_stream(file, None)).transpose()?;
        Ok(stream::iter(self.held.clone()).map(Ok).chain(stream::iter(spilled).flatten().err_into()).boxed())
    }
}
