//! The values that columns have by `DEFAULT`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;
use datafusion::dataframe::DataFrame;
use millpond_sql::{Query, assign};

use crate::error::{Error, Result};
use crate::run::Run;
use crate::zset::concat;

/// For each column with the text of its default, this many values in the column's type. Each is worked out by itself.
pub(super) async fn default_values(run: &Run, columns: &[(FieldRef, String)], len: usize) -> Result<Vec<ArrayRef>> {
    if columns.is_empty() {
        return Ok(vec![]);
    }
    let list = Vec::from_iter(columns.iter().enumerate().map(|(at, (_, text))| format!("({text}) AS \"\0{at}\""))).join(", ");
    let session = run.session();
    let plan =
        Query::parse(&session, &format!("SELECT {list} FROM range({len}) AS \"\0\"(\"\0\")"), &[])?.plan(&session, &[], 0)?;
    let schema = Arc::new(plan.schema().as_arrow().clone());
    let batches = DataFrame::new(session, plan).collect().await?;
    let rows = concat(&batches.first().map_or(schema, |first| first.schema()), batches)?;
    let typed = |((field, _), values): (&(FieldRef, _), _)| {
        assign(values, field.data_type())
            .map_err(|error| Error::from(error).within(format_args!("the default of {}", field.name())))
    };
    columns.iter().zip(rows.columns()).map(typed).collect()
}
