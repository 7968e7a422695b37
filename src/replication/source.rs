//! What the server's catalog says of the tables: whether each can be replicated, and whether it has changed in a way that the log
//! does not carry.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::connection::{Connection, literal};
use super::setup::Server;
use crate::error::{Result, error, fail};
use crate::storage::{Form, Replica, SourceColumn};

/// The schema and the name of each table on the server, by its name in the pond.
pub(super) type TableNames = BTreeMap<String, (String, String)>;

/// One table, as `tables.sql` gives it.
#[derive(Deserialize)]
struct Described {
    oid: u32,
    quoted: String,
    may_enter: bool,
    may_read: bool,
    is_owned: bool,
    is_masked: bool,
    membership: Option<String>,
    is_filtered: bool,
    /// The table itself, and then its partitions.
    parts: Vec<Part>,
    columns: Vec<Column>,
    types: i64,
}

#[derive(Deserialize)]
struct Part {
    oid: u32,
    quoted: String,
    kind: char,
    is_logged: bool,
    file: u32,
    /// For a partition, the transaction that attached it.
    link: Option<String>,
    is_full: bool,
    key: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    number: i16,
    type_id: u32,
    modifier: i32,
    version: String,
    is_generated: bool,
    base: u32,
    base_modifier: i32,
    /// How many arrays are around the base type.
    depth: u32,
    has_commas: bool,
}

/// A table that can be replicated.
pub(super) struct Source {
    pub(super) replica: Replica,
    /// Its name as SQL has it.
    pub(super) quoted: String,
    pub(super) is_owned: bool,
    /// The generated columns, which the server does not log.
    pub(super) left_out: Vec<String>,
}

/// Call it once for a connection, before [`describe`].
pub(super) async fn prepare(connection: &mut Connection) -> Result<()> {
    let statement =
        format!("SET plan_cache_mode = force_generic_plan; PREPARE tables (json, name) AS {}", include_str!("tables.sql"));
    connection.run(&statement).await.map(drop)
}

/// By their names in the pond. It fails if any of them cannot be replicated.
pub(super) async fn describe(
    connection: &mut Connection,
    server: &Server,
    publication: &str,
    names: &TableNames,
) -> Result<BTreeMap<String, Source>> {
    let wanted = literal(&json!(Vec::from_iter(names.values())).to_string());
    let described: Vec<Option<Described>> =
        connection.ask(&format!("EXECUTE tables ({wanted}, {})", literal(publication))).await?;
    let (mut sources, mut owners) = (BTreeMap::new(), BTreeMap::new());
    for ((own, (schema, name)), table) in names.iter().zip(described) {
        let table = table.ok_or_else(|| {
            let name = format!("{}.{}", millpond_sql::quoted(schema), millpond_sql::quoted(name));
            error!(Missing, "the server has no table {name}; if the pond has it as {own} and it is gone for good, drop that")
        })?;
        if let Some(other) = table.parts.iter().find_map(|part| owners.insert(part.oid, table.quoted.clone())) {
            fail!(Plan, "{other} and {} have the same rows; replicate just one of them", table.quoted);
        }
        table.check_rights(&server.role, schema)?;
        sources.insert(own.clone(), table.into_source(server, schema, name)?);
    }
    Ok(sources)
}

impl Described {
    fn check_rights(&self, role: &str, schema: &str) -> Result<()> {
        let Self { quoted, .. } = self;
        if !self.may_enter {
            fail!(
                Plan,
                "the user may not use the schema of {quoted}; run: GRANT USAGE ON SCHEMA {} TO {role}",
                millpond_sql::quoted(schema)
            );
        } else if !self.may_read {
            fail!(Plan, "the user may not read {quoted}; run: GRANT SELECT ON {quoted} TO {role}");
        } else if self.is_masked {
            fail!(Plan, "row security hides rows of {quoted} from the user; as a superuser, run: ALTER ROLE {role} BYPASSRLS");
        } else if self.is_filtered {
            fail!(Plan, "the publication has only some rows or columns of {quoted}; publish all of it");
        }
        Ok(())
    }

    /// The columns by which the log names a row, or `None` if it gives the whole row. The server refuses to update a published
    /// table that has neither.
    fn key(&self) -> Result<Option<&Vec<String>>> {
        let Some(table) = self.parts.first().filter(|table| matches!(table.kind, 'r' | 'p')) else {
            fail!(Plan, "{} is not a table, so its changes are not logged; replicate the tables that it reads", self.quoted);
        };
        if table.kind == 'p' && table.key.is_none() {
            fail!(
                Plan,
                "{} is partitioned, and its replica identity is no primary key, so a new partition could not be updated; give it one",
                self.quoted
            );
        }
        let columns = |part: &Part| part.key.clone().map(BTreeSet::from_iter);
        for part @ Part { quoted, .. } in self.parts.iter().filter(|part| part.kind != 'p') {
            if !part.is_logged {
                fail!(Plan, "the changes of {quoted} are not logged; run: ALTER TABLE {quoted} SET LOGGED");
            } else if !part.is_full && (part.key.is_none() || columns(part) != columns(table)) {
                fail!(
                    Plan,
                    "{quoted} has no usable replica identity, and publishing it would make its updates and deletes fail; \
                     give it a primary key that is not deferrable, or run: ALTER TABLE {quoted} REPLICA IDENTITY FULL"
                );
            }
        }
        Ok(table.key.as_ref())
    }

    fn into_source(self, server: &Server, schema: &str, name: &str) -> Result<Source> {
        let (generated, logged): (Vec<_>, Vec<_>) = self.columns.iter().partition(|column| column.is_generated);
        let place = |name: &String| logged.iter().position(|column| column.name == *name);
        let key = self.key()?.map(|key| key.iter().map(place).collect::<Option<Vec<_>>>());
        // From version 18, the server refuses to update a published table whose identity has such a column.
        let is_all_identity = server.version >= 180_000 && self.parts.iter().any(|part| part.is_full);
        if key == Some(None) || (is_all_identity && !generated.is_empty()) {
            fail!(Plan, "the replica identity of {} has a generated column, which is not logged; give it another", self.quoted);
        }
        let column = |column: &&Column| SourceColumn {
            name: column.name.clone(),
            number: column.number,
            type_id: column.type_id,
            modifier: column.modifier,
            version: column.version.clone(),
            form: match column.depth {
                0 => Form::of(column.base, column.base_modifier, false),
                1 if column.has_commas => Form::of(column.base, column.base_modifier, true),
                _ => Form::TEXT,
            },
        };
        let links = self.parts.iter().filter_map(|part| part.link.as_ref());
        let replica = Replica {
            schema: schema.to_owned(),
            name: name.to_owned(),
            oid: self.oid,
            membership: self.membership.clone().map(|own| links.fold(own, |all, link| all + "/" + link)),
            columns: logged.iter().map(column).collect(),
            key: key.flatten(),
            is_partitioned: self.parts.iter().any(|part| part.kind == 'p'),
            files: self.parts.iter().map(|part| (part.oid, part.file)).collect(),
            types: self.types,
        };
        replica.schema().map_err(|error| error.within(&self.quoted))?;
        let left_out = generated.iter().map(|column| column.name.clone()).collect();
        Ok(Source { replica, quoted: self.quoted, is_owned: self.is_owned, left_out })
    }
}

impl SourceColumn {
    fn is(&self, other: &Self) -> bool {
        (self.number, self.type_id, self.modifier) == (other.number, other.type_id, other.modifier)
    }
}

impl Replica {
    /// Keeps the forms that the columns had grown to.
    pub(super) fn keep_forms_of(&mut self, earlier: Option<&Self>) {
        let earlier = earlier.filter(|earlier| earlier.oid == self.oid).map_or(&[][..], |earlier| &earlier.columns);
        for column in &mut self.columns {
            column.form = earlier.iter().find(|other| other.is(column)).map_or(column.form, |other| other.form);
        }
    }

    /// Whether the log has all that has happened to the table since it was described as `earlier`.
    pub(super) fn follows_from(&self, earlier: &Self) -> bool {
        let pairs = || self.columns.iter().zip(&earlier.columns);
        // A truncated, attached or dropped partition is not logged. Nor is a rewrite, which gives a column new values if it has
        // altered that too. A new file alone is a TRUNCATE, which is logged, or a VACUUM FULL.
        let may_be_rewritten =
            self.files != earlier.files && (self.is_partitioned || pairs().any(|(now, then)| now.version != then.version));
        (self.oid, &self.membership, &self.key, self.types) == (earlier.oid, &earlier.membership, &earlier.key, earlier.types)
            && self.columns.len() == earlier.columns.len()
            && pairs().all(|(now, then)| now.is(then) && now.name == then.name)
            && !may_be_rewritten
    }
}
