//! A superset of the values that an expression may take.
//!
//! Floats compare by Arrow's total order, in which a NaN is above or below every number by its sign. Whether -0.0 is below 0.0
//! depends on the operator that DataFusion picks, so nothing is concluded that needs either.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::interval_arithmetic::{Interval, apply_operator};

#[derive(Clone, Debug)]
pub(super) struct Values {
    pub(super) range: Range,
    pub(super) null: bool,
    /// Whether the value can be a negative NaN (below every number), and whether a positive one (above every number).
    pub(super) nans: [bool; 2],
}

/// The range of the values that are neither NULL nor NaN.
#[derive(Clone, Debug)]
pub(super) enum Range {
    Empty,
    Within(Interval),
    Any,
}

const BELOW: usize = 0;
const ABOVE: usize = 1;

pub(super) fn float_of(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Float64(float) => *float,
        ScalarValue::Float32(float) => float.map(f64::from),
        _ => None,
    }
}

/// Gives a float zero the sign of `zero`. Any other value is unchanged.
fn signed(value: &ScalarValue, zero: f32) -> ScalarValue {
    match value {
        ScalarValue::Float64(Some(0.0)) => f64::from(zero).into(),
        ScalarValue::Float32(Some(0.0)) => zero.into(),
        other => other.clone(),
    }
}

/// The next value up or down, where the type has one, and else the same.
fn beyond(value: &ScalarValue, is_up: bool) -> ScalarValue {
    let step: i8 = if is_up { 1 } else { -1 };
    match value {
        ScalarValue::Float64(Some(float)) => if is_up { float.next_up() } else { float.next_down() }.into(),
        ScalarValue::Float32(Some(float)) => if is_up { float.next_up() } else { float.next_down() }.into(),
        ScalarValue::Decimal128(Some(units), digits, scale) => {
            ScalarValue::Decimal128(Some(units.saturating_add(step.into())), *digits, *scale)
        }
        ScalarValue::Date32(Some(days)) => ScalarValue::Date32(Some(days.saturating_add(step.into()))),
        _ if value.data_type().is_integer() => ScalarValue::from(step)
            .cast_to(&value.data_type())
            .and_then(|step| value.add_checked(step))
            .unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

impl Range {
    /// An end that is NULL is unbounded.
    pub(super) fn between(low: &ScalarValue, high: &ScalarValue) -> Self {
        Interval::try_new(signed(low, -0.0), signed(high, 0.0)).map_or(Self::Any, Self::Within)
    }

    /// The least and the greatest value, in `data_type`. An unbounded end is NULL.
    pub(super) fn ends(&self, data_type: &DataType) -> Option<[ScalarValue; 2]> {
        match self {
            Self::Within(range) if range.data_type() == *data_type => Some([range.lower().clone(), range.upper().clone()]),
            _ => ScalarValue::try_from(data_type).ok().map(|none| [none.clone(), none]),
        }
    }

    fn without_negative_zero(&self) -> Self {
        let Self::Within(range) = self else { return self.clone() };
        Interval::try_new(signed(range.lower(), 0.0), signed(range.upper(), 0.0)).map_or(Self::Any, Self::Within)
    }

    /// Whether the comparison can be false, and whether it can be true.
    fn compare(&self, operator: Operator, other: &Self) -> [bool; 2] {
        match (self, other) {
            (Self::Empty, _) | (_, Self::Empty) => [false; 2],
            (Self::Within(left), Self::Within(right)) if left.data_type() == right.data_type() => {
                apply_operator(&operator, left, right)
                    .map_or([true; 2], |truth| [truth != Interval::TRUE, truth != Interval::FALSE])
            }
            _ => [true; 2],
        }
    }
}

impl Values {
    pub(super) const NONE: Self = Self { range: Range::Empty, null: false, nans: [false; 2] };
    pub(super) const NOT_NULL: Self = Self { range: Range::Any, null: false, nans: [true; 2] };

    pub(super) fn any(data_type: &DataType) -> Self {
        Self { range: Range::Any, null: true, nans: [data_type.is_floating(); 2] }
    }

    pub(super) fn only(value: &ScalarValue) -> Self {
        match (float_of(value), value.data_type()) {
            _ if value.is_null() => Self { null: true, ..Self::NONE },
            (Some(nan), _) if nan.is_nan() => Self { nans: [nan.is_sign_negative(), nan.is_sign_positive()], ..Self::NONE },
            (_, DataType::Float16) => Self::NOT_NULL,
            (_, own)
                if own.is_primitive() && !matches!(own, DataType::Interval(_)) || own.is_string() || own == DataType::Boolean =>
            {
                Self { range: Range::Within(value.into()), ..Self::NONE }
            }
            _ => Self { range: Range::Any, ..Self::NONE },
        }
    }

    /// The possible values of a boolean.
    pub(super) fn truth([can_be_false, can_be_true]: [bool; 2], null: bool) -> Self {
        let range = Range::between(&(!can_be_false).into(), &can_be_true.into());
        Self { range: if can_be_false || can_be_true { range } else { Range::Empty }, null, nans: [false; 2] }
    }

    pub(super) fn can_be(&self, truth: bool) -> bool {
        self.range.compare(Operator::Eq, &Range::Within(ScalarValue::from(truth).into()))[1]
    }

    pub(super) fn has_nan(&self) -> bool {
        self.nans.contains(&true)
    }

    /// Whether any value other than NULL is possible.
    pub(super) fn has_value(&self) -> bool {
        self.has_nan() || !matches!(self.range, Range::Empty)
    }

    pub(super) fn or(&self, other: &Self) -> Self {
        let range = match (&self.range, &other.range) {
            (Range::Empty, range) | (range, Range::Empty) => range.clone(),
            (Range::Within(a), Range::Within(b)) if a.data_type() == b.data_type() => {
                a.union(b).map_or(Range::Any, Range::Within)
            }
            _ => Range::Any,
        };
        Self { range, null: self.null || other.null, nans: [BELOW, ABOVE].map(|end| self.nans[end] || other.nans[end]) }
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        let range = match (&self.range, &other.range) {
            (Range::Empty, _) | (_, Range::Empty) => Range::Empty,
            (Range::Within(a), Range::Within(b)) if a.data_type() == b.data_type() => {
                a.intersect(b).map_or(Range::Any, |both| both.map_or(Range::Empty, Range::Within))
            }
            (Range::Any, range) | (range, _) => range.clone(),
        };
        Self { range, null: self.null && other.null, nans: [BELOW, ABOVE].map(|end| self.nans[end] && other.nans[end]) }
    }

    /// The values after floats are normalised, as in a key or a table: -0.0 becomes 0.0, and every NaN positive.
    pub(super) fn normalised(&self) -> Self {
        Self { range: self.range.without_negative_zero(), null: self.null, nans: [false, self.has_nan()] }
    }

    pub(super) fn compare(&self, operator: Operator, other: &Self) -> Self {
        let by_bits = self.range.compare(operator, &other.range);
        let by_value = self.range.without_negative_zero().compare(operator, &other.range.without_negative_zero());
        let mut outcomes = [0, 1].map(|truth| by_bits[truth] || by_value[truth]);
        // Ranks each side's possible values in the total order: negative NaN, then numbers, then positive NaN.
        let places = |side: &Self| [(0, side.nans[BELOW]), (1, !matches!(side.range, Range::Empty)), (2, side.nans[ABOVE])];
        for (left, right) in places(self).into_iter().flat_map(|left| places(other).map(|right| (left, right))) {
            match (left.0.cmp(&right.0), operator) {
                _ if !left.1 || !right.1 || (left.0, right.0) == (1, 1) => {}
                (std::cmp::Ordering::Equal, _) => outcomes = [true; 2],
                (order, Operator::Gt | Operator::GtEq) => outcomes[usize::from(order.is_gt())] = true,
                (order, Operator::Lt | Operator::LtEq) => outcomes[usize::from(order.is_lt())] = true,
                _ => outcomes[usize::from(operator == Operator::NotEq)] = true,
            }
        }
        Self::truth(outcomes, self.null || other.null)
    }

    /// The values `x` for which `x <operator> y` can be true, for some `y` in `self`.
    pub(super) fn admitted_by(&self, operator: Operator) -> Self {
        let (is_above, is_strict) = match operator {
            Operator::Gt | Operator::GtEq => (true, operator == Operator::Gt),
            Operator::Lt | Operator::LtEq => (false, operator == Operator::Lt),
            Operator::Eq => return self.admitted_by(Operator::GtEq).and(&self.admitted_by(Operator::LtEq)),
            _ => return Self::NOT_NULL,
        };
        let (nans, near) = ([!is_above, is_above], if is_above { BELOW } else { ABOVE });
        let Range::Within(range) = &self.range else {
            return if self.nans[near] { Self::NOT_NULL } else { Self { nans, ..Self::NOT_NULL } };
        };
        let (end, none) = (if is_above { range.lower() } else { range.upper() }, ScalarValue::try_from(range.data_type()));
        let (false, Ok(none)) = (self.nans[near], none) else { return Self::NOT_NULL };
        // Even a strict bound at zero can admit the other zero: `x > -0.0` may hold for 0.0.
        let is_inner_zero = float_of(end).is_some_and(|float| float == 0.0 && float.is_sign_negative() == is_above);
        let end = if is_strict && !is_inner_zero { beyond(end, is_above) } else { end.clone() };
        Self { range: if is_above { Range::between(&end, &none) } else { Range::between(&none, &end) }, null: false, nans }
    }
}
