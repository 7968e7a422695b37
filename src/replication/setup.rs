//! Checks the server, and creates and drops the publication and the slot. Every check comes before anything is created.

use std::collections::BTreeMap;

use pg_walstream::{format_lsn, parse_lsn};
use serde::Deserialize;

use super::connection::{Connection, garbled, literal};
use super::source::Source;
use crate::error::{Result, error, fail};
use crate::storage::Slot;

pub(super) const NEW_SNAPSHOT: &str =
    "to copy the tables again, run millpond replicate with --new-snapshot, or in Rust use new_snapshot()";
const PUBLISHES: &str = "publish = 'insert, update, delete, truncate', publish_via_partition_root = true";

#[derive(Deserialize)]
pub(super) struct Server {
    pub(super) version: u32,
    /// The user and the database, as SQL names them.
    pub(super) role: String,
    database: String,
    pub(super) database_id: u32,
    wal_level: String,
    is_standby: bool,
    may_create: bool,
    most_slots: u32,
    slots: u32,
}

/// A slot as the server has it.
#[derive(Deserialize)]
pub(super) struct ServerSlot {
    confirmed: Option<String>,
    end: String,
    is_lost: bool,
    pub(super) is_active: bool,
    /// Whether it is a logical slot of this database.
    is_local: bool,
}

#[derive(Deserialize)]
pub(super) struct Publication {
    is_owned: bool,
    is_complete: bool,
    /// The oid and the quoted name of each.
    tables: Vec<(u32, String)>,
}

pub(super) fn position_in(text: Option<&String>) -> Result<u64> {
    parse_lsn(text.map_or("", String::as_str)).map_err(garbled)
}

impl Server {
    pub(super) async fn ask(control: &mut Connection) -> Result<Self> {
        let sql = "SELECT to_json(server) FROM (SELECT
            current_setting('server_version_num')::int AS version, quote_ident(current_user) AS role,
            quote_ident(datname) AS database, oid::int8 AS database_id, current_setting('wal_level') AS wal_level,
            pg_is_in_recovery() AS is_standby, has_database_privilege(oid, 'CREATE') AS may_create,
            current_setting('max_replication_slots')::int AS most_slots, (SELECT count(*) FROM pg_replication_slots) AS slots
            FROM pg_database WHERE datname = current_database()) server";
        control.ask(sql).await
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.version < 130_000 {
            fail!(Plan, "replication needs PostgreSQL 13 or later");
        } else if self.is_standby {
            fail!(Plan, "the server is a standby; replicate from its primary");
        } else if self.wal_level != "logical" {
            let level = &self.wal_level;
            fail!(
                Plan,
                "the server's wal_level is {level}; run this, and restart the server: ALTER SYSTEM SET wal_level = logical"
            );
        }
        Ok(())
    }

    pub(super) fn check_room_for(&self, slots: u32) -> Result<()> {
        if self.slots + slots > self.most_slots {
            fail!(
                Plan,
                "a snapshot needs {slots} more replication slot(s), and the server has no room; run this, and restart the server: \
                 ALTER SYSTEM SET max_replication_slots = {}",
                self.slots + slots
            );
        }
        Ok(())
    }
}

/// Keeps any other process from replicating through a slot, for as long as the connection lasts.
pub(super) async fn lock(control: &mut Connection, slot: &str) -> Result<()> {
    let sql = format!("SELECT to_json(pg_try_advisory_lock(hashtext('millpond'), hashtext({})))", literal(slot));
    if control.ask(&sql).await? { Ok(()) } else { Err(in_use(slot)) }
}

pub(super) fn in_use(slot: &str) -> crate::Error {
    error!(Conflict, "another process is replicating through the slot {slot}")
}

impl ServerSlot {
    pub(super) async fn ask(control: &mut Connection, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT json_build_object(
            'confirmed', confirmed_flush_lsn, 'end', pg_current_wal_lsn(), 'is_active', active,
            'is_lost', wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL,
            'is_local', database IS NOT DISTINCT FROM current_database()) FROM pg_replication_slots slot";
        let slot: Option<Self> = control.ask(&format!("{sql} WHERE slot_name = {}", literal(name))).await?;
        if slot.as_ref().is_some_and(|slot| !slot.is_local) {
            fail!(Plan, "the server's slot {name} is not for this database; name another with --slot");
        }
        Ok(slot)
    }

    /// The end of the server's log.
    pub(super) fn end(&self) -> Result<u64> {
        position_in(Some(&self.end))
    }

    /// Checks that a slot still has every change that the pond lacks. `server` identifies the one that it is on.
    pub(super) fn check(slot: Option<&Self>, server: &str, name: &str, recorded: &Slot) -> Result<()> {
        let Some(position) = recorded.position else { return Ok(()) };
        let at = format_lsn(position);
        let problem = match slot {
            _ if server != recorded.server => {
                "the pond was replicated from another server or database, or from this one before it was restored".to_owned()
            }
            None => format!("the server has lost the slot {name}"),
            Some(Self { is_lost: true, .. }) => {
                format!("the server has discarded log that the slot {name} needs, as its max_slot_wal_keep_size lets it")
            }
            Some(Self { confirmed, .. }) if position_in(confirmed.as_ref())? > position => {
                format!("the slot {name} is past the pond's position, {at}, as after a restore of the pond")
            }
            Some(_) => return Ok(()),
        };
        fail!(Plan, "{problem}; {NEW_SNAPSHOT}")
    }
}

pub(super) async fn drop_slot(connection: &mut Connection, name: &str) -> Result<()> {
    let sql = format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {}", literal(name));
    connection.run(&sql).await.map(drop)
}

impl Publication {
    pub(super) async fn ask(control: &mut Connection, name: &str) -> Result<Option<Self>> {
        let sql = "SELECT json_build_object(
            'is_owned', pg_has_role(pubowner, 'USAGE'),
            'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
                AND coalesce(to_jsonb(p) ->> 'pubgencols', 'n') = 'n',
            'tables', ARRAY(SELECT json_build_array(prrelid::int8, prrelid::regclass) FROM pg_publication_rel WHERE prpubid = p.oid))
            FROM pg_publication p";
        control.ask(&format!("{sql} WHERE pubname = {}", literal(name))).await
    }

    /// The statements that make the publication hold just these tables. If the user may not run them, the error gives them.
    pub(super) fn statements(
        own: Option<&Self>,
        server: &Server,
        name: &str,
        tables: &BTreeMap<String, Source>,
    ) -> Result<Vec<String>> {
        let (name, lacking) =
            (millpond_sql::quoted(name), Vec::from_iter(tables.values().filter(|table| table.replica.membership.is_none())));
        let list = Vec::from_iter(lacking.iter().map(|table| format!("ONLY {}", table.quoted))).join(", ");
        let mut statements = match own {
            None => vec![format!("CREATE PUBLICATION {name} FOR TABLE {list} WITH ({PUBLISHES})")],
            Some(Self { is_complete: false, .. }) => {
                let generated = if server.version >= 180_000 { ", publish_generated_columns = none" } else { "" };
                fail!(
                    Plan,
                    "the publication has other settings than a replica needs; run: ALTER PUBLICATION {name} SET ({PUBLISHES}{generated})"
                )
            }
            Some(_) if lacking.is_empty() => vec![],
            Some(_) => vec![format!("ALTER PUBLICATION {name} ADD TABLE {list}")],
        };
        let owns_tables = lacking.iter().all(|table| table.is_owned);
        if own.is_none() && owns_tables && !server.may_create {
            fail!(
                Plan,
                "the user may not create a publication; run: GRANT CREATE ON DATABASE {} TO {}",
                server.database,
                server.role
            );
        } else if let Some(statement) = statements.first().filter(|_| !owns_tables || own.is_some_and(|own| !own.is_owned)) {
            fail!(Plan, "only the owner of the tables, and of the publication, may publish them; as that user, run: {statement}");
        }
        let published = own.filter(|own| own.is_owned).into_iter().flat_map(|own| &own.tables);
        let needless = published.filter(|(oid, _)| tables.values().all(|table| table.replica.oid != *oid));
        statements.extend(needless.map(|(_, table)| format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table}")));
        Ok(statements)
    }

    /// Returns a warning if it is another user's, and so has to stay.
    pub(super) async fn drop(&self, control: &mut Connection, name: &str) -> Result<Option<String>> {
        let statement = format!("DROP PUBLICATION {}", millpond_sql::quoted(name));
        match self.is_owned {
            true => control.run(&statement).await.map(|_| None),
            false => Ok(Some(format!("the publication is another user's; as its owner, run: {statement}"))),
        }
    }
}
