//! Compiles a definition against the layouts of its inputs.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use millpond_sql::Effort;

use super::outline::Outline;
use super::{Definition, Relation, Start, Step};
use crate::error::{Result, fail};
use crate::operators::Tree;
use crate::plan::{clock_at, keys, maintainable, unrepeatable_beside_the_clock, unrepeatable_call};
use crate::storage::{Layout, stored_schema};
use crate::zset::nullable;

/// A plan is walked by recursion, and is as deep as its definition is long.
const MOST_STEPS: usize = 100;

pub(crate) struct Compiled {
    /// The definition, with SQL text in place of its `Expr`s if that compiles to the same plan.
    pub(crate) definition: Definition,
    pub(crate) fingerprint: String,
    /// The plan before optimisation, with slots for its inputs.
    pub(crate) written: LogicalPlan,
    /// The optimised plan. It holds for any time, unless it has a function such as `random()` too.
    pub(crate) plan: LogicalPlan,
    pub(crate) outline: Outline,
    /// The operators that maintain the plan, or the name of a construct that no operator can maintain.
    pub(crate) tree: Result<Tree, String>,
    /// Whether the plan calls a function that is not immutable, such as `now()` or `random()`.
    pub(crate) reads_clock: bool,
    /// The output's schema, with the types that a table stores.
    pub(crate) schema: SchemaRef,
    /// Columns that the plan keeps unique.
    pub(crate) key: Option<Vec<usize>>,
}

impl Compiled {
    /// Whether the output is a single boolean column.
    pub(crate) fn is_predicate(&self) -> bool {
        matches!(&self.schema.fields()[..], [only] if only.data_type() == &DataType::Boolean)
    }

    /// `inputs` are the names to show for the input tables.
    pub(crate) fn explain(&self, inputs: &[String]) -> String {
        match &self.tree {
            Ok(tree) => tree.explain(&inputs.iter().map(String::as_str).collect::<Vec<_>>()),
            Err(construct) => {
                let when = if self.reads_clock { "run" } else { "change" };
                format!("Recomputed on every {when}: {construct} cannot be maintained incrementally\n")
            }
        }
    }
}

/// What a definition and all its operands are compiled against.
pub(super) struct Setting<'a> {
    pub(super) session: &'a SessionState,
    pub(super) ids: Cell<usize>,
    /// How many queries have been planned.
    pub(super) queries: Cell<usize>,
    pub(super) inputs: &'a [(String, Arc<Layout>)],
    appends: bool,
}

impl Definition {
    pub(crate) fn is_too_long(&self) -> bool {
        self.size() > MOST_STEPS
    }

    /// `inputs` are the names and layouts of the definition's [`sources`](Self::sources). `f` is the time for a plan that is not kept.
    /// `appends` is whether the terminal is an append.
    pub(crate) fn compile(
        &self,
        session: &SessionState,
        appends: bool,
        inputs: &[(String, Arc<Layout>)],
        f: DateTime<Utc>,
    ) -> Result<Compiled> {
        if self.is_too_long() {
            fail!(
                Limit,
                "a trickle may have at most {MOST_STEPS} steps; store part of it with merge, and continue from that table"
            );
        }
        let compiled = self.compile_as_written(session, appends, inputs, f)?;
        // Prefer the SQL spelling: both forms then share a fingerprint, so a captured plan replaces its ripple with no recompute.
        let text = self.as_text().filter(|text| text != self);
        let twin = text.and_then(|text| text.compile_as_written(session, appends, inputs, f).ok());
        let is_same =
            |twin: &Compiled| (&twin.plan, &twin.schema, &twin.key) == (&compiled.plan, &compiled.schema, &compiled.key);
        Ok(twin.filter(is_same).unwrap_or(compiled))
    }

    fn compile_as_written(
        &self,
        session: &SessionState,
        appends: bool,
        inputs: &[(String, Arc<Layout>)],
        f: DateTime<Utc>,
    ) -> Result<Compiled> {
        let setting = Setting { session, ids: Cell::new(0), queries: Cell::new(0), inputs, appends };
        let relation = self.relation(&setting, 0)?;
        // As in PostgreSQL, a query's bare NULL is text.
        let is_bare = |expr: &Expr| {
            matches!(self.start, Start::Sql(_)) && expr.get_type(relation.plan.schema()).is_ok_and(|own| own.is_null())
        };
        let typed = |expr: Expr| if is_bare(&expr) { lit(ScalarValue::Utf8(None)) } else { expr };
        let columns: Vec<_> = relation.scope.visible().map(|column| (column.clone(), typed(column.expr()))).collect();
        relation.scope.check_names()?;
        let Relation { plan, scope, .. } = relation.project(columns)?;
        let position = |id: &String| scope.columns.iter().position(|column| &column.id == id);
        let key = scope.keys.first().and_then(|key| key.iter().map(position).collect::<Option<Vec<_>>>());

        let (call, written) = (unrepeatable_call(&plan)?, plan.clone());
        // An append cannot give up the rows that the clock has passed, so it is recomputed, and gains only those that it lacks.
        let unmaintained = if appends { call.clone() } else { unrepeatable_beside_the_clock(&plan)? };
        let (plan, tree) = match unmaintained {
            Some(function) => {
                (maintainable(&clock_at(session, f), plan, Effort::Full)?, Err(format!("the function {function}()")))
            }
            None => {
                let plan = maintainable(session, plan, Effort::Full)?;
                let tree = Tree::lower(session, &plan)?;
                (plan, tree)
            }
        };
        // The keys of a query's joins are known only after optimisation.
        let key = key.or_else(|| keys(&plan).into_iter().next());
        let types = plan.schema().fields().iter().map(|field| field.data_type());
        let schema = stored_schema(&nullable(scope.columns.iter().map(|column| &column.name).zip(types)))?;
        let (fingerprint, outline) = (self.fingerprint(session, appends)?, Outline::of(&plan, inputs.len())?);
        Ok(Compiled {
            definition: self.clone(),
            fingerprint,
            written,
            plan,
            outline,
            tree,
            reads_clock: call.is_some(),
            schema,
            key,
        })
    }

    /// `first` is the position among the inputs of this definition's first source.
    fn relation<'a>(&self, setting: &'a Setting<'a>, first: usize) -> Result<Relation<'a>> {
        let mut rows = match &self.start {
            Start::Table(_) => {
                Relation::scan(setting.session, &setting.ids, first, &setting.inputs[first].0, &setting.inputs[first].1)?
            }
            Start::Sql(sql) => Relation::query(setting, sql, None, first)?,
        };
        for (number, step) in self.steps.iter().enumerate() {
            let next_input = first + rows.scope.tables;
            let next = match step {
                Step::Alias(name) => Ok(rows.alias(name)),
                Step::Pipe(name) => rows.pipe(name),
                Step::Join { how, other, on } => other.relation(setting, next_input).and_then(|other| rows.join(*how, other, on)),
                Step::UnionAll(other) => other.relation(setting, next_input).and_then(|other| rows.union_all(other)),
                Step::Filter(predicate) => rows.filter(predicate),
                Step::Mutate(columns) => rows.mutate(columns),
                Step::Select(list) => rows.select(list),
                Step::Aggregate { along, by, metrics } => rows.aggregate(along, by, metrics),
                Step::Accumulate { along, by, metrics } => rows.accumulate(along, by, metrics, setting.appends),
                Step::Sql(sql) => {
                    self.alias_before(number).and_then(|alias| Relation::query(setting, sql, Some((alias, rows)), next_input))
                }
                Step::Distinct => rows.distinct(),
                Step::Top { n, order } => rows.top(*n, order),
            };
            rows = next.map_err(|error| error.within(format_args!("step {} ({})", number + 1, step.name())))?;
        }
        Ok(rows)
    }
}
