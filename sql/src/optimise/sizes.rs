//! Rough estimates of how many rows a plan gives, from its tables' statistics.

use arrow::datatypes::DataType;
use datafusion::common::{Column, ColumnStatistics, JoinType, ScalarValue, Statistics};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};

use crate::nodes::as_projection;
use crate::stack::with_stack;

#[derive(Clone)]
pub(super) struct Size {
    pub(super) rows: f64,
    /// The rows of the largest table beneath, before any filter.
    unfiltered: f64,
    /// For each column, how many values it could take before any filter.
    domains: Vec<f64>,
}

impl Size {
    /// `None` if some table beneath has no statistics.
    pub(super) fn of(plan: &LogicalPlan) -> Option<Self> {
        if let LogicalPlan::TableScan(scan) = plan {
            let statistics = statistics_of(scan)?;
            let rows = *statistics.num_rows.get_value()?.max(&1) as f64;
            let domains =
                statistics.column_statistics.iter().map(|own| own.distinct_count.get_value().map_or(rows, |n| *n.max(&1) as f64));
            return Some(Self { rows, unfiltered: rows, domains: domains.collect() });
        }
        let (inputs, width) = (plan.inputs(), plan.schema().fields().len());
        let sizes = with_stack(|| inputs.iter().map(|input| Self::of(input)).collect::<Option<Vec<_>>>())?;
        let (input, mut own) = (*inputs.first()?, sizes.first()?.clone());
        match plan {
            _ if let Some((list, _)) = as_projection(plan) => {
                own.domains = list.iter().map(|value| own.domain(input, value)).collect()
            }
            LogicalPlan::Filter(step) => {
                let mut conditions = split_conjunction(&step.predicate);
                own.rows *= share_in_ranges(input, &mut conditions);
                own.rows *= conditions.into_iter().map(|condition| own.share(input, condition)).product::<f64>();
            }
            LogicalPlan::Aggregate(step) => {
                own.domains = step.group_expr.iter().map(|group| own.domain(input, group)).collect();
                own.unfiltered = own.domains.iter().product::<f64>().min(own.unfiltered);
                own.rows = own.rows.min(own.unfiltered);
            }
            LogicalPlan::Union(_) => {
                (own.rows, own.unfiltered) =
                    (sizes.iter().map(|size| size.rows).sum(), sizes.iter().map(|size| size.unfiltered).sum());
            }
            LogicalPlan::Join(join) => {
                let keys: [Vec<_>; 2] = join.on.iter().map(|(left, right)| (left, right)).unzip().into();
                let pairs = own.rows * sizes[1].rows * chance([0, 1].map(|side| (&sizes[side], inputs[side], &keys[side][..])));
                match join.join_type {
                    JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {}
                    JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => own = sizes[1].clone(),
                    how => {
                        own.rows = if how == JoinType::Inner { pairs } else { pairs.max(own.rows) };
                        own.unfiltered = own.unfiltered.max(sizes[1].unfiltered);
                        own.domains.extend(&sizes[1].domains);
                    }
                }
            }
            _ => {}
        }
        own.domains.resize(width, own.unfiltered);
        Some(Self { rows: own.rows.max(1.0), ..own })
    }

    /// How many values an expression over the plan can take.
    fn domain(&self, plan: &LogicalPlan, value: &Expr) -> f64 {
        let columns =
            value.column_refs().into_iter().filter_map(|column| self.domains.get(plan.schema().maybe_index_of_column(column)?));
        columns.product::<f64>().min(self.unfiltered)
    }

    /// The share of the rows that meet a condition.
    fn share(&self, plan: &LogicalPlan, condition: &Expr) -> f64 {
        // A text's domain is only a guess, and the texts that are compared tend to be few.
        let one_value = || (1.0 / self.domain(plan, condition)).max(0.01);
        match condition {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }) => one_value(),
            Expr::InList(list) if !list.negated => (one_value() * list.list.len() as f64).min(1.0),
            Expr::IsNull(_) => 0.05,
            Expr::IsNotNull(_) => 1.0,
            _ => 0.4,
        }
    }
}

fn statistics_of(scan: &TableScan) -> Option<Statistics> {
    Some(source_as_provider(&scan.source).ok()?.statistics()?.project(scan.projection.as_ref()))
}

/// Takes out the conditions that bound a column of a table whose own bounds are known. Returns the share of the rows that meet them.
fn share_in_ranges(plan: &LogicalPlan, conditions: &mut Vec<&Expr>) -> f64 {
    let LogicalPlan::TableScan(scan) = plan else { return 1.0 };
    let number = |value: &ScalarValue| Some(i64::try_from(value.cast_to(&DataType::Int64).ok()?).ok()? as f64);
    let share = |(column, own): (Column, ColumnStatistics)| {
        let (least, most) = (number(own.min_value.get_value()?)?, number(own.max_value.get_value()?)?);
        let (mut low, mut high) = (least, most);
        conditions.retain(|condition| {
            let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return true };
            match (op, right.as_literal().filter(|_| left.try_as_col() == Some(&column)).and_then(number)) {
                (Operator::Gt | Operator::GtEq, Some(bound)) => low = low.max(bound),
                (Operator::Lt | Operator::LtEq, Some(bound)) => high = high.min(bound),
                _ => return true,
            }
            false
        });
        Some((high - low + 1.0).max(1.0) / (most - least + 1.0).max(1.0))
    };
    let columns = statistics_of(scan).into_iter().flat_map(|own| plan.schema().columns().into_iter().zip(own.column_statistics));
    columns.filter_map(share).product()
}

/// The chance that a row of one side and a row of the other have the same keys.
pub(super) fn chance(sides: [(&Size, &LogicalPlan, &[&Expr]); 2]) -> f64 {
    let domain = |(size, plan, keys): (&Size, &LogicalPlan, &[&Expr])| {
        keys.iter().map(|key| size.domain(plan, key)).product::<f64>().min(size.unfiltered)
    };
    // A side whose keys are all distinct gives each row of the other one partner at most.
    let unique_rows =
        sides.into_iter().filter(|side| !side.2.is_empty() && domain(*side) >= side.0.unfiltered).map(|side| side.0.rows);
    1.0 / domain(sides[0]).min(domain(sides[1])).max(unique_rows.reduce(f64::min).unwrap_or(1.0))
}
