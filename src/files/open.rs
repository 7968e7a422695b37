//! From some files and their options to batches of rows.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::{Blocking, Dialect, FileFormat, Files, Folders, InputFile, Reading, parquet, taken, text};
use crate::error::{Result, fail};
use crate::pond::frame;
use crate::storage::{Batches, Streamed, as_text};
use crate::task::blocking;
use crate::write::{Destination, Incoming, Rows, WriteMode};
use crate::zset::{nullable, under};

impl Files {
    async fn find(&self) -> Result<Vec<InputFile>> {
        let Self { pond, patterns, piped, .. } = self.clone();
        drop(pond.run.staged()?);
        blocking(move || InputFile::find(&patterns, piped.as_deref(), &pond.run.engine.storage)).await
    }

    async fn into_rows(self, destination: Destination) -> Result<(Incoming, Batches)> {
        let (inputs, files) = taken::sift(&self, self.find().await?, &destination).await?;
        if inputs.is_empty() {
            let nothing = Incoming { files: Some(files), ..Arc::new(Schema::empty()).into() };
            return Ok((nothing, stream::empty().boxed()));
        }
        // Files are then upserted one after another, so that the result is the same as if each had had its own run.
        let is_in_turn = self.skips_taken && destination.mode == WriteMode::Upsert && destination.dated_by.is_empty();
        let (incoming, read) = open(inputs.clone(), self.dialect, destination).await?;
        let (first, later) = inputs.split_at(if is_in_turn { 1 } else { inputs.len() });
        let later = later.iter().map(|input| aside(input.clone(), read.clone())).collect();
        Ok((Incoming { files: Some(files), may_be_untyped: true, later, ..incoming }, all(first, &read)))
    }

    async fn into_frame(self) -> Result<DataFrame> {
        if self.skips_taken {
            fail!(
                Plan,
                "new_files_only uses a table's list of imported files, so give the files to a write without awaiting them"
            );
        }
        let inputs = self.find().await?;
        let (incoming, read) = open(inputs.clone(), self.dialect, Destination::default()).await?;
        let types = Vec::from_iter(incoming.schema.fields().iter().map(|field| (field.name(), as_text(field.data_type()))));
        let schema = nullable(types.iter().map(|(name, data_type)| (*name, data_type)));
        let typed = Streamed::new(schema.clone(), move || {
            let schema = schema.clone();
            all(&inputs, &read).map(move |rows| under(&schema, &rows?)).boxed()
        });
        frame(self.pond.run.session(), typed.provider()?)
    }
}

/// Finds the files' columns.
async fn open(inputs: Vec<InputFile>, dialect: Dialect, destination: Destination) -> Result<(Incoming, Reading)> {
    blocking(move || {
        inputs.iter().for_each(InputFile::expect_a_pass);
        let folders = Folders::of(&inputs);
        let (incoming, read) = match inputs.iter().filter(|input| input.format == FileFormat::Parquet).count() {
            0 => text::open(&inputs, dialect.clone(), &destination, &folders)?,
            some if some < inputs.len() => fail!(Plan, "the files that are read together are all Parquet, or all text"),
            _ if dialect
                != Dialect { given: dialect.given.clone(), allows_empty: dialect.allows_empty, ..Dialect::default() } =>
            {
                fail!(Plan, "a Parquet file has its types, so it takes no option for reading text")
            }
            _ => parquet::open(&inputs, &dialect, &destination, &folders)?,
        };
        folders.added_to(incoming, read, &dialect, &destination)
    })
    .await
}

fn all(inputs: &[InputFile], read: &Reading) -> Batches {
    stream::iter(Vec::from_iter(inputs.iter().map(|input| aside(input.clone(), read.clone())))).flatten().boxed()
}

/// Streams a file's batches, reading each on a blocking thread while the previous one is used.
fn aside(input: InputFile, read: Reading) -> Batches {
    let step = |mut batches: Blocking| blocking(move || Ok((batches.next().transpose()?, batches))).boxed();
    let first = async move {
        let first = step(blocking(move || read(&input)).await?);
        Result::<_>::Ok(stream::try_unfold(first, move |next| async move {
            let (batch, rest) = next.await?;
            Ok(batch.map(|batch| (batch, step(rest))))
        }))
    };
    stream::once(first).try_flatten().boxed()
}

impl From<Files> for Rows {
    fn from(files: Files) -> Self {
        Self::untyped(|destination| files.into_rows(destination))
    }
}

impl IntoFuture for Files {
    type Output = Result<DataFrame>;
    type IntoFuture = BoxFuture<'static, Result<DataFrame>>;

    fn into_future(self) -> Self::IntoFuture {
        let pond = self.pond.clone();
        self.into_frame().map(move |rows| pond.noting(rows)).boxed()
    }
}
