//! Three ponds in a row, and a model of them. What the nth run of `p` writes depends on n alone, so any state says which it is.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agg;
use crate::builder::Written;
use crate::catchment::{Catchment, CatchmentBuilder};
use crate::error::Result;
use crate::pond::{Pond, PondCode, Ripple, ToStructs};
use crate::run::Reason;
use crate::write::Rows;

/// Item 0 is written by every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Item {
    pub(super) id: i64,
    pub(super) shelf: i64,
    /// The run that last wrote it.
    pub(super) n: i64,
}

/// Who made the nth run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub(super) n: i64,
    pub(super) who: i64,
}

/// The items that a run writes, and the one that it then deletes.
fn step(n: i64) -> (Vec<Item>, Option<i64>) {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    let ids = if n == 1 { Vec::from_iter(0..12) } else { vec![0, rng.i64(1..6), rng.i64(6..12)] };
    (ids.into_iter().map(|id| Item { id, shelf: rng.i64(0..3), n }).collect(), (n % 3 == 0).then(|| rng.i64(1..12)))
}

/// After n runs.
pub(super) fn items(n: i64) -> Vec<Item> {
    let mut items = BTreeMap::new();
    for (written, deleted) in (1..=n).map(step) {
        items.extend(written.into_iter().map(|item| (item.id, item)));
        items.retain(|id, _| Some(*id) != deleted);
    }
    items.into_values().collect()
}

/// The table `spare` comes and goes.
pub(super) fn has_spare(n: i64) -> bool {
    matches!(n % 4, 1 | 2)
}

pub(super) fn keeping_nothing() -> CatchmentBuilder {
    Catchment::builder().expire_older_than(Duration::ZERO).delete_older_than(Duration::ZERO)
}

/// One run of `p`.
pub(super) async fn write(catchment: &Catchment, who: i64) -> Result<()> {
    let run = |pond: Pond| async move {
        let n = pond.next_id("run")?;
        let (written, deleted) = step(n);
        pond.upsert("item", Rows::from_structs(&written)).pk("id").await?;
        if let Some(id) = deleted {
            pond.delete_from("item", format!("id = {id}")).await?;
        }
        pond.append_table("ticket", Rows::from_structs(&[Ticket { n, who }])).await?;
        if has_spare(n) {
            pond.write_table("spare", Rows::from_structs(&written[..1])).await?;
        } else if has_spare(n - 1) {
            pond.execute("DROP TABLE spare").await?;
        }
        pond.write_object("last", n.to_string().as_bytes()).await.map(drop)
    };
    catchment.transaction("p", run).await
}

/// A run of `p` that uses nothing which [`write`] does. Returns whether it was committed after a run that it had lost to.
pub(super) async fn write_aside(catchment: &Catchment, who: i64) -> Result<bool> {
    let run = |pond: Pond| async move {
        pond.append_table("aside", Rows::from_structs(&[Ticket { n: 0, who }])).await?;
        Ok(pond.run.base.sequence + 1)
    };
    let (meant, report) = catchment.transaction_with_report("p", run).await?;
    Ok(report.run != Some(meant))
}

/// A cursor that has outlived its run would show as `source_replaced`.
fn assert_followed(written: &Written) {
    assert!(matches!(written.report().reason, None | Some(Reason::FirstRun | Reason::HistoryExpired)), "{:?}", written.report());
}

/// One run of `q`. Returns how many runs of `p` it has taken in.
pub(super) async fn refresh(catchment: &Catchment) -> Result<i64> {
    let run = |pond: Pond| async move {
        let (items, tickets) = (pond.trickle("p.item").p(1.0), pond.trickle("p.ticket").p(1.0));
        let metrics = [agg::sum("id").alias("ids"), agg::max("n").alias("n")];
        assert_followed(&items.aggregate("shelf", metrics).merge("shelves").await?);
        assert_followed(&items.join(tickets, "n").select("id, n, who").merge("owners").pk("id").await?);
        Ok(pond.count_table("p.ticket").await? as i64)
    };
    catchment.transaction("q", run).await
}

/// Deploys `r` and runs it.
pub(super) async fn total(catchment: &Catchment) -> Result<crate::Report> {
    let sum = |pond: Pond| async move {
        let metrics = [agg::sum("ids").alias("ids"), agg::max("n").alias("n")];
        let total = pond.trickle("q.shelves").p(1.0).aggregate(Vec::<String>::new(), metrics).merge("total").await;
        total.map(|written| assert_followed(&written))
    };
    catchment.deploy(PondCode::new("r", "1.0.0").with_source("q", "1.0.0").with_ripple(Ripple::new("sum", sum))).await?;
    catchment.run("r").await
}

/// All of `p` in one query, which has to be that of one run. Returns its number.
pub(super) async fn read(catchment: &Catchment) -> Result<i64> {
    const BOTH: &str = "SELECT id, shelf, n FROM p.item UNION ALL SELECT -1, count(*), max(n) FROM p.ticket";
    let mut found: Vec<Item> = catchment.query(BOTH).await?.to_structs().await?;
    found.sort();
    let Item { shelf: tickets, n, .. } = found.remove(0);
    assert_eq!((tickets, found), (n, items(n)));
    Ok(n)
}
