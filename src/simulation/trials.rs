//! The simulations: seeded crowds, and each write of each kind of step failing in turn.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use fastrand::Rng;
use futures::future::{join_all, join3};

use super::actors::{Replica, Step, assert_expected, within};
use super::oracle::Ledger;
use super::workload::keeping_nothing;
use super::world::{Fault, Image, Process, Site, World};
use super::{effort, simulate};
use crate::catchment::Catchment;
use crate::task::yield_for;

const SITES: [Site; 3] = [Site::Folder, Site::Bucket, Site::Apart];
const ACTORS: usize = 4;
const STEPS: usize = 12;
const CALLS_PER_FAULT: u32 = 500;

impl World {
    /// Takes a step, and enters what came of it.
    pub(super) async fn take(&self, step: Step, catchment: &Catchment, who: i64) {
        let before = self.0.lock().ledger.clone();
        let event = step.take(catchment, who, &before).await;
        self.0.lock().ledger.enter(event);
    }

    pub(super) async fn back_up(&self, process: &Process, catchment: &Catchment) {
        let before = Ledger { backed_up: None, ..self.0.lock().ledger.clone() };
        self.0.lock().ledger.is_backing_up = true;
        match crate::catchment::backup_to(&catchment.runner, process.backups()).await {
            Ok(_) => {
                let ledger = &mut self.0.lock().ledger;
                (ledger.backed_up, ledger.is_backing_up) = (Some(before.into()), false);
            }
            Err(error) => assert_expected(&error, &before, "backup"),
        }
    }

    /// One for each fault, and one for a power cut now. A run that was ever refused is in none.
    pub(super) fn images(&self) -> Vec<Image> {
        let mut machine = self.0.lock();
        let (last, refused) = (machine.image(0.0), machine.ledger.refused.clone());
        let mut images = Vec::from_iter(machine.images.drain(..).chain([last]));
        images.iter_mut().for_each(|image| image.ledger.refused.clone_from(&refused));
        images
    }
}

/// Three processes, each of which starts again when it is dead.
struct Crowd {
    world: World,
    seats: RefCell<[Option<(Process, Catchment)>; 3]>,
    rng: RefCell<Rng>,
    steps: Cell<i64>,
}

impl Crowd {
    async fn any_process(&self) -> (Process, Catchment) {
        loop {
            let seat = self.rng.borrow_mut().usize(..3);
            if let Some(seated) = self.seats.borrow()[seat].as_ref().filter(|(process, _)| process.is_alive()) {
                return seated.clone();
            }
            let opened = self.world.open(if seat == 0 { Catchment::builder() } else { keeping_nothing() }).await;
            self.seats.borrow_mut()[seat] = opened.inspect_err(|error| assert_expected(error, &Default::default(), "open")).ok();
        }
    }

    async fn act(&self) {
        for _ in 0..STEPS {
            let ((_, catchment), mut rng) = (self.any_process().await, self.rng.borrow_mut().fork());
            let patience = if rng.u32(..8) == 0 { rng.u32(..400) } else { u32::MAX };
            self.steps.set(self.steps.get() + 1);
            within(patience, self.world.take(Step::any(&mut rng), &catchment, self.steps.get())).await;
        }
    }

    async fn back_up(&self) {
        while self.steps.get() < (ACTORS * STEPS) as i64 {
            yield_for(3000).await;
            let (process, catchment) = self.any_process().await;
            self.world.back_up(&process, &catchment).await;
        }
    }

    async fn watch(&self) -> u32 {
        let mut replica = Replica::default();
        while self.steps.get() < (ACTORS * STEPS) as i64 {
            let ((_, catchment), before) = (self.any_process().await, self.world.0.lock().ledger.clone());
            if let Err(error) = replica.follow(&catchment).await {
                assert_expected(&error, &before, "watch");
            }
            yield_for(100).await;
        }
        replica.changes
    }
}

/// Also returns how many changes its watcher saw.
fn crowd(site: Site, seed: u64) -> (World, u32) {
    let (world, mut rng) = (World::new(site, seed), Rng::with_seed(seed));
    let crowd = Crowd { world: world.clone(), seats: RefCell::default(), rng: rng.fork().into(), steps: Cell::new(0) };
    world.script(move |call| {
        // The calls around a commit point are few, and matter most.
        let is_delicate = call.writes() && (call.path.contains("/_runs") || call.path.contains("/_delta_log"));
        let (is_struck, calls) = (rng.u32(..CALLS_PER_FAULT) < if is_delicate { 6 } else { 1 }, rng.u32(1..1000));
        use Fault::*;
        rng.choice([Before, After, Late(calls), Repeated, Contended, Full(calls / 5), Kill, Kill, PowerCut]).filter(|_| is_struck)
    });
    let (_, changes, ()) = simulate(seed, join3(join_all((0..ACTORS).map(|_| crowd.act())), crowd.watch(), crowd.back_up()));
    (world, changes)
}

/// `MILLPOND_SEEDS=7..8` picks others.
fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("MILLPOND_SEEDS") else { return effort(0..1, 0..100) };
    given.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?)).expect("seeds such as 0..10")
}

fn crowds_lose_nothing(site: Site) {
    let mut counts = [0; 6];
    for seed in seeds() {
        println!("seed {seed}");
        let (world, changes) = crowd(site, seed);
        let images = world.images();
        images.iter().for_each(Image::verify);
        let machine = world.0.lock();
        let (ledger, steps) = (&machine.ledger, machine.files.count_ever(r#""is_step":true"#));
        let own =
            [images.len() - 1, ledger.written.len(), changes as usize, steps, ledger.moved, ledger.backed_up.iter().count()];
        counts = std::array::from_fn(|at| counts[at] + own[at]);
    }
    let [faults, runs, changes, steps, moved, backups] = counts;
    println!("{site:?}: {faults} faults, {runs} runs of the source returned, {changes} changes watched");
    println!("{steps} records of the upkeep written, {moved} runs committed after a lost race, {backups} seeds with a backup");
    assert!(counts[..4].iter().all(|count| *count > 0) && effort(true, moved > 0 && backups > 0));
}

#[test]
fn a_crowd_in_a_folder_loses_nothing() {
    crowds_lose_nothing(Site::Folder);
}

#[test]
fn a_crowd_in_a_bucket_loses_nothing() {
    crowds_lose_nothing(Site::Bucket);
}

#[test]
fn a_crowd_with_its_catalog_apart_loses_nothing() {
    crowds_lose_nothing(Site::Apart);
}

#[test]
fn a_seed_repeats_every_call() {
    let [first, second] = [(); 2].map(|()| std::mem::take(&mut crowd(Site::Apart, 1000).0.0.lock().trace));
    let same = first.iter().zip(&second).take_while(|(first, second)| first == second).count();
    let around = |calls: &[String]| Vec::from_iter(calls.iter().skip(same.saturating_sub(20)).take(25).cloned());
    assert!(same > 1000 && first == second, "call {same}: {:#?} and {:#?}", around(&first), around(&second));
}

/// Takes a step, or else a backup, in a new process, whose nth write is struck. `None` if it makes fewer.
fn struck(site: Site, before: &Image, step: Option<Step>, nth: usize, fault: Fault) -> Option<Image> {
    let (world, mut writes) = (World::new(site, nth as u64), 0..);
    {
        let mut machine = world.0.lock();
        (machine.files, machine.ledger) = (before.files.clone(), before.ledger.clone());
    }
    world.script(move |call| (call.writes() && writes.next() == Some(nth)).then_some(fault));
    simulate(0, take_alone(&world, step, 1000));
    let mut images = world.images();
    let (last, first) = (images.pop()?, images.pop()?);
    Some(Image { moment: format!("{step:?}, {}", first.moment), ..last })
}

async fn take_alone(world: &World, step: Option<Step>, who: i64) {
    match (world.open(keeping_nothing()).await, step) {
        (Ok((_, catchment)), Some(step)) => world.take(step, &catchment, who).await,
        (Ok((process, catchment)), None) => world.back_up(&process, &catchment).await,
        (Err(_), _) => {}
    }
}

fn each_write_fails_in_turn(site: Site) {
    use Step::*;
    // The first of each kind creates its tables. The fifth write makes a summary, and later ones a compaction and upkeep.
    let story = [Write, Refresh, Total, Write, Write, Write, Write, Refresh, Total, Write, Write, Write, Checkpoint].map(Some);
    let story = [&story[..9], &[None], &story[9..], &[None]].concat();
    let (world, mut rng, mut trials) = (World::new(site, 0), Rng::with_seed(0), 0);
    for (number, step) in story.into_iter().enumerate() {
        let before = world.0.lock().image(1.0);
        for fault in [Fault::Before, Fault::After, Fault::PowerCut].into_iter().filter(|_| ![3, 4, 10, 11].contains(&number)) {
            let stride = effort(150, 1);
            for image in (rng.usize(..stride)..).step_by(stride).map_while(|nth| struck(site, &before, step, nth, fault)) {
                image.verify();
                trials += 1;
            }
        }
        simulate(0, take_alone(&world, step, number as i64));
    }
    println!("{site:?}: {trials} writes failed");
    assert!(trials > 0 && world.0.lock().ledger.written.len() == 8);
}

#[test]
fn any_write_may_fail_before_or_after_taking_effect() {
    std::thread::scope(|scope| SITES.into_iter().for_each(|site| drop(scope.spawn(move || each_write_fails_in_turn(site)))));
}
