//! The real `psql`, and queries of the system tables.

use std::process::Command;

use super::{PASSWORD, Served, rows, state};
use crate::cli::Folder;

const SHOP: [&str; 3] = [
    "CREATE TABLE shop.sale (id BIGINT PRIMARY KEY, code TEXT UNIQUE, \"Day\" DATE NOT NULL, \
     amount DECIMAL(10, 2) DEFAULT 1 CHECK (amount >= 0), tags TEXT[])",
    "CREATE VIEW shop.codes AS SELECT code FROM sale",
    "CREATE MATERIALIZED VIEW marts.total AS SELECT sum(amount) AS amount FROM shop.sale",
];

/// What it prints, errors last.
fn psql(served: &Served, connection: &str, commands: &[&str]) -> String {
    let mut psql = served.folder.command("psql".as_ref());
    psql.env("PGPASSWORD", PASSWORD).args(["--no-psqlrc", "--no-align", connection]);
    let output = psql.args(commands.iter().flat_map(|command| ["--command", command])).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
#[ignore = "needs psql: see scripts/with-servers"]
async fn psql_describes_tables_and_copies_files() {
    let served = Served::of(Folder::with(&[("in.csv", "id,day\n1,2024-01-02\n")]), &[]);
    served.client(&SHOP).await;
    let said = |commands: &[&str]| psql(&served, &served.url(), commands);
    let described = "Table \"shop.sale\"\nColumn|Type|Collation|Nullable|Default\nid|bigint||not null|\ncode|text|||\nDay|date||not null|\n\
        amount|numeric(10,2)|||1\ntags|text[]|||\nIndexes:\n    \"sale_pkey\" PRIMARY KEY, btree (id)\n    \
        \"sale_code_key\" UNIQUE CONSTRAINT, btree (code)\nCheck constraints:\n    \"sale_check\" CHECK (amount >= 0)\n";
    assert_eq!(said(&["\\d shop.sale"]), described);
    for (command, line) in [
        ("\\d", "shop|codes|view|millpond"),
        ("\\dt+ *.*", "shop|sale|table|millpond"),
        ("\\dm marts.*", "marts|total|materialized view|millpond"),
        ("\\d+ marts.total", "SELECT sum(amount) AS amount FROM shop.sale"),
        ("\\d+ codes", "SELECT code FROM sale"),
        ("\\di", "shop|sale_pkey|index|millpond|sale"),
        ("\\dn+", "marts|millpond"),
        ("\\l+", "millpond|millpond|UTF8"),
        ("\\du", "millpond"),
        ("\\df", "(0 rows)"),
    ] {
        let text = said(&["SET search_path = shop", command]);
        assert!(text.contains(line) && !text.contains("ERROR"), "{command}: {text}");
    }
    let copies = ["\\copy shop.sale (id, day) FROM in.csv CSV HEADER", "\\copy (SELECT id, amount FROM shop.sale) TO STDOUT CSV"];
    assert_eq!(said(&copies), "COPY 1\n1,1.00\n");
}

#[tokio::test]
#[ignore = "needs psql and openssl: see scripts/with-servers"]
async fn beyond_loopback_only_tls_is_taken() {
    let folder = Folder::with(&[]);
    let request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
        -addext basicConstraints=CA:FALSE -keyout own.key -out own.crt";
    assert!(Command::new("openssl").args(request.split_whitespace()).current_dir(&folder.0).output().unwrap().status.success());
    let served = Served::of(folder, &["--listen", "0.0.0.0:0", "--tls-cert", "own.crt", "--tls-key", "own.key"]);
    let with = |settings: &str| {
        psql(&served, &format!("postgresql://millpond@{}/millpond?{settings}", served.address("url")), &["SELECT 1 AS n"])
    };
    assert_eq!(with("sslmode=verify-full&sslrootcert=own.crt"), "n\n1\n(1 row)\n");
    assert!(with("sslmode=disable").contains("only connections with TLS"));
    let certificate = reqwest::Certificate::from_pem(&std::fs::read(served.folder.0.path().join("own.crt")).unwrap()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([certificate]).build().unwrap();
    let health = |scheme: &str| client.get(format!("{scheme}://{}/health", served.address("page"))).send();
    assert!(health("https").await.unwrap().status().is_success() && health("http").await.is_err());
}

#[tokio::test]
async fn the_system_tables_describe_the_catchment() {
    let served = Served::new(&[]);
    let client = served.client(&SHOP).await;
    for (sql, expected) in [
        (
            "SELECT current_user, current_schema, left(pg_catalog.version(), 13), current_setting('TimeZone')",
            &["millpond|public|PostgreSQL 15|UTC"][..],
        ),
        (
            "SELECT oid::regclass, relkind FROM pg_class WHERE relkind <> 'i' ORDER BY relname",
            &["shop.codes|v", "shop.sale|r", "marts.total|m"],
        ),
        (
            "SELECT attname, atttypid::regtype, attnotnull FROM pg_catalog.pg_attribute WHERE attrelid = 'shop.sale'::regclass AND attnum > 2 ORDER BY attnum",
            &["Day|date|t", "amount|numeric|f", "tags|text[]|f"],
        ),
        (
            "SELECT indkey[0], pg_get_indexdef(indexrelid) FROM pg_index WHERE NOT indisprimary",
            &["2|CREATE UNIQUE INDEX sale_code_key ON shop.sale USING btree (code)"],
        ),
        (
            "SELECT data_type, udt_name, numeric_scale FROM information_schema.columns WHERE table_name = 'sale' AND ordinal_position > 3 ORDER BY ordinal_position",
            &["numeric|numeric|2", "ARRAY|_text|NULL"],
        ),
        (
            "SELECT table_name FROM information_schema.tables WHERE table_schema OPERATOR(pg_catalog.~) '^mar' COLLATE pg_catalog.default",
            &["total"],
        ),
        ("SELECT count(*), to_regclass('nothing') IS NULL, 'it''''s' FROM pg_trigger", &["0|t|it''s"]),
        ("SELECT unknown(tgname) FROM pg_trigger", &[]),
    ] {
        assert_eq!(rows(&client, sql).await, expected, "{sql}");
    }
    let keys = "SELECT attname, place FROM (SELECT indrelid, unnest(indkey) AS number, generate_subscripts(indkey, $1) AS place \
        FROM pg_index WHERE indisprimary) AS own JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number) WHERE indrelid = $2::regclass";
    assert_eq!(client.query_one(keys, &[&1i64, &"shop.sale"]).await.unwrap().get::<_, &str>(0), "id");
    assert_eq!(state(client.batch_execute("SELECT 'nothing'::regclass").await), "42P01");
    assert_eq!(state(client.batch_execute(&format!("SELECT 1{} FROM pg_class", " + 1".repeat(100_000))).await), "54000");
}
