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
        assert_eq!((&folder.shell(["tables"])[0]["tables"], fs::read_dir(&folder.0).unwrap().count()), (&json!([]), 1));
    }
}

#[test]
fn exported_text_stays_text() {
    let folder = Folder::with(&[]);
    let rows = "FROM (VALUES (-1, '=1+1', 'NaN'::DOUBLE), (2, ' a,\"b\"' || chr(10), NULL), (3, '@x', 0.1)) AS t(n, \"+s\", x)";
    let export = |name: &str, flags: &[&str]| {
        assert!(folder.run(&[&["query", rows, "--output", name], flags].concat(), "").status.success());
        fs::read_to_string(folder.0.path().join(name)).unwrap()
    };
    assert_eq!(export("guarded.csv", &["--guard-formulas"]), "n,'+s,x\n-1,'=1+1,NaN\n2,\" a,\"\"b\"\"\n\",\n3,'@x,0.1\n");
    assert!(export("plain.csv", &[]).starts_with("n,+s,x\n-1,=1+1,NaN\n"));
    assert!(export("plain.jsonl", &[]).starts_with("{\"n\":-1,\"+s\":\"=1+1\",\"x\":\"NaN\"}\n"));
    let [_, again, read] =
        folder.shell(["import p.t plain.csv --pk n", "import p.t plain.jsonl --mode merge", "query 'FROM p.t ORDER BY n'"]);
    assert_eq!(
        json!([again["status"], read["rows"]]),
        json!(["passed", [[-1, "=1+1", "NaN"], [2, " a,\"b\"\n", null], [3, "@x", 0.1]]])
    );
}
