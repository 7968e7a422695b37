//! Refuses SQL whose tree would be too deep to walk, or too large to plan.
//!
//! The parser limits nesting, but it reads a chain such as `a + b + …` in a loop, into a tree as deep as the chain is
//! long. Even dropping that tree recurses, so one check has to come before the parser.

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::over_limit;

const LONGEST_TEXT: usize = 16 << 20;
const LONGEST_CHAIN: usize = 8_000;
/// An expression is walked by recursion, and a chain such as `a + b + …` is as deep as it is long.
pub(crate) const DEEPEST: usize = 256;
/// Each `SELECT` and each table in a `FROM` is a part, and a common table expression counts each time that it is read.
pub(super) const MOST_PARTS: usize = 128;

pub(crate) fn too_deep() -> DataFusionError {
    over_limit(format!("an expression may nest or chain at most {DEEPEST} operators; for many values, use IN"))
}

pub(super) fn check_parts(parts: usize) -> Result<()> {
    match parts {
        ..=MOST_PARTS => Ok(()),
        _ => Err(over_limit(format!("a query may have at most {MOST_PARTS} SELECTs and tables; store part of it as a table"))),
    }
}

pub(super) fn check_length(sql: &str) -> Result<()> {
    match sql.len() {
        ..=LONGEST_TEXT => Ok(()),
        _ => Err(over_limit(format!("SQL may take {} MiB; for many values, write them to a table", LONGEST_TEXT >> 20))),
    }
}

/// A list is flat, so it counts as its longest item.
pub(super) fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    // The tokens in the current item of the innermost list, and in its longest earlier item.
    let (mut current, mut longest, mut outer) = (0, 0, Vec::new());
    for token in tokens {
        (current, longest) = match token.token {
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
            return Err(over_limit(format!(
                "SQL may chain at most {LONGEST_CHAIN} words and operators; for many values, use IN or a join"
            )));
        }
    }
    Ok(())
}
