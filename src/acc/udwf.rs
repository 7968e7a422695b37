//! A running value as a window function, so that the optimiser can prune and filter around it.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, PartitionEvaluator, Signature, SortExpr, Volatility, WindowFrame, WindowUDF, WindowUDFImpl,
};

use super::{Metric, Running};

#[derive(Debug)]
pub(crate) struct Udwf {
    pub(crate) metric: Metric,
    inputs: Fields,
    signature: Signature,
    pub(crate) running: Arc<dyn Running>,
    /// Under an append terminal, where no row is folded twice: how many of the order's columns are those of `along`.
    pub(crate) appends_along: Option<usize>,
}

impl Udwf {
    pub(crate) fn new(metric: &Metric, inputs: Fields, appends_along: Option<usize>) -> crate::Result<Self> {
        let signature = match inputs.len() {
            0 => Signature::nullary(Volatility::Immutable),
            len => Signature::any(len, Volatility::Immutable),
        };
        Ok(Self { metric: metric.clone(), running: metric.bind(&inputs)?, inputs, signature, appends_along })
    }

    pub(crate) fn call(self, arguments: Vec<Expr>, by: &[Expr], order: &[SortExpr]) -> Expr {
        let mut call = WindowFunction::new(Arc::new(WindowUDF::from(self)), arguments);
        (call.params.partition_by, call.params.order_by) = (by.to_vec(), order.to_vec());
        call.params.window_frame = WindowFrame::new(Some(true));
        call.into()
    }
}

millpond_sql::identified_by!(Udwf: metric, inputs, appends_along);

impl WindowUDFImpl for Udwf {
    fn name(&self) -> &str {
        self.metric.kind()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), self.running.output_type(), true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("a running value is folded by Millpond's own operator, which carries its state")
    }
}
