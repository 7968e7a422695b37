//! A sum with no rounding: an integer of any length, times a power of two.
//!
//! Every float, integer and unscaled decimal is such a number, so adding one and retracting it leaves no trace.

use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::{Ratio, times_power_of_two};

/// The value is `(small + large) × 2^exponent`. Most sums never need `large`.
#[derive(Clone, Debug, Default)]
pub(super) struct Exact {
    small: i128,
    large: Option<Box<BigInt>>,
    exponent: i32,
}

fn shifted(value: i128, bits: u32) -> Option<i128> {
    value.checked_shl(bits).filter(|shifted| shifted >> bits == value)
}

impl Exact {
    /// Adds `weight` times `mantissa × 2^exponent`.
    #[inline]
    pub(super) fn add(&mut self, mantissa: i128, exponent: i32, weight: i64) {
        match self.small.checked_add(mantissa) {
            Some(sum) if exponent == self.exponent && weight == 1 => self.small = sum,
            _ => self.add_scaled(mantissa, exponent, weight),
        }
    }

    fn add_scaled(&mut self, mantissa: i128, exponent: i32, weight: i64) {
        if mantissa == 0 {
            return;
        }
        let bits = self.align(exponent);
        let term = if weight == 1 { Some(mantissa) } else { mantissa.checked_mul(weight.into()) };
        match term.and_then(|term| shifted(term, bits)).and_then(|term| self.small.checked_add(term)) {
            Some(sum) => self.small = sum,
            None => **self.large.get_or_insert_default() += (BigInt::from(mantissa) * weight) << bits,
        }
    }

    /// Adds `weight` times `a × b × 2^exponent`.
    pub(super) fn add_product(&mut self, a: i128, b: i128, exponent: i32, weight: i64) {
        match a.checked_mul(b) {
            Some(product) => self.add(product, exponent, weight),
            None => {
                let bits = self.align(exponent);
                **self.large.get_or_insert_default() += (BigInt::from(a) * b * weight) << bits;
            }
        }
    }

    /// Lowers `self.exponent` to at most `exponent`, and returns the shift that aligns a term with that exponent.
    fn align(&mut self, exponent: i32) -> u32 {
        if self.small == 0 && self.large.is_none() {
            self.exponent = exponent;
        } else if exponent < self.exponent {
            let bits = self.exponent.abs_diff(exponent);
            match shifted(self.small, bits).filter(|_| self.large.is_none()) {
                Some(small) => self.small = small,
                None => (self.large, self.small) = (Some(Box::new(self.mantissa() << bits)), 0),
            }
            self.exponent = exponent;
        }
        exponent.abs_diff(self.exponent)
    }

    fn mantissa(&self) -> BigInt {
        self.large.as_deref().map_or_else(|| self.small.into(), |large| large + self.small)
    }

    /// Appends the exponent, then the mantissa without its trailing zero bits, both little-endian.
    pub(super) fn write(&self, bytes: &mut Vec<u8>) {
        if self.large.is_none() && self.small != 0 {
            let zeros = self.small.trailing_zeros();
            let mantissa = self.small >> zeros;
            let sign_bits = mantissa.leading_zeros().max(mantissa.leading_ones());
            bytes.extend((self.exponent + zeros as i32).to_le_bytes());
            bytes.extend(&mantissa.to_le_bytes()[..(128 - sign_bits as usize) / 8 + 1]);
        } else if let (mantissa, Some(zeros)) = (self.mantissa(), self.mantissa().trailing_zeros()) {
            bytes.extend((self.exponent + zeros as i32).to_le_bytes());
            bytes.extend((mantissa >> zeros).to_signed_bytes_le());
        }
    }

    /// Adds a number that `write` wrote. `None` if the bytes are malformed.
    pub(super) fn add_written(&mut self, bytes: &[u8]) -> Option<()> {
        const WIDEST_EXPONENT: u32 = 1 << 14;
        if bytes.is_empty() {
            return Some(());
        }
        let (exponent, mantissa) = bytes.split_first_chunk()?;
        let exponent = Some(i32::from_le_bytes(*exponent)).filter(|exponent| exponent.unsigned_abs() < WIDEST_EXPONENT)?;
        if mantissa.len() <= 16 {
            let mut wide = [if *mantissa.last()? >= 0x80 { 0xff } else { 0 }; 16];
            wide[..mantissa.len()].copy_from_slice(mantissa);
            self.add(i128::from_le_bytes(wide), exponent, 1);
        } else {
            let bits = self.align(exponent);
            **self.large.get_or_insert_default() += BigInt::from_signed_bytes_le(mantissa) << bits;
        }
        Some(())
    }

    /// The sum as an `i128`, if it is a sum of integers and fits.
    pub(super) fn to_integer(&self) -> Option<i128> {
        let bits = u32::try_from(self.exponent).ok()?;
        if self.large.is_none() { shifted(self.small, bits) } else { (self.mantissa() << bits).to_i128() }
    }

    pub(super) fn to_big_integer(&self) -> Option<BigInt> {
        Some(self.mantissa() << u32::try_from(self.exponent).ok()?)
    }

    pub(super) fn to_ratio(&self) -> Ratio {
        Ratio::new(self.mantissa(), self.exponent.into())
    }

    /// The nearest float.
    pub(super) fn to_float(&self) -> f64 {
        match self.large {
            // The conversion of a narrower integer is one instruction.
            None if let Ok(small) = i64::try_from(self.small) => times_power_of_two(small as f64, self.exponent.into()) + 0.0,
            None => times_power_of_two(self.small as f64, self.exponent.into()) + 0.0,
            Some(_) => self.to_ratio().to_float(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f64, i64)]) -> f64 {
        let mut bytes = Vec::new();
        // Round-trips the sum through its stored form after each term, as happens between runs.
        for &(value, weight) in terms {
            let mut total = Exact::default();
            total.add_written(&std::mem::take(&mut bytes)).unwrap();
            let (mantissa, exponent, sign) = num_traits::Float::integer_decode(value);
            total.add(i128::from(mantissa) * i128::from(sign), exponent.into(), weight);
            total.write(&mut bytes);
        }
        let mut total = Exact::default();
        total.add_written(&bytes).unwrap();
        assert_eq!(total.to_float(), total.to_ratio().to_float());
        total.to_float()
    }

    #[test]
    fn a_retracted_giant_leaves_no_trace() {
        assert_eq!(sum(&[(0.1, 1), (1e300, 3), (5e-324, 1), (1e300, -3), (5e-324, -1)]), 0.1);
    }

    #[test]
    fn every_float_comes_back_as_itself() {
        for value in [0.0, 1.0, -128.0, 127.0, -0.1, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::MIN, 1e16 + 2.0] {
            assert_eq!(sum(&[(value, 1)]), value);
        }
    }

    #[test]
    fn a_sum_is_rounded_once() {
        assert_eq!(sum(&[(0.1, 10)]), 1.0);
        assert_eq!(sum(&[(1e16, 1), (1.0, 1), (1e-30, 1)]), 1e16 + 2.0);
        assert_eq!(sum(&[(f64::MAX, 2)]), f64::INFINITY);
    }

    #[test]
    fn integers_may_overflow_on_the_way() {
        let mut total = Exact::default();
        total.add(i128::MAX, 0, 5);
        assert_eq!(total.to_integer(), None);
        total.add(i128::MAX - 1, 0, -5);
        assert_eq!(total.to_integer(), Some(5));
    }
}
