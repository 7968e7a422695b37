//! Comparisons, and the choices that rest on them.

use arrow::datatypes::DataType::{self, *};
use datafusion::error::Result;
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::common::compared_as;
use super::{INTERVAL, Typer, again, holds_floats, null, quoted, type_name};
use crate::error::refuse;
use crate::kernel::Kernel;
use crate::rewrite::as_normalised;

/// What an interval is compared by. One day equals 24 hours, though the two are not the same.
pub(crate) fn interval_key(interval: Expr) -> Expr {
    Kernel::total("interval_length", Decimal128(30, 0), |args| args.map(|row| Ok(row.span(0).length()))).call(vec![interval])
}

/// A chain of one operator, as a tree that is no deeper than it has to be.
fn chained(mut terms: Vec<Expr>, operator: Operator) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or(lit(operator == Operator::And));
    }
    let later = terms.split_off(terms.len().div_ceil(2));
    binary_expr(chained(terms, operator), operator, chained(later, operator))
}

pub(crate) fn all_of(conditions: Vec<Expr>) -> Expr {
    chained(conditions, Operator::And)
}

pub(crate) fn any_of(conditions: Vec<Expr>) -> Expr {
    chained(conditions, Operator::Or)
}

impl Typer<'_> {
    /// A value as a column keeps it. A float that was worked out may be a NaN with a sign, which Arrow would put below all others.
    pub(crate) fn settled(&self, expr: Expr) -> Result<Expr> {
        let is_settled = match &expr {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) => true,
            Expr::Literal(value, _) if holds_floats(&value.data_type()) => return Ok(self.folded(as_normalised(expr))),
            Expr::Cast(cast) => cast.expr.try_as_col().is_some() || !holds_floats(&self.type_of(&cast.expr)?),
            _ => false,
        };
        Ok(if is_settled || !holds_floats(&self.type_of(&expr)?) { expr } else { as_normalised(expr) })
    }

    /// What a value is compared, ordered or partitioned by.
    pub(crate) fn key(&self, expr: Expr) -> Result<Expr> {
        let (expr, own) = self.plain(expr)?;
        match own {
            Null => null(&Boolean),
            _ if own == INTERVAL => Ok(interval_key(expr)),
            _ => self.settled(expr),
        }
    }

    /// The keys of some values, all of one type.
    pub(crate) fn comparable(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let (exprs, common) = self.meeting(exprs, compared_as, "a comparison")?;
        match common {
            Decimal256(..) => Ok(exprs),
            _ => exprs.into_iter().map(|expr| self.key(expr)).collect(),
        }
    }

    pub(crate) fn compare(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let mut keys = self.comparable(vec![left, right])?;
        Ok(binary_expr(keys.remove(0), operator, keys.remove(0)))
    }

    /// Two rows, from left to right.
    pub(crate) fn compare_rows(&self, left: Vec<Expr>, operator: Operator, right: Vec<Expr>) -> Result<Expr> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, NotEq};
        if left.len() != right.len() {
            refuse!("a row of {} values cannot be compared with one of {}", left.len(), right.len());
        }
        let mut pairs = left.into_iter().zip(right);
        if let Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom = operator {
            let each = pairs.map(|(left, right)| self.compare(left, operator, right)).collect::<Result<_>>()?;
            return Ok(if matches!(operator, Eq | IsNotDistinctFrom) { all_of(each) } else { any_of(each) });
        }
        let Some((left, right)) = pairs.next_back() else { refuse!("a row needs a value") };
        pairs.rev().try_fold(self.compare(left, operator, right)?, |later, (left, right)| {
            let decides = self.compare(again(&left)?, if matches!(operator, Gt | GtEq) { Gt } else { Lt }, again(&right)?)?;
            again(&decides.or(self.compare(left, Eq, right)?.and(later)))
        })
    }

    pub(crate) fn is_in(&self, value: Expr, list: Vec<Expr>) -> Result<Expr> {
        // A REAL meets a list of numbers in its own type.
        let is_real = self.type_of(&value)? == Float32 && list.len() > 1 && list.iter().all(|item| item.as_literal().is_some());
        let values = [vec![value], list].concat();
        let mut list = self.comparable(if is_real { self.unify(values, "IN")?.0 } else { values })?;
        let value = list.remove(0);
        if list.len() > 1 && list.iter().all(|item| item.as_literal().is_some()) && !self.type_of(&value)?.is_nested() {
            return Ok(value.in_list(list, false));
        }
        Ok(any_of(list.into_iter().map(|item| Ok(again(&value)?.eq(item))).collect::<Result<_>>()?))
    }

    pub(crate) fn between(&self, value: Expr, low: Expr, high: Expr) -> Result<Expr> {
        Ok(self.compare(again(&value)?, Operator::GtEq, low)?.and(self.compare(value, Operator::LtEq, high)?))
    }

    /// A value that has to be true or false. `what` is the construct that needs it so.
    pub(crate) fn truth(&self, expr: Expr, what: &str) -> Result<Expr> {
        match self.type_of(&expr)? {
            Boolean => Ok(expr),
            own if own == Null || own.is_integer() || quoted(&expr).is_some() => self.cast(expr, &Boolean),
            own => refuse!("{what} takes a value that is true or false, not {}", type_name(&own)),
        }
    }

    pub(crate) fn case(&self, branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Result<Expr> {
        let ((conditions, mut results), has_else): ((Vec<_>, Vec<_>), _) = (branches.into_iter().unzip(), otherwise.is_some());
        results.extend(otherwise);
        let (mut results, common) = self.unify(results, "CASE")?;
        if common == DataType::Null {
            return null(&common);
        }
        let otherwise = has_else.then(|| results.pop()).flatten().map(Box::new);
        let branch = |(condition, result): (Expr, Expr)| Ok((self.truth(condition, "WHEN")?.into(), result.into()));
        Ok(Expr::Case(Case::new(None, conditions.into_iter().zip(results).map(branch).collect::<Result<_>>()?, otherwise)))
    }

    /// The first that is not NULL. No later one is worked out for a row that an earlier one serves.
    pub(crate) fn coalesce(&self, values: Vec<Expr>) -> Result<Expr> {
        let mut values = self.unify(values, "coalesce")?.0;
        let Some(last) = values.pop() else { refuse!("coalesce needs a value") };
        let branches = values.into_iter().map(|value| Ok((again(&value)?.is_not_null(), value))).collect::<Result<Vec<_>>>()?;
        if branches.is_empty() { Ok(last) } else { self.case(branches, Some(last)) }
    }
}
