//! DuckDB's `PIVOT` and `UNPIVOT` statements, respelt as the clauses that the parser knows.

use datafusion::error::Result;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::refuse;

/// The clause has no `GROUP BY`, so the statement's becomes a call of this name among its aggregates.
pub(crate) const GROUP_BY: &str = "GROUP BY";

fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(own) if own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word))
}

/// The tokens before the first of some words outside parentheses, or before the statement's end, and the rest.
fn until<'t>(tokens: &'t [TokenWithSpan], words: &[&str]) -> (&'t [TokenWithSpan], &'t [TokenWithSpan]) {
    let mut depth = 0;
    let ends = |token: &TokenWithSpan| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth < 0
            || (depth == 0
                && (token.token == Token::SemiColon || words.iter().chain(&["ORDER", "LIMIT"]).any(|word| is_word(token, word))))
    };
    tokens.split_at(tokens.iter().position(ends).unwrap_or(tokens.len()))
}

/// The tokens start with one of the two words. The statement's other clauses are taken in this order, if they are there.
fn clauses<'t, const N: usize>(
    tokens: &'t [TokenWithSpan],
    names: [&[&str]; N],
) -> ([&'t [TokenWithSpan]; N], &'t [TokenWithSpan]) {
    let (mut rest, mut at) = (&tokens[1..], 0);
    let parts = names.map(|name| {
        at += 1;
        if rest.len() < name.len() || !rest.iter().zip(name).all(|(token, word)| is_word(token, word)) {
            return &[][..];
        }
        let part;
        (part, rest) = until(&rest[name.len()..], &Vec::from_iter(names[at..].iter().map(|later| later[0])));
        part
    });
    (parts, rest)
}

/// Whether the word at the start is followed by a table's name or a subquery, and then by `ON`.
pub(super) fn is_statement(tokens: &[TokenWithSpan]) -> bool {
    let (table, rest) = until(&tokens[1..], &["ON", "JOIN", "FROM"]);
    let is_name = table
        .iter()
        .enumerate()
        .all(|(at, part)| if at % 2 == 0 { matches!(part.token, Token::Word(_)) } else { part.token == Token::Period });
    let is_subquery =
        table.get(1).is_some_and(|first| ["SELECT", "FROM", "WITH", "VALUES"].iter().any(|word| is_word(first, word)));
    !table.is_empty() && (is_name || is_subquery) && rest.first().is_some_and(|next| is_word(next, "ON"))
}

/// The tokens, with the statement at their start as a `SELECT`.
pub(super) fn as_select(tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let (mut own, span) = (Vec::new(), tokens[0].span);
    let mut write = |words: &str, part: &[TokenWithSpan]| {
        let token = |word| match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "*" => Token::Mul,
            "," => Token::Comma,
            "GROUPS" => Token::make_word(GROUP_BY, Some('"')),
            _ => Token::make_keyword(word),
        };
        own.extend(words.split(' ').map(|word| TokenWithSpan::new(token(word), span)).chain(part.iter().cloned()));
    };
    if is_word(&tokens[0], "UNPIVOT") {
        let ([table, columns, name, value], rest) = clauses(tokens, [&[], &["ON"], &["INTO", "NAME"], &["VALUE"]]);
        write("SELECT * FROM", table);
        write(if value.is_empty() { "UNPIVOT ( value" } else { "UNPIVOT (" }, value);
        write(if name.is_empty() { "FOR name" } else { "FOR" }, name);
        write("IN (", columns);
        write(") )", rest);
        return Ok(own);
    }
    let ([table, column, values, calls, groups], rest) = clauses(tokens, [&[], &["ON"], &["IN"], &["USING"], &["GROUP", "BY"]]);
    if values.is_empty() {
        refuse!("PIVOT needs its values listed, since they name its columns: ON column IN (values)");
    }
    write("SELECT * FROM", table);
    write(if calls.is_empty() { "PIVOT ( count ( * )" } else { "PIVOT (" }, calls);
    if !groups.is_empty() {
        write(", GROUPS (", groups);
        write(")", &[]);
    }
    write("FOR (", column);
    write(") IN", values);
    write(")", rest);
    Ok(own)
}
