//! Any of DataFusion's aggregate functions, or a caller's, as a metric.
//!
//! Nothing is stored of a group but its result. Any change makes the group stale, and its rows are then sorted and given
//! to the function afresh.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunctionParams, NullTreatment};
use datafusion::logical_expr::{AggregateUDF, SortExpr};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};

use super::{Fold, Groups, Udaf};
use crate::error::Result;
use crate::zset::{Encoded, nullable, take_rows};

/// The input columns are a flag that is NULL for a row to be left out, then the sort keys, then the function's arguments.
#[derive(Debug)]
pub(crate) struct Holistic {
    function: Arc<AggregateFunctionExpr>,
    /// Encodes every column but the flag. A group's rows are held in this encoding, whose bytes sort in the call's order.
    converter: Arc<RowConverter>,
    arguments: Vec<DataType>,
    is_distinct: bool,
    result: DataType,
}

impl Holistic {
    /// The call's constant arguments must be literals.
    pub(crate) fn udaf(
        function: Arc<AggregateUDF>,
        call: &AggregateFunctionParams,
        order: &[SortExpr],
        types: Vec<DataType>,
        result: DataType,
    ) -> Result<Udaf> {
        let arguments = types[1 + order.len()..].to_vec();
        let options = |sort: &SortExpr| SortOptions::new(!sort.asc, sort.nulls_first);
        let each = order.iter().map(options).chain(std::iter::repeat(SortOptions::new(false, false)));
        let fields =
            types[1..].iter().zip(each).map(|(data_type, options)| SortField::new_with_options(data_type.clone(), options));

        let schema = nullable(arguments.iter().enumerate().map(|(at, data_type)| (format!("c{at}"), data_type)));
        let column = |at: usize| Arc::new(Column::new(schema.field(at).name(), at)) as Arc<dyn PhysicalExpr>;
        let inputs = call
            .args
            .iter()
            .enumerate()
            .map(|(at, argument)| argument.as_literal().map_or_else(|| column(at), |value| lit(value.clone())));
        // A `WITHIN GROUP` function has its sort key as its first argument, and reads only the direction from this order.
        let within_group = call.order_by.iter().filter(|_| function.supports_within_group_clause());
        let builder = AggregateExprBuilder::new(function.clone(), inputs.collect())
            .order_by(within_group.map(|sort| PhysicalSortExpr::new(column(0), options(sort))).collect())
            .with_ignore_nulls(call.null_treatment == Some(NullTreatment::IgnoreNulls));
        let fold = Self {
            function: Arc::new(builder.schema(schema.clone()).alias(function.name()).build()?),
            converter: Arc::new(RowConverter::new(fields.collect())?),
            is_distinct: call.distinct,
            arguments,
            result,
        };
        let detail = format!("{:?}", (call.distinct, call.null_treatment, order.iter().map(options).collect::<Vec<_>>()));
        Ok(Udaf::of(function.name(), &detail, types, Arc::new(fold)))
    }

    fn evaluate(&self, mut state: &[u8]) -> Result<ScalarValue> {
        let mut rows = Vec::new();
        while let Some((len, rest)) = state.split_first_chunk() {
            let (row, rest) = rest.split_at(u32::from_le_bytes(*len) as usize);
            rows.push(row);
            state = rest;
        }
        rows.sort_unstable();
        let (parser, mut accumulator) = (self.converter.parser(), self.function.create_accumulator()?);
        if !rows.is_empty() {
            let columns = self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?;
            let schema = nullable(self.arguments.iter().map(|data_type| ("", data_type)));
            let mut arguments =
                crate::zset::batch(&schema, columns[columns.len() - self.arguments.len()..].to_vec(), rows.len())?;
            if self.is_distinct {
                let (encoded, mut seen) = (Encoded::new(arguments.columns())?, HashSet::new());
                arguments = take_rows(&arguments, (0..rows.len() as u32).filter(|&row| seen.insert(encoded.row(row as usize))))?;
            }
            accumulator.update_batch(arguments.columns())?;
        }
        Ok(accumulator.evaluate()?)
    }
}

impl Fold for Holistic {
    fn output_type(&self) -> DataType {
        self.result.clone()
    }

    fn state_type(&self) -> DataType {
        DataType::LargeBinary
    }

    fn goes_stale(&self) -> bool {
        true
    }

    fn is_holistic(&self) -> bool {
        true
    }

    fn groups(&self) -> Result<Box<dyn Groups>> {
        Ok(Box::new(Members { converter: self.converter.clone(), groups: vec![], bytes: 0 }))
    }

    fn finish(&self, states: &ArrayRef) -> Result<ArrayRef> {
        let results = states.as_binary::<i64>().iter().map(|state| self.evaluate(state.unwrap_or_default()));
        match results.collect::<Result<Vec<_>>>()? {
            results if results.is_empty() => Ok(arrow::array::new_empty_array(&self.result)),
            results => Ok(cast(&ScalarValue::iter_to_array(results)?, &self.result)?),
        }
    }
}

#[derive(Debug)]
struct Members {
    converter: Arc<RowConverter>,
    /// Each group's encoded rows, each prefixed with its length.
    groups: Vec<Vec<u8>>,
    bytes: usize,
}

impl Groups for Members {
    fn grow(&mut self, len: usize) {
        self.groups.resize(len.max(self.groups.len()), vec![]);
    }

    fn update(&mut self, inputs: &[ArrayRef], groups: &[usize], weights: Option<&[i64]>) -> Result<()> {
        // Weighted rows come from a change, and are ignored: the group is stale, so all its rows are passed in afterwards.
        if weights.is_none() {
            let rows = self.converter.convert_columns(&inputs[1..])?;
            for (row, &group) in groups.iter().enumerate().filter(|(row, _)| inputs[0].is_valid(*row)) {
                let row = rows.row(row).data();
                self.groups[group].extend((row.len() as u32).to_le_bytes().iter().chain(row));
                self.bytes += 4 + row.len();
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize]) -> Result<()> {
        for (rows, &group) in states.as_binary::<i64>().iter().zip(groups) {
            self.groups[group].extend(rows.unwrap_or_default());
            self.bytes += rows.map_or(0, <[u8]>::len);
        }
        Ok(())
    }

    fn is_stale(&self, _: usize) -> bool {
        true
    }

    fn emit(&mut self, len: usize) -> Result<ArrayRef> {
        let states = LargeBinaryArray::from_iter_values(self.groups.drain(..len));
        self.bytes -= states.values().len();
        Ok(Arc::new(states))
    }

    fn size(&self) -> usize {
        size_of_val(self.groups.as_slice()) + self.bytes
    }
}
