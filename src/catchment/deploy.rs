//! Deploying a pond's code: recording its version, and holding its ripples for a run.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use uuid::Uuid;

use super::graph::Graph;
use super::manifest::Manifest;
use super::models::Folder;
use super::{Catchment, PondCode};
use crate::error::{Error, Result, fail};
use crate::run::{Engine, Values};
use crate::storage::{Deployment, Deployments, Life};

pub(super) struct Deployed {
    pub(super) manifest: Manifest,
    pub(super) graph: Graph,
    pub(super) values: Values,
    /// Differs whenever the ripples might do something else.
    pub(super) code: String,
    /// The tables of its SQL files, if it has no other ripples.
    models: Option<BTreeSet<String>>,
}

impl Deployed {
    async fn new(engine: &Engine, PondCode { manifest, mut ripples, models, values, .. }: PondCode) -> Result<Self> {
        let manifest = manifest?;
        let in_pond = |error: Error| error.within(format_args!("pond {}", manifest.name));
        let tables = ripples.is_empty().then(|| models.keys().cloned().collect());
        if !models.is_empty() || !manifest.tables.is_empty() {
            let state = engine.catalog.line(&manifest.name, manifest.version.major).latest().await?;
            let folder = Folder { manifest: &manifest, models: &models, session: &engine.session, state: &state };
            ripples.extend(folder.ripples().map_err(in_pond)?);
        }
        let graph = Graph::new(ripples).map_err(in_pond)?;
        // Neither this hash nor a `TypeId` is stable from one build to the next, which is as it should be.
        let mut hasher = DefaultHasher::new();
        (format!("{manifest:?}"), models).hash(&mut hasher);
        for (ripple, place) in &graph.0 {
            (&ripple.name, ripple.function, ripple.always_runs, Vec::from_iter(&place.ancestors)).hash(&mut hasher);
        }
        // Where the linker has left no id, any start of the program may be a new build.
        let build = buildid::build_id().map_or_else(|| Uuid::new_v4().into_bytes().to_vec(), <[u8]>::to_vec);
        let code = blake3::Hasher::new().update(&build).update(&hasher.finish().to_le_bytes()).finalize().to_hex().to_string();
        Ok(Self { manifest, graph, values, code, models: tables })
    }

    pub(super) fn is(&self, deployment: &Deployment) -> bool {
        let Manifest { version, sources, outside, .. } = &self.manifest;
        (&deployment.version, &deployment.sources, &deployment.outside) == (version, sources, outside)
    }
}

impl Catchment {
    /// Records a pond's version and sources, and hands its ripples to this catchment for [`run`](Self::run).
    ///
    /// A program deploys as it starts, so deploying the current version again is harmless. Any other version replaces that of
    /// its major, and clears a failure. Each major has tables of its own, and the first that is deployed is served.
    ///
    /// # Errors
    ///
    /// `plan` for a bad manifest, no ripples, a repeated name, an unknown parent or a cycle. `contract` if a source is deployed
    /// below its pin, or for a version older than the deployed one, unless it is a [`rollback`](PondCode::rollback) that no
    /// other pond's pin forbids.
    pub async fn deploy(&self, code: PondCode) -> Result<()> {
        let (may_roll_back, pond) = (code.may_roll_back, Box::pin(Deployed::new(&self.engine, code)).await?);
        let Manifest { name, version, sources, outside, .. } = &pond.manifest;
        let waives_contract = !pond.manifest.has_contract;
        let is_alike = |current: &Deployment| {
            pond.is(current) && (&current.models, current.waives_contract) == (&pond.models, waives_contract)
        };
        let is_current = |deployments: &Deployments| deployments.live(version.major).is_some_and(is_alike);
        if !is_current(&*self.engine.catalog.deployments(name).await?) {
            self.check_sources(&pond.manifest).await?;
            let readers = self.readers(name, version.major).await?;
            let replace = |next: &mut Deployments| {
                if is_current(next) {
                    return Ok(());
                }
                if let Some(current) = next.live(version.major).filter(|current| current.version > *version) {
                    if !may_roll_back {
                        fail!(
                            Contract,
                            "{name} {version} is older than {}, which is deployed; deploy it as a rollback",
                            current.version
                        );
                    }
                    if let Some((reader, pin)) = readers.iter().find(|(_, pin)| pin.least > *version) {
                        fail!(Contract, "{name} cannot be rolled back to {version} while {reader} requires {}", pin.least);
                    }
                }
                next.served = next.highest_live().map_or(version.major, |_| next.served);
                let life = next.live(version.major).map_or(Life::Awake, |current| current.life);
                let deployment = Deployment {
                    version: version.clone(),
                    sources: sources.clone(),
                    outside: outside.clone(),
                    life,
                    epoch: next.sequence,
                    models: pond.models.clone(),
                    waives_contract,
                };
                next.majors.insert(version.major, deployment);
                Ok(())
            };
            self.engine.catalog.redeploy(name, replace).await?;
        }
        self.deployed.lock().insert((name.clone(), version.major), Arc::new(pond));
        Ok(())
    }

    /// A source that is not deployed at all is only waited for.
    async fn check_sources(&self, Manifest { name, version, sources, .. }: &Manifest) -> Result<()> {
        for (source, pin) in sources {
            let deployments = self.engine.catalog.deployments(source).await?;
            if let Some(running) = deployments.live(pin.least.major).filter(|running| running.version < pin.least) {
                fail!(
                    Contract,
                    "{name} {version} requires {source} {}, but {} is deployed; deploy that first",
                    pin.least,
                    running.version
                );
            }
        }
        Ok(())
    }
}
