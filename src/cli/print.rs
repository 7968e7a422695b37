//! Writes a reply or an error to the terminal.

use std::io::ErrorKind::BrokenPipe;
use std::io::Write;

use serde_json::json;

use super::reply::{Reply, json_of};
use crate::{Error, ErrorKind, Result, Status};

#[derive(Clone, Copy, Default)]
pub(super) struct Printed {
    pub(super) has_failed: bool,
    /// Whether a run has refreshed nothing for lack of a source.
    pub(super) is_parked: bool,
    /// Whether nothing more can be printed, as when `head` has closed the pipe.
    pub(super) is_last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Text,
    Json,
}

impl Style {
    pub(super) fn print(self, reply: Result<Reply>) -> Printed {
        let mut warnings = reply.iter().flat_map(Reply::warnings);
        warnings.try_for_each(|warning| writeln!(std::io::stderr(), "warning: {warning}")).ok();
        if let Ok(Reply::Piped(_)) = reply {
            return Printed::default();
        }
        let is_parked = matches!(&reply, Ok(Reply::Run(report)) if report.status == Status::Parked);
        let cut_short = if let Ok(Reply::Rest(_, error)) = &reply { error.clone() } else { None };
        let answer = reply.and_then(|reply| if self == Self::Json { reply.json() } else { reply.text() });
        let printed = match (&answer, self) {
            (Ok(answer), _) => writeln!(std::io::stdout(), "{answer}"),
            (Err(error), Self::Json) => writeln!(std::io::stdout(), "{}", json!({"error": json_of(error)})),
            (Err(error), Self::Text) => writeln!(std::io::stderr(), "{} error: {error}", error.kind()),
        };
        if let (Some(error), Self::Text) = (&cut_short, self) {
            self.print(Err(error.clone()));
        }
        let lost = printed.as_ref().err().filter(|error| error.kind() != BrokenPipe);
        if let Some(error) = lost {
            writeln!(std::io::stderr(), "storage error: the answer could not be written: {error}").ok();
        }
        Printed { has_failed: answer.is_err() || cut_short.is_some() || lost.is_some(), is_parked, is_last: printed.is_err() }
    }
}

pub(super) fn mistake(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Plan, message)
}
