//! Plans a read-only SQL query over snapshots of tables.

use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider, TableProvider,
};
use datafusion::common::TableReference;
use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::Reference;
use super::spelling::respell;
use crate::definition::check_chains;
use crate::error::{Result, fail};

pub(crate) struct Query {
    session: SessionState,
    statement: Statement,
    names: Vec<TableReference>,
}

impl Query {
    pub(crate) fn parse(session: SessionState, sql: &str) -> Result<Self> {
        check_chains(sql)?;
        let mut statement = session.sql_to_statement(sql, &session.config_options().sql_parser.dialect)?;
        match &mut statement {
            Statement::Statement(inner) if matches!(**inner, ast::Statement::Query(_)) => {}
            _ => fail!(Plan, "only a query can be run here: one that starts with SELECT, FROM, WITH or VALUES"),
        }
        // Common table expressions go by their own spelling before tables are told from them.
        respell(&mut statement, []);
        let mut names = session.resolve_table_references(&statement)?;
        names.retain(|name| name.schema().is_some() || !session.table_functions().contains_key(name.table()));
        if let Some(name) = names.iter().find(|name| name.catalog().is_some()) {
            fail!(Plan, "{name} has too many parts; a table is pond.table");
        }
        Ok(Self { session, statement, names })
    }

    /// The tables that it names, as it spells them.
    pub(crate) fn references(&self) -> Vec<Reference> {
        self.names
            .iter()
            .map(|name| Reference { pond: name.schema().map(str::to_owned), table: name.table().to_owned() })
            .collect()
    }

    /// `tables` are those of [`references`](Self::references), in order.
    pub(crate) async fn plan(mut self, tables: &[Arc<dyn TableProvider>]) -> Result<DataFrame> {
        let (defaults, catalog) = (&self.session.config_options().catalog, Arc::new(MemoryCatalogProvider::new()));
        for (name, table) in self.names.iter().zip(tables) {
            let pond = name.schema().unwrap_or(&defaults.default_schema);
            let schema = catalog.schema(pond).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.deregister_table(name.table())?;
            schema.register_table(name.table().to_owned(), table.clone())?;
            catalog.register_schema(pond, schema)?;
        }
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(defaults.default_catalog.clone(), catalog);
        let session = SessionStateBuilder::new_from_existing(self.session).with_catalog_list(Arc::new(catalogs)).build();

        respell(
            &mut self.statement,
            tables.iter().flat_map(|table| table.schema().fields().to_vec()).map(|field| field.name().clone()),
        );
        let plan = session.statement_to_plan(self.statement).await?;
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
        Ok(DataFrame::new(session, plan))
    }
}
