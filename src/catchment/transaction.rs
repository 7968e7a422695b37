//! A transaction that stays open between statements, and holds up no other writer meanwhile.
//!
//! It reads a snapshot of every pond, and from its first write on it is a run that has no place in its pond's queue. At its commit:
//!
//! 1. If no other run has changed a table of that pond which it used, it is committed as it is.
//! 2. Otherwise its statements run once more, in the queue, on the pond as it is now. If each query gives the rows that it gave,
//!    and each write meets the rows that it met, then the caller would have done just the same had it begun now. So that is committed.
//! 3. Otherwise it is a conflict.
//!
//! Say A adds order 1 while B adds order 2 and commits. A's `INSERT` runs again and adds its one row as before, so both are stored.
//! Had A also counted the orders, the count would differ, and A would fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, Utc};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Limit, LogicalPlan, Projection};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use millpond_sql::Reading;
use tokio::sync::Mutex;

use super::Catchment;
use super::merging::merge_later;
use crate::error::{ErrorKind, Result, error, fail};
use crate::pond::{Pond, Sql, Statement};
use crate::run::{Report, Run, RunGuard, Survey, UserState, WriteReport};
use crate::statements::{self, Description, Planner, Reach};
use crate::storage::Author;
use crate::zset::Digest;

/// The statements of one transaction are kept for a second run until they take about this many bytes. A query counts for its plan.
const MOST_KEPT: usize = 64 << 20;
const PLAN_BYTES: usize = 64 << 10;
/// How long its queries may take between them when they run again, since other writers wait meanwhile.
const LONGEST_CHECK: Duration = Duration::from_secs(2);

/// An open SQL transaction, from [`Catchment::begin`]. Dropping it rolls it back.
///
/// ```
/// # use millpond::prelude::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// let catchment = Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, amount BIGINT)").await?;
/// let transaction = catchment.begin().await?;
/// transaction.execute("INSERT INTO shop.sale VALUES (1, 50)").await?;
/// assert_eq!(catchment.query("FROM shop.sale").await?.count().await?, 0);
/// transaction.commit().await?;
/// assert_eq!(catchment.query("FROM shop.sale").await?.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Transaction")]
#[must_use = "nothing is written until it is committed"]
pub struct Transaction(Arc<Mutex<Option<Open>>>);

struct Open {
    catchment: Catchment,
    snapshot: Survey,
    /// What `now()` gives.
    began: DateTime<Utc>,
    run: Option<RunGuard>,
    /// `None` once there are too many to keep.
    steps: Option<Vec<(Sql, Seen)>>,
    kept: usize,
}

/// What the caller has learnt from a statement. `None` is that it failed.
enum Seen {
    Rows(Option<Box<DataFrame>>),
    Write(Option<Effect>),
}

#[derive(Clone, PartialEq)]
struct Effect {
    affected: Option<u64>,
    replaced: Digest,
    returned: Digest,
}

impl Effect {
    fn of(report: &WriteReport) -> Result<Self> {
        let returned = report.returned.iter().try_fold(Digest::default(), Digest::with)?;
        Ok(Self { affected: report.affected, replaced: report.replaced, returned })
    }
}

impl Transaction {
    pub(super) async fn begin(catchment: &Catchment) -> Result<Self> {
        let (snapshot, began) = (Survey::at_one_moment(&catchment.engine).await?, (catchment.engine.clock)().trunc_subsecs(6));
        let open = Open { catchment: catchment.clone(), snapshot, began, run: None, steps: Some(vec![]), kept: 0 };
        Ok(Self(Arc::new(Mutex::new(Some(open)))))
    }

    fn statement<T: 'static>(&self, sql: &str, act: fn(&mut Open, Sql) -> BoxFuture<'_, Result<T>>) -> Statement<T> {
        let shared = self.0.clone();
        Statement::new(sql, move |sql| async move {
            let mut open = shared.lock().await;
            act(open.as_mut().ok_or_else(|| error!(Plan, "the transaction has ended"))?, sql).await
        })
    }

    /// As [`Catchment::query`], on the transaction's snapshot and its own writes. Read the rows before the commit.
    pub fn query(&self, sql: &str) -> Statement<DataFrame> {
        self.statement(sql, |open, sql| open.query(sql).boxed())
    }

    /// As [`Pond::execute`], on the pond that the statement names. One that fails changes nothing, and the transaction can go on.
    ///
    /// # Errors
    ///
    /// `plan` if an earlier statement was for another pond: only one pond can be written at once.
    pub fn execute(&self, sql: &str) -> Statement<WriteReport> {
        self.statement(sql, |open, sql| open.execute(sql).boxed())
    }

    /// As [`Catchment::describe`], with any tables that the transaction has made.
    pub fn describe(&self, sql: &str) -> Statement<Description> {
        self.statement(sql, |open, sql| async move { statements::describe(open.planner(&sql), &sql).await }.boxed())
    }

    /// Whether it keeps to the pond that it writes, if it writes any. What it reads of another may have changed by its commit, so
    /// two that each read the other's pond can both succeed.
    pub async fn is_serializable(&self) -> bool {
        let open = self.0.lock().await;
        let Some(Open { run: Some(run), steps, .. }) = &*open else { return true };
        let pins = &run.context().pins;
        steps.is_some() && pins.read().iter().all(|(line, run_read)| *run_read == 0 || Arc::ptr_eq(line, &run.line))
    }

    /// Publishes its writes as one run.
    ///
    /// # Errors
    ///
    /// `conflict` if rows that it has read or changed in that pond have been changed since it began; otherwise as
    /// [`Catchment::transaction`].
    pub async fn commit(self) -> Result<Report> {
        let open = self.0.lock().await.take();
        open.ok_or_else(|| error!(Plan, "the transaction has ended"))?.commit().boxed().await
    }
}

/// What earlier statements have read is no part of the table's lineage.
async fn execute_alone(pond: &Pond, sql: &Sql) -> Result<WriteReport> {
    pond.run.staged()?.consulted.clear();
    Ok(statements::execute(pond, sql, None, Reach::Pond).await?.report)
}

async fn digest_of(frame: DataFrame) -> Result<Digest> {
    let mut top = frame.logical_plan();
    while let LogicalPlan::Projection(Projection { input, .. }) | LogicalPlan::Limit(Limit { input, .. }) = top {
        top = input;
    }
    let add = if matches!(top, LogicalPlan::Sort(_)) { Digest::then } else { Digest::with };
    let rows = frame.execute_stream().await?.err_into::<crate::Error>();
    rows.try_fold(Digest::default(), async |digest, rows| add(digest, &rows)).await
}

/// Runs a query for as much of its time as is `left`. `None` if it takes longer.
async fn in_time<T>(left: &mut Duration, query: impl Future<Output = T>) -> Option<T> {
    let (began, outcome) = (Instant::now(), tokio::time::timeout(*left, query).await);
    *left = left.saturating_sub(began.elapsed());
    outcome.ok()
}

impl Open {
    fn planner(&self, sql: &Sql) -> Planner {
        let engine = &self.catchment.engine;
        match &self.run {
            Some(run) => Planner::within(&Pond::new(run).with(&sql.bound)),
            None => Planner::at(engine, self.snapshot.pins(engine).closed(), self.began).with(&sql.bound),
        }
    }

    fn keep(&mut self, sql: Sql, seen: Seen) {
        self.kept += sql.bytes() + if let Seen::Rows(_) = seen { PLAN_BYTES } else { 0 };
        self.steps = self.steps.take().filter(|_| self.kept <= MOST_KEPT);
        if let Some(steps) = &mut self.steps {
            steps.push((sql, seen));
        }
    }

    async fn query(&mut self, sql: Sql) -> Result<DataFrame> {
        let frame = match &self.run {
            Some(run) => statements::query(&Pond::new(run), sql.clone()).await,
            None => super::sql::query_by(&self.catchment, self.planner(&sql), sql.clone()).await,
        };
        self.keep(sql, Seen::Rows(frame.as_ref().ok().cloned().map(Box::new)));
        frame
    }

    async fn execute(&mut self, sql: Sql) -> Result<WriteReport> {
        let table = match sql.parse(&self.catchment.engine)? {
            millpond_sql::Statement::Write(table, _) => table,
            millpond_sql::Statement::Read(Reading::Query(_)) => fail!(Plan, "execute does not take a SELECT; run it with query"),
            millpond_sql::Statement::Read(_) => {
                let returned = Some(statements::collected(self.query(sql).await?).await?);
                return Ok(WriteReport { returned, ..WriteReport::default() });
            }
        };
        let home = self.planner(&sql).home_of(&table).await?;
        let report = execute_alone(&self.pond(&home).await?, &sql).await;
        self.keep(sql, Seen::Write(report.as_ref().ok().map(Effect::of).transpose()?));
        report
    }

    /// Begins the run, unless there is one.
    async fn pond(&mut self, name: &str) -> Result<Pond> {
        let Catchment { engine, runner, .. } = &self.catchment;
        let (line, deployments) = engine.catalog.served(name).await?;
        if let Some(run) = self.run.as_ref().filter(|run| !Arc::ptr_eq(&run.line, &line)) {
            let error = error!(Plan, "a transaction writes one pond, and this one has begun on {}, not {name}", run.line.pond);
            return Err(error.with_sqlstate("0A000"));
        } else if let Some(run) = &self.run {
            return Ok(Pond::new(run));
        }
        let pins = || self.snapshot.pins(engine).closed();
        let base = pins().pond(name).await?.state;
        let (f, is_deployed) = (base.next_f(self.began), deployments.majors.contains_key(&line.major));
        let context = runner.context(&line, is_deployed, pins(), &UserState::new()).await?;
        let run = Run::begin(engine, &line, base, f, context);
        run.set_sql_time(self.began);
        // Planning the earlier queries in the run tells it which of its tables they have read.
        let mut knows_reads = self.steps.is_some();
        for (sql, _) in self.steps.iter().flatten() {
            knows_reads =
                knows_reads && statements::describe(Planner::within(&Pond::new(&run).with(&sql.bound)), sql).await.is_ok();
        }
        if !knows_reads {
            run.footprint().add_all();
        }
        Ok(Pond::new(self.run.insert(run)))
    }

    async fn commit(self) -> Result<Report> {
        let (Self { catchment: Catchment { engine, runner, .. }, run, steps, began, .. }, started) = (self, Instant::now());
        let Some(run) = run else { return Ok(Report::idle(began)) };
        let line = run.line.clone();
        if run.can_follow(line.latest().await?)? {
            let _queued = line.enqueue().await?;
            if run.can_follow(line.latest().await?)? {
                line.install().await?;
                let report = Report::new(&line, run.context().version(), run.f);
                let report = async { run.finish(Author::Transaction, report, started)?.publish().await }.await;
                runner.announce(&line, report.as_ref().ok(), started);
                merge_later(&engine, &line);
                runner.upkeep.tended(&line).await.ok();
                return report;
            }
        }
        let changed =
            || error!(Conflict, "another transaction on {} has changed rows that this one used; run it again", line.pond);
        let (mut expected, mut left) = (Vec::new(), LONGEST_CHECK);
        for (sql, seen) in steps.ok_or_else(changed)? {
            expected.push(match seen {
                Seen::Rows(None) => (sql, Expected::Rows(None)),
                Seen::Rows(Some(frame)) => {
                    (sql, Expected::Rows(in_time(&mut left, digest_of(*frame)).await.ok_or_else(changed)?.ok()))
                }
                Seen::Write(effect) => (sql, Expected::Write(effect)),
            });
        }
        run.close().await;
        let expected = &expected;
        let again = |pond: Pond| async move {
            pond.run.set_sql_time(began);
            repeats(&pond, expected).await
        };
        match runner.transact(&line.name(), Author::Transaction, &UserState::new(), again).await {
            // A `conflict` of the closure's own would have it run yet again.
            Err(error) if error.sqlstate() == DIFFERS => Err(changed()),
            outcome => Ok(outcome?.1),
        }
    }
}

const DIFFERS: &str = "40000";

enum Expected {
    Rows(Option<Digest>),
    Write(Option<Effect>),
}

/// Runs the statements again, and fails at the first that goes otherwise.
async fn repeats(pond: &Pond, steps: &[(Sql, Expected)]) -> Result<()> {
    /// `None` for a failure that is the statement's answer, and not the store's.
    fn answer<T>(outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Plan | ErrorKind::Data | ErrorKind::Missing) => Ok(None),
            other => other.map(Some),
        }
    }
    let mut left = LONGEST_CHECK;
    for (sql, expected) in steps {
        let is_same = match expected {
            Expected::Rows(rows) => {
                let query = async { digest_of(statements::query(pond, sql.clone()).await?).await };
                in_time(&mut left, query).await.map(answer).transpose()? == Some(*rows)
            }
            Expected::Write(effect) => answer(execute_alone(pond, sql).await.and_then(|report| Effect::of(&report)))? == *effect,
        };
        if !is_same {
            return Err(error!(Data, "a statement has another outcome").with_sqlstate(DIFFERS));
        }
    }
    Ok(())
}
