//! What each command asks of the catchment.

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use serde_json::json;

use super::arguments::{AnyLine, Command, PondArgument};
use super::import::import;
use super::parameters::bind;
use super::print::{Style, mistake};
use super::reply::Reply;
use super::rows::Answer;
use super::writes::ViewFlags;
use super::{changes, graph};
use crate::{Catchment, Check, Error, ErrorKind, Listing, Plan, Pond, PondCode, Program, Reference, Result};

pub(super) struct Session<'a> {
    pub(super) catchment: Catchment,
    pub(super) held: &'a Program,
    pub(super) style: Style,
}

impl Session<'_> {
    /// Boxed, or else the program that calls [`main`](super::main) would compile every command once more.
    pub(super) fn execute(&self, command: Command) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.reply_to(command))
    }

    async fn reply_to(&self, command: Command) -> Result<Reply> {
        let Self { catchment, held, style } = self;
        Ok(match command {
            Command::Import(arguments) => import(catchment, *arguments).await?,
            #[cfg(feature = "postgres")]
            Command::Replicate(flags) => super::replicate::replicate(catchment, flags, *style).await?,
            Command::Run { target, major, .. } => self.run(target, major).await?,
            Command::Query { sql, as_of, export } => {
                let query = as_of.into_iter().fold(catchment.query(&sql.text), |query, (pond, run)| query.as_of(pond, run));
                let rows = bind(query, &sql.parameters)?.await?;
                match export.is_asked() {
                    true => export.write(catchment, rows).await?,
                    false => {
                        let mut answer = Answer::new(*style);
                        answer.push("", "{");
                        let outcome = answer.rows(rows).await;
                        answer.end(outcome, "]")?
                    }
                }
            }
            Command::Execute { sql } => Reply::run(bind(catchment.execute(&sql.text), &sql.parameters)?.await?),
            Command::Refresh { tables } if tables.is_empty() => Reply::Refreshed(catchment.refresh().await?),
            Command::Refresh { tables } => Reply::Refreshed(catchment.refresh_views(tables).await?),
            Command::Changes { table, after, .. } => changes::shown(catchment.changes(&table, after).await?, *style).await?,
            Command::Restore { line, run } => Reply::run(catchment.restore(&line.name(), run).await?),
            Command::Checkpoint { expire_older_than, delete_older_than } => {
                Reply::report(catchment.checkpoint_with(expire_older_than, delete_older_than).await?)
            }
            Command::Check { pond, recompute } => {
                let check = pond.into_iter().fold(catchment.check(), Check::pond);
                Reply::report(if recompute { check.recompute() } else { check }.await?)
            }
            Command::Backup { destination } => Reply::report(catchment.backup(destination).await?),
            Command::View(view) => self.view(*view).await?,
            Command::Explain { pond, sql, ensures, analyze } => {
                let explain = |pond: Pond| async move {
                    if analyze {
                        return pond.explain_analyze(&sql).await;
                    }
                    pond.trickle_sql(sql)
                        .merge("explained")
                        .reset_options()
                        .ensures(ensures.into_iter().map(Into::into))
                        .explain()
                        .await
                };
                let text = catchment.transaction(&pond, explain).await?;
                Reply::Shown(text.clone(), json!({"explain": text}))
            }
            Command::Rebuild { table } => Reply::run(catchment.rebuild(&table).await?),
            Command::Tables => self.listing(|listing| Reply::Tables(listing.tables)).await?,
            Command::Graph { format } => self.listing(|listing| graph::reply(listing.tables, format)).await?,
            Command::Status { line } => self.status(line.name().as_deref()).await?,
            Command::History { line, limit } => Reply::History(catchment.history(&line.name(), limit).await?),
            Command::Objects => self.listing(|listing| Reply::Objects(listing.objects)).await?,
            Command::GetObject { line, name, output } => {
                let reference = Reference { pond: Some(line.name()), table: name };
                let path = output.unwrap_or_else(|| PathBuf::from(&reference.table));
                catchment.save_object(&reference.to_string(), &path).await?;
                Reply::Shown(format!("wrote {}", path.display()), json!({"output": path.display().to_string()}))
            }
            Command::DeleteObject { line, name } => Reply::run(
                catchment.transaction_with_report(&line.name(), |pond| async move { pond.delete_object(&name).await }).await?.1,
            ),
            Command::Deploy { line: AnyLine { pond: Some(folder), major: None }, rollback } if self.is_folder(&folder) => {
                let (held, name) = self.with_folder(folder.into()).await?;
                held.deploy(catchment, Some(&name), rollback).await?;
                self.status(Some(&name)).await?
            }
            Command::Deploy { .. } | Command::Hydrate { .. } if held.is_empty() => {
                return Err(mistake(
                    "name a folder of SQL models; only a program built with millpond::cli::main_with has ponds of its own",
                ));
            }
            Command::Deploy { line, rollback } => {
                held.deploy(catchment, line.name().as_deref(), rollback).await?;
                self.status(line.name().as_deref()).await?
            }
            Command::Hydrate { line } => Reply::Hydrated(catchment.hydrate(held.get(&line.name())?).await?),
            Command::ResetContract { line } => self.after(catchment.reset_contract(&line.name()).await, &line).await?,
            Command::Sleep { line } => self.after(catchment.sleep(&line.name()).await, &line).await?,
            Command::Wake { line } => self.after(catchment.wake(&line.name()).await, &line).await?,
            Command::Promote { line } => self.after(catchment.promote(&line.name()).await, &line).await?,
            Command::Remove { line, wipe: false } => self.after(catchment.remove(&line.name()).await, &line).await?,
            Command::Remove { line, wipe: true } => self.after(catchment.wipe(&line.name()).await, &line).await?,
        })
    }

    /// Lists the undamaged ponds, with a warning for each damaged one.
    async fn listing(&self, list: impl FnOnce(Listing) -> Reply) -> Result<Reply> {
        let listing = self.catchment.listing().await?;
        let warnings = Vec::from_iter(listing.damaged.iter().map(|error| format!("a damaged pond is left out: {error}")));
        Ok(if warnings.is_empty() { list(listing) } else { Reply::Partial(Box::new(list(listing)), warnings) })
    }

    /// The program's ponds plus a folder of SQL, and the name of the folder's pond.
    async fn with_folder(&self, folder: PathBuf) -> Result<(Program, String)> {
        let (mut held, code) = (self.held.clone(), tokio::task::spawn_blocking(|| PondCode::from_folder(folder)));
        held.add(code.await.map_err(std::io::Error::from)?).map(|name| (held, name))
    }

    /// A pond that the program holds takes precedence over a folder of the same name.
    fn is_folder(&self, name: &str) -> bool {
        self.held.get(name).is_err() && Path::new(name).is_dir()
    }

    async fn run(&self, target: PathBuf, major: Option<u64>) -> Result<Reply> {
        let name = PondArgument { pond: target.display().to_string(), major }.name();
        Ok(Reply::run(match self.held.get(&name) {
            Ok(_) => self.held.run(&self.catchment, &name).await?,
            Err(_) if major.is_none() && target.is_dir() => {
                let (held, name) = self.with_folder(target).await?;
                held.run(&self.catchment, &name).await?
            }
            Err(error) if !self.held.is_empty() && target.extension().is_none() && !target.exists() => return Err(error),
            Err(_) if major.is_some() => {
                return Err(mistake(
                    "--major is for a pond that is compiled into the program; a folder or a plan has its own version",
                ));
            }
            Err(_) => self.catchment.run_plan(&read_plan(&target).await.map_err(|error| error.within(target.display()))?).await?,
        }))
    }

    async fn view(&self, flags: ViewFlags) -> Result<Reply> {
        let ViewFlags { table, sql, strict, must_prove, history, keep_expired, p, options } = flags;
        let ((name, _), mut options) = (Reference::qualified(&table)?, options.into_options());
        (options.strict, options.must_prove, options.key_is_optional) = (Some(strict), Some(must_prove), Some(true));
        (options.history, options.keep_expired) = (Some(history), Some(keep_expired));
        let refresh = |pond: Pond| {
            p.into_iter().fold(pond.trickle_sql(sql), |rows, p| rows.p(p)).merge(table).options(options).into_future()
        };
        Ok(Reply::run(self.catchment.transaction_with_report(&name, refresh).await?.1))
    }

    async fn status(&self, name: Option<&str>) -> Result<Reply> {
        let Some(name) = name else { return Ok(Reply::Status(self.catchment.status().await?)) };
        match self.catchment.status_of(name).await? {
            none if none.is_empty() => Err(Error::new(ErrorKind::Missing, format!("there is no pond {name}"))),
            statuses => Ok(Reply::Status(statuses)),
        }
    }

    /// The status of each major of a pond, after a change to one of them.
    async fn after(&self, change: Result<()>, line: &PondArgument) -> Result<Reply> {
        change?;
        Ok(Reply::Status(self.catchment.status_of(pond_of(&line.pond)).await?))
    }
}

async fn read_plan(path: &Path) -> Result<Plan> {
    let json = tokio::fs::read_to_string(path).await.map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    Plan::from_json(json.trim_start_matches('\u{feff}'))
}

/// Strips the major from a name such as `sales_v2`.
pub(super) fn pond_of(name: &str) -> &str {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.strip_suffix("_v").or(stem.strip_suffix("_V")).filter(|_| stem != name).unwrap_or(name)
}
