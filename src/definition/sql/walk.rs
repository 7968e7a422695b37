//! Walks a SQL tree.
//!
//! The compiler makes over a megabyte of code for each type of visitor, so they all go through this one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, VisitMut, VisitorMut};

use crate::error::Error;

pub(crate) fn walk(node: &mut impl VisitMut, visitor: &mut dyn VisitorMut<Break = Error>) -> ControlFlow<Error> {
    node.visit(&mut Any(visitor))
}

struct Any<'a>(&'a mut dyn VisitorMut<Break = Error>);

macro_rules! forward {
    ($($pre:ident, $post:ident: $node:ty;)+) => {$(
        fn $pre(&mut self, node: &mut $node) -> ControlFlow<Error> {
            self.0.$pre(node)
        }

        fn $post(&mut self, node: &mut $node) -> ControlFlow<Error> {
            self.0.$post(node)
        }
    )+};
}

impl VisitorMut for Any<'_> {
    type Break = Error;

    forward! {
        pre_visit_query, post_visit_query: Query;
        pre_visit_select, post_visit_select: Select;
        pre_visit_table_factor, post_visit_table_factor: TableFactor;
        pre_visit_expr, post_visit_expr: Expr;
    }
}
