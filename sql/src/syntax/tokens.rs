//! Respells what the parser lacks as something that it has.

use datafusion::error::Result;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::limits::MOST_PARTS;
use crate::error::refuse;

/// In a call of one of these, `x -> …` is a lambda, and not a path into JSON. Each has the name of DataFusion's function.
pub(crate) const TAKES_A_LAMBDA: [(&str, &str); 8] = [
    ("list_transform", "array_transform"),
    ("array_transform", "array_transform"),
    ("list_apply", "array_transform"),
    ("array_apply", "array_transform"),
    ("list_filter", "array_filter"),
    ("array_filter", "array_filter"),
    ("list_any_match", "array_any_match"),
    ("array_any_match", "array_any_match"),
];

pub(super) fn keyword(token: Option<&TokenWithSpan>) -> Keyword {
    if let Some(TokenWithSpan { token: Token::Word(word), .. }) = token { word.keyword } else { Keyword::NoKeyword }
}

/// The tokens have no whitespace.
pub(super) fn respelt(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    use Keyword::{AS, ASOF, BOTH, FROM, GLOBAL, INNER, JOIN, LEADING, LEFT, MATERIALIZED, NOT, PIVOT, TRAILING, TRIM, UNPIVOT};
    // For each open parenthesis, whether it is that of a call which takes a lambda.
    let (mut own, mut open, mut at) = (Vec::<TokenWithSpan>::with_capacity(tokens.len()), Vec::new(), 0);
    let mut statements = 0;
    while at < tokens.len() {
        if matches!(keyword(tokens.get(at)), PIVOT | UNPIVOT)
            && super::pivot::is_statement(&tokens[at..])
            && statements < MOST_PARTS
        {
            statements += 1;
            (tokens, at) = (super::pivot::as_select(&tokens[at..])?, 0);
        }
        let current = &tokens[at];
        let (before, after) = (own.last().map(|last| &last.token), tokens.get(at + 1).map(|next| &next.token));
        let is_join = matches!(keyword(tokens.get(at + 1)), JOIN | LEFT | INNER);
        let start = usize::from(matches!(keyword(own.last()), BOTH | LEADING | TRAILING));
        let is_in_trim = keyword(own.iter().nth_back(start + 1)) == TRIM
            && own.iter().nth_back(start).is_some_and(|own| own.token == Token::LParen);
        let (written, used) = match (&current.token, keyword(Some(current))) {
            (Token::Mul, _) if after == Some(&Token::Mul) => (vec![Token::Caret], 2),
            // The parser knows only Snowflake's form. It has a flag for ClickHouse's `GLOBAL`, which is free to mean this.
            (_, ASOF) if is_join => (vec![Token::make_keyword("GLOBAL")], 1),
            (_, GLOBAL) if is_join => refuse!("GLOBAL JOIN is not supported"),
            // Each is only advice.
            (_, MATERIALIZED) if keyword(own.last()) == AS && after == Some(&Token::LParen) => (vec![], 1),
            (_, NOT) if keyword(own.last()) == AS && keyword(tokens.get(at + 1)) == MATERIALIZED => (vec![], 1),
            (_, FROM) if is_in_trim => (vec![Token::SingleQuotedString(" ".into()), current.token.clone()], 1),
            (_, FROM) if starts_a_query(&own) && lacks_a_select(&tokens[at..]) => {
                (vec![Token::make_keyword("SELECT"), Token::Mul, current.token.clone()], 1)
            }
            (Token::Word(_), _) if (before, after, open.last()) == (Some(&Token::Comma), Some(&Token::Arrow), Some(&true)) => {
                (vec![Token::make_keyword("LAMBDA"), current.token.clone(), Token::Colon], 2)
            }
            (Token::LParen, _) => {
                let is_it =
                    |(name, _): &(&str, _)| matches!(before, Some(Token::Word(word)) if word.value.eq_ignore_ascii_case(name));
                open.push(TAKES_A_LAMBDA.iter().any(is_it));
                (vec![Token::LParen], 1)
            }
            (other, _) => {
                open.pop_if(|_| *other == Token::RParen);
                (vec![other.clone()], 1)
            }
        };
        own.extend(written.into_iter().map(|token| TokenWithSpan::new(token, current.span)));
        at += used;
    }
    Ok(own)
}

fn starts_a_query(before: &[TokenWithSpan]) -> bool {
    let first_as = || before.iter().position(|token| keyword(Some(token)) == Keyword::AS);
    before.last().is_none_or(|last| last.token == Token::LParen)
        || (keyword(before.first()) == Keyword::CREATE && first_as() == Some(before.len() - 1))
}

/// Whether a query that starts with `FROM` has no select list. The parser would then take no `WHERE`.
fn lacks_a_select(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    for token in tokens {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        match (depth, keyword(Some(token))) {
            (..0, _) | (0, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT) => break,
            (0, _) if token.token == Token::VerticalBarRightAngleBracket => break,
            (0, Keyword::SELECT) => return false,
            _ => {}
        }
    }
    true
}
