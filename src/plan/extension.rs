//! Millpond's own nodes in a DataFusion plan. Each has its input's columns, and no predicate is pushed through one.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{DFSchemaRef, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Role {
    /// The input's rows are kept in a hidden table.
    Stored,
    /// `fetch` rows after the first `skip`, among those that agree in the first `by` columns. `order` has only plain columns, and
    /// only equal rows tie in it. There are no such columns until the optimiser has run.
    Top { by: usize, order: Vec<SortExpr>, skip: usize, fetch: usize },
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct OwnNode {
    pub(crate) role: Role,
    pub(crate) input: LogicalPlan,
}

impl Role {
    pub(crate) fn over(self, input: LogicalPlan) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(OwnNode { role: self, input }) })
    }
}

impl OwnNode {
    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }

    fn order(&self) -> &[SortExpr] {
        if let Role::Top { order, .. } = &self.role { order } else { &[] }
    }
}

impl UserDefinedLogicalNodeCore for OwnNode {
    fn name(&self) -> &str {
        match self.role {
            Role::Stored => "Stored",
            Role::Top { .. } => "Top",
        }
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.order().iter().map(|sort| sort.expr.clone()).collect()
    }

    fn fmt_for_explain(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(UserDefinedLogicalNodeCore::name(self))?;
        if let Role::Top { by, skip, fetch, .. } = self.role {
            write!(formatter, " {fetch} after {skip}")?;
            (by > 0).then(|| write!(formatter, " by {by}")).transpose()?;
        }
        self.order().iter().try_for_each(|sort| write!(formatter, ", {sort}"))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let mut role = self.role.clone();
        if let Role::Top { order, .. } = &mut role {
            order.iter_mut().zip(exprs).for_each(|(sort, expr)| sort.expr = expr);
        }
        Ok(Self { role, input: inputs.pop().ok_or_else(|| internal_datafusion_err!("a node lost its input"))? })
    }

    /// Lets the optimiser prune unused columns through the node.
    fn necessary_children_exprs(&self, columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![columns.to_vec()])
    }
}
