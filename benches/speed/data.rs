//! TPC-H's tables, generated in memory.

use std::path::Path;

use millpond::arrow::array::{RecordBatch, RecordBatchReader};
use millpond::prelude::*;
use tempfile::TempDir;
use tokio::sync::OnceCell;
use tpchgen::generators::*;
use tpchgen_arrow::*;

pub(crate) const TABLES: [&str; 8] = ["lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation", "region"];

/// The tables in the pond `tpch`, which are loaded once however many benchmarks change them.
pub(crate) struct Base {
    pub(crate) scale: f64,
    loaded: OnceCell<TempDir>,
}

impl Base {
    pub(crate) fn new(scale: f64) -> Self {
        Self { scale, loaded: OnceCell::new() }
    }

    /// A catchment's folder, for one benchmark alone.
    pub(crate) async fn copy(&self) -> Result<TempDir> {
        let loading = || async {
            let folder = tempfile::tempdir()?;
            Catchment::open(folder.path()).await?.transaction("tpch", |pond| load(pond, self.scale)).await?;
            Result::<_>::Ok(folder)
        };
        let copy = tempfile::tempdir()?;
        link_all(self.loaded.get_or_try_init(loading).await?.path(), copy.path())?;
        Ok(copy)
    }
}

/// No stored file ever changes, so a link is as good as a copy.
fn link_all(from: &Path, to: &Path) -> std::io::Result<()> {
    if from.is_file() {
        return std::fs::hard_link(from, to);
    }
    std::fs::create_dir_all(to)?;
    from.read_dir()?.try_for_each(|entry| entry.and_then(|entry| link_all(&entry.path(), &to.join(entry.file_name()))))
}

async fn load(pond: Pond, scale: f64) -> Result<()> {
    for name in TABLES {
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
