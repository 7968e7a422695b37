//! TPC-H's tables, generated in memory.

use millpond::arrow::array::{RecordBatch, RecordBatchReader};
use millpond::prelude::*;
use tpchgen::generators::*;
use tpchgen_arrow::*;

/// As the binary has it.
#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The first four are those of the small changes.
pub(crate) const ALL: [&str; 8] = ["lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation", "region"];

pub(crate) fn scale() -> anyhow::Result<f64> {
    Ok(std::env::var("MILLPOND_BENCH_SCALE").map_or(Ok(0.1), |text| text.parse())?)
}

pub(crate) async fn load(pond: Pond, scale: f64, tables: &[&str]) -> Result<()> {
    for &name in tables {
        let (rows, key): (Box<dyn RecordBatchReader + Send>, &[&str]) = match name {
            "lineitem" => (Box::new(LineItemArrow::new(LineItemGenerator::new(scale, 1, 1))), &["l_orderkey", "l_linenumber"]),
            "orders" => (Box::new(OrderArrow::new(OrderGenerator::new(scale, 1, 1))), &["o_orderkey"]),
            "customer" => (Box::new(CustomerArrow::new(CustomerGenerator::new(scale, 1, 1))), &["c_custkey"]),
            "part" => (Box::new(PartArrow::new(PartGenerator::new(scale, 1, 1))), &["p_partkey"]),
            "partsupp" => (Box::new(PartSuppArrow::new(PartSuppGenerator::new(scale, 1, 1))), &["ps_partkey", "ps_suppkey"]),
            "supplier" => (Box::new(SupplierArrow::new(SupplierGenerator::new(scale, 1, 1))), &["s_suppkey"]),
            "nation" => (Box::new(NationArrow::new(NationGenerator::new(scale, 1, 1))), &["n_nationkey"]),
            _ => (Box::new(RegionArrow::new(RegionGenerator::new(scale, 1, 1))), &["r_regionkey"]),
        };
        pond.merge_table(name, rows.collect::<Result<Vec<RecordBatch>, _>>()?).pk(key).await?;
    }
    Ok(())
}
