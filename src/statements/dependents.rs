//! The stored views that a statement would break, in any pond.
//!
//! Each view that reads the table is planned as things were, and as the statement has left them. It is broken if it no longer
//! plans, has lost a column of its own, or read one that is gone.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use millpond_sql::Definition;

use super::execute::Subject;
use super::{Planner, Reach, drop_view};
use crate::error::{ErrorKind, Result, fail};
use crate::run::{Engine, Survey, ViewName};
use crate::storage::{Snapshot, position_of};

pub(super) struct Dependents {
    /// The pond as the statement found it.
    found: Arc<Snapshot>,
    /// `None` for a statement that has no `CASCADE` to give.
    cascades: Option<bool>,
}

/// The names of a view's columns, and of those that it reads of one table.
struct Usage {
    gives: BTreeSet<String>,
    reads: BTreeSet<String>,
}

impl Dependents {
    pub(super) fn before(subject: &Subject, definition: &Definition) -> Result<Self> {
        let cascades = match definition {
            Definition::Alter { cascades, .. } | Definition::Drop { cascades, .. } => Some(*cascades),
            _ => None,
        };
        Ok(Self { found: Arc::new(subject.pond.run.staged()?.state.clone()), cascades })
    }

    /// Refuses the statement if it has broken a view, or else drops those of its own pond. Returns those of other ponds.
    pub(super) async fn settle(self, Subject { pond, name, exists, .. }: &Subject, reach: Reach) -> Result<Vec<ViewName>> {
        let (run, state) = (&pond.run, Arc::new(pond.run.staged()?.state.clone()));
        let columns =
            |state: &Snapshot| (state.tables.get(name).map(|table| table.layout.visible()), state.views.get(name).cloned());
        if !exists || (pond.bound.may_break_views && self.cascades != Some(true)) || columns(&self.found) == columns(&state) {
            return Ok(vec![]);
        }
        let after = Planner::within(pond).survey().await?;
        let mut before = after.clone();
        let subject = ViewName { pond: before.set(&run.line, self.found), table: name.clone() };
        let (is_gone, mut broken) = (columns(&state) == (None, None), Vec::new());
        for reader in Vec::from_iter(after.views().map(|(name, _)| name).filter(|own| after.inputs(own).contains(&subject))) {
            let scanned = format!("{}.{name}", run.line.pond);
            let has = |column: &String| state.tables.get(name).is_some_and(|table| position_of(table.schema(), column).is_some());
            let is_broken = is_gone
                || match usage(&run.engine, &before, &reader, &scanned).await? {
                    Some(then) => !usage(&run.engine, &after, &reader, &scanned).await?.is_some_and(|now| {
                        then.gives.is_subset(&now.gives) && (!state.tables.contains_key(name) || then.reads.iter().all(has))
                    }),
                    None => false,
                };
            broken.extend(is_broken.then_some(reader));
        }
        let falls =
            |own: &ViewName| broken.contains(own) || after.upstream(own, |_| true).iter().any(|source| broken.contains(source));
        let (own, others): (Vec<_>, Vec<_>) =
            after.views().map(|(name, _)| name).filter(falls).partition(|view| view.pond == subject.pond);
        let list = |views: &[ViewName]| Vec::from_iter(views.iter().map(ViewName::to_string)).join(", ");
        match self.cascades {
            _ if broken.is_empty() => {}
            None => {
                fail!(Plan, "{subject} cannot be replaced, since that would break {}; change or drop that first", list(&broken))
            }
            Some(false) => {
                fail!(Plan, "that change to {subject} would break {}; CASCADE drops the views that depend on it", list(&broken))
            }
            Some(true) if reach == Reach::Pond && !others.is_empty() => {
                fail!(
                    Plan,
                    "a transaction changes one pond, so it cannot drop {}; execute the statement on the catchment",
                    list(&others)
                )
            }
            Some(true) => {}
        }
        for view in own {
            drop_view(run, &view.table).await?;
        }
        Ok(others)
    }
}

/// `None` if the view does not plan.
async fn usage(engine: &Arc<Engine>, survey: &Survey, name: &ViewName, scanned: &str) -> Result<Option<Usage>> {
    let (Some(view), mut planner) = (survey.view(name), Planner::outside(engine, survey.pins(engine))) else { return Ok(None) };
    let plan = match planner.view(view, Some(&name.pond)).await.and_then(|plan| Ok(planner.session.optimize(&plan)?)) {
        Err(error) if matches!(error.kind(), ErrorKind::Plan | ErrorKind::Missing | ErrorKind::Data | ErrorKind::Limit) => {
            return Ok(None);
        }
        plan => plan?,
    };
    let mut reads = BTreeSet::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && scan.table_name.table() == scanned
        {
            reads.extend(scan.projected_schema.fields().iter().map(|field| field.name().clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(Some(Usage { gives: plan.schema().fields().iter().map(|field| field.name().to_lowercase()).collect(), reads }))
}
