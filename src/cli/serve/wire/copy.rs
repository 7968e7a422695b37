//! `COPY` from the client and to it. It never names a file of the server's.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::BytesMut;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use pgwire::api::Type;
use pgwire::messages::copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::{AsyncWriteExt, BufWriter};

use super::command::Query;
use super::connection::Connection;
use super::copy_format::{CopyFormat, CopyReader};
use super::rows::width;
use super::stop::Stop;
use super::values::pg_type;
use super::words::Words;
use super::{refusal, violation};
use crate::{Position, Reference, Result};

pub(super) struct Copy {
    subject: Subject,
    format: CopyFormat,
}

enum Subject {
    /// A table and a list of its columns, as SQL spells them.
    Into(String, Option<String>),
    Query(Query),
    Changes(Reference, Option<Position>),
}

impl Copy {
    pub(super) fn of(words: &mut Words) -> Result<Self> {
        let quoted = |names: Vec<String>, sign| Vec::from_iter(names.into_iter().map(|name| quote(&name))).join(sign);
        let subject = match words.parenthesised()? {
            Some(mut inner) => {
                if inner.take("SUBSCRIBE") {
                    subscription(&mut inner)?
                } else {
                    Subject::Query(Query::of(&inner))
                }
            }
            None => {
                let (table, columns) = (quoted(words.values(".")?, "."), words.parenthesised()?);
                Subject::Into(table, columns.map(|mut columns| columns.values(",")).transpose()?.map(|names| quoted(names, ", ")))
            }
        };
        let subject = match (words.take_any(&["FROM STDIN", "TO STDOUT", "FROM", "TO"]), subject) {
            (Some("TO STDOUT"), Subject::Into(table, columns)) => Subject::Query(all_of(&table, columns.as_deref())),
            (Some("TO STDOUT"), subject) | (Some("FROM STDIN"), subject @ Subject::Into(..)) => subject,
            (Some("FROM" | "TO"), _) => {
                return Err(refusal("42501", "COPY takes only STDIN and STDOUT, never a file or a program; in psql, use \\copy"));
            }
            _ => return Err(refusal("42601", "COPY takes a table FROM STDIN, or a table or a query TO STDOUT")),
        };
        Ok(Self { subject, format: CopyFormat::of(words)? })
    }
}

pub(in crate::cli::serve) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn all_of(table: &str, columns: Option<&str>) -> Query {
    Query { sql: format!("SELECT {} FROM {table}", columns.unwrap_or("*")), is_about_the_server: false }
}

fn subscription(words: &mut Words) -> Result<Subject> {
    let mut names = words.values(".")?;
    let (Some(table), pond, None) = (names.pop(), names.pop(), names.pop()) else { return Err(words.lacks("pond.table")) };
    let after = words.take("AFTER").then(|| words.value()?.parse()).transpose()?;
    if words.is_done() { Ok(Subject::Changes(Reference { pond, table }, after)) } else { Err(words.lacks("AFTER 'position'")) }
}

impl Connection {
    /// Returns the number of rows.
    pub(super) async fn copy(&mut self, Copy { subject, format }: &Copy, values: &[ScalarValue], stop: &Stop) -> Result<u64> {
        match subject {
            Subject::Into(table, columns) => self.copy_in(table, columns.as_deref(), format, stop).await,
            Subject::Changes(table, after) => self.subscribe(table, *after, format, stop).await,
            Subject::Query(query) => {
                let rows = stop.unless(self.session.query(query, values)).await?;
                // A binary header is sent with the first row, as some clients require.
                let (mut unsent, mut count) = (self.begin_copy_out(&rows.schema, format)?, 0);
                while let Some(batch) = self.watching(Some(stop), rows.next()).await? {
                    count += self.copy_out(&batch, format, &mut unsent).await?;
                }
                format.put_trailer(&mut unsent);
                self.send_data(&mut unsent)?;
                self.outbox.push(Reply::CopyDone(CopyDone::new())).map(|()| count)
            }
        }
    }

    /// Returns what is to go before the first row.
    pub(super) fn begin_copy_out(&mut self, schema: &SchemaRef, format: &CopyFormat) -> Result<BytesMut> {
        let (code, columns, mut header) = (i8::from(format.is_binary()), schema.fields().len(), BytesMut::new());
        self.outbox.push(Reply::CopyOutResponse(CopyOutResponse::new(code, width(columns)?, vec![code.into(); columns])))?;
        format.put_header(schema, &mut header);
        if !format.is_binary() {
            self.send_data(&mut header)?;
        }
        Ok(header)
    }

    fn send_data(&mut self, data: &mut BytesMut) -> Result<()> {
        if data.is_empty() { Ok(()) } else { self.outbox.push(Reply::CopyData(CopyData::new(data.split().freeze()))) }
    }

    pub(super) async fn copy_out(&mut self, batch: &RecordBatch, format: &CopyFormat, unsent: &mut BytesMut) -> Result<u64> {
        let encoded = format.encode(batch)?;
        for row in 0..encoded.rows {
            format.put_row(&encoded, row, unsent)?;
            self.send_data(unsent)?;
            self.outbox.flush_if_full().await?;
        }
        Ok(encoded.rows as u64)
    }

    /// The rows wait in a temporary file until all have come, so that a slow client holds no place in its pond's queue.
    async fn copy_in(&mut self, table: &str, columns: Option<&str>, format: &CopyFormat, stop: &Stop) -> Result<u64> {
        self.session.check_writable()?;
        let schema = self.session.describe(&all_of(table, columns).sql, None, &[]).await?.columns;
        let schema = schema.unwrap_or_else(|| Schema::empty().into());
        let (code, count) = (i8::from(format.is_binary()), schema.fields().len());
        let (file, path) = tokio::task::spawn_blocking(NamedTempFile::new).await.map_err(std::io::Error::from)??.into_parts();
        let mut spool = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file));
        self.outbox.push(Reply::CopyInResponse(CopyInResponse::new(code, width(count)?, vec![code.into(); count])))?;
        self.outbox.flush().await?;
        loop {
            match stop.unless(self.receive()).await?.request {
                Request::CopyData(data) => spool.write_all(&data.data).await?,
                Request::CopyDone(_) => break spool.flush().await?,
                Request::CopyFail(failure) => {
                    return Err(refusal("57014", format!("the client gave up the COPY: {}", failure.message)));
                }
                Request::Flush(_) | Request::Sync(_) => {}
                _ => return Err(violation("it has sent another message in the middle of a COPY")),
            }
        }
        let types = Vec::from_iter(schema.fields().iter().map(|field| pg_type(field.data_type())));
        let spooled = Spooled { schema: format.schema_for(&types), types, format: format.clone(), file: path.into() };
        let rows = StreamingTable::try_new(spooled.schema.clone(), vec![Arc::new(spooled)])?;
        let columns = columns.map(|columns| format!("({columns})")).unwrap_or_default();
        let sql = format!("INSERT INTO {table} {columns} SELECT * FROM stdin");
        Ok(self.session.write(&sql, &[], Some(("stdin", Arc::new(rows))), stop).await?.affected)
    }
}

/// What a client has sent, as rows that can be read again if the write has to run again.
#[derive(Debug)]
struct Spooled {
    schema: SchemaRef,
    types: Vec<Type>,
    format: CopyFormat,
    /// It is not held open, since a transaction may have many.
    file: Arc<TempPath>,
}

impl PartitionStream for Spooled {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (sender, file, format, types) = (stream.tx(), self.file.clone(), self.format.clone(), self.types.clone());
        stream.spawn_blocking(move || {
            let mut reader = CopyReader::new(BufReader::new(File::open(&*file)?), format, types)?;
            while let Some(batch) = reader.next_batch()?
                && sender.blocking_send(Ok(batch)).is_ok()
            {}
            Ok(())
        });
        stream.build()
    }
}
