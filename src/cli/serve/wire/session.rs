//! One client's settings and transaction, and the statements that run under them.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use pgwire::messages::response::TransactionStatus;

use super::command::{Control, Query};
use super::login::Seat;
use super::rows::Rows;
use super::settings::{SERIALIZABLE, SNAPSHOT};
use super::stop::Stop;
use super::{Settings, refusal, unsupported};
use crate::cli::serve::Server;
use crate::cli::serve::catalog::SystemQuery;
use crate::{Description, Result, Statement, Transaction};

pub(super) struct Session {
    pub(super) server: Arc<Server>,
    seat: Seat,
    pub(super) settings: Settings,
    block: Option<Block>,
    /// How many it has made.
    pub(super) savepoints: u64,
}

/// A transaction block. An implicit one holds the statements of one message, or those up to a `Sync`.
struct Block {
    is_implicit: bool,
    /// It begins with the first statement that needs a snapshot.
    transaction: Option<Transaction>,
    has_failed: bool,
    is_read_only: bool,
    is_serializable: bool,
    writes: usize,
    savepoints: Vec<Savepoint>,
    /// What the session's settings are after a rollback, and after a commit.
    before: Settings,
    after: Settings,
}

#[derive(Clone)]
struct Savepoint {
    name: String,
    /// Among all those of the session, from 1.
    number: u64,
    /// How many writes came before it.
    writes: usize,
    /// The session's settings then, and the block's `after`.
    settings: [Settings; 2],
}

/// What a write has done.
pub(super) struct Written {
    pub(super) affected: u64,
    pub(super) returned: Option<RecordBatch>,
    pub(super) warnings: Vec<String>,
}

const MOST_SAVEPOINTS: usize = 10_000;

impl Session {
    pub(super) fn new(server: Arc<Server>, seat: Seat, settings: Settings) -> Self {
        Self { server, seat, settings, block: None, savepoints: 0 }
    }

    /// For a statement that starts now.
    pub(super) fn stop(&self) -> Stop {
        Stop::new(self.seat.arm(), self.server.clone(), self.settings.statement_timeout())
    }

    pub(super) fn status(&self) -> TransactionStatus {
        match &self.block {
            None => TransactionStatus::Idle,
            Some(block) if block.has_failed => TransactionStatus::Error,
            Some(_) => TransactionStatus::Transaction,
        }
    }

    pub(super) fn is_in_explicit_block(&self) -> bool {
        self.block.as_ref().is_some_and(|block| !block.is_implicit)
    }

    pub(super) fn has_written(&self) -> bool {
        self.writer().is_some()
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        match self.status() {
            TransactionStatus::Error => Err(refusal("25P02", "the transaction has failed, so nothing runs until ROLLBACK")),
            _ => Ok(()),
        }
    }

    /// Begins an implicit block, unless there is a block.
    pub(super) fn enter_block(&mut self) {
        let settings = &self.settings;
        self.block.get_or_insert_with(|| Block {
            is_implicit: true,
            transaction: None,
            has_failed: false,
            is_read_only: settings.is_read_only(),
            is_serializable: settings.is_serializable(),
            writes: 0,
            savepoints: vec![],
            before: settings.clone(),
            after: settings.clone(),
        });
    }

    pub(super) async fn end_implicit_block(&mut self) -> Result<()> {
        if self.is_in_explicit_block() { Ok(()) } else { self.commit().await.map(drop) }
    }

    /// After any error.
    pub(super) fn fail(&mut self) {
        match &mut self.block {
            Some(block) if !block.is_implicit => block.has_failed = true,
            _ => self.roll_back(),
        }
    }

    fn roll_back(&mut self) {
        if let Some(block) = self.block.take() {
            self.settings = block.before;
        }
    }

    /// Nothing cancels it. Returns whether it was not a rollback.
    async fn commit(&mut self) -> Result<bool> {
        let Some(block) = self.block.take() else { return Ok(true) };
        self.settings = block.before;
        if block.has_failed {
            return Ok(false);
        } else if let Some(transaction) = block.transaction {
            if block.is_serializable && !transaction.is_serializable().await {
                return Err(unsupported(
                    "a transaction that writes one pond and reads another cannot be SERIALIZABLE; use REPEATABLE READ",
                ));
            }
            self.server.writes.run(transaction.commit()).await?;
        }
        self.settings = block.after;
        Ok(true)
    }

    async fn transaction(&mut self) -> Result<Option<&Transaction>> {
        let Some(block) = &mut self.block else { return Ok(None) };
        if block.transaction.is_none() {
            block.transaction = Some(self.server.catchment.begin().await?);
        }
        Ok(block.transaction.as_ref())
    }

    /// The transaction, if it may have tables that the catchment lacks.
    fn writer(&self) -> Option<&Transaction> {
        self.block.as_ref().filter(|block| block.writes > 0)?.transaction.as_ref()
    }

    fn given<T>(&self, statement: Statement<T>, values: &[ScalarValue]) -> Statement<T> {
        values.iter().cloned().fold(statement.search_path(self.settings.search_path()), Statement::bind)
    }

    async fn system_query(&self, query: &Query) -> Result<Option<SystemQuery>> {
        let ask = |sql: &str| self.writer().map_or_else(|| self.server.catchment.query(sql), |writer| writer.query(sql));
        match query.is_about_the_server {
            true => self.server.catalog.prepare(&query.sql, &self.settings, self.seat.number, &ask).await.map(Some),
            false => Ok(None),
        }
    }

    pub(super) async fn query(&mut self, query: &Query, values: &[ScalarValue]) -> Result<Rows> {
        let (system, catchment) = (self.system_query(query).await?, self.server.catchment.clone());
        let transaction = self.transaction().await?;
        let ask = |sql: &str| transaction.map_or_else(|| catchment.query(sql), |transaction| transaction.query(sql));
        let statement = system.map_or_else(|| ask(&query.sql), |system| system.statement(ask));
        Rows::of(self.given(statement, values).await?).await
    }

    /// A parameter whose value is NULL of no type gets the type that its place asks for.
    pub(super) async fn describe(&self, sql: &str, query: Option<&Query>, values: &[ScalarValue]) -> Result<Description> {
        let system = if let Some(query) = query { self.system_query(query).await? } else { None };
        let begun = self.block.as_ref().and_then(|block| block.transaction.as_ref());
        let ask = |sql: &str| begun.map_or_else(|| self.server.catchment.describe(sql), |begun| begun.describe(sql));
        self.given(system.map_or_else(|| ask(sql), |system| system.statement(ask)), values).await
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        let is_asked = self.block.as_ref().map_or_else(|| self.settings.is_read_only(), |block| block.is_read_only);
        match (self.server.is_read_only, is_asked) {
            (true, _) => Err(refusal("25006", "the server was started with --read-only")),
            (_, true) => Err(refusal("25006", "the transaction is read-only")),
            _ => Ok(()),
        }
    }

    /// `rows` are a table that the statement reads, with its name.
    pub(super) async fn write(
        &mut self,
        sql: &str,
        values: &[ScalarValue],
        rows: Option<(&str, Arc<dyn TableProvider>)>,
        stop: &Stop,
    ) -> Result<Written> {
        fn reading<T>(statement: Statement<T>, rows: Option<(&str, Arc<dyn TableProvider>)>) -> Statement<T> {
            rows.into_iter().fold(statement, |statement, (name, rows)| statement.table(name, rows))
        }
        self.check_writable()?;
        let (writes, returned) = match stop.unless(self.transaction()).await?.map(|transaction| transaction.execute(sql)) {
            Some(statement) => {
                let mut report = stop.run(reading(self.given(statement, values), rows)).await?;
                self.block.iter_mut().for_each(|block| block.writes += 1);
                let returned = report.returned.take();
                (vec![report], returned)
            }
            None => {
                let report = stop.run(reading(self.given(self.server.catchment.execute(sql), values), rows)).await?;
                (report.writes, report.returned)
            }
        };
        let affected = writes.iter().filter_map(|write| write.affected).sum();
        Ok(Written { affected, returned, warnings: writes.into_iter().filter_map(|write| write.warning).collect() })
    }

    pub(super) fn show(&self, name: &str) -> Result<RecordBatch> {
        let column = |values: Vec<&str>| Arc::new(StringArray::from(values)) as _;
        Ok(match name {
            "all" => {
                let (names, values) = self.settings.all().unzip();
                RecordBatch::try_from_iter([("name", column(names)), ("setting", column(values))])?
            }
            "transaction_read_only" => {
                RecordBatch::try_from_iter([(name, column(vec![if self.check_writable().is_ok() { "off" } else { "on" }]))])?
            }
            "transaction_isolation" => {
                let is_serializable = self.block.as_ref().map_or(self.settings.is_serializable(), |block| block.is_serializable);
                RecordBatch::try_from_iter([(name, column(vec![if is_serializable { SERIALIZABLE } else { SNAPSHOT }]))])?
            }
            _ => RecordBatch::try_from_iter([(name, column(vec![self.settings.get(name)?]))])?,
        })
    }

    pub(super) fn columns_of(&self, control: &Control) -> Result<Option<SchemaRef>> {
        if let Control::Show(name) = control { Ok(Some(self.show(name)?.schema())) } else { Ok(None) }
    }

    fn explicit_block(&mut self) -> Result<&mut Block> {
        self.block.as_mut().filter(|block| !block.is_implicit).ok_or_else(|| refusal("25P01", "a savepoint needs BEGIN first"))
    }

    pub(super) fn last_savepoint(&self) -> Option<u64> {
        Some(self.block.as_ref()?.savepoints.last()?.number)
    }

    /// The place of the latest of that name.
    fn savepoint(&mut self, name: &str) -> Result<(&mut Block, usize)> {
        let block = self.explicit_block()?;
        let at = block.savepoints.iter().rposition(|own| own.name == name);
        at.map(|at| (block, at)).ok_or_else(|| refusal("3B001", format!("there is no savepoint {name}")))
    }

    /// Returns its tag. `SHOW` is for [`show`](Self::show).
    pub(super) async fn control(&mut self, control: &Control) -> Result<&'static str> {
        Ok(match control {
            Control::Begin(modes) | Control::SetTransaction(modes) => {
                let begins = matches!(control, Control::Begin(_));
                if begins {
                    self.enter_block();
                }
                if let Some(block) = &mut self.block {
                    block.is_implicit &= !begins;
                    block.is_read_only = modes.is_read_only.unwrap_or(block.is_read_only);
                    block.is_serializable = modes.is_serializable.unwrap_or(block.is_serializable);
                }
                if begins { "BEGIN" } else { "SET" }
            }
            Control::Commit if self.commit().await? => "COMMIT",
            Control::Commit | Control::Rollback => {
                self.roll_back();
                "ROLLBACK"
            }
            Control::Savepoint(name) => {
                self.savepoints += 1;
                let (settings, number) = (self.settings.clone(), self.savepoints);
                let block = self.explicit_block()?;
                if block.savepoints.len() == MOST_SAVEPOINTS {
                    return Err(refusal("54000", format!("a transaction may have {MOST_SAVEPOINTS} savepoints at once")));
                }
                block.savepoints.push(Savepoint {
                    name: name.clone(),
                    number,
                    writes: block.writes,
                    settings: [settings, block.after.clone()],
                });
                "SAVEPOINT"
            }
            Control::Release(name) => {
                self.savepoint(name).map(|(block, at)| block.savepoints.truncate(at)).map(|()| "RELEASE")?
            }
            Control::RollbackTo(name) => {
                // A statement that fails changes nothing, so there may be nothing to undo.
                let (block, at) = self.savepoint(name)?;
                let Savepoint { writes, settings: [settings, after], .. } = block.savepoints[at].clone();
                if writes < block.writes {
                    return Err(unsupported(
                        "ROLLBACK TO cannot undo a write that has succeeded; roll back the whole transaction",
                    ));
                }
                block.savepoints.truncate(at + 1);
                (block.has_failed, block.after) = (false, after);
                self.settings = settings;
                "ROLLBACK"
            }
            Control::Set { name, values, is_local } => {
                let value = (!values.is_empty()).then(|| values.join(", "));
                let before = self.settings.clone();
                self.settings.set(name, value.as_deref())?;
                match (&mut self.block, is_local) {
                    (Some(block), false) => block.after.set(name, value.as_deref())?,
                    (None, true) => self.settings = before,
                    _ => {}
                }
                "SET"
            }
            Control::SetDefaults(modes) => {
                let mut all = self.block.iter_mut().map(|block| &mut block.after).chain([&mut self.settings]);
                all.try_for_each(|settings| settings.set_defaults(*modes)).map(|()| "SET")?
            }
            Control::ResetAll => {
                self.block.iter_mut().map(|block| &mut block.after).chain([&mut self.settings]).for_each(Settings::reset);
                "RESET"
            }
            Control::Show(_) => "SHOW",
        })
    }
}
