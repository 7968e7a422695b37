//! The prover against the rows: whatever it proves of a random plan has to be true of that plan's table.

use std::cell::Cell;

use millpond::ErrorKind;
use millpond::prelude::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::lake::{Lake, lines};
use crate::twin::config;

/// Each table and each plan has these, with `k` besides. An operand has at least one value at each edge of its type.
const COLUMNS: [(&str, &str, &[&str]); 3] = [
    ("a", "BIGINT", &["0", "1", "2", "3", "-1", "-2", "0", "1", "2", "4611686018427387904", "-9223372036854775807"]),
    ("x", "DOUBLE", &["0.0", "1.0", "2.0", "0.5", "-1.0", "-2.0", "'NaN'", "'inf'", "'-inf'", "1e308", "-1e-320"]),
    ("d", "DECIMAL(9, 2)", &["0", "1", "2", "0.01", "-0.01", "-1", "1.5"]),
];

type Text = BoxedStrategy<String>;

fn constant(column: usize) -> Text {
    let (_, data_type, values) = COLUMNS[column];
    select(values).prop_map(move |value| format!("CAST({value} AS {data_type})")).boxed()
}

fn comparison() -> Text {
    let of = |column: usize| {
        let operator = select(&[">", ">=", ">=", "<", "<=", "<=", "=", "<>"][..]);
        let other = prop_oneof![8 => constant(column), 1 => Just(format!("0.001::{}", if column == 1 { "DOUBLE" } else { "DECIMAL(20, 4)" })), 1 => select(&["k", "a", "0.5", "-0.0"][..]).prop_map(str::to_owned)];
        (operator, other).prop_map(move |(operator, other)| format!("{} {operator} {other}", COLUMNS[column].0))
    };
    (0..3usize).prop_flat_map(of).boxed()
}

fn predicate() -> Text {
    let column = || select(&["k", "a", "x", "d"][..]);
    prop_oneof![
        8 => comparison(),
        2 => column().prop_map(|column| format!("{column} IS NOT NULL")),
        2 => comparison().prop_map(|test| format!("{} IS NULL OR {test}", &test[..1])),
        1 => (comparison(), select(&["OR", "AND"][..]), comparison()).prop_map(|(a, join, b)| format!("({a} {join} {b})")),
        1 => comparison().prop_map(|test| format!("NOT ({test})")),
        1 => (column(), select(&["BETWEEN -1 AND 2", "BETWEEN 1 AND 3", "IN (0, 1, 2, 3, 4)", "NOT IN (0, 1, 2, 5)"][..])).prop_map(|(column, test)| format!("{column} {test}")),
    ]
    .boxed()
}

fn value(column: usize) -> Text {
    let (own, data_type, _) = COLUMNS[column];
    let operand = move || prop_oneof![3 => constant(column), 1 => Just(own.to_owned()), 1 => Just("a".to_owned())];
    let computed = prop_oneof![
        6 => (select(&["+", "-", "*", "*", "/"][..]), operand()).prop_map(move |(operator, other)| format!("{own} {operator} {other}")),
        2 => select(&["-", "abs"][..]).prop_map(move |function| format!("{function}({own})")),
        1 => operand().prop_map(move |other| format!("coalesce({own}, {other})")),
        1 => (predicate(), operand()).prop_map(move |(test, other)| format!("CASE WHEN {test} THEN {own} ELSE {other} END")),
        1 => select(&["a", "d", "CAST(d AS DECIMAL(20, 4))", "x"][..]).prop_map(str::to_owned),
    ];
    prop_oneof![Just(own.to_owned()), computed.prop_map(move |value| format!("CAST({value} AS {data_type})"))].boxed()
}

fn plan() -> Text {
    let table = select(&["SELECT * FROM t", "SELECT * FROM u"][..]).prop_map(str::to_owned);
    let steps = |rows: BoxedStrategy<String>| {
        let side = || select(&["l", "r"][..]);
        let join = (
            select(&["", "LEFT", "RIGHT", "FULL"][..]),
            select(&["l.k = r.k", "l.k = r.k AND l.a < r.a", "l.x = r.x", "l.a IS NOT DISTINCT FROM r.a"][..]),
        );
        let metric = || select(&["sum", "min", "max", "avg", "count"][..]);
        prop_oneof![
            4 => (rows.clone(), predicate()).prop_map(|(rows, test)| format!("SELECT * FROM ({rows}) s WHERE {test}")),
            4 => (rows.clone(), value(0), value(1), value(2)).prop_map(|(rows, a, x, d)| format!("SELECT k, {a} AS a, {x} AS x, {d} AS d FROM ({rows}) s")),
            3 => (rows.clone(), rows.clone(), join, [side(), side(), side(), side()]).prop_map(|(left, right, (how, on), [k, a, x, d])| {
                format!("SELECT {k}.k, {a}.a, {x}.x, {d}.d FROM ({left}) l {how} JOIN ({right}) r ON {on}")
            }),
            1 => (rows.clone(), rows.clone(), select(&["", "NOT"][..])).prop_map(|(left, right, not)| {
                format!("SELECT * FROM ({left}) l WHERE {not} EXISTS (SELECT 1 FROM ({right}) r WHERE l.a = r.a)")
            }),
            1 => rows.clone().prop_map(|rows| format!("SELECT * FROM ({rows}) s ORDER BY k, a LIMIT 20")),
            2 => (rows.clone(), select(&["UNION ALL", "UNION"][..]), rows.clone()).prop_map(|(left, how, right)| format!("({left}) {how} ({right})")),
            3 => (rows, [metric(), metric(), metric()], prop::bool::weighted(0.75)).prop_map(|(rows, [a, x, d], is_grouped)| {
                let (k, by) = if is_grouped { ("k", "GROUP BY k") } else { ("count(*) AS k", "") };
                format!("SELECT {k}, CAST({a}(a) AS BIGINT) AS a, CAST({x}(x) AS DOUBLE) AS x, CAST({d}(d) AS DECIMAL(9, 2)) AS d FROM ({rows}) s {by}")
            }),
        ]
    };
    steps(table.prop_recursive(2, 6, 2, steps).boxed()).boxed()
}

/// A query for its rows, and the conditions that those meet.
fn table() -> impl Strategy<Value = (String, Vec<String>)> {
    let cell = |column| {
        prop::option::weighted(0.9, constant(column))
            .prop_map(move |value| value.unwrap_or(format!("CAST(NULL AS {})", COLUMNS[column].1)))
    };
    let rows = prop::collection::vec((cell(0), cell(1), cell(2)), 40);
    (rows, prop::collection::vec(predicate(), 1..4), any::<bool>()).prop_map(|(rows, mut conditions, is_unique)| {
        let key = |row: usize| {
            if row == 0 { "CAST(NULL AS BIGINT)".to_owned() } else { (if is_unique { row } else { row % 9 }).to_string() }
        };
        let rows = Vec::from_iter(rows.iter().enumerate().map(|(row, (a, x, d))| format!("({}, {a}, {x}, {d})", key(row))));
        let query = format!("SELECT * FROM (VALUES {}) AS t(k, a, x, d) WHERE ({})", rows.join(", "), conditions.join(") AND ("));
        conditions.extend(is_unique.then(|| "unique(k)".to_owned()));
        (query, conditions)
    })
}

/// Those of some conditions that are proved of a query.
async fn proved(catchment: &Catchment, query: &str, conditions: &[String]) -> Vec<String> {
    let explain = |pond: Pond| async move {
        pond.trickle_sql(query).merge("v").ensures(conditions.iter().map(|text| text.as_str().into())).explain().await
    };
    let explained = catchment.transaction("p", explain).await.unwrap();
    explained.lines().filter_map(|line| Some(line.strip_prefix("ensures ")?.strip_suffix(": proved")?.to_owned())).collect()
}

/// How many conditions were proved of a table with rows. `None` if the plan fails on them, as by an overflow.
async fn trial(tables: [(String, Vec<String>); 2], query: &str, mut conditions: Vec<String>) -> Option<usize> {
    let catchment = Catchment::in_memory();
    conditions.extend(["unique(k)", "unique(a)", "unique(k, x)"].map(str::to_owned));
    for (name, (rows, stated)) in ["t", "u"].into_iter().zip(tables) {
        conditions.extend(stated.clone());
        let write = |pond: Pond| async move {
            pond.write_table(name, pond.sql(&rows).await?).ensures(stated.into_iter().map(Into::into)).await
        };
        catchment.transaction("p", write).await.unwrap();
    }
    let proved = proved(&catchment, query, &conditions).await;
    match catchment.transaction("p", |pond| async move { pond.trickle_sql(query).merge("v").keyless().await }).await {
        Err(error) if error.kind() == ErrorKind::Data => return None,
        written => written.unwrap(),
    };
    let count = async |sql: String| lines(catchment.query(&sql).await.unwrap()).await.remove(0);
    for condition in &proved {
        let breaches = match condition.strip_prefix("unique(").map(|columns| columns.trim_end_matches(')')) {
            Some(columns) => format!("SELECT count(*) FROM (SELECT 1 FROM p.v GROUP BY {columns} HAVING count(*) > 1)"),
            None => format!("SELECT count(*) FROM p.v WHERE ({condition}) IS NOT TRUE"),
        };
        assert_eq!(count(breaches).await, "0", "{condition} is proved, and false");
    }
    Some(if count("SELECT count(*) FROM p.v".into()).await == "0" { 0 } else { proved.len() })
}

#[test]
fn no_proved_condition_is_false() {
    let (runtime, config) = (tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(), config(64));
    let (cases, fruitful, proofs) = (config.cases as usize, Cell::new(0), Cell::new(0));
    let check = |(tables, query, conditions): (_, String, _)| {
        let proved = runtime.block_on(trial(tables, &query, conditions)).unwrap_or(0);
        fruitful.set(fruitful.get() + usize::from(proved > 0));
        proofs.set(proofs.get() + proved);
        Ok(())
    };
    TestRunner::new(config).run(&([table(), table()], plan(), prop::collection::vec(predicate(), 30)), check).unwrap();
    println!("{} proofs, in {} of {cases} cases", proofs.get(), fruitful.get());
    assert!(2 * fruitful.get() >= cases && proofs.get() >= 3 * cases);
}

#[tokio::test]
async fn what_follows_is_proved_and_what_nearly_does_is_not() {
    let lake = Lake::new().await;
    let rows = "SELECT 1 AS id, 5 AS n, 2.5::DOUBLE AS x, 1.50::DECIMAL(9, 2) AS price, 'tea' AS s, 1 AS free";
    let given = ["id > 0", "n BETWEEN 1 AND 9", "x > 1", "price > 0", "s LIKE 't%'", "n >= id"];
    lake.write(rows, |pond, rows| pond.merge_table("t", rows).pk("id").ensures(given.map(Into::into))).await.unwrap();
    let cases: [(&str, &[&str], &[&str]); 13] = [
        (
            "SELECT x / n AS q, price / n AS r, (n / 2.0)::INT AS h FROM t",
            &["q > 0.1", "r >= 0", "h BETWEEN 1 AND 5"],
            &["q > 1", "r >= 0.01", "h <= 4"],
        ),
        (
            "SELECT CAST(price - 9 AS DECIMAL(20, 4)) AS e, CAST(-price AS DECIMAL(20, 4)) AS f FROM t",
            &["e > -9", "f < 0"],
            &["e < 0", "f > -9"],
        ),
        ("SELECT DISTINCT x, free FROM t WHERE x <= free", &["x <= free", "unique(x, free)"], &["x < free"]),
        (
            "FROM t",
            &["n > 0", "x >= 0", "s LIKE 't%'", "s IS NOT NULL", "n >= id", "unique(id, n)"],
            &["n > 1", "x < 'inf'::DOUBLE", "free = free", "unique(n)"],
        ),
        (
            "SELECT id * 2 AS v, n - id AS w, x * 2 AS y, price * n AS z FROM t",
            &["v >= 2", "w < 9", "y > 2", "z > 0"],
            &["v > 2", "z >= 1", "unique(w)"],
        ),
        ("SELECT x - x AS nan, x * 0 AS zero, -x AS low FROM t", &["nan IS NOT NULL"], &["nan = 0", "zero = 0", "low < 0"]),
        ("SELECT * FROM (SELECT x - x AS y FROM t) WHERE y < 0", &["y IS NOT NULL", "y < 0"], &["y < -1"]),
        ("SELECT coalesce(abs(free), 0) AS v, CASE WHEN n > 5 THEN n ELSE 6 END AS w FROM t", &["v >= 0", "w > 5"], &["v > 0"]),
        ("SELECT a.id, b.n, a.free FROM t a JOIN t b ON a.free = b.id", &["unique(id)", "n > 0", "free > 0"], &["unique(free)"]),
        ("SELECT a.id, b.n FROM t a LEFT JOIN t b ON a.free = b.id", &["unique(id)", "n IS NULL OR n > 0"], &["n > 0"]),
        ("SELECT id FROM t UNION ALL SELECT -n FROM t", &["id >= -9"], &["id > -9", "unique(id)"]),
        (
            "SELECT s, count(*) c, sum(n) v, max(n) m, avg(price) p, sum(free) f FROM t GROUP BY s",
            &["unique(s)", "c > 0", "v >= 1", "m <= 9", "p >= 0"],
            &["v <= 9", "f IS NOT NULL"],
        ),
        ("SELECT count(*) c, sum(n) v FROM t WHERE false", &["c >= 0", "unique(c)"], &["c > 0", "v >= 1"]),
    ];
    for (query, follow, do_not) in cases {
        assert_eq!(
            proved(&lake.catchment, query, &Vec::from_iter([follow, do_not].concat().into_iter().map(str::to_owned))).await,
            follow,
            "{query}"
        );
    }
}
