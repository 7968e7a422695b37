//! Which ponds a call of `run` covers, and in what order.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::Runner;
use super::deploy::{LoadedPond, record};
use super::execute::ScheduledRun;
use crate::dependencies::{Ordered, dependencies_first, number_among};
use crate::error::{Result, error, fail, or_damage};
use crate::pond::PondCode;
use crate::run::{PinnedSnapshots, Report, UserState};
use crate::storage::{Line, split_major};

/// Holds the ponds that this program has deployed, and runs them.
pub(super) struct Scheduler {
    runner: Arc<Runner>,
    /// By name and major.
    deployed: Mutex<BTreeMap<(String, u64), Arc<LoadedPond>>>,
}

impl Scheduler {
    pub(super) fn new(runner: &Arc<Runner>) -> Self {
        Self { runner: runner.clone(), deployed: Mutex::default() }
    }

    pub(super) async fn deploy(&self, code: PondCode) -> Result<()> {
        let (engine, may_roll_back) = (&self.runner.engine, code.may_roll_back);
        let pond = Box::pin(LoadedPond::new(&self.runner, code)).await?;
        record(&engine.catalog, &pond, may_roll_back).await?;
        self.deployed.lock().insert((pond.manifest.name.clone(), pond.manifest.version.major), Arc::new(pond));
        engine.storage.news.send_replace(());
        Ok(())
    }

    /// The values that a line's code was given by `with_state`.
    pub(super) fn values(&self, line: &Line) -> UserState {
        self.deployed.lock().get(&(line.pond.clone(), line.major)).map(|held| held.values.clone()).unwrap_or_default()
    }

    /// Boxed, or else each program that runs a pond would compile all of this once more.
    pub(super) fn run<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Report>> {
        Box::pin(async move {
            let (target, mut turns, mut seen) = (self.held(name).await?, Vec::new(), PinnedSnapshots::new());
            for pond in self.in_order(vec![target.clone()]).await?.into_iter().filter(|pond| !Arc::ptr_eq(pond, &target)) {
                turns.push(ScheduledRun::new(&self.runner, pond).await?);
            }
            let last = ScheduledRun::new(&self.runner, target).await?;
            // A source's failure is in its journal, where the ponds that it blocks find it.
            for turn in turns {
                turn.take(&mut seen).await?;
            }
            last.take(&mut seen).await
        })
    }

    async fn held(&self, name: &str) -> Result<Arc<LoadedPond>> {
        let (pond, named) = split_major(name);
        let deployments = self.runner.engine.catalog.deployments(pond).await?;
        let deployed = self.deployed.lock();
        let majors = deployed.iter().filter(|((name, major), _)| name == pond && named.is_none_or(|named| named == *major));
        let highest = majors.max_by_key(|((_, major), _)| (deployments.live(*major).is_some(), *major));
        let (_, held) = highest.ok_or_else(|| error!(Plan, "this program has not deployed a pond called {name}"))?;
        held.runnable(deployments.live(held.manifest.version.major)).map(|_| held.clone())
    }

    /// Every pond that this program can run, each after its sources.
    pub(super) async fn runnable(&self) -> Result<Vec<Arc<LoadedPond>>> {
        let (held, mut ponds) = (self.deployed.lock().clone(), Vec::new());
        for ((name, major), pond) in held {
            let deployments = or_damage(self.runner.engine.catalog.deployments(&name).await)?;
            ponds.extend(deployments.is_ok_and(|own| pond.runnable(own.live(major)).is_ok()).then_some(pond));
        }
        self.in_order(ponds).await
    }

    /// Some ponds, and those of their direct and indirect sources that this program can run, each after its own sources.
    async fn in_order(&self, mut ponds: Vec<Arc<LoadedPond>>) -> Result<Vec<Arc<LoadedPond>>> {
        let (wanted, mut needs) = (0..ponds.len(), Vec::new());
        while let Some(pond) = ponds.get(needs.len()).cloned() {
            let mut sources = Vec::new();
            for (name, pin) in &pond.manifest.sources {
                let source = self.deployed.lock().get(&(name.clone(), pin.least.major)).cloned();
                if let Some(source) = source
                    && source.runnable(self.runner.engine.catalog.deployments(name).await?.live(pin.least.major)).is_ok()
                {
                    sources.push(number_among(&mut ponds, source, Arc::ptr_eq));
                }
            }
            needs.push(sources);
        }
        let Ordered { items, cycle } = dependencies_first(&needs, wanted);
        if let Some(cycle) = cycle {
            let names: Vec<_> = cycle.into_iter().map(|at| ponds[at].manifest.name.as_str()).collect();
            fail!(Plan, "the ponds {} read each other in a cycle", names.join(" -> "));
        }
        Ok(items.into_iter().map(|at| ponds[at].clone()).collect())
    }
}
