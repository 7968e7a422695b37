//! The rules of a commit that only a failing store can show. `docs/internals/testing.md` lists the test of each rule.

use super::actors::{Step, within};
use super::simulate;
use super::workload::{self, keeping_nothing};
use super::world::{Fault, Site, World};
use crate::catchment::Catchment;
use crate::error::ErrorKind;
use crate::task::yield_for;

impl World {
    async fn process(&self) -> Catchment {
        self.open(keeping_nothing()).await.unwrap().1
    }

    /// Strikes the first call of this kind on a path with this ending.
    fn strike(&self, verb: &'static str, ending: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.script(move |call| fault.take_if(|_| call.verb == verb && call.path.ends_with(ending)));
    }

    /// Kills a writer that has linked this file, and not yet synced its folder.
    fn kill_after_linking(&self, part: &'static str) {
        let mut calls_since = None;
        self.script(move |call| {
            calls_since = calls_since.map(|calls| calls + 1).or((call.verb == "link" && call.path.contains(part)).then_some(0));
            (calls_since == Some(1)).then_some(Fault::Kill)
        });
    }

    fn has(&self, path: &str) -> bool {
        self.0.lock().files.read(path).is_ok()
    }
}

/// Plays a story, and then verifies what is left if all that was not synced is lost.
fn after_a_power_cut(site: Site, story: impl AsyncFnOnce(&World)) {
    let world = World::new(site, 0);
    simulate(0, story(&world));
    world.images().pop().unwrap().verify();
}

#[test]
fn a_run_that_has_returned_survives_a_power_cut() {
    after_a_power_cut(Site::Folder, async |world| {
        let catchment = world.process().await;
        for (who, step) in (0..).zip([Step::Write, Step::Write, Step::Refresh, Step::Total]) {
            world.take(step, &catchment, who).await;
        }
        assert_eq!(world.0.lock().ledger.refreshed, 2);
    });
}

#[test]
fn a_cursor_does_not_outlive_the_run_that_it_points_at() {
    after_a_power_cut(Site::Folder, async |world| {
        world.take(Step::Write, &world.process().await, 1).await;
        world.kill_after_linking("p/v0/_runs");
        world.take(Step::Write, &world.process().await, 2).await;
        world.take(Step::Refresh, &world.process().await, 3).await;
        assert_eq!(world.0.lock().ledger.refreshed, 2);
    });
}

#[test]
fn a_run_does_not_outlive_its_deployment() {
    let world = World::new(Site::Folder, 0);
    simulate(0, async {
        workload::write(&world.process().await, 1).await.unwrap();
        workload::refresh(&world.process().await).await.unwrap();
        world.kill_after_linking("r/_deployments");
        workload::total(&world.process().await).await.unwrap_err();
        world.process().await.execute("CREATE TABLE r.t AS SELECT 1 AS id").await.unwrap();
        world.0.lock().cut_power(0.0);
        world.process().await.query("FROM r.t").await.unwrap();
    });
}

#[test]
fn a_run_that_finds_its_work_done_makes_that_durable() {
    let world = World::new(Site::Folder, 0);
    let put =
        async || world.process().await.transaction("p", |pond| async move { pond.write_object("note", b"hello").await }).await;
    simulate(0, async {
        world.kill_after_linking("p/v0/_runs");
        put().await.unwrap_err();
        assert!(!put().await.unwrap().was_changed());
        world.0.lock().cut_power(0.0);
        assert_eq!(world.process().await.read_object("p.note").await.unwrap(), b"hello");
    });
}

#[test]
fn a_summary_waits_until_the_delta_entries_below_it_are_whole_and_synced() {
    let world = World::new(Site::Folder, 0);
    simulate(0, async {
        let catchment = world.process().await;
        for who in 0..4 {
            world.take(Step::Write, &catchment, who).await;
            catchment.settled().await;
        }
        assert!(world.has("data/p/v0/_runs/summaries/last.json") && world.has("data/p/v0/item/_delta_log/_last_checkpoint"));
        world.0.lock().cut_power(0.0);
        assert_eq!(world.process().await.check().await.unwrap().repaired, [""; 0]);
    });
}

#[test]
fn no_file_goes_while_the_end_of_its_delta_log_lists_it() {
    const COMPACTION: &str = "data/p/v0/item/_delta_log/00000000000000000002.json";
    let world = World::new(Site::Folder, 0);
    simulate(0, async {
        let (doomed, rival) = (world.process().await, world.process().await);
        for who in 0..2 {
            world.take(Step::Write, &doomed, who).await;
        }
        world.kill_after_linking("p/v0/_runs");
        doomed.checkpoint().await.unwrap_err();
        assert!(!world.has(COMPACTION));
        // As a checkpoint does that had made its own commit just before.
        let (line, _) = rival.engine.catalog.served("p").await.unwrap();
        let (earliest, ever) = (line.latest().await.unwrap().earliest, chrono::DateTime::<chrono::Utc>::MAX_UTC);
        assert!(line.collect(earliest, Some(ever)).await.unwrap().files > 0 && world.has(COMPACTION));
    });
}

#[test]
fn a_late_delta_entry_cannot_land_in_the_table_that_took_its_name() {
    after_a_power_cut(Site::Bucket, async |world| {
        let catchment = world.process().await;
        world.take(Step::Write, &catchment, 1).await;
        world.strike("put", "spare/_delta_log/00000000000000000001.json", Fault::Late(0));
        // The third run drops the table, and the fifth makes it again.
        for who in 2..=6 {
            world.take(Step::Write, &catchment, who).await;
        }
        let spare = catchment.tables().await.unwrap().into_iter().find(|info| info.table == "spare").unwrap();
        assert_eq!((spare.location.as_str(), world.0.lock().ledger.written.len()), ("memory://data/p/v0/spare-2", 6));
    });
}

#[test]
fn a_commit_goes_on_when_its_caller_stops_waiting() {
    let world = World::new(Site::Bucket, 0);
    simulate(0, async {
        let catchment = world.process().await;
        let mut run = Box::pin(workload::write(&catchment, 1));
        while !world.has("data/p/v0/_runs/00000000000000000001.json") {
            assert!(within(1, &mut run).await.is_none());
        }
        drop(run);
        yield_for(10_000).await;
    });
    assert!(world.has("data/p/v0/item/_delta_log/00000000000000000000.json"));
}

#[test]
fn a_full_disk_after_the_commit_point_does_not_fail_the_run() {
    after_a_power_cut(Site::Folder, async |world| {
        world.strike("mkdir", "_delta_log", Fault::Full(1000));
        world.take(Step::Write, &world.process().await, 1).await;
        assert!(world.0.lock().ledger.written.contains(&1) && !world.has("data/p/v0/item/_delta_log/00000000000000000000.json"));
    });
}

#[test]
fn a_put_whose_answer_is_lost_is_never_made_as_a_second_run() {
    for fault in [Fault::After, Fault::Repeated, Fault::Late(5)] {
        let world = World::new(Site::Bucket, 0);
        world.strike("put", "_runs/00000000000000000001.json", fault);
        simulate(0, async {
            match workload::write(&world.process().await, 1).await {
                Ok(()) => assert_ne!(fault, Fault::Late(5)),
                Err(error) => assert_eq!(error.kind(), ErrorKind::UnknownOutcome, "{error}"),
            }
            let reader = world.process().await;
            workload::read(&reader).await.ok();
            assert_eq!(workload::read(&reader).await.unwrap(), 1);
        });
    }
}

#[test]
fn a_put_that_a_rival_only_held_up_is_made_again() {
    for ending in ["_runs/00000000000000000001.json", "item/_delta_log/00000000000000000000.json"] {
        let world = World::new(Site::Bucket, 0);
        world.strike("put", ending, Fault::Contended);
        simulate(0, async { workload::write(&world.process().await, 1).await.unwrap() });
        assert!(world.has(&format!("data/p/v0/{ending}")));
    }
}

#[test]
fn a_run_that_is_put_after_its_rival_survives_a_power_cut() {
    after_a_power_cut(Site::Folder, async |world| {
        let (slow, rival) = (world.process().await, world.process().await);
        world.take(Step::Write, &rival, 1).await;
        let mut run = Box::pin(world.take(Step::WriteAside, &slow, 2));
        while world.0.lock().files.entries("data/p/v0/aside").is_err() {
            assert!(within(1, &mut run).await.is_none());
        }
        world.take(Step::Write, &rival, 3).await;
        run.await;
        assert_eq!(world.0.lock().ledger.moved, 1);
    });
}

#[test]
fn a_turn_whose_process_has_died_holds_nobody_up() {
    after_a_power_cut(Site::Folder, async |world| {
        let doomed = world.process().await;
        let turn = doomed.engine.catalog.line("p", 0).take_turn(None, std::time::Duration::ZERO).await.unwrap();
        world.strike("read", "turn.json", Fault::Kill);
        turn.unwrap().end().await;
        assert!(world.has("data/p/v0/_runs/turn.json"));
        world.take(Step::Write, &world.process().await, 1).await;
        assert!(world.0.lock().ledger.written.contains(&1) && !world.has("data/p/v0/_runs/turn.json"));
    });
}

#[test]
fn a_checkpoint_frees_a_disk_that_has_no_room_for_its_record() {
    after_a_power_cut(Site::Folder, async |world| {
        let writer = world.open(Catchment::builder()).await.unwrap().1;
        for who in 0..6 {
            world.take(Step::Write, &writer, who).await;
        }
        let used = {
            let machine = &mut *world.0.lock();
            machine.capacity = machine.files.bytes();
            machine.capacity
        };
        assert!(workload::write(&writer, 6).await.unwrap_err().is_full_disk());
        assert_eq!(world.0.lock().files.bytes(), used);
        assert!(world.process().await.checkpoint().await.unwrap().files_deleted > 10);
        world.take(Step::Write, &writer, 7).await;
        assert!(world.0.lock().ledger.written.contains(&7) && world.has("data/_reserve"));
    });
}
