//! Rows on their way out, as structs.

use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::structs::structs_of;

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::DataFrame {}
}

/// Reads a [`DataFrame`] as serde structs.
///
/// ```
/// # use millpond::prelude::*;
/// #[derive(serde::Deserialize)]
/// struct Product { id: i64, name: Option<String> }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let products: Vec<Product> = Catchment::in_memory().query("SELECT 'tea' AS name, 7 AS id").await?.to_structs().await?;
/// assert_eq!(products[0].id, 7);
/// # Ok(()) }
/// ```
pub trait ToStructs: sealed::Sealed {
    /// A struct for each row. Fields match columns by name, and other columns are left out.
    ///
    /// # Errors
    ///
    /// `data`, naming the column, if a row does not fit the type; otherwise those of running the query.
    fn to_structs<T: DeserializeOwned + Send>(self) -> impl Future<Output = Result<Vec<T>>> + Send;
}

impl ToStructs for DataFrame {
    async fn to_structs<T: DeserializeOwned + Send>(self) -> Result<Vec<T>> {
        let (mut batches, mut structs) = (self.execute_stream().await?, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            structs.extend(structs_of::<T>(batch.schema_ref().fields(), batch.columns())?);
        }
        Ok(structs)
    }
}
