//! Plans a read-only SQL query over tables that the caller finds for it.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider, TableProvider,
};
use datafusion::common::TableReference;
use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, ScalarUDF};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;

use super::clauses::check_clauses;
use super::limits::check_size;
use super::parse::{Parameter, Parsed, parse};
use super::spelling::respell;
use super::using::spell_out;
use super::walk::walk;
use crate::definition::Reference;
use crate::error::{Error, Result, fail};
use crate::storage::{STAMP, Stamps};
use crate::task::with_ample_stack;

pub(crate) struct Query {
    query: Box<ast::Query>,
    names: Vec<TableReference>,
    /// Those that give its parameters.
    functions: Vec<Arc<ScalarUDF>>,
}

fn statement(query: ast::Query) -> Statement {
    Statement::Statement(ast::Statement::Query(query.into()).into())
}

impl Query {
    pub(crate) fn parse(session: &SessionState, sql: &str) -> Result<Self> {
        Self::parse_with(session, sql, &[])
    }

    pub(crate) fn parse_with(session: &SessionState, sql: &str, parameters: &[Parameter]) -> Result<Self> {
        let Parsed { statement: Some(ast::Statement::Query(query)), functions } = parse(session, sql, parameters)? else {
            fail!(Plan, "only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES");
        };
        Self::new(session, query, functions)
    }

    pub(super) fn new(session: &SessionState, mut query: Box<ast::Query>, functions: Vec<Arc<ScalarUDF>>) -> Result<Self> {
        // Common table expressions go by their own spelling before tables are told from them.
        respell(&mut query, []);
        check_size(&mut query)?;
        check_clauses(&mut query)?;
        let mut names = session.resolve_table_references(&statement((*query).clone()))?;
        names.retain(|name| name.schema().is_some() || !session.table_functions().contains_key(name.table()));
        if let Some(name) = names.iter().find(|name| name.catalog().is_some()) {
            fail!(Plan, "{name} has too many parts; a table is pond.table");
        }
        Ok(Self { query, names, functions })
    }

    /// The tables that it names, as it spells them.
    pub(crate) fn references(&self) -> Vec<Reference> {
        self.names
            .iter()
            .map(|name| Reference { pond: name.schema().map(str::to_owned), table: name.table().to_owned() })
            .collect()
    }

    /// An append table's stamps are hidden from a query that does not name them.
    pub(crate) fn stamps(&mut self) -> Stamps {
        struct Finder(Stamps);
        impl ast::VisitorMut for Finder {
            type Break = Error;

            fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
                let name = match expr {
                    ast::Expr::Identifier(name) => Some(&*name),
                    ast::Expr::CompoundIdentifier(parts) => parts.last(),
                    _ => None,
                };
                if name.is_some_and(|name| name.value.eq_ignore_ascii_case(STAMP)) {
                    self.0 = Stamps::Shown;
                }
                ControlFlow::Continue(())
            }
        }
        let mut finder = Finder(Stamps::Hidden);
        let _never_breaks = walk(&mut self.query, &mut finder);
        finder.0
    }

    /// Without its spacing and comments, and with its keywords in capitals.
    pub(in crate::definition) fn canonical(&self) -> String {
        self.query.to_string()
    }

    /// `tables` are those of [`references`](Self::references), in order.
    pub(crate) fn plan(mut self, session: SessionState, tables: &[Arc<dyn TableProvider>]) -> Result<DataFrame> {
        let (defaults, catalog) = (&session.config_options().catalog, Arc::new(MemoryCatalogProvider::new()));
        for (name, table) in self.names.iter().zip(tables) {
            let pond = name.schema().unwrap_or(&defaults.default_schema);
            let schema = catalog.schema(pond).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.deregister_table(name.table())?;
            schema.register_table(name.table().to_owned(), table.clone())?;
            catalog.register_schema(pond, schema)?;
        }
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(defaults.default_catalog.clone(), catalog);
        let mut session = SessionStateBuilder::new_from_existing(session).with_catalog_list(Arc::new(catalogs)).build();
        self.functions.into_iter().try_for_each(|function| session.register_udf(function).map(drop))?;
        let plan = |query: ast::Query| -> Result<LogicalPlan> {
            Ok(with_ample_stack(|| session.statement_to_plan(statement(query)).now_or_never())
                .expect("a catalog in memory never waits")?)
        };
        respell(
            &mut self.query,
            tables.iter().flat_map(|table| table.schema().fields().to_vec()).map(|field| field.name().clone()),
        );
        spell_out(&mut self.query, &|probe| Ok((**plan(probe)?.schema()).clone()))?;
        let plan = plan(*self.query)?;
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
        Ok(DataFrame::new(session, plan))
    }
}
