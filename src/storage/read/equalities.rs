//! Answers a query's scan by a lookup, where its filters give the values of a key or of an index.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use millpond_sql::is_lossless;

use super::Quota;
use crate::error::{ErrorKind, Result};
use crate::storage::{IndexSet, Io, Layout, Storage, Table};
use crate::zset::KeySet;

/// For more keys, or more rows of a key in one file, a scan is about as quick.
const MOST_KEYS: usize = 10_000;
const MOST_ROWS_PER_KEY: usize = 4096;

/// What a scan needs to look rows up.
#[derive(derive_more::Debug)]
#[debug("Seeking")]
pub(crate) struct Seeking {
    pub(crate) context: Arc<TaskContext>,
    /// By the name of each set of the table's indexes that is kept up to date: the folder of the line that has it.
    pub(crate) indexes: BTreeMap<String, Arc<str>>,
}

impl Seeking {
    /// Some columns of rows among which are all that pass the filters. `None` if it takes a scan.
    pub(super) async fn rows(
        &self,
        storage: &Arc<Storage>,
        table: &Table,
        filters: &[Expr],
        wanted: &[usize],
    ) -> Result<Option<RecordBatch>> {
        let values = filters.iter().flat_map(split_conjunction).filter_map(|filter| equality(filter, table.schema()));
        let values = BTreeMap::from_iter(values);
        let Some((by, home)) = self.way(&table.layout, &Vec::from_iter(values.keys().copied())) else { return Ok(None) };
        let Some(keys) = combinations(&Vec::from_iter(by.iter().map(|column| &values[column])))? else { return Ok(None) };
        let io = Io { home, storage: storage.clone(), ..Io::reading(storage.clone(), self.context.clone()) };
        let is_unique = table.layout.key.as_ref().is_some_and(|key| key.iter().all(|column| by.contains(column)));
        let quota = (!is_unique).then(|| Quota::new(MOST_ROWS_PER_KEY));
        match io.lookup(table, &by, &keys, wanted, quota.as_ref()).await {
            Err(error) if error.kind() == ErrorKind::Limit => Ok(None),
            found => Ok(Some(found?.rows).filter(|_| quota.is_none_or(|quota| !quota.was_reached()))),
        }
    }

    /// The columns to look rows up by, out of some, and where their indexes are if they need any.
    fn way(&self, layout: &Arc<Layout>, columns: &[usize]) -> Option<(Vec<usize>, Option<Arc<str>>)> {
        let leading = Vec::from_iter(layout.key.iter().flatten().copied().take_while(|column| columns.contains(column)));
        let searched = (!layout.searchable(&leading).is_empty()).then_some((leading, None));
        let indexed = |by: Vec<usize>| Some((by.clone(), Some(self.indexes.get(&IndexSet::serving(layout, &by)?.name)?.clone())));
        let some = [columns.to_vec()].into_iter().chain(layout.key.clone()).chain(columns.iter().map(|&column| vec![column]));
        searched.or_else(|| some.filter(|by| by.iter().all(|column| columns.contains(column))).find_map(indexed))
    }
}

/// The column that a filter confines to some values, and those in the column's type.
fn equality(filter: &Expr, schema: &Schema) -> Option<(usize, Vec<ScalarValue>)> {
    let (mut column, mut values) = (None, Vec::new());
    for choice in split_binary(filter, Operator::Or) {
        let (subject, listed) = match choice {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if left.as_literal().is_some() => {
                (right, vec![&**left])
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => (left, vec![&**right]),
            Expr::InList(list) if !list.negated => (&list.expr, list.list.iter().collect()),
            _ => return None,
        };
        let (name, widened) = match &**subject {
            Expr::Cast(cast) => (&cast.expr.try_as_col()?.name, Some(cast.field.data_type())),
            other => (&other.try_as_col()?.name, None),
        };
        let (at, field) = schema.fields().find(name).filter(|(at, _)| *column.get_or_insert(*at) == *at)?;
        let own = field.data_type();
        if own.is_nested() || own.is_floating() || widened.is_some_and(|wide| !wide.is_integer() || !is_lossless(own, wide)) {
            return None;
        }
        for value in listed {
            let value = value.as_literal()?;
            let narrow =
                value.cast_to(own).ok().filter(|narrow| narrow.cast_to(&value.data_type()).is_ok_and(|back| back == *value));
            values.push(narrow.filter(|_| value.data_type() == *widened.unwrap_or(own))?);
        }
        column = Some(at);
    }
    column.zip(Some(values).filter(|values| !values.is_empty()))
}

/// Every key that takes one value from each list, unless those are too many.
fn combinations(lists: &[&Vec<ScalarValue>]) -> Result<Option<KeySet>> {
    let count = lists.iter().try_fold(1_usize, |count, values| count.checked_mul(values.len()));
    let (Some(count @ ..=MOST_KEYS), mut stride, mut columns) = (count, 1, Vec::<ArrayRef>::new()) else { return Ok(None) };
    for values in lists {
        let places = UInt32Array::from_iter_values((0..count).map(|key| (key / stride % values.len()) as u32));
        columns.push(take(&ScalarValue::iter_to_array(values.iter().cloned())?, &places, None)?);
        stride *= values.len();
    }
    KeySet::new(&columns, count).map(Some)
}
