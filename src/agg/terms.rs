//! Metrics that are a formula over a few exact totals, so that a retraction never needs the group's rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, Decimal128Array, Float64Array};
use arrow::datatypes::DataType;

use super::fold::weight;
use super::{Fold, Groups};
use crate::error::{Result, error, fail};
use crate::exact::{Numeric, Ratio, Sums, Total};
use crate::zset::{PREFETCHED, prefetch};

/// What is added up over the rows, by the positions of the metric's columns.
#[derive(Clone, Copy, Debug)]
pub(super) enum Term {
    Value(usize),
    Product(usize, usize),
}

/// A group's result, from its count of rows without a NULL (at least one) and each term's total.
pub(super) type Formula = fn(i64, &[Result<Ratio, f64>]) -> Option<f64>;

#[derive(Clone, Debug)]
pub(super) struct Terms {
    columns: Vec<Numeric>,
    terms: &'static [Term],
    /// With no formula, the result is the only total, in its column's sum type.
    formula: Option<Formula>,
}

impl Terms {
    pub(super) fn bind(types: &[DataType], terms: &'static [Term], formula: Option<Formula>) -> Result<Arc<dyn Fold>> {
        Ok(Arc::new(Self { columns: types.iter().map(Numeric::of).collect::<Result<_>>()?, terms, formula }))
    }

    fn read(&self, states: &ArrayRef) -> Result<Totals> {
        let mut totals = Totals { fold: self.clone(), totals: vec![] };
        totals.grow(states.len());
        totals.merge(states, &(0..states.len()).collect::<Vec<_>>()).map(|()| totals)
    }

    fn scale(&self, term: Term) -> u32 {
        match term {
            Term::Value(a) => self.columns[a].scale(),
            Term::Product(a, b) => self.columns[a].scale() + self.columns[b].scale(),
        }
    }
}

impl Fold for Terms {
    fn output_type(&self) -> DataType {
        if self.formula.is_some() { DataType::Float64 } else { self.columns[0].sum_type() }
    }

    fn state_type(&self) -> DataType {
        DataType::Binary
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Totals { fold: self.clone(), totals: vec![] }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let totals = self.read(states)?;
        let mut groups = totals.totals.chunks(self.terms.len()).map(|totals| (totals[0].values > 0).then_some(totals));
        let Some(formula) = self.formula else {
            let mut sums = Sums::new(self.columns[0]);
            groups.try_for_each(|totals| sums.push(totals.map(|totals| &totals[0])))?;
            return Ok(sums.finish());
        };
        let result = |totals: &[Total]| {
            let exact: Vec<_> = totals.iter().zip(self.terms).map(|(total, &term)| total.exactly(self.scale(term))).collect();
            formula(totals[0].values, &exact).map(|result| if result.is_nan() { f64::NAN } else { result + 0.0 })
        };
        Ok(Arc::new(groups.map(|totals| totals.and_then(result)).collect::<Float64Array>()))
    }

    /// The only formula to which SQL gives a decimal type is the mean, which must not go through a float.
    fn finish_as(&self, states: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        use DataType::{Decimal32, Decimal64, Decimal128};
        let (Some(_), Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale)) = (self.formula, data_type) else {
            return self.finish(states);
        };
        let more_digits = u32::from(scale.unsigned_abs()).saturating_sub(self.columns[0].scale());
        let mean = |total: &Total| {
            total.mean_in_units(more_digits).ok_or_else(|| error!(Data, "overflow: a mean does not fit {data_type}"))
        };
        let means = self
            .read(states)?
            .totals
            .iter()
            .map(|total| (total.values > 0).then(|| mean(total)).transpose())
            .collect::<Result<Decimal128Array>>();
        Ok(Arc::new(means?.with_data_type(Decimal128(38, *scale))))
    }
}

#[derive(Debug)]
struct Totals {
    fold: Terms,
    /// The totals of each group in turn, one for each term.
    totals: Vec<Total>,
}

impl Totals {
    fn of(&mut self, group: usize) -> &mut [Total] {
        let width = self.fold.terms.len();
        &mut self.totals[group * width..][..width]
    }

    /// Adds a stored state to a group. In `bytes`, every total but the last is prefixed with its length.
    fn add_written(&mut self, group: usize, mut bytes: &[u8]) -> Option<()> {
        let (last, others) = self.of(group).split_last_mut()?;
        for total in others {
            let len = u16::from_le_bytes(bytes.split_off(..2)?.try_into().ok()?);
            total.add_written(bytes.split_off(..usize::from(len))?)?;
        }
        last.add_written(bytes)
    }
}

impl Groups for Totals {
    fn grow(&mut self, len: usize) {
        self.totals.resize((len * self.fold.terms.len()).max(self.totals.len()), Total::default());
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        let columns = self.fold.columns.iter().zip(inputs).map(|(numeric, input)| numeric.read(input));
        let (columns, terms) = (columns.collect::<Result<Vec<_>>>()?, self.fold.terms);
        for (row, &group) in groups.iter().enumerate() {
            if row % PREFETCHED == 0 {
                prefetch(groups[row..].iter().take(PREFETCHED).map(|group| self.totals[group * terms.len()].values as u64));
            }
            let Some(first) = columns[0].get(row) else { continue };
            let Some(second) = columns.get(1).map_or(Some(first), |column| column.get(row)) else { continue };
            let (numbers, weight) = ([first, second], weight(weights, row));
            for (total, term) in self.of(group).iter_mut().zip(terms) {
                match *term {
                    Term::Value(a) => total.add(numbers[a], weight),
                    Term::Product(a, b) => total.add_product(numbers[a], numbers[b], weight),
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        let merged = states.as_binary::<i32>().iter().zip(groups).try_for_each(|(state, &group)| self.add_written(group, state?));
        merged.ok_or_else(|| error!(Corrupt, "the stored state of a sum is damaged"))
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let (width, mut states, mut bytes) = (self.fold.terms.len(), BinaryBuilder::with_capacity(len, 24 * len), Vec::new());
        for totals in self.totals[..len * width].chunks(width) {
            bytes.clear();
            for total in &totals[..width - 1] {
                let start = bytes.len();
                total.write(&mut bytes);
                // The widest total, of products of floats, has under 600 bytes.
                bytes.splice(start..start, ((bytes.len() - start) as u16).to_le_bytes());
            }
            totals[width - 1].write(&mut bytes);
            if i32::try_from(states.values_slice().len() + bytes.len()).is_err() {
                fail!(Limit, "the sums of {len} groups exceed 2 GiB");
            }
            states.append_value(&bytes);
        }
        self.totals.drain(..len * width);
        Ok(Arc::new(states.finish()))
    }

    fn size(&self) -> usize {
        size_of_val(self.totals.as_slice())
    }
}
