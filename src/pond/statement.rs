//! SQL text that waits for its parameters.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::ScalarUDF;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use millpond_sql::Parameter;

use super::Bindable;
use crate::arguments::Names;
use crate::error::{Result, error};
use crate::run::{AsOf, Engine, Moment};
use crate::statements::Bound;

#[derive(Clone, Default)]
pub(crate) struct Sql {
    pub(crate) text: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) pasts: AsOf,
    pub(crate) bound: Arc<Bound>,
    /// While this is set, dropping the statement's future might not keep it from being published.
    is_committing: Arc<AtomicBool>,
}

impl Sql {
    pub(crate) fn parse(&self, engine: &Engine) -> Result<millpond_sql::Statement> {
        Ok(millpond_sql::Statement::parse(&engine.session, &self.text, &self.parameters)?)
    }

    pub(crate) fn set_committing(&self, is_committing: bool) {
        self.is_committing.store(is_committing, Ordering::Relaxed);
    }

    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> usize {
        let of = |parameter: &Parameter| {
            if let Parameter::Values(own) = parameter { own.iter().map(ScalarValue::size).sum() } else { 0 }
        };
        size_of::<Self>() + self.text.len() + self.parameters.iter().map(of).sum::<usize>()
    }
}

/// The statements of a script, for [`execute`](crate::Catchment::execute) or `query` to take one by one.
///
/// ```
/// assert_eq!(millpond::split_script("-- First;\nSELECT 'a;b'; FROM t;")?, ["SELECT 'a;b'", "FROM t"]);
/// # Ok::<(), millpond::Error>(())
/// ```
///
/// # Errors
///
/// `plan` if a quote or a comment is never closed.
pub fn split_script(script: &str) -> Result<Vec<&str>> {
    Ok(millpond_sql::split(script)?)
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
    stop: Option<Shared<BoxFuture<'static, ()>>>,
}

impl<T> Statement<T> {
    pub(crate) fn new<F>(text: &str, finish: impl FnOnce(Sql) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let sql = Sql { text: text.to_owned(), ..Sql::default() };
        Self { sql, finish: Box::new(|sql| Box::pin(finish(sql))), stop: None }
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

    /// Lets the statement read some rows of yours by a name, which may be `pond.table`. It hides a stored table of that name.
    ///
    /// The rows may be read more than once, and have to be the same each time. A view that the statement creates cannot read them.
    pub fn table(mut self, name: &str, rows: Arc<dyn TableProvider>) -> Self {
        Arc::make_mut(&mut self.sql.bound).tables.insert(name.to_lowercase(), rows);
        self
    }

    /// Lets the statement read a Delta table that something else writes, by a name, which may be `pond.table`. `pk` is its key,
    /// or `()` for none.
    ///
    /// A view that the statement creates remembers the address, and follows that table's changes from then on.
    pub fn delta_table(mut self, name: &str, address: impl Into<PathBuf>, pk: impl Into<Names>) -> Self {
        Arc::make_mut(&mut self.sql.bound).outside.insert(name.to_lowercase(), (address.into(), pk.into().0));
        self
    }

    /// Lets the statement replace, alter or drop what views read, even if that breaks them. It is for a tool that replaces those next.
    ///
    /// A broken materialized view keeps its rows, and fails at each refresh until it is replaced or its input is fixed.
    pub fn may_break_views(mut self) -> Self {
        Arc::make_mut(&mut self.sql.bound).may_break_views = true;
        self
    }

    /// Lets the statement call a function of yours. A view that the statement creates cannot: give that to the
    /// [builder](crate::CatchmentBuilder::udf).
    pub fn udf(mut self, function: ScalarUDF) -> Self {
        Arc::make_mut(&mut self.sql.bound).functions.push(function.into());
        self
    }

    /// The ponds in which a table with a bare name is looked for, in order. A new table goes into the first.
    pub fn search_path(mut self, ponds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.sql.bound).search_path = ponds.into_iter().map(Into::into).collect();
        self
    }

    /// Gives up as `cancelled` once `stop` completes, unless the statement is being committed. So that error means that it
    /// changed nothing, whereas a future that is dropped may be published all the same.
    pub fn until(mut self, stop: impl Future<Output = ()> + Send + 'static) -> Self {
        self.stop = Some(stop.boxed().shared());
        self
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

impl<T: 'static> IntoFuture for Statement<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let (is_committing, mut work) = (self.sql.is_committing.clone(), (self.finish)(self.sql));
        let Some(stop) = self.stop else { return work };
        let mut stop = stop.fuse();
        Box::pin(std::future::poll_fn(move |context| match work.poll_unpin(context) {
            Poll::Pending if !is_committing.load(Ordering::Relaxed) && stop.poll_unpin(context).is_ready() => {
                Poll::Ready(Err(error!(Cancelled, "the statement was cancelled")))
            }
            other => other,
        }))
    }
}
