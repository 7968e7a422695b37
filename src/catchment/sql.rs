//! One statement outside any run.

use std::time::Instant;

use datafusion::dataframe::DataFrame;
use futures::FutureExt;
use millpond_sql::{Action, Reading, Statement};
use parking_lot::Mutex;

use super::Catchment;
use super::refresh::refresh_upstream_of;
use crate::error::{Result, fail};
use crate::pond::{Pond, Sql};
use crate::run::{Pins, Report};
use crate::statements::{self, Description, Planner, Reach, collected, drop_view};

fn planner(Catchment { engine, .. }: &Catchment, sql: &Sql) -> Planner {
    Planner::outside(engine, Pins::any(engine)).with(&sql.bound)
}

pub(super) async fn describe(catchment: &Catchment, sql: Sql) -> Result<Description> {
    statements::describe(planner(catchment, &sql), &sql).boxed().await
}

pub(super) async fn query(catchment: &Catchment, sql: Sql) -> Result<DataFrame> {
    query_by(catchment, planner(catchment, &sql), sql).await
}

pub(super) async fn query_by(catchment: &Catchment, mut planner: Planner, sql: Sql) -> Result<DataFrame> {
    match sql.parse(&catchment.engine)? {
        Statement::Write(..) => fail!(Plan, "only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES"),
        Statement::Read(Reading::Explain { ref subject, .. }) if let Statement::Write(table, _) = &**subject => {
            let run = catchment.runner.look(&planner.home_of(table).await?).await?;
            statements::query(&Pond::new(&run), sql).boxed().await
        }
        Statement::Read(reading) => {
            planner.pasts = sql.pasts;
            planner.read(reading).await
        }
    }
}

pub(super) async fn execute(catchment: &Catchment, sql: Sql) -> Result<Report> {
    let (table, action) = match sql.parse(&catchment.engine)? {
        Statement::Write(table, action) => (table, action),
        Statement::Read(Reading::Query(_)) => fail!(Plan, "execute does not take a SELECT; run it with query"),
        Statement::Read(_) => {
            let (started, report) = (Instant::now(), Report::idle((catchment.engine.clock)()));
            let returned = Some(collected(query(catchment, sql).boxed().await?).await?);
            return Ok(Report { returned, elapsed: started.elapsed(), ..report });
        }
    };
    // A planner costs a copy of the session, and only a bare name needs one.
    let pond = match &table.pond {
        Some(_) => statements::pond_of(&catchment.engine, &(&table).into()).await?,
        None => planner(catchment, &sql).home_of(&table).await?,
    };
    if matches!(action, Action::Refresh) {
        refresh_upstream_of(catchment, &pond, &table.table).boxed().await?;
    }
    // The first attempt uses it up.
    let (sql, parsed) = (&sql, &Mutex::new(Some(Statement::Write(table, action))));
    let execute = |pond: Pond| async move {
        sql.set_committing(false);
        let parsed = parsed.lock().take();
        statements::execute(&pond, sql, parsed, Reach::Catchment).await.inspect(|_| sql.set_committing(true))
    };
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
