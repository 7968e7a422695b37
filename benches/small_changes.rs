//! How long a view of TPC-H takes to refresh after ten scattered line items and two orders change, commit included.
//!
//! `MILLPOND_BENCH_SCALE=1 cargo bench --bench small_changes`; the default scale is 0.1.

mod data;

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use millpond::prelude::*;
use millpond::{Merge, Strategy};

type View = fn(&Pond) -> Merge;

/// Rounds that fill the caches, before any is timed.
const WARM_UP_ROUNDS: u64 = 5;

fn lines_with_orders(pond: &Pond) -> Trickle {
    let joined = pond.trickle("tpch.lineitem").join(pond.trickle("tpch.orders"), ("l_orderkey", "o_orderkey"));
    joined.mutate([("net", "l_extendedprice * (1 - l_discount)")])
}

fn revenue(pond: &Pond) -> Merge {
    lines_with_orders(pond)
        .join(pond.trickle("tpch.customer"), ("o_custkey", "c_custkey"))
        .aggregate(["c_nationkey", "o_orderdate"], [agg::sum("net"), agg::count(), agg::max("net")])
        .merge("revenue")
}

fn enrich(pond: &Pond) -> Merge {
    lines_with_orders(pond)
        .join(pond.trickle("tpch.part"), ("l_partkey", "p_partkey"))
        .select("l_orderkey, l_linenumber, o_custkey, o_orderdate, p_brand, p_retailprice, net")
        .merge("enrich")
}

fn spend(pond: &Pond) -> Merge {
    pond.trickle("tpch.customer")
        .left_join(pond.trickle("tpch.orders"), ("c_custkey", "o_custkey"))
        .aggregate(["c_custkey", "c_nationkey"], [agg::count(), agg::sum("o_totalprice")])
        .merge("spend")
}

/// Raises the prices in some orders, which are spread over the table and differ from round to round.
async fn edit(pond: Pond, round: u64) -> Result<()> {
    let orders = pond.count_table("orders").await?;
    // TPC-H uses the first eight of every 32 order keys.
    let key = |pick: u64| (round * 10 + pick) * 104_729 % (orders / 8) * 32 + 1;
    let keys = |picks: u64| (0..picks).map(|pick| key(pick).to_string()).collect::<Vec<_>>().join(", ");
    let lines =
        "SELECT * REPLACE (l_extendedprice + 1 AS l_extendedprice) FROM lineitem WHERE l_linenumber = 1 AND l_orderkey IN";
    let orders = "SELECT * REPLACE (o_totalprice + 1 AS o_totalprice) FROM orders WHERE o_orderkey IN";
    pond.upsert("lineitem", pond.sql(&format!("{lines} ({})", keys(10))).await?).await?;
    pond.upsert("orders", pond.sql(&format!("{orders} ({})", keys(2))).await?).await?;
    Ok(())
}

struct Workload {
    catchment: Catchment,
    view: View,
    round: u64,
    _folder: tempfile::TempDir,
}

impl Workload {
    async fn warm(view: View, base: &data::Base) -> Result<Self> {
        let folder = base.copy().await?;
        let mut workload = Self { catchment: Catchment::open(folder.path()).await?, view, round: 0, _folder: folder };
        workload.refresh().await?;
        workload.time(WARM_UP_ROUNDS).await?;
        Ok(workload)
    }

    async fn refresh(&self) -> Result<Option<Strategy>> {
        self.catchment.transaction("views", |pond| async move { Ok((self.view)(&pond).await?.report().strategy) }).await
    }

    /// The time of the refreshes, without that of the edits before them.
    async fn time(&mut self, rounds: u64) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for _ in 0..rounds {
            self.round += 1;
            self.catchment.transaction("tpch", |pond| edit(pond, self.round)).await?;
            let started = Instant::now();
            assert_eq!(self.refresh().await?, Some(Strategy::Incremental));
            total += started.elapsed();
        }
        Ok(total)
    }
}

fn main() -> anyhow::Result<()> {
    let base = data::Base::new(&data::ALL[..4])?;
    let (runtime, mut criterion) = (tokio::runtime::Runtime::new()?, Criterion::default().configure_from_args());
    let mut group = criterion.benchmark_group("ten_rows");
    // Each round leaves files behind, so a long measurement would be one of a long history.
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    for (name, view) in [("revenue", revenue as View), ("enrich", enrich), ("spend", spend)] {
        let mut workload = None;
        group.bench_function(name, |bencher| {
            let workload =
                workload.get_or_insert_with(|| runtime.block_on(Workload::warm(view, &base)).expect("the load failed"));
            bencher.iter_custom(|rounds| runtime.block_on(workload.time(rounds)).expect("a round failed"));
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
