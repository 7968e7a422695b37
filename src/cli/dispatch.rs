//! Runs one command, or a shell of them.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use tokio::time::MissedTickBehavior;

use super::arguments::{Action, Arguments, Command};
use super::changes::follow;
use super::commands::Session;
use super::interrupt::until_interrupted;
use super::print::{Printed, Style, mistake};
use super::progress::showing_progress;
use super::reply::Reply;
use super::root::Root;
use super::shell::shell;
use crate::offload::Offload;
use crate::{Catchment, CatchmentBuilder, Error, ErrorKind, PondCode, Program, Result};

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const PARKED: u8 = 3;

/// Runs the command in the program's arguments. The exit status is 0, 1 for a failure, 2 for wrong usage, or 3 for
/// a run that waits for a source.
///
/// It takes over Ctrl-C and SIGTERM, after which the status is 130 or 143, and the process ends within two seconds.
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

/// As [`main`], for a program that holds ponds. It gains `deploy POND`, `run POND` and `hydrate`.
///
/// ```no_run
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     millpond::cli::main_with([millpond::pond!()]).await
/// }
/// ```
pub async fn main_with(ponds: impl IntoIterator<Item = PondCode>) -> ExitCode {
    dispatch(std::env::args_os().collect(), Vec::from_iter(ponds), None).await.into()
}

/// As [`main_with`], for a program that can reach a cluster. It gains `--cluster`, whose value `connect` is given, along with
/// that of `--cluster-parts`.
pub async fn main_with_cluster<C: Offload>(
    ponds: impl IntoIterator<Item = PondCode>,
    connect: impl Fn(&str, Option<usize>) -> C + Sync,
) -> ExitCode {
    let offload =
        |settings: CatchmentBuilder, address: &str, parts, threshold| settings.offload(connect(address, parts), threshold);
    dispatch(std::env::args_os().collect(), Vec::from_iter(ponds), Some(&offload)).await.into()
}

/// As [`main`], for a host such as an interpreter, whose own arguments are not the command's. The first names the command.
pub async fn main_from(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    dispatch(arguments.into_iter().map(Into::into).collect(), vec![], None).await
}

type Offloading<'a> = &'a (dyn Fn(CatchmentBuilder, &str, Option<usize>, u64) -> CatchmentBuilder + Sync);

async fn dispatch(arguments: Vec<OsString>, ponds: Vec<PondCode>, offload: Option<Offloading<'_>>) -> u8 {
    let offer = |command: clap::Command| command.hide(ponds.is_empty());
    let mut commands = Arguments::command().mut_subcommand("hydrate", offer);
    for flag in ["cluster", "cluster_threshold", "cluster_parts"] {
        commands = commands.mut_arg(flag, |flag| flag.hide(offload.is_none()));
    }
    let matches = commands.try_get_matches_from_mut(&arguments);
    let Arguments { root, catalog, data_moved, read_only, json, memory_limit, cluster, cluster_threshold, cluster_parts, action } =
        match matches.and_then(|matches| Arguments::from_arg_matches(&matches)) {
            Ok(arguments) => arguments,
            Err(error) => {
                let style = if arguments.iter().any(|argument| argument == "--json") { Style::Json } else { Style::Text };
                let status = if error.use_stderr() { WRONG_USAGE } else { 0 };
                style.print(usage(&error));
                return status;
            }
        };
    let style = if json { Style::Json } else { Style::Text };
    let mut settings = if data_moved { Catchment::builder().data_moved() } else { Catchment::builder() };
    if let Some(catalog) = catalog {
        settings = settings.catalog(catalog);
    }
    #[cfg(unix)]
    super::allocator::fit_to(memory_limit);
    if let Some(size) = memory_limit {
        settings = settings.memory_limit(size.as_u64().try_into().unwrap_or(usize::MAX));
    }
    match (cluster, offload) {
        (Some(address), Some(offload)) => {
            settings = offload(settings, &address, cluster_parts, cluster_threshold.map_or(0, |size| size.as_u64()));
        }
        (Some(_), None) => {
            style.print(Err(mistake("this program cannot reach a cluster; millpond-ballista takes the same commands, and can")));
            return WRONG_USAGE;
        }
        (None, _) => {}
    }
    let root = Root::new(root, settings, read_only);
    // A server answers signals itself, since it lets its commits finish.
    #[cfg(feature = "serve")]
    let is_a_server = matches!(action, Action::Serve(_));
    #[cfg(not(feature = "serve"))]
    let is_a_server = false;
    let act = async {
        let mut held = Program::default();
        if !matches!(action, Action::Completions { .. }) {
            ponds.into_iter().try_for_each(|code| held.add(code).map(drop))?;
        }
        match action {
            Action::Once(command) => Ok(perform(&root, &held, command, style).await),
            #[cfg(feature = "serve")]
            Action::Serve(flags) => {
                super::serve::serve(*flags, Box::pin(root.open()), read_only, &held, style).await.map(|()| Printed::default())
            }
            Action::Shell => shell(&root, &held, style).await,
            Action::Completions { shell } => {
                let (name, mut script) = (commands.get_bin_name().unwrap_or(commands.get_name()).to_owned(), Vec::new());
                clap_complete::generate(shell, &mut commands, name, &mut script);
                Ok(style.print(Ok(Reply::Help(String::from_utf8_lossy(&script).into_owned()))))
            }
        }
    };
    let outcome = if is_a_server { Ok(Box::pin(act).await) } else { until_interrupted(Box::pin(act), style).await };
    let status = match outcome.map(|outcome| outcome.unwrap_or_else(|error| style.print(Err(error)))) {
        Ok(Printed { has_failed: true, .. }) => FAILED,
        Ok(Printed { is_parked: true, .. }) => PARKED,
        Ok(_) => 0,
        Err(signalled) => signalled,
    };
    root.close().await;
    status
}

pub(super) fn usage(error: &clap::Error) -> Result<Reply> {
    let text = error.render().to_string();
    let text = text.trim_end().trim_start_matches("error: ").to_owned();
    if error.use_stderr() { Err(Error::new(ErrorKind::Plan, text)) } else { Ok(Reply::Help(text)) }
}

/// A command with `--every` goes on after an error, for as long as anything reads its answers.
pub(super) async fn perform(root: &Root, held: &Program, command: Command, style: Style) -> Printed {
    let session = match Box::pin(root.open_for(&command)).await {
        Ok(catchment) => Session { catchment, held, style },
        Err(error) => return style.print(Err(error)),
    };
    if let Command::Changes { table, after, follow: true } = &command {
        return Box::pin(follow(&session.catchment, table, *after, style)).await.unwrap_or_else(|error| style.print(Err(error)));
    }
    // It prints as it goes, so it has no progress bar.
    #[cfg(feature = "postgres")]
    if matches!(&command, Command::Replicate(flags) if flags.follows()) {
        return style.print(session.execute(command).await);
    }
    let once = async || style.print(showing_progress(&session.catchment, session.execute(command.clone())).await);
    let Command::Run { every: Some(period), .. } = command else { return once().await };
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let printed @ Printed { is_last: true, .. } = once().await {
            return printed;
        }
    }
}
