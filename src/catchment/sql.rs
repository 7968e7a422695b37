//! One statement outside any run.

use std::time::Instant;

use datafusion::dataframe::DataFrame;
use futures::FutureExt;
use millpond_sql::{Action, Reading, Statement, TableName};

use super::Catchment;
use super::refresh::refresh_upstream_of;
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::pond::{Pond, Sql};
use crate::run::{Pins, Report};
use crate::statements::{self, Planner, Reach, collected, drop_view, pond_of};

fn parse(catchment: &Catchment, sql: &Sql) -> Result<Statement> {
    Ok(Statement::parse(&catchment.engine.session, &sql.text, &sql.parameters)?)
}

async fn pond_named(catchment: &Catchment, table: &TableName) -> Result<String> {
    pond_of(&catchment.engine, &Reference::from(table)).await
}

pub(super) async fn query(catchment: &Catchment, sql: Sql) -> Result<DataFrame> {
    match parse(catchment, &sql)? {
        Statement::Write(..) => fail!(Plan, "only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES"),
        Statement::Read(Reading::Explain { ref subject, .. }) if let Statement::Write(table, _) = &**subject => {
            let pond = pond_named(catchment, table).await?;
            catchment.transaction(&pond, |pond| async move { statements::query(&pond, sql).await }.boxed()).boxed().await
        }
        Statement::Read(reading) => {
            let mut planner = Planner::outside(&catchment.engine, Pins::any(&catchment.engine));
            planner.pasts = sql.pasts;
            planner.read(reading).await
        }
    }
}

pub(super) async fn execute(catchment: &Catchment, sql: Sql) -> Result<Report> {
    let (table, refreshes) = match parse(catchment, &sql)? {
        Statement::Write(table, action) => (table, matches!(action, Action::Refresh)),
        Statement::Read(Reading::Query(_)) => fail!(Plan, "a query is not executed; run it with query"),
        Statement::Read(_) => {
            let (started, report) = (Instant::now(), Report::idle((catchment.engine.clock)()));
            let returned = Some(collected(query(catchment, sql).boxed().await?).await?);
            return Ok(Report { returned, elapsed: started.elapsed(), ..report });
        }
    };
    let pond = pond_named(catchment, &table).await?;
    if refreshes {
        refresh_upstream_of(catchment, &pond, &table.table).boxed().await?;
    }
    let sql = &sql;
    let execute = |pond: Pond| async move { statements::execute(&pond, sql, Reach::Catchment).await };
    let (done, report) = catchment.transaction_with_report(&pond, execute).boxed().await?;
    for view in &done.doomed {
        let dropped = catchment.transaction(&view.pond, |pond| async move { drop_view(&pond.run, &view.table).await });
        dropped
            .boxed()
            .await
            .map_err(|error| error.within(format_args!("the statement is done, but {view} is yet to be dropped")))?;
    }
    Ok(Report { returned: done.report.returned, ..report })
}
