//! `shell`: a command for each line of standard input.

use std::io::{self, BufRead, IsTerminal, Write};

use clap::Parser;
use tokio::sync::mpsc;

use super::arguments::{Command, ShellLine};
use super::dispatch::{perform, usage};
use super::print::{Printed, Style, mistake};
use super::root::Root;
use crate::{Program, Result};

/// Reads on a plain thread, since the runtime would wait for a blocked read of its own before it shut down.
fn lines() -> Result<mpsc::Receiver<io::Result<Vec<u8>>>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::Builder::new().spawn(move || io::stdin().lock().split(b'\n').try_for_each(|line| sender.blocking_send(line)))?;
    Ok(lines)
}

/// The result has failed if any command failed, and is parked if any was parked.
pub(super) async fn shell(root: &Root, held: &Program, style: Style) -> Result<Printed> {
    let (mut lines, mut so_far) = (lines()?, Printed::default());
    while !so_far.is_last {
        if style == Style::Text && io::stdin().is_terminal() {
            io::stderr().write_all(b"millpond> ")?;
        }
        let Some(line) = lines.recv().await.transpose()? else { break };
        let printed = match str::from_utf8(line.trim_ascii()).ok().and_then(shlex::split) {
            Some(words) if words.is_empty() => continue,
            Some(words) => match ShellLine::try_parse_from(words) {
                Ok(ShellLine { command: Command::Import(import) }) if import.reads_standard_input() => {
                    style.print(Err(mistake("the shell reads its commands from standard input, so it cannot import from -")))
                }
                Ok(line) => perform(root, held, line.command, style).await,
                Err(error) => style.print(usage(&error)),
            },
            None => style.print(Err(mistake("the line has an unclosed quote, or is not UTF-8"))),
        };
        let (has_failed, is_parked) = (so_far.has_failed || printed.has_failed, so_far.is_parked || printed.is_parked);
        so_far = Printed { has_failed, is_parked, ..printed };
    }
    Ok(so_far)
}
