//! Looking after a pond's major lines: serving, pausing and retiring them.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Catchment;
use super::standing::Standing;
use crate::error::{ErrorKind, Result, error, fail};
use crate::pond::Pond;
use crate::storage::{Deployments, Life, Line, Pin};

/// Each of these takes a pond's name for its highest major, or a name such as `sales_v1` for that one. It fails as `missing`
/// if there is no such line.
impl Catchment {
    /// Makes a major the one that its pond's bare name means in queries and transactions.
    ///
    /// # Errors
    ///
    /// `contract` unless it publishes every public table of the major that is served now.
    pub async fn promote(&self, pond: &str) -> Result<()> {
        let (line, deployments) = self.engine.catalog.highest(pond).await?;
        let (old, new) = (self.engine.catalog.line(&line.pond, deployments.served).latest().await?, line.latest().await?);
        let lacking = old.public().map(|(name, _)| name).filter(|name| !new.public().any(|(other, _)| other == *name));
        let lacking: Vec<_> = lacking.map(String::as_str).collect();
        let serve = |next: &mut Deployments| {
            next.live(line.major).ok_or_else(|| not_deployed(&line))?;
            if !lacking.is_empty() {
                let (name, tables) = (line.name(), lacking.join(", "));
                fail!(
                    Contract,
                    "{name} does not publish {tables}, which {} serves; run it first, or remove the served major",
                    line.pond
                );
            }
            next.served = line.major;
            Ok(())
        };
        self.engine.catalog.redeploy(&line.pond, serve).await
    }

    /// Keeps a line's ripples from running. Its tables can still be read, and written by transactions.
    pub async fn sleep(&self, pond: &str) -> Result<()> {
        self.set_life(pond, Life::Asleep).await
    }

    /// Lets a line run again, and clears its failure and its spent retries.
    pub async fn wake(&self, pond: &str) -> Result<()> {
        self.set_life(pond, Life::Awake).await
    }

    /// Makes a line forget the schemas that it has promised, so that its next run sets them anew.
    pub async fn reset_contract(&self, pond: &str) -> Result<()> {
        let (line, _) = self.engine.catalog.highest(pond).await?;
        let forget = |pond: Pond| async move {
            pond.run.shared.footprint.add_all();
            pond.run.staged().map(|mut staged| staged.state.contracts.clear())
        };
        self.transaction(&line.name(), forget).await
    }

    /// Retires a line, so that it neither runs nor can be read. Its data and history stay, and deploying it again restores it.
    ///
    /// If it was served, the highest major that is left is served.
    ///
    /// # Errors
    ///
    /// `contract` while a deployed pond requires it.
    pub async fn remove(&self, pond: &str) -> Result<()> {
        let (line, deployments) = self.engine.catalog.highest(pond).await?;
        deployments.majors.get(&line.major).ok_or_else(|| error!(Plan, "{pond} was never deployed, so it can only be wiped"))?;
        self.retire(&line).await
    }

    /// As [`remove`](Self::remove), and deletes the line's tables, objects, contract and history for good.
    pub async fn wipe(&self, pond: &str) -> Result<()> {
        let (line, _) = self.engine.catalog.highest(pond).await?;
        let _queued = line.enqueue().await?;
        self.retire(&line).await?;
        line.wipe((self.engine.clock)()).await?;
        Standing::forget(&line, DateTime::<Utc>::MAX_UTC).await?;
        let forget = |next: &mut Deployments| {
            next.majors.retain(|major, deployment| *major != line.major || deployment.life != Life::Removed);
            next.served = if next.majors.is_empty() { 0 } else { next.served };
            Ok(())
        };
        self.engine.catalog.redeploy(&line.pond, forget).await
    }

    async fn retire(&self, line: &Arc<Line>) -> Result<()> {
        if let Some((reader, _)) = self.readers(&line.pond, line.major).await?.iter().find(|(_, pin)| !pin.optional) {
            fail!(Contract, "{} cannot be removed while {reader} requires it; move that pin, or remove that pond", line.name());
        }
        let retire = |next: &mut Deployments| {
            next.majors.entry(line.major).and_modify(|deployment| deployment.life = Life::Removed);
            next.served = next.highest_live().filter(|_| next.served == line.major).unwrap_or(next.served);
            Ok(())
        };
        self.engine.catalog.redeploy(&line.pond, retire).await
    }

    async fn set_life(&self, pond: &str, life: Life) -> Result<()> {
        let (line, _) = self.engine.catalog.highest(pond).await?;
        let set = |next: &mut Deployments| {
            let mut deployment = next.live(line.major).ok_or_else(|| not_deployed(&line))?.clone();
            (deployment.life, deployment.epoch) = (life, if life == Life::Awake { next.sequence } else { deployment.epoch });
            next.majors.insert(line.major, deployment);
            Ok(())
        };
        self.engine.catalog.redeploy(&line.pond, set).await
    }

    /// The deployed ponds that read a line, each as its name and version, with its pin.
    pub(super) async fn readers(&self, source: &str, major: u64) -> Result<Vec<(String, Pin)>> {
        let (own, mut readers) = (self.engine.catalog.deployments(source).await?, Vec::new());
        for pond in self.engine.catalog.ponds().await? {
            let deployments = match self.engine.catalog.deployments(&pond).await {
                // A pond that cannot run requires nothing.
                Err(error) if error.kind() == ErrorKind::Corrupt => continue,
                deployments => deployments?,
            };
            for deployment in deployments.majors.values().filter(|deployment| deployment.life != Life::Removed) {
                let pin = deployment.sources.get(source).filter(|pin| own.meeting(pin) == Some(major));
                readers.extend(pin.map(|pin| (format!("{pond} {}", deployment.version), pin.clone())));
            }
        }
        Ok(readers)
    }
}

fn not_deployed(line: &Line) -> crate::Error {
    error!(Missing, "major {} of {} is not deployed", line.major, line.pond)
}
