//! Refuses SQL whose tree would be too deep to walk.
//!
//! The parser limits nesting, but it reads a chain such as `a + b + …` in a loop, into a tree as deep as the chain is
//! long. Even dropping that tree recurses, so the check has to come before the parser.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::error::{Error, ErrorKind, Result, fail};

const LONGEST_CHAIN: usize = 8_000;

/// A list is flat, so it counts as its longest item.
pub(crate) fn check_chains(sql: &str) -> Result<()> {
    if sql.len() <= LONGEST_CHAIN {
        return Ok(());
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
