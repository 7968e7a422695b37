//! How the catalog and replication check a PostgreSQL server, and what a catalog on a standby gives.

use std::process::Command;

use millpond::Catchment;

use crate::cast::rows;
use crate::cluster::Cluster;

/// What each of the two users of PostgreSQL says, which has to be alike: nothing, or an error with these words.
fn assert_says(cluster: &Cluster, (host, settings): (&str, &str), variables: &[(&str, &str)], words: Option<&str>) {
    let connection = format!("host={host} hostaddr=127.0.0.1 port={} user=admin dbname=postgres {settings}", cluster.port);
    for arguments in [
        ["--root", "paired", "--catalog", &connection, "execute", "DROP TABLE IF EXISTS p.t"],
        ["replicate", "p", &connection, "--once", "--table", "t"],
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millpond"));
        command.env_clear().env("HOME", cluster.path("home")).envs(variables.iter().copied()).current_dir(cluster.path(""));
        let output = command.args(arguments).output().unwrap();
        let is_as_expected = words.is_none_or(|words| String::from_utf8_lossy(&output.stderr).contains(words));
        assert!(is_as_expected && output.status.success() == words.is_none(), "{arguments:?} {variables:?}: {output:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_self_signed_certificate_is_trusted_only_where_it_is_named() {
    let cluster = Cluster::empty();
    for name in ["own", "other"] {
        cluster.run(&format!("openssl req -new -x509 -days 2 -nodes -subj /CN=localhost -out {name}.crt -keyout {name}.key"));
    }
    let cluster = cluster.started("ssl = on\nssl_cert_file = '../own.crt'\nssl_key_file = '../own.key'");
    cluster.sql("CREATE TABLE t (id int PRIMARY KEY)").await;
    let (untrusted, misnamed) = (Some("sslrootcert"), Some("NotValidForName"));
    for (host, settings, variables, words) in [
        ("localhost", "sslmode=verify-full sslrootcert=own.crt", &[][..], None),
        ("localhost", "sslmode=require", &[("SSL_CERT_FILE", "own.crt")], None),
        ("localhost", "", &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "own.crt")], None),
        ("localhost", "sslmode=disable", &[("PGSSLMODE", "verify-full")], None),
        ("elsewhere", "sslmode=verify-ca sslrootcert=own.crt", &[], None),
        ("elsewhere", "sslmode=verify-full sslrootcert=own.crt", &[], misnamed),
        ("elsewhere", "sslmode=require", &[("SSL_CERT_FILE", "own.crt")], misnamed),
        ("localhost", "sslmode=require", &[], untrusted),
        ("localhost", "sslmode=require sslrootcert=other.crt", &[("SSL_CERT_FILE", "own.crt")], untrusted),
        ("localhost", "sslrootcert=system", &[], untrusted),
        ("localhost", "sslrootcert=absent.crt", &[], Some("cannot be read")),
        ("localhost", "", &[("PGSSLMODE", "required")], Some("PGSSLMODE")),
    ] {
        assert_says(&cluster, (host, settings), variables, words);
    }
    std::fs::create_dir_all(cluster.path("home/.postgresql")).unwrap();
    std::fs::copy(cluster.path("own.crt"), cluster.path("home/.postgresql/root.crt")).unwrap();
    assert_says(&cluster, ("localhost", "sslmode=verify-full"), &[], None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_variable_that_requires_tls_is_obeyed() {
    let cluster = Cluster::new();
    assert_says(&cluster, ("localhost", ""), &[("PGSSLMODE", "require")], Some("TLS"));

    // A root that is not there does not spare a command from asking the catalog.
    let run = |root: &str, mode: &str, command: &[&str]| {
        let mut millpond = Command::new(env!("CARGO_BIN_EXE_millpond"));
        millpond.env_clear().env("PGSSLMODE", mode).current_dir(cluster.path("")).args([
            "--root",
            root,
            "--catalog",
            &cluster.url(),
        ]);
        String::from_utf8(millpond.args(command).output().unwrap().stderr).unwrap()
    };
    assert!(run("absent", "require", &["tables"]).contains("TLS"));
    assert_eq!(run("absent", "prefer", &["tables"]) + &run("lake", "prefer", &["execute", "CREATE TABLE p.t (id INT)"]), "");
    assert!(run("absent", "prefer", &["tables"]).contains("belongs to the data") && !cluster.path("absent").exists());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_standby_that_lags_gives_the_earlier_rows() {
    let (primary, standby, folder) = (Cluster::new(), Cluster::empty(), tempfile::tempdir().unwrap());
    let writer = Catchment::builder().catalog(primary.url()).open(folder.path()).await.unwrap();
    writer.execute("CREATE TABLE p.t (PRIMARY KEY (id)) AS SELECT 1 AS id").await.unwrap();
    standby.run(&format!("pg_basebackup -h 127.0.0.1 -p {} -U admin -D data -N -c fast", primary.port));
    // With no primary to follow, it stays where it is.
    standby.run("touch data/standby.signal");
    let standby = standby.started("");
    writer.execute("INSERT INTO p.t VALUES (2)").await.unwrap();
    writer.settled().await;

    let reader = Catchment::builder().catalog(standby.url()).read_only().open(folder.path()).await.unwrap();
    assert_eq!(rows(&reader, "FROM p.t").await, ["1"]);
    let report = reader.check().await.unwrap();
    assert!(report.left_out.is_empty(), "{report}");
    let refused = writer.replicate("r", &standby.url()).table("t").catch_up().await;
    crate::lake::refused(refused, millpond::ErrorKind::Plan, "standby");
}
