//! The steps that choose and compute columns.

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use millpond_sql::parse_list;

use super::expression::name_of;
use super::{Column, Name, Relation};
use crate::arguments::{Expression, ExpressionSource};
use crate::error::{Result, error, fail};

impl Relation<'_> {
    /// Every expression sees the columns as they were before this step.
    pub(super) fn mutate(self, changes: &[(String, Expression)]) -> Result<Self> {
        let mut columns: Vec<_> = self.scope.columns.iter().map(|column| (column.clone(), column.expr())).collect();
        for (at, (name, expression)) in changes.iter().enumerate() {
            if changes[..at].iter().any(|(earlier, _)| earlier == name) {
                fail!(Plan, "the column {name} is given twice");
            }
            let expr = self.expression(expression).map_err(|error| error.within(name))?;
            let replaced = self.scope.find(None, Name::exact(name))?;
            match replaced.and_then(|old| columns.iter_mut().find(|(column, _)| column.id == old.id)) {
                Some(slot) => *slot = (self.new_column(name, slot.0.qualifiers.clone()), expr),
                None => columns.push((self.new_column(name, vec![]), expr)),
            }
        }
        self.project(columns)
    }

    pub(super) fn select(self, list: &[Expression]) -> Result<Self> {
        let mut columns = Vec::new();
        for expression in list {
            match &expression.0 {
                ExpressionSource::Sql(sql) => {
                    for item in parse_list(sql)? {
                        columns.extend(self.select_item(item)?);
                    }
                }
                ExpressionSource::Expr(expr) => {
                    let resolved = self.resolve_expr(expr.clone().unalias())?;
                    columns.push(match &**expr {
                        Expr::Alias(alias) => (self.new_column(&alias.name, vec![]), resolved),
                        _ => self.unnamed(resolved, &expr.schema_name().to_string()),
                    });
                }
            }
        }
        if columns.is_empty() {
            fail!(Plan, "it leaves no column");
        }
        self.project(columns)
    }

    fn select_item(&self, item: SelectItem) -> Result<Vec<(Column, Expr)>> {
        match item {
            SelectItem::UnnamedExpr(expr) => Ok(vec![self.unnamed(self.resolve_sql(&expr)?, &expr.to_string())]),
            SelectItem::ExprWithAlias { expr, alias } => {
                Ok(vec![(self.new_column(&alias.value, vec![]), self.resolve_sql(&expr)?)])
            }
            SelectItem::Wildcard(options) => self.wildcard(None, options),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                self.wildcard(Some(name_of(single(&name)?)), options)
            }
            other => fail!(Plan, "{other} cannot be selected"),
        }
    }

    /// A plain column keeps its name and its aliases. Anything else is named by its text.
    fn unnamed(&self, expr: Expr, text: &str) -> (Column, Expr) {
        match self.scope.columns.iter().find(|column| column.expr() == expr) {
            Some(column) => (self.new_column(&column.name, column.qualifiers.clone()), expr),
            None => (self.new_column(text, vec![]), expr),
        }
    }

    fn wildcard(&self, qualifier: Option<Name>, options: WildcardAdditionalOptions) -> Result<Vec<(Column, Expr)>> {
        if options.opt_ilike.is_some()
            || options.opt_replace.is_some()
            || options.opt_rename.is_some()
            || options.opt_alias.is_some()
        {
            fail!(Plan, "* takes only EXCLUDE; to replace a column, use mutate");
        }
        let mut excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![single(name)?],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(single).collect::<Result<_>>()?,
            None => vec![],
        };
        excluded.extend(
            options
                .opt_except
                .iter()
                .flat_map(|except| std::iter::once(&except.first_element).chain(&except.additional_elements)),
        );
        let mut columns = self.scope.under(qualifier);
        if let (Some(qualifier), []) = (qualifier, &columns[..]) {
            return Err(self.scope.unknown(&format!("{}.*", qualifier.text)));
        }
        for name in excluded {
            let gone = self.scope.find(qualifier, name_of(name))?.ok_or_else(|| self.scope.unknown(&name.value))?;
            columns.retain(|column| column.id != gone.id);
        }
        Ok(columns.into_iter().map(|column| (self.new_column(&column.name, column.qualifiers.clone()), column.expr())).collect())
    }
}

fn single(name: &ObjectName) -> Result<&Ident> {
    name.0
        .first()
        .and_then(|part| part.as_ident())
        .filter(|_| name.0.len() == 1)
        .ok_or_else(|| error!(Plan, "{name} has too many parts"))
}
