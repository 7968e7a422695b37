//! Validates a CSV file's quotes as it is read. The parser accepts a stray quote, which would silently join rows or be dropped.

use std::collections::VecDeque;
use std::io::{self, Read};

#[derive(Clone, Copy, PartialEq)]
enum QuoteState {
    RowStart,
    FieldStart,
    Plain,
    Quoted,
    /// After a quote that either ends its field or is the first of a pair.
    Closed,
    Stray,
}

/// A reader that passes the text on up to a bad quote, and then fails.
pub(super) struct Quotes<R> {
    text: R,
    /// `None` if quotes are only text.
    separator: Option<u8>,
    state: QuoteState,
    passed: u64,
    /// The offsets of the rows that start with a quote, and that the parser has not reached yet.
    openings: VecDeque<u64>,
}

impl<R> Quotes<R> {
    pub(super) fn new(text: R, separator: Option<u8>) -> Self {
        Self { text, separator, state: QuoteState::RowStart, passed: 0, openings: VecDeque::new() }
    }

    /// Whether the row that ends at `end` starts with a quote. Call it once for each row, in order.
    pub(super) fn opens_a_row_before(&mut self, end: u64) -> bool {
        self.openings.pop_front_if(|at| *at < end).is_some()
    }
}

impl<R: Read> Read for Quotes<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(separator) = self.separator else { return self.text.read(buffer) };
        if self.state == QuoteState::Stray {
            let rule = "a quote within quotes is doubled, unless --escape '\\' says otherwise, and if quotes are only text here, pass --no-quotes";
            return Err(io::Error::other(format!("a quoted field goes on after its closing quote; {rule}")));
        }
        let len = self.text.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.state == QuoteState::Quoted {
            return Err(io::Error::other("a quote is never closed; if quotes are only text here, pass --no-quotes"));
        }
        for (at, &byte) in buffer[..len].iter().enumerate() {
            self.state = match (self.state, byte) {
                (QuoteState::RowStart, b'"') => {
                    self.openings.push_back(self.passed + at as u64);
                    QuoteState::Quoted
                }
                (QuoteState::Quoted, b'"') => QuoteState::Closed,
                (QuoteState::Quoted, _) | (QuoteState::FieldStart | QuoteState::Closed, b'"') => QuoteState::Quoted,
                (_, b'\r' | b'\n') => QuoteState::RowStart,
                _ if byte == separator => QuoteState::FieldStart,
                (QuoteState::Closed, _) => QuoteState::Stray,
                _ => QuoteState::Plain,
            };
            if self.state == QuoteState::Stray {
                return Ok(at + 1);
            }
        }
        self.passed += len as u64;
        Ok(len)
    }
}
