//! `examples/pipeline`: its own test, and its command line.

#[path = "../../examples/pipeline/sales.rs"]
mod sales;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::tempdir;

/// `cargo test` builds the examples, unless it is told to test one target.
pub(crate) fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_millpond")).with_file_name("examples").join(name);
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "run `cargo build --example {name}` first");
    path
}

fn command(program: &Path, folder: &Path, line: &str) -> Command {
    let mut command = Command::new(program);
    command.args(shlex::split(line).unwrap()).current_dir(folder).env_remove("MILLPOND_ROOT");
    command
}

fn reply(program: &Path, folder: &Path, line: &str) -> Value {
    let output = command(program, folder, line).arg("--json").output().unwrap();
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), reply.get("error").is_none(), "{reply}");
    reply
}

#[test]
fn each_command_reaches_its_pond() {
    let (folder, program) = (tempdir().unwrap(), example("pipeline"));
    let ask = |line| reply(&program, folder.path(), line);
    let refusal = |line| ask(line)["error"]["message"].as_str().unwrap().to_owned();
    assert_eq!(ask("deploy sales")["ponds"][0]["version"], "1.0.0");
    assert_eq!(ask("deploy")["ponds"].as_array().unwrap().len(), 3);
    assert_eq!(ask("run reports --major 1")["objects"][0], "revenue.md");
    assert!(refusal("run reports --major 2").contains("has no pond reports_v2; it has shop 1.0.0"));
    assert!(refusal("hydrate sales").contains("holds the real pond shop"));
    assert!(refusal("remove sales").contains("while reports 1.0.0 requires it"));
    assert_eq!(ask("objects")["objects"][0]["name"], "revenue.md");
    assert_eq!(ask("delete-object reports revenue.md")["status"], "published");
    assert!(refusal("get-object reports revenue.md").contains("no object revenue.md"));
    for (line, state) in [
        ("sleep reports", "asleep"),
        ("wake reports", "idle"),
        ("promote reports", "idle"),
        ("reset-contract reports", "idle"),
        ("remove reports", "removed"),
    ] {
        assert_eq!(ask(line)["ponds"][0]["state"], state, "{line}");
    }
    assert!(refusal("run reports").contains("has been removed"));
    assert_eq!(ask("history reports --limit 5")["runs"].as_array().unwrap().len(), 2);
    assert_eq!(ask("remove reports --wipe")["ponds"], serde_json::json!([]));
    assert!(refusal("status reports").contains("there is no pond reports"));

    let plain = reply(Path::new(env!("CARGO_BIN_EXE_millpond")), folder.path(), "deploy");
    assert!(plain["error"]["message"].as_str().unwrap().contains("name a folder of SQL models"));
}

#[test]
fn every_repeats_a_run_until_nothing_reads_it() {
    let folder = tempdir().unwrap();
    let mut child =
        command(&example("pipeline"), folder.path(), "--json run sales --every 1ms").stdout(Stdio::piped()).spawn().unwrap();
    let replies = BufReader::new(child.stdout.take().unwrap()).lines().take(3);
    let runs: Vec<_> = replies.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["run"].clone()).collect();
    assert_eq!((runs, child.wait().unwrap().code()), (vec![1.into(), 2.into(), 3.into()], Some(0)));
}

#[cfg(target_os = "linux")]
#[test]
fn another_build_of_the_program_executes_its_ripples() {
    let (folder, program) = (tempdir().unwrap(), example("pipeline"));
    let status = |program: &Path| reply(program, folder.path(), "run reports")["status"].clone();
    status(&program);
    reply(&program, folder.path(), "sleep sales");
    assert_eq!(status(&program), "passed");

    // The note of the build id is of type 3, and its name comes just before the id.
    let (mut bytes, rebuilt) = (fs::read(&program).unwrap(), folder.path().join("rebuilt"));
    let note = [&3u32.to_ne_bytes()[..], b"GNU\0"].concat();
    let id = bytes.windows(note.len()).position(|window| window == note).unwrap() + note.len();
    bytes[id] ^= 1;
    // Another process writes the program, since a file that this one holds open as it starts a child could not be executed.
    let draft = folder.path().join("draft");
    fs::write(&draft, bytes).unwrap();
    assert!(Command::new("install").args([&draft, &rebuilt]).status().unwrap().success());
    assert_eq!([status(&rebuilt), status(&rebuilt)], ["published", "passed"]);
}
