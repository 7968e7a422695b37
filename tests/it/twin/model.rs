//! Random plans, each built both as a trickle and as rows worked out by nested loops.

use std::cmp::Ordering;

use millpond::prelude::*;
use proptest::prelude::*;

use super::metrics::Choice;

/// The pond whose sources have thousands of further rows, which its trickles filter out.
pub(super) const AMID_BALLAST: &str = "large";
pub(super) const TABLES: [&str; 3] = ["a", "b", "c"];
/// An operand is cut down to this many columns, so that rows collide.
const WIDEST: usize = 4;

/// Any number, or NULL. NaN equals itself and is above the rest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value(pub(super) Option<f64>);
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
    Join {
        sides: Box<[Node; 2]>,
        how: u8,
        on: Vec<[usize; 2]>,
        shared: bool,
    },
    Aggregate(Box<Node>, Vec<usize>, Vec<Choice>),
    Accumulate {
        child: Box<Node>,
        along: Vec<usize>,
        by: Vec<usize>,
        metrics: Vec<Choice>,
    },
    Distinct(Box<Node>),
    Union(Box<[Node; 2]>, Vec<[usize; 2]>),
    /// Each column with whether it ascends, and whether its NULLs come first.
    Top(Box<Node>, usize, Vec<(usize, bool, bool)>),
}

/// `accumulates` is how often, against five joins, a step is `accumulate`.
pub(super) fn plan(accumulates: u32) -> impl Strategy<Value = Node> {
    use prop::collection::vec;
    let (column, pair) = (|| 0..12usize, || [0..12usize, 0..12usize]);
    let steps = move |inner: BoxedStrategy<Node>| {
        let metrics = || vec((0..1000usize, pair()), 1..4);
        let child = || inner.clone().prop_map(Box::new);
        prop_oneof![
            1 => (child(), 0..5u8, pair()).prop_map(|(child, form, columns)| Node::Filter(child, form, columns)),
            1 => (child(), 0..4u8, pair()).prop_map(|(child, form, columns)| Node::Mutate(child, form, columns)),
            1 => (child(), vec(column(), 1..4)).prop_map(|(child, columns)| Node::Select(child, columns)),
            5 => ([inner.clone(), inner.clone()], 0..6u8, vec(pair(), 1..3), any::<bool>())
                .prop_map(|(sides, how, on, shared)| Node::Join { sides: Box::new(sides), how, on, shared }),
            4 => (child(), vec(column(), 0..3), metrics()).prop_map(|(child, by, metrics)| Node::Aggregate(child, by, metrics)),
            accumulates => (child(), vec(column(), 1..3), vec(column(), 0..2), metrics())
                .prop_map(|(child, along, by, metrics)| Node::Accumulate { child, along, by, metrics }),
            1 => child().prop_map(Node::Distinct),
            1 => ([inner.clone(), inner.clone()], vec(pair(), 1..4)).prop_map(|(sides, pairs)| Node::Union(Box::new(sides), pairs)),
            1 => (child(), 0..5usize, vec((column(), any::<bool>(), any::<bool>()), 1..3)).prop_map(|(child, n, order)| Node::Top(child, n, order)),
        ]
    };
    steps((0..3usize).prop_map(Node::Table).prop_recursive(3, 12, 2, steps).boxed())
}

/// What is known of a column's values, and so which metrics the twin can work out of them without rounding.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Values {
    Any,
    /// Floats add them up exactly.
    Short,
    /// Zero, or a small power of two: floats multiply them exactly too.
    Small,
    /// The same, in a column of integers.
    SmallIntegers,
}

impl Values {
    pub(super) fn and(self, other: Self) -> Self {
        if self < other { self } else { other }
    }
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) values: Values,
}

pub(super) struct Twin {
    pub(super) trickle: Trickle,
    pub(super) rows: Vec<Row>,
    pub(super) columns: Vec<Column>,
}

pub(super) fn fresh(names: &mut usize, values: Values) -> Column {
    *names += 1;
    Column { name: format!("n{names}"), values }
}

/// Distinct positions among `len`.
pub(super) fn pick(numbers: &[usize], len: usize) -> Vec<usize> {
    let mut picked = Vec::new();
    numbers.iter().map(|number| number % len).for_each(|at| picked.extend((!picked.contains(&at)).then_some(at)));
    picked
}

pub(super) fn build(node: &Node, pond: &Pond, tables: &Tables, names: &mut usize) -> Twin {
    match node {
        Node::Table(table) => {
            let columns = [Values::Short, Values::SmallIntegers, Values::SmallIntegers, Values::Small]
                .map(|values| fresh(names, values))
                .to_vec();
            let list: Vec<_> =
                ["id", "k", "v", "x"].iter().zip(&columns).map(|(old, new)| format!("{old} AS {}", new.name)).collect();
            let rows = pond.trickle(format!("src.{}", TABLES[*table])).p(1.0);
            Twin {
                trickle: if pond.name() == AMID_BALLAST { rows.filter("id BETWEEN 0 AND 7") } else { rows }.select(list),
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
        Node::Accumulate { child, along, by, metrics } => build(child, pond, tables, names).accumulate(along, by, metrics, names),
        Node::Distinct(child) => {
            let mut twin = build(child, pond, tables, names);
            twin.rows.sort();
            twin.rows.dedup();
            Twin { trickle: twin.trickle.distinct(), ..twin }
        }
        Node::Union(sides, pairs) => {
            let [left, right] = sides.each_ref().map(|side| build(side, pond, tables, names));
            left.union(right, pairs, names)
        }
        Node::Top(child, n, order) => build(child, pond, tables, names).top(*n, order),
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
        let column = fresh(
            names,
            self.columns[a].values.and(self.columns[b].values).and([Values::Short, Values::Small][usize::from(form > 0)]),
        );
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
        shared.iter().for_each(|&(l, r)| columns[l].values = columns[l].values.and(right.columns[r].values));
        columns.extend(own.iter().map(|&at| right.columns[at].clone()));
        Self { trickle, rows: pairs.into_iter().map(joined).collect(), columns }
    }

    fn union(self, other: Self, pairs: &[[usize; 2]], names: &mut usize) -> Self {
        let pairs: Vec<_> = pairs.iter().map(|[a, b]| [a % self.columns.len(), b % other.columns.len()]).collect();
        let columns: Vec<_> =
            pairs.iter().map(|&[a, b]| fresh(names, self.columns[a].values.and(other.columns[b].values))).collect();
        let item =
            |twin: &Self, side: usize, at: usize| format!("{} AS {}", twin.columns[pairs[at][side]].name, columns[at].name);
        let ours = self.trickle.select((0..pairs.len()).map(|at| item(&self, 0, at)).collect::<Vec<_>>());
        let theirs = other.trickle.select((0..pairs.len()).rev().map(|at| item(&other, 1, at)).collect::<Vec<_>>());
        let rows = [&self, &other].into_iter().enumerate().flat_map(|(side, twin)| twin.rows.iter().map(move |row| (side, row)));
        let rows = rows.map(|(side, row)| pairs.iter().map(|pair| row[pair[side]]).collect()).collect();
        Self { trickle: ours.union_all(theirs), rows, columns }
    }

    fn top(mut self, n: usize, order: &[(usize, bool, bool)]) -> Self {
        let order: Vec<_> =
            order.iter().map(|&(number, ascends, nulls_first)| (number % self.columns.len(), ascends, nulls_first)).collect();
        let item = |&(at, ascends, nulls_first): &(usize, bool, bool)| {
            format!(
                "{} {} NULLS {}",
                self.columns[at].name,
                if ascends { "ASC" } else { "DESC" },
                if nulls_first { "FIRST" } else { "LAST" }
            )
        };
        let trickle = self.trickle.top(n, order.iter().map(item).collect::<Vec<_>>().join(", "));
        sort(&mut self.rows, &order);
        self.rows.truncate(n);
        Self { trickle, ..self }
    }
}

/// By some columns, each with whether it ascends and whether its NULLs come first, and then by all of them.
pub(super) fn sort(rows: &mut [Row], leading: &[(usize, bool, bool)]) {
    rows.sort_by(|a, b| {
        let compare = |(at, ascends, nulls_first): (usize, bool, bool)| {
            let is_as_values_compare = if a[at].0.is_some() && b[at].0.is_some() { ascends } else { nulls_first };
            if is_as_values_compare { a[at].cmp(&b[at]) } else { b[at].cmp(&a[at]) }
        };
        let order = leading.iter().copied().chain((0..a.len()).map(|at| (at, true, false)));
        order.map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
}
