//! The benchmarks, as one binary, since each binary links DataFusion anew. `docs/reference/performance.md` has their figures.
//!
//! `MILLPOND_BENCH_SCALE=1 cargo bench -- tpch` runs one of `auction`, `changes`, `crossover`, `database`, `history` and `tpch`.
//! The default scale is 0.1.

mod auction;
mod changes;
mod chart;
mod crossover;
mod data;
mod database;
mod history;
mod rounds;
mod tpch;
mod views;

use criterion::Criterion;
use tokio::runtime::Runtime;

/// As the binary has it.
#[cfg(all(unix, feature = "cli"))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> anyhow::Result<()> {
    let (runtime, mut criterion) = (Runtime::new()?, Criterion::default().configure_from_args());
    let base = data::Base::new(std::env::var("MILLPOND_BENCH_SCALE").map_or(Ok(0.1), |text| text.parse())?);
    auction::measure(&mut criterion, &runtime);
    changes::measure(&mut criterion, &runtime, &base)?;
    crossover::measure(&mut criterion, &runtime, &base)?;
    database::measure(&mut criterion, &runtime);
    history::measure(&mut criterion, &runtime, &base);
    tpch::measure(&mut criterion, &runtime, &base);
    Ok(())
}
