//! What `SET` and `SHOW` know. A setting is obeyed, or makes no difference to any answer, or is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use super::command::Modes;
use super::{refusal, unsupported};
use crate::Result;

/// The PostgreSQL whose system tables clients should ask for.
const VERSION: &str = concat!("15.0 (Millpond ", env!("CARGO_PKG_VERSION"), ")");
const LONGEST_VALUE: usize = 1000;

#[derive(Clone, Copy)]
enum Takes {
    /// Only these spellings of what it is, in lowercase and without signs.
    Only(&'static [&'static str]),
    Anything,
    /// Anything, but it stays as it is, which is as good.
    Advice,
    Level,
    Switch,
    Span,
}

use Takes::{Advice, Anything, Level, Only, Span, Switch};

/// The first [`REPORTED`] are sent to each client as it connects.
const KNOWN: [(&str, &str, Takes); 32] = [
    ("server_version", VERSION, Only(&[])),
    ("server_encoding", "UTF8", Only(&[])),
    ("client_encoding", "UTF8", Only(&["utf8", "unicode", "sqlascii"])),
    ("application_name", "", Anything),
    ("DateStyle", "ISO, MDY", Only(&["iso", "isomdy", "isodmy", "isoymd"])),
    ("IntervalStyle", "postgres", Only(&["postgres"])),
    ("TimeZone", "UTC", Only(&["utc", "etcutc", "gmt", "0", "0000", "local"])),
    ("integer_datetimes", "on", Only(&[])),
    ("standard_conforming_strings", "on", Only(&["on", "true"])),
    ("is_superuser", "off", Only(&[])),
    ("session_authorization", "millpond", Only(&["millpond"])),
    ("in_hot_standby", "off", Only(&[])),
    (READ_ONLY, "off", Switch),
    ("search_path", "public", Anything),
    ("statement_timeout", "0", Span),
    (IDLE, "5min", Span),
    ("server_version_num", "150000", Only(&[])),
    ("max_identifier_length", "63", Only(&[])),
    ("max_index_keys", "32", Only(&[])),
    ("lc_collate", "C", Only(&[])),
    ("lc_ctype", "C", Only(&[])),
    ("default_table_access_method", "heap", Only(&["heap"])),
    ("bytea_output", "hex", Only(&["hex"])),
    (ISOLATION, SNAPSHOT, Level),
    ("synchronous_commit", "on", Advice),
    ("extra_float_digits", "1", Advice),
    ("client_min_messages", "notice", Advice),
    ("lock_timeout", "0", Advice),
    ("work_mem", "4MB", Advice),
    ("jit", "off", Advice),
    ("row_security", "on", Advice),
    ("check_function_bodies", "on", Advice),
];
const REPORTED: usize = 13;
pub(super) const SNAPSHOT: &str = "repeatable read";
pub(super) const SERIALIZABLE: &str = "serializable";
const ISOLATION: &str = "default_transaction_isolation";
const READ_ONLY: &str = "default_transaction_read_only";
const IDLE: &str = "idle_in_transaction_session_timeout";
/// An open transaction keeps its snapshot and its files, so no client can ask for more than this.
const LONGEST_IDLE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Default)]
pub(in crate::cli::serve) struct Settings {
    /// By the names in [`KNOWN`].
    at_startup: BTreeMap<&'static str, String>,
    changed: BTreeMap<&'static str, String>,
}

fn known(name: &str) -> Result<(&'static str, &'static str, Takes)> {
    let found = KNOWN.into_iter().find(|(own, ..)| own.eq_ignore_ascii_case(name));
    found.ok_or_else(|| refusal("42704", format!("there is no setting {name}")))
}

/// A bare number is of milliseconds.
fn span(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_millis).ok().or_else(|| humantime::parse_duration(text).ok())
}

pub(super) fn switch(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_among(["on", "true", "yes", "1"]).then_some(true).or(is_among(["off", "false", "no", "0"]).then_some(false))
}

impl Settings {
    /// A driver gives its own machine's zone and encoding here, and then goes by what the server reports. So those are no error.
    pub(super) fn at_startup(parameters: &BTreeMap<String, String>, is_read_only: bool) -> Result<Self> {
        let mut settings = Self::default();
        parameters.iter().for_each(|(name, value)| drop(settings.set(name, Some(value))));
        let options = parameters.get("options").and_then(|options| shlex::split(options)).unwrap_or_default();
        for (name, value) in
            options.iter().filter_map(|option| option.trim_start_matches("--").trim_start_matches("-c").split_once('='))
        {
            settings.set(&name.replace('-', "_"), Some(value))?;
        }
        settings.changed.extend(is_read_only.then(|| (READ_ONLY, "on".to_owned())));
        Ok(Self { at_startup: settings.changed, changed: BTreeMap::new() })
    }

    /// With no value, it goes back to what it was when the session began.
    pub(super) fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let (name, default, takes) = known(name)?;
        let Some(value) = value else {
            self.changed.remove(name);
            return Ok(());
        };
        let plain = String::from_iter(value.chars().filter(char::is_ascii_alphanumeric)).to_lowercase();
        let value = match takes {
            Only(spellings) if !spellings.contains(&&*plain) => return Err(unsupported(format!("{name} is always {default}"))),
            Only(_) | Advice => Some(default),
            Anything => Some(value).filter(|value| value.len() <= LONGEST_VALUE),
            Level => Some(if plain == SERIALIZABLE { SERIALIZABLE } else { SNAPSHOT }),
            Switch => switch(value).map(|is_on| if is_on { "on" } else { "off" }),
            Span => span(value).map(|_| value),
        };
        let value =
            value.ok_or_else(|| refusal("22023", format!("{name} cannot take that value; its default is {default:?}")))?;
        self.changed.insert(name, value.to_owned());
        Ok(())
    }

    pub(super) fn set_defaults(&mut self, Modes { is_read_only, is_serializable }: Modes) -> Result<()> {
        is_read_only.iter().try_for_each(|is_on| self.set(READ_ONLY, Some(&is_on.to_string())))?;
        is_serializable.iter().try_for_each(|is_on| self.set(ISOLATION, Some(if *is_on { SERIALIZABLE } else { SNAPSHOT })))
    }

    pub(super) fn is_serializable(&self) -> bool {
        self.get(ISOLATION).is_ok_and(|level| level == SERIALIZABLE)
    }

    pub(super) fn reset(&mut self) {
        self.changed.clear();
    }

    fn value(&self, (name, default, _): (&str, &'static str, Takes)) -> &str {
        self.changed.get(name).or(self.at_startup.get(name)).map_or(default, String::as_str)
    }

    pub(in crate::cli::serve) fn get(&self, name: &str) -> Result<&str> {
        known(name).map(|setting| self.value(setting))
    }

    pub(in crate::cli::serve) fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        KNOWN.into_iter().map(|setting| (setting.0, self.value(setting)))
    }

    pub(super) fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.all().take(REPORTED)
    }

    fn timeout(&self, name: &str) -> Option<Duration> {
        self.get(name).ok().and_then(span).filter(|span| !span.is_zero())
    }

    pub(super) fn statement_timeout(&self) -> Option<Duration> {
        self.timeout("statement_timeout")
    }

    pub(super) fn idle_timeout(&self) -> Duration {
        self.timeout(IDLE).map_or(LONGEST_IDLE, |own| own.min(LONGEST_IDLE))
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.get(READ_ONLY).is_ok_and(|value| value == "on")
    }

    /// The ponds in it.
    pub(in crate::cli::serve) fn search_path(&self) -> Vec<String> {
        let names = self.get("search_path").unwrap_or_default().split(',').map(|name| name.trim().trim_matches('"'));
        names.filter(|name| !["", "$user", "pg_catalog", "pg_temp"].contains(name)).map(str::to_owned).collect()
    }
}
