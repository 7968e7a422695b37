//! Bringing nodes up to date, and reading them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::dataframe::DataFrame;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::flow::{Flow, FlowTable, INPUTS, table_name};
use super::{Node, NodeKind, NodeTable};
use crate::catchment::CheckpointReport;
use crate::dependencies::{dependencies_first, number_among};
use crate::error::{ErrorKind, Result, error, fail};
use crate::pond::{Pond, ToStructs, frame};
use crate::run::{Home, Input, Report, Status};
use crate::storage::{self, LONE_TABLE, Retention, Scanner, Table};
use crate::write::{Dropping, drop_table, require};

/// The status of one node, from [`Node::status`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The node's name.
    pub name: String,
    /// Whether a refresh has work to do: the node was never refreshed, or its transforms or something that it reads have changed.
    pub is_behind: bool,
}

/// The key under which a node's pond records how far it has read and checked an input.
fn marker(flow: &Flow, table: &str) -> String {
    format!("{} {table}", flow.id())
}

impl Node {
    /// Refreshes each stored node that this one reads, and then this one. The report has the writes of them all, in that order.
    ///
    /// # Errors
    ///
    /// `data` if a condition is broken, with the count and a few of the rows; otherwise as a [`Merge`](crate::Merge). The node
    /// that fails publishes nothing, and its next refresh catches up.
    pub fn refresh(&self) -> BoxFuture<'_, Result<Report>> {
        async move {
            let (started, mut writes, mut has_published) = (Instant::now(), Vec::new(), false);
            for node in self.stored_inputs() {
                let report = node.refresh_alone().await?;
                has_published |= report.status == Status::Published;
                writes.extend(report.writes);
            }
            let own = self.refresh_alone().await?;
            writes.extend(own.writes.clone());
            Ok(Report {
                status: if has_published { Status::Published } else { own.status },
                writes,
                elapsed: started.elapsed(),
                ..own
            })
        }
        .boxed()
    }

    /// The status of each stored node that this one reads, and last its own.
    ///
    /// # Errors
    ///
    /// `storage` or `corrupt` if a log cannot be read; otherwise as [`pipe`](Self::pipe).
    pub async fn status(&self) -> Result<Vec<NodeStatus>> {
        let (mut statuses, mut behind) = (Vec::new(), Vec::<&Self>::new());
        for node in self.stored_inputs().into_iter().chain([self]) {
            let waits = node.rows().tables().iter().any(|table| behind.iter().any(|other| other.is(table)));
            let is_behind = waits || Box::pin(node.has_unread()).await?;
            behind.extend(is_behind.then_some(node));
            statuses.push(NodeStatus { name: node.name().to_owned(), is_behind });
        }
        Ok(statuses)
    }

    /// Its rows as of its last refresh. It is `missing` if there has been none.
    pub async fn frame(&self) -> Result<DataFrame> {
        let NodeTable { catchment, line, .. } = self.site().await?;
        let table = line.latest().await?.tables.get(LONE_TABLE).cloned();
        let table = table.ok_or_else(|| error!(Missing, "{} has no rows until it is refreshed", self.name()))?;
        frame(catchment.engine.session.clone(), Scanner::provider(&catchment.engine.storage, &table))
    }

    /// The rows of `frame`, as batches.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        Ok(self.frame().await?.collect().await?)
    }

    /// The rows of `frame`, as [structs](ToStructs).
    pub async fn to_structs<T: DeserializeOwned + Send>(&self) -> Result<Vec<T>> {
        self.frame().await?.to_structs().await
    }

    /// Runs a [checkpoint](crate::Catchment::checkpoint) on this node and on all that it reads, other than a
    /// [`DeltaSource`](crate::DeltaSource). History expires after this period, and its files are deleted one period later. Each node
    /// saves the period, in place of the defaults of seven days and one day.
    pub async fn checkpoint(&self, older_than: Duration) -> Result<CheckpointReport> {
        let (given, mut report) = (Retention::given(Some(older_than), Some(older_than)), Default::default());
        for node in self.stored_inputs().into_iter().chain([self]) {
            let sources = node
                .rows()
                .tables()
                .into_iter()
                .filter_map(|table| if let NodeKind::Memory(memory) = &table.0.kind { Some(&memory.site) } else { None });
            for NodeTable { catchment, line, .. } in Vec::from_iter(sources).into_iter().chain([node.site().await?]) {
                catchment
                    .runner
                    .upkeep
                    .checkpoint_line(line, catchment.engine.storage.retention(given).await?, &mut report)
                    .await?;
            }
        }
        Ok(report)
    }

    /// The stored nodes that it reads, however indirectly, each once and after those that it reads.
    fn stored_inputs(&self) -> Vec<&Self> {
        let (mut nodes, mut needs) = (vec![self], Vec::new());
        while let Some(&node) = nodes.get(needs.len()) {
            let stored = node.rows().tables().into_iter().filter(|table| matches!(table.0.kind, NodeKind::Stored(..)));
            needs.push(stored.map(|table| number_among(&mut nodes, table, |one, other| one.is(other))).collect());
        }
        dependencies_first(&needs, [0]).items.into_iter().filter(|&at| at > 0).map(|at| nodes[at]).collect()
    }

    async fn site(&self) -> Result<&NodeTable> {
        let open = async || match &self.0.kind {
            NodeKind::Stored(_, sink) => {
                NodeTable::at(self.name(), &sink.address).await.map_err(|error| error.within(self.name()))
            }
            _ => Ok(NodeTable::in_memory(self.name())),
        };
        self.0.site.get_or_try_init(open).await
    }

    /// The latest version of each table that its rows are made from.
    async fn inputs(&self) -> Result<BTreeMap<String, Arc<Table>>> {
        let mut inputs = BTreeMap::new();
        for node in self.rows().tables() {
            let table = match &node.0.kind {
                NodeKind::Memory(memory) => memory.site.table().await?,
                NodeKind::Delta(delta) => Some(delta.table(&node.0.engine).await?),
                _ => node.site().await?.table().await?,
            };
            inputs.insert(node.name().to_owned(), table.ok_or_else(|| error!(Missing, "{} has no rows yet", node.name()))?);
        }
        Ok(inputs)
    }

    async fn has_unread(&self) -> Result<bool> {
        if self.rows().tables().iter().any(|table| matches!(&table.0.kind, NodeKind::Memory(memory) if memory.has_news())) {
            return Ok(true);
        }
        let inputs = match self.inputs().await {
            Err(error) if error.kind() == ErrorKind::Missing => return Ok(true),
            inputs => inputs?,
        };
        let (NodeTable { catchment, line, .. }, flow) = (self.site().await?, self.rows().flow()?);
        let state = line.latest().await?;
        for (name, table) in inputs {
            let Some(since) = state.reads.get(&marker(&flow, &name)) else { return Ok(true) };
            let input = Input { home: Home::Outside(INPUTS.to_owned()), name, table };
            if !input.changes(&catchment.engine.storage, *since).await?.is_ok_and(|changes| changes.is_empty()) {
                return Ok(true);
            }
        }
        Ok(flow.tables.stages.iter().chain([&flow.last]).any(|stage| stage.compiled.reads_clock))
    }

    async fn refresh_alone(&self) -> Result<Report> {
        for table in self.rows().tables() {
            if let NodeKind::Memory(memory) = &table.0.kind {
                memory.store().await.map_err(|error| error.within(table.name()))?;
            }
        }
        let mut report = self.site().await?.transact(|pond| self.run(pond).boxed()).await?;
        report.writes.iter_mut().filter(|write| write.table == LONE_TABLE).for_each(|write| write.table = self.name().to_owned());
        Ok(report)
    }

    async fn run(&self, pond: Pond) -> Result<()> {
        let (inputs, run, mut reads) = (self.inputs().await?, &pond.run, BTreeMap::new());
        let flow = self.rows().flow()?;
        for (name, feed) in &flow.tables.feeds {
            let Some(table) = inputs.get(name).filter(|table| *table.schema() == feed.schema) else {
                fail!(Conflict, "the columns of {name} changed while {} was being refreshed", self.name());
            };
            let marker = marker(&flow, name);
            let since = run.base.reads.get(&marker).copied();
            let open = Vec::from_iter(feed.conditions.iter().filter(|(_, is_proved)| !**is_proved).map(|(text, _)| text.clone()));
            if !open.is_empty() && since != Some(table.position()) {
                let input = Input { home: Home::Outside(INPUTS.to_owned()), name: name.clone(), table: table.clone() };
                let required = require(run, input, run.engine.bind(&open, &feed.schema)?, since).await;
                required.map_err(|error| error.within(format_args!("what {} requires of {name}", self.name())))?;
            }
            reads.insert(marker, table.position());
        }
        run.footprint().add_all();
        run.staged()?.state.reads = reads.into();
        run.outside().give(INPUTS, inputs);

        let is_kept = |name: &String| name == LONE_TABLE || flow.tables.stages.iter().any(|stage| stage.name == *name);
        for (name, table) in &run.base.tables {
            if table.layout.kind != storage::Kind::State && !is_kept(name) {
                drop_table(run, &table_name(None, name), Dropping::ForGood).await?;
            }
        }
        for stage in &flow.tables.stages {
            store(&pond, stage, &stage.name).await?;
        }
        store(&pond, &flow.last, LONE_TABLE).await
    }
}

async fn store(pond: &Pond, FlowTable { rows, key, conditions, revisions, .. }: &FlowTable, table: &str) -> Result<()> {
    let mut rows = rows.clone();
    rows.pond = Some(pond.clone());
    let merge = rows.merge(table_name(None, table)).ensures(conditions.keys().map(|text| text.as_str().into()));
    let mut merge = if let Some(key) = key { merge.pk(key.clone()) } else { merge.keyless() };
    merge.view.proved = conditions.iter().filter(|(_, is_proved)| **is_proved).map(|(text, _)| text.clone()).collect();
    merge.view.options.revision = (!revisions.is_empty()).then(|| revisions.join(" "));
    merge.await.map(drop)
}
