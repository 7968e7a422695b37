//! `revenue` as a circuit of the `dbsp` crate, under the crossover benchmark's changes. Its argument is TPC-H's scale.
//!
//! The circuit has a worker for each core and keeps all of its state in memory. A time runs from handing it the changed columns
//! of the changed rows to having the output's change. Nothing is read from a file or written to one.

use std::time::Instant;

use dbsp::operator::Max;
use dbsp::utils::{Tup2, Tup3};
use dbsp::{IndexedZSetReader, Runtime, ZWeight};
use tpchgen::generators::{CustomerGenerator, LineItemGenerator, OrderGenerator};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PERCENTS: [f64; 6] = [0.01, 0.1, 1.0, 10.0, 30.0, 100.0];
const ROUNDS: usize = 11;

/// A row's number, by which a round picks it, its join key, and its other columns.
type Table<V> = Vec<(i64, i64, V)>;
type Change<V> = Vec<Tup2<i64, Tup2<V, ZWeight>>>;

fn whole<V: Clone>(table: &Table<V>) -> Change<V> {
    table.iter().map(|(_, key, values)| Tup2(*key, Tup2(values.clone(), 1))).collect()
}

fn update<V: Clone>(table: &mut Table<V>, round: i64, percent: f64, edit: impl Fn(&mut V)) -> Change<V> {
    let is_picked = |number: i64| (number + round * 7919) * 2_654_435_761 % 1_000_003 % 1_000_000 < (percent * 10_000.0) as i64;
    let mut change = Vec::new();
    for (_, key, values) in table.iter_mut().filter(|(number, ..)| is_picked(*number)) {
        change.push(Tup2(*key, Tup2(values.clone(), -1)));
        edit(values);
        change.push(Tup2(*key, Tup2(values.clone(), 1)));
    }
    change
}

/// A figure of `/proc/self/status`, in MiB.
fn memory(name: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().nth(1)?.parse::<u64>().ok()? >> 10)
}

fn main() -> anyhow::Result<()> {
    let scale = std::env::args().nth(1).map_or(Ok(0.1), |text| text.parse())?;
    let lines = LineItemGenerator::new(scale, 1, 1).into_iter();
    let mut lines = Table::from_iter(lines.map(|line| {
        (line.l_orderkey * 7 + i64::from(line.l_linenumber), line.l_orderkey, Tup2(line.l_extendedprice.0, line.l_discount.0))
    }));
    let orders = OrderGenerator::new(scale, 1, 1).into_iter();
    let mut orders = Table::from_iter(
        orders.map(|order| (order.o_orderkey, order.o_orderkey, Tup2(order.o_custkey, order.o_orderdate.to_unix_epoch()))),
    );
    let customers = CustomerGenerator::new(scale, 1, 1).into_iter();
    let mut customers =
        Table::from_iter(customers.map(|customer| (customer.c_custkey, customer.c_custkey, customer.c_nationkey)));

    let (mut circuit, (inputs, output)) = Runtime::init_circuit(std::thread::available_parallelism()?.get(), |circuit| {
        let (lines, line_input) = circuit.add_input_indexed_zset::<i64, Tup2<i64, i64>>();
        let (orders, order_input) = circuit.add_input_indexed_zset::<i64, Tup2<i64, i32>>();
        let (customers, customer_input) = circuit.add_input_indexed_zset::<i64, i64>();
        let nets = lines
            .join_index(&orders, |_, Tup2(price, discount), Tup2(customer, day)| {
                Some((*customer, Tup2(*day, price * (100 - discount))))
            })
            .join_index(&customers, |_, Tup2(day, net), nation| Some((Tup2(*nation, *day), *net)));
        let totals = nets.aggregate_linear(|net| Tup2(*net, 1i64));
        let revenue =
            totals.join_index(&nets.aggregate(Max), |group, Tup2(sum, count), top| Some((*group, Tup3(*sum, *count, *top))));
        Ok(((line_input, order_input, customer_input), revenue.accumulate_output()))
    })?;
    let mut step = |mut change: (Change<_>, Change<_>, Change<_>)| {
        let started = Instant::now();
        inputs.0.append(&mut change.0);
        inputs.1.append(&mut change.1);
        inputs.2.append(&mut change.2);
        circuit.transaction()?;
        let rows = output.concat().consolidate().iter().count();
        anyhow::Ok((started.elapsed().as_secs_f64() * 1000.0, rows))
    };

    let before = memory("VmRSS").unwrap_or(0);
    let peak = || memory("VmHWM").unwrap_or(0).saturating_sub(before);
    let (ms, rows) = step((whole(&lines), whole(&orders), whole(&customers)))?;
    println!("first build: {ms:.0} ms, {rows} rows, peak {} MiB", peak());
    let mut round = 0;
    for percent in PERCENTS {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            round += 1;
            let change = (
                update(&mut lines, round, percent, |line| line.0 += 100),
                update(&mut orders, round, percent, |order| order.1 += if round % 2 == 0 { 1 } else { -1 }),
                update(&mut customers, round, percent, |nation| *nation = (*nation + 1) % 25),
            );
            times.push(step(change)?.0);
        }
        times.sort_by(f64::total_cmp);
        println!("{percent}%: {:.1} ms, peak {} MiB", times[ROUNDS / 2], peak());
    }
    Ok(())
}
