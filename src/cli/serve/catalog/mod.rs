//! Enough of `pg_catalog` for clients to find the tables.
//!
//! A query that names a system table or function is run by the library like any other. It is given those tables and functions,
//! made for it from `information_schema`, and the few spellings that the dialect lacks are rewritten.
//! datafusion-pg-catalog supplies the columns of the system tables, and the rows that describe PostgreSQL's own types.

mod functions;
mod model;
mod rewrite;
mod tables;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::tokenizer::Token;
use parking_lot::Mutex;

use self::functions::Context;
use self::model::Model;
use self::tables::Builtin;
use super::wire::Settings;
use crate::{Result, Statement};

#[derive(Default)]
pub(super) struct Catalog {
    builtin: OnceLock<Result<Arc<Builtin>>>,
    /// The number of each schema, table and constraint that has been shown, which stays the same while the server runs.
    numbers: Mutex<HashMap<[String; 3], u32>>,
}

/// A query with what it needs.
pub(super) struct SystemQuery {
    sql: String,
    tables: Vec<(String, Arc<dyn TableProvider>)>,
    functions: Vec<ScalarUDF>,
}

/// Whether a query with these tokens names a system table, function or type.
pub(super) fn is_needed<'a>(tokens: impl Iterator<Item = &'a Token> + Clone) -> bool {
    const WORDS: [&str; 8] =
        ["information_schema", "current_user", "session_user", "current_schema", "current_catalog", "regclass", "regtype", "oid"];
    let is_system = |(token, next): (&Token, Option<&Token>)| {
        let Token::Word(word) = token else { return false };
        let name = word.value.to_ascii_lowercase();
        name.starts_with("pg_") || WORDS.contains(&&*name) || (next == Some(&Token::LParen) && functions::exists(&name))
    };
    tokens.clone().zip(tokens.skip(1).map(Some).chain([None])).any(is_system)
}

impl Catalog {
    /// `ask` runs a query as the client would see it.
    pub(super) async fn prepare(
        &self,
        sql: &str,
        settings: &Settings,
        client: i32,
        ask: &(dyn Fn(&str) -> Statement<DataFrame> + Sync),
    ) -> Result<SystemQuery> {
        let builtin = self.builtin.get_or_init(|| Builtin::load().map(Arc::new)).clone()?;
        let rewritten = rewrite::rewrite(sql, &builtin);
        let reads_model = rewritten.tables.iter().any(|(_, name)| tables::describes_the_catchment(name))
            || rewritten.calls.iter().any(|name| functions::reads_the_model(name));
        let model = if reads_model { Model::read(ask, &self.numbers).await? } else { Model::default() };
        let context = Arc::new(Context { model, builtin, settings: settings.clone(), client });
        let table = |(written, name): (String, String)| Ok((written, tables::table(&name, &context)?));
        Ok(SystemQuery {
            sql: rewritten.sql,
            tables: rewritten.tables.into_iter().map(table).collect::<Result<_>>()?,
            functions: rewritten.calls.iter().filter_map(|name| functions::function(name, &context)).collect(),
        })
    }
}

impl SystemQuery {
    pub(super) fn statement<T>(self, ask: impl FnOnce(&str) -> Statement<T>) -> Statement<T> {
        let statement = self.functions.into_iter().fold(ask(&self.sql), Statement::udf);
        self.tables.into_iter().fold(statement, |statement, (name, rows)| statement.table(&name, rows))
    }
}
