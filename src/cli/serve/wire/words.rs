//! A text cut into statements, and a cursor over the tokens of one.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

use super::refusal;
use crate::{Error, Result};

const LONGEST_VALUE: usize = 1000;

/// The tokens of a text without its whitespace, each with its offset.
pub(super) fn tokens(text: &str) -> Result<Vec<(Token, usize)>> {
    let all = Tokenizer::new(&PostgreSqlDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| refusal("42601", error.to_string()))?;
    let (mut characters, mut reached, mut tokens) = (text.chars(), Location::new(1, 1), Vec::new());
    for token in all.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
        while reached < token.span.start
            && let Some(character) = characters.next()
        {
            reached = if character == '\n' {
                Location::new(reached.line + 1, 1)
            } else {
                Location::new(reached.line, reached.column + 1)
            };
        }
        tokens.push((token.token, text.len() - characters.as_str().len()));
    }
    Ok(tokens)
}

#[derive(Clone)]
pub(super) struct Words<'a> {
    /// From the start of the whole text, to the end of these tokens.
    text: &'a str,
    tokens: &'a [(Token, usize)],
}

impl<'a> Words<'a> {
    /// Each statement that is not empty.
    pub(super) fn statements(text: &'a str, tokens: &'a [(Token, usize)]) -> impl Iterator<Item = Self> {
        let statement = move |own: &'a [(Token, usize)]| match own.split_last() {
            Some(((Token::SemiColon, end), tokens)) => Self { text: &text[..*end], tokens },
            _ => Self { text, tokens: own },
        };
        tokens.split_inclusive(|(token, _)| *token == Token::SemiColon).map(statement).filter(|words| !words.is_done())
    }

    pub(super) fn is_done(&self) -> bool {
        self.tokens.is_empty()
    }

    /// The text from the next token on.
    pub(super) fn rest(&self) -> &'a str {
        self.tokens.first().map_or("", |(_, start)| &self.text[*start..])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &'a Token> + Clone + use<'a> {
        self.tokens.iter().map(|(token, _)| token)
    }

    pub(super) fn next(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first().map(|(token, _)| token)
    }

    /// Passes some keywords or signs, which have spaces between them, if they all come next.
    pub(super) fn take(&mut self, phrase: &str) -> bool {
        let mut ahead = self.clone();
        let is_there = phrase.split(' ').all(|word| ahead.next().is_some_and(|token| is_word(token, word)));
        if is_there {
            *self = ahead;
        }
        is_there
    }

    pub(super) fn take_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.take(phrase))
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.lacks(phrase)) }
    }

    pub(super) fn lacks(&self, wanted: &str) -> Error {
        let found = self.all().next().map_or("the end".to_owned(), |token| token.to_string().chars().take(80).collect());
        refusal("42601", format!("expected {wanted}, but found {found}"))
    }

    /// A name, which is in lowercase unless it is quoted; a number; or a string.
    pub(super) fn value(&mut self) -> Result<String> {
        let value = match self.all().next() {
            Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_lowercase(),
            Some(Token::Word(word)) => word.value.clone(),
            Some(Token::Number(text, _) | Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text)) => text.clone(),
            Some(Token::Minus) => return self.next().map_or(Ok(String::new()), |_| Ok(format!("-{}", self.number()?))),
            _ => return Err(self.lacks("a name or a value")),
        };
        self.next();
        if value.len() <= LONGEST_VALUE {
            Ok(value)
        } else {
            Err(refusal("42622", format!("a name or a value may take {LONGEST_VALUE} bytes here")))
        }
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        let Some(Token::Number(digits, _)) = self.all().next() else { return Err(self.lacks("a number")) };
        let number = digits.parse().map_err(|_| self.lacks("a whole number"))?;
        self.next();
        Ok(number)
    }

    /// Values with some sign between them.
    pub(super) fn values(&mut self, sign: &str) -> Result<Vec<String>> {
        let mut values = vec![self.value()?];
        while self.take(sign) {
            values.push(self.value()?);
        }
        Ok(values)
    }

    /// What is in the parentheses that come next, if any do.
    pub(super) fn parenthesised(&mut self) -> Result<Option<Self>> {
        if !self.take("(") {
            return Ok(None);
        }
        let mut depth = 1;
        let closes = |token: &Token| {
            depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
            depth == 0
        };
        let end = self.all().position(closes).ok_or_else(|| refusal("42601", "a parenthesis is not closed"))?;
        let inner = Self { text: &self.text[..self.tokens[end].1], tokens: &self.tokens[..end] };
        self.tokens = &self.tokens[end + 1..];
        Ok(Some(inner))
    }
}

pub(super) fn is_word(token: &Token, word: &str) -> bool {
    match token {
        Token::Word(own) => own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word),
        Token::LParen | Token::RParen | Token::Comma | Token::Period | Token::Eq => token.to_string() == word,
        _ => false,
    }
}
