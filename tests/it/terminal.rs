//! The command line as a person meets it: help, pipes, Ctrl-C and exports for a spreadsheet.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::cli::{Folder, LINES};

#[test]
fn each_example_in_the_help_is_a_valid_command() {
    let (folder, mut examples) = (Folder::with(&[]), 0);
    let help = |command: &[&str]| String::from_utf8(folder.run(&[command, &["--help"]].concat(), "").stdout).unwrap();
    let commands = ["import", "run", "view", "explain", "query", "execute", "changes", "restore", "checkpoint", "completions"];
    for page in commands.map(|command| help(&[command])).into_iter().chain([help(&[])]) {
        for line in page.split_once("Examples:").unwrap().1.lines().filter_map(|line| line.strip_prefix("  millpond ")) {
            let words = shlex::split(line).unwrap();
            // With no catchment to open, a valid command goes no further.
            let words = ["--read-only"].into_iter().chain(words.iter().map(String::as_str).take_while(|word| *word != ">"));
            assert_ne!(folder.run(&Vec::from_iter(words), "").status.code(), Some(2), "{line}");
            examples += 1;
        }
    }
    assert!(examples > 20);
}

#[test]
fn completions_know_the_flags_and_open_no_catchment() {
    let folder = Folder::with(&[]);
    for shell in ["bash", "zsh", "fish"] {
        assert!(String::from_utf8(folder.run(&["completions", shell], "").stdout).unwrap().contains("null-text"), "{shell}");
    }
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 0);
}

#[test]
fn a_closed_pipe_ends_a_command_or_a_shell_quietly() {
    let folder = Folder::with(&[("lines.csv", LINES)]);
    for arguments in [&["query", "FROM range(100000)"][..], &["shell"]] {
        let mut child = folder.start(arguments);
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(b"query 'FROM range(100000)'\nimport p.t lines.csv\n").ok();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert_eq!(folder.shell(["tables"])[0]["tables"], json!([]));
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_no_run_and_no_draft() {
    let endless = "SELECT value FROM range(1000000000000)";
    let commands =
        [format!("execute 'CREATE TABLE p.t AS {endless}'"), format!("query '{endless}' --output out.csv"), String::new()];
    for command in commands {
        let folder = Folder::with(&[]);
        let mut child = folder.start(&["--json", "shell"]);
        let mut input = child.stdin.take().unwrap();
        writeln!(input, "tables\n{command}").unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert!(std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code() == Some(130) && output.stderr.is_empty(), "{output:?}");
        assert!(walkdir::WalkDir::new(&folder.0).into_iter().all(|entry| entry.unwrap().file_type().is_dir()));
    }
}
