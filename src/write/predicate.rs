//! A write's predicate, with the meaning that it would have in a `filter`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};

use super::TableWrite;
use crate::arguments::Expression;
use crate::definition::{Compiled, Definition, Start, Step};
use crate::error::{Result, fail};
use crate::operators::{Recompute, Tree};
use crate::plan::as_of;
use crate::run::{Home, Input};
use crate::storage::{Batches, Stamps, Table, conform};

pub(super) struct Predicate {
    pub(crate) tree: Tree,
    /// Whether it gives the same answer for a row on every run.
    pub(super) is_repeatable: bool,
}

impl TableWrite {
    fn compile(&self, table: &Arc<Table>, steps: Vec<Step>) -> Result<Arc<Compiled>> {
        let input = Input { home: Home::Line(self.run.line.clone()), name: self.name.clone(), table: table.clone() };
        let compiled = self.run.plan(Definition { start: Start::Table(self.name.clone()), steps }, false, &[input])?;
        if compiled.reads_clock {
            self.run.note_clock_read();
        }
        Ok(compiled)
    }

    pub(super) fn predicate(&self, table: &Arc<Table>, predicate: &Expression) -> Result<Predicate> {
        let compiled = self.compile(table, vec![Step::Select(vec![predicate.clone()])])?;
        if !compiled.is_predicate() {
            fail!(Plan, "a predicate is one expression that is true or false");
        }
        match Tree::lower(&self.run.engine.session, &as_of(&compiled.plan, self.io.f)?)? {
            Ok(tree) => Ok(Predicate { tree, is_repeatable: !compiled.reads_clock }),
            Err(construct) => fail!(Plan, "a predicate cannot hold {construct}"),
        }
    }

    /// The stored rows of which a predicate is true, from the pages whose bounds admit it.
    pub(super) async fn matching(&self, table: &Arc<Table>, predicate: &Expression) -> Result<Batches> {
        let compiled = self.compile(table, vec![Step::Filter(predicate.clone())])?;
        let inputs = [(0, self.run.engine.provider(&Home::Line(self.run.line.clone()), table, Stamps::Hidden))].into();
        let (session, io) = (&self.run.engine.session, &self.io);
        let rows = Recompute::stateless(session, io, &inputs).run(&compiled.plan).await?;
        let (columns, schema) = (table.layout.visible_columns(), table.layout.visible());
        let work = Arc::new((self.run.engine.clone(), io.clone(), inputs, compiled));
        let blame = move |error| {
            let work = work.clone();
            async move {
                let (engine, io, inputs, compiled) = &*work;
                Err(Recompute::stateless(&engine.session, io, inputs).blame(&compiled.plan, error).await)
            }
        };
        Ok(rows.or_else(blame).map(move |rows| conform(&rows?, &columns, &schema)).boxed())
    }
}
