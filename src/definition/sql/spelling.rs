//! Lets an unquoted name in a query match whatever its letter case.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, JoinConstraint, JoinOperator, SelectItem, TableFactor, VisitorMut};

use super::walk;
use crate::error::Error;

/// The one of some names that SQL means by `written`: their only spelling of it, or else itself.
pub(crate) fn spelling<'a>(written: &'a str, names: impl IntoIterator<Item = &'a String>) -> &'a str {
    let lowercase = written.to_lowercase();
    let mut spellings = names.into_iter().filter(|name| name.to_lowercase() == lowercase);
    spellings.next().filter(|first| spellings.all(|other| other == *first)).map_or(written, String::as_str)
}

/// Gives each unquoted name the letter case of the one column, alias or table that it can mean.
pub(super) fn respell(query: &mut ast::Query, columns: impl IntoIterator<Item = String>) {
    let mut names = Spellings::default();
    columns.into_iter().for_each(|column| names.learn(column));
    for is_learning in [true, false] {
        names.is_learning = is_learning;
        walk(query, &mut names).continue_value().expect("respelling never fails");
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
            ident.value = spelling(&ident.value, spellings).to_owned();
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
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<Self::Break> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.learn_alias(&cte.alias);
            self.ctes.push(cte.alias.name.value.clone());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Self::Break> {
        // DataFusion would give a bare `FROM t` no columns at all.
        if select.flavor == ast::SelectFlavor::FromFirstNoSelect && select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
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
                ident.value = spelling(&ident.value, &self.ctes).to_owned();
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
