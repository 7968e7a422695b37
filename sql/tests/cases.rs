//! Runs each statement in `cases/`, with the whole optimiser and with the least of it, and compares its rows with those given there.

mod case_file;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use millpond_sql::{Effort, Query, Table};

async fn run(session: &SessionState, tables: &HashMap<String, Table>, sql: &str, effort: Effort) -> Result<Vec<RecordBatch>> {
    let query = Query::parse(session, sql, &[])?;
    let table = |name: &millpond_sql::TableName| {
        tables
            .get(&name.table.to_lowercase())
            .cloned()
            .ok_or_else(|| datafusion::common::plan_datafusion_err!("no table {}", name.table))
    };
    let plan = query.plan(session, &query.tables().iter().map(table).collect::<Result<Vec<_>>>()?, 0)?;
    let plan = session.analyzer().execute_and_check(plan, session.config_options(), |_, _| {})?;
    let plan = millpond_sql::optimise(millpond_sql::rewrite::evaluated_once(plan)?, session, effort)?;
    let session = if effort == Effort::Least { &millpond_sql::plain_session(session) } else { session };
    collect(session.query_planner().create_physical_plan(&plan, session).await?, session.task_ctx()).await
}

/// In several partitions, so that no result can rest on the rows' order.
fn table_of(batches: &[RecordBatch]) -> Result<Table> {
    let all = concat_batches(&batches[0].schema(), batches)?;
    let size = all.num_rows().div_ceil(8).max(1);
    let rows = (0..all.num_rows()).step_by(size).map(|start| vec![all.slice(start, size.min(all.num_rows() - start))]).collect();
    let rows = provider_as_source(Arc::new(MemTable::try_new(batches[0].schema(), rows)?));
    Ok(Table { plan: LogicalPlanBuilder::scan("rows", rows, None)?.build()?, key: None })
}

#[tokio::test(flavor = "multi_thread")]
async fn each_statement_has_its_answer() {
    let (session, mut faults) = (millpond_sql::new_session(SessionConfig::new(), Arc::default(), None), Vec::new());
    for cases in case_file::all(env!("CARGO_MANIFEST_DIR"), false) {
        let mut tables = HashMap::new();
        for case in cases {
            if let Some((name, sql)) = case.table() {
                match run(&session, &tables, sql, Effort::Full).await.and_then(|rows| table_of(&rows)) {
                    Ok(table) => drop(tables.insert(name.to_lowercase(), table)),
                    Err(error) => faults.push(format!("{}: {error}", case.place)),
                }
                continue;
            }
            for effort in [Effort::Full, Effort::Least] {
                let rows = run(&session, &tables, &case.sql, effort).await.map_err(|error| error.find_root().to_string());
                if let Some(fault) = case.fault(rows) {
                    faults.push(format!("{effort:?} {fault}"));
                    break;
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}\n{} faults", faults.join("\n"), faults.len());
}
