//! `EXPLAIN`.

use datafusion::dataframe::DataFrame;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use millpond_sql::{Action, Alteration, Definition};

use super::execute::Subject;
use super::{Planner, stored_merge};
use crate::error::{Result, fail};
use crate::run::find_table;
use crate::write::target_columns;

/// DataFusion's operators, with what each took if the query is run.
pub(super) async fn of_query(frame: DataFrame, analyzes: bool) -> Result<String> {
    let (context, plan) = (frame.task_ctx().into(), frame.create_physical_plan().await?);
    if !analyzes {
        return Ok(DisplayableExecutionPlan::new(&*plan).indent(false).to_string());
    }
    execute_stream(plan.clone(), context)?.try_for_each(async |_| Ok(())).await?;
    Ok(DisplayableExecutionPlan::with_metrics(&*plan).indent(false).to_string())
}

/// Nothing is written, with `ANALYZE` or without it.
pub(super) async fn of_write(Subject { pond, name, .. }: Subject, action: Action, analyzes: bool) -> Result<String> {
    match action {
        Action::Refresh if analyzes => stored_merge(&pond, &name)?.explain_analyze().await,
        Action::Refresh => stored_merge(&pond, &name)?.explain().await,
        Action::Define(Definition::View { sql, is_materialized: true, .. }) if analyzes => pond.explain_analyze(&sql).await,
        Action::Define(Definition::View { sql, is_materialized: true, .. }) => pond.trickle_sql(sql).explain().await,
        Action::Define(Definition::Table { rows: Some(rows), .. }) => {
            of_query(Planner::within(&pond).frame(&rows).await?, analyzes).await
        }
        Action::Define(_) => fail!(Plan, "the statement has no plan to explain"),
        Action::Change(change) => {
            let (table, mut text) = (find_table(pond.name(), &pond.run.staged()?.state, &name)?, String::new());
            for part in change.steps(&target_columns(&table.layout))?.parts {
                let verb = match part.alteration {
                    Alteration::Insert(_) => "Insert into",
                    Alteration::Update(_) => "Update",
                    Alteration::Delete => "Delete from",
                };
                text += &format!("{verb} {}.{name}\n", pond.name());
                text.extend(
                    of_query(Planner::within(&pond).frame(&part.rows).await?, analyzes)
                        .await?
                        .lines()
                        .map(|line| format!("  {line}\n")),
                );
            }
            Ok(text)
        }
    }
}
