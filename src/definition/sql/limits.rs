//! Refuses SQL whose tree would be too deep to walk, or too large to plan.
//!
//! The parser limits nesting, but it reads a chain such as `a + b + …` in a loop, into a tree as deep as the chain is
//! long. Even dropping that tree recurses, so the check has to come before the parser.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::walk;
use crate::error::{Error, ErrorKind, Result, error, fail};

const LONGEST_TEXT: usize = 16 << 20;
const LONGEST_CHAIN: usize = 8_000;
/// An expression is walked by recursion, and a chain such as `a + b + …` is as deep as it is long.
pub(crate) const DEEPEST: usize = 256;
/// Each `SELECT` and each table in a `FROM` is a part, and a common table expression counts each time that it is read.
const MOST_PARTS: usize = 128;

pub(super) fn check_size(query: &mut Query) -> Result<()> {
    walk(query, &mut Size::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Size {
    depth: usize,
    parts: usize,
    /// For each query being visited: the parts before it, and the name that it has if it is a common table expression.
    open: Vec<(usize, Option<String>)>,
    /// Those that are still to come, from the last.
    pending: Vec<(usize, String)>,
    ctes: HashMap<String, usize>,
}

impl Size {
    fn add(&mut self, parts: usize) -> ControlFlow<Error> {
        self.parts += parts;
        match self.parts {
            ..=MOST_PARTS => ControlFlow::Continue(()),
            _ => ControlFlow::Break(error!(
                Limit,
                "a query may have at most {MOST_PARTS} SELECTs and tables; store part of it as a table"
            )),
        }
    }
}

impl VisitorMut for Size {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let name = self.pending.pop_if(|(depth, _)| *depth == self.open.len()).map(|(_, name)| name);
        self.open.push((self.parts, name));
        let ctes = query.with.iter().flat_map(|with| with.cte_tables.iter().rev());
        self.pending.extend(ctes.map(|cte| (self.open.len(), cte.alias.name.value.clone())));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        if let Some((before, Some(name))) = self.open.pop() {
            self.ctes.insert(name, std::mem::replace(&mut self.parts, before) - before);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.add(1)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = factor else { return self.add(1) };
        let cte = name.0.last().and_then(|name| self.ctes.get(&name.as_ident()?.value)).filter(|_| name.0.len() == 1);
        self.add(1 + cte.copied().unwrap_or(0))
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        match self.depth {
            ..=DEEPEST => ControlFlow::Continue(()),
            _ => ControlFlow::Break(error!(
                Limit,
                "an expression may nest or chain at most {DEEPEST} operators; for many values, use IN"
            )),
        }
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

/// A list is flat, so it counts as its longest item.
pub(crate) fn check_chains(sql: &str) -> Result<()> {
    if sql.len() <= LONGEST_CHAIN {
        return Ok(());
    }
    if sql.len() > LONGEST_TEXT {
        fail!(Limit, "SQL may take {} MiB; for many values, write them to a table", LONGEST_TEXT >> 20);
    }
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    // The tokens in the current item of the innermost list, and in its longest earlier item.
    let (mut current, mut longest, mut outer) = (0, 0, Vec::new());
    for token in tokens {
        (current, longest) = match token {
            Token::Whitespace(_) => continue,
            Token::Comma => (0, longest.max(current)),
            Token::LParen | Token::LBracket => {
                outer.push((current, longest));
                (0, 0)
            }
            Token::RParen | Token::RBracket => {
                let (before, longest_outside) = outer.pop().unwrap_or_default();
                (before + 1 + longest.max(current), longest_outside)
            }
            _ => (current + 1, longest),
        };
        if current > LONGEST_CHAIN {
            fail!(Limit, "SQL may chain at most {LONGEST_CHAIN} words and operators; for many values, use IN or a join");
        }
    }
    Ok(())
}
