//! Looking after a pond's major lines: serving, pausing and retiring them.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::JournalNote;
use crate::error::{Result, error, fail, or_damage};
use crate::run::Clock;
use crate::storage::{Catalog, Deployments, Lifecycle, Line, Pin, with_major};

pub(super) async fn promote(catalog: &Catalog, pond: &str) -> Result<()> {
    let (line, deployments) = catalog.highest(pond).await?;
    let (old, new) = (catalog.line(&line.pond, deployments.served).latest().await?, line.latest().await?);
    let lacking = old.public().map(|(name, _)| name).filter(|name| !new.public().any(|(other, _)| other == *name));
    let lacking: Vec<_> = lacking.map(String::as_str).collect();
    let serve = |next: &mut Deployments| {
        next.live(line.major).ok_or_else(|| not_deployed(&line))?;
        if !lacking.is_empty() {
            let (name, tables) = (line.name(), lacking.join(", "));
            fail!(
                Contract,
                "{name} does not publish {tables}, which {} serves; run it first, or remove the served major version",
                line.pond
            );
        }
        next.served = line.major;
        Ok(())
    };
    catalog.redeploy(&line.pond, serve).await
}

pub(super) async fn remove(catalog: &Catalog, pond: &str) -> Result<()> {
    let (line, deployments) = catalog.highest(pond).await?;
    deployments.majors.get(&line.major).ok_or_else(|| error!(Plan, "{pond} was never deployed, so it can only be wiped"))?;
    retire(catalog, &line).await
}

pub(super) async fn wipe(catalog: &Catalog, pond: &str, clock: &Clock) -> Result<()> {
    let (line, _) = catalog.highest(pond).await?;
    let _queued = line.quiesce().await?;
    retire(catalog, &line).await?;
    line.wipe(clock()).await?;
    JournalNote::forget(&line, DateTime::<Utc>::MAX_UTC).await?;
    let forget = |next: &mut Deployments| {
        next.majors.retain(|major, deployment| *major != line.major || deployment.life != Lifecycle::Removed);
        next.served = if next.majors.is_empty() { 0 } else { next.served };
        Ok(())
    };
    catalog.redeploy(&line.pond, forget).await
}

/// The line's name with its major. A bare name is refused if its highest major, which runs, is not the one that is served.
pub(super) async fn only_meaning(catalog: &Catalog, pond: &str) -> Result<String> {
    let (line, deployments) = catalog.highest(pond).await?;
    if pond == line.pond && line.major != deployments.served && deployments.is_open(deployments.served) {
        fail!(
            Plan,
            "{pond} could be either of two major versions; write {} or {}",
            with_major(pond, deployments.served),
            line.name()
        );
    }
    Ok(line.name())
}

async fn retire(catalog: &Catalog, line: &Arc<Line>) -> Result<()> {
    if let Some((reader, _)) = readers(catalog, &line.pond, line.major).await?.iter().find(|(_, pin)| !pin.optional) {
        fail!(
            Contract,
            "{} cannot be removed while {reader} requires it; change that pond's [sources], or remove it",
            line.name()
        );
    }
    let retire = |next: &mut Deployments| {
        next.majors.entry(line.major).and_modify(|deployment| deployment.life = Lifecycle::Removed);
        next.served = next.highest_live().filter(|_| next.served == line.major).unwrap_or(next.served);
        Ok(())
    };
    catalog.redeploy(&line.pond, retire).await
}

pub(super) async fn set_life(catalog: &Catalog, pond: &str, life: Lifecycle) -> Result<()> {
    let (line, _) = catalog.highest(pond).await?;
    let set = |next: &mut Deployments| {
        let mut deployment = next.live(line.major).ok_or_else(|| not_deployed(&line))?.clone();
        (deployment.life, deployment.epoch) = (life, if life == Lifecycle::Awake { next.sequence } else { deployment.epoch });
        next.majors.insert(line.major, deployment);
        Ok(())
    };
    catalog.redeploy(&line.pond, set).await
}

/// The deployed ponds that read a line, each as its name and version, with its pin.
pub(super) async fn readers(catalog: &Catalog, source: &str, major: u64) -> Result<Vec<(String, Pin)>> {
    let (own, mut readers) = (catalog.deployments(source).await?, Vec::new());
    for pond in catalog.ponds().await? {
        // A damaged pond cannot run, so it requires nothing.
        let Ok(deployments) = or_damage(catalog.deployments(&pond).await)? else { continue };
        for deployment in deployments.majors.values().filter(|deployment| deployment.life != Lifecycle::Removed) {
            let pin = deployment.sources.get(source).filter(|pin| own.meeting(pin) == Some(major));
            readers.extend(pin.map(|pin| (format!("{pond} {}", deployment.version), pin.clone())));
        }
    }
    Ok(readers)
}

fn not_deployed(line: &Line) -> crate::Error {
    error!(Missing, "major version {} of {} is not deployed", line.major, line.pond)
}
