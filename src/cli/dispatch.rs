//! Runs one command, or a shell of them.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::MissedTickBehavior;

use super::arguments::{Action, Arguments, Command, ShellLine};
use super::changes::follow;
use super::commands::Program;
use super::held::Held;
use super::reply::{Printed, Reply, Style};
use crate::error::{Error, ErrorKind, Result, error};
use crate::{Catchment, PondCode};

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
    main_with([]).await
}

/// As [`main`], for a program that holds ponds. It gains `deploy`, `run POND` and `hydrate`.
///
/// ```no_run
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     millpond::cli::main_with([millpond::pond!()]).await
/// }
/// ```
pub async fn main_with(ponds: impl IntoIterator<Item = PondCode>) -> ExitCode {
    let ponds = Vec::from_iter(ponds);
    let offer = |command: clap::Command| command.hide(ponds.is_empty());
    let matches = Arguments::command().mut_subcommand("deploy", offer).mut_subcommand("hydrate", offer).try_get_matches();
    let Arguments { root, catalog, read_only, json, memory_limit, action } =
        match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
            Ok(arguments) => arguments,
            Err(error) => {
                let style = if std::env::args_os().any(|argument| argument == "--json") { Style::Json } else { Style::Text };
                let status = if error.use_stderr() { WRONG_USAGE } else { 0 };
                style.print(usage(&error));
                return status.into();
            }
        };
    let style = if json { Style::Json } else { Style::Text };
    let mut settings = if read_only { Catchment::builder().read_only() } else { Catchment::builder() };
    if let Some(catalog) = catalog {
        settings = settings.catalog(catalog);
    }
    if let Some(size) = memory_limit {
        settings = settings.memory_limit(size.as_u64().try_into().unwrap_or(usize::MAX));
    }
    let program = async { Result::<_>::Ok(Program { held: Held::new(ponds)?, catchment: settings.open(root).await? }) };
    let outcome = match (program.await, action) {
        (Ok(program), Action::Once(command)) => Ok(perform(&program, command, style).await),
        (Ok(program), Action::Shell) => shell(&program, style).await,
        (Err(error), _) => Err(error),
    };
    let succeeded = outcome.unwrap_or_else(|error| style.print(Err(error))) == Printed::Answer;
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn usage(error: &clap::Error) -> Result<Reply> {
    let text = error.render().to_string();
    let text = text.trim_end().trim_start_matches("error: ").to_owned();
    if error.use_stderr() { Err(Error::new(ErrorKind::Plan, text)) } else { Ok(Reply::Help(text)) }
}

/// A command with `--every` goes on after an error, for as long as anything reads its answers.
async fn perform(program: &Program, command: Command, style: Style) -> Printed {
    if let Command::Changes { table, after, follow: true } = &command {
        return Box::pin(follow(&program.catchment, table, *after, style)).await.unwrap_or_else(|error| style.print(Err(error)));
    }
    let Command::Run { every: Some(period), .. } = command else { return style.print(program.execute(command).await) };
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if style.print(program.execute(command.clone()).await) == Printed::Nothing {
            return Printed::Nothing;
        }
    }
}

/// Returns the worst that came of any command.
async fn shell(program: &Program, style: Style) -> Result<Printed> {
    let (mut lines, mut worst) = (BufReader::new(tokio::io::stdin()).split(b'\n'), Printed::Answer);
    loop {
        if style == Style::Text && std::io::stdin().is_terminal() {
            std::io::stderr().write_all(b"millpond> ")?;
        }
        let Some(line) = lines.next_segment().await? else { return Ok(worst) };
        worst = worst.max(match str::from_utf8(line.trim_ascii()).ok().and_then(shlex::split) {
            Some(words) if words.is_empty() => continue,
            Some(words) => match ShellLine::try_parse_from(words) {
                Ok(line) => perform(program, line.command, style).await,
                Err(error) => style.print(usage(&error)),
            },
            None => style.print(Err(error!(Plan, "the line has an unclosed quote, or is not UTF-8"))),
        });
    }
}
