//! Passwords, addresses and limits, and how the server stops.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use bytes::BytesMut;
use futures::future::join_all;
use pgwire::api::auth::sasl::scram::ScramClientAuth;
use pgwire::messages::Message;
use pgwire::messages::extendedquery::{Bind, Execute, Parse, Sync};
use pgwire::messages::startup::{SASLInitialResponse, SASLResponse, Startup};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{PASSWORD, Served, command, connect, rows, start, state, until};
use crate::cli::Folder;

/// A client that sends whatever it is told to.
struct Raw(TcpStream);

fn bytes_of(message: impl Message) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes).unwrap();
    bytes.into()
}

fn framed(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

impl Raw {
    async fn started(served: &Served) -> Self {
        let (mut raw, mut startup) = (Self(TcpStream::connect(served.address("url")).await.unwrap()), Startup::new());
        startup.parameters.insert("user".into(), "millpond".into());
        raw.send(&bytes_of(startup)).await;
        raw.read().await.unwrap();
        raw
    }

    async fn logged_in(served: &Served) -> Self {
        let mut raw = Self::started(served).await;
        let (first, waiting) = ScramClientAuth::new("millpond".into(), PASSWORD.into()).build_client_first().unwrap();
        raw.send(&bytes_of(SASLInitialResponse::new("SCRAM-SHA-256".into(), Some(first.into())))).await;
        let (last, _) = waiting.build_client_final(&raw.read().await.unwrap().1[4..]).unwrap();
        raw.send(&bytes_of(SASLResponse::new(last.into()))).await;
        assert_eq!(raw.answer().await, "ready");
        raw
    }

    async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    async fn read(&mut self) -> Option<(u8, Vec<u8>)> {
        let tag = self.0.read_u8().await.ok()?;
        let mut body = vec![0; self.0.read_u32().await.ok()? as usize - 4];
        self.0.read_exact(&mut body).await.ok().map(|_| (tag, body))
    }

    /// The fields of any error, and then `ready` or `closed`.
    async fn answer(&mut self) -> String {
        let mut text = String::new();
        loop {
            match self.read().await {
                Some((b'E', fields)) => text += &String::from_utf8_lossy(&fields).replace('\0', " "),
                Some((b'Z', _)) => return text + "ready",
                Some(_) => {}
                None => return text + "closed",
            }
        }
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[tokio::test]
async fn nothing_but_health_is_had_without_the_password() {
    let served = Served::new(&[]);
    for (right, wrong) in [(PASSWORD, "wrong"), ("//millpond", "//postgres")] {
        assert_eq!(state(connect(&served.url().replace(right, wrong)).await), "28P01");
    }
    let mut raw = Raw::started(&served).await;
    raw.send(&framed(b'Q', b"CREATE TABLE t (id INT)\0")).await;
    assert_has(&raw.answer().await, &["C08P01", "has not logged in", "closed"]);
    for path in ["", "?table=a.b", "metrics", "page.js", "nothing"] {
        let with = |user, password| served.request(path).basic_auth(user, Some(password));
        for request in [served.request(path), with("millpond", "wrong"), with("other", PASSWORD)] {
            assert_eq!(request.send().await.unwrap().status(), 401, "{path}");
        }
    }
    assert_eq!(served.request("health").send().await.unwrap().text().await.unwrap(), "ok\n");
    assert!(rows(&served.client(&[]).await, "SHOW TABLES").await.is_empty() && served.greeting["password"].is_null());
}

#[tokio::test]
async fn a_password_is_made_up_if_none_is_given() {
    let folder = Folder::with(&[]);
    let (child, greeting) = start(&folder, command(&folder, &[]).env_remove("MILLPOND_PASSWORD"));
    let served = Served { folder, child, greeting };
    assert_eq!(state(connect(&served.url()).await), "28P01");
    connect(&served.url().replace(PASSWORD, served.greeting["password"].as_str().unwrap())).await.unwrap();
}

#[test]
fn a_server_that_would_be_unsafe_does_not_start() {
    let folder = Folder::with(&[]);
    for (arguments, password, words) in [
        (&["--listen", "0.0.0.0:0"][..], PASSWORD, "needs --tls-cert"),
        (&["--http", "0.0.0.0:0"], PASSWORD, "needs --tls-cert"),
        (&["--tls-cert", "none.crt", "--tls-key", "none.key"], PASSWORD, "none.crt"),
        (&["--read-only", "models"], PASSWORD, "no folder"),
        (&[], "", "MILLPOND_PASSWORD is empty"),
    ] {
        let output = command(&folder, arguments).env("MILLPOND_PASSWORD", password).output().unwrap();
        assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stdout).contains(words), "{output:?}");
    }
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 0);
}

#[tokio::test]
async fn no_statement_reaches_a_file_or_writes_a_read_only_catchment() {
    let mut served = Served::of(Folder::with(&[("own.csv", "n\n1\n")]), &[]);
    let client = served.client(&["CREATE TABLE t AS SELECT 1 AS n"]).await;
    for (sql, expected) in [
        ("COPY t TO 'out.csv'", "42501"),
        ("COPY t FROM 'own.csv'", "42501"),
        ("COPY t TO PROGRAM 'true'", "42501"),
        ("FROM 'own.csv'", "42P01"),
        ("FROM read_csv('own.csv')", "42000"),
        ("SELECT pg_read_file('own.csv')", "42883"),
        ("CREATE EXTERNAL TABLE u STORED AS CSV LOCATION 'own.csv'", "42601"),
        ("CREATE TABLE \"..\".t (n INT)", "42000"),
    ] {
        assert_eq!(state(client.batch_execute(sql).await), expected, "{sql}");
    }
    served.restart(&["--read-only"]);
    let client = served.client(&["SET default_transaction_read_only = off"]).await;
    for sql in ["DELETE FROM t", "DROP TABLE t", "COPY t FROM STDIN", "CREATE TABLE u (n INT)", "BEGIN READ WRITE; DELETE FROM t"]
    {
        assert_eq!(state(client.batch_execute(sql).await), "25006", "{sql}");
    }
    assert_eq!(rows(&client, "ROLLBACK; FROM t").await, ["1"]);
    assert_has(&served.get("?table=public.t").await, &["1 row"]);
    let metrics = served.get("metrics").await;
    assert!(metrics.contains("millpond_connections") && !metrics.contains("millpond_pond_"), "{metrics}");
    assert!(!served.folder.0.path().join("out.csv").exists());
}

#[tokio::test]
async fn an_oversized_or_malformed_message_is_refused() {
    let served = Served::new(&[]);
    let mut raw = Raw(TcpStream::connect(served.address("url")).await.unwrap());
    raw.send(b"GET / HTTP/1.1\r\n\r\n").await;
    assert_has(&raw.answer().await, &["C08P01", "a message may take 10000 bytes", "closed"]);
    for bytes in [&b"p\x10\0\0\0"[..], &framed(b'p', b"SCRAM-SHA-256\0"), &framed(b'p', b"SCRAM-SHA-256\0\0\0\0\x09x")] {
        let mut raw = Raw::started(&served).await;
        raw.send(bytes).await;
        assert_has(&raw.answer().await, &["C08P01", "closed"]);
    }
    let long = framed(b'Q', &[b' '; (16 << 20) + 1]);
    let mut raw = Raw::logged_in(&served).await;
    raw.send(&long).await;
    assert_has(&raw.answer().await, &["C08P01", "a message may take 16777216 bytes", "closed"]);
    let bind = bytes_of(Bind::new(None, None, vec![0], vec![Some("1".into())], vec![0]));
    let cut = (5..bind.len()).step_by(2).map(|end| framed(b'B', &bind[5..end]));
    for bytes in cut.chain([b'P', b'D', b'E', b'C', b'?'].map(|tag| framed(tag, b""))).chain([b"Q\0\0\0\0".into()]) {
        let mut raw = Raw::logged_in(&served).await;
        raw.send(&bytes).await;
        assert_has(&raw.answer().await, &["C08P01", "closed"]);
    }
    let mut raw = Raw::logged_in(&served).await;
    raw.send(&framed(b'Q', b"SELECT '\xe9'\0")).await;
    assert_has(&raw.answer().await, &["C22021", "ready"]);
    let long_head = served.request("health").header("x-long", "x".repeat(100_000)).send().await;
    assert!(long_head.is_err() || long_head.unwrap().status() == 431);
    assert_eq!(rows(&served.client(&[]).await, "SELECT 1").await, ["1"]);
}

#[tokio::test]
async fn all_before_a_sync_is_one_transaction() {
    let served = Served::new(&[]);
    let (client, mut raw) = (served.client(&["CREATE TABLE t (id INT PRIMARY KEY)"]).await, Raw::logged_in(&served).await);
    raw.send(&bytes_of(Parse::new(None, "INSERT INTO t VALUES ($1)".into(), vec![]))).await;
    for (ids, answer) in [(["1", "2", "1", "3"], "C23505"), (["4", "5", "6", "7"], "ready")] {
        for id in ids {
            raw.send(
                &[bytes_of(Bind::new(None, None, vec![], vec![Some(id.into())], vec![])), bytes_of(Execute::new(None, 0))]
                    .concat(),
            )
            .await;
        }
        raw.send(&bytes_of(Sync::new())).await;
        assert_has(&raw.answer().await, &[answer]);
    }
    assert_eq!(rows(&client, "FROM t ORDER BY id").await, ["4", "5", "6", "7"]);
    for (statements, answer) in [(["SET search_path = other", "SELECT 1 / 0"], "C22012"), (["FROM t", "FROM t"], "ready")] {
        for sql in statements {
            let steps = [bytes_of(Parse::new(None, sql.into(), vec![])), bytes_of(Bind::new(None, None, vec![], vec![], vec![]))];
            raw.send(&[steps.concat(), bytes_of(Execute::new(None, 0))].concat()).await;
        }
        raw.send(&bytes_of(Sync::new())).await;
        let said = raw.answer().await;
        assert!(said.contains(answer) && !said.contains("C42P01"), "{said}");
    }
}

#[tokio::test]
async fn a_thousand_idle_connections_are_each_refused_and_keep_nobody_out() {
    let served = Served::new(&["--max-connections", "3"]);
    for (port, refusal) in [("url", "C53300"), ("page", "503 Service Unavailable")] {
        let mut idle = Vec::new();
        for _ in 0..1000 {
            let mut socket = TcpStream::connect(served.address(port)).await.unwrap();
            // Each is closed once it is refused, so that the test needs few files.
            idle.push(tokio::spawn(async move {
                let mut answer = Vec::new();
                socket.read_to_end(&mut answer).await.map(|_| String::from_utf8_lossy(&answer).into_owned())
            }));
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(rows(&served.client(&[]).await, "SELECT 1").await, ["1"]);
        assert_eq!(served.get("health").await, "ok\n");
        join_all(idle).await.into_iter().for_each(|answer| assert_has(&answer.unwrap().unwrap(), &[refusal]));
    }
    let mut seated = join_all([(); 3].map(|()| served.client(&[]))).await;
    assert_eq!(state(connect(&served.url()).await), "53300");
    seated.pop();
    until(async || connect(&served.url()).await.is_ok()).await;
}

#[tokio::test]
async fn a_client_that_reads_nothing_or_vanishes_holds_up_nobody() {
    let served = Served::new(&[]);
    let client = served.client(&["CREATE TABLE t (id INT PRIMARY KEY)"]).await;
    let mut clients = Vec::new();
    for sql in [
        "BEGIN; INSERT INTO t VALUES (1); FROM range(1000000000000000)",
        "COPY (SUBSCRIBE t) TO STDOUT",
        "SELECT count(*) FROM range(1000000000000000) AS own(n) WHERE n < 0",
    ] {
        let mut raw = Raw::logged_in(&served).await;
        raw.send(&framed(b'Q', &[sql.as_bytes(), &[0]].concat())).await;
        clients.push(raw);
    }
    client.batch_execute("INSERT INTO t VALUES (1)").await.unwrap();
    assert_has(&served.get("metrics").await, &["millpond_connections 4"]);
    drop(clients);
    until(async || served.get("metrics").await.contains("millpond_connections 1")).await;
}

/// Writes on many connections until the server is ended by a signal. Gives the keys that were acknowledged.
async fn write_until(served: &Served, signal: &str) -> BTreeSet<String> {
    let write = async |first: i32| {
        let (client, mut done) = (served.client(&[]).await, Vec::new());
        for id in first * 1_000_000.. {
            let insert = format!("INSERT INTO t VALUES ({id})");
            let outcome = match first % 3 {
                0 => client.batch_execute(&insert).await,
                1 => client.batch_execute(&format!("BEGIN; {insert}; COMMIT")).await,
                _ => client.execute(&insert, &[]).await.map(drop),
            };
            match outcome {
                Ok(()) => done.push(id.to_string()),
                Err(error) if error.code().is_none_or(|code| code.code() == "57P01") => break,
                Err(error) => panic!("{error:?}"),
            }
        }
        done
    };
    let end = async {
        let client = served.client(&[]).await;
        until(async || rows(&client, "SELECT count(*) >= 100 FROM t").await == ["t"]).await;
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", served.child.id())]).status().unwrap().success());
    };
    tokio::join!(join_all((0..8).map(write)), end).0.into_iter().flatten().collect()
}

#[cfg(unix)]
#[tokio::test]
async fn an_acknowledged_write_survives_a_kill_and_sigterm_leaves_no_other() {
    for signal in ["KILL", "TERM"] {
        let mut served = Served::new(&[]);
        served.client(&["CREATE TABLE t (id INT PRIMARY KEY)"]).await;
        let acknowledged = write_until(&served, signal).await;
        assert_eq!(served.child.wait().unwrap().success(), signal == "TERM");
        served.restart(&[]);
        let stored = BTreeSet::from_iter(rows(&served.client(&[]).await, "FROM t").await);
        assert!(acknowledged.len() > 50 && stored.is_superset(&acknowledged) && (signal == "KILL" || stored == acknowledged));
    }
}
