//! `millpond serve`, as its clients meet it.

mod copy;
mod guards;
mod keeping;
mod page;
mod psql;
mod queries;
mod transactions;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use deadpool_postgres::tokio_postgres::{self as pg, Client, SimpleQueryMessage};
use serde_json::Value;

use crate::cli::Folder;
use crate::fresh::until;

const PASSWORD: &str = "dummy-password";

/// A server on ports of its own, which is killed when this is dropped.
struct Served {
    folder: Folder,
    child: Child,
    greeting: Value,
}

fn command(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = folder.command(Path::new(env!("CARGO_BIN_EXE_millpond")));
    command.args(["--json", "serve"]).args(arguments).env("MILLPOND_PASSWORD", PASSWORD).env("NO_PROXY", "127.0.0.1");
    for flag in ["--listen", "--http"].into_iter().filter(|flag| !arguments.contains(flag)) {
        command.args([flag, "127.0.0.1:0"]);
    }
    command
}

impl Served {
    fn new(arguments: &[&str]) -> Self {
        Self::of(Folder::with(&[]), arguments)
    }

    fn of(folder: Folder, arguments: &[&str]) -> Self {
        let (child, greeting) = start(&folder, &mut command(&folder, arguments));
        Self { folder, child, greeting }
    }

    /// Kills it, and starts another on the same catchment.
    fn restart(&mut self, arguments: &[&str]) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        (self.child, self.greeting) = start(&self.folder, &mut command(&self.folder, arguments));
    }

    fn url(&self) -> String {
        self.greeting["url"].as_str().unwrap().replace('@', &format!(":{PASSWORD}@"))
    }

    fn address(&self, of: &str) -> String {
        format!("127.0.0.1:{}", url::Url::parse(self.greeting[of].as_str().unwrap()).unwrap().port().unwrap())
    }

    /// A connection that has run some statements, each by itself.
    async fn client(&self, statements: &[&str]) -> Client {
        let client = connect(&self.url()).await.unwrap();
        for statement in statements {
            client.batch_execute(statement).await.unwrap();
        }
        client
    }

    fn request(&self, path: &str) -> reqwest::RequestBuilder {
        http().get(format!("{}{path}", self.greeting["page"].as_str().unwrap()))
    }

    async fn get(&self, path: &str) -> String {
        let response = self.request(path).basic_auth("millpond", Some(PASSWORD)).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{status} {text}");
        text
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.folder.0.path().join("log")).unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        assert!(std::thread::panicking() || !self.log().contains("panicked"), "{}", self.log());
    }
}

fn start(folder: &Folder, command: &mut Command) -> (Child, Value) {
    let log = std::fs::File::create(folder.0.path().join("log")).unwrap();
    let (mut child, mut line) = (command.stdout(Stdio::piped()).stderr(log).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let greeting: Value = serde_json::from_str(&line).unwrap();
    assert!(greeting["url"].is_string(), "{line}");
    (child, greeting)
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn connect(url: &str) -> Result<Client, pg::Error> {
    let (client, connection) = pg::connect(url, pg::NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Each row as text, with `|` between its values.
async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let text = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("|")),
        _ => None,
    };
    client.simple_query(sql).await.unwrap().iter().filter_map(text).collect()
}

/// The SQLSTATE of an error.
#[track_caller]
fn state<T>(outcome: Result<T, pg::Error>) -> String {
    let error = outcome.err().expect("it should fail");
    error.code().unwrap_or_else(|| panic!("{error:?}")).code().to_owned()
}
