//! Major lines, pins and the schema contract.

use millpond::ErrorKind::{Contract, Missing, Plan};
use millpond::Status::{Failed, Parked, Passed, Published};
use millpond::prelude::*;
use millpond::{PondCode, PondState, Reason};

use crate::cast::{Probe, deployed, past, pond, publish, put, ran, ripple, rows, state, writes};
use crate::lake::{Lake, lines, refused};

/// The pond `p`, whose table `t` is a query.
fn p(version: &str, sql: &'static str) -> PondCode {
    PondCode::new("p", version).with_ripple(writes("t", sql))
}

async fn release(catchment: &Catchment, code: PondCode) -> Result<millpond::Report> {
    catchment.deploy(code).await?;
    catchment.run("p").await
}

fn view(own: &str, source: &str, table: &'static str, sql: &'static str) -> PondCode {
    pond(own, &[source])
        .with_ripple(ripple("view", move |pond| async move { pond.trickle_sql(sql).merge(table).keyless().await.map(drop) }))
}

#[tokio::test]
async fn a_pond_gains_a_column_breaks_its_contract_and_moves_to_a_new_major() {
    let mut lake = Lake::new().await;
    let sales = |version, sql| view(&format!("sales {version}"), "shop 1.0.0", "sale_line", sql);
    let reports = |version, pin, sql| view(&format!("reports {version}"), &format!("sales {pin}"), "total", sql);
    let (old_total, renamed) =
        ("SELECT sum(revenue) AS total FROM sales.sale_line", "SELECT n * 10 AS gross_revenue FROM shop.t");
    let catchment = &lake.catchment;
    publish(catchment, "shop", 1).await;
    catchment.deploy(sales("1.0.0", "SELECT n AS revenue FROM shop.t")).await.unwrap();
    catchment.deploy(reports("1.0.0", "1.0.0", old_total)).await.unwrap();
    ran(catchment, "reports").await;

    // A new column reaches the reader without its noticing.
    catchment.deploy(sales("1.1.0", "SELECT n AS revenue, 'web' AS channel FROM shop.t")).await.unwrap();
    ran(catchment, "reports").await;
    assert_eq!(rows(catchment, "FROM sales.sale_line, reports.total").await, ["1 web 1"]);

    // A renamed column fails the run, and the reader is blocked with the last good rows.
    publish(catchment, "shop", 2).await;
    catchment.deploy(sales("1.2.0", renamed)).await.unwrap();
    refused(
        catchment.run("sales").await,
        Contract,
        "sales 1.2.0 breaks the contract of 1.0.0: the column revenue of sale_line is gone",
    );
    refused(catchment.run("reports").await, Contract, "blocked until sales recovers");
    assert_eq!([state(catchment, "sales").await, state(catchment, "reports").await], [PondState::Failed, PondState::Blocked]);
    assert_eq!(rows(catchment, "FROM sales.sale_line, reports.total").await, ["1 web 1"]);

    // A fixed version clears the failure by being deployed.
    catchment.deploy(sales("1.2.1", "SELECT n AS revenue, 'web' AS channel FROM shop.t")).await.unwrap();
    assert_eq!([state(catchment, "sales").await, state(catchment, "reports").await], [PondState::Idle; 2]);

    // The new major does not run until something reads it.
    catchment.deploy(sales("2.0.0", renamed)).await.unwrap();
    ran(catchment, "reports").await;
    assert_eq!((past(catchment, "sales").await, rows(catchment, "FROM reports.total").await), (vec![], vec!["2".to_owned()]));
    refused(catchment.promote("sales").await, Contract, "sales_v2 does not publish sale_line");
    refused(catchment.remove("sales_v1").await, Contract, "while reports 1.0.0 requires it");

    // The reader moves its pin, and the old major stops running.
    let runs_of_v1 = past(catchment, "sales_v1").await;
    catchment.deploy(reports("1.1.0", "2.0.0", "SELECT sum(gross_revenue) AS total FROM sales.sale_line")).await.unwrap();
    assert_eq!(catchment.run("reports").await.unwrap().writes[0].reason, Some(Reason::DefinitionChanged));
    assert_eq!(rows(catchment, "FROM sales.sale_line, SALES_V2.sale_line, reports.total").await, ["2 web 20 20"]);
    let tables = catchment.tables().await.unwrap();
    assert_eq!(tables.iter().map(|info| &info.pond).collect::<Vec<_>>(), ["reports", "sales", "sales_v2", "shop"]);
    assert_eq!(tables[0].reads, ["sales_v2.sale_line"]);

    catchment.promote("sales").await.unwrap();
    assert_eq!(rows(catchment, "FROM sales.sale_line, sales_v1.sale_line").await, ["20 2 web"]);

    catchment.sleep("sales_v1").await.unwrap();
    catchment.remove("sales_v1").await.unwrap();
    refused(catchment.run("sales_v1").await, Plan, "has been removed");
    assert_eq!(ran(catchment, "reports").await, Passed);
    lake.reopen().await;
    refused(lake.catchment.query("FROM sales_v1.sale_line").await, Missing, "major version 1 of sales is not deployed");
    assert_eq!(past(&lake.catchment, "sales_v1").await, runs_of_v1);
    assert_eq!(runs_of_v1, [Published, Published, Failed, Failed, Published]);
}

#[tokio::test]
async fn a_type_may_only_widen() {
    for (from, to, is_allowed) in [
        ("1::TINYINT", "1::INT", true),
        ("1::INT", "1::BIGINT", true),
        ("1::SMALLINT UNSIGNED", "1::INT", true),
        ("1::REAL", "1::DOUBLE", true),
        ("1::DECIMAL(5, 2)", "1::DECIMAL(7, 3)", true),
        ("TIMESTAMP '2024-01-01'::TIMESTAMP(3)", "TIMESTAMP '2024-01-01'::TIMESTAMP(6)", true),
        ("1::BIGINT", "1::INT", false),
        ("1::DOUBLE", "1::REAL", false),
        ("1::INT", "1::DOUBLE", false),
        ("1::INT", "1::DECIMAL(20, 0)", false),
        ("1::DECIMAL(5, 2)", "1::DECIMAL(5, 3)", false),
        ("1::DECIMAL(5, 2)", "1::DECIMAL(9, 1)", false),
        ("DATE '2024-01-01'", "TIMESTAMP '2024-01-01'", false),
        ("1", "'1'", false),
        ("[1]", "['1']", false),
    ] {
        let code = |version, value: &'static str| {
            PondCode::new("p", version)
                .with_ripple(ripple("t", move |pond| async move { put(pond, "t", &format!("SELECT {value} AS x")).await }))
        };
        let catchment = Catchment::in_memory();
        release(&catchment, code("1.0.0", from)).await.unwrap();
        let refusal = release(&catchment, code("1.1.0", to)).await.err();
        assert_eq!(refusal.as_ref().map(|error| error.kind()), (!is_allowed).then_some(Contract), "{from} to {to}: {refusal:?}");
    }
}

#[tokio::test]
async fn reset_contract_lets_the_next_run_set_it_anew() {
    let catchment = Catchment::in_memory();
    release(&catchment, p("1.0.0", "SELECT 1::BIGINT AS x")).await.unwrap();
    refused(release(&catchment, p("1.0.1", "SELECT 1::INT AS x")).await, Contract, "x of t has changed from Int64 to Int32");
    catchment.reset_contract("p").await.unwrap();
    assert_eq!(ran(&catchment, "p").await, Published);
    refused(release(&catchment, p("1.0.2", "SELECT 1::SMALLINT AS x")).await, Contract, "contract of 1.0.1");
}

#[tokio::test]
async fn a_table_may_be_added_but_not_renamed_or_hidden() {
    let (catchment, base) = (Catchment::in_memory(), |version| p(version, "SELECT 1 AS x"));
    let hidden = |table: &'static str, sql: &'static str| {
        ripple("hidden", move |pond| async move { pond.write_table(table, pond.sql(sql).await?).private().await.map(drop) })
    };
    let once =
        ripple(
            "once",
            |pond| async move { if pond.previous_f().is_none() { put(pond, "seed", "SELECT 1").await } else { Ok(()) } },
        );
    release(&catchment, base("1.0.0").with_ripple(once).with_ripple(hidden("work", "SELECT 1 AS a"))).await.unwrap();
    ran(&catchment, "p").await;
    release(&catchment, base("1.1.0").with_ripple(writes("u", "SELECT 1")).with_ripple(hidden("work", "SELECT 'x' AS b")))
        .await
        .unwrap();
    refused(
        release(&catchment, base("1.2.0").with_ripple(writes("v", "SELECT 1"))).await,
        Contract,
        "no ripple writes the table u",
    );
    refused(release(&catchment, base("1.2.1").with_ripple(hidden("u", "SELECT 1"))).await, Contract, "u has become private");
    release(&catchment, base("1.2.2").with_ripple(writes("u", "SELECT 1"))).await.unwrap();

    catchment.deploy(pond("nosy 1.0.0", &["p 1.0.0"]).with_ripple(writes("t", "FROM p.work"))).await.unwrap();
    refused(catchment.run("nosy").await, Plan, "p.work is private");
}

#[tokio::test]
async fn a_transaction_obeys_the_contract_and_runs_no_ripples() {
    let (probe, sql) = (Probe::default(), "SELECT 1 AS n");
    let catchment = deployed([view("p 1.0.0", "shop 1.0.0", "v", "FROM shop.t").with_ripple(probe.writes("t", sql))]).await;
    publish(&catchment, "shop", 1).await;
    ran(&catchment, "p").await;
    publish(&catchment, "p", 2).await;
    refused(catchment.transaction("p", |pond| put(pond, "t", "SELECT 1 AS m")).await, Contract, "column n of t is gone");
    assert_eq!((probe.count(), rows(&catchment, "FROM p.t").await), (1, vec!["2".to_owned()]));
    catchment.transaction("shop", |pond| put(pond, "free", "SELECT 1 AS m")).await.unwrap();
    catchment.transaction("shop", |pond| put(pond, "free", "SELECT 'never deployed'")).await.unwrap();

    catchment.rebuild("p.v").await.unwrap();
    refused(release(&catchment, p("1.0.0", sql)).await, Contract, "the table v is gone");
    release(&catchment, view("p 1.0.0", "shop 1.0.0", "v", "FROM shop.t")).await.unwrap();
}

#[tokio::test]
async fn pins_hold_in_both_directions_and_a_rollback_answers_to_its_own_contract() {
    let (old, new) = (|| p("1.0.0", "SELECT 1 AS x"), || p("1.1.0", "SELECT 1 AS x, 2 AS y"));
    let reader =
        |version, pin| pond(&format!("q {version}"), &[&format!("p {pin}")]).with_ripple(writes("t", "SELECT x FROM p.t"));
    let catchment = Catchment::in_memory();
    release(&catchment, old()).await.unwrap();
    refused(catchment.deploy(reader("1.1.0", "1.1.0")).await, Contract, "q 1.1.0 requires p 1.1.0, but 1.0.0 is deployed");
    release(&catchment, new()).await.unwrap();
    catchment.deploy(reader("1.1.0", "1.1.0")).await.unwrap();
    refused(catchment.deploy(old()).await, Contract, "older than 1.1.0");
    refused(catchment.deploy(old().rollback()).await, Contract, "while q 1.1.0 requires 1.1.0");

    catchment.deploy(reader("1.0.0", "1.0.0").rollback()).await.unwrap();
    release(&catchment, old().rollback()).await.unwrap();
    assert_eq!(rows(&catchment, "FROM p.t").await, ["1"]);
    refused(release(&catchment, p("1.2.0", "SELECT 1 AS x")).await, Contract, "contract of 1.1.0: the column y");
}

#[tokio::test]
async fn a_program_cannot_run_a_version_that_another_has_replaced() {
    let (lake, reads) = (Lake::new().await, |version, sql| pond(version, &["p 1.0.0"]).with_ripple(writes("t", sql)));
    release(&lake.catchment, p("1.0.0", "SELECT 1 AS x")).await.unwrap();
    release(&lake.another().await, p("1.1.0", "SELECT 2 AS x")).await.unwrap();
    refused(lake.catchment.run("p").await, Plan, "contains p 1.0.0, but another program has deployed 1.1.0");
    lake.catchment.deploy(reads("q 1.0.0", "FROM p_v1.t")).await.unwrap();
    ran(&lake.catchment, "q").await;
    assert_eq!(lake.rows("FROM q.t").await, ["2"]);
    lake.catchment.deploy(reads("q 1.0.1", "FROM p_v2.t")).await.unwrap();
    refused(lake.catchment.run("q").await, Plan, "pins major version 1 of p");
}

#[tokio::test]
async fn a_sleeping_pond_does_not_run_even_for_its_readers() {
    let probe = Probe::default();
    let shop = |version| PondCode::new("shop", version).with_ripple(probe.writes("t", "SELECT 1 AS n"));
    let catchment = deployed([shop("1.0.0"), pond("p 1.0.0", &["shop 1.0.0"]).with_ripple(writes("t", "FROM shop.t"))]).await;
    ran(&catchment, "shop").await;
    catchment.sleep("shop").await.unwrap();
    catchment.deploy(shop("1.1.0")).await.unwrap();
    refused(catchment.run("shop").await, Plan, "is asleep");
    assert_eq!((ran(&catchment, "p").await, probe.count(), state(&catchment, "shop").await), (Published, 1, PondState::Asleep));
    catchment.wake("shop").await.unwrap();
    assert_eq!((ran(&catchment, "p").await, probe.count()), (Published, 2));
    refused(catchment.sleep("shop_v2").await, Missing, "there is no pond shop_v2");
}

#[tokio::test]
async fn a_removed_line_comes_back_whole_and_a_wiped_one_empty() {
    let mut lake = Lake::new().await;
    let adds = ripple("adds", |pond| async move {
        pond.write_object("model", b"weights").await?;
        pond.append_table("t", pond.sql("SELECT 1 AS x").await?).await?.aggregate("x", [agg::count()]).merge("v").await.map(drop)
    });
    let code = PondCode::new("p", "1.0.0").with_ripple(adds);
    release(&lake.catchment, code.clone()).await.unwrap();
    lake.catchment.remove("p").await.unwrap();
    assert_eq!((lake.catchment.tables().await.unwrap(), state(&lake.catchment, "p").await), (vec![], PondState::Removed));
    refused(lake.catchment.transaction("p", |pond| put(pond, "u", "SELECT 1")).await, Missing, "not deployed");
    release(&lake.catchment, code).await.unwrap();
    assert_eq!(lake.rows("FROM p.v").await, ["1 2"]);

    let (bystander, old) = (lake.another().await, lake.info("t").await.location);
    bystander.tables().await.unwrap();
    lake.catchment.wipe("p").await.unwrap();
    lake.reopen().await;
    assert!(lake.catchment.status().await.unwrap().is_empty() && bystander.objects().await.unwrap().is_empty());
    refused(lake.catchment.history("p", 1).await, Missing, "there is no pond p");
    let files = walkdir::WalkDir::new(lake.path("p/v1")).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let mut left = files.map(|file| file.into_path());
    assert!(left.all(|file| file.starts_with(lake.path("p/v1/_runs")) || file.starts_with(lake.path("p/v1/_journal"))));

    release(&bystander, p("1.0.0", "SELECT 'no contract' AS y")).await.unwrap();
    assert_eq!(
        (past(&lake.catchment, "p").await, lake.rows("FROM p.t").await),
        (vec![Published], vec!["no contract".to_owned()])
    );
    assert_ne!(lake.info("t").await.location, old);
}

#[tokio::test]
async fn removing_the_served_major_serves_another_and_what_was_never_deployed_stays_reachable() {
    let catchment = Catchment::in_memory();
    publish(&catchment, "p", 0).await;
    refused(catchment.remove("p").await, Plan, "can only be wiped");
    release(&catchment, p("1.0.0", "SELECT 1 AS n")).await.unwrap();
    release(&catchment, p("2.0.0", "SELECT 2 AS n")).await.unwrap();
    let all = "FROM p.t UNION ALL FROM p_v0.t";
    assert_eq!(rows(&catchment, all).await, ["0", "1"]);
    catchment.remove("p_v1").await.unwrap();
    assert_eq!(rows(&catchment, all).await, ["0", "2"]);
    catchment.wipe("p_v0").await.unwrap();
    refused(catchment.query(all).await, Missing, "does not exist");

    catchment.deploy(pond("q 1.0.0", &["p 1.0.0"]).with_ripple(writes("t", "FROM p.t"))).await.unwrap();
    assert_eq!(ran(&catchment, "q").await, Parked);
}

#[tokio::test]
async fn a_runs_number_never_means_two_majors_or_one_major_two_runs() {
    let catchment = Catchment::in_memory();
    for (version, sql) in [("1.0.0", "SELECT 1 AS n"), ("1.1.0", "SELECT 2 AS n"), ("2.0.0", "SELECT 3 AS n")] {
        release(&catchment, p(version, sql)).await.unwrap();
    }
    let both = "FROM p.t AS a, p_v1.t AS b";
    refused(catchment.query(both).as_of("p", 1).await, Plan, "as of two runs");
    assert_eq!(lines(catchment.query(both).as_of("p_v1", 1).await.unwrap()).await, ["1 1"]);
    refused(catchment.restore("p", 1).await, Plan, "write p_v1 or p_v2");
    refused(catchment.rebuild("p.t").await, Plan, "write p_v1 or p_v2");
    catchment.restore("p_v1", 1).await.unwrap();
    assert_eq!(rows(&catchment, "FROM p.t AS a, p_v2.t AS b").await, ["1 3"]);
}

#[tokio::test]
async fn a_first_type_breaks_no_contract_and_a_wider_one_may() {
    let lake = Lake::new().await;
    release(&lake.catchment, p("1.0.0", "SELECT 1 AS n")).await.unwrap();
    let import = async |text: &str| {
        std::fs::write(lake.path("a.csv"), text).unwrap();
        lake.refresh(|pond| pond.upsert("u", pond.read_files(lake.path("a.csv"))).pk("id").add_columns()).await
    };
    import("id,n\n1,\n").await.unwrap();
    import("id,n\n2,7\n").await.unwrap();
    refused(import("id,n\n3,0.5\n").await, Contract, "the column n of u has changed from Int64 to Float64");
}
