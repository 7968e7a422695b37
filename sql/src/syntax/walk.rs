//! Walks a syntax tree.
//!
//! The compiler makes over a megabyte of code for each type of visitor, so they all go through this one.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, VisitMut, VisitorMut};

pub(crate) fn walk(node: &mut impl VisitMut, visitor: &mut dyn VisitorMut<Break = DataFusionError>) -> Result<()> {
    node.visit(&mut Any(visitor)).break_value().map_or(Ok(()), Err)
}

struct Any<'a>(&'a mut dyn VisitorMut<Break = DataFusionError>);

macro_rules! forward {
    ($($pre:ident, $post:ident: $node:ty;)+) => {$(
        fn $pre(&mut self, node: &mut $node) -> ControlFlow<DataFusionError> {
            self.0.$pre(node)
        }

        fn $post(&mut self, node: &mut $node) -> ControlFlow<DataFusionError> {
            self.0.$post(node)
        }
    )+};
}

impl VisitorMut for Any<'_> {
    type Break = DataFusionError;

    forward! {
        pre_visit_query, post_visit_query: Query;
        pre_visit_select, post_visit_select: Select;
        pre_visit_table_factor, post_visit_table_factor: TableFactor;
        pre_visit_expr, post_visit_expr: Expr;
    }
}
