//! Opening a catchment: its address, its catalog, and the secrets in either.

use millpond::ErrorKind::{Missing, Plan, UnknownOutcome};
use millpond::prelude::*;

use crate::cast::{publish, rows};
use crate::lake::refused;
use crate::meter::{Conditions, Metered};

#[tokio::test]
async fn a_store_that_refuses_or_ignores_a_conditional_put_cannot_hold_the_catalog() {
    for conditions in [Conditions::Refused, Conditions::Ignored] {
        refused(Catchment::builder().open_store(Metered::with(conditions), "memory://lake").await, Plan, "no conditional put");
    }
}

#[tokio::test]
async fn a_commit_that_times_out_may_still_arrive() {
    let store = Metered::new();
    let catchment = Catchment::builder().open_store(store.clone(), "memory://lake").await.unwrap();
    store.lose_puts_to("_runs/");
    refused(catchment.execute("CREATE TABLE p.t AS SELECT 1 AS n").await, UnknownOutcome, "may or may not be published");
}

#[tokio::test]
async fn data_opens_only_with_its_own_catalog() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    let apart = |data, catalog| Catchment::builder().catalog(at(catalog)).open(at(data));
    publish(&apart("data", "catalog").await.unwrap(), "p", 1).await;
    publish(&Catchment::open(at("whole")).await.unwrap(), "p", 2).await;
    assert!(!at("data/p/v0/_runs").exists() && !at("catalog/p/v0/t").exists());

    refused(Catchment::open(at("data")).await, Plan, "stored separately from its data");
    refused(apart("data", "new catalog").await, Plan, "not that of the data");
    refused(apart("new data", "catalog").await, Plan, "belongs to the data first put at");
    refused(apart("whole", "new catalog").await, Plan, "keeps its catalog with its data");
    refused(apart("new data", "whole").await, Plan, "not that of the data");
    refused(Catchment::builder().read_only().open(at("nothing")).await, Missing, "no folder");
    assert!(!at("nothing").exists());
    std::fs::rename(at("data"), at("moved")).unwrap();
    assert_eq!(rows(&apart("moved", "catalog").await.unwrap(), "FROM p.t").await, ["1"]);
}

#[tokio::test]
async fn a_mistaken_address_does_not_show_its_secret() {
    let folder = tempfile::tempdir().unwrap();
    for address in [
        "postgress://me:hunter2@127.0.0.1/lake",
        "postgres://me:hunter2@127.0.0.1:port/lake",
        "host=127.0.0.1 password=my hunter2=x",
        "host = 127.0.0.1 password = my hunter2=x",
        "s3://key:hunter2@bucket/lake",
    ] {
        let settings = Catchment::builder().catalog(address);
        let errors = [settings.clone().open(folder.path()).await.unwrap_err(), Catchment::open(address).await.unwrap_err()];
        assert!(errors.iter().all(|error| error.kind() == Plan), "{errors:?}");
        assert!(!format!("{settings:?} {errors:?}").contains("hunter2"), "{errors:?}");
    }
    let store = std::sync::Arc::new(object_store::memory::InMemory::new());
    refused(Catchment::builder().open_store(store, "gs://key:hunter2@bucket").await, Plan, "with no password");
}

#[cfg(all(feature = "s3", feature = "postgres"))]
#[tokio::test]
#[ignore = "needs S3 and PostgreSQL servers: see scripts/with-servers"]
async fn the_command_finds_s3_by_the_usual_variables_and_verifies_postgres() {
    use crate::site::{new_database, s3_settings, server};

    let (database, root) = (new_database().await, format!("s3://millpond/{}/a lake", uuid::Uuid::new_v4()));
    let run = |arguments: &[&str], settings: &[(&str, &str)]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_millpond"));
        command.env_clear().envs(s3_settings()).env("MILLPOND_ROOT", &root).env("SSL_CERT_FILE", server("ISSUER"));
        command.env("MILLPOND_CATALOG", format!("{database}?sslmode=verify-full")).envs(settings.iter().copied());
        let output = command.arg("--json").args(arguments).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!["dummy-password", "dummy-secret", "hunter2"].iter().any(|secret| printed.contains(secret)), "{printed}");
        printed
    };
    let says = |printed: String, words: &str| assert!(printed.contains(words), "{printed}");
    says(run(&["--read-only", "tables"], &[]), "no table millpond_catalog");
    says(run(&["execute", "CREATE TABLE p.t AS SELECT 7 AS n"], &[]), "published");
    says(run(&["--read-only", "query", "FROM p.t"], &[]), "[[7]]");
    says(run(&["tables"], &[]), "lake/p/v0/t");
    says(run(&["--help"], &[]), "MILLPOND_CATALOG");
    let bare = database.replace(":dummy-password", "");
    says(run(&["query", "FROM p.t"], &[("MILLPOND_CATALOG", &bare), ("PGPASSWORD", "dummy-password")]), "[[7]]");
    says(
        run(&["tables"], &[("MILLPOND_CATALOG", &database.replace("dummy-password", "hunter2"))]),
        "password authentication failed",
    );
    says(run(&["tables"], &[("MILLPOND_CATALOG", &format!("{database}&password=hunter2"))]), "the database does not exist");
    says(run(&["tables"], &[("AWS_SECRET_ACCESS_KEY", "hunter2")]), "403");
    says(run(&["tables"], &[("SSL_CERT_FILE", "/dev/null")]), "name its issuer in SSL_CERT_FILE");
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_server_that_never_answers_is_given_up() {
    let (silent, folder) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let catalog = format!("postgres://me@{}/lake?connect_timeout=1", silent.local_addr().unwrap());
    refused(Catchment::builder().catalog(catalog).open(folder.path()).await, millpond::ErrorKind::Storage, "did not answer");
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server: see scripts/with-servers"]
async fn postgres_flushes_each_commit_whatever_its_setting_and_may_not_stall() {
    use crate::site::{new_database, session};

    let (database, folder) = (new_database().await, tempfile::tempdir().unwrap());
    let catalog = format!("{database}?sslmode=disable&connect_timeout=2&options=-csynchronous_commit%3Doff");
    let catchment = Catchment::builder().catalog(catalog).open(folder.path()).await.unwrap();
    session(&database, "ALTER TABLE millpond_catalog ADD CHECK (current_setting('synchronous_commit') = 'on')").await;
    publish(&catchment, "p", 1).await;

    let lock = session(&database, "BEGIN; LOCK millpond_catalog").await;
    refused(catchment.query("FROM p.t").await, millpond::ErrorKind::Storage, "did not answer within 12 s");
    drop(lock);
    assert_eq!(rows(&catchment, "FROM p.t").await, ["1"]);
}
