//! Aggregate functions that keep all of a group's rows, and work their result out from those.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::{SortColumn, SortOptions, concat, lexsort_to_indices, partition, take};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;

use crate::error::invalid;

/// A group's result, from a column for each argument.
type Finish = Arc<dyn Fn(&[ArrayRef]) -> Result<ScalarValue> + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Formula {
    /// The first argument of the row that has the least of the second, or the greatest.
    Extreme {
        is_greatest: bool,
    },
    /// The first argument at the fraction that the second gives, from the top if the third is true.
    Percentile {
        interpolates: bool,
    },
    /// The commonest value. Among ties it is the least, or the greatest if the second argument is true.
    Mode,
    Product,
    /// Another function over a frame that rows leave, which it cannot follow itself.
    Sliding(Arc<AggregateUDF>),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Collecting {
    formula: Formula,
    result: DataType,
    signature: Signature,
}

impl Hash for Collecting {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.formula.hash(state);
    }
}

impl Formula {
    pub(crate) fn giving(self, result: DataType) -> Arc<AggregateUDF> {
        Arc::new(Collecting { formula: self, result, signature: Signature::variadic_any(Volatility::Immutable) }.into())
    }
}

/// Whether an aggregate function is the dialect's `arg_min` or `arg_max`.
pub fn is_arg_extreme(function: &AggregateUDF) -> bool {
    matches!(function.inner().downcast_ref(), Some(Collecting { formula: Formula::Extreme { .. }, .. }))
}

impl AggregateUDFImpl for Collecting {
    fn name(&self) -> &str {
        match &self.formula {
            Formula::Extreme { is_greatest: true } => "arg_max",
            Formula::Extreme { .. } => "arg_min",
            Formula::Percentile { interpolates: true } => "percentile_cont",
            Formula::Percentile { .. } => "percentile_disc",
            Formula::Mode => "mode",
            Formula::Product => "product",
            Formula::Sliding(function) => function.name(),
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(at, input): (usize, &FieldRef)| {
            Field::new(format!("{}[{at}]", args.name), DataType::new_list(input.data_type().clone(), true), true)
        };
        Ok(args.input_fields.iter().enumerate().map(field).map(Arc::new).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (formula, is_distinct, none) = (self.formula.clone(), call.is_distinct, ScalarValue::try_from(&self.result)?);
        let finish: Finish = match &self.formula {
            Formula::Sliding(function) => {
                let builder = AggregateExprBuilder::new(function.clone(), call.exprs.to_vec()).schema(call.schema.clone().into());
                let function =
                    builder.alias(call.name).with_ignore_nulls(call.ignore_nulls).with_distinct(call.is_distinct).build()?;
                Arc::new(move |columns| {
                    let mut accumulator = function.create_accumulator()?;
                    accumulator.update_batch(columns).and_then(|()| accumulator.evaluate())
                })
            }
            _ => Arc::new(move |columns| Ok(formula.of(columns, is_distinct)?.unwrap_or_else(|| none.clone()))),
        };
        let types = call.expr_fields.iter().map(|field| field.data_type().clone()).collect();
        Ok(Box::new(Rows { types, batches: VecDeque::new(), finish }))
    }
}

impl Formula {
    fn of(&self, columns: &[ArrayRef], is_distinct: bool) -> Result<Option<ScalarValue>> {
        let is_set = |at: usize| columns.get(at).is_some_and(|flags| !flags.is_empty() && flags.as_boolean().value(0));
        let (ranked, descending) = match self {
            Self::Extreme { is_greatest } => (vec![&columns[1], &columns[0]], *is_greatest),
            Self::Percentile { .. } => (vec![&columns[0]], is_set(2)),
            _ => (vec![&columns[0]], is_set(1)),
        };
        let sort = |(rank, values): (usize, &&ArrayRef)| SortColumn {
            values: (*values).clone(),
            options: Some(SortOptions::new(descending && rank == 0, false)),
        };
        let order = lexsort_to_indices(&Vec::from_iter(ranked.iter().enumerate().map(sort)), None)?;
        let present = order.values().iter().copied().filter(|&row| ranked.iter().all(|values| values.is_valid(row as usize)));
        let mut values = take(&columns[0], &UInt32Array::from_iter_values(present), None)?;
        if is_distinct {
            let firsts = partition(std::slice::from_ref(&values))?.ranges().into_iter().map(|run| run.start as u32);
            values = take(&values, &UInt32Array::from_iter_values(firsts), None)?;
        }
        if values.is_empty() {
            return Ok(None);
        }
        let float = |at: usize| values.as_primitive::<Float64Type>().value(at);
        let row = match self {
            Self::Percentile { .. } if columns[1].is_null(0) => return Ok(None),
            Self::Percentile { interpolates } => match columns[1].as_primitive::<Float64Type>().value(0) {
                fraction @ 0.0..=1.0 if *interpolates => {
                    let place = fraction * (values.len() - 1) as f64;
                    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
                        // Cut towards zero.
                        let [low, high] = [place.floor(), place.ceil()].map(|at| decimals.value(at as usize));
                        let step = high.abs_diff(low) as f64 * place.fract();
                        let below = low.saturating_add_unsigned(step as u128).min(high);
                        let digits = below + i128::from(below < 0 && step.fract() > 0.0);
                        return Ok(Some(ScalarValue::Decimal128(Some(digits), decimals.precision(), decimals.scale())));
                    }
                    let [low, high] = [place.floor(), place.ceil()].map(|at| float(at as usize));
                    return Ok(Some(if place.fract() == 0.0 { low } else { low + place.fract() * (high - low) }.into()));
                }
                fraction @ 0.0..=1.0 => ((fraction * values.len() as f64).ceil() as usize).saturating_sub(1),
                fraction => return Err(invalid!("a percentile is a fraction from 0 to 1, not {fraction}")),
            },
            Self::Mode => {
                let runs = partition(std::slice::from_ref(&values))?.ranges();
                runs.into_iter().rev().max_by_key(ExactSizeIterator::len).map_or(0, |run| run.start)
            }
            Self::Product => return Ok(Some((0..values.len()).map(float).product::<f64>().into())),
            _ => 0,
        };
        ScalarValue::try_from_array(&values, row).map(Some)
    }
}

struct Rows {
    types: Vec<DataType>,
    /// From the oldest.
    batches: VecDeque<Vec<ArrayRef>>,
    finish: Finish,
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Rows").finish_non_exhaustive()
    }
}

impl Rows {
    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let column = |(at, own): (usize, &DataType)| match self.batches.is_empty() {
            true => Ok(new_empty_array(own)),
            false => Ok(concat(&Vec::from_iter(self.batches.iter().map(|batch| batch[at].as_ref())))?),
        };
        self.types.iter().enumerate().map(column).collect()
    }
}

impl Accumulator for Rows {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.batches.push_back(values.to_vec());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (columns, gone) = (self.columns()?, values[0].len());
        self.batches = [columns.iter().map(|column| column.slice(gone, column.len() - gone)).collect()].into();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let valid = (0..states[0].len()).filter(|&row| states[0].is_valid(row));
        self.batches.extend(valid.map(|row| states.iter().map(|lists| lists.as_list::<i32>().value(row)).collect()));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.columns()?.into_iter().map(|column| SingleRowListArrayBuilder::new(column).build_list_scalar()).collect())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        (self.finish)(&self.columns()?)
    }

    fn size(&self) -> usize {
        self.batches.iter().flatten().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum()
    }
}
