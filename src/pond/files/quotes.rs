//! Watches the quotes of a CSV file go by. The parser takes any, so a stray one would silently join rows or drop out of a value.

use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq)]
enum State {
    FieldStart,
    Plain,
    Quoted,
    /// After a quote that either ends its field or is the first of a pair.
    Closed,
    Stray,
}

/// It gives the text up to a fault, and then an error.
pub(super) struct Quotes<R> {
    text: R,
    separator: u8,
    state: State,
}

impl<R> Quotes<R> {
    pub(super) fn new(text: R, separator: u8) -> Self {
        Self { text, separator, state: State::FieldStart }
    }
}

impl<R: Read> Read for Quotes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.state == State::Stray {
            let rule = "a quote within quotes is doubled, and if quotes are only text here, say --no-quotes";
            return Err(io::Error::other(format!("a quoted field goes on after its closing quote; {rule}")));
        }
        let len = self.text.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.state == State::Quoted {
            return Err(io::Error::other("a quote is never closed; if quotes are only text here, say --no-quotes"));
        }
        for (at, &byte) in buffer[..len].iter().enumerate() {
            self.state = match (self.state, byte) {
                (State::Quoted, b'"') => State::Closed,
                (State::Quoted, _) | (State::FieldStart | State::Closed, b'"') => State::Quoted,
                _ if [self.separator, b'\r', b'\n'].contains(&byte) => State::FieldStart,
                (State::Closed, _) => State::Stray,
                _ => State::Plain,
            };
            if self.state == State::Stray {
                return Ok(at + 1);
            }
        }
        Ok(len)
    }
}
