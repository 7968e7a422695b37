//! Fractions with no rounding, in which a metric's formula is worked out before its result is rounded once.

use std::ops::{Div, Mul, Sub};

use num_bigint::{BigInt, Sign};
use num_traits::{ToPrimitive, Zero};

/// `above / below × 2^exponent`. It is never reduced, since a formula has only a few steps.
#[derive(Debug)]
pub(crate) struct Ratio {
    above: BigInt,
    below: BigInt,
    exponent: i64,
}

impl Ratio {
    pub(crate) fn new(mantissa: impl Into<BigInt>, exponent: i64) -> Self {
        Self { above: mantissa.into(), below: 1.into(), exponent }
    }

    pub(super) fn over_power_of_ten(self, power: u32) -> Self {
        if power == 0 { self } else { Self { below: self.below * BigInt::from(10).pow(power), ..self } }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.above.is_zero()
    }

    /// The nearest float.
    pub(crate) fn to_float(&self) -> f64 {
        let (mantissa, exponent) = self.rounded();
        // Adding zero turns an underflow to -0.0 into 0.0.
        times_power_of_two(mantissa, exponent) + 0.0
    }

    /// The square root of the magnitude. It works even where the magnitude itself is too large or small for a float.
    pub(crate) fn root(&self) -> f64 {
        let (mantissa, exponent) = self.rounded();
        times_power_of_two((mantissa.abs() * (1 + exponent.rem_euclid(2)) as f64).sqrt(), exponent.div_euclid(2))
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.above.sign() * self.below.sign() == Sign::Minus
    }

    /// The value as a mantissa that is rounded to 53 bits, and the power of two to multiply it by.
    fn rounded(&self) -> (f64, i64) {
        if self.is_zero() {
            return (0.0, 0);
        }
        // Scale for a quotient of exactly 65 or 66 bits. Its last bit then stands for the whole remainder.
        let scale = 65 + self.below.bits() as i64 - self.above.bits() as i64;
        let (above, below) = (self.above.magnitude() << scale.max(0), self.below.magnitude() << (-scale).max(0));
        let quotient = &above / &below;
        let is_inexact = &quotient * &below != above;
        let size = (quotient.to_u128().expect("the quotient has at most 66 bits") | u128::from(is_inexact)) as f64;
        (if self.is_negative() { -size } else { size }, self.exponent - scale)
    }
}

impl Mul<&Ratio> for &Ratio {
    type Output = Ratio;

    fn mul(self, other: &Ratio) -> Ratio {
        Ratio { above: &self.above * &other.above, below: &self.below * &other.below, exponent: self.exponent + other.exponent }
    }
}

/// The divisor must not be zero.
impl Div<&Ratio> for &Ratio {
    type Output = Ratio;

    fn div(self, other: &Ratio) -> Ratio {
        Ratio { above: &self.above * &other.below, below: &self.below * &other.above, exponent: self.exponent - other.exponent }
    }
}

impl Sub for Ratio {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let scaled = |own: &Self, other: &Self| (&own.above * &other.below) << (own.exponent - exponent);
        Self { above: scaled(&self, &other) - scaled(&other, &self), below: self.below * other.below, exponent }
    }
}

pub(crate) fn times_power_of_two(value: f64, exponent: i64) -> f64 {
    libm::scalbn(value, exponent.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
}
