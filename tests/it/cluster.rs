//! A PostgreSQL server of a test's own, on loopback, which it can restart. `scripts/with-servers` puts its programs on the PATH.

use std::path::{Path, PathBuf};
use std::process::Command;

use deadpool_postgres::tokio_postgres::{Client, SimpleQueryMessage};
use tempfile::TempDir;

use crate::site::session;

pub(crate) struct Cluster {
    folder: TempDir,
    pub(crate) port: u16,
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().unwrap().stdout == b"0\n"
}

impl Cluster {
    /// Its folder, in which nothing runs yet.
    pub(crate) fn empty() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let cluster = Self { folder: tempfile::tempdir().unwrap(), port };
        assert!(!is_root() || Command::new("chown").arg("postgres").arg(cluster.folder.path()).status().unwrap().success());
        cluster
    }

    /// The superuser `admin` needs no password. Any other user does.
    pub(crate) fn started(self, settings: &str) -> Self {
        if !self.path("data").exists() {
            self.run("initdb -D data -U admin -E UTF8 --no-locale --no-sync -A trust");
            let rules = "host all,replication admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
            std::fs::write(self.path("data/pg_hba.conf"), rules).unwrap();
        }
        let own = format!("listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\nfsync = off", self.port);
        std::fs::write(self.path("data/postgresql.conf"), format!("{own}\nwal_level = logical\n{settings}\n")).unwrap();
        self.run("pg_ctl start -w -D data -l log");
        self
    }

    pub(crate) fn new() -> Self {
        Self::empty().started("")
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, line: &str) -> Command {
        let words = shlex::split(&format!("{}{line}", if is_root() { "runuser -u postgres -- " } else { "" })).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.folder.path());
        command
    }

    /// Runs a command in its folder, as its owner.
    pub(crate) fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?} {:?}", std::fs::read_to_string(self.path("log")));
    }

    /// `fast` is a clean shutdown, and `immediate` is as a crash.
    pub(crate) fn restart(&self, mode: &str) {
        self.run(&format!("pg_ctl restart -w -t 30 -D data -l log -m {mode}"));
    }

    pub(crate) fn url_of(&self, user: &str) -> String {
        format!("postgres://{user}@127.0.0.1:{}/postgres", self.port)
    }

    pub(crate) fn url(&self) -> String {
        self.url_of("admin")
    }

    pub(crate) async fn sql(&self, sql: &str) -> Client {
        session(&self.url(), sql).await
    }

    /// Each row's values with spaces between, sorted.
    pub(crate) async fn rows(&self, sql: &str) -> Vec<String> {
        let messages = self.sql("").await.simple_query(sql).await.unwrap();
        let mut rows = Vec::from_iter(messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join(" "))
            }
            _ => None,
        }));
        rows.sort();
        rows
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.command("pg_ctl stop -D data -m immediate").output().ok();
    }
}
