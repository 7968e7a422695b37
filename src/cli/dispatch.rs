//! Runs one command, or a shell of them.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use futures::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::arguments::{Action, Arguments, Command, ShellLine, View};
use super::import::import;
use super::reply::{Reply, Style, export};
use crate::definition::Reference;
use crate::error::{Error, ErrorKind, Result, error};
use crate::run::KeyChoice;
use crate::{Catchment, Plan, Pond};

const WRONG_USAGE: u8 = 2;

/// Runs the command in the program's arguments. The exit status is 0, 1 for a failure, or 2 for wrong usage.
///
/// ```no_run
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     millpond::cli::main().await
/// }
/// ```
pub async fn main() -> ExitCode {
    let Arguments { root, json, memory_limit, action } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let style = if std::env::args_os().any(|argument| argument == "--json") { Style::Json } else { Style::Text };
            let status = if error.use_stderr() { WRONG_USAGE } else { 0 };
            style.print(usage(&error));
            return status.into();
        }
    };
    let style = if json { Style::Json } else { Style::Text };
    let mut settings = Catchment::builder();
    if let Some(size) = memory_limit {
        settings = settings.memory_limit(size.as_u64().try_into().unwrap_or(usize::MAX));
    }
    let succeeded = match (settings.open(root).await, action) {
        (Ok(catchment), Action::Once(command)) => style.print(execute(&catchment, command).await),
        (Ok(catchment), Action::Shell) => shell(&catchment, style).await.unwrap_or_else(|error| style.print(Err(error))),
        (Err(error), _) => style.print(Err(error)),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn usage(error: &clap::Error) -> Result<Reply> {
    let text = error.render().to_string();
    let text = text.trim_end().trim_start_matches("error: ").to_owned();
    if error.use_stderr() { Err(Error::new(ErrorKind::Plan, text)) } else { Ok(Reply::Help(text)) }
}

/// Returns whether every command succeeded.
async fn shell(catchment: &Catchment, style: Style) -> Result<bool> {
    let (mut lines, mut succeeded) = (BufReader::new(tokio::io::stdin()).split(b'\n'), true);
    loop {
        if style == Style::Text && std::io::stdin().is_terminal() {
            std::io::stderr().write_all(b"millpond> ")?;
        }
        let Some(line) = lines.next_segment().await? else { return Ok(succeeded) };
        let reply = match str::from_utf8(line.trim_ascii()).ok().and_then(shlex::split) {
            Some(words) if words.is_empty() => continue,
            Some(words) => match ShellLine::try_parse_from(words) {
                Ok(line) => execute(catchment, line.command).await,
                Err(error) => usage(&error),
            },
            None => Err(error!(Plan, "the line has an unclosed quote, or is not UTF-8")),
        };
        succeeded &= style.print(reply);
    }
}

/// It is boxed, or else the program that calls [`main`] would compile every command once more.
fn execute(catchment: &Catchment, command: Command) -> BoxFuture<'_, Result<Reply>> {
    Box::pin(reply_to(catchment, command))
}

async fn reply_to(catchment: &Catchment, command: Command) -> Result<Reply> {
    Ok(match command {
        Command::Import(arguments) => Reply::Run(import(catchment, *arguments).await?),
        Command::Run { plan: path } => {
            let json = tokio::fs::read_to_string(&path).await.map_err(|error| Error::caused(ErrorKind::Plan, error));
            let plan = json.and_then(|json| Plan::from_json(json.trim_start_matches('\u{feff}')));
            Reply::Run(catchment.run_plan(&plan.map_err(|error| error.within(path.display()))?).await?)
        }
        Command::Query { sql, output: Some(path) } => export(catchment.query(&sql).await?, path).await?,
        Command::Query { sql, output: None } => {
            let rows = catchment.query(&sql).await?;
            Reply::Rows(rows.schema().inner().clone(), rows.collect().await?)
        }
        Command::View(view) => {
            let View { table, sql, strict, p, options } = *view;
            let (name, _) = Reference::qualified(&table)?;
            let refresh = |pond: Pond| async move {
                let rows = pond.trickle_sql(sql);
                let mut merge = p.map_or(rows.clone(), |p| rows.p(p)).merge(table);
                (merge.terminal.strict, merge.terminal.choices) = (strict, options.choices(KeyChoice::IfAny));
                merge.await
            };
            Reply::Run(catchment.reported(&name, refresh).await?.1)
        }
        Command::Explain { pond, sql } => {
            Reply::Explained(catchment.transaction(&pond, |pond| async move { pond.trickle_sql(sql).explain().await }).await?)
        }
        Command::Rebuild { table } => Reply::Run(catchment.rebuild(&table).await?),
        Command::Tables => Reply::Tables(catchment.tables().await?),
    })
}
