//! Plans a read-only SQL query over snapshots of tables.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
};
use datafusion::common::TableReference;
use datafusion::dataframe::DataFrame;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, JoinConstraint, JoinOperator, SelectItem, TableFactor, VisitMut, VisitorMut,
};

use super::Reference;
use crate::error::{Result, fail};
use crate::storage::{Snapshot, State, Storage, Table};

pub(crate) struct Query {
    session: SessionState,
    statement: Statement,
    names: Vec<TableReference>,
}

impl Query {
    pub(crate) fn parse(session: SessionState, sql: &str) -> Result<Self> {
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

    /// The one of some names that SQL means by `written`: itself, or else its only other spelling.
    pub(crate) fn spelling<'a>(written: &'a str, names: impl IntoIterator<Item = &'a String>) -> &'a str {
        let lowercase = written.to_lowercase();
        match names.into_iter().filter(|name| name.to_lowercase() == lowercase).collect::<Vec<_>>()[..] {
            [only] => only,
            _ => written,
        }
    }

    pub(crate) fn table_in<'a>(written: &'a str, state: &'a State) -> &'a str {
        Self::spelling(written, state.tables.keys())
    }

    /// `tables` are those of [`references`](Self::references), in order.
    pub(crate) async fn plan(mut self, storage: &Arc<Storage>, tables: &[Arc<Table>]) -> Result<DataFrame> {
        let (defaults, catalog) = (&self.session.config_options().catalog, Arc::new(MemoryCatalogProvider::new()));
        for (name, table) in self.names.iter().zip(tables) {
            let pond = name.schema().unwrap_or(&defaults.default_schema);
            let schema = catalog.schema(pond).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
            schema.deregister_table(name.table())?;
            schema.register_table(name.table().to_owned(), Snapshot::provider(storage, table))?;
            catalog.register_schema(pond, schema)?;
        }
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(defaults.default_catalog.clone(), catalog);
        let session = SessionStateBuilder::new_from_existing(self.session).with_catalog_list(Arc::new(catalogs)).build();

        respell(&mut self.statement, tables.iter().flat_map(|table| table.schema().fields()).map(|field| field.name().clone()));
        let plan = session.statement_to_plan(self.statement).await?;
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false).verify_plan(&plan)?;
        Ok(DataFrame::new(session, plan))
    }
}

/// Gives each unquoted name the letter case of the one column, alias or table that it can mean.
fn respell(statement: &mut Statement, columns: impl IntoIterator<Item = String>) {
    let Statement::Statement(statement) = statement else { return };
    let mut names = Spellings::default();
    columns.into_iter().for_each(|column| names.learn(column));
    for is_learning in [true, false] {
        names.is_learning = is_learning;
        let ControlFlow::Continue(()) = statement.visit(&mut names);
    }
}

#[derive(Default)]
struct Spellings {
    /// By lowercase name.
    known: HashMap<String, BTreeSet<String>>,
    ctes: Vec<String>,
    is_learning: bool,
}

impl Spellings {
    fn learn(&mut self, name: String) {
        self.known.entry(name.to_lowercase()).or_default().insert(name);
    }

    fn learn_alias(&mut self, alias: &ast::TableAlias) {
        std::iter::once(&alias.name)
            .chain(alias.columns.iter().map(|column| &column.name))
            .for_each(|name| self.learn(name.value.clone()));
    }

    fn correct(&self, ident: &mut Ident) {
        if let Some(spellings) =
            self.known.get(&ident.value.to_lowercase()).filter(|_| !self.is_learning && ident.quote_style.is_none())
        {
            ident.value = Query::spelling(&ident.value, spellings).to_owned();
        }
    }

    fn correct_all(&self, names: &mut [ast::ObjectName]) {
        for part in names.iter_mut().flat_map(|name| &mut name.0) {
            if let ast::ObjectNamePart::Identifier(ident) = part {
                self.correct(ident);
            }
        }
    }
}

impl VisitorMut for Spellings {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables).filter(|_| self.is_learning).collect::<Vec<_>>() {
            self.learn_alias(&cte.alias);
            self.ctes.push(cte.alias.name.value.clone());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => self.learn(alias.value.clone()),
                SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                    self.correct_all(std::slice::from_mut(name))
                }
                _ => {}
            }
        }
        for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
            use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                &mut join.join_operator
                && let JoinConstraint::Using(names) = on
            {
                self.correct_all(names);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Self::Break> {
        if let TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } = factor {
            self.learn_alias(alias);
        }
        if let TableFactor::Table { name, .. } = factor {
            if let [ast::ObjectNamePart::Identifier(ident @ Ident { quote_style: None, .. })] = &mut name.0[..] {
                ident.value = Query::spelling(&ident.value, &self.ctes).to_owned();
            }
            name.0.iter().filter_map(|part| part.as_ident()).for_each(|ident| self.learn(ident.value.clone()));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        match expr {
            Expr::Identifier(ident) => self.correct(ident),
            Expr::CompoundIdentifier(path) => path.iter_mut().for_each(|ident| self.correct(ident)),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
