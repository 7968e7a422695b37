//! Random queries, each written both as SQL and as rows worked out by nested loops.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::model::{Row, TABLES, Tables, Value, pick, sort};

/// A column is picked by a number, modulo how many there are, and so is a form of the construct.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Table(usize),
    Unary(Box<Node>, Unary, usize, [usize; 3]),
    Binary(Box<[Node; 2]>, Binary, [usize; 2], [usize; 4]),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unary {
    Group,
    Rollup,
    Window,
    Limit,
    Unnest,
    SharedCte,
    Firsts,
    Clock,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Binary {
    Join,
    Using,
    SetOperation,
    Subquery,
    AsOf,
    Recursive,
}

pub(super) fn query() -> impl Strategy<Value = Node> {
    use {Binary::*, Unary::*};
    let steps = |inner: BoxedStrategy<Node>| {
        let (form, column) = (|| 0..55_440usize, || 0..12usize);
        let unary = prop::sample::select(vec![
            Group, Group, Rollup, Window, Window, Window, Limit, Unnest, SharedCte, Firsts, Clock, Clock,
        ]);
        let binary =
            prop::sample::select(vec![Join, Join, Using, SetOperation, Subquery, Subquery, Subquery, AsOf, Recursive, Recursive]);
        prop_oneof![
            (inner.clone(), unary, form(), [column(), column(), column()]).prop_map(|(child, kind, form, columns)| Node::Unary(
                child.into(),
                kind,
                form,
                columns
            )),
            ([inner.clone(), inner], binary, [form(), form()], [column(), column(), column(), column()])
                .prop_map(|(sides, kind, forms, columns)| Node::Binary(sides.into(), kind, forms, columns)),
        ]
    };
    steps((0..3usize).prop_map(Node::Table).prop_recursive(2, 6, 2, steps).boxed())
}

pub(super) struct Twin {
    pub(super) sql: String,
    pub(super) rows: Vec<Row>,
    /// Whether SQL alone settles its rows, without a trickle's way of breaking ties.
    pub(super) is_settled: bool,
    columns: Vec<String>,
}

type OfGroup<'a> = &'a dyn Fn(&[&Row]) -> Value;
type OfPlace<'a> = &'a dyn Fn(&[&Row], usize) -> Value;
type Comparison = fn(&Value, &Value) -> bool;
type OfRow<'a> = &'a dyn Fn(&Row) -> Option<bool>;
type OfSubquery<'a> = &'a dyn Fn(Value, &[Value]) -> Value;

/// A reading of the clock that is among the tables' values for the first few days.
const TODAY: &str = "(current_date - DATE '2030-01-02')";
const NULL: Value = Value(None);

fn number(count: usize) -> Value {
    Value::new(Some(count as f64))
}

fn truth(known: Option<bool>) -> Value {
    Value::new(known.map(f64::from))
}

fn compare(a: Value, b: Value, holds: fn(&Value, &Value) -> bool) -> Option<bool> {
    a.0.and(b.0).map(|_| holds(&a, &b))
}

/// SQL's OR over some truths, of which `None` is unknown.
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let truths = BTreeSet::from_iter(truths);
    if truths.contains(&Some(true)) { Some(true) } else { (!truths.contains(&None)).then_some(false) }
}

fn sum(values: impl Iterator<Item = Value>) -> Value {
    Value::new(values.filter_map(Value::get).reduce(|a, b| a + b))
}

fn known(values: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut known: Vec<_> = values.filter(|value| value.0.is_some()).collect();
    known.sort();
    known
}

fn groups<'a>(rows: &'a [Row], by: &[usize]) -> BTreeMap<Row, Vec<&'a Row>> {
    let mut groups = BTreeMap::from_iter(by.is_empty().then(|| (vec![], vec![])));
    rows.iter().for_each(|row| groups.entry(by.iter().map(|&at| row[at]).collect()).or_insert_with(Vec::new).push(row));
    groups
}

pub(super) struct Writer<'a> {
    pub(super) tables: &'a Tables,
    pub(super) names: usize,
    /// The day of the run, counted from that of [`TODAY`].
    pub(super) today: f64,
}

impl Writer<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn from(&mut self, twin: &Twin) -> String {
        format!("({}) {}", twin.sql, self.name())
    }

    /// A query whose columns are these values, under new names.
    fn select(&mut self, values: &[impl AsRef<str>], rest: String, rows: Vec<Row>, is_settled: bool) -> Twin {
        let columns: Vec<_> = values.iter().map(|_| self.name()).collect();
        let list: Vec<_> = values.iter().zip(&columns).map(|(value, name)| format!("{} AS {name}", value.as_ref())).collect();
        Twin { sql: format!("SELECT {} FROM {rest}", list.join(", ")), rows, is_settled, columns }
    }

    fn narrowed(&mut self, twin: &Twin, columns: &[usize]) -> Twin {
        let at: Vec<_> = columns.iter().map(|number| number % twin.columns.len()).collect();
        let (rows, from) = (twin.rows.iter().map(|row| at.iter().map(|&at| row[at]).collect()).collect(), self.from(twin));
        self.select(&at.iter().map(|&at| &twin.columns[at]).collect::<Vec<_>>(), from, rows, twin.is_settled)
    }

    pub(super) fn build(&mut self, node: &Node) -> Twin {
        match node {
            Node::Table(table) => {
                self.select(&["id", "k", "v", "x"], format!("src.{}", TABLES[*table]), self.tables[*table].clone(), true)
            }
            Node::Unary(child, kind, form, columns) => {
                let child = self.build(child);
                let columns = columns.map(|number| number % child.columns.len());
                match kind {
                    Unary::Group => self.group(&child, *form, columns),
                    Unary::Rollup => self.rollup(&child, columns),
                    Unary::Window => self.window(child, *form, columns),
                    Unary::Limit => self.limit(child, *form, columns[0]),
                    Unary::Firsts => self.firsts(child, *form, columns),
                    Unary::Clock => self.clock(&child, *form, columns),
                    Unary::Unnest => {
                        let ([a, b, c], from) = (columns.map(|at| &child.columns[at]), self.from(&child));
                        let rows = child.rows.iter().flat_map(|row| [1, 2].map(|at| vec![row[columns[0]], row[columns[at]]]));
                        self.select(&[a, &format!("unnest([{b}, {c}])")], from, rows.collect(), child.is_settled)
                    }
                    Unary::SharedCte => {
                        let ([a, b], name) = ([0, 1].map(|at| &child.columns[columns[at]]), self.name());
                        let pairs = child
                            .rows
                            .iter()
                            .flat_map(|l| child.rows.iter().map(move |r| [l[columns[0]], r[columns[1]], r[columns[0]]]));
                        let rows = pairs
                            .filter(|[l, r, _]| compare(*l, *r, Value::eq) == Some(true))
                            .map(|[l, _, r]| vec![l, r])
                            .collect();
                        let twin = self.select(
                            &[format!("l.{a}"), format!("r.{a}")],
                            format!("{name} l, {name} r WHERE l.{a} = r.{b}"),
                            rows,
                            child.is_settled,
                        );
                        Twin { sql: format!("WITH {name} AS ({}) {}", child.sql, twin.sql), ..twin }
                    }
                }
            }
            Node::Binary(sides, kind, forms, columns) => {
                let [left, right] = [0, 1].map(|side| self.build(&sides[side]));
                let [left, right] = [self.narrowed(&left, &columns[..2]), self.narrowed(&right, &columns[2..])];
                let twin = match kind {
                    Binary::Join => self.join(&left, &right, *forms, false),
                    Binary::Using => self.join(&left, &right, [forms[0] % 4, 0], true),
                    Binary::SetOperation => self.set_operation(&left, &right, forms[0]),
                    Binary::Subquery => self.subquery(&left, &right, *forms),
                    Binary::AsOf => self.as_of(&left, &right, *forms),
                    Binary::Recursive => self.recursive(&left, &right, *forms),
                };
                Twin { is_settled: twin.is_settled && left.is_settled && right.is_settled, ..twin }
            }
        }
    }

    fn group(&mut self, child: &Twin, form: usize, [by, x, y]: [usize; 3]) -> Twin {
        let (by, [a, b]) = (Vec::from_iter((form % 3 < 2).then_some(by)), [x, y].map(|at| &child.columns[at]));
        let mut sorted = child.rows.clone();
        sort(&mut sorted, &[(y, false, true)]);
        let values = |rows: &[&Row]| known(rows.iter().map(|row| row[x]));
        let metrics: [(_, OfGroup); 7] = [
            (format!("sum(DISTINCT {a})"), &|rows| sum(BTreeSet::from_iter(values(rows)).into_iter())),
            (format!("count(DISTINCT {a})"), &|rows| number(BTreeSet::from_iter(values(rows)).len())),
            (format!("sum({a}) FILTER (WHERE {b} IS NULL)"), &|rows| {
                sum(rows.iter().filter(|row| row[y] == NULL).map(|row| row[x]))
            }),
            (format!("max({a})"), &|rows| values(rows).pop().unwrap_or(NULL)),
            (format!("count({a})"), &|rows| number(values(rows).len())),
            (format!("array_length(array_agg(DISTINCT {a}))"), &|rows| {
                Value::new(Some(BTreeSet::from_iter(rows.iter().map(|row| row[x])).len() as f64).filter(|len| *len > 0.0))
            }),
            (format!("first_value({a} ORDER BY {b} DESC)"), &|rows| rows.first().map_or(NULL, |row| row[x])),
        ];
        let chosen = pick(&[form / 3, form / 21], metrics.len());
        let row = |(key, rows): (Row, Vec<&Row>)| {
            key.into_iter().chain(chosen.iter().map(|&at| metrics[at].1(&rows))).chain([number(rows.len())]).collect()
        };
        let list: Vec<_> = by
            .iter()
            .map(|&at| child.columns[at].clone())
            .chain(chosen.iter().map(|&at| metrics[at].0.clone()))
            .chain(["count(*)".into()])
            .collect();
        let rest = format!("{}{}", self.from(child), if by.is_empty() { "" } else { " GROUP BY 1" });
        self.select(&list, rest, groups(&sorted, &by).into_iter().map(row).collect(), child.is_settled && !chosen.contains(&6))
    }

    fn rollup(&mut self, child: &Twin, columns: [usize; 3]) -> Twin {
        let child = self.narrowed(child, &columns);
        let ([a, b, c], mut rows) = ([0, 1, 2].map(|at| &child.columns[at]), Vec::new());
        for by in [&[0, 1][..], &[0], &[]] {
            for (mut row, members) in groups(&child.rows, by) {
                row.resize(2, NULL);
                rows.push([row, vec![truth(Some(by.len() < 2)), sum(members.iter().map(|member| member[2]))]].concat());
            }
        }
        let rest = format!("{} GROUP BY ROLLUP ({a}, {b})", self.from(&child));
        self.select(&[a, b, &format!("grouping({b})"), &format!("sum({c})")], rest, rows, child.is_settled)
    }

    fn window(&mut self, mut child: Twin, form: usize, [by, order, x]: [usize; 3]) -> Twin {
        let (by, [o, a]) = (Vec::from_iter((form % 3 < 2).then_some(by)), [order, x].map(|at| child.columns[at].clone()));
        sort(&mut child.rows, &[(order, true, false)]);
        let peers = |rows: &[&Row], at: usize| rows.iter().rposition(|row| row[order] == rows[at][order]).unwrap() + 1;
        let calls: [(_, _, bool, OfPlace); 11] = [
            ("dense_rank()".to_owned(), "", true, &|rows, at| {
                number(BTreeSet::from_iter(rows[..=at].iter().map(|row| row[order])).len())
            }),
            (format!("count({a})"), "", true, &|rows, at| number(known(rows[..peers(rows, at)].iter().map(|row| row[x])).len())),
            (format!("bool_or({a} IS NULL)"), "", true, &|rows, at| {
                truth(Some(rows[..peers(rows, at)].iter().any(|row| row[x] == NULL)))
            }),
            (format!("first_value({a})"), "", false, &|rows, _| rows[0][x]),
            (format!("last_value({a} IGNORE NULLS)"), " ROWS UNBOUNDED PRECEDING", false, &|rows, at| {
                rows[..=at].iter().map(|row| row[x]).rfind(|value| *value != NULL).unwrap_or(NULL)
            }),
            ("rank()".to_owned(), "", true, &|rows, at| {
                number(rows.iter().position(|row| row[order] == rows[at][order]).unwrap() + 1)
            }),
            (format!("sum({a})"), "", true, &|rows, at| sum(rows[..peers(rows, at)].iter().map(|row| row[x]))),
            (format!("max({a})"), "", true, &|rows, at| {
                known(rows[..peers(rows, at)].iter().map(|row| row[x])).pop().unwrap_or(NULL)
            }),
            ("row_number()".to_owned(), "", false, &|_, at| number(at + 1)),
            (format!("lead({a})"), "", false, &|rows, at| rows.get(at + 1).map_or(NULL, |row| row[x])),
            (format!("sum({a})"), " ROWS 1 PRECEDING", false, &|rows, at| {
                sum(rows[at.saturating_sub(1)..=at].iter().map(|row| row[x]))
            }),
        ];
        let (call, frame, is_settled, value) = &calls[form / 3 % calls.len()];
        let with_values =
            |rows: Vec<&Row>| (0..rows.len()).map(|at| vec![rows[at][order], rows[at][x], value(&rows, at)]).collect::<Vec<_>>();
        let rows = groups(&child.rows, &by).into_values().flat_map(with_values).collect();
        let partition = by.first().map_or_else(String::new, |&at| format!("PARTITION BY {} ", child.columns[at]));
        let from = self.from(&child);
        self.select(
            &[&o, &a, &format!("{call} OVER ({partition}ORDER BY {o}{frame})")],
            from,
            rows,
            child.is_settled && *is_settled,
        )
    }

    fn firsts(&mut self, mut child: Twin, form: usize, [by, order, _]: [usize; 3]) -> Twin {
        let (by, most, is_ascending) = (Vec::from_iter((form % 4 < 3).then_some(by)), form / 4 % 3 + 1, form / 12 % 2 == 1);
        sort(&mut child.rows, &[(order, is_ascending, !is_ascending)]);
        let numbered =
            |rows: Vec<&Row>| Vec::from_iter((1..=most).zip(rows).map(|(place, row)| [&row[..], &[number(place)]].concat()));
        let rows = groups(&child.rows, &by).into_values().flat_map(numbered).collect();
        let partition = by.first().map_or_else(String::new, |&at| format!("PARTITION BY {} ", child.columns[at]));
        let place = format!(
            "row_number() OVER ({partition}ORDER BY {}{})",
            child.columns[order],
            if is_ascending { "" } else { " DESC" }
        );
        let rest = format!("{} QUALIFY {place} <= {most}", self.from(&child));
        self.select(&[&child.columns[..], &[place]].concat(), rest, rows, false)
    }

    fn clock(&mut self, child: &Twin, form: usize, columns: [usize; 3]) -> Twin {
        let child = self.narrowed(child, &columns[..2]);
        let ([a, b], today) = ([0, 1].map(|at| &child.columns[at]), self.today);
        let is = |a: Value, holds, b: f64| compare(a, Value::new(Some(b)), holds);
        let less = |a: f64, b: Value| Value::new(b.get().map(|b| a - b));
        let tests: [(_, OfRow); 7] = [
            (format!("{a} > {TODAY}"), &|row| is(row[0], Value::gt, today)),
            (format!("{a} BETWEEN {TODAY} - 2 AND {TODAY}"), &|row| {
                Some(is(row[0], Value::ge, today - 2.0)? && is(row[0], Value::le, today)?)
            }),
            (format!("{TODAY} - {a} < 2"), &|row| is(less(today, row[0]), Value::lt, 2.0)),
            (format!("({a} = ({TODAY} + 1) % 3 OR {b} < {TODAY})"), &|row| {
                any([is(row[0], Value::eq, (today + 1.0) % 3.0), is(row[1], Value::lt, today)].into_iter())
            }),
            (format!("coalesce({a}, {b}) <= {TODAY}"), &|row| is(Value(row[0].0.or(row[1].0)), Value::le, today)),
            (format!("{a} >= nullif({TODAY}, 1)"), &|row| is(row[0], Value::ge, today).filter(|_| today != 1.0)),
            (format!("coalesce({a}, {TODAY}) = 1"), &|row| is(Value(row[0].0.or(Some(today))), Value::eq, 1.0)),
        ];
        let ((test, holds), from) = (&tests[form % tests.len()], self.from(&child));
        let with = |value: &dyn Fn(&Row) -> Value| child.rows.iter().map(|row| vec![row[0], row[1], value(row)]).collect();
        let kept = Vec::from_iter(child.rows.iter().filter(|row| holds(row) == Some(true)).cloned());
        let (list, rest, rows) = match form / tests.len() % 5 {
            0 | 1 => (vec![a.clone(), b.clone()], format!("{from} WHERE {test}"), kept),
            2 => (vec![a.clone(), b.clone(), format!("CAST({test} AS INT)")], from, with(&|row| truth(holds(row)))),
            3 => (
                vec![format!("count(*) FILTER (WHERE {test})"), TODAY.to_owned()],
                from,
                vec![vec![number(kept.len()), Value::new(Some(today))]],
            ),
            _ => {
                let partner = |row: &Row| if holds(row) == Some(true) && row[1] == number(1) { row[1] } else { NULL };
                (
                    vec![a.clone(), b.clone(), "one".to_owned()],
                    format!("{from} LEFT JOIN (SELECT 1 AS one) ON one = {b} AND {test}"),
                    with(&partner),
                )
            }
        };
        self.select(&list, rest, rows, child.is_settled)
    }

    fn as_of(&mut self, left: &Twin, right: &Twin, [how, form]: [usize; 2]) -> Twin {
        let ([a, b], [c, d]) = ([0, 1].map(|at| &left.columns[at]), [0, 1].map(|at| &right.columns[at]));
        let operators: [(_, Comparison); 4] = [(">=", Value::ge), (">", Value::gt), ("<=", Value::le), ("<", Value::lt)];
        let ((operator, holds), has_key, is_left) = (operators[form % 4], form / 4 % 2 == 1, how % 2 == 1);
        let nearest = |l: &Row| {
            let is_match =
                |r: &&Row| (!has_key || compare(l[0], r[0], Value::eq) == Some(true)) && compare(l[1], r[1], holds) == Some(true);
            let times = right.rows.iter().filter(is_match).map(|r| r[1]);
            let time = if form % 4 < 2 { times.max() } else { times.min() };
            time.or(is_left.then_some(NULL)).map(|time| vec![l[0], l[1], time])
        };
        let key = if has_key { format!("{a} = {c} AND ") } else { String::new() };
        let rest = format!(
            "{} ASOF {}JOIN {} ON {key}{b} {operator} {d}",
            self.from(left),
            if is_left { "LEFT " } else { "" },
            self.from(right)
        );
        self.select(&[a, b, d], rest, left.rows.iter().filter_map(nearest).collect(), true)
    }

    /// The left rows, and those that the right ones lead to as edges from their first value to their second.
    fn recursive(&mut self, left: &Twin, right: &Twin, [how, form]: [usize; 2]) -> Twin {
        let ([a, b], [c, d]) = ([0, 1].map(|at| &left.columns[at]), [0, 1].map(|at| &right.columns[at]));
        let (is_all, is_left, has_depth) = (how % 2 == 1, form % 3 == 1, how % 2 == 1 || form % 3 == 2);
        let step = |row: &Row| {
            let mut ends =
                Vec::from_iter(right.rows.iter().filter(|r| compare(row[1], r[0], Value::eq) == Some(true)).map(|r| r[1]));
            ends.extend((is_left && ends.is_empty()).then_some(NULL));
            let depth = Value::new(row[2].get().map(|depth| depth + f64::from(has_depth)));
            Vec::from_iter(ends.into_iter().filter(|_| row[2] < number(2)).map(|end| vec![row[0], end, depth]))
        };
        let (mut rows, mut round) =
            (Vec::<Row>::new(), Vec::from_iter(left.rows.iter().map(|row| vec![row[0], row[1], number(0)])));
        while !round.is_empty() {
            if !is_all {
                round = Vec::from_iter(BTreeSet::from_iter(round).into_iter().filter(|row| !rows.contains(row)));
            }
            rows.extend(round.iter().cloned());
            round = round.iter().flat_map(step).collect();
        }
        let (name, first, edges) = (self.name(), self.from(left), self.from(right));
        let (all, join) = (if is_all { " ALL" } else { "" }, if is_left { "LEFT JOIN" } else { "JOIN" });
        let step = format!(
            "SELECT start, {d}::DOUBLE, depth + {} FROM {name} {join} {edges} ON {name}.here = {c} WHERE depth < 2",
            u8::from(has_depth)
        );
        let twin = self.select(&["start", "here", "depth"], name.clone(), rows, true);
        let sql = format!(
            "WITH RECURSIVE {name}(start, here, depth) AS (SELECT {a}, {b}::DOUBLE, 0 FROM {first} UNION{all} {step}) {}",
            twin.sql
        );
        Twin { sql, ..twin }
    }

    fn limit(&mut self, mut child: Twin, form: usize, column: usize) -> Twin {
        let (skip, fetch, is_ascending) = (form % 3, form / 3 % 4, form / 12 % 2 == 1);
        sort(&mut child.rows, &[(column, is_ascending, !is_ascending)]);
        let order = format!("{} {}", child.columns[column], if is_ascending { "ASC" } else { "DESC" });
        let sql = format!("SELECT * FROM {} ORDER BY {order} LIMIT {fetch} OFFSET {skip}", self.from(&child));
        Twin { sql, rows: child.rows.into_iter().skip(skip).take(fetch).collect(), is_settled: false, columns: child.columns }
    }

    /// A condition on two rows of two columns.
    fn condition(left: &Twin, right: &Twin, form: usize) -> (String, fn(&Row, &Row) -> bool) {
        fn is(a: Value, b: Value, holds: fn(&Value, &Value) -> bool) -> bool {
            compare(a, b, holds) == Some(true)
        }
        let ([a, b], [c, d]) = ([0, 1].map(|at| &left.columns[at]), [0, 1].map(|at| &right.columns[at]));
        match form % 11 {
            0 => (format!("{a} = {c}"), |l, r| is(l[0], r[0], Value::eq)),
            1 => (format!("{a} = {c} AND {b} <> {d}"), |l, r| is(l[0], r[0], Value::eq) && is(l[1], r[1], Value::ne)),
            2 => (format!("{a} < {c}"), |l, r| is(l[0], r[0], Value::lt)),
            3 => (format!("({a} IS NOT DISTINCT FROM {c})"), |l, r| l[0] == r[0]),
            4 => (format!("({a} IS NOT DISTINCT FROM {c}) AND {b} = {d}"), |l, r| l[0] == r[0] && is(l[1], r[1], Value::eq)),
            5 => (format!("{a} = {c} AND {b} IS NULL"), |l, r| is(l[0], r[0], Value::eq) && l[1] == NULL),
            6 => (format!("{a} BETWEEN {c} AND {d}"), |l, r| is(l[0], r[0], Value::ge) && is(l[0], r[1], Value::le)),
            7 => (format!("{a} = {c} AND {b} > {d} - 1 AND {b} <= {d} + 1"), |l, r| {
                let shifted = |by: f64| Value::new(r[1].get().map(|value| value + by));
                is(l[0], r[0], Value::eq) && is(l[1], shifted(-1.0), Value::gt) && is(l[1], shifted(1.0), Value::le)
            }),
            8 => (format!("{a} <= {c} AND ({b} IS NULL OR {c} < {b})"), |l, r| {
                is(l[0], r[0], Value::le) && (l[1] == NULL || is(r[0], l[1], Value::lt))
            }),
            9 => (format!("abs({a} - {c}) <= 1"), |l, r| l[0].get().zip(r[0].get()).is_some_and(|(l, r)| (l - r).abs() <= 1.0)),
            _ => ("true".to_owned(), |_, _| true),
        }
    }

    fn join(&mut self, left: &Twin, right: &Twin, [how, form]: [usize; 2], is_using: bool) -> Twin {
        let ((on, matches), how, none) = (Self::condition(left, right, form), how % 5, vec![NULL; 2]);
        let mut pairs: Vec<_> =
            left.rows.iter().flat_map(|l| right.rows.iter().map(move |r| (l, r))).filter(|(l, r)| matches(l, r)).collect();
        pairs.extend(
            left.rows.iter().filter(|l| matches!(how, 1 | 3) && !right.rows.iter().any(|r| matches(l, r))).map(|l| (l, &none)),
        );
        pairs.extend(
            right.rows.iter().filter(|r| matches!(how, 2 | 3) && !left.rows.iter().any(|l| matches(l, r))).map(|r| (&none, r)),
        );
        let (from, word) = (self.from(left), ["INNER", "LEFT", "RIGHT", "FULL", ""][how]);
        if is_using {
            let (shared, own) = (&left.columns[0], &right.columns[1]);
            let sql = format!("SELECT * FROM {from} {word} JOIN ({}) m({shared}, {own}) USING ({shared})", right.sql);
            let rows = pairs.into_iter().map(|(l, r)| vec![Value(l[0].0.or(r[0].0)), l[1], r[1]]).collect();
            return Twin { sql, rows, is_settled: true, columns: [&left.columns[..], &right.columns[1..]].concat() };
        }
        let rest = if how == 4 {
            format!("{from}, {} WHERE {on}", self.from(right))
        } else {
            format!("{from} {word} JOIN {} ON {on}", self.from(right))
        };
        self.select(
            &[&left.columns[..], &right.columns].concat(),
            rest,
            pairs.into_iter().map(|(l, r)| [&l[..], r].concat()).collect(),
            true,
        )
    }

    fn set_operation(&mut self, left: &Twin, right: &Twin, form: usize) -> Twin {
        let (operation, is_all) = (form % 3, form / 3 % 2 == 1);
        let copies = |row: &Row| {
            let [l, r] = [left, right]
                .map(|side| side.rows.iter().filter(|other| *other == row).count().min(if is_all { usize::MAX } else { 1 }));
            [l + r, l.min(r), l.saturating_sub(r)][operation].min(if is_all { usize::MAX } else { 1 })
        };
        let rows = BTreeSet::from_iter(left.rows.iter().chain(&right.rows))
            .into_iter()
            .flat_map(|row| vec![row.clone(); copies(row)])
            .collect();
        let sql = format!(
            "({}) {}{} ({})",
            left.sql,
            ["UNION", "INTERSECT", "EXCEPT"][operation],
            if is_all { " ALL" } else { "" },
            right.sql
        );
        Twin { sql, rows, is_settled: true, columns: left.columns.clone() }
    }

    fn subquery(&mut self, left: &Twin, right: &Twin, [form, correlation]: [usize; 2]) -> Twin {
        // The last form of condition is no correlation at all.
        let correlation = if correlation % 4 == 0 { 10 } else { correlation };
        let ((on, matches), b, d) = (Self::condition(left, right, correlation), &left.columns[1], &right.columns[1]);
        let inner = format!("FROM {} WHERE {on}", self.from(right));
        let some = |x: Value, values: &[Value], holds| any(values.iter().map(|&y| compare(x, y, holds)));
        let not = |known: Option<bool>| truth(known.map(|is| !is));
        let forms: [(_, OfSubquery); 13] = [
            (format!("{b} < (SELECT sum({d}) {inner})"), &|x, values| truth(compare(x, sum(values.iter().copied()), Value::lt))),
            (format!("EXISTS (SELECT 1 {inner})"), &|_, values| truth(Some(!values.is_empty()))),
            (format!("NOT EXISTS (SELECT {d} {inner} GROUP BY 1 HAVING count(*) > 1)"), &|_, values| {
                truth(Some(BTreeSet::from_iter(values).len() == values.len()))
            }),
            (format!("NOT EXISTS (SELECT * {inner})"), &|_, values| truth(Some(values.is_empty()))),
            (format!("{b} IN (SELECT {d} {inner})"), &|x, values| truth(some(x, values, Value::eq))),
            (format!("{b} NOT IN (SELECT {d} {inner})"), &|x, values| not(some(x, values, Value::eq))),
            (format!("{b} > ALL (SELECT {d} {inner})"), &|x, values| not(some(x, values, Value::le))),
            (format!("{b} <> ANY (SELECT {d} {inner})"), &|x, values| truth(some(x, values, Value::ne))),
            (format!("(SELECT count(*) {inner}) = 0"), &|_, values| truth(Some(values.is_empty()))),
            (format!("{b} = (SELECT max({d}) {inner})"), &|x, values| {
                truth(compare(x, known(values.iter().copied()).pop().unwrap_or(NULL), Value::eq))
            }),
            (format!("(SELECT count({d}) {inner} HAVING count(*) < 2) = 0"), &|_, values| {
                truth((values.len() < 2).then(|| values.iter().all(|value| *value == NULL)))
            }),
            (format!("(SELECT {d} {inner} ORDER BY 1 LIMIT 1) = {b}"), &|x, values| {
                truth(compare(x, *known(values.iter().copied()).first().unwrap_or(&NULL), Value::eq))
            }),
            (format!("{b} IN (SELECT {d} {inner} UNION ALL SELECT 2)"), &|x, values| {
                truth(some(x, &[values, &[number(2)]].concat(), Value::eq))
            }),
        ];
        let ((condition, value), from) = (&forms[form % forms.len()], self.from(left));
        let with_value = |l: &Row| {
            [&l[..], &[value(l[1], &right.rows.iter().filter(|r| matches(l, r)).map(|r| r[1]).collect::<Vec<_>>())]].concat()
        };
        let rows = left.rows.iter().map(with_value);
        let kept = |is_kept: fn(&Row) -> bool| rows.clone().filter(is_kept).map(|row| row[..2].to_vec()).collect();
        match form / forms.len() % 3 {
            0 => self.select(&left.columns, format!("{from} WHERE {condition}"), kept(|row| row[2] == number(1)), true),
            1 => self.select(
                &left.columns,
                format!("{from} WHERE {} IS NULL OR {condition}", left.columns[0]),
                kept(|row| row[0] == NULL || row[2] == number(1)),
                true,
            ),
            _ => self.select(&[&left.columns[..], &[format!("CAST({condition} AS INT)")]].concat(), from, rows.collect(), true),
        }
    }
}
