//! What an optimised plan does, whatever it calls its columns. That stays the same as columns that it does not read come and go.

use std::collections::BTreeSet;
use std::fmt::Write;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, ident};

use crate::error::Result;
use crate::plan::input_of;

pub(crate) struct Outline {
    /// It tells plans apart only if their definitions are the same.
    pub(crate) digest: String,
    /// For each input, the positions of the columns that are read.
    pub(crate) reads: Vec<BTreeSet<usize>>,
}

impl Outline {
    pub(super) fn of(plan: &LogicalPlan, inputs: usize) -> Result<Self> {
        let (mut text, mut reads) = (String::new(), vec![BTreeSet::new(); inputs]);
        plan.apply_with_subqueries(|node| {
            let types = Vec::from_iter(node.schema().fields().iter().map(|field| field.data_type().to_string()));
            _ = write!(text, "\n{} {types:?}", node.inputs().len());
            if let LogicalPlan::TableScan(scan) = node {
                let (input, schema) = (input_of(scan), scan.source.schema());
                let columns = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
                _ = write!(text, "{input:?} {:?}", Vec::from_iter(columns.iter().map(|&column| schema.field(column).name())));
                input.and_then(|input| reads.get_mut(input)).into_iter().for_each(|own| own.extend(&columns));
                return Ok(TreeNodeRecursion::Continue);
            }
            text.extend(node.display().to_string().split(':').next());
            let given = Vec::from_iter(node.inputs().iter().flat_map(|input| input.schema().columns()));
            let by_position = |expr: Expr| {
                Ok(match expr {
                    Expr::Alias(alias) => Transformed::yes(*alias.expr),
                    Expr::Column(column) if let Some(at) = given.iter().position(|own| *own == column) => {
                        Transformed::yes(ident(format!("#{at}")))
                    }
                    other => Transformed::no(other),
                })
            };
            node.apply_expressions(|expr| {
                _ = write!(text, "\n {}", expr.clone().transform_up(by_position)?.data);
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(Self { digest: blake3::hash(text.as_bytes()).to_hex()[..16].to_owned(), reads })
    }
}
