//! Random plans, each built both as a trickle and as rows worked out by nested loops.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use millpond::prelude::*;
use proptest::prelude::*;

pub(super) const TABLES: [&str; 3] = ["a", "b", "c"];
/// An operand is cut down to this many columns, so that rows collide.
const WIDEST: usize = 4;

/// Any number, or NULL. NaN equals itself and is above the rest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value(Option<f64>);
pub(super) type Row = Vec<Value>;
type Formula<'a, T> = &'a dyn Fn(&Row) -> T;
pub(super) type Tables = [Vec<Row>; 3];

impl Value {
    pub(super) fn new(number: Option<f64>) -> Self {
        Self(number.map(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }))
    }

    pub(super) fn get(self) -> Option<f64> {
        self.0
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.zip(other.0).map_or(self.0.is_some().cmp(&other.0.is_some()), |(a, b)| a.total_cmp(&b))
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

/// A column is picked by a number, modulo how many there are.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Table(usize),
    Filter(Box<Node>, u8, [usize; 2]),
    Mutate(Box<Node>, u8, [usize; 2]),
    Select(Box<Node>, Vec<usize>),
    Join { sides: Box<[Node; 2]>, how: u8, on: Vec<[usize; 2]>, shared: bool },
    Aggregate(Box<Node>, Vec<usize>, Vec<(u8, usize)>),
}

pub(super) fn plan() -> impl Strategy<Value = Node> {
    use prop::collection::vec;
    let (column, pair) = (|| 0..12usize, || [0..12usize, 0..12usize]);
    let steps = move |inner: BoxedStrategy<Node>| {
        let child = || inner.clone().prop_map(Box::new);
        prop_oneof![
            1 => (child(), 0..5u8, pair()).prop_map(|(child, form, columns)| Node::Filter(child, form, columns)),
            1 => (child(), 0..4u8, pair()).prop_map(|(child, form, columns)| Node::Mutate(child, form, columns)),
            1 => (child(), vec(column(), 1..4)).prop_map(|(child, columns)| Node::Select(child, columns)),
            5 => ([inner.clone(), inner.clone()], 0..6u8, vec(pair(), 1..3), any::<bool>())
                .prop_map(|(sides, how, on, shared)| Node::Join { sides: Box::new(sides), how, on, shared }),
            3 => (child(), vec(column(), 0..3), vec((0..5u8, column()), 1..4)).prop_map(|(child, by, metrics)| Node::Aggregate(child, by, metrics)),
        ]
    };
    steps((0..3usize).prop_map(Node::Table).prop_recursive(3, 12, 2, steps).boxed())
}

#[derive(Clone)]
struct Column {
    name: String,
    /// Whether floats add its values up without rounding, as the twin's sums need.
    is_exact: bool,
}

pub(super) struct Twin {
    pub(super) trickle: Trickle,
    pub(super) rows: Vec<Row>,
    columns: Vec<Column>,
}

fn fresh(names: &mut usize, is_exact: bool) -> Column {
    *names += 1;
    Column { name: format!("n{names}"), is_exact }
}

/// Distinct positions among `len`.
fn pick(numbers: &[usize], len: usize) -> Vec<usize> {
    let mut picked = Vec::new();
    numbers.iter().map(|number| number % len).for_each(|at| picked.extend((!picked.contains(&at)).then_some(at)));
    picked
}

pub(super) fn build(node: &Node, pond: &Pond, tables: &Tables, names: &mut usize) -> Twin {
    match node {
        Node::Table(table) => {
            let columns: Vec<_> = (0..4).map(|_| fresh(names, true)).collect();
            let list: Vec<_> =
                ["id", "k", "v", "x"].iter().zip(&columns).map(|(old, new)| format!("{old} AS {}", new.name)).collect();
            Twin {
                trickle: pond.trickle(format!("src.{}", TABLES[*table])).p(1.0).select(list),
                rows: tables[*table].clone(),
                columns,
            }
        }
        Node::Filter(child, form, columns) => build(child, pond, tables, names).filter(*form, *columns),
        Node::Mutate(child, form, columns) => build(child, pond, tables, names).mutate(*form, *columns, names),
        Node::Select(child, columns) => build(child, pond, tables, names).select(columns),
        Node::Join { sides, how, on, shared } => {
            let [left, right] = sides.each_ref().map(|side| build(side, pond, tables, names));
            let right = if right.columns.len() > WIDEST { right.select(&[on[0][1], 1, 5, 6]) } else { right };
            left.join(right, *how, on, *shared)
        }
        Node::Aggregate(child, by, metrics) => build(child, pond, tables, names).aggregate(by, metrics, names),
    }
}

impl Twin {
    fn filter(mut self, form: u8, columns: [usize; 2]) -> Self {
        let [a, b] = columns.map(|number| number % self.columns.len());
        let (x, y, one) = (&self.columns[a].name, &self.columns[b].name, Value::new(Some(1.0)));
        let known = |row: &Row| row[a].0.is_some() && row[b].0.is_some();
        let (sql, passes): (_, Formula<bool>) = match form {
            0 => (format!("{x} >= 1"), &|row| row[a] >= one),
            1 => (format!("{x} IS NULL"), &|row| row[a].0.is_none()),
            2 => (format!("{x} <= {y}"), &|row| known(row) && row[a] <= row[b]),
            3 => (format!("{x} = {y}"), &|row| known(row) && row[a] == row[b]),
            _ => (format!("{x} = 1 OR {y} IS NULL"), &|row| row[a] == one || row[b].0.is_none()),
        };
        self.rows.retain(passes);
        Self { trickle: self.trickle.filter(sql), ..self }
    }

    fn mutate(mut self, form: u8, columns: [usize; 2], names: &mut usize) -> Self {
        let [a, b] = columns.map(|number| number % self.columns.len());
        let (x, y) = (&self.columns[a].name, &self.columns[b].name);
        let (sql, value): (_, Formula<Option<f64>>) = match form {
            0 => (format!("{x} + {y}"), &|row| Some(row[a].0? + row[b].0?)),
            1 => (format!("coalesce({x}, {y})"), &|row| row[a].0.or(row[b].0)),
            2 => (format!("coalesce({x}, 1)"), &|row| row[a].0.or(Some(1.0))),
            _ => (format!("CAST({x} AS DOUBLE)"), &|row| row[a].0),
        };
        // The sign of a NaN that arithmetic makes depends on the processor, and comparisons see it.
        let sql = if form == 0 { format!("CASE WHEN isnan(CAST({sql} AS DOUBLE)) THEN NULL ELSE {sql} END") } else { sql };
        self.rows.iter_mut().for_each(|row| row.push(Value::new(value(row).filter(|x| form != 0 || !x.is_nan()))));
        let column = fresh(names, self.columns[a].is_exact && self.columns[b].is_exact);
        let trickle = self.trickle.mutate([(&column.name, sql)]);
        self.columns.push(column);
        Self { trickle, ..self }
    }

    fn select(self, numbers: &[usize]) -> Self {
        let kept = pick(numbers, self.columns.len());
        let columns: Vec<_> = kept.iter().map(|&at| self.columns[at].clone()).collect();
        let rows = self.rows.iter().map(|row| kept.iter().map(|&at| row[at]).collect()).collect();
        Self { trickle: self.trickle.select(columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>()), rows, columns }
    }

    fn join(self, mut right: Self, how: u8, on: &[[usize; 2]], shared: bool) -> Self {
        let side = |side: usize, twin: &Self| pick(&on.iter().map(|pair| pair[side]).collect::<Vec<_>>(), twin.columns.len());
        let on: Vec<_> = side(0, &self).into_iter().zip(side(1, &right)).collect();
        if shared {
            let old = right.columns.clone();
            on.iter().for_each(|&(l, r)| right.columns[r].name.clone_from(&self.columns[l].name));
            let list: Vec<_> = old.iter().zip(&right.columns).map(|(old, new)| format!("{} AS {}", old.name, new.name)).collect();
            right.trickle = right.trickle.select(list);
        }
        let keys: Vec<_> = on.iter().map(|&(l, r)| (self.columns[l].name.clone(), right.columns[r].name.clone())).collect();
        let join =
            [Trickle::join, Trickle::left_join, Trickle::right_join, Trickle::full_join, Trickle::semi_join, Trickle::anti_join];
        let trickle = join[how as usize](&self.trickle, &right.trickle, keys);

        let matches = |left: &Row, right: &Row| on.iter().all(|&(l, r)| left[l].0.is_some() && left[l] == right[r]);
        let is_matched = |left: &Row| right.rows.iter().any(|right| matches(left, right));
        if how >= 4 {
            return Self {
                trickle,
                rows: self.rows.iter().filter(|row| is_matched(row) == (how == 4)).cloned().collect(),
                ..self
            };
        }
        let [no_left, no_right] = [&self, &right].map(|side| vec![Value(None); side.columns.len()]);
        let mut pairs: Vec<_> =
            self.rows.iter().flat_map(|l| right.rows.iter().map(move |r| (l, r))).filter(|(l, r)| matches(l, r)).collect();
        pairs.extend(self.rows.iter().filter(|l| matches!(how, 1 | 3) && !is_matched(l)).map(|l| (l, &no_right)));
        pairs.extend(right.rows.iter().filter(|r| how >= 2 && !self.rows.iter().any(|l| matches(l, r))).map(|r| (&no_left, r)));

        let shared = if shared { &on[..] } else { &[] };
        let own: Vec<_> = (0..right.columns.len()).filter(|at| !shared.iter().any(|(_, r)| r == at)).collect();
        let joined = |(left, right): (&Row, &Row)| {
            let mut row = left.clone();
            shared.iter().for_each(|&(l, r)| row[l] = Value(left[l].0.or(right[r].0)));
            row.into_iter().chain(own.iter().map(|&at| right[at])).collect()
        };
        let mut columns = self.columns.clone();
        shared.iter().for_each(|&(l, r)| columns[l].is_exact &= right.columns[r].is_exact);
        columns.extend(own.iter().map(|&at| right.columns[at].clone()));
        Self { trickle, rows: pairs.into_iter().map(joined).collect(), columns }
    }

    fn aggregate(self, by: &[usize], metrics: &[(u8, usize)], names: &mut usize) -> Self {
        let by = pick(by, self.columns.len());
        let mut groups = BTreeMap::<Row, Vec<&Row>>::from_iter(by.is_empty().then(Default::default));
        self.rows.iter().for_each(|row| groups.entry(by.iter().map(|&at| row[at]).collect()).or_default().push(row));
        let mut rows: Vec<_> = groups.keys().cloned().collect();
        let (mut columns, mut calls) = (by.iter().map(|&at| self.columns[at].clone()).collect::<Vec<_>>(), Vec::new());
        let group_names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();

        for &(kind, number) in metrics {
            let at = number % self.columns.len();
            let Column { name, is_exact } = &self.columns[at];
            let kind = if *is_exact { kind } else { kind % 3 };
            for (row, members) in rows.iter_mut().zip(groups.values()) {
                let values = || members.iter().map(|member| member[at]).filter(|value| value.0.is_some());
                let sum = values().filter_map(Value::get).reduce(|a, b| a + b);
                row.push(Value::new(match kind {
                    0 => Some(members.len() as f64),
                    1 => values().min().and_then(Value::get),
                    2 => values().max().and_then(Value::get),
                    3 => sum,
                    _ => sum.map(|sum| sum / values().count() as f64),
                }));
            }
            let column = fresh(names, kind == 0 || (*is_exact && kind != 4));
            let metric = [agg::count(), agg::min(name), agg::max(name), agg::sum(name), agg::mean(name)][kind as usize].clone();
            calls.push(metric.alias(&column.name));
            columns.push(column);
        }
        Self { trickle: self.trickle.aggregate(group_names, calls), rows, columns }
    }
}
