//! A stream of auctions and bids, stored and followed in batches. Each batch is one synced run: its events, and then the views.

use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::Criterion;
use millpond::arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use millpond::prelude::*;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::rounds::{Rounds, print_table};

const VIEWS: [(&str, &str); 5] = [
    (
        "tumbling",
        "SELECT time_bucket(INTERVAL '10 seconds', at) AS start, item, count(*) AS bids, max(price) AS best FROM bid GROUP BY ALL",
    ),
    (
        "sliding",
        "SELECT time_bucket(INTERVAL '2 seconds', at) - to_seconds(back) AS start, item, count(*) AS bids
        FROM bid, unnest([0, 2, 4, 6, 8]) AS steps(back) GROUP BY ALL",
    ),
    (
        "sessions",
        "WITH gaps AS (SELECT id, bidder, at, at - lag(at) OVER (PARTITION BY bidder ORDER BY at) > INTERVAL '10 seconds' AS is_new FROM bid),
        numbered AS (SELECT bidder, at, count(*) FILTER (WHERE is_new) OVER (PARTITION BY bidder ORDER BY at) AS session FROM gaps)
        SELECT bidder, session, min(at) AS first, max(at) AS last, count(*) AS bids FROM numbered GROUP BY ALL",
    ),
    ("top_bids", "SELECT id, item, bidder, price FROM bid QUALIFY row_number() OVER (PARTITION BY item ORDER BY price DESC) <= 3"),
    (
        "winners",
        "SELECT item.id, seller, max(price) AS price, arg_max(bidder, price) AS winner
        FROM item JOIN bid ON bid.item = item.id AND at BETWEEN opens AND closes WHERE price >= reserve GROUP BY ALL",
    ),
];

/// Stored, with the views built over them, before anything is timed.
const FIRST_EVENTS: i64 = 1_000_000;
/// The stream's own clock runs at 10,000 events a second.
const MICROS_PER_EVENT: i64 = 100;
/// One event in this many opens an item, and the rest are bids.
const EVENTS_PER_ITEM: i64 = 20;
/// A new bidder comes after this many events.
const EVENTS_PER_BIDDER: i64 = 50;

struct Auctions {
    rng: fastrand::Rng,
    next: i64,
}

fn table(columns: &[(&str, bool)], rows: &[Vec<i64>]) -> RecordBatch {
    let column = |(at, &(name, is_time)): (usize, &(&str, bool))| {
        let values = rows.iter().map(|row| row[at]);
        let values: ArrayRef = match is_time {
            true => Arc::new(TimestampMicrosecondArray::from_iter_values(values)),
            false => Arc::new(Int64Array::from_iter_values(values)),
        };
        (name.to_owned(), values)
    };
    RecordBatch::try_from_iter(columns.iter().enumerate().map(column)).expect("the columns are equally long")
}

impl Auctions {
    /// The items and the bids of the next events. Bids go to the latest 500 items from the latest 5,000 bidders, favouring the
    /// newest of each, and one in a hundred comes up to a second late.
    fn events(&mut self, count: i64) -> [RecordBatch; 2] {
        let (mut items, mut bids, rng) = (Vec::new(), Vec::new(), &mut self.rng);
        for event in self.next..self.next + count {
            let (now, item, bidder) = (event * MICROS_PER_EVENT, event / EVENTS_PER_ITEM, event / EVENTS_PER_BIDDER);
            let mut recent = |latest: i64, among: f64| (latest - (rng.f64().powi(2) * among) as i64).max(0);
            let (chosen, person) = (recent(item, 500.0), recent(bidder, 5000.0));
            if event % EVENTS_PER_ITEM == 0 {
                items.push(vec![item, person, rng.i64(0..5000), now, now + rng.i64(200_000..2_000_000)]);
            } else {
                let late = if rng.u8(..100) == 0 { rng.i64(0..1_000_000) } else { 0 };
                bids.push(vec![event, chosen, person, rng.i64(1..10_000), now - late]);
            }
        }
        self.next += count;
        [
            table(&[("id", false), ("seller", false), ("reserve", false), ("opens", true), ("closes", true)], &items),
            table(&[("id", false), ("item", false), ("bidder", false), ("price", false), ("at", true)], &bids),
        ]
    }
}

struct House {
    auctions: Auctions,
    catchment: Catchment,
    views: &'static [(&'static str, &'static str)],
    _folder: TempDir,
}

impl House {
    async fn open(views: &'static [(&'static str, &'static str)]) -> Result<Self> {
        let (folder, auctions) = (tempfile::tempdir()?, Auctions { rng: fastrand::Rng::with_seed(1), next: 0 });
        let mut house = Self { auctions, catchment: Catchment::open(folder.path()).await?, views, _folder: folder };
        house.take(FIRST_EVENTS).await?;
        house.catchment.settled().await;
        Ok(house)
    }

    async fn take(&mut self, count: i64) -> Result<Duration> {
        let ([items, bids], views, started) = (self.auctions.events(count), self.views, Instant::now());
        let run = self.catchment.transaction("house", |pond| async move {
            futures::try_join!(
                pond.upsert("item", items).pk("id").into_future(),
                pond.upsert("bid", bids).pk("id").into_future()
            )?;
            futures::future::try_join_all(
                views.iter().map(|(name, query)| pond.trickle_sql(*query).merge(*name).strict().into_future()),
            )
            .await
        });
        run.await.map(|_| started.elapsed())
    }
}

pub(crate) fn measure(criterion: &mut Criterion, runtime: &Runtime) {
    let each = VIEWS.iter().map(|view| (view.0, std::slice::from_ref(view)));
    let mut rows = Vec::from_iter(each.chain([("all", &VIEWS[..])]).map(|(name, views)| (name, views, Vec::new())));
    for (batch, samples) in [(1_000, 200), (100_000, 20)] {
        let mut rounds = Rounds::new(criterion, &format!("auction/{batch}"), samples);
        for (name, views, rates) in &mut rows {
            let mut house = None;
            let time = rounds.time((*name).to_owned(), || {
                runtime.block_on(async {
                    match &mut house {
                        Some(house) => house,
                        None => house.insert(House::open(views).await?),
                    }
                    .take(batch)
                    .await
                })
            });
            rates.push(time.map_or_else(String::new, |ms| format!("{:.0}", batch as f64 / ms * 1000.0)));
        }
    }
    rows.retain(|(.., rates)| rates.iter().any(|rate| !rate.is_empty()));
    let rows = Vec::from_iter(rows.iter().map(|(name, _, rates)| format!("`{name}` | {}", rates.join(" | "))));
    print_table(&["View", "Events a second, batches of 1,000", "Batches of 100,000"], &rows);
}
