//! `CREATE TABLE` with a list of columns, and `ALTER TABLE`.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use futures::{StreamExt, TryStreamExt};
use millpond_sql::{self as sql, ColumnDefinition, TableChange, type_name, with_column_renamed};

use super::{TableWrite, default_values, edit_own};
use crate::condition::{Constraint, Rule};
use crate::error::{Result, error, fail};
use crate::options::StoredOptions;
use crate::run::{Run, WriteReport};
use crate::storage::{
    Edited, Kind, Shape, Table, Unmatched, conform, is_lossless, reconcile, stored_schema, stored_type, with_stamp,
};

/// What a table is to be.
pub(crate) struct Reshaping {
    table: String,
    kind: Kind,
    columns: Vec<Column>,
    pub(crate) key: Option<Vec<String>>,
    pub(crate) options: StoredOptions,
}

struct Column {
    name: String,
    data_type: DataType,
    /// Its position in the table so far. A new column has none, and the existing rows get its default.
    source: Option<usize>,
    fill: Option<String>,
    /// Its part of [`StoredOptions::untyped`].
    untyped: Vec<Vec<usize>>,
}

impl Reshaping {
    /// A merge table that has nothing yet but these columns.
    pub(crate) fn new(table: &str, names: impl IntoIterator<Item = String>) -> Self {
        let column = |name| Column { name, data_type: DataType::Null, source: None, fill: None, untyped: vec![] };
        let (columns, options) = (names.into_iter().map(column).collect(), StoredOptions::default());
        Self { table: table.to_owned(), kind: Kind::Merge, columns, key: None, options }
    }

    pub(crate) fn of(name: &str, Table { layout, .. }: &Table) -> Self {
        let column = |(at, field): (usize, &FieldRef)| Column {
            name: field.name().clone(),
            data_type: field.data_type().clone(),
            source: Some(at),
            fill: None,
            untyped: layout.options.untyped.iter().filter_map(|path| Some(path.strip_prefix(&[at])?.to_vec())).collect(),
        };
        let columns = layout.visible().fields().iter().enumerate().map(column).collect();
        Self { table: name.to_owned(), kind: layout.kind, columns, key: layout.key_names(), options: layout.options.clone() }
    }

    fn find(&self, written: &str) -> Option<usize> {
        self.columns.iter().position(|own| own.name.to_lowercase() == written.to_lowercase())
    }

    /// A column's position, and its name as it is stored.
    fn column(&self, written: &str) -> Result<(usize, String)> {
        self.find(written)
            .map(|at| (at, self.columns[at].name.clone()))
            .ok_or_else(|| error!(Plan, "the table has no column {written}"))
    }

    fn is_keyed_by(&self, column: &String) -> bool {
        self.key.iter().flatten().any(|own| own == column)
    }

    /// A table's own name is not among what this changes.
    pub(crate) fn apply(&mut self, change: TableChange) -> Result<()> {
        match change {
            TableChange::AddColumn(column, _, true) if self.find(&column.name).is_some() => {}
            TableChange::AddColumn(column, constraints, _) => {
                self.add_column(column)?;
                constraints.into_iter().try_for_each(|constraint| self.constrain(constraint))?;
            }
            TableChange::DropColumn(name, true) if self.find(&name).is_none() => {}
            TableChange::DropColumn(name, _) => self.drop_column(&name)?,
            TableChange::RenameColumn(from, to) => self.rename_column(&from, to)?,
            TableChange::Retype(name, data_type) => {
                let (at, wider) = (self.column(&name)?.0, stored_type(&data_type)?);
                let own = &mut self.columns[at];
                if own.untyped != [Vec::<usize>::new()] && !is_lossless(&own.data_type, &wider) {
                    let [from, to] = [&own.data_type, &wider].map(type_name);
                    fail!(Plan, "{name} can only be widened, and {to} cannot hold every {from}; add a column, and UPDATE it");
                }
                (own.data_type, own.untyped) = (wider, vec![]);
            }
            TableChange::SetDefault(name, default) => {
                let name = self.column(&name)?.1;
                self.options.defaults.remove(&name);
                self.options.defaults.extend(default.map(|default| (name, default)));
            }
            TableChange::DropNotNull(name) => match self.column(&name)?.1 {
                name if self.is_keyed_by(&name) => fail!(Plan, "{name} is part of the key, so it cannot be NULL"),
                name => self.options.constraints.retain(|own| own.rule != Rule::NotNull(name.clone())),
            },
            TableChange::AddConstraint(constraint) => self.constrain(constraint)?,
            TableChange::DropConstraint(name, if_exists) => {
                let constraints = &mut self.options.constraints;
                match constraints.iter().position(|own| own.name.eq_ignore_ascii_case(&name)) {
                    Some(at) => drop(constraints.remove(at)),
                    None if self.key.is_some() && name.eq_ignore_ascii_case(&format!("{}_pkey", self.table)) => {
                        fail!(Plan, "a table keeps its key; copy its rows to a table that has none")
                    }
                    None if if_exists => {}
                    None => fail!(Plan, "the table has no constraint {name}"),
                }
            }
            TableChange::Rename(_) => fail!(Plan, "RENAME TO has to be the statement's only action"),
        }
        Ok(())
    }

    pub(crate) fn add_column(&mut self, ColumnDefinition { name, data_type, default }: ColumnDefinition) -> Result<()> {
        if self.find(&name).is_some() {
            fail!(Plan, "the table has a column {name} already");
        }
        let data_type = stored_type(&data_type).map_err(|error| error.within(format_args!("column {name}")))?;
        self.options.defaults.extend(default.clone().map(|default| (name.clone(), default)));
        self.columns.push(Column { name, data_type, source: None, fill: default, untyped: vec![] });
        Ok(())
    }

    /// It is named as PostgreSQL would name it.
    pub(crate) fn constrain(&mut self, sql::Constraint { name, rule }: sql::Constraint) -> Result<()> {
        let spelt = |names: Vec<String>| names.iter().map(|name| Ok(self.column(name)?.1)).collect::<Result<Vec<_>>>();
        let (rule, ending) = match rule {
            sql::Rule::Key(_) if self.key.is_some() => fail!(Plan, "the table has a key already"),
            sql::Rule::Key(names) => {
                let key = self.key.insert(spelt(names)?).clone();
                self.kind = if self.kind == Kind::Append { Kind::Append } else { Kind::Merge };
                return key
                    .into_iter()
                    .try_for_each(|column| self.constrain(sql::Constraint { name: None, rule: sql::Rule::NotNull(column) }));
            }
            sql::Rule::NotNull(name) => (Rule::NotNull(self.column(&name)?.1), "not_null"),
            sql::Rule::Unique(names) => (Rule::Unique(spelt(names)?), "key"),
            sql::Rule::Check(check) => (Rule::Check(check), "check"),
        };
        let is_free = |name: &String| !self.options.constraints.iter().any(|own| own.name.eq_ignore_ascii_case(name));
        let usual = [std::slice::from_ref(&self.table), rule.columns(), &[ending.to_owned()]].concat().join("_");
        let name = match name {
            Some(name) if !is_free(&name) => fail!(Plan, "the table has a constraint {name} already"),
            Some(name) => name,
            None if self.options.constraints.iter().any(|own| own.rule == rule) => return Ok(()),
            None => {
                [usual.clone()].into_iter().chain((1..).map(|number| format!("{usual}{number}"))).find(is_free).unwrap_or(usual)
            }
        };
        self.options.constraints.push(Constraint { name, rule });
        Ok(())
    }

    /// The constraints and conditions that name it go with it.
    fn drop_column(&mut self, written: &str) -> Result<()> {
        let (at, name) = self.column(written)?;
        let names_it = |text: &String| with_column_renamed(text, &name, "").is_ok_and(|renamed| renamed.is_some());
        if self.is_keyed_by(&name) || self.options.latest_by.contains(&name) || self.options.delete_when.iter().any(names_it) {
            fail!(Plan, "{name} cannot be dropped, since the table's key, latest_by or delete_when has it");
        }
        let StoredOptions { cluster, partition_by, conditions, constraints, defaults, .. } = &mut self.options;
        [&mut cluster.by, partition_by].into_iter().for_each(|names| names.retain(|own| *own != name));
        conditions.retain(|text| !names_it(text));
        constraints
            .retain(|own| !own.rule.columns().contains(&name) && !matches!(&own.rule, Rule::Check(text) if names_it(text)));
        defaults.remove(&name);
        self.columns.remove(at);
        Ok(())
    }

    fn rename_column(&mut self, written: &str, to: String) -> Result<()> {
        let (at, from) = self.column(written)?;
        if self.find(&to).is_some_and(|other| other != at) {
            fail!(Plan, "the table has a column {to} already");
        } else if self.options.latest_by.contains(&from) || (self.is_keyed_by(&from) && !self.options.latest_by.is_empty()) {
            fail!(Plan, "{from} cannot be renamed, because the table's latest_by or delete_when state uses that name");
        }
        let StoredOptions { cluster, partition_by, conditions, constraints, defaults, delete_when, .. } = &mut self.options;
        let mut names = Vec::from_iter(cluster.by.iter_mut().chain(partition_by).chain(self.key.iter_mut().flatten()));
        let mut texts = Vec::from_iter(conditions.iter_mut().chain(delete_when));
        for constraint in constraints {
            match &mut constraint.rule {
                Rule::NotNull(column) => names.push(column),
                Rule::Unique(columns) => names.extend(columns),
                Rule::Check(text) => texts.push(text),
            }
        }
        names.into_iter().filter(|own| **own == from).for_each(|own| own.clone_from(&to));
        for text in texts {
            *text = with_column_renamed(text, &from, &to)?.unwrap_or_else(|| text.clone());
        }
        let default = defaults.remove(&from);
        defaults.extend(default.map(|default| (to.clone(), default)));
        self.columns[at].name = to;
        Ok(())
    }

    fn shape(&self) -> Result<Shape> {
        let visible = stored_schema(&Schema::new(Vec::from_iter(
            self.columns.iter().map(|own| Field::new(&own.name, own.data_type.clone(), true)),
        )))?;
        let key = self.key.as_ref().map(|key| super::positions("key", key, &visible)).transpose()?;
        let paths =
            self.columns.iter().enumerate().flat_map(|(at, own)| own.untyped.iter().map(move |path| [&[at], &path[..]].concat()));
        let options = StoredOptions { untyped: paths.collect(), ..self.options.clone() };
        options.check_partitions(&visible)?;
        Ok(Shape {
            kind: self.kind,
            key,
            schema: if self.kind == Kind::Append { with_stamp(&visible) } else { visible },
            options,
        })
    }
}

/// Creates a table, or gives it another shape. Its readers see no change in any column that stays as it is.
pub(crate) async fn reshape(run: &Arc<Run>, wanted: Reshaping) -> Result<WriteReport> {
    let name = wanted.table.clone();
    let reshape = |write: TableWrite| async move {
        let shape = wanted.shape()?;
        let with_default = |field: &FieldRef| Some((field.clone(), shape.options.defaults.get(field.name())?.clone()));
        default_values(&write.run, &Vec::from_iter(shape.schema.fields().iter().filter_map(with_default)), 1).await?;
        let table = match &write.old {
            None => write.fresh(shape.clone())?,
            Some(old) => write.reshaped(old, &wanted.columns, shape.clone()).await?,
        };
        write.finish(Edited::unchanged(&table), &shape.options).await
    };
    edit_own(run, &name, reshape).await
}

impl TableWrite {
    async fn reshaped(&self, old: &Arc<Table>, columns: &[Column], shape: Shape) -> Result<Arc<Table>> {
        let (before, schema) = (old.layout.visible(), shape.schema.clone());
        let is_kept = |at: usize, own: &Column| own.source.is_some_and(|source| before.field(source) == schema.field(at));
        let kept = Vec::from_iter(columns.iter().enumerate().filter(|(at, own)| is_kept(*at, own)).map(|(_, own)| &own.name));
        let keeps_files = (old.layout.kind, &old.layout.key) == (shape.kind, &shape.key)
            && kept.len() == before.fields().len()
            && columns.iter().all(|own| own.fill.is_none());
        if keeps_files {
            return Ok(if *old.schema() == schema { old.clone() } else { Arc::new(old.widened(schema, &self.io)) });
        }
        let names = before.fields().iter().map(|field| field.name()).chain(columns.iter().map(|own| &own.name));
        let altered = Vec::from_iter(names.filter(|name| !kept.contains(name)).cloned());
        let fills = Vec::from_iter(
            schema.fields().iter().zip(columns).filter_map(|(field, own)| Some((field.clone(), own.fill.clone()?))),
        );
        let stamp = (shape.kind == Kind::Append).then_some((Some(before.fields().len()), false));
        let sources = Vec::from_iter(columns.iter().map(|own| (own.source, own.fill.is_some())).chain(stamp));
        let work = Arc::new((self.run.clone(), fills, sources, schema));
        let convert = move |rows: RecordBatch| {
            let work = work.clone();
            async move {
                let (run, fills, sources, schema) = &*work;
                let mut filled = default_values(run, fills, rows.num_rows()).await?.into_iter();
                let values = sources.iter().zip(schema.fields()).map(|((source, is_filled), field)| {
                    let given =
                        source.map(|source| rows.column(source).clone()).or_else(|| is_filled.then(|| filled.next()).flatten());
                    (field.name(), given.unwrap_or_else(|| new_null_array(field.data_type(), rows.num_rows())))
                });
                conform(&RecordBatch::try_from_iter(values)?, &Vec::from_iter(0..sources.len()), schema)
            }
        };
        let (rows, empty) = (self.io.scan(old).and_then(convert).boxed(), self.fresh(shape)?);
        let new = match empty.layout.kind {
            Kind::Merge => reconcile(&self.io, &empty, empty.layout.key.clone(), rows, Unmatched::Kept).await?,
            _ => self.add(&empty, rows, old.layout.key.is_none()).await?,
        };
        Ok(Arc::new(new.table.following(old, &altered, &self.io)))
    }
}
