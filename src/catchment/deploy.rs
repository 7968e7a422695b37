//! Deploying a pond's code, and running it.

use std::sync::Arc;

use super::manifest::Manifest;
use super::{Catchment, PondCode, Ripple};
use crate::error::{Result, error, fail};
use crate::run::{Idle, Report, Sources};
use crate::storage::{Deployment, Outcome};

pub(super) struct Deployed {
    manifest: Manifest,
    /// Each after its parents.
    ripples: Vec<Ripple>,
}

impl Catchment {
    /// Records a pond's version and sources, and hands its ripples to this catchment for [`run`](Self::run).
    ///
    /// A program deploys as it starts, so deploying the current version again is harmless. Each major version has
    /// tables of its own, and readers get those of the first that was deployed.
    ///
    /// # Errors
    ///
    /// `plan` for a bad manifest, no ripples, a repeated name, an unknown parent or a cycle; `contract` for a version
    /// older than the one deployed on its major line.
    pub async fn deploy(&self, code: PondCode) -> Result<()> {
        let manifest = Manifest::parse(&code.manifest)?;
        let (name, version) = (manifest.pond.name.clone(), manifest.pond.version.clone());
        let ripples = code.in_order().map_err(|error| error.within(format_args!("pond {name}")))?;
        let deployment = Deployment { version: version.clone(), sources: manifest.sources.clone() };
        loop {
            let mut next = (*self.engine.catalog.deployments(&name).await?).clone();
            next.served = if next.majors.is_empty() { version.major } else { next.served };
            match next.majors.insert(version.major, deployment.clone()) {
                Some(current) if current == deployment => break,
                Some(current) if current.version > version => {
                    fail!(Contract, "{name} {version} is older than {}, which is deployed", current.version)
                }
                _ if self.engine.catalog.redeploy(&name, next).await? == Outcome::Committed => break,
                _ => {}
            }
        }
        self.deployed.lock().insert((name, version.major), Arc::new(Deployed { manifest, ripples }));
        Ok(())
    }

    /// Runs a deployed pond's ripples, each after its parents, and publishes all that they wrote as one run.
    ///
    /// Sources that this program has deployed are run first, each once. If it has deployed several majors of the pond,
    /// this runs the highest.
    ///
    /// # Errors
    ///
    /// A ripple's own, under its name; otherwise as [`transaction`](Self::transaction). Nothing of that pond is
    /// published, and its next run catches up.
    pub async fn run(&self, pond: &str) -> Result<Report> {
        let target = self
            .deployed
            .lock()
            .iter()
            .filter(|((name, _), _)| name == pond)
            .max_by_key(|(key, _)| *key)
            .map(|(_, code)| code.clone());
        let target = target.ok_or_else(|| error!(Plan, "this program has not deployed a pond called {pond}"))?;
        let mut sources = Vec::new();
        self.upstream(&target, &mut vec![], &mut sources)?;
        for source in sources {
            self.execute(&source).await?;
        }
        self.execute(&target).await
    }

    /// Lists the deployed ponds that one reads, each after those that it reads.
    fn upstream(&self, pond: &Deployed, path: &mut Vec<String>, order: &mut Vec<Arc<Deployed>>) -> Result<()> {
        let name = &pond.manifest.pond.name;
        if path.contains(name) {
            fail!(Plan, "the ponds {} -> {name} read each other in a cycle", path.join(" -> "));
        }
        path.push(name.clone());
        for (name, least) in &pond.manifest.sources {
            let source = self.deployed.lock().get(&(name.clone(), least.major)).cloned();
            if let Some(source) = source.filter(|source| !order.iter().any(|listed| Arc::ptr_eq(listed, source))) {
                self.upstream(&source, path, order)?;
                order.push(source);
            }
        }
        path.pop();
        Ok(())
    }

    async fn execute(&self, pond: &Deployed) -> Result<Report> {
        let Manifest { pond: identity, sources } = &pond.manifest;
        let line = self.engine.catalog.line(&identity.name, identity.version.major);
        let ripples = move |run| async move {
            for ripple in &pond.ripples {
                ripple.execute(&run).await?;
            }
            Ok(())
        };
        Ok(self.attempts(line, Sources::Declared(sources.clone()), Idle::PassesIfSkipped, ripples).await?.1)
    }
}
