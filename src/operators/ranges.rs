//! Looks an operator's rows up by ranges.
//!
//! The measure that the ranges are of is rewritten down through the operators until it is an expression over the columns of one
//! stored table, whose range indexes then hold it. So `ts + INTERVAL '1 hour'` and `coalesce(ended, started)` are looked up as
//! well as `ts` is. The rows that are found go back up through the same operators.
//!
//! There is no such *route* if the measure reads both sides of a join, or calls a function of the caller's. The lookup is then by
//! its keys alone. Either way it may give more rows than were asked for, but gives none twice.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take_arrays;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::physical_expr::expressions::Column;
use futures::future::BoxFuture;
use millpond_sql::comparison::Quantity;

use super::aggregate::Aggregate;
use super::join::{Join, OutputsWanted, Unpaired};
use super::recursion::Recursion;
use super::union::Union;
use super::unnest::Unnest;
use super::{Constant, Filter, Lowering, NodeId, Pass, Project, Scalars, Scan, Stored, Top};
use crate::error::Result;
use crate::storage::{Table, has_code};
use crate::task::{recursive, with_stack};
use crate::zset::{
    EVERYWHERE, End, KeySet, Measure, NOWHERE, Ranges, Scale, Span, TableMeasure, ZSet, batch, column, concat, has_ordinal, under,
};

/// One kind of lookup in a node: by some key columns, of which there may be none, and a range for each key.
pub(super) struct RangeLookup {
    pub(super) node: NodeId,
    pub(super) by: Vec<usize>,
    /// The positions in `by` of the measure's keys.
    parts: Vec<usize>,
    pub(super) measure: Measure,
    route: Option<Route>,
}

struct Route {
    node: NodeId,
    way: Way,
}

enum Way {
    /// The node's rows are those of an input, or of its hidden table.
    Table(Arc<TableMeasure>),
    /// The node's rows never change, and are few.
    Whole,
    /// Some of the node's children, each with its position.
    Below(Vec<(usize, Route)>),
}

impl RangeLookup {
    pub(super) fn new(lowering: &Lowering<'_>, node: NodeId, by: &[usize], ends: [End; 2]) -> Result<Self> {
        let schema = lowering.schema(node);
        let parts = Vec::from_iter((0..by.len()).filter(|&part| has_code(schema.field(by[part]).data_type())));
        let measure = Measure { keys: parts.iter().map(|&part| column(by[part])).collect(), ends };
        Ok(Self { node, by: by.to_vec(), parts, route: Route::new(lowering, node, &measure)?, measure })
    }

    pub(super) fn has_route(&self) -> bool {
        self.route.is_some()
    }

    /// The rows that have one of the keys, and overlap a span that is given with that key's number.
    pub(super) async fn rows(&self, pass: &Pass<'_>, keys: &KeySet, wanted: &[(u32, Span)]) -> Result<RecordBatch> {
        match &self.route {
            Some(route) if pass.key_filter && !wanted.is_empty() => {
                let schema = pass.schema(self.node).project(&Vec::from_iter(self.parts.iter().map(|&part| self.by[part])))?;
                let keys =
                    batch(&Arc::new(schema), self.parts.iter().map(|&part| keys.columns()[part].clone()).collect(), keys.len())?;
                route.rows(pass, &ranges(keys.columns(), wanted)?).await
            }
            _ => {
                let mut is_wanted = vec![false; keys.len()];
                wanted.iter().for_each(|&(key, _)| is_wanted[key as usize] = true);
                pass.lookup(self.node, &self.by, &keys.filter(|key| is_wanted[key])?, None).await
            }
        }
    }

    /// The stored tables that it searches, each with the measure. `None` if it has no route, or can find rows that no table has.
    pub(super) fn tables(&self, pass: &Pass<'_>) -> Option<Vec<(Arc<Table>, Arc<TableMeasure>)>> {
        let (mut pending, mut tables) = (vec![self.route.as_ref().filter(|_| pass.key_filter)?], Vec::new());
        while let Some(route) = pending.pop() {
            match &route.way {
                Way::Table(measure) => tables.push((route.table(pass).ok()?, measure.clone())),
                Way::Whole => return None,
                Way::Below(children) => pending.extend(children.iter().map(|(_, route)| route)),
            }
        }
        Some(tables)
    }
}

/// Each span with the values of its key, which is given by its position in these columns.
pub(super) fn ranges(keys: &[ArrayRef], wanted: &[(u32, Span)]) -> Result<Ranges> {
    let numbers = UInt32Array::from_iter_values(wanted.iter().map(|(key, _)| *key));
    Ok(Ranges { keys: take_arrays(keys, &numbers, None)?, spans: wanted.iter().map(|(_, span)| *span).collect() })
}

impl Route {
    fn new(lowering: &Lowering<'_>, node: NodeId, measure: &Measure) -> Result<Option<Self>> {
        let (here, columns) = (&lowering.tree.nodes[node], measure.columns());
        // A lookup by a table's own key finds one row without any index.
        let stored = |in_table: &dyn Fn(usize) -> usize, key: Option<Vec<usize>>| -> Result<Option<Self>> {
            let plain =
                Vec::from_iter(measure.keys.iter().filter_map(|key| Some(in_table(key.downcast_ref::<Column>()?.index()))));
            if columns.is_empty() || key.is_some_and(|key| !key.is_empty() && key.iter().all(|part| plain.contains(part))) {
                return Ok(None);
            }
            let narrow = measure.replacing(|own| column(columns.partition_point(|&other| other < own)))?;
            let zone = &lowering.session.config_options().execution.time_zone;
            Ok(narrow.text(&here.schema.project(&columns)?)?.map(|text| {
                let columns = columns.iter().map(|&own| in_table(own)).collect();
                Self {
                    node,
                    way: Way::Table(Arc::new(TableMeasure { columns, measure: narrow, text: format!("{zone:?} {text}") })),
                }
            }))
        };
        let below = match here.is::<Join>() {
            _ if let Some(scan) = here.is::<Scan>() => return stored(&|own| scan.columns[own], scan.key.clone()),
            _ if let Some(aggregate) = here.is::<Aggregate>() => {
                return stored(&|own| own, Some((0..aggregate.groups).collect()));
            }
            _ if here.is::<Stored>().is_some() || here.is::<Top>().is_some() || here.is::<Recursion>().is_some() => {
                return stored(&|own| own, None);
            }
            _ if here.is::<Constant>().is_some() => return Ok(Some(Self { node, way: Way::Whole })),
            _ if here.is::<Filter>().is_some() || here.is::<Union>().is_some() => {
                (0..here.children.len()).map(|child| (child, measure.clone())).collect()
            }
            _ if let Some(project) = here.is::<Project>() => {
                vec![(0, measure.replacing(|own| project.columns[own].expr.clone())?)]
            }
            _ if let Some(unnest) = here.is::<Unnest>().filter(|unnest| unnest.copies(&columns).0.len() == columns.len()) => {
                vec![(0, measure.replacing(|own| column(unnest.copies(&[own]).1[0]))?)]
            }
            _ if here.is::<Scalars>().is_some() && columns.last() < Some(&lowering.schema(here.children[0]).fields().len()) => {
                vec![(0, measure.clone())]
            }
            Some(join) if let Some(side) = (0..2).find(|&side| join.split(&columns, side).0.len() == columns.len()) => {
                // Rows in which this side is padding cannot be found from it.
                let nulls = here.schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
                if join.sides[1 - side].alone != Unpaired::Never && measure.spans(&batch(&here.schema, nulls, 1)?)? != [NOWHERE] {
                    return Ok(None);
                }
                vec![(side, measure.replacing(|own| column(join.split(&[own], side).1[0]))?)]
            }
            _ => return Ok(None),
        };
        let route = |(child, measure): (usize, Measure)| {
            Ok(with_stack(|| Self::new(lowering, here.children[child], &measure))?.map(|route| (child, route)))
        };
        Ok(below.into_iter().map(route).collect::<Result<Option<_>>>()?.map(|routes| Self { node, way: Way::Below(routes) }))
    }

    fn table(&self, pass: &Pass<'_>) -> Result<Arc<Table>> {
        let here = &pass.tree.nodes[self.node];
        match here.is::<Scan>() {
            Some(scan) => Ok(pass.inputs[scan.input].table.clone()),
            None => pass.state(here.operator.state().expect("a route ends at an input or a hidden table")),
        }
    }

    fn rows<'a>(&'a self, pass: &'a Pass<'_>, ranges: &'a Ranges) -> BoxFuture<'a, Result<RecordBatch>> {
        recursive(async move {
            let here = &pass.tree.nodes[self.node];
            let children = match (&self.way, here.is::<Scan>(), here.operator.state()) {
                (Way::Table(measure), Some(scan), _) => {
                    let input = pass.input(scan.input)?;
                    let stored = pass.io.within(&input.table, measure, ranges, &scan.columns).await?.rows;
                    return concat(&here.schema, [stored].into_iter().chain(input.spared(pass.io, &scan.columns).await?));
                }
                (Way::Table(measure), _, Some(state)) => {
                    let found = pass.io.within(&*pass.state(state)?, measure, ranges, &state.columns_for(&here.schema)).await?;
                    return state.output(&here.schema, found.rows);
                }
                (Way::Below(children), ..) => children,
                _ => return pass.lookup(self.node, &[], &KeySet::everything()?, None).await,
            };
            let mut found = Vec::new();
            for (child, route) in children {
                let rows = route.rows(pass, ranges).await?;
                let above = match here.is::<Join>() {
                    _ if let Some(filter) = here.is::<Filter>() => filter.apply(rows)?,
                    _ if let Some(project) = here.is::<Project>() => project.apply(&rows)?,
                    _ if let Some(unnest) = here.is::<Unnest>() => {
                        unnest.apply(pass, &ZSet::uniform(rows, 1)).await?.rows().clone()
                    }
                    _ if here.is::<Scalars>().is_some() => Scalars::current_beside(pass, here, &rows).await?,
                    Some(join) => join.outputs_of(pass, *child, rows, OutputsWanted::All, None).await?,
                    None => rows,
                };
                found.push(under(&here.schema, &above)?);
            }
            concat(&here.schema, found)
        })
    }
}

/// One end of the span of a side of a comparison: 0 is its start. `None` if its values have no ordinals.
pub(super) fn end_of(
    session: &SessionState,
    schema: &DFSchema,
    quantity: &Quantity,
    end: usize,
    passes_null: bool,
) -> Result<Option<End>> {
    let null = if passes_null { EVERYWHERE[end] } else { NOWHERE[end] };
    let (values, scale) = match quantity {
        Quantity::Value(value) if has_ordinal(&value.get_type(schema)?) => (vec![value], Scale::Value { null }),
        Quantity::Value(_) => return Ok(None),
        &Quantity::Sum { ref terms, constant, slack } => {
            let (values, factors) = terms.iter().map(|(value, factor)| (value, *factor)).unzip();
            (values, Scale::Sum { factors, constant, slack, null })
        }
    };
    let values = values.into_iter().map(|value| session.create_physical_expr(value.clone(), schema));
    Ok(Some(End { values: values.collect::<Result<_, _>>()?, scale }))
}
