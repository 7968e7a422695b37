//! What a statement would take and give, found by planning it and running nothing.

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use millpond_sql::{Action, Alteration, Definition, EXCLUDED, Inference, Parameter, Part, Reading, RowChange, Statement};

use super::Planner;
use crate::definition::Reference;
use crate::error::Result;
use crate::pond::Sql;
use crate::storage::position_of;
use crate::write::{columns_of, target_columns};

/// From [`Catchment::describe`](crate::Catchment::describe).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// For each parameter that was bound to [`ScalarValue::Null`]: the type that its place in the statement asks for, if any.
    pub parameters: Vec<Option<DataType>>,
    /// The columns of its rows, if it gives any.
    pub columns: Option<SchemaRef>,
}

pub(crate) async fn describe(mut planner: Planner, sql: &Sql) -> Result<Description> {
    let opened = |parameter: &Parameter| match parameter {
        Parameter::Values(values) if values[..] == [ScalarValue::Null] => Parameter::Unknown,
        other => other.clone(),
    };
    let (parameters, inference) = (Vec::from_iter(sql.parameters.iter().map(opened)), Arc::<Inference>::default());
    inference.watch(&mut planner.session);
    let mut statement = Statement::parse(&planner.session, &sql.text, &parameters)?;
    let mut explained = None;
    if let Statement::Read(Reading::Explain { subject, .. }) = statement {
        (statement, explained) = (*subject, Some(Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, true)]))));
    }
    let columns = match statement {
        Statement::Read(reading) => Some(planner.read(reading).await?.schema().inner().clone()),
        Statement::Write(table, Action::Change(change)) => {
            let home = planner.home_of(&table).await?;
            // As in the statement's run, a bare name can be a table of its own pond.
            Arc::make_mut(&mut planner.bound).search_path.push(home.clone());
            of_change(planner, Reference { pond: Some(home), table: table.table }, *change, &inference).await?
        }
        Statement::Write(_, Action::Define(Definition::Table { rows: Some(rows), .. })) if !parameters.is_empty() => {
            planner.frame(&rows).await.map(|_| None)?
        }
        Statement::Write(..) => None,
    };
    let parameters = (1..=parameters.len()).map(|number| inference.type_of(number)).collect();
    Ok(Description { parameters, columns: explained.or(columns) })
}

async fn of_change(
    mut planner: Planner,
    table: Reference,
    change: RowChange,
    inference: &Inference,
) -> Result<Option<SchemaRef>> {
    let reference = planner.meant_by(table).await?;
    let table = planner.pin(&reference).await?.table(&reference.table)?;
    let (steps, schema) = (change.steps(&target_columns(&table.layout))?, columns_of(&table.layout));
    let none = RecordBatch::new_empty(schema.clone());
    let own = schema.fields().iter().map(|field| field.name().as_str()).zip(none.columns().iter().cloned());
    planner.given = Some(RecordBatch::try_from_iter(own.chain([(EXCLUDED, Arc::new(StructArray::from(none.clone())) as _)]))?);
    for Part { alteration, rows, .. } in steps.parts.iter().chain(steps.on_conflict.iter().flat_map(|clause| &clause.update)) {
        for (at, number) in rows.unknown_outputs() {
            let column = match alteration {
                Alteration::Insert(names) if names.is_empty() => Some(at),
                Alteration::Insert(names) => names.get(at).and_then(|name| position_of(&schema, name)),
                Alteration::Update(names) => {
                    at.checked_sub(schema.fields().len()).and_then(|at| position_of(&schema, names.get(at)?))
                }
                Alteration::Delete => None,
            };
            if let Some(field) = column.and_then(|column| schema.fields().get(column)) {
                inference.note(number, field.data_type());
            }
        }
        planner.plan(rows, &[], None).await?;
    }
    let Some(returning) = steps.returning else { return Ok(None) };
    planner.given = Some(none);
    Ok(Some(planner.frame(&returning).await?.schema().inner().clone()))
}
