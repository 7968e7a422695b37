//! What `cargo fuzz` calls: a function for each parser, which has to return, whatever its bytes.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Float64Array, Int64Array, LargeListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use serde_json::{Map, Value, json};

use crate::acc::Udwf;
use crate::agg::Udaf;
use crate::builder::Plan;
use crate::catchment::Catchment;
use crate::definition::Reference;
use crate::error::Result;
use crate::pond::Manifest;
use crate::storage::{
    Audit, Catalog, DocumentStore, Objects, Position, PromisedColumns, Record, Storage, Stores, decode, encode,
};
use crate::{acc, agg};

fn run(work: impl Future<Output = Result<()>>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("it needs nothing from the system");
    // A run turns a panic into an error.
    let message = runtime.block_on(work).err().map(|error| error.to_string()).unwrap_or_default();
    assert!(!message.contains("panicked: "), "{message}");
}

/// A table's name, a pond's and a position. Each that is read is spelt so that it reads the same.
pub fn reference(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(reference) = Reference::parse(&text)
        && reference.pond.iter().all(|pond| Catalog::check_name(pond).is_ok())
    {
        assert_eq!(Reference::parse(&reference.to_string()).ok(), Some(reference));
    }
    if let Ok(position) = text.parse::<Position>() {
        assert_eq!(position.to_string().parse().ok(), Some(position));
    }
}

/// A plan, with the SQL in it. One that is valid and names no outside folder is run.
pub fn plan(bytes: &[u8]) {
    let Ok(plan) = Plan::from_json(&String::from_utf8_lossy(bytes)) else { return };
    if plan.sources().is_empty() {
        run(async {
            let catchment = Catchment::builder().memory_limit(64 << 20).in_memory();
            catchment.execute("CREATE TABLE s.t (PRIMARY KEY (id)) AS SELECT 1 AS id, 'a' AS g, 0.5 AS x").await?;
            catchment.run_plan(&plan).await?;
            catchment.execute("INSERT INTO s.t VALUES (2, NULL, 1.5)").await?;
            catchment.run_plan(&plan).await.map(drop)
        });
    }
}

/// A `pond.toml`.
pub fn manifest(bytes: &[u8]) {
    Manifest::parse(&String::from_utf8_lossy(bytes), Path::new("/pond")).ok();
}

/// A file of the log; or a map from paths to bodies, which get the right checksums and are opened as the pond `p`.
pub fn record(bytes: &[u8]) {
    decode::<Record>(bytes, String::new).ok();
    let Ok(mut files) = serde_json::from_slice::<Map<String, Value>>(bytes) else { return };
    let columns = Schema::new(["id", "n"].map(|name| Field::new(name, DataType::Int64, true)).to_vec());
    files.values_mut().for_each(|body| set_schemas(body, &json!(PromisedColumns(columns.clone().into()))));
    run(async {
        let data = Arc::new(Objects::in_memory());
        for (path, body) in &files {
            data.replace(path, encode(body)?).await?;
        }
        let catalog =
            Catalog::new(Storage::new(Stores { data, catalog: None, read_only: false }, crate::storage::Pool::new(4 << 20)));
        let (line, _) = catalog.served("p").await?;
        line.audit(&mut Audit::default()).await?;
        for (name, table) in &line.latest().await?.tables {
            drop((table.layout.key_names(), table.layout.visible_columns(), table.rows(), table.bytes()));
            line.changes(name, table, Position { run: 0, ..table.position() }).await?.ok();
        }
        line.summarise().await?;
        let ever = chrono::DateTime::<chrono::Utc>::MAX_UTC;
        line.collect(line.known_state().ripe(ever), Some(ever)).await.map(drop)
    });
}

/// A schema's bytes are Arrow's to parse. It panics at bad ones, which Millpond catches but a fuzzer would not let it.
fn set_schemas(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match name.as_str() {
            "schema" => *value = schema.clone(),
            "contracts" => *value = json!({}),
            _ => set_schemas(value, schema),
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| set_schemas(item, schema)),
        _ => {}
    }
}

/// A group's stored state, as that of each metric that has a spelling of its own. It takes in a row, and gives a result.
pub fn state(bytes: &[u8]) {
    let (pair, single) = ([agg::pearson_correlation("x", "y"), agg::ols_intercept("x", "y")], [agg::sum, agg::mean, agg::stddev]);
    let totals = pair.into_iter().chain(single.map(|of| of("x"))).chain([agg::product("x"), agg::bit_or("x"), agg::count()]);
    let (smooth, plain) =
        ([acc::ema("x", 0.5), acc::tema("x", 0.5), acc::convolution("x", [1.0, 2.0])], [acc::sum, acc::product]);
    let running = Vec::from_iter(smooth.into_iter().chain(plain.map(|of| of("x"))).chain([acc::lag("x", 2), acc::count()]));
    let inputs: [ArrayRef; 2] = [Arc::new(Int64Array::from(vec![3])), Arc::new(Float64Array::from(vec![0.1]))];
    for metric in totals {
        for input in &inputs {
            let total = || {
                let fold = Udaf::new(&metric, vec![input.data_type().clone(); metric.columns.len()])?.fold;
                let mut groups = fold.groups()?;
                groups.grow(1);
                groups.merge(&stored(bytes, &fold.state_type())?, &[0])?;
                groups.update(&vec![input.clone(); metric.columns.len()], &[0], None)?;
                fold.finish(&groups.emit(1)?)
            };
            total().ok();
        }
    }
    for (metric, input) in running.iter().flat_map(|metric| inputs.iter().map(move |input| (metric, input))) {
        let next = || {
            let fields = vec![Field::new("x", input.data_type().clone(), true); 2];
            let running = Udwf::new(metric, fields.into(), None)?.running;
            running.run(&[input.clone(), input.clone()], std::slice::from_ref(&(0..1)), &stored(bytes, &running.state_type())?)
        };
        next().ok();
    }
}

fn stored(bytes: &[u8], data_type: &DataType) -> Result<ArrayRef> {
    let numbers = Int64Array::from_iter_values(bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes));
    Ok(match data_type {
        DataType::LargeList(item) => {
            let (offsets, items) = (OffsetBuffer::from_lengths([numbers.len()]), cast(&numbers, item.data_type())?);
            Arc::new(LargeListArray::try_new(item.clone(), offsets, items, None)?)
        }
        DataType::Int64 => Arc::new(Int64Array::from(vec![numbers.values().first().copied().unwrap_or(0)])),
        _ => cast(&BinaryArray::from(vec![bytes]), data_type)?,
    })
}

/// Each seed as it is, and with some of its bytes changed.
#[test]
fn no_parser_panics_at_its_seeds_or_near_them() {
    let parsers =
        [("reference", reference as fn(&[u8])), ("plan", plan), ("manifest", manifest), ("record", record), ("state", state)];
    for (name, parser) in parsers {
        for seed in std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let (seed, mut rng) = (std::fs::read(seed.unwrap().path()).unwrap(), fastrand::Rng::with_seed(0));
            parser(&seed);
            for _ in 0..40 {
                let mut bytes = seed.clone();
                bytes[rng.usize(..seed.len())] = seed[rng.usize(..seed.len())];
                parser(&bytes);
                parser(&bytes[..rng.usize(..seed.len())]);
            }
        }
    }
}
