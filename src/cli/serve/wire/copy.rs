//! `COPY` from the client and to it. It never names a file of the server's.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::BytesMut;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use pgwire::api::Type;
use pgwire::messages::copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tempfile::NamedTempFile;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::command::{Query, Write};
use super::connection::Connection;
use super::copy_format::{CopyFormat, CopyReader};
use super::rows::{Rows, width};
use super::stop::Stop;
use super::values::pg_type;
use super::words::Words;
use super::{refusal, unsupported, violation};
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

fn quote(name: &str) -> String {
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
    fn begin_copy_out(&mut self, schema: &SchemaRef, format: &CopyFormat) -> Result<BytesMut> {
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

    async fn copy_out(&mut self, batch: &RecordBatch, format: &CopyFormat, unsent: &mut BytesMut) -> Result<u64> {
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
        let file = tokio::task::spawn_blocking(NamedTempFile::new).await.map_err(std::io::Error::from)??;
        let mut spool = BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file.reopen()?));
        self.outbox.push(Reply::CopyInResponse(CopyInResponse::new(code, width(count)?, vec![code.into(); count])))?;
        self.outbox.flush().await?;
        loop {
            match stop.unless(self.receive(true)).await?.request {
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
        let spooled = Spooled { schema: format.schema_for(&types), types, format: format.clone(), file: file.into() };
        let rows = StreamingTable::try_new(spooled.schema.clone(), vec![Arc::new(spooled)])?;
        let columns = columns.map(|columns| format!("({columns})")).unwrap_or_default();
        let write =
            Write { sql: format!("INSERT INTO {table} {columns} SELECT * FROM stdin"), tag: String::new(), returns: false };
        Ok(self.session.write(&write, &[], Some(("stdin", Arc::new(rows))), stop).await?.affected)
    }

    /// Sends a table's changes until the statement is stopped.
    async fn subscribe(&mut self, written: &Reference, after: Option<Position>, format: &CopyFormat, stop: &Stop) -> Result<u64> {
        if self.session.has_written() {
            return Err(unsupported("SUBSCRIBE never ends, so a transaction that has written could never be committed"));
        }
        let table = stop.unless(self.stored_name(written)).await?;
        let mut watch = self.session.server.catchment.watch(&table.to_string(), after).await?;
        let name = format!("{}.{}", quote(table.pond.as_deref().unwrap_or_default()), quote(&table.table));
        let columns = self.session.describe(&all_of(&name, None).sql, None, &[]).await?.columns;
        let feed = Feed::new(columns.unwrap_or_else(|| Schema::empty().into()));
        let mut unsent = self.begin_copy_out(&feed.schema, format)?;
        loop {
            self.outbox.flush().await?;
            let change = self.watching(Some(stop), watch.recv()).await?;
            let (position, rows) = (change.position().to_string(), stop.unless(Rows::of(change.zset()?)).await?);
            feed.check(&rows.schema, &table)?;
            if change.is_full() {
                self.copy_out(&feed.marker(&position, "reset")?, format, &mut unsent).await?;
            }
            while let Some(batch) = self.watching(Some(stop), rows.next()).await? {
                self.copy_out(&feed.changes(&position, &batch)?, format, &mut unsent).await?;
            }
            self.copy_out(&feed.marker(&position, "commit")?, format, &mut unsent).await?;
        }
    }

    /// A name in SQL may be in any letter case, and may leave out its pond.
    async fn stored_name(&mut self, written: &Reference) -> Result<Reference> {
        let ponds = written.pond.clone().map_or_else(|| self.session.settings.search_path(), |pond| vec![pond]);
        let tables = self.session.server.catchment.listing().await?.tables;
        let is_like = |own: &str, written: &str| own.to_lowercase() == written.to_lowercase();
        let found = ponds.iter().find_map(|pond| {
            let alike = tables.iter().filter(|own| is_like(&own.pond, pond) && is_like(&own.table, &written.table));
            alike.max_by_key(|own| own.table == written.table)
        });
        let (pond, table) = found.map_or((ponds.first(), &written.table), |own| (Some(&own.pond), &own.table));
        Ok(Reference { pond: pond.cloned(), table: table.clone() })
    }
}

/// The rows of a subscription: a position, an event, a weight, and then the table's columns.
struct Feed {
    table: SchemaRef,
    schema: SchemaRef,
}

impl Feed {
    fn new(table: SchemaRef) -> Self {
        let own = [("_position", DataType::Utf8), ("_event", DataType::Utf8), ("_weight", DataType::Int64)];
        let own = own.map(|(name, data_type)| Field::new(name, data_type, true));
        let fields = own.into_iter().chain(table.fields().iter().map(|field| (**field).clone().with_nullable(true)));
        Self { schema: Arc::new(Schema::new(Vec::from_iter(fields))), table }
    }

    /// `change` has the table's columns, and then a weight.
    fn check(&self, change: &SchemaRef, table: &Reference) -> Result<()> {
        let shape =
            |schema: &SchemaRef| Vec::from_iter(schema.fields().iter().map(|own| (own.name().clone(), pg_type(own.data_type()))));
        match shape(change).split_last() {
            Some((_, columns)) if columns == shape(&self.table) => Ok(()),
            _ => Err(refusal("55000", format!("the columns of {table} have changed; subscribe to it again, without AFTER"))),
        }
    }

    fn batch(&self, position: &str, event: &str, weights: ArrayRef, columns: &[ArrayRef]) -> Result<RecordBatch> {
        let repeated = |text| Arc::new(StringArray::new_repeated(text, weights.len())) as ArrayRef;
        let all = [repeated(position), repeated(event), weights.clone()].into_iter().chain(columns.iter().cloned());
        Ok(RecordBatch::try_from_iter(self.schema.fields().iter().map(|field| field.name()).zip(all))?)
    }

    fn changes(&self, position: &str, change: &RecordBatch) -> Result<RecordBatch> {
        let (columns, weights) = change.columns().split_at(self.table.fields().len());
        self.batch(position, "change", weights[0].clone(), columns)
    }

    fn marker(&self, position: &str, event: &str) -> Result<RecordBatch> {
        let nulls = Vec::from_iter(self.table.fields().iter().map(|field| new_null_array(field.data_type(), 1)));
        self.batch(position, event, Arc::new(Int64Array::from(vec![0])), &nulls)
    }
}

/// What a client has sent, as rows that can be read again if the write has to run again.
#[derive(Debug)]
struct Spooled {
    schema: SchemaRef,
    types: Vec<Type>,
    format: CopyFormat,
    file: Arc<NamedTempFile>,
}

impl PartitionStream for Spooled {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (sender, file, format, types) = (stream.tx(), self.file.clone(), self.format.clone(), self.types.clone());
        stream.spawn_blocking(move || {
            let mut reader = CopyReader::new(BufReader::new(file.reopen()?), format, types)?;
            while let Some(batch) = reader.next_batch()?
                && sender.blocking_send(Ok(batch)).is_ok()
            {}
            Ok(())
        });
        stream.build()
    }
}
