//! The one error type, sorted by what the caller does next.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

/// The result of a Millpond call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// Fix the code: a name, a type or an option is wrong.
    Plan,
    /// Fix the data: a duplicate key, an overflow, a row that is not there.
    Data,
    /// Wait for a source: a table does not exist yet.
    Missing,
    /// Release a new major version: this one breaks the pond's schema contract.
    Contract,
    /// Try again: another writer got there first.
    Conflict,
    /// Try again: the disk or the object store failed, and the run is not published.
    Storage,
    /// Raise a limit, or send less.
    Limit,
    /// Restore the file: what is stored is not what Millpond wrote.
    Corrupt,
    /// Run the ripple as it is: no plan says exactly what it does.
    NonCapturable,
    /// Check the history before trying again: a commit got no answer, so its run may or may not be published.
    UnknownOutcome,
    /// Nothing: the caller [stopped](crate::Statement::until) the statement, and it has changed nothing.
    Cancelled,
    /// Report it: Millpond, or a library beneath it, is at fault.
    Internal,
}

/// A failure, with its [`ErrorKind`], a message that names the cause, and the error beneath it.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let error = millpond::Catchment::in_memory().query("FROM shop.nothing").await.unwrap_err();
/// assert_eq!(error.kind(), millpond::ErrorKind::Missing);
/// # }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize, derive_more::Display)]
#[display("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    #[serde(skip)]
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    #[serde(skip)]
    sqlstate: Option<[u8; 5]>,
    /// The line of the SQL text at which planning failed.
    #[serde(skip)]
    pub(crate) line: Option<u64>,
    #[serde(skip)]
    pub(crate) awaits: Option<Awaited>,
    /// Lets the `Pond` that returned the error tell whether anything still holds it.
    #[serde(skip)]
    pub(crate) tether: Option<Arc<()>>,
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// For a `missing` error that a source may yet resolve by publishing: whether that source is required or optional.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Awaited {
    Required,
    Optional,
}

impl Error {
    /// An error of the caller's own, such as a transaction's closure returns to give up.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None, sqlstate: None, line: None, awaits: None, tether: None }
    }

    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The code that PostgreSQL would give it, such as `23505` for a repeated key. Where none is known, it goes by the kind.
    pub fn sqlstate(&self) -> &str {
        self.sqlstate.as_ref().and_then(|code| str::from_utf8(code).ok()).unwrap_or(match self.kind {
            ErrorKind::Plan | ErrorKind::NonCapturable => "42000",
            ErrorKind::Data => "22000",
            ErrorKind::Missing => "42P01",
            ErrorKind::Contract => "55000",
            ErrorKind::Conflict => "40001",
            ErrorKind::Storage => "58030",
            ErrorKind::Limit => "54000",
            ErrorKind::Corrupt => "XX001",
            ErrorKind::UnknownOutcome => "08007",
            ErrorKind::Cancelled => "57014",
            ErrorKind::Internal => "XX000",
        })
    }

    /// Gives it a [code](Self::sqlstate), which has five characters.
    #[must_use]
    pub fn with_sqlstate(mut self, code: &str) -> Self {
        self.sqlstate = code.as_bytes().try_into().ok();
        self
    }

    /// An error of the caller's own, with another error as its message and its [source](std::error::Error::source).
    pub fn caused(kind: ErrorKind, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        let error = Self::new(kind, cause.to_string());
        Self { cause: Some(cause.into()), ..error }
    }

    /// Says where it happened, in front of the message.
    #[must_use]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    pub(crate) fn followed_by(mut self, remark: impl fmt::Display) -> Self {
        self.message = format!("{}{remark}", self.message);
        self
    }

    pub(crate) fn in_row(self, row: impl fmt::Display) -> Self {
        self.followed_by(format_args!(", in the row with {row}"))
    }

    /// Strips a `within` prefix that would mean nothing to the user.
    pub(crate) fn without_place(mut self, place: &str) -> Self {
        self.message = self.message.strip_prefix(&format!("{place}: ")).map_or(self.message.clone(), str::to_owned);
        self
    }

    pub(crate) fn at_line(mut self, line: Option<u64>) -> Self {
        self.line = line;
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn awaiting(mut self, source: Option<Awaited>) -> Self {
        self.awaits = source.filter(|_| self.kind == ErrorKind::Missing);
        self
    }

    fn cause_as<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.cause.as_deref()?.downcast_ref()
    }

    /// Whether one of DataFusion's operators ran out of memory.
    pub(crate) fn is_exhaustion(&self) -> bool {
        self.cause_as::<DataFusionError>()
            .is_some_and(|cause| matches!(cause.find_root(), DataFusionError::ResourcesExhausted(_)))
    }

    /// Whether an expression failed on some value.
    pub(crate) fn is_bad_value(&self) -> bool {
        self.kind == ErrorKind::Data && (self.cause_as::<DataFusionError>().is_some() || self.cause_as::<ArrowError>().is_some())
    }

    pub(crate) fn is_full_disk(&self) -> bool {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        self.cause_as::<std::io::Error>().is_some_and(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    /// Our own error, if a dependency or a ripple has only wrapped it.
    pub(crate) fn inside(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref().cloned())
    }
}

/// Moves a `corrupt` error to the inner `Result`, for work that continues past a damaged pond.
pub(crate) fn or_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind != ErrorKind::Corrupt => Err(error),
        other => Ok(other),
    }
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] built from a kind and a format string.
macro_rules! fail {
    ($($error:tt)+) => { return Err($crate::error::error!($($error)+)) };
}

/// Implements `Display` for each enum as its name in JSON.
macro_rules! display_as_json {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    )+};
}

pub(crate) use {display_as_json, error, fail};

display_as_json!(ErrorKind);

fn arrow_kind(error: &ArrowError) -> ErrorKind {
    match error {
        ArrowError::NotYetImplemented(_) | ArrowError::SchemaError(_) => ErrorKind::Plan,
        ArrowError::MemoryError(_) | ArrowError::OffsetOverflowError(_) => ErrorKind::Limit,
        ArrowError::IoError(..) => ErrorKind::Storage,
        ArrowError::ParquetError(_) => ErrorKind::Corrupt,
        _ => ErrorKind::Data,
    }
}

fn arrow_sqlstate(error: &ArrowError) -> Option<&'static str> {
    match error {
        ArrowError::DivideByZero => Some("22012"),
        ArrowError::ArithmeticOverflow(_) => Some("22003"),
        _ => None,
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        let code = arrow_sqlstate(&error);
        Self::inside(&error).unwrap_or_else(|| Self::caused(arrow_kind(&error), error).with_sqlstate(code.unwrap_or_default()))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::inside(&error) {
            return ours;
        }
        let root = error.find_root();
        let kind = match root {
            DataFusionError::ArrowError(inner, _) => arrow_kind(inner),
            DataFusionError::External(cause) if cause.is::<millpond_sql::OverLimit>() => ErrorKind::Limit,
            DataFusionError::Execution(_) | DataFusionError::External(_) => ErrorKind::Data,
            DataFusionError::ResourcesExhausted(_) => ErrorKind::Limit,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Storage,
            DataFusionError::ParquetError(_) => ErrorKind::Corrupt,
            DataFusionError::Internal(_) => ErrorKind::Internal,
            _ => ErrorKind::Plan,
        };
        let message = match root {
            DataFusionError::ResourcesExhausted(detail) => format!("the work does not fit the memory limit; raise it: {detail}"),
            _ => root.message().into_owned(),
        };
        let code = if let DataFusionError::ArrowError(inner, _) = root { arrow_sqlstate(inner) } else { None };
        let own = Self::new(kind, message).with_sqlstate(code.or(millpond_sql::sqlstate_of(&error)).unwrap_or_default());
        Self { line: millpond_sql::line_of(&error), cause: Some(Arc::new(error)), ..own }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        let kind = if matches!(error, ParquetError::NYI(_)) { ErrorKind::Plan } else { ErrorKind::Corrupt };
        Self::inside(&error).unwrap_or_else(|| Self::caused(kind, error))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::caused(ErrorKind::Storage, error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
