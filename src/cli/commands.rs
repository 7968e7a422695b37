//! What each command asks of the catchment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;

use super::arguments::{AnyLine, Command, Line};
use super::changes;
use super::graph::Lineage;
use super::held::Held;
use super::import::import;
use super::parameters::bind;
use super::reply::Reply;
use super::writes::View;
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::run::KeyChoice;
use crate::storage::{self, Retention, split_major};
use crate::{Catchment, Check, Plan, Pond};

/// What one command works with.
pub(super) struct Program<'a> {
    pub(super) catchment: Catchment,
    pub(super) held: &'a Held,
}

impl Program<'_> {
    /// It is boxed, or else the program that calls [`main`](super::main) would compile every command once more.
    pub(super) fn execute(&self, command: Command) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.reply_to(command))
    }

    async fn reply_to(&self, command: Command) -> Result<Reply> {
        let Self { catchment, held } = self;
        Ok(match command {
            Command::Import(arguments) => import(catchment, *arguments).await?,
            Command::Run { target, major, .. } => self.run(target, major).await?,
            Command::Query { sql, as_of, export } => {
                let query = as_of.into_iter().fold(catchment.query(&sql.text), |query, (pond, run)| query.as_of(pond, run));
                let rows = bind(query, &sql.parameters)?.await?;
                match export.is_asked() {
                    true => export.write(rows, catchment.progress()).await?,
                    false => Reply::Rows(rows.schema().inner().clone(), rows.collect().await?),
                }
            }
            Command::Execute { sql } => Reply::run(bind(catchment.execute(&sql.text), &sql.parameters)?.await?),
            Command::Changes { table, after, .. } => changes::so_far(catchment, &table, after).await?,
            Command::Restore { line, run } => Reply::run(catchment.restore(&line.name(), run).await?),
            Command::Checkpoint { expire_older_than, delete_older_than } => {
                Reply::Checkpoint(catchment.checkpoint_with(Retention::given(expire_older_than, delete_older_than)).await?)
            }
            Command::Check { pond, recompute } => {
                let check = pond.into_iter().fold(catchment.check(), Check::pond);
                Reply::Check(if recompute { check.recompute() } else { check }.await?)
            }
            Command::Backup { destination } => Reply::Backup(catchment.backup(destination).await?),
            Command::View(view) => self.view(*view).await?,
            Command::Explain { pond, sql, ensures } => {
                let explain = |pond: Pond| async move {
                    pond.trickle_sql(sql)
                        .merge("explained")
                        .reset_options()
                        .ensures(ensures.into_iter().map(Into::into))
                        .explain()
                        .await
                };
                Reply::Explained(catchment.transaction(&pond, explain).await?)
            }
            Command::Rebuild { table } => Reply::run(catchment.rebuild(&table).await?),
            Command::Tables => self.listing(|lines| Reply::Tables(catchment.tables_of(lines))).await?,
            Command::Graph { format } => {
                self.listing(|lines| Reply::Graph(Lineage::of(catchment.tables_of(lines)), format)).await?
            }
            Command::Status { line } => self.status(line.name().as_deref()).await?,
            Command::History { line, limit } => Reply::History(catchment.history(&line.name(), limit).await?),
            Command::Objects => self.listing(|lines| Reply::Objects(Catchment::objects_of(lines))).await?,
            Command::GetObject { line, name, output } => {
                let reference = Reference { pond: Some(line.name()), table: name };
                let path = output.unwrap_or_else(|| PathBuf::from(&reference.table));
                catchment.save_object(&reference.to_string(), &path).await?;
                Reply::Saved(path)
            }
            Command::DeleteObject { line, name } => {
                Reply::run(catchment.reported(&line.name(), |pond| async move { pond.delete_object(&name).await }).await?.1)
            }
            Command::Deploy { line: AnyLine { pond: Some(folder), major: None }, rollback } if self.is_folder(&folder) => {
                let (held, pond) = held.with_folder(folder.into()).await?;
                held.deploy(catchment, Some(held.name(pond)), rollback).await?;
                self.status(Some(&held.name(pond))).await?
            }
            Command::Deploy { line, rollback } => {
                held.deploy(catchment, line.name(), rollback).await?;
                self.status(line.name().as_deref()).await?
            }
            Command::Hydrate { line } => Reply::Hydrated(held.hydrate(catchment, line.name()).await?),
            Command::ResetContract { line } => self.after(catchment.reset_contract(&line.name()).await, &line).await?,
            Command::Sleep { line } => self.after(catchment.sleep(&line.name()).await, &line).await?,
            Command::Wake { line } => self.after(catchment.wake(&line.name()).await, &line).await?,
            Command::Promote { line } => self.after(catchment.promote(&line.name()).await, &line).await?,
            Command::Remove { line, wipe: false } => self.after(catchment.remove(&line.name()).await, &line).await?,
            Command::Remove { line, wipe: true } => self.after(catchment.wipe(&line.name()).await, &line).await?,
        })
    }

    /// Of the ponds that are sound, with a warning for each of the others.
    async fn listing(&self, list: impl FnOnce(Vec<(String, Arc<storage::Line>)>) -> Reply) -> Result<Reply> {
        let mut warnings = Vec::new();
        let mut warn = |error| {
            warnings.push(format!("a damaged pond is left out: {error}"));
            Ok(())
        };
        let reply = list(self.catchment.open_lines(&mut warn).await?);
        Ok(if warnings.is_empty() { reply } else { Reply::Partial(Box::new(reply), warnings) })
    }

    /// A pond that the program holds comes before a folder of its name.
    fn is_folder(&self, name: &str) -> bool {
        self.held.find(name).is_err() && Path::new(name).is_dir()
    }

    async fn run(&self, target: PathBuf, major: Option<u64>) -> Result<Reply> {
        let name = Line { pond: target.display().to_string(), major }.name();
        Ok(Reply::run(match self.held.find(&name) {
            Ok(pond) => self.catchment.run(&self.held.start(&self.catchment, pond).await?).await?,
            Err(_) if major.is_none() && target.is_dir() => {
                let (held, pond) = self.held.with_folder(target).await?;
                self.catchment.run(&held.start(&self.catchment, pond).await?).await?
            }
            Err(error) if !self.held.is_empty() && target.extension().is_none() && !target.exists() => return Err(error),
            Err(_) if major.is_some() => {
                fail!(Plan, "--major is for a pond that the program holds; a folder or a plan names its own")
            }
            Err(_) => self.catchment.run_plan(&read_plan(&target).await.map_err(|error| error.within(target.display()))?).await?,
        }))
    }

    async fn view(&self, View { table, sql, strict, must_prove, p, options }: View) -> Result<Reply> {
        let (name, _) = Reference::qualified(&table)?;
        let refresh = |pond: Pond| async move {
            let rows = pond.trickle_sql(sql);
            let mut merge = p.map_or(rows.clone(), |p| rows.p(p)).merge(table);
            (merge.terminal.strict, merge.terminal.choices) = (strict, options.choices(KeyChoice::IfAny));
            merge.terminal.must_prove = must_prove;
            merge.await
        };
        Ok(Reply::run(self.catchment.reported(&name, refresh).await?.1))
    }

    async fn status(&self, name: Option<&str>) -> Result<Reply> {
        let Some(name) = name else { return Ok(Reply::Status(self.catchment.status().await?)) };
        let (pond, major) = split_major(name);
        let mut statuses = self.catchment.status_of_pond(pond).await?;
        statuses.retain(|status| major.is_none_or(|major| major == status.major));
        if statuses.is_empty() {
            fail!(Missing, "there is no pond {name}");
        }
        Ok(Reply::Status(statuses))
    }

    /// How each major of a pond stands after a change to one.
    async fn after(&self, change: Result<()>, line: &Line) -> Result<Reply> {
        change?;
        Ok(Reply::Status(self.catchment.status_of_pond(split_major(&line.pond).0).await?))
    }
}

async fn read_plan(path: &Path) -> Result<Plan> {
    let json = tokio::fs::read_to_string(path).await.map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    Plan::from_json(json.trim_start_matches('\u{feff}'))
}
