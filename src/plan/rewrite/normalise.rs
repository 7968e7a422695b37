//! Makes DataFusion's joins and groups match floats as keys do: NaN equals NaN, and -0.0 equals 0.0.

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::zset::{holds_floats, normalise};

/// The expression as a key.
pub(crate) fn normalised(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if unwrap_normalised(&expr).is_some() || !holds_floats(&expr.get_type(schema)?) {
        return Ok(expr);
    }
    Ok(ScalarUDF::from(Normalise(Signature::any(1, Volatility::Immutable))).call(vec![expr]))
}

/// The argument, if the expression only normalises it.
pub(crate) fn unwrap_normalised(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::ScalarFunction(call) if call.func.inner().is::<Normalise>() => call.args.first(),
        _ => None,
    }
}

/// Plans a query for execution, once its joins' keys are final. The optimiser can turn a filter into another key.
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_up(|node| {
            let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
            for (at, (left, right)) in join.on.iter_mut().enumerate() {
                for (key, side, name) in [(left, &join.left, "left"), (right, &join.right, "right")] {
                    // DataFusion tells computed keys apart by their text, which leaves out casts.
                    *key = match normalised(key.clone(), side.schema())? {
                        Expr::Column(column) => Expr::Column(column),
                        computed => computed.alias(format!("{name} join key {at}")),
                    };
                }
            }
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        });
        DefaultPhysicalPlanner::default().create_physical_plan(&plan.data()?, session).await
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Normalise(Signature);

impl ScalarUDFImpl for Normalise {
    fn name(&self) -> &str {
        "normalise_floats"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(normalise(&call.args[0].to_array(call.number_rows)?)?))
    }
}
