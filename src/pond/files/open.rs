//! From some files and their options to batches of rows.

use arrow::datatypes::SchemaRef;
use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::input::{Blocking, Format, Input, Reading};
use super::options::{Dialect, Files};
use super::{parquet, text};
use crate::error::{Result, error, fail};
use crate::pond::read::frame;
use crate::run::{Destination, Rows};
use crate::storage::{Batches, Streamed};
use crate::task::blocking;

impl Files {
    /// Finds the files and their columns. Each call of what it returns reads the rows anew.
    async fn open(self, destination: Destination) -> Result<(SchemaRef, impl Fn() -> Batches + Send + Sync + 'static)> {
        let Self { pond, patterns, dialect } = self;
        blocking(move || {
            drop(pond.run.staged()?);
            let inputs = Input::find(&patterns, &pond.run.engine.storage.progress)?;
            inputs.iter().for_each(Input::expect_a_pass);
            let (schema, read) = match inputs.iter().filter(|input| input.format == Format::Parquet).count() {
                0 => text::open(&inputs, dialect, &destination)?,
                some if some < inputs.len() => fail!(Plan, "the files that are read together are all Parquet, or all text"),
                _ if dialect != Dialect::default() => {
                    fail!(Plan, "a Parquet file has its types, so it takes no option for reading text")
                }
                _ => parquet::open(inputs.first().ok_or_else(|| error!(Plan, "no file is named"))?, &destination)?,
            };
            Ok((schema, move || {
                let (inputs, read) = (inputs.clone(), read.clone());
                stream::iter(inputs).map(move |input| aside(input, read.clone())).flatten().boxed()
            }))
        })
        .await
    }
}

/// A file's batches, each made on another thread while the one before is used.
fn aside(input: Input, read: Reading) -> Batches {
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
        Self::untyped(|destination| async { files.open(destination).await.map(|(schema, read)| (schema, read())) })
    }
}

impl IntoFuture for Files {
    type Output = Result<DataFrame>;
    type IntoFuture = BoxFuture<'static, Result<DataFrame>>;

    fn into_future(self) -> Self::IntoFuture {
        let pond = self.pond.clone();
        let read = async move {
            let (session, (schema, read)) = (self.pond.run.session(), self.open(Destination::default()).await?);
            frame(session, Streamed::new(schema, read).provider()?)
        };
        read.map(move |rows| pond.noting(rows)).boxed()
    }
}
