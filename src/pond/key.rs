//! Reads by key, which make no plan.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use serde::de::DeserializeOwned;

use super::{Bindable, Pond};
use crate::error::{Result, fail};
use crate::run::{Engine, Home};
use crate::storage::{Io, Table, store_as};
use crate::structs::structs_of;
use crate::telemetry;
use crate::zset::{KeySet, take_columns};

/// The values of a table's key, for [`get`](crate::Catchment::get): one [value](Bindable), or a tuple of up to six in the key's
/// order. `()` is the key of a view that has just one row. `How` is always inferred.
pub trait Key<How> {
    /// The values as SQL has them.
    fn into_scalars(self) -> Vec<ScalarValue>;
}

impl<How, T: Bindable<How>> Key<[How; 1]> for T {
    fn into_scalars(self) -> Vec<ScalarValue> {
        vec![self.into_scalar()]
    }
}

macro_rules! tuples {
    ($(($($at:tt $value:ident $how:ident),*))+) => {$(
        impl<$($how, $value: Bindable<$how>),*> Key<($($how,)*)> for ($($value,)*) {
            fn into_scalars(self) -> Vec<ScalarValue> {
                vec![$(self.$at.into_scalar()),*]
            }
        }
    )+};
}

tuples! {
    ()
    (0 A HowA, 1 B HowB)
    (0 A HowA, 1 B HowB, 2 C HowC)
    (0 A HowA, 1 B HowB, 2 C HowC, 3 D HowD)
    (0 A HowA, 1 B HowB, 2 C HowC, 3 D HowD, 4 E HowE)
    (0 A HowA, 1 B HowB, 2 C HowC, 3 D HowD, 4 E HowE, 5 F HowF)
}

impl Pond {
    /// As [`Catchment::get`](crate::Catchment::get), with this run's own writes.
    pub async fn get<T: DeserializeOwned, How>(&self, reference: &str, key: impl Key<How>) -> Result<Option<T>> {
        Ok(self.get_many(reference, [key]).await?.pop().flatten())
    }

    /// As [`get`](Self::get), with an item for each key.
    pub async fn get_many<T: DeserializeOwned, How>(
        &self,
        reference: &str,
        keys: impl IntoIterator<Item = impl Key<How>>,
    ) -> Result<Vec<Option<T>>> {
        let found = self.rows_by_key(reference, Vec::from_iter(keys.into_iter().map(Key::into_scalars))).await?;
        self.noting(found.into_structs().map_err(|error| error.within(reference)))
    }

    /// As [`Catchment::get_batch`](crate::Catchment::get_batch), with this run's own writes.
    pub async fn get_batch(&self, reference: &str, keys: Vec<Vec<ScalarValue>>) -> Result<RecordBatch> {
        self.rows_by_key(reference, keys).await?.into_batch()
    }

    async fn rows_by_key(&self, reference: &str, keys: Vec<Vec<ScalarValue>>) -> Result<KeyedRows> {
        let rows = async {
            let input = self.run.read(&self.see(reference)?).await?;
            self.run.staged()?.consulted.insert(input.origin());
            let line = if let Home::Line(line) = &input.home { line } else { &self.run.line };
            rows_by_key(&self.run.engine, &line.folder, &input.table, keys).await.map_err(|error| error.within(reference))
        };
        self.noting(rows.await)
    }
}

/// What some keys have found.
pub(crate) struct KeyedRows {
    schema: SchemaRef,
    /// A row for each key that the table has, in the order of the keys.
    columns: Vec<ArrayRef>,
    is_found: Vec<bool>,
}

impl KeyedRows {
    pub(crate) fn into_structs<T: DeserializeOwned>(self) -> Result<Vec<Option<T>>> {
        let mut structs =
            if self.is_found.contains(&true) { structs_of(self.schema.fields(), &self.columns)? } else { vec![] }.into_iter();
        Ok(self.is_found.iter().map(|is_found| is_found.then(|| structs.next()).flatten()).collect())
    }

    pub(crate) fn into_batch(self) -> Result<RecordBatch> {
        Ok(if self.is_found.contains(&true) {
            RecordBatch::try_new(self.schema, self.columns)?
        } else {
            RecordBatch::new_empty(self.schema)
        })
    }
}

/// `home` is the folder of the line that keeps any index which this needs.
pub(crate) async fn rows_by_key(engine: &Engine, home: &str, table: &Table, keys: Vec<Vec<ScalarValue>>) -> Result<KeyedRows> {
    let (layout, schema) = (&table.layout, table.layout.visible());
    let Some(by) = &layout.key else { fail!(Plan, "it has no key; query it with SQL") };
    if let Some(other) = keys.iter().find(|own| own.len() != by.len()) {
        fail!(Plan, "its key is ({}), and is given {} value(s)", layout.key_names().unwrap_or_default().join(", "), other.len());
    } else if keys.is_empty() {
        return Ok(KeyedRows { schema, columns: vec![], is_found: vec![] });
    }
    telemetry::read_keys(keys.len());
    let column = |(part, &column): (usize, &usize)| {
        let field = schema.field(column);
        // Decimals and NULLs can each have a type of their own.
        let values = keys.iter().map(|key| store_as(&key[part].to_array()?, field.data_type())).collect::<Result<Vec<_>>>();
        match &values.map_err(|error| error.within(format_args!("column {}", field.name())))?[..] {
            [only] => Ok(only.clone()),
            values => Ok(concat(&Vec::from_iter(values.iter().map(AsRef::as_ref)))?),
        }
    };
    let columns = by.iter().enumerate().map(column).collect::<Result<Vec<ArrayRef>>>()?;
    if keys.len() == 1
        && let Some(row) = engine.storage.row_at_hand(table, &columns)
    {
        let is_found = vec![!row.iter().any(|values| values.is_empty())];
        return Ok(KeyedRows { schema, columns: row, is_found });
    }
    let io = Io { home: Some(home.into()), ..Io::reading(engine.storage.clone(), engine.context.clone()) };
    let (distinct, numbers) = KeySet::group(&columns, keys.len())?;
    let (found, mut rows) =
        (Box::pin(io.lookup(table, by, &distinct, &layout.visible_columns(), None)).await?, vec![None; distinct.len()]);
    (0..).zip(&found.keys).for_each(|(row, &key)| _ = rows[key as usize].get_or_insert(row));
    let in_order = UInt32Array::from_iter_values(numbers.iter().filter_map(|&key| rows[key as usize]));
    let is_found = numbers.iter().map(|&key| rows[key as usize].is_some()).collect();
    Ok(KeyedRows { schema, columns: take_columns(found.rows.columns(), &in_order)?, is_found })
}
