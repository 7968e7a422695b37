//! Bytes, files and folders that are published with a run.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use millpond::ErrorKind::{Corrupt, Data, Limit, Missing, Plan, Storage};
use millpond::Status::{Parked, Passed, Published};
use millpond::prelude::*;

use crate::cast::{Probe, deployed, pond, publish, ran, ripple};
use crate::lake::{Lake, refused};

async fn write(catchment: &Catchment, name: &str, path: &Path) -> Result<bool> {
    catchment.transaction("p", |pond| async move { Ok(pond.write_object(name, path).await?.was_changed()) }).await
}

#[tokio::test]
async fn an_object_is_published_with_its_run_or_not_at_all() {
    let probe = Probe::default();
    let (trains, scores) = (probe.clone(), probe.clone());
    let train =
        ripple("train", move |pond| async move { pond.write_object("model.bin", vec![trains.count() as u8]).await.map(drop) });
    let score = ripple("score", move |pond| async move {
        assert_eq!(pond.read_object("`model.bin`").await?, [scores.count() as u8]);
        scores.touch()
    });
    let copy =
        ripple("copy", |pond| async move { pond.write_object("copy", pond.read_object("p.`model.bin`").await?).await.map(drop) });
    let catchment = deployed([
        pond("p 1.0.0", &[]).with_ripple(train).with_ripple(score.parents("train")),
        pond("q 1.0.0", &["p 1.0.0"]).with_ripple(copy),
    ])
    .await;
    ran(&catchment, "q").await;
    probe.fail_next(1);
    catchment.run("p").await.unwrap_err();
    assert_eq!(catchment.read_object("p.`model.bin`").await.unwrap(), [0]);
    ran(&catchment, "q").await;
    assert_eq!(catchment.read_object("q.copy").await.unwrap(), [2]);
}

#[tokio::test]
async fn a_changed_object_overrides_skip_and_a_deleted_one_returns_when_it_is_written() {
    let skips = ripple("skips", |pond| async move { pond.write_object("page", b"same").await.map(|_| pond.skip()) });
    let catchment = deployed([pond("p 1.0.0", &[]).with_ripple(skips)]).await;
    assert_eq!([ran(&catchment, "p").await, ran(&catchment, "p").await], [Published, Passed]);
    let delete = || catchment.transaction("p", |pond| async move { pond.delete_object("page").await });
    delete().await.unwrap();
    refused(delete().await, Missing, "no object page");
    refused(catchment.read_object("p.page").await, Missing, "no object page");
    assert_eq!((ran(&catchment, "p").await, catchment.objects().await.unwrap()[0].bytes), (Published, 4));
}

#[tokio::test]
async fn objects_are_awaited_and_ordered_as_tables_are() {
    let reads = |reference: &'static str| ripple("reads", move |pond| async move { pond.read_object(reference).await.map(drop) });
    let writes = ripple("writes", |pond| async move { pond.write_object("model", b"").await.map(drop) });
    let catchment = deployed([
        pond("waits 1.0.0", &["shop 1.0.0"]).with_ripple(reads("shop.model")),
        pond("races 1.0.0", &[]).with_ripple(reads("model")).with_ripple(writes),
        pond("dotted 1.0.0", &[]).with_ripple(reads("model.bin")),
    ])
    .await;
    assert_eq!(ran(&catchment, "waits").await, Parked);
    publish(&catchment, "shop", 1).await;
    refused(catchment.run("waits").await, millpond::ErrorKind::Missing, "has no object model");
    refused(catchment.run("races").await, Plan, "reads the object model, which writes writes");
    refused(catchment.run("dotted").await, Plan, "backticks");
}

#[tokio::test]
async fn a_folder_is_one_object_that_is_read_by_its_path() {
    let (lake, outside) = (Lake::new().await, tempfile::tempdir().unwrap());
    let (catchment, folder) = (&lake.catchment, outside.path().join("model"));
    let odd = format!("deep/{} #1", "é".repeat(100));
    ["deep", "empty"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    [&odd, "gone"].iter().for_each(|name| fs::write(folder.join(name), name).unwrap());
    assert!(write(catchment, "model", &folder).await.unwrap());
    fs::write(folder.join("gone"), "gone").unwrap();
    assert!(!write(catchment, "model", &folder).await.unwrap(), "only a file's time differs");
    fs::remove_file(folder.join("gone")).unwrap();
    assert!(write(catchment, "model", &folder).await.unwrap());

    let (reader, odd) = (lake.another().await, &odd);
    let check = |copy: &Path| {
        assert_eq!(&fs::read_to_string(copy.join(odd)).unwrap(), odd);
        assert!(copy.join("empty").is_dir() && !copy.join("gone").exists());
    };
    let copy = reader.transaction("q", |pond| async move {
        refused(pond.read_object("p.model").await, Plan, "it is a folder");
        let copy = pond.object_path("p.model").await?;
        check(&copy);
        assert_eq!(pond.object_path("p.model").await?, copy);
        Ok(copy)
    });
    assert!(!copy.await.unwrap().exists(), "the copy goes with its run");
    reader.save_object("p.model", outside.path().join("saved")).await.unwrap();
    check(&outside.path().join("saved"));
    refused(reader.save_object("p.model", &folder).await, Storage, "model");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 2);
}

#[tokio::test]
async fn a_large_file_passes_in_parts_and_damage_to_one_is_noticed() {
    let (lake, outside) = (Lake::with(Catchment::builder().memory_limit(64 << 20)).await, tempfile::tempdir().unwrap());
    let (path, bytes) = (&outside.path().join("big"), b"0123456789".repeat(1_700_000));
    fs::write(path, &bytes).unwrap();
    let size = lake.catchment.transaction("p", |pond| async move {
        pond.write_object("big", File::open(path)?).await?;
        refused(pond.read_object("big").await, Limit, "read it by its path");
        Ok(fs::metadata(pond.object_path("big").await?)?.len())
    });
    assert_eq!(size.await.unwrap(), 17_000_000);
    fs::write(path, "old").unwrap();
    lake.catchment.save_object("p.big", path).await.unwrap();
    assert!(fs::read(path).unwrap() == bytes);

    let parts: Vec<PathBuf> = fs::read_dir(lake.path("p/v0/_objects")).unwrap().map(|part| part.unwrap().path()).collect();
    assert_eq!(parts.len(), 2);
    fs::write(&parts[0], "torn").unwrap();
    refused(lake.catchment.save_object("p.big", path).await, Corrupt, "not as it was written");
    assert!(fs::read(path).unwrap() == bytes);
}

#[tokio::test]
async fn no_name_can_leave_its_folder() {
    let lake = Lake::new().await;
    let (catchment, file) = (&lake.catchment, Path::new("Cargo.toml"));
    for name in
        ["", ".", "..", "../up", "/root", "a/b", "a\\b", "a..b", ".hidden", "end.", "9lives", "a b", "a\0", "_duckstring_x"]
    {
        refused(write(catchment, name, file).await, Plan, "name");
    }
    for name in ["", "..", "../up", "/root", "a/b", "a\\b", "_runs", "a_v1_v2"] {
        refused(
            catchment.transaction(name, |pond| async move { pond.write_object("x", b"").await }).await,
            Plan,
            "cannot name a pond",
        );
        refused(catchment.wipe(name).await, Plan, "cannot name a pond");
    }
    for name in ["`..`", "`../up`", "/root", "a\\b"] {
        refused(lake.write("SELECT 1", |pond, rows| pond.write_table(name, rows)).await, Plan, "cannot name a table");
    }
    refused(write(catchment, "absent", Path::new("no such file")).await, Data, "no such file");
    assert_eq!(fs::read_dir(lake.path("")).unwrap().count(), 0);
}
