//! A query as a step of a trickle.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::Query;
use crate::definition::compile::Setting;
use crate::definition::relation::Relation;
use crate::definition::scope::Scope;
use crate::error::{Result, fail};
use crate::plan::{keys, scan_input};

impl<'a> Relation<'a> {
    /// `earlier` is the rows so far, with the alias by which the query knows them. `first` is the position among the inputs
    /// of the first table that it names.
    pub(in crate::definition) fn query(
        setting: &'a Setting<'a>,
        sql: &str,
        earlier: Option<(&str, Self)>,
        first: usize,
    ) -> Result<Self> {
        let (query, mut tables, mut next) = (Query::parse(setting.session, sql)?, Vec::new(), first);
        if let Some((alias, _)) =
            earlier.as_ref().filter(|(alias, _)| !query.references().iter().any(|name| name.is_alias(alias)))
        {
            fail!(Plan, "the query does not read the rows so far, which are called {alias}");
        }
        for name in query.references() {
            let plan = match &earlier {
                Some((alias, rows)) if name.is_alias(alias) => rows.under_own_names()?,
                _ => {
                    next += 1;
                    scan_input(next - 1, &setting.inputs[next - 1].1)?
                }
            };
            tables.push(Arc::new(ViewTable::new(plan, None)) as Arc<dyn TableProvider>);
        }
        let plan = query.plan(setting.session.clone(), &tables)?.into_unoptimized_plan();
        let (names, unique) = (plan.schema().columns(), keys(&plan));
        let tables = earlier.map_or(0, |(_, rows)| rows.scope.tables) + next - first;
        let rows = Self {
            session: setting.session,
            ids: &setting.ids,
            plan,
            scope: Scope { columns: vec![], keys: vec![], keys_are_checked: false, tables },
        };
        let columns = names.into_iter().map(|name| (rows.new_column(&name.name, vec![]), Expr::Column(name))).collect();
        let mut rows = rows.project(columns)?;
        rows.scope.keys =
            unique.iter().map(|key| key.iter().map(|&column| rows.scope.columns[column].id.clone()).collect()).collect();
        Ok(rows)
    }

    fn under_own_names(&self) -> Result<LogicalPlan> {
        self.scope.check_names()?;
        let list = self.scope.visible().map(|column| column.expr().alias(&column.name)).collect();
        Ok(LogicalPlan::Projection(Projection::try_new(list, self.plan.clone().into())?))
    }
}
