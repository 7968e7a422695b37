//! A pond's code as loaded for its runs, and its version as the catalog records it.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use uuid::Uuid;

use super::Runner;
use super::versions::readers;
use crate::error::{Error, Result, fail};
use crate::pond::{Manifest, ModelFolder, Models, PondCode, RippleGraph};
use crate::run::{Run, RunContext, UserState};
use crate::storage::{Catalog, Deployment, Deployments, Lifecycle};

pub(super) struct LoadedPond {
    pub(crate) manifest: Manifest,
    pub(super) graph: RippleGraph,
    pub(crate) values: UserState,
    /// Differs whenever the ripples might do something else.
    pub(crate) code: String,
    pub(super) models: Models,
    /// The tables of its SQL files, if it has no other ripples.
    modelled: Option<BTreeSet<String>>,
}

impl LoadedPond {
    pub(super) async fn new(runner: &Runner, code: PondCode) -> Result<Self> {
        let (digest, PondCode { manifest, mut ripples, models, values, .. }) = (code.digest(), code);
        let (manifest, modelled) = (manifest?, ripples.is_empty().then(|| models.keys().cloned().collect()));
        let graph = async {
            if !models.is_empty() || !manifest.tables.is_empty() {
                let state = runner.engine.catalog.line(&manifest.name, manifest.version.major).latest().await?;
                let session = &runner.engine.session;
                ripples.extend(ModelFolder { manifest: &manifest, models: &models, session, state: &state }.ripples()?);
            }
            RippleGraph::new(ripples)
        };
        let graph = match graph.await {
            Ok(graph) => graph,
            Err(error) => {
                let mistakes = model_mistakes(runner, &manifest, &models).await;
                return Err(mistakes.unwrap_or_else(|| error.within(format_args!("pond {}", manifest.name))));
            }
        };
        // Neither this hash nor a `TypeId` is stable across builds. That is intended: another build may behave differently.
        let mut hasher = DefaultHasher::new();
        digest.hash(&mut hasher);
        for (ripple, place) in &graph.0 {
            (&ripple.name, ripple.function, ripple.always_runs, Vec::from_iter(&place.ancestors)).hash(&mut hasher);
        }
        // Where the linker has left no id, any start of the program may be a new build.
        let build = buildid::build_id().map_or_else(|| Uuid::new_v4().into_bytes().to_vec(), <[u8]>::to_vec);
        let code = blake3::Hasher::new().update(&build).update(&hasher.finish().to_le_bytes()).finalize().to_hex().to_string();
        Ok(Self { manifest, graph, values, code, models, modelled })
    }

    /// The deployment of this code's major, or an error if it is removed, asleep or of another version.
    pub(super) fn runnable<'a>(&self, deployment: Option<&'a Deployment>) -> Result<&'a Deployment> {
        let (name, version) = (&self.manifest.name, &self.manifest.version);
        match deployment {
            None => fail!(Plan, "{name} {version} has been removed; deploy it again to restore it"),
            Some(other) if !self.is(other) => {
                fail!(Plan, "this program contains {name} {version}, but another program has deployed {} since", other.version)
            }
            Some(deployment) if deployment.life == Lifecycle::Asleep => fail!(Plan, "{name} {version} is asleep; wake it first"),
            Some(deployment) => Ok(deployment),
        }
    }

    pub(crate) fn is(&self, deployment: &Deployment) -> bool {
        let Manifest { version, sources, outside, .. } = &self.manifest;
        (&deployment.version, &deployment.sources, &deployment.outside) == (version, sources, outside)
    }
}

/// The deployment that a manifest asks for, on a major version that has none yet.
fn deployment_of(manifest: &Manifest) -> Deployment {
    Deployment {
        version: manifest.version.clone(),
        sources: manifest.sources.clone(),
        outside: manifest.outside.clone(),
        life: Lifecycle::Awake,
        epoch: 0,
        models: None,
        waives_contract: !manifest.has_contract,
    }
}

/// Every mistake in a pond's SQL files, as one error. It is `None` if there is none, or if the sources cannot be read.
pub(super) async fn model_mistakes(runner: &Runner, manifest: &Manifest, models: &Models) -> Option<Error> {
    if models.is_empty() {
        return None;
    }
    let (engine, deployment) = (&runner.engine, deployment_of(manifest));
    let line = engine.catalog.line(&manifest.name, manifest.version.major);
    let (state, pins) = (line.latest().await.ok()?, runner.pins(&deployment, &mut Default::default()).await.ok()?);
    let context = runner.context(&line, false, pins, &UserState::new()).await.ok()?;
    let run =
        Run::begin(engine, &line, state.clone(), engine.next_f(&state), RunContext { deployment: Some(deployment), ..context });
    let folder = ModelFolder { manifest, models, session: &engine.session, state: &state };
    Some(Box::pin(folder.mistakes(&run)).await?.within(format_args!("pond {}", manifest.name)))
}

/// Records a pond's version and sources in the catalog, unless they are there already.
pub(super) async fn record(catalog: &Catalog, pond: &LoadedPond, may_roll_back: bool) -> Result<()> {
    let Manifest { name, version, .. } = &pond.manifest;
    let waives_contract = !pond.manifest.has_contract;
    let is_alike = |current: &Deployment| {
        pond.is(current) && (&current.models, current.waives_contract) == (&pond.modelled, waives_contract)
    };
    let is_current = |deployments: &Deployments| deployments.live(version.major).is_some_and(is_alike);
    if !is_current(&*catalog.deployments(name).await?) {
        check_sources(catalog, &pond.manifest).await?;
        let readers = readers(catalog, name, version.major).await?;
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
            let life = next.live(version.major).map_or(Lifecycle::Awake, |current| current.life);
            let deployment =
                Deployment { life, epoch: next.sequence, models: pond.modelled.clone(), ..deployment_of(&pond.manifest) };
            next.majors.insert(version.major, deployment);
            Ok(())
        };
        catalog.redeploy(name, replace).await?;
    }
    Ok(())
}

/// Fails if a source is deployed below its pin. A source that is not deployed at all is waited for instead.
async fn check_sources(catalog: &Catalog, Manifest { name, version, sources, .. }: &Manifest) -> Result<()> {
    for (source, pin) in sources {
        let deployments = catalog.deployments(source).await?;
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
