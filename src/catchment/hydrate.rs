//! Filling a catchment with a pond's puddles, in place of its sources.

use std::collections::BTreeMap;

use super::{Catchment, Runner};
use crate::definition::Reference;
use crate::error::{Result, fail};
use crate::pond::{Pond, PondCode, Puddle, PuddleCode, guarded};
use crate::run::{Report, Status};
use crate::storage::{Author, Catalog};

/// One source's puddles, by table. `None` is the puddle of the whole source, and sorts first.
type Puddles<'a> = BTreeMap<Option<String>, &'a PuddleCode>;

impl PondCode {
    /// Tries the pond out: hydrates a catchment in memory, deploys the pond there and runs it.
    ///
    /// ```
    /// # use millpond::{prelude::*, PondCode, Ripple};
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// let code = PondCode::new("sales", "1.0.0")
    ///     .with_source("shop", "1.0.0")
    ///     .with_ripple(Ripple::new("count", |pond: Pond| async move {
    ///         pond.trickle_sql("SELECT count(*) AS n FROM shop.line").merge("size").await.map(drop)
    ///     }))
    ///     .with_puddle("shop.line", |puddle: Puddle| async move { puddle.sql("FROM range(50)").await });
    /// let catchment = code.run_on_puddles().await?;
    /// assert_eq!(catchment.query("SELECT * FROM sales.size WHERE n = 50").await?.count().await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of each step, and `missing` if the pond needs something that no puddle wrote.
    pub async fn run_on_puddles(self) -> Result<Catchment> {
        let (catchment, name) = (Catchment::in_memory(), self.manifest.clone()?.name);
        catchment.hydrate(&self).await?;
        catchment.deploy(self).await?;
        match catchment.run(&name).await? {
            Report { status: Status::Parked, cause: Some(cause), .. } => Err(cause.within("a puddle is lacking")),
            _ => Ok(catchment),
        }
    }

    fn puddles_by_source(&self) -> Result<BTreeMap<String, Puddles<'_>>> {
        let (manifest, mut sources) = (self.manifest.as_ref().map_err(Clone::clone)?, BTreeMap::<_, Puddles>::new());
        for puddle in &self.puddles {
            let (source, table) = match Reference::parse(&puddle.target)? {
                Reference { pond: Some(source), table } => (source, Some(table)),
                Reference { pond: None, table: source } => (source, None),
            };
            if !manifest.sources.contains_key(&source) && !manifest.outside.contains_key(&source) {
                fail!(Plan, "the puddle {} stands in for {source}, which is not a source of {}", puddle.target, manifest.name);
            }
            if sources.entry(source).or_default().insert(table, puddle).is_some() {
                fail!(Plan, "two puddles stand in for {}", puddle.target);
            }
        }
        Ok(sources)
    }
}

pub(super) async fn hydrate(runner: &Runner, code: &PondCode) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    for (source, puddles) in code.puddles_by_source()? {
        let (is_deployed, puddles) = (!runner.engine.catalog.deployments(&source).await?.majors.is_empty(), &puddles);
        let fill = move |pond: Pond| async move {
            if is_deployed || !(pond.run.base.is_puddle || pond.run.base.is_blank()) {
                fail!(
                    Plan,
                    "this catchment holds the real pond {}; hydrate a separate catchment, so that the test data does not overwrite it",
                    pond.name()
                );
            }
            for (table, code) in puddles {
                let puddle = Puddle::new(Pond::new(&pond.run), table.clone());
                let sown = async { puddle.sow(guarded(&puddle, async { (code.body)(puddle.clone()).await }).await?).await };
                sown.await.map_err(|error| error.within(format_args!("puddle {}", code.target)))?;
            }
            Ok(())
        };
        reports.push(runner.transact(&source, Author::Puddle, &code.values, fill).await?.1);
    }
    Ok(reports)
}

pub(super) async fn is_puddle(catalog: &Catalog, pond: &str) -> Result<bool> {
    Ok(catalog.deployments(pond).await?.majors.is_empty() && catalog.line(pond, 0).latest().await?.is_puddle)
}
