//! Transactions that share commits, under every kind of fault: what each caller is told has to be what is stored.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures::future::join_all;

use super::actors::within;
use super::oracle::outside_simulation;
use super::workload::{Ticket, keeping_nothing};
use super::world::{Fault, Image, Process, Site, World};
use super::{effort, simulate};
use crate::catchment::Catchment;
use crate::error::{ErrorKind, Result, error};
use crate::pond::{Pond, ToStructs};
use crate::task::yield_for;
use crate::write::Rows;

const CALLERS: i64 = 8;
const CALLS: i64 = 8;

/// What a caller was told: its place in the order of transactions and its run, or that it is not stored.
type Replies = BTreeMap<i64, Option<(i64, u64)>>;

/// Takes the next number from a row that every transaction reads and writes. Some break a constraint, give up, or are slow.
async fn call(pond: Pond, who: i64) -> Result<i64> {
    let n = pond.get::<Ticket, _>("last", 0).await?.map_or(0, |last| last.n) + 1;
    pond.upsert("last", Rows::from_structs(&[Ticket { n, who: 0 }])).await?;
    yield_for(if who % 11 == 0 { 300 } else { 0 }).await;
    pond.upsert("ticket", Rows::from_structs(&[Ticket { n: if who % 7 == 0 { -n } else { n }, who }])).await?;
    if who % 13 == 0 { Err(error!(Data, "it gives up")) } else { Ok(n) }
}

fn is_bad(who: i64) -> bool {
    who % 7 == 0 || who % 13 == 0
}

/// Returns each image with the replies that had been given before it was taken, and then all the replies.
fn crowd(site: Site, seed: u64) -> (Vec<(Image, Replies)>, Replies) {
    let (world, rng) = (World::new(site, seed), RefCell::new(Rng::with_seed(seed)));
    let (replies, seats) = (RefCell::new(Vec::new()), RefCell::<[Option<(Process, Catchment)>; 2]>::default());
    let process = async |seat: usize| loop {
        if let Some((process, catchment)) = &seats.borrow()[seat]
            && process.is_alive()
        {
            return catchment.clone();
        }
        let opened = world.open(keeping_nothing()).await.ok();
        let seated = &mut seats.borrow_mut()[seat];
        *seated = seated.take().filter(|(process, _)| process.is_alive()).or(opened);
    };
    let caller = async |number: i64| {
        for who in (1..=CALLS).map(|call| number * CALLS + call) {
            let (catchment, mut own) = (process(usize::from(number == 0)).await, rng.borrow_mut().fork());
            let patience = if own.u32(..10) == 0 { own.u32(..300) } else { u32::MAX };
            let reply = match within(patience, catchment.transaction_with_report("p", |pond| call(pond, who))).await {
                Some(Ok((n, report))) => Some((n, report.run.expect("it changed a row"))),
                Some(Err(error)) if error.kind() == ErrorKind::Data && is_bad(who) => None,
                Some(Err(error)) if matches!(error.kind(), ErrorKind::Storage | ErrorKind::Conflict) => None,
                Some(Err(error)) if error.kind() != ErrorKind::UnknownOutcome => panic!("{who}: {}: {error}", error.kind()),
                _ => continue,
            };
            replies.borrow_mut().push((world.0.lock().images.len(), who, reply));
        }
    };
    simulate(seed, async {
        let catchment = process(0).await;
        catchment.execute("CREATE TABLE p.last (n BIGINT, who BIGINT PRIMARY KEY)").await.unwrap();
        catchment.execute("CREATE TABLE p.ticket (n BIGINT CHECK (n > 0), who BIGINT PRIMARY KEY)").await.unwrap();
        let mut rng = rng.borrow_mut().fork();
        world.script(move |call| {
            use Fault::*;
            let (is_struck, calls) = (rng.u32(..200) < if call.writes() { 4 } else { 1 }, rng.u32(1..500));
            rng.choice([Before, Before, After, Late(calls), Repeated, Contended, Full(calls / 20), Kill, PowerCut])
                .filter(|_| is_struck)
        });
        join_all((0..CALLERS).map(caller)).await;
    });
    let told = |images: usize| {
        replies.borrow().iter().filter(|(before, ..)| *before <= images).map(|(_, who, reply)| (*who, *reply)).collect()
    };
    (world.images().into_iter().enumerate().map(|(at, image)| (image, told(at))).collect(), told(usize::MAX))
}

/// `earlier` are the replies that were given before the image was taken.
fn verify(image: &Image, earlier: &Replies, all: &Replies) {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    image.files.export(folder.path());
    let settings =
        if image.site == Site::Apart { keeping_nothing().catalog(folder.path().join("log")) } else { keeping_nothing() };
    outside_simulation(async {
        let catchment = settings.data_moved().open(folder.path().join("data")).await.unwrap();
        let tickets: Vec<Ticket> = catchment.query("FROM p.ticket ORDER BY n").await.unwrap().to_structs().await.unwrap();
        let (stored, moment) = (BTreeMap::from_iter(tickets.iter().map(|ticket| (ticket.who, ticket.n))), &image.moment);
        let last: Option<Ticket> = catchment.get("p.last", 0).await.unwrap();
        assert!(tickets.iter().map(|ticket| ticket.n).eq(1..=last.map_or(0, |last| last.n)), "{moment}: {tickets:?}");
        assert!(!stored.keys().any(|who| is_bad(*who) || all.get(who) == Some(&None)), "{moment}: {stored:?} after {all:?}");
        for (who, reply) in earlier {
            assert_eq!(stored.get(who).copied(), reply.map(|(n, _)| n), "{moment}: caller {who}");
        }
        catchment.check().await.unwrap();
    });
}

#[test]
fn each_caller_of_a_shared_commit_is_told_what_was_stored() {
    let (mut faults, mut shared) = (0, 0);
    for (site, seed) in [Site::Folder, Site::Bucket, Site::Apart].into_iter().cycle().zip(effort(0..6, 0..300)) {
        println!("seed {seed} in {site:?}");
        let (images, replies) = crowd(site, seed);
        images.iter().for_each(|(image, earlier)| verify(image, earlier, &replies));
        let in_order = Vec::from_iter(BTreeSet::from_iter(replies.values().flatten().copied()));
        assert!(in_order.is_sorted_by_key(|(_, run)| run), "{in_order:?}");
        shared += in_order.windows(2).filter(|pair| pair[0].1 == pair[1].1).count();
        faults += images.len() - 1;
    }
    println!("{faults} faults, and {shared} transactions that shared a commit with the one before");
    assert!(faults > 0 && shared > 0);
}
