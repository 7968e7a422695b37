//! The pages that walk through a job: each file that one shows is written, and each command prints what it shows.

use crate::cli::Folder;

/// Returns how many commands it ran.
fn walk(page: &str) -> usize {
    let (folder, page, mut commands) = (Folder::with(&[]), page.replace("\r\n", "\n"), 0);
    let sessions = page.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    for step in sessions.flat_map(|session| session.split("\n$ ").skip(1)) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        match &Vec::from_iter(shlex::split(line).unwrap().iter().map(String::as_str))[..] {
            ["cat", name] => folder.write(name, &format!("{}\n", shown.trim_end())),
            ["millpond", arguments @ ..] => {
                let output = folder.run(arguments, "");
                assert_eq!(output.status.success(), !shown.contains(" error: "), "{line}: {output:?}");
                let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
                shown.split(['…', '\n']).fold(printed.as_str(), |rest, piece| {
                    rest.split_once(piece).unwrap_or_else(|| panic!("{line} did not print {piece:?}:\n{printed}")).1
                });
                commands += 1;
            }
            _ => panic!("{line} is neither cat nor millpond"),
        }
    }
    commands
}

#[test]
fn a_table_fed_by_change_events() {
    assert_eq!(walk(include_str!("../../docs/jobs/events.md")), 4);
}

#[test]
fn a_nightly_drop_of_csv_files() {
    assert_eq!(walk(include_str!("../../docs/jobs/csv.md")), 5);
}

#[test]
fn sql_models_over_outside_tables() {
    assert_eq!(walk(include_str!("../../docs/jobs/models.md")), 5);
}
