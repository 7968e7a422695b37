//! Refuses the clauses that DataFusion parses and then ignores, though they ask for other rows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Query, Select, TableFactor, VisitorMut};

use super::walk::walk;
use crate::error::{Error, Result, error};

pub(super) fn check_clauses(query: &mut Query) -> Result<()> {
    walk(query, &mut Ignored).break_value().map_or(Ok(()), Err)
}

struct Ignored;

/// Each clause comes with whether it is there.
fn refuse(clauses: &[(&str, bool)]) -> ControlFlow<Error> {
    match clauses.iter().find(|(_, is_there)| *is_there) {
        Some((clause, _)) => ControlFlow::Break(error!(Plan, "{clause} is not supported")),
        None => ControlFlow::Continue(()),
    }
}

impl VisitorMut for Ignored {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        refuse(&[
            ("FOR JSON or FOR XML", query.for_clause.is_some()),
            ("SETTINGS", query.settings.is_some()),
            ("FORMAT", query.format_clause.is_some()),
        ])
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        refuse(&[
            ("PREWHERE", select.prewhere.is_some()),
            ("CONNECT BY", !select.connect_by.is_empty()),
            ("SELECT AS STRUCT or AS VALUE", select.value_table_mode.is_some()),
            ("EXCLUDE that does not follow *", select.exclude.is_some()),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table { version, with_ordinality, partitions, json_path, sample, .. } => refuse(&[
                ("TABLESAMPLE", sample.is_some()),
                ("a version after a table's name", version.is_some()),
                ("PARTITION after a table's name", !partitions.is_empty()),
                ("a path after a table's name", json_path.is_some()),
                ("WITH ORDINALITY", *with_ordinality),
            ]),
            TableFactor::Derived { sample, .. } => refuse(&[("TABLESAMPLE", sample.is_some())]),
            TableFactor::Function { with_ordinality, .. } => refuse(&[("WITH ORDINALITY", *with_ordinality)]),
            _ => ControlFlow::Continue(()),
        }
    }
}
