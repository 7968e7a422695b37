//! Watches the quotes of a CSV file go by. The parser takes any, so a stray one would silently join rows or drop out of a value.

use std::collections::VecDeque;
use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq)]
enum State {
    RowStart,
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
    /// `None` if quotes are only text.
    separator: Option<u8>,
    state: State,
    passed: u64,
    /// Where a row starts with a quote, in the text that the parser has not come to yet.
    openings: VecDeque<u64>,
}

impl<R> Quotes<R> {
    pub(super) fn new(text: R, separator: Option<u8>) -> Self {
        Self { text, separator, state: State::RowStart, passed: 0, openings: VecDeque::new() }
    }

    /// Whether a row that ends here, and has not been asked about, starts with a quote.
    pub(super) fn opens_a_row_before(&mut self, end: u64) -> bool {
        self.openings.pop_front_if(|at| *at < end).is_some()
    }
}

impl<R: Read> Read for Quotes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(separator) = self.separator else { return self.text.read(buffer) };
        if self.state == State::Stray {
            let rule = "a quote within quotes is doubled, unless --escape '\\' says otherwise, and if quotes are only text here, say --no-quotes";
            return Err(io::Error::other(format!("a quoted field goes on after its closing quote; {rule}")));
        }
        let len = self.text.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.state == State::Quoted {
            return Err(io::Error::other("a quote is never closed; if quotes are only text here, say --no-quotes"));
        }
        for (at, &byte) in buffer[..len].iter().enumerate() {
            self.state = match (self.state, byte) {
                (State::RowStart, b'"') => {
                    self.openings.push_back(self.passed + at as u64);
                    State::Quoted
                }
                (State::Quoted, b'"') => State::Closed,
                (State::Quoted, _) | (State::FieldStart | State::Closed, b'"') => State::Quoted,
                (_, b'\r' | b'\n') => State::RowStart,
                _ if byte == separator => State::FieldStart,
                (State::Closed, _) => State::Stray,
                _ => State::Plain,
            };
            if self.state == State::Stray {
                return Ok(at + 1);
            }
        }
        self.passed += len as u64;
        Ok(len)
    }
}
