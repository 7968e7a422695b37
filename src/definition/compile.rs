//! Compiles a definition against the layouts of its inputs.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use super::relation::Relation;
use super::{Definition, Step};
use crate::error::{Result, fail};
use crate::plan::{Tree, clock_at, optimise, unrepeatable_call};
use crate::storage::{Layout, stored_schema};
use crate::zset::nullable;

/// A plan is walked by recursion, and is as deep as its definition is long.
const MOST_STEPS: usize = 100;

pub(crate) struct Compiled {
    pub(crate) fingerprint: String,
    /// Optimised, with slots for its inputs.
    pub(crate) plan: LogicalPlan,
    /// The operators that maintain it, or the construct that none can.
    pub(crate) tree: Result<Tree, String>,
    /// As the output is stored.
    pub(crate) schema: SchemaRef,
    /// Columns that the plan keeps unique.
    pub(crate) key: Option<Vec<usize>>,
}

impl Definition {
    /// `inputs` are the names and layouts of its [`sources`](Self::sources). A plan that reads the clock sees `f`.
    pub(crate) fn compile(&self, session: &SessionState, inputs: &[(String, Arc<Layout>)], f: DateTime<Utc>) -> Result<Compiled> {
        if self.size() > MOST_STEPS {
            fail!(Limit, "a trickle may have at most {MOST_STEPS} steps; store part of it with merge, and go on from there");
        }
        let ids = Cell::new(0);
        let relation = self.relation(session, &ids, inputs, 0)?;
        let columns: Vec<_> = relation.scope.visible().map(|column| (column.clone(), column.expr())).collect();
        for (at, (column, _)) in columns.iter().enumerate() {
            if columns[..at].iter().any(|(earlier, _)| earlier.name == column.name) {
                fail!(Plan, "two columns are called {}; choose or rename them with select", column.name);
            }
        }
        let Relation { plan, scope, .. } = relation.project(columns)?;
        let position = |id: &String| scope.columns.iter().position(|column| &column.id == id);
        let key = scope.keys.first().and_then(|key| key.iter().map(position).collect::<Option<Vec<_>>>());

        let (plan, tree) = match unrepeatable_call(&plan)? {
            Some(function) => (optimise(&clock_at(session, f), plan)?, Err(format!("the function {function}()"))),
            None => {
                let plan = optimise(session, plan)?;
                let tree = Tree::lower(session, &plan)?;
                (plan, tree)
            }
        };
        let types = plan.schema().fields().iter().map(|field| field.data_type());
        let schema = stored_schema(&nullable(scope.columns.iter().map(|column| &column.name).zip(types)))?;
        Ok(Compiled { fingerprint: self.fingerprint()?, plan, tree, schema, key })
    }

    fn relation<'a>(
        &self,
        session: &'a SessionState,
        ids: &'a Cell<usize>,
        inputs: &[(String, Arc<Layout>)],
        first: usize,
    ) -> Result<Relation<'a>> {
        let mut rows = Relation::scan(session, ids, first, &inputs[first].0, &inputs[first].1)?;
        for (number, step) in self.steps.iter().enumerate() {
            let next = match step {
                Step::Alias(name) => Ok(rows.alias(name)),
                Step::Join { how, other, on } => {
                    other.relation(session, ids, inputs, first + rows.scope.tables).and_then(|other| rows.join(*how, other, on))
                }
                Step::Filter(predicate) => rows.filter(predicate),
                Step::Mutate(columns) => rows.mutate(columns),
                Step::Select(list) => rows.select(list),
                Step::Aggregate { by, metrics } => rows.aggregate(by, metrics),
            };
            rows = next.map_err(|error| error.within(format_args!("step {} ({})", number + 1, step.name())))?;
        }
        Ok(rows)
    }
}
