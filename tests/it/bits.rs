//! Flipped bits. Whatever reads one is right, or else `corrupt`.

use std::sync::Arc;

use futures::TryStreamExt;
use millpond::ErrorKind::Corrupt;
use millpond::object_store::memory::InMemory;
use millpond::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use millpond::prelude::*;
use millpond::{PondCode, Strategy};

use crate::cast::{pond, ripple};
use crate::damage::copy;
use crate::lake::{Lake, refused, show};
use crate::meter::Metered;

/// Its file is large enough to be verified in blocks.
const LARGE: &str = "SELECT value AS id, value % 4 AS k, value * 7 AS n, md5(value::TEXT) AS text FROM range(6000)";

fn marts() -> PondCode {
    pond("m 1.0.0", &["s 1.0.0"]).with_ripple(ripple("sums", |pond| async move {
        let sql = "SELECT name, sum(n % 1000) AS n FROM s.large JOIN s.small USING (k) WHERE id % 2000 < 3 GROUP BY 1";
        pond.trickle_sql(sql).p(1.0).merge("sums").await.map(drop)
    }))
}

async fn open(store: Arc<InMemory>) -> Result<Catchment> {
    Catchment::builder().open_store(store, "memory://lake").await
}

async fn rows(lake: &Catchment, sql: &str) -> Result<Vec<String>> {
    Ok(show(&lake.query(sql).await?.collect().await?))
}

/// A scan, a lookup, the history, an object, a refresh and a compaction, each as a new process would do it.
async fn outcomes(store: Arc<InMemory>) -> Vec<Result<Vec<String>>> {
    let lake = open(store).await.unwrap();
    let refresh = async {
        lake.deploy(marts()).await?;
        assert_eq!(lake.run("m").await?.writes[0].strategy, Some(Strategy::Incremental));
        rows(&lake, "FROM m.sums").await
    };
    let compact = async {
        for _ in 0..2 {
            lake.execute("INSERT INTO s.small SELECT max(k) + 1, 'more' FROM s.small").await?;
        }
        rows(&lake, "FROM s.small").await
    };
    vec![
        rows(&lake, "SELECT sum(id), sum(k), sum(n), max(text) FROM s.large").await,
        rows(&lake, "FROM s.small__changelog").await.map(|rows| Vec::from_iter(rows.iter().map(|row| row[..6].to_owned()))),
        lake.read_object("s.note").await.map(|bytes| vec![format!("{bytes:?}")]),
        refresh.await,
        compact.await,
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_flipped_bits_give_no_wrong_row() -> Result<()> {
    let store = Arc::new(InMemory::new());
    let lake = open(store.clone()).await?;
    lake.execute(&format!("CREATE TABLE s.large (PRIMARY KEY (id)) AS {LARGE}")).await?;
    lake.execute("CREATE TABLE s.small (PRIMARY KEY (k)) AS SELECT value AS k, 'name ' || value AS name FROM range(4)").await?;
    lake.transaction("s", |pond| async move { pond.write_object("note", b"hello").await }).await?;
    lake.checkpoint().await?;
    lake.deploy(marts()).await?;
    lake.run("m").await?;
    for k in 4..9 {
        lake.execute(&format!("INSERT INTO s.small VALUES ({k}, 'other')")).await?;
    }
    lake.execute("UPDATE s.large SET n = 7 WHERE id IN (1, 4001)").await?;
    lake.execute("UPDATE s.small SET name = 'renamed' WHERE k = 2").await?;

    let right = outcomes(Arc::new(store.fork())).await.into_iter().collect::<Result<Vec<_>>>()?;
    let mut files: Vec<ObjectMeta> = store.list(None).try_collect().await?;
    files.retain(|file| file.size > 0);
    files.sort_by_key(|file| file.size);
    let (mut rng, mut reported) = (fastrand::Rng::with_seed(0), 0);
    assert!(files[files.len() - 1].size > 128 << 10);
    for trial in 0..1000 {
        let file = if trial % 4 == 0 { &files[files.len() - 1] } else { &files[trial % files.len()] };
        let (damaged, mut bytes) = (Arc::new(store.fork()), store.get(&file.location).await?.bytes().await?.to_vec());
        // The end of a large file holds its checksums and its footer.
        let from = if trial % 8 == 0 { bytes.len() - 2000 } else { 0 };
        let at = rng.usize(from..bytes.len());
        bytes[at] ^= 1 << rng.u8(..8);
        damaged.put(&file.location, bytes.into()).await?;
        for (outcome, right) in outcomes(damaged).await.iter().zip(&right) {
            let is_fine = outcome.as_ref().map_or_else(|error| error.kind() == Corrupt, |rows| rows == right);
            assert!(is_fine, "byte {at} of {}: {outcome:?}", file.location);
            reported += usize::from(outcome.is_err());
        }
    }
    assert!(reported > 500, "{reported}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keyed_read_verifies_a_small_part_of_a_large_file() -> Result<()> {
    let store = Metered::new();
    let open = async || Catchment::builder().open_store(store.clone(), "memory://lake").await.unwrap();
    let table = LARGE.replace("6000", "100000");
    open().await.execute(&format!("CREATE TABLE s.large (PRIMARY KEY (id)) AS {table}")).await?;
    let (written, lake) = (store.take().bytes_put, open().await);
    lake.transaction("s", |pond| async move {
        pond.upsert("large", pond.sql("SELECT 9 AS id, 1 AS k, 1 AS n, '' AS text").await?).await
    })
    .await?;
    let read = store.take().bytes_got;
    assert!(read * 5 < written, "{read} of {written}");
    Ok(())
}

fn flip(path: &std::path::Path, at: impl Fn(usize) -> usize) {
    let mut bytes = std::fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_file_of_format_1_is_neither_read_nor_compacted() {
    let lake = Lake::new().await;
    copy(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/lake"), &lake.path(""));
    lake.files().iter().filter(|file| file.starts_with("shop/v0/line/part-")).for_each(|file| flip(&lake.path(file), |_| 40));
    refused(rows(&lake.catchment, "SELECT sum(x) FROM shop.line").await, Corrupt, "is not as it was written");
    refused(lake.catchment.checkpoint().await, Corrupt, "compacting line");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_verifies_the_files_of_a_table_that_millpond_wrote() {
    let lake = Lake::new().await;
    lake.merge("t", LARGE).await;
    lake.files().iter().filter(|file| file.contains("/part-")).for_each(|file| flip(&lake.path(file), |len| len / 2));
    let node = DeltaSource::new(lake.path("p/v0/t")).pipe(&Transform::new("copy", |rows| rows.select("id, text"))).unwrap();
    refused(node.refresh().await, Corrupt, "is not as it was written");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_delta_entry_or_checkpoint_is_written_again() {
    let lake = Lake::new().await;
    lake.merge("t", "SELECT value AS id, 0 AS n FROM range(4)").await;
    lake.upsert("t", "SELECT 1 AS id, 1 AS n").await;
    lake.catchment.checkpoint().await.unwrap();
    let mut rng = fastrand::Rng::with_seed(0);
    for file in lake.files().iter().filter(|file| file.contains("_delta_log/0")).flat_map(|file| [file; 20]) {
        let whole = std::fs::read(lake.path(file)).unwrap();
        let at = rng.usize(..whole.len());
        flip(&lake.path(file), |_| at);
        assert_eq!(lake.catchment.check().await.unwrap().repaired.len(), 1, "byte {at} of {file}");
        assert!(std::fs::read(lake.path(file)).unwrap() == whole, "byte {at} of {file}");
    }
}
