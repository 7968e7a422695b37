//! The columns that `*` stands for.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, lit};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr as Sql, Ident, RenameSelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::Binder;
use super::query::refuse_any;
use super::scope::{Column, of_table};
use crate::error::{excerpt, mistake, refuse};
use crate::syntax::{closest, parts};
use crate::types::again;

impl Binder<'_> {
    /// Each column with its value.
    pub(super) fn wildcard(
        &mut self,
        of: Option<&SelectItemQualifiedWildcardKind>,
        options: &WildcardAdditionalOptions,
    ) -> Result<Vec<(Column, Expr)>> {
        refuse_any(&[("ILIKE or AS after *", options.opt_ilike.is_some() || options.opt_alias.is_some())])?;
        let copy = |column: &Column| {
            (Column { label: column.table.clone().or(column.label.clone()), is_hidden: false, ..column.clone() }, column.expr())
        };
        let columns = &self.scope().columns;
        let mut items = match of {
            None if columns.is_empty() => refuse!("* needs a FROM"),
            None => columns.iter().filter(|column| column.is_visible()).map(copy).collect(),
            Some(SelectItemQualifiedWildcardKind::ObjectName(name)) => match of_table(columns, &parts(name)) {
                none if none.is_empty() => {
                    let value = self.expr(&Sql::CompoundIdentifier(parts(name).into_iter().map(Ident::new).collect()));
                    value
                        .ok()
                        .and_then(|value| self.fields_of(&value).transpose())
                        .ok_or_else(|| mistake!("there is no table {name}"))??
                }
                own => own.into_iter().map(copy).collect(),
            },
            Some(SelectItemQualifiedWildcardKind::Expr(expr)) => {
                let value = self.expr(expr)?;
                self.fields_of(&value)?.ok_or_else(|| mistake!("{} is no struct", excerpt(expr)))?
            }
        };
        let mut excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![parts(name)],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(parts).collect(),
            None => vec![],
        };
        let excepted =
            options.opt_except.iter().flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        excluded.extend(excepted.map(|name| vec![name.value.as_str()]));
        for path in excluded {
            places(&items, &path)?.into_iter().rev().for_each(|at| drop(items.remove(at)));
        }
        for item in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let at = places(&items, &[&item.column_name.value])?[0];
            items[at] = (Column::named(&items[at].0.name), self.expr(&item.expr)?);
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(item)) => std::slice::from_ref(item),
            Some(RenameSelectItem::Multiple(items)) => items,
            None => &[],
        };
        let renamed = renamed.iter().map(|item| Ok((places(&items, &[&item.ident.value])?[0], &item.alias.value)));
        renamed.collect::<Result<Vec<_>>>()?.into_iter().for_each(|(at, name)| items[at].0 = Column::named(name));
        Ok(items)
    }

    /// Each field with its value, if the value is a struct.
    pub(super) fn fields_of(&self, value: &Expr) -> Result<Option<Vec<(Column, Expr)>>> {
        let DataType::Struct(fields) = self.typer.type_of(value)? else { return Ok(None) };
        let field =
            |name: &String| Ok((Column::named(name), self.typer.builtin("get_field", vec![again(value)?, lit(name)], None)?));
        fields.iter().map(|own| field(own.name())).collect::<Result<_>>().map(Some)
    }
}

/// Where the items are that a name means. There is at least one.
fn places(items: &[(Column, Expr)], path: &[&str]) -> Result<Vec<usize>> {
    let (columns, (name, table)) =
        (Vec::from_iter(items.iter().map(|(column, _)| column.clone())), path.split_last().unwrap_or((&"", &[])));
    let own = of_table(&columns, table);
    let candidates =
        columns.iter().enumerate().filter(|(_, column)| table.is_empty() || own.iter().any(|own| own.id == column.id));
    match closest(name, candidates, |(_, column)| &column.name) {
        none if none.is_empty() => refuse!("* has no column {}", path.join(".")),
        found => Ok(found.into_iter().map(|(at, _)| at).collect()),
    }
}
