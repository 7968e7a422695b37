//! The types of parameters that have no value yet.
//!
//! Such a parameter is a NULL that carries its number. Like any NULL it is cast to the type of what it meets, and that cast is noted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::metadata::FieldMetadata;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;

const NUMBER: &str = "parameter";

/// What the queries of a session have shown of the types of their [unknown parameters](crate::Parameter::Unknown).
#[derive(Debug, Default)]
pub struct Inference(Mutex<BTreeMap<usize, DataType>>);

impl Inference {
    /// Makes a session report here.
    pub fn watch(self: &Arc<Self>, session: &mut SessionState) {
        session.config_mut().set_extension(self.clone());
    }

    /// The first type that a parameter is given stands.
    pub fn note(&self, number: usize, data_type: &DataType) {
        if !data_type.is_null() {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(number).or_insert_with(|| data_type.clone());
        }
    }

    /// That of the parameter `$number`.
    pub fn type_of(&self, number: usize) -> Option<DataType> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&number).cloned()
    }
}

pub(crate) fn unknown_parameter(number: &str) -> Expr {
    Expr::Literal(ScalarValue::Null, Some(FieldMetadata::from(BTreeMap::from([(NUMBER.to_owned(), number.to_owned())]))))
}

pub(super) fn note_cast(session: &SessionState, expr: &Expr, to: &DataType) {
    if let Expr::Literal(_, Some(metadata)) = expr
        && let Some(number) = metadata.inner().get(NUMBER).and_then(|number| number.parse().ok())
        && let Some(inference) = session.config().get_extension::<Inference>()
    {
        inference.note(number, to);
    }
}
