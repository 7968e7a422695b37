//! Which ponds a call of `run` takes in, and in what order.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Catchment;
use super::deploy::Deployed;
use super::execute::Turn;
use crate::error::{Result, error, fail};
use crate::run::{Report, Sightings, Status};
use crate::storage::{Deployment, Life, split_major};

impl Catchment {
    /// Runs a pond that this program has deployed, and publishes all that its ripples wrote as one run.
    ///
    /// Its sources that this program has deployed run first, each once. Ripples that do not depend on each other run
    /// concurrently. The name means the highest major that the program holds, unless it is one such as `sales_v1`.
    ///
    /// The run is [published](Status::Published), [passed](Status::Passed) or [parked](Status::Parked).
    ///
    /// # Errors
    ///
    /// Its cause, if the run [failed](Status::Failed) or was [blocked](Status::Blocked): a ripple's own error under its name, or
    /// any of a [`transaction`](Self::transaction). Nothing of that pond is published, and its next run catches up.
    /// `plan` if the pond is asleep or removed, or another version of it has been deployed since.
    pub async fn run(&self, pond: &str) -> Result<Report> {
        let report = self.run_with_sources(pond).await?;
        report.cause.clone().filter(|_| report.status != Status::Parked).map_or(Ok(report), Err)
    }

    /// Boxed, or else each program that runs a pond would compile all of this once more.
    fn run_with_sources<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Report>> {
        Box::pin(async move {
            let (target, mut ponds) = (self.held(name).await?, Vec::new());
            self.upstream(&target, &mut vec![], &mut ponds).await?;
            let (mut turns, mut seen) = (Vec::new(), Sightings::new());
            for pond in ponds {
                turns.push(Turn::new(self, pond).await?);
            }
            let last = Turn::new(self, target).await?;
            // A source's failure is in its journal, where the ponds that it blocks find it.
            for turn in turns {
                turn.take(&mut seen).await?;
            }
            last.take(&mut seen).await
        })
    }

    async fn held(&self, name: &str) -> Result<Arc<Deployed>> {
        let (pond, named) = split_major(name);
        let deployments = self.engine.catalog.deployments(pond).await?;
        let deployed = self.deployed.lock();
        let majors = deployed.iter().filter(|((name, major), _)| name == pond && named.is_none_or(|named| named == *major));
        let highest = majors.max_by_key(|((_, major), _)| (deployments.live(*major).is_some(), *major));
        let (_, held) = highest.ok_or_else(|| error!(Plan, "this program has not deployed a pond called {name}"))?;
        held.runnable(deployments.live(held.manifest.version.major)).map(|_| held.clone())
    }

    /// Lists the ponds that one reads and that this program can run, each after those that it reads.
    fn upstream<'a>(
        &'a self,
        pond: &'a Deployed,
        path: &'a mut Vec<(String, u64)>,
        order: &'a mut Vec<Arc<Deployed>>,
    ) -> BoxFuture<'a, Result<()>> {
        crate::task::recursive(async move {
            let own = (pond.manifest.name.clone(), pond.manifest.version.major);
            if path.contains(&own) {
                let names: Vec<_> = path.iter().chain([&own]).map(|(name, _)| name.as_str()).collect();
                fail!(Plan, "the ponds {} read each other in a cycle", names.join(" -> "));
            }
            path.push(own);
            for (name, pin) in &pond.manifest.sources {
                let source = self.deployed.lock().get(&(name.clone(), pin.least.major)).cloned();
                if let Some(source) = source.filter(|source| !order.iter().any(|listed| Arc::ptr_eq(listed, source)))
                    && source.runnable(self.engine.catalog.deployments(name).await?.live(pin.least.major)).is_ok()
                {
                    self.upstream(&source, path, order).await?;
                    order.push(source);
                }
            }
            path.pop();
            Ok(())
        })
    }
}

impl Deployed {
    /// The deployment of its major, if that lets this code run.
    pub(super) fn runnable<'a>(&self, deployment: Option<&'a Deployment>) -> Result<&'a Deployment> {
        let (name, version) = (&self.manifest.name, &self.manifest.version);
        match deployment {
            None => fail!(Plan, "{name} {version} has been removed; deploy it again to restore it"),
            Some(other) if !self.is(other) => {
                fail!(Plan, "this program holds {name} {version}, but another has deployed {} since", other.version)
            }
            Some(deployment) if deployment.life == Life::Asleep => fail!(Plan, "{name} {version} is asleep; wake it first"),
            Some(deployment) => Ok(deployment),
        }
    }
}
