//! Reads tables as they were at one position in the server's log.

use std::time::Duration;

use super::connection::{Connection, literal};
use super::rows::RowBuffer;
use super::setup::{in_use, position_in};
use super::source::Source;
use crate::error::Result;
use crate::storage::{Io, Spooled};

/// A snapshot waits for the transactions that are under way, and a table for any DDL that holds its lock.
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);

/// A transaction that sees just what commits before `position`. Its slot is temporary, so a kill leaves nothing on the server.
pub(super) struct ServerSnapshot<'a> {
    pub(super) connection: &'a mut Connection,
    slot: String,
    pub(super) position: u64,
}

impl<'a> ServerSnapshot<'a> {
    /// Ends a snapshot that an earlier session left for this slot. While the server's process waits for a transaction, it does not
    /// notice that its client has gone.
    pub(super) async fn end_any(control: &mut Connection, lasting: &str) -> Result<()> {
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid";
        let ended = control.run(&format!("{sql} WHERE usename = current_user AND slot_name = '{}'", temporary(lasting))).await?;
        if ended.is_empty() { Ok(()) } else { Err(in_use(lasting)) }
    }

    pub(super) async fn take(connection: &'a mut Connection, lasting: &str) -> Result<Self> {
        let slot = temporary(lasting);
        connection.run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
        let create = format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
        let position = position_in(connection.run_within(&create, LONGEST_WAIT).await?.get(1))?;
        Ok(Self { connection, slot, position })
    }

    /// Keeps a table from being truncated or rewritten, after either of which it would look empty to this snapshot.
    pub(super) async fn lock(&mut self, table: &Source) -> Result<()> {
        self.connection.run_within(&format!("LOCK TABLE {} IN ACCESS SHARE MODE", rows_of(table)), LONGEST_WAIT).await.map(drop)
    }

    /// A table's rows. It is read again, with wider forms, if some do not fit.
    pub(super) async fn copy(&mut self, io: &Io, table: &mut Source, tables: usize) -> Result<Spooled> {
        let columns = Vec::from_iter(table.replica.columns.iter().map(|column| millpond_sql::quoted(&column.name)));
        let query = format!("SELECT {} FROM {}", columns.join(", "), rows_of(table));
        loop {
            let mut rows = RowBuffer::new(io, &table.replica, false, tables)?;
            self.connection.each_row(&query, LONGEST_WAIT, |row| rows.push(row).and_then(|()| rows.pause())).await?;
            match rows.finish()? {
                Ok(rows) => return Ok(rows),
                Err(wider) => table.replica = *wider,
            }
        }
    }

    /// Ends the transaction. With a name, it leaves a lasting slot that starts at its position.
    pub(super) async fn end(self, lasting: Option<&str>) -> Result<()> {
        self.connection.run("COMMIT").await?;
        if let Some(name) = lasting {
            let copy = format!("SELECT pg_copy_logical_replication_slot({}, {}, false)", literal(&self.slot), literal(name));
            self.connection.run(&copy).await?;
        }
        self.connection.run(&format!("DROP_REPLICATION_SLOT {}", self.slot)).await.map(drop)
    }
}

fn temporary(lasting: &str) -> String {
    format!("millpond_snapshot_{}", &blake3::hash(lasting.as_bytes()).to_hex()[..16])
}

/// A table's partitions are published with it, but tables that inherit from it are not.
fn rows_of(table: &Source) -> String {
    format!("{}{}", if table.replica.is_partitioned { "" } else { "ONLY " }, table.quoted)
}
