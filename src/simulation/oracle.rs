//! What has to hold of a catchment after any fault.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use delta_kernel::Snapshot;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use deltalake::{DeltaTableBuilder, ensure_table_uri};
use serde::{Deserialize, Serialize};

use super::workload::{self, has_spare, items, keeping_nothing};
use super::world::{Image, Site};
use crate::catchment::Catchment;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    /// By whom.
    Written(i64),
    /// With whether it was committed after a run that it had lost to.
    WrittenAside(i64, bool),
    /// With an error that leaves no doubt.
    Refused(i64),
    /// Up to which run of `p`.
    Refreshed(i64),
    Totalled(i64),
}

/// What callers have been told.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    pub(super) written: BTreeSet<i64>,
    pub(super) refused: BTreeSet<i64>,
    pub(super) refreshed: i64,
    pub(super) totalled: i64,
    pub(super) aside: BTreeSet<i64>,
    pub(super) moved: usize,
    /// What had been promised when the last backup began that has returned.
    pub(super) backed_up: Option<Box<Self>>,
    /// Whether another has begun since.
    pub(super) is_backing_up: bool,
}

impl Ledger {
    pub(super) fn enter(&mut self, event: Option<Event>) {
        match event {
            Some(Event::Written(who)) => drop(self.written.insert(who)),
            Some(Event::WrittenAside(who, is_moved)) => {
                self.aside.insert(who);
                self.moved += usize::from(is_moved);
            }
            Some(Event::Refused(who)) => drop(self.refused.insert(who)),
            Some(Event::Refreshed(n)) => self.refreshed = self.refreshed.max(n),
            Some(Event::Totalled(n)) => self.totalled = self.totalled.max(n),
            None => {}
        }
    }
}

pub(super) fn outside_simulation<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap().block_on(work)
}

impl Image {
    /// Opens it from a real folder, and goes on from it.
    pub(super) fn verify(&self) {
        println!("after {} in {:?}", self.moment, self.site);
        // In memory where that can be, since nothing here has to be synced.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        self.files.export(folder.path());
        let is_paired = self.files.read("data/_pairing.json").is_ok();
        outside_simulation(async {
            let settings = if is_paired { keeping_nothing().catalog(folder.path().join("log")) } else { keeping_nothing() };
            assert!(is_paired == (self.site == Site::Apart) || self.ledger.written.is_empty());
            let catchment = settings.data_moved().open(folder.path().join("data")).await.unwrap();
            self.verify_backup(&catchment, &folder.path().join("backup")).await;
            let runs = verify(&catchment, &self.ledger).await;
            catchment.check().await.unwrap();
            workload::write(&catchment, -1).await.unwrap();
            assert_eq!(workload::refresh(&catchment).await.unwrap(), runs + 1);
            workload::total(&catchment).await.unwrap();
            catchment.checkpoint().await.unwrap();
            assert_eq!(
                verify(&catchment, &Ledger { refreshed: runs + 1, totalled: runs + 1, ..Ledger::default() }).await,
                runs + 1
            );
            catchment.check().await.unwrap();
        });
    }

    /// One that was cut off can be queried, and the next completes it.
    async fn verify_backup(&self, catchment: &Catchment, folder: &Path) {
        let nothing = Box::default();
        let promised = self.ledger.backed_up.as_ref().unwrap_or(&nothing);
        if self.ledger.is_backing_up {
            if !promised.written.is_empty() {
                let runs = workload::read(&Catchment::open(folder).await.unwrap()).await.unwrap();
                assert!(runs as usize >= promised.written.len());
            }
            catchment.backup(folder).await.unwrap();
        } else if self.ledger.backed_up.is_none() {
            return;
        }
        let copy = Catchment::open(folder).await.unwrap();
        assert_eq!(copy.check().await.unwrap().left_out, [""; 0]);
        verify(&copy, promised).await;
    }
}

/// Returns how many runs `p` has had.
pub(super) async fn verify(catchment: &Catchment, ledger: &Ledger) -> i64 {
    let mut tables = BTreeMap::new();
    for info in catchment.tables().await.unwrap() {
        let name = format!("{}.{}", info.pond, info.table);
        let rows = numbers(&catchment.query(&format!("FROM {name}")).await.unwrap().collect().await.unwrap());
        assert_eq!(as_delta(info.location.as_ref()).await, rows, "{name} in Delta's reader");
        tables.insert(name, rows);
    }
    let mut take = |name: &str| tables.remove(name).unwrap_or_default();
    let (tickets, found) = (take("p.ticket"), take("p.item"));
    let (runs, authors) = (tickets.len() as i64, BTreeSet::from_iter(tickets.iter().map(|ticket| ticket[1])));
    assert!(tickets.iter().map(|ticket| ticket[0]).eq(1..=runs) && authors.len() == tickets.len(), "{tickets:?}");
    assert!(ledger.written.is_subset(&authors) && ledger.refused.is_disjoint(&authors), "{tickets:?} after {ledger:?}");
    let aside = Vec::from_iter(take("p.aside").iter().map(|ticket| ticket[1]));
    let others = BTreeSet::from_iter(aside.iter().copied());
    assert!(others.len() == aside.len() && ledger.aside.is_subset(&others) && ledger.refused.is_disjoint(&others), "{aside:?}");
    let expected = Vec::from_iter(items(runs).iter().map(|item| vec![item.id, item.shelf, item.n]));
    assert_eq!(take("p.spare"), Vec::from_iter(expected.first().filter(|_| has_spare(runs)).cloned()));
    assert_eq!(found, expected);
    assert_eq!(catchment.read_object("p.last").await.ok(), (runs > 0).then(|| runs.to_string().into_bytes()));

    let (owners, shelves, total) = (take("q.owners"), take("q.shelves"), take("r.total"));
    let (seen, summed) = (owners.first().map_or(0, |first| first[1]), total.first().map_or(0, |only| only[1]));
    assert!(
        (ledger.refreshed..=runs).contains(&seen) && (ledger.totalled..=seen).contains(&summed),
        "{seen} {summed} {ledger:?}"
    );
    assert_eq!(owners, Vec::from_iter(items(seen).iter().map(|item| vec![item.id, item.n, tickets[item.n as usize - 1][1]])));
    let shelf = |shelf| {
        let on_it = || items(seen).into_iter().filter(move |item| item.shelf == shelf);
        Some(vec![shelf, on_it().map(|item| item.id).sum(), on_it().map(|item| item.n).max()?])
    };
    assert_eq!(shelves, Vec::from_iter((0..3).filter_map(shelf)));
    assert_eq!(total, Vec::from_iter((summed > 0).then(|| vec![items(summed).iter().map(|item| item.id).sum(), summed])));
    assert!(tables.is_empty(), "{tables:?}");
    runs
}

/// The integer columns, in sorted rows.
fn numbers(batches: &[RecordBatch]) -> Vec<Vec<i64>> {
    let row = |batch: &RecordBatch, row| {
        batch.columns().iter().filter_map(|column| array_value_to_string(column, row).unwrap().parse().ok()).collect()
    };
    let mut rows = Vec::from_iter(batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at))));
    rows.sort();
    rows
}

/// As delta-rs loads a table, and its kernel reads it.
pub(super) async fn as_delta(folder: &Path) -> Vec<Vec<i64>> {
    let url = ensure_table_uri(folder.to_str().unwrap()).unwrap();
    let engine = DeltaTableBuilder::from_url(url.clone()).unwrap().load().await.unwrap().log_store().engine(None);
    let read = move || {
        let scan = Snapshot::builder_for(url).build(&*engine).unwrap().scan_builder().build().unwrap();
        let batches =
            scan.execute(engine).unwrap().map(|data| ArrowEngineData::try_from_engine_data(data.unwrap()).unwrap().into());
        numbers(&Vec::from_iter(batches))
    };
    tokio::task::spawn_blocking(read).await.unwrap()
}
