//! What is refused, with what remedy, and what is left on the server.

use millpond::ErrorKind::{Missing, Plan, Storage};
use millpond::{Catchment, Replication};

use super::{Pair, eventually};
use crate::cast::rows;
use crate::cluster::Cluster;
use crate::lake::refused;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

/// The request is refused, with a statement that starts so. This runs that statement.
async fn obey(pair: &Pair, request: &Replication, start: &str) {
    let before = pair.created().await;
    let error = request.clone().catch_up().await.unwrap_err();
    let message = error.to_string();
    assert_eq!((error.kind(), pair.created().await), (Plan, before), "{message}");
    pair.server.sql(&message[message.find(start).unwrap_or_else(|| panic!("{message}"))..]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn each_refusal_creates_nothing_and_gives_the_statement_that_mends_it() {
    let pair = Pair::with(
        Catchment::builder(),
        Cluster::empty().started("wal_level = replica\nmax_replication_slots = 1\npassword_encryption = 'scram-sha-256'"),
        r#"CREATE USER app PASSWORD 'hunter2'; CREATE SCHEMA "Sale's"; CREATE UNLOGGED TABLE "Sale's"."a ""b""" (id int);
           INSERT INTO "Sale's"."a ""b""" VALUES (1); ALTER TABLE "Sale's"."a ""b""" ENABLE ROW LEVEL SECURITY;
           CREATE TABLE own (id int PRIMARY KEY); ALTER TABLE own OWNER TO app; CREATE VIEW seen AS TABLE own;
           CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE TABLE parted (id int NOT NULL) PARTITION BY LIST (id);
           CREATE UNIQUE INDEX i ON parted (id); ALTER TABLE parted REPLICA IDENTITY USING INDEX i"#,
    )
    .await;
    let as_app = |pond| pair.catchment.replicate(pond, &pair.server.url_of("app:hunter2"));
    let request = as_app("r").table_as(r#""Sale's"."a ""b""""#, "t");
    obey(&pair, &request, "ALTER SYSTEM SET wal_level").await;
    pair.server.restart("fast");
    for start in
        ["ALTER ROLE app REPLICATION", "GRANT USAGE", "GRANT SELECT", "ALTER ROLE app BYPASSRLS", "ALTER TABLE", "ALTER TABLE"]
    {
        obey(&pair, &request, start).await;
    }
    obey(&pair, &as_app("other").table("own"), "GRANT CREATE ON DATABASE").await;
    obey(&pair, &request, "CREATE PUBLICATION").await;
    obey(&pair, &request, "ALTER SYSTEM SET max_replication_slots").await;
    pair.server.restart("fast");
    assert_eq!(request.clone().catch_up().await.unwrap().added, 1);
    obey(&pair, &request.clone().table("own"), "ALTER PUBLICATION").await;
    assert_eq!(Vec::from_iter(request.table("own").catch_up().await.unwrap().copied), ["own"]);

    refused(pair.request(&["deferred"]).catch_up().await, Plan, "REPLICA IDENTITY FULL");
    refused(pair.request(&["parted"]).catch_up().await, Plan, "a new partition could not be updated");
    refused(pair.request(&["seen"]).catch_up().await, Plan, "is not a table");
    refused(pair.request(&["absent"]).catch_up().await, Missing, r#""public"."absent""#);
    refused(pair.request(&["public.t"]).catch_up().await, Plan, "public.t=NAME");
    refused(as_app("other").catch_up().await, Plan, "no table yet");
    refused(as_app("other").slot("a; b").catch_up().await, Plan, "lower-case");
    let wrong = pair.catchment.replicate("r", &pair.server.url_of("app:hunter3"));
    assert!(!format!("{wrong:?} {:?}", wrong.clone().catch_up().await).contains("hunter"));
    refused(wrong.catch_up().await, Storage, "password authentication failed");
    pair.catchment.settled().await;
    for file in walkdir::WalkDir::new(pair.folder.path()).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains("hunter"));
    }
    assert!(as_app("r").drop_slot().await.unwrap()[0].contains("DROP PUBLICATION"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_slot_that_lacks_what_the_pond_needs_is_refused_until_a_new_snapshot() {
    let pair = Pair::with(Catchment::builder(), Cluster::empty().started("max_slot_wal_keep_size = 32MB"), TABLE).await;
    let first = pair.add(&["t"]).await.run.unwrap();
    let start_again = async |words: &str| {
        pair.server.sql("INSERT INTO t SELECT max(id) + 1 FROM t").await;
        let error = pair.request(&[]).catch_up().await.unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("--new-snapshot"), "{error}");
        assert!(pair.request(&[]).new_snapshot().catch_up().await.unwrap().added > 0);
        assert!(pair.after(&["INSERT INTO t SELECT max(id) + 1 FROM t"]).await.is_empty());
        pair.assert_agree("SELECT id FROM r.t").await;
    };
    pair.after(&["INSERT INTO t VALUES (2)"]).await;
    pair.catchment.restore("r", first).await.unwrap();
    start_again("is past the pond's position").await;
    pair.server.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots").await;
    start_again("has lost the slot").await;
    pair.server.sql(&format!("DROP PUBLICATION {}", pair.server.rows("SELECT pubname FROM pg_publication").await[0])).await;
    start_again("has lost the publication").await;
    for _ in 0..5 {
        pair.server.sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal(); CHECKPOINT").await;
    }
    start_again("max_slot_wal_keep_size").await;

    let copy = |script: &str| {
        pair.server.run(&format!("sh -c 'pg_ctl stop -D data && {script} && pg_ctl start -w -D data -l log'"));
    };
    copy("cp -a data earlier");
    pair.after(&["INSERT INTO t SELECT generate_series(100, 2000)"]).await;
    copy("rm -r data && mv earlier data");
    refused(pair.request(&[]).catch_up().await, Plan, "before it was restored");
    pair.server.sql("SELECT pg_switch_wal()").await;
    start_again("before it was restored").await;

    let stranger = Cluster::new();
    stranger.sql(TABLE).await;
    refused(pair.catchment.replicate("r", &stranger.url()).catch_up().await, Plan, "another server");
    let slot = pair.server.rows("SELECT slot_name FROM pg_replication_slots").await.remove(0);
    refused(pair.catchment.replicate("other", &pair.server.url()).table("t").slot(&slot).catch_up().await, Plan, "no record of");

    // A restore to the time of an earlier slot does not make the pond forget the one that it has now.
    pair.request(&[]).drop_slot().await.unwrap();
    pair.request(&["t"]).slot("later").new_snapshot().catch_up().await.unwrap();
    pair.catchment.restore("r", first).await.unwrap();
    assert_eq!(pair.after(&[]).await, ["t"]);
    assert_eq!(pair.server.rows("SELECT slot_name FROM pg_replication_slots").await, ["later"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn a_snapshot_waits_for_a_transaction_and_those_that_were_given_up_do_not_pile_up() {
    let pair = Pair::with(Catchment::builder(), Cluster::empty().started("max_replication_slots = 2"), TABLE).await;
    let (long, mut waiting) = (pair.server.sql("BEGIN; INSERT INTO t VALUES (2)").await, vec![]);
    for _ in 0..3 {
        let (attempt, before) = (tokio::spawn(pair.request(&["t"]).catch_up()), waiting.clone());
        eventually("it waits", async || {
            waiting = pair.server.rows("SELECT active_pid FROM pg_replication_slots").await;
            waiting.len() == 1 && waiting != before
        })
        .await;
        attempt.abort();
    }
    long.batch_execute("COMMIT").await.unwrap();
    assert_eq!(pair.add(&["t"]).await.added, 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: see scripts/with-servers"]
async fn only_one_process_writes_a_replica_until_it_is_dropped() {
    let pair = Pair::new(&format!("{TABLE}; CREATE TABLE u (id int PRIMARY KEY)")).await;
    pair.catchment.execute("CREATE TABLE r.t AS SELECT 'mine' AS id").await.unwrap();
    refused(pair.request(&["t"]).catch_up().await, Plan, "is not a replica");
    pair.request(&["t", "u"]).new_snapshot().catch_up().await.unwrap();
    for sql in
        ["INSERT INTO r.t VALUES (5)", "DELETE FROM r.t", "ALTER TABLE r.t ADD n INT", "CREATE OR REPLACE TABLE r.t AS SELECT 1"]
    {
        refused(pair.catchment.execute(sql).await, Plan, "only replication writes it");
    }

    let (sender, mut errors) = tokio::sync::mpsc::unbounded_channel();
    let follow = |sender: tokio::sync::mpsc::UnboundedSender<_>| {
        tokio::spawn(
            pair.request(&["t", "u"]).follow(move |news| news.err().into_iter().for_each(|error| _ = sender.send(error))),
        )
    };
    let followers = [follow(sender.clone()), follow(sender)];
    assert!(errors.recv().await.unwrap().to_string().contains("another process"));
    pair.catchment.execute("DROP TABLE r.u").await.unwrap();
    pair.server.sql("INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)").await;
    eventually("the row arrives", async || rows(&pair.catchment, "FROM r.t").await == ["1", "2"]).await;
    assert_eq!(pair.server.rows("SELECT tablename FROM pg_publication_tables").await, ["t"]);
    followers.iter().for_each(tokio::task::JoinHandle::abort);

    assert!(pair.request(&[]).drop_slot().await.unwrap().is_empty() && pair.created().await.is_empty());
    pair.catchment.execute("INSERT INTO r.t VALUES (5)").await.unwrap();
    refused(pair.request(&[]).drop_slot().await, Missing, "no replication slot");
}
