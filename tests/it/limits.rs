//! What lies past a limit is refused, and what lies just within it is stored and read again.

use std::sync::Arc;

use millpond::ErrorKind::Limit;
use millpond::arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray, StructArray};
use millpond::arrow::buffer::OffsetBuffer;
use millpond::arrow::datatypes::Field;
use millpond::prelude::*;
use millpond::{PondCode, Ripple};

use crate::delta;
use crate::lake::{Lake, refused};

fn one() -> ArrayRef {
    Arc::new(Int64Array::from(vec![1]))
}

async fn store(lake: &Lake, columns: impl IntoIterator<Item = (String, ArrayRef)>) -> Result<()> {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    lake.catchment.transaction("p", |pond| async move { pond.write_table("t", rows).await.map(drop) }).await
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_are_limited_in_number_name_and_depth() {
    let mut lake = Lake::new().await;
    refused(store(&lake, (0..10_001).map(|n| (format!("c{n}"), one()))).await, Limit, "10000 columns");
    refused(store(&lake, [("é".repeat(2049), one())]).await, Limit, "4096 bytes");
    let wrap = |inner: ArrayRef, _| Arc::new(StructArray::try_from(vec![("a", inner)]).unwrap()) as ArrayRef;
    refused(store(&lake, [("deep".into(), (0..33).fold(one(), wrap))]).await, Limit, "the column deep nests over 32 levels");

    store(&lake, [("é".repeat(2048), (0..32).fold(one(), wrap))]).await.unwrap();
    lake.reopen().await;
    assert_eq!(delta::rows(&lake, "t").await, [format!("{}1{}", "{a: ".repeat(32), "}".repeat(32))]);
    assert_eq!(lake.rows("FROM p.t").await, delta::rows(&lake, "t").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_is_limited_and_a_batch_of_many_is_not() {
    let lake = Lake::new().await;
    for is_list in [false, true] {
        let texts = |mebibytes: &[usize]| {
            let texts = Arc::new(StringArray::from_iter_values(mebibytes.iter().map(|size| "x".repeat(size << 20))));
            let (item, offsets) =
                (Field::new("item", millpond::arrow::datatypes::DataType::Utf8, true), mebibytes.iter().map(|_| 1));
            let lists = ListArray::new(item.into(), OffsetBuffer::from_lengths(offsets), texts.clone(), None);
            [("text".to_owned(), if is_list { Arc::new(lists) as ArrayRef } else { texts })]
        };
        refused(store(&lake, texts(&[0, 65, 0])).await, Limit, "a row may take 64 MiB");
        store(&lake, texts(&[33, 0, 33])).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_weight_that_joins_have_multiplied_is_never_spelt_out() {
    let lake = Lake::new().await;
    let set = async |rows: u32| {
        let sql = format!("SELECT 1 AS k FROM range({rows})");
        lake.write(&sql, |pond, rows| pond.merge_table("t", rows).keyless()).await.unwrap()
    };
    let view = |pond: &Pond| {
        let t = || pond.trickle("t").p(1.0);
        t().join(t(), "k").top(1, "k").merge("v").keyless()
    };
    set(1).await;
    lake.refresh(view).await.unwrap();
    set(4000).await;
    lake.check(view, "over_memory", "SELECT 1").await;
}

#[tokio::test]
async fn long_or_deep_text_is_refused_before_it_is_parsed() {
    let spaces = " ".repeat(16 << 20);
    refused(millpond::Plan::from_json(&format!("{{{spaces}}}")), Limit, "16 MiB");
    refused(Catchment::in_memory().query(&format!("SELECT{spaces}1")).await, Limit, "16 MiB");
    let deep = format!("{}{}", r#"[{"op": "union_all", "with": "#.repeat(10_000), "[]}]".repeat(10_000));
    let plan = millpond::Plan::from_json(&format!(r#"{{"format": 1, "pond": "p", "trickles": [{deep}]}}"#));
    refused(plan, millpond::ErrorKind::Plan, "not valid");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pond_has_up_to_a_thousand_ripples() {
    let idle = |number: u32| Ripple::new(number.to_string(), |_| async { Result::<()>::Ok(()) });
    let pond = |ripples| (0..ripples).map(idle).fold(PondCode::new("p", "1.0.0"), PondCode::with_ripple);
    let catchment = Catchment::in_memory();
    refused(catchment.deploy(pond(1001)).await, Limit, "1000 ripples");
    catchment.deploy(pond(1000)).await.unwrap();
    assert_eq!(catchment.run("p").await.unwrap().ripples.len(), 1000);
}

#[tokio::test]
async fn a_recursion_that_never_ends_is_stopped() {
    let endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) FROM r";
    let rows = Catchment::in_memory().query(endless).await.unwrap();
    refused(rows.to_structs::<(i64,)>().await, Limit, "100000 rounds");
}
