//! What goes to the `metrics` facade.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::lake::Lake;

/// It keeps each counter, and only the names of the rest.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<BTreeMap<Key, Arc<AtomicU64>>>>);

impl Seen {
    fn entry(&self, key: &Key) -> Arc<AtomicU64> {
        self.0.lock().unwrap().entry(key.clone()).or_default().clone()
    }
}

impl Recorder for Seen {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.entry(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.entry(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.entry(key);
        Histogram::noop()
    }
}

/// A recorder is the whole process's, so this runs in a process of its own.
#[tokio::test]
async fn the_manual_lists_just_the_metrics_that_there_are() {
    const CHILD: &str = "MILLPOND_TEST_RECORDS_METRICS";
    if std::env::var_os(CHILD).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("the_manual_lists_just_the_metrics").env(CHILD, "1").output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
    let (seen, lake) = (Seen::default(), Lake::new().await);
    metrics::set_global_recorder(seen.clone()).ok().unwrap();
    lake.script("CREATE TABLE p.t (id INT PRIMARY KEY); CREATE MATERIALIZED VIEW q.v AS FROM p.t").await;
    let (fresh, other) = (lake.catchment.keep_fresh(Duration::ZERO), lake.another().await);
    let write = lake.execute("INSERT INTO p.t VALUES (1), (2)").await.unwrap();
    lake.catchment.wait_for("q.v", &write).await.unwrap();
    lake.execute("INSERT INTO p.t VALUES (1)").await.unwrap_err();
    let is_first = &AtomicU64::new(1);
    let overtaken = lake.catchment.transaction("p", |pond| async move {
        pond.execute("DELETE FROM t WHERE id = 1").await?;
        if is_first.swap(0, Ordering::Relaxed) == 1 {
            std::thread::scope(|scope| {
                let write = || {
                    tokio::runtime::Runtime::new().unwrap().block_on(other.execute("INSERT INTO p.t VALUES (3)").into_future())
                };
                scope.spawn(write).join().unwrap()
            })?;
        }
        Ok(())
    });
    overtaken.await.unwrap();
    for _ in 0..2 {
        assert_eq!(lake.catchment.get("p.t", 3).await.unwrap(), Some((3,)));
    }
    while !seen.0.lock().unwrap().keys().any(|key| key.name() == "millpond_views_failing") {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    drop(fresh);
    let seen = seen.0.lock().unwrap();
    let count = |name: &str, labels: &[&str]| {
        let is_it = |key: &Key| key.name() == name && key.labels().map(|label| label.value()).eq(labels.iter().copied());
        seen.iter().find(|(key, _)| is_it(key)).map(|(_, count)| count.load(Ordering::Relaxed))
    };
    assert_eq!(
        [count("millpond_runs_total", &["p", "published"]), count("millpond_runs_total", &["p", "failed"])],
        [Some(4), Some(1)]
    );
    assert_eq!([count("millpond_rows_added_total", &["p"]), count("millpond_conflicts_total", &["p"])], [Some(3), Some(1)]);
    let listed = include_str!("../../docs/reference/monitoring.md").split('`').filter(|word| word.starts_with("millpond_"));
    // Those of replication need a server.
    let is_local = |name: &&str| !name.starts_with("millpond_replica");
    assert_eq!(BTreeSet::from_iter(listed.filter(is_local)), BTreeSet::from_iter(seen.keys().map(Key::name).filter(is_local)));
}
