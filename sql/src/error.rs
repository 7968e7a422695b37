//! Errors are DataFusion's: `Plan` for a mistake in the text, and `Execution` for a value that has no result.

use std::fmt;

use datafusion::common::{Diagnostic, Span};
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer;

use crate::stack::with_ample_stack;

/// The cause of an error that a statement gets for being past a limit.
#[derive(Debug)]
pub struct OverLimit(String);

impl fmt::Display for OverLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for OverLimit {}

pub(crate) fn over_limit(message: impl Into<String>) -> DataFusionError {
    DataFusionError::External(Box::new(OverLimit(message.into())))
}

/// Gives an error the SQLSTATE that PostgreSQL has for it. That is kept as a diagnostic, which no message shows.
pub(crate) fn coded(sqlstate: &str, error: DataFusionError) -> DataFusionError {
    let span = error.diagnostic().and_then(|own| own.span);
    error.with_diagnostic(Diagnostic::new_error(sqlstate, span))
}

/// Notes where in the text an error arose, unless a smaller part of the text has been noted already.
pub(crate) fn located(error: DataFusionError, span: impl FnOnce() -> tokenizer::Span) -> DataFusionError {
    if line_of(&error).is_some() {
        return error;
    }
    let span = Span::try_from_sqlparser_span(with_ample_stack(span));
    let diagnostic = Diagnostic::new_error(sqlstate_of(&error).unwrap_or_default(), span);
    error.with_diagnostic(diagnostic)
}

/// The line of the text at which an error arose, from 1. A syntax error has it in its message instead.
pub fn line_of(error: &DataFusionError) -> Option<u64> {
    Some(error.diagnostic()?.span?.start.line)
}

/// The SQLSTATE that an error was given.
pub fn sqlstate_of(error: &DataFusionError) -> Option<&str> {
    error.diagnostic().map(|own| own.message.as_str()).filter(|code| code.len() == 5)
}

/// A mistake in the text, from a format string.
macro_rules! mistake {
    ($($message:tt)+) => { datafusion::error::DataFusionError::Plan(format!($($message)+)) };
}

/// Returns a mistake in the text.
macro_rules! refuse {
    ($($message:tt)+) => { return Err($crate::error::mistake!($($message)+)) };
}

/// The error of a value that has no result, from a format string.
macro_rules! invalid {
    ($($message:tt)+) => { datafusion::error::DataFusionError::Execution(format!($($message)+)) };
}

pub(crate) use {invalid, mistake, refuse};

/// The start of some SQL or of a value, for a message.
pub(crate) fn excerpt(text: impl fmt::Display) -> String {
    const LONGEST: usize = 80;
    let text = text.to_string();
    text.char_indices().nth(LONGEST).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
