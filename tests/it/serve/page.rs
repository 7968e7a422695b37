//! The page, as text and in a browser.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{PASSWORD, Served, http, until};

const SHOP: [&str; 4] = [
    "CREATE TABLE shop.sale (id INT PRIMARY KEY, day DATE, amount INT)",
    "CREATE VIEW marts.recent AS FROM shop.sale WHERE day > '2020-01-01'",
    "CREATE MATERIALIZED VIEW marts.daily AS SELECT day, sum(amount) AS amount FROM recent GROUP BY day",
    "CREATE TABLE other.alone (id INT)",
];

#[tokio::test]
async fn names_and_values_stay_text_and_nothing_is_loaded_from_elsewhere() {
    let served = Served::new(&[]);
    let table = "CREATE TABLE a.\"<b>&'x.y\" AS SELECT '<script>alert(1)</script>' AS \"<i>\"";
    served.client(&[table, "CREATE MATERIALIZED VIEW a.v AS SELECT *, '</pre><u>' AS own FROM \"<b>&'x.y\""]).await;
    let front = served.get("").await;
    let links =
        Vec::from_iter(front.split("href=\"").filter_map(|rest| rest.split('"').next()).filter(|link| link.starts_with('?')));
    assert_eq!(links.len(), 2, "{front}");
    for link in links {
        let page = served.get(link).await;
        assert!(
            page.contains("&lt;script&gt;alert(1)") && page.contains("&lt;i&gt;") && page.contains("&lt;b&gt;&amp;"),
            "{page}"
        );
        assert!(!["<script>", "<i>", "<b>&", "<u>", "//"].iter().any(|markup| page.contains(markup)), "{page}");
    }
    let missing = served.request("?table=%3Cu%3E").basic_auth("millpond", Some(PASSWORD)).send().await.unwrap();
    assert!(
        missing.status() == 404 && missing.headers()["content-security-policy"].as_bytes().starts_with(b"default-src 'none'")
    );
    assert!(missing.text().await.unwrap().contains("There is no table &lt;u&gt;"));
}

/// Headless Chromium, through its WebDriver.
struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    async fn new() -> Self {
        let mut driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn().unwrap();
        let port = |line: String| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned());
        let port = BufReader::new(driver.stdout.as_mut().unwrap()).lines().find_map(|line| port(line.unwrap())).unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-background-networking \
            --disable-component-update --disable-sync";
        let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
        let flags = Vec::from_iter(flags.split_whitespace().chain(is_root.then_some("--no-sandbox")));
        let mut browser = Self { driver, session: format!("http://127.0.0.1:{port}/session") };
        let session = browser.ask("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}})).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn ask(&self, path: &str, body: Value) -> Value {
        let response = http().post(format!("{}{path}", self.session)).body(body.to_string()).send().await.unwrap();
        let (status, mut answer) = (response.status(), serde_json::from_str::<Value>(&response.text().await.unwrap()).unwrap());
        assert!(status.is_success(), "{path}: {answer}");
        answer["value"].take()
    }

    async fn run(&self, script: &str) -> Value {
        self.ask("/execute/sync", json!({"script": script, "args": []})).await
    }

    async fn until_shown(&self, selector: &str, text: &str) {
        let script = format!("return document.querySelector({selector:?})?.textContent ?? ''");
        until(async || self.run(&script).await.as_str().unwrap().contains(text)).await;
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let session = self.session.clone();
        let quit = move || tokio::runtime::Runtime::new().unwrap().block_on(async { http().delete(session).send().await });
        std::thread::spawn(quit).join().ok();
        self.driver.kill().and_then(|()| self.driver.wait()).ok();
    }
}

#[tokio::test]
#[ignore = "needs Chromium: see scripts/with-servers"]
async fn a_table_is_followed_from_the_graph_and_a_run_arrives() {
    let (mut served, browser) = (Served::new(&["--lag", "200ms"]), Browser::new().await);
    let client = served.client(&SHOP).await;
    browser.ask("/url", json!({"url": format!("http://millpond:{PASSWORD}@{}/", served.address("page"))})).await;
    let drawn = "return ['.node', '.edge'].map(own => document.querySelectorAll(own).length)";
    assert_eq!(browser.run(drawn).await, json!([4, 2]));
    let link = browser.ask("/element", json!({"using": "css selector", "value": "a[href='?table=marts.daily'] rect"})).await;
    browser
        .ask(&format!("/element/{}/click", link.as_object().unwrap().values().next().unwrap().as_str().unwrap()), json!({}))
        .await;
    for (part, text) in
        [("h1", "marts.daily"), ("#sql", "GROUP BY day"), ("#columns", "BIGINT"), ("#runs", "it was the first run")]
    {
        browser.until_shown(part, text).await;
    }
    assert_eq!(browser.run(&format!("window.stays = true; {drawn}")).await, json!([3, 2]));
    client.batch_execute("INSERT INTO shop.sale VALUES (1, '2024-03-04', 4711)").await.unwrap();
    for (part, text) in [("#runs", "incremental"), ("#rows", "4711"), ("#size", "1 row"), ("#operators", "Aggregate")] {
        browser.until_shown(part, text).await;
    }
    assert_eq!(browser.run("return [window.stays, document.querySelectorAll('.plot rect').length]").await, json!([true, 2]));
    served.child.kill().unwrap();
    until(async || browser.run("return document.getElementById('offline').hidden").await == false).await;
}
