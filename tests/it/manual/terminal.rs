//! Follows a page as a reader would: it saves the files, types the commands, and compares what they print.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::page::Page;
use crate::cli::Folder;
use crate::pipeline::example;

pub(super) struct Terminal {
    pub(super) folder: Folder,
    exported: BTreeMap<String, String>,
    jobs: Vec<Child>,
}

/// Each command of a `console` block, with the output that is shown for it.
fn commands(block: &str) -> Vec<(String, String)> {
    let mut commands: Vec<(String, String)> = vec![];
    for line in block.lines() {
        match (commands.last_mut(), line.strip_prefix("$ ")) {
            (Some((command, _)), _) if shlex::split(command).is_none() => *command += &format!("\n{line}"),
            (_, Some(command)) => commands.push((command.to_owned(), String::new())),
            (Some((_, shown)), None) => *shown += &format!("{line}\n"),
            (None, None) => panic!("no command prints {line}"),
        }
    }
    commands
}

/// The first piece of what is shown that was not printed in its place. The width of a column does not count.
fn missing(shown: &str, printed: &str) -> Option<String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = squeezed(printed);
    let mut pieces = shown.split(['…', '\n']).map(squeezed);
    pieces.try_fold(printed.as_str(), |rest, piece| rest.split_once(&piece).map(|(_, rest)| rest).ok_or(piece)).err()
}

impl Terminal {
    pub(super) fn after(page: &Page) -> Self {
        let programs = [Path::new(env!("CARGO_BIN_EXE_millpond")).with_file_name(""), example("pipeline").with_file_name("")];
        let inherited = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(programs.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let exported = BTreeMap::from([("PATH".to_owned(), path.into_string().unwrap())]);
        let mut terminal = Self { folder: Folder::with(&[]), exported, jobs: vec![] };
        for block in page.blocks() {
            if block.language == "console" {
                commands(&block.text).iter().for_each(|(command, shown)| terminal.enter(&page.name, command, shown));
            } else if let Some(file) = &block.file {
                terminal.folder.write(file, &block.text);
            }
        }
        terminal
    }

    fn shell(&self, command: &str) -> Command {
        let mut shell = self.folder.command(Path::new("sh"));
        shell.args(["-c", command]).envs(&self.exported).stdin(Stdio::null());
        shell
    }

    fn enter(&mut self, page: &str, command: &str, shown: &str) {
        if let Some((name, value)) = command.strip_prefix("export ").and_then(|rest| rest.split_once('=')) {
            self.exported.insert(name.to_owned(), value.to_owned());
        } else if let Some(job) = command.strip_suffix('&') {
            self.jobs.push(self.shell(&format!("exec {job}")).stdout(Stdio::null()).spawn().unwrap());
        } else if command.starts_with("kill %") {
            while let Some(mut job) = self.jobs.pop() {
                assert!(self.shell(&format!("kill {}", job.id())).status().unwrap().success());
                assert!(matches!(job.wait().unwrap().code(), Some(0 | 143)), "{page}: a job did not stop cleanly");
            }
        } else {
            // A reader is slower than the jobs in the background. Here the command is repeated until they have caught up.
            let patience = Instant::now() + Duration::from_secs(if self.jobs.is_empty() { 0 } else { 60 });
            while let Err(fault) = self.compare(command, shown) {
                assert!(Instant::now() < patience, "{page}: {command}\n{fault}");
                std::thread::sleep(Duration::from_millis(200));
            }
        }
    }

    fn compare(&self, command: &str, shown: &str) -> Result<(), String> {
        let output = self.shell(&format!("exec 2>&1\n{command}")).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        if output.status.success() == shown.contains(" error: ") {
            return Err(format!("ended with {}:\n{printed}", output.status));
        }
        missing(shown, &printed).map_or(Ok(()), |piece| Err(format!("did not print {piece:?}:\n{printed}")))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        for job in &mut self.jobs {
            job.kill().and_then(|()| job.wait()).ok();
        }
    }
}

#[test]
fn output_has_to_be_there_and_in_order() {
    assert_eq!(missing("a  b …\nd", "a b c\nd e"), None);
    assert_eq!(missing("d\na", "a b c\nd e").as_deref(), Some("a"));
    let block = "$ one \"two\n$ three\" \\\n  four\nout\n$ five\n";
    assert_eq!(commands(block), [("one \"two\n$ three\" \\\n  four".into(), "out\n".into()), ("five".into(), String::new())]);
}
