//! SQL text that waits for its parameters.

use datafusion::dataframe::DataFrame;
use futures::future::BoxFuture;
use millpond_sql::Parameter;

use super::Bindable;
use crate::error::Result;
use crate::run::{AsOf, Moment};

#[derive(Clone, Default)]
pub(crate) struct Sql {
    pub(crate) text: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) pasts: AsOf,
}

type Finish<T> = Box<dyn FnOnce(Sql) -> BoxFuture<'static, Result<T>> + Send + Sync>;

/// A `query` or an `execute`, on a [`Catchment`](crate::Catchment) or a [`Pond`](crate::Pond). Bind its parameters, and await it.
///
/// The parameters are `$1`, `$2` and so on, or each a `?`, in the order that they are bound. Nothing in one is ever read as SQL.
///
/// ```
/// # #[tokio::main] async fn main() -> millpond::Result<()> {
/// let catchment = millpond::Catchment::in_memory();
/// catchment.execute("CREATE TABLE shop.product AS SELECT 1 AS id, $1 AS name").bind("Earl Grey's").await?;
/// let rows = catchment.query("SELECT $1 FROM shop.product WHERE id IN ($2)").bind_identifier("name").bind_list([1, 2]).await?;
/// assert_eq!(rows.count().await?, 1);
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("Statement({:?})", sql.text)]
#[must_use = "a statement does nothing until it is awaited"]
pub struct Statement<T> {
    sql: Sql,
    finish: Finish<T>,
}

impl<T> Statement<T> {
    pub(crate) fn new<F>(text: &str, finish: impl FnOnce(Sql) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self { sql: Sql { text: text.to_owned(), ..Sql::default() }, finish: Box::new(|sql| Box::pin(finish(sql))) }
    }

    /// Binds a value: a number, a boolean, text, a date, or [the like](Bindable).
    pub fn bind<How>(self, value: impl Bindable<How>) -> Self {
        self.bind_list([value])
    }

    /// Binds a comma-separated list of values, as in `IN ($1)`. A statement takes 10,000 values at most.
    pub fn bind_list<How>(self, values: impl IntoIterator<Item = impl Bindable<How>>) -> Self {
        self.with(Parameter::Values(values.into_iter().map(Bindable::into_scalar).collect()))
    }

    /// Binds the name of a column, a table or a pond, as if it were in double quotes.
    pub fn bind_identifier(self, name: impl Into<String>) -> Self {
        self.bind_identifiers([name])
    }

    /// Binds a comma-separated list of names, as in `GROUP BY $1`.
    pub fn bind_identifiers(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(Parameter::Identifiers(names.into_iter().map(Into::into).collect()))
    }

    fn with(mut self, parameter: Parameter) -> Self {
        self.sql.parameters.push(parameter);
        self
    }
}

impl Statement<DataFrame> {
    /// Reads a pond as one of its [runs](crate::Report::run) left it, or as it was at some time. The query is `missing` if that
    /// has expired.
    pub fn as_of(mut self, pond: impl Into<String>, moment: impl Into<Moment>) -> Self {
        self.sql.pasts.add(pond.into(), moment.into());
        self
    }
}

impl<T> IntoFuture for Statement<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        (self.finish)(self.sql)
    }
}
