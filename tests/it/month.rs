//! A month of runs under the default settings, by a clock that is handed in.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use futures::StreamExt;
use millpond::object_store::ObjectStore;
use millpond::object_store::memory::InMemory;
use millpond::prelude::*;
use millpond::{PondCode, Ripple, Strategy};

#[derive(serde::Serialize, serde::Deserialize)]
struct Row {
    id: i64,
    n: i64,
}

/// There is a run of each pond every hour, or with `MILLPOND_LONG` every minute.
#[tokio::test(flavor = "multi_thread")]
async fn thirty_days_end_with_no_more_files_than_ten() -> Result<()> {
    let every = if std::env::var_os("MILLPOND_LONG").is_some() { 1 } else { 60 };
    let (store, minutes) = (Arc::new(InMemory::new()), Arc::new(AtomicI64::new(0)));
    let clock = minutes.clone();
    let clock = move || millpond::chrono::DateTime::from_timestamp(60 * clock.load(SeqCst), 0).unwrap();
    let lake = Catchment::builder().clock(clock).open_store(store.clone(), "memory://lake").await?;
    lake.execute("CREATE TABLE s.t (PRIMARY KEY (id)) AS SELECT value AS id, 0 AS n FROM range(1000)").await?;
    let total = |pond: Pond| async move { pond.trickle_sql("SELECT sum(n) AS n FROM s.t").merge("total").await.map(drop) };
    lake.deploy(PondCode::new("m", "1.0.0").with_source("s", "1.0.0").with_ripple(Ripple::new("total", total))).await?;
    lake.run("m").await?;

    let (mut files, mut values) = (Vec::new(), [0; 1000]);
    for minute in (every..=30 * 1440).step_by(every as usize) {
        minutes.store(minute, SeqCst);
        let id = minute / every * 7 % 1000;
        values[id as usize] = minute;
        lake.transaction("s", |pond| pond.upsert("t", Rows::from_structs(&[Row { id, n: minute }])).into_future()).await?;
        assert_eq!(lake.run("m").await?.writes[0].strategy, Some(Strategy::Incremental));
        if minute % 1440 == 0 {
            files.push(store.list(None).count().await);
        }
    }
    println!("files at the end of each day: {files:?}");
    assert!(files[10..].iter().all(|count| count * 10 <= files[9] * 11) && files[6] * 2 > files[9], "{files:?}");
    assert_eq!(lake.query("FROM m.total").await?.to_structs::<(i64,)>().await?, [(values.iter().sum(),)]);
    let six_days_ago = lake.history("s", 6 * 1440 / every as usize).await?.pop().unwrap().run.unwrap();
    assert_eq!(lake.query("FROM s.t").as_of("s", six_days_ago).await?.count().await?, 1000);
    assert_eq!(lake.check().recompute().await?.repaired, [""; 0]);
    Ok(())
}
