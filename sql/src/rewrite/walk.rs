//! What the rewrites share: a way through a node, and names for what they add.

use std::cell::Cell;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};

/// Names for the columns that a rewrite adds.
#[derive(Debug)]
pub struct Names {
    mark: String,
    count: Cell<usize>,
}

impl Names {
    /// They differ from those of any other stage, which has another mark.
    pub fn marked(mark: impl Into<String>) -> Self {
        Self { mark: mark.into(), count: Cell::new(0) }
    }

    pub(crate) fn fresh(&self, hint: &str) -> String {
        // A name may be made of another, many times over.
        format!("{}{}{}", hint.chars().take(60).collect::<String>(), self.mark, self.count.replace(self.count.get() + 1))
    }

    /// Adds a value to a select list under a new name, and returns that column.
    pub fn add(&self, list: &mut Vec<Expr>, hint: &str, value: Expr) -> Expr {
        let name = self.fresh(hint);
        list.push(value.unalias().alias(&name));
        ident(name)
    }
}

/// Rewrites each of a node's expressions, and keeps its columns' names.
pub fn rewrite_each(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(rewrite(expr)?.update_data(|expr| name.restore(expr)))
    })
}
