//! Four views of TPC-H, and scattered updates to what they read.

use std::path::Path;
use std::time::{Duration, Instant};

use millpond::arrow::array::RecordBatch;
use millpond::arrow::compute::concat_batches;
use millpond::datafusion::prelude::{SessionContext, col, lit};
use millpond::prelude::*;
use millpond::{Merge, Strategy};
use tempfile::TempDir;

use crate::data::Base;

/// Rounds that fill the caches, before any is timed.
const WARM_UP_ROUNDS: usize = 5;
/// How many line items, and a quarter as many orders, take turns to be updated.
const POOL: usize = 2_000_000;

type Source<'a> = &'a dyn Fn(&str) -> Trickle;

pub(crate) struct View {
    pub(crate) name: &'static str,
    /// Is given the way to start a chain from a table.
    pub(crate) trickle: fn(Source) -> Merge,
    /// The same rows.
    sql: &'static str,
}

fn lines_with_orders(source: Source) -> Trickle {
    let joined = source("tpch.lineitem").join(source("tpch.orders"), ("l_orderkey", "o_orderkey"));
    joined.mutate([("net", "l_extendedprice * (1 - l_discount)")])
}

pub(crate) const VIEWS: [View; 4] = [
    View {
        name: "revenue",
        trickle: |source| {
            lines_with_orders(source)
                .join(source("tpch.customer"), ("o_custkey", "c_custkey"))
                .aggregate(["c_nationkey", "o_orderdate"], [agg::sum("net"), agg::count(), agg::max("net")])
                .merge("revenue")
        },
        sql: "SELECT c_nationkey, o_orderdate, sum(net), count(*), max(net)
              FROM (SELECT l_orderkey, l_extendedprice * (1 - l_discount) AS net FROM tpch.lineitem)
              JOIN tpch.orders ON l_orderkey = o_orderkey JOIN tpch.customer ON o_custkey = c_custkey GROUP BY 1, 2",
    },
    View {
        name: "enrich",
        trickle: |source| {
            lines_with_orders(source)
                .join(source("tpch.part"), ("l_partkey", "p_partkey"))
                .select("l_orderkey, l_linenumber, o_custkey, o_orderdate, p_brand, p_retailprice, net")
                .merge("enrich")
        },
        sql: "SELECT l_orderkey, l_linenumber, o_custkey, o_orderdate, p_brand, p_retailprice, l_extendedprice * (1 - l_discount)
              FROM tpch.lineitem JOIN tpch.orders ON l_orderkey = o_orderkey JOIN tpch.part ON l_partkey = p_partkey",
    },
    View {
        name: "spend",
        trickle: |source| {
            source("tpch.customer")
                .left_join(source("tpch.orders"), ("c_custkey", "o_custkey"))
                .aggregate(["c_custkey", "c_nationkey"], [agg::count(), agg::sum("o_totalprice")])
                .merge("spend")
        },
        sql: "SELECT c_custkey, c_nationkey, count(*), sum(o_totalprice)
              FROM tpch.customer LEFT JOIN tpch.orders ON c_custkey = o_custkey GROUP BY 1, 2",
    },
    View {
        name: "running",
        trickle: |source| {
            let prices = source("tpch.orders").select("o_orderkey, o_custkey, CAST(o_totalprice AS DOUBLE) AS price");
            prices.along("o_orderkey").accumulate("o_custkey", [acc::sum("price"), acc::prev("price")]).merge("running")
        },
        sql: "SELECT o_orderkey, o_custkey, price, sum(price) OVER w, lag(price) OVER w
              FROM (SELECT o_orderkey, o_custkey, CAST(o_totalprice AS DOUBLE) AS price FROM tpch.orders)
              WINDOW w AS (PARTITION BY o_custkey ORDER BY o_orderkey)",
    },
];

/// One view in a catchment of its own, which is made when it is first needed.
pub(crate) struct Workload<'a> {
    base: &'a Base,
    view: &'a View,
    lake: Option<Lake>,
    /// Those after the warm-up.
    pub(crate) rounds: usize,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(base: &'a Base, view: &'a View) -> Self {
        Self { base, view, lake: None, rounds: 0 }
    }

    async fn lake(&mut self) -> Result<&mut Lake> {
        let lake = match self.lake.take() {
            Some(lake) => lake,
            None => Lake::warm(self.base.copy().await?, self.view).await?,
        };
        Ok(self.lake.insert(lake))
    }

    pub(crate) async fn folder(&mut self) -> Result<&Path> {
        Ok(self.lake().await?.folder.path())
    }

    /// Updates this many line items and a quarter as many orders, and times the refresh after that.
    pub(crate) async fn round(&mut self, lines: usize) -> Result<Duration> {
        let view = self.view;
        self.rounds += 1;
        self.lake().await?.round(view, lines).await
    }

    /// The time that DataFusion takes to write the view's rows to a Parquet file.
    pub(crate) async fn recompute(&mut self) -> Result<Duration> {
        let (sql, lake) = (self.view.sql, self.lake().await?);
        let (file, started) = (lake.folder.path().join("recomputed.parquet").display().to_string(), Instant::now());
        lake.catchment.query(sql).await?.write_parquet(&file, Default::default(), None).await?;
        Ok(started.elapsed())
    }
}

struct Lake {
    catchment: Catchment,
    folder: TempDir,
    lines: Pool,
    orders: Pool,
}

impl Lake {
    async fn warm(folder: TempDir, view: &View) -> Result<Self> {
        let catchment = Catchment::open(folder.path()).await?;
        let lines = Pool::new(&catchment, "lineitem", "l_orderkey * 7 + l_linenumber", POOL).await?;
        let orders = Pool::new(&catchment, "orders", "o_orderkey", POOL / 4).await?;
        let mut lake = Self { catchment, folder, lines, orders };
        lake.refresh(view).await?;
        for _ in 0..WARM_UP_ROUNDS {
            lake.round(view, 100).await?;
        }
        Ok(lake)
    }

    async fn refresh(&self, view: &View) -> Result<Option<Strategy>> {
        let refresh = |pond: Pond| (view.trickle)(&|table| pond.trickle(table)).into_future();
        Ok(self.catchment.transaction("views", refresh).await?.report().strategy)
    }

    async fn round(&mut self, view: &View, lines: usize) -> Result<Duration> {
        let is_small = lines <= 1_000;
        let (orders, lines) = (self.orders.next(lines / 4, "o_totalprice")?, self.lines.next(lines, "l_extendedprice")?);
        let edit = |pond: Pond| async move {
            pond.upsert("lineitem", lines).await?;
            pond.upsert("orders", orders).await
        };
        self.catchment.transaction("tpch", edit).await?;
        let started = Instant::now();
        let (strategy, elapsed) = (self.refresh(view).await?, started.elapsed());
        assert!(
            strategy == Some(Strategy::Incremental) || !is_small && strategy == Some(Strategy::Comprehensive),
            "{strategy:?}"
        );
        Ok(elapsed)
    }
}

/// Rows from all over a table, in no order.
struct Pool {
    rows: RecordBatch,
    taken: usize,
    session: SessionContext,
}

impl Pool {
    async fn new(catchment: &Catchment, table: &str, number: &str, len: usize) -> Result<Self> {
        let rows =
            catchment.query(&format!("FROM tpch.{table} ORDER BY ({number}) * 2654435761 % 4294967296 LIMIT {len}")).await?;
        let schema = rows.schema().inner().clone();
        Ok(Self { rows: concat_batches(&schema, &rows.collect().await?)?, taken: 0, session: SessionContext::new() })
    }

    /// The next rows, with a price that they have not had before.
    fn next(&mut self, len: usize, price: &str) -> Result<millpond::datafusion::dataframe::DataFrame> {
        let (all, len) = (self.rows.num_rows(), len.min(self.rows.num_rows()));
        let start = (self.taken % all).min(all - len);
        self.taken += len;
        let rows = self.session.read_batch(self.rows.slice(start, len))?;
        Ok(rows.with_column(price, col(price) + lit(self.taken as i32))?)
    }
}
