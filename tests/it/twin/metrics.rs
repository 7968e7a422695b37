//! Every metric, beside its definition as a formula over a group's rows.

use std::collections::{BTreeMap, BTreeSet};

use millpond::prelude::*;

use super::model::Values::{self, Any, Short, Small, SmallIntegers};
use super::model::{Column, Row, Twin, Value, fresh, pick, sort};

/// A metric and two columns, each by a number modulo how many there are.
pub(super) type Choice = (usize, [usize; 2]);

/// The two columns' values, in order.
type Pairs<'a> = &'a [[Option<f64>; 2]];

/// What its columns must hold, what its result holds, how it is called, and what it gives.
struct Known<M>(Values, Values, fn(&str, &str) -> M, fn(Pairs) -> Option<f64>);

fn values(rows: Pairs<'_>) -> impl Iterator<Item = f64> {
    rows.iter().filter_map(|[x, _]| *x)
}

fn ordered(rows: Pairs) -> BTreeSet<Value> {
    values(rows).map(|x| Value(Some(x))).collect()
}

fn sum(rows: Pairs) -> Option<f64> {
    values(rows).reduce(|a, b| a + b)
}

fn paired(rows: Pairs<'_>) -> impl Iterator<Item = (f64, f64)> {
    rows.iter().filter_map(|[x, y]| x.zip(*y))
}

fn total(rows: Pairs, term: fn(f64, f64) -> f64) -> Option<f64> {
    paired(rows).map(|(x, y)| term(x, y)).reduce(|a, b| a + b)
}

/// The count, Σx, Σy, Σxx, Σyy and Σxy. All but the first are NaN if a value is not finite.
fn moments(rows: Pairs) -> Option<[f64; 6]> {
    let terms: [fn(f64, f64) -> f64; 5] = [|x, _| x, |_, y| y, |x, _| x * x, |_, y| y * y, |x, y| x * y];
    let spoil = if paired(rows).all(|(x, y)| (x + y).is_finite()) { 0.0 } else { f64::NAN };
    let [x, y, xx, yy, xy] = terms.map(|term| Some(total(rows, term)? + spoil));
    Some([paired(rows).count() as f64, x?, y?, xx?, yy?, xy?])
}

fn covariance(rows: Pairs, lost: f64) -> Option<f64> {
    let [n, x, y, _, _, xy] = moments(rows)?;
    (n > lost).then(|| (n * xy - x * y) / (n * (n - lost)))
}

fn variance(rows: Pairs, lost: f64) -> Option<f64> {
    covariance(&rows.iter().map(|&[x, _]| [x, x]).collect::<Vec<_>>(), lost)
}

fn over(above: f64, below: f64) -> Option<f64> {
    (below != 0.0).then(|| above / below)
}

fn best(rows: Pairs, is_max: bool) -> Option<f64> {
    let by = || paired(rows).map(|(_, y)| Value(Some(y)));
    let extreme = if is_max { by().max() } else { by().min() }?;
    paired(rows).filter(|&(_, y)| Value(Some(y)) == extreme).map(|(x, _)| Value(Some(x))).min()?.0
}

fn bits(rows: Pairs, combine: fn(i64, i64) -> i64) -> Option<f64> {
    values(rows).map(|x| x as i64).reduce(combine).map(|bits| bits as f64)
}

#[derive(serde::Deserialize)]
struct Argument {
    argument: Option<f64>,
}

/// It depends on the order, and is sometimes NULL.
fn custom(state: &mut i64, Argument { argument }: Argument) -> Option<i64> {
    *state = (*state * 3 + argument.map_or(5, |x| x.clamp(-9.0, 9.0) as i64)) % 7;
    (*state != 1).then_some(*state)
}

fn last_of_custom(rows: Pairs) -> Option<f64> {
    let mut state = 0;
    rows.iter().fold(None, |_, &[argument, _]| custom(&mut state, Argument { argument })).map(|last| last as f64)
}

/// `truth` and `argument` stand for the first column, as a boolean and as a float.
const TOTALS: &[Known<agg::Metric>] = &[
    Known(Any, Short, |_, _| agg::count(), |rows| Some(rows.len() as f64)),
    Known(Any, Short, |x, _| agg::count_of(x), |rows| Some(values(rows).count() as f64)),
    Known(Any, Short, |x, _| agg::count_distinct(x), |rows| Some(ordered(rows).len() as f64)),
    Known(Any, Any, |x, _| agg::min(x), |rows| ordered(rows).first()?.0),
    Known(Any, Any, |x, _| agg::max(x), |rows| ordered(rows).last()?.0),
    Known(Any, Any, |x, y| agg::argmin(x, y), |rows| best(rows, false)),
    Known(Any, Any, |x, y| agg::argmax(x, y), |rows| best(rows, true)),
    Known(Any, Short, |_, _| agg::bool_and("truth"), |rows| values(rows).map(|x| x != 1.0).reduce(|a, b| a && b).map(f64::from)),
    Known(Any, Short, |_, _| agg::bool_or("truth"), |rows| values(rows).map(|x| x != 1.0).reduce(|a, b| a || b).map(f64::from)),
    Known(Any, Short, |_, _| agg::reduce(0, custom), last_of_custom),
    Known(Short, Short, |x, _| agg::sum(x), sum),
    Known(Short, Any, |x, _| agg::mean(x), |rows| Some(sum(rows)? / values(rows).count() as f64)),
    Known(Short, Short, |x, _| agg::weight_total(x), sum),
    Known(Small, Short, |x, y| agg::weighted_sum(x, y), |rows| total(rows, |x, y| x * y)),
    Known(Small, Any, |x, y| agg::weighted_average(x, y), |rows| over(total(rows, |x, y| x * y)?, total(rows, |_, y| y)?)),
    Known(Small, Any, |x, _| agg::product(x), |rows| values(rows).reduce(|a, b| a * b)),
    Known(Small, Any, |x, _| agg::var(x), |rows| variance(rows, 1.0)),
    Known(Small, Any, |x, _| agg::var(x).population(), |rows| variance(rows, 0.0)),
    Known(Small, Any, |x, _| agg::stddev(x), |rows| variance(rows, 1.0).map(f64::sqrt)),
    Known(Small, Any, |x, _| agg::stddev(x).population(), |rows| variance(rows, 0.0).map(f64::sqrt)),
    Known(Small, Any, |x, y| agg::covariance(x, y), |rows| covariance(rows, 1.0)),
    Known(Small, Any, |x, y| agg::covariance(x, y).population(), |rows| covariance(rows, 0.0)),
    Known(
        Small,
        Any,
        |x, y| agg::pearson_correlation(x, y),
        |rows| {
            let [n, x, y, xx, yy, xy] = moments(rows)?;
            Some(over((n * xy - x * y).powi(2), (n * xx - x * x) * (n * yy - y * y))?.sqrt().copysign(n * xy - x * y))
        },
    ),
    Known(
        Small,
        Any,
        |x, y| agg::ols_slope(x, y),
        |rows| moments(rows).and_then(|[n, x, y, xx, _, xy]| over(n * xy - x * y, n * xx - x * x)),
    ),
    Known(
        Small,
        Any,
        |x, y| agg::ols_intercept(x, y),
        |rows| moments(rows).and_then(|[n, x, y, xx, _, xy]| over(y * xx - x * xy, n * xx - x * x)),
    ),
    Known(SmallIntegers, Short, |x, _| agg::bit_and(x), |rows| bits(rows, |a, b| a & b)),
    Known(SmallIntegers, Short, |x, _| agg::bit_or(x), |rows| bits(rows, |a, b| a | b)),
];

fn back(rows: Pairs, n: usize) -> Option<Option<f64>> {
    Some(rows.iter().nth_back(n)?[0])
}

/// With so high a rate, a value is either all of the average or none of it.
fn timed_average(rows: Pairs) -> Option<f64> {
    let step = |(average, last): (Option<f64>, Option<f64>), &[x, time]: &[Option<f64>; 2]| {
        let next = match (average, x, last.zip(time).map(|(last, time)| if last == time { 0.0 } else { time - last })) {
            (Some(average), Some(x), Some(gap)) if gap.is_nan() && average != x => Some(f64::NAN),
            (_, Some(x), Some(gap)) if gap != 0.0 => Some(x),
            _ => average.or(x),
        };
        (next, time)
    };
    rows.iter().fold((None, None), step).0
}

/// Each is given the rows up to its own. Their second column is the first of `along`.
const RUNNING: &[Known<acc::Metric>] = &[
    Known(Any, Short, |_, _| acc::count(), |rows| Some(rows.len() as f64)),
    Known(Any, Any, |x, _| acc::min(x), |rows| ordered(rows).first()?.0),
    Known(Any, Any, |x, _| acc::max(x), |rows| ordered(rows).last()?.0),
    Known(Any, Any, |x, _| acc::first(x), |rows| values(rows).next()),
    Known(Any, Any, |x, _| acc::prev(x), |rows| back(rows, 1)?),
    Known(Any, Any, |x, _| acc::lag(x, 3), |rows| back(rows, 3)?),
    Known(Any, Short, |_, _| acc::scan(0, custom), last_of_custom),
    Known(Any, Any, |x, _| acc::ema(x, 0.5), |rows| values(rows).reduce(|average, x| 0.5 * x + 0.5 * average)),
    Known(Short, Short, |x, _| acc::sum(x), |rows| sum(rows).or(Some(0.0))),
    Known(
        Short,
        Short,
        |x, _| acc::convolution(x, [2.0, -1.0]),
        |rows| Some(2.0 * back(rows, 1)?.unwrap_or(0.0) - back(rows, 0)?.unwrap_or(0.0)),
    ),
    Known(Short, Short, |x, _| acc::tema(x, 1e9), timed_average),
    Known(Small, Any, |x, _| acc::product(x), |rows| values(rows).reduce(|a, b| a * b)),
];

impl Twin {
    /// A metric that suits some columns, and those columns. The first is the same for all of a step's metrics.
    fn choose<'a, M>(&self, known: &'a [Known<M>], number: usize, columns: [usize; 2]) -> (&'a Known<M>, [usize; 2]) {
        let [x, y] = columns.map(|number| number % self.columns.len());
        let suited: Vec<_> = known.iter().filter(|known| known.0 <= self.columns[x].values.and(self.columns[y].values)).collect();
        (suited[number % suited.len()], [x, y])
    }

    fn with_arguments(&self, column: usize) -> Trickle {
        let name = &self.columns[column % self.columns.len()].name;
        self.trickle.mutate([("truth", format!("{name} <> 1")), ("argument", format!("CAST({name} AS DOUBLE)"))])
    }

    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&at| self.columns[at].name.clone()).collect()
    }

    pub(super) fn aggregate(mut self, by: &[usize], metrics: &[Choice], names: &mut usize) -> Self {
        let (by, first) = (pick(by, self.columns.len()), metrics[0].1[0]);
        sort(&mut self.rows, &[]);
        let mut groups = BTreeMap::<Row, Vec<&Row>>::from_iter(by.is_empty().then(Default::default));
        self.rows.iter().for_each(|row| groups.entry(by.iter().map(|&at| row[at]).collect()).or_default().push(row));
        let mut rows: Vec<_> = groups.keys().cloned().collect();
        let (mut columns, mut calls) = (by.iter().map(|&at| self.columns[at].clone()).collect::<Vec<_>>(), Vec::new());
        let mut list = self.names(&by);
        for &(number, [_, second]) in metrics {
            let (Known(_, result, call, formula), [x, y]) = self.choose(TOTALS, number, [first, second]);
            for (row, members) in rows.iter_mut().zip(groups.values()) {
                row.push(Value::new(formula(&members.iter().map(|member| [member[x].0, member[y].0]).collect::<Vec<_>>())));
            }
            let (column, metric) = (fresh(names, *result), call(&self.columns[x].name, &self.columns[y].name));
            let is_truth = [agg::bool_and("truth"), agg::bool_or("truth")].contains(&metric);
            list.push(if is_truth { format!("CAST({0} AS INT) AS {0}", column.name) } else { column.name.clone() });
            calls.push(metric.alias(&column.name));
            columns.push(column);
        }
        let trickle = self.with_arguments(first).along(self.names(&[0])).aggregate(self.names(&by), calls).select(list);
        Self { trickle, rows, columns }
    }

    pub(super) fn accumulate(mut self, along: &[usize], by: &[usize], metrics: &[Choice], names: &mut usize) -> Self {
        let ([along, by], first) = ([along, by].map(|numbers| pick(numbers, self.columns.len())), metrics[0].1[0]);
        sort(&mut self.rows, &along.iter().map(|&at| (at, true, false)).collect::<Vec<_>>());
        let (mut rows, mut added, mut calls) = (self.rows.clone(), Vec::<Column>::new(), Vec::new());
        for &(number, _) in metrics {
            let (Known(_, result, call, formula), [x, y]) = self.choose(RUNNING, number, [first, along[0]]);
            let mut so_far = BTreeMap::<Row, Vec<_>>::new();
            for row in &mut rows {
                let members = so_far.entry(by.iter().map(|&at| row[at]).collect()).or_default();
                members.push([row[x].0, row[y].0]);
                row.push(Value::new(formula(members)));
            }
            added.push(fresh(names, *result));
            calls.push(call(&self.columns[x].name, &self.columns[y].name).alias(&added[added.len() - 1].name));
        }
        let trickle = self.with_arguments(first).along(self.names(&along)).accumulate(self.names(&by), calls);
        Self { trickle: trickle.select("* EXCLUDE (truth, argument)"), rows, columns: [self.columns, added].concat() }
    }
}
