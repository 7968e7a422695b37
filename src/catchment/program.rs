//! The ponds that one program holds, taken together.

use super::{Catchment, is_puddle};
use crate::dependencies::dependencies_first;
use crate::error::{Result, error, fail};
use crate::pond::{Manifest, PondCode};
use crate::run::Report;
use crate::storage::{Pin, split_major, with_major};

/// A set of ponds that are deployed and run in dependency order.
///
/// A name means the highest major version in the program, unless it is one such as `sales_v1`. An unknown name is a `plan` error.
#[derive(Clone, Debug, Default)]
pub struct Program(Vec<(Manifest, PondCode)>);

impl Program {
    /// Adds a pond in place of any other of its major version, and returns a name such as `sales_v1`. It fails if the manifest is bad.
    pub fn add(&mut self, code: PondCode) -> Result<String> {
        let manifest = code.manifest.clone()?;
        let name = with_major(&manifest.name, manifest.version.major);
        self.0.retain(|(other, _)| with_major(&other.name, other.version.major) != name);
        self.0.push((manifest, code));
        Ok(name)
    }

    /// Whether it holds no pond.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The code of the pond with this name.
    pub fn get(&self, name: &str) -> Result<&PondCode> {
        Ok(&self.0[self.find(name)?].1)
    }

    /// Deploys one pond, or all. A source is upgraded before the ponds that pin it, and rolled back after them.
    pub async fn deploy(&self, catchment: &Catchment, name: Option<&str>, is_rollback: bool) -> Result<()> {
        let mut order = name.map_or_else(|| Ok(self.with_sources(0..self.0.len())), |name| self.find(name).map(|at| vec![at]))?;
        if is_rollback {
            order.reverse();
        }
        for code in order.into_iter().map(|at| self.0[at].1.clone()) {
            catchment.deploy(if is_rollback { code.rollback() } else { code }).await?;
        }
        Ok(())
    }

    /// Deploys a pond and its sources, and [runs](Catchment::run) it. It does not restore a removed pond, or deploy a source over
    /// its puddles.
    pub async fn run(&self, catchment: &Catchment, name: &str) -> Result<Report> {
        let (target, catalog) = (self.find(name)?, &catchment.engine.catalog);
        for at in self.with_sources([target]) {
            let (Manifest { name, version, .. }, code) = &self.0[at];
            let deployments = catalog.deployments(name).await?;
            match deployments.majors.contains_key(&version.major) && !deployments.is_open(version.major) {
                true if at == target => fail!(Plan, "{name} {version} has been removed; deploy it to restore it"),
                false if at == target || !is_puddle(catalog, name).await? => catchment.deploy(code.clone()).await?,
                _ => {}
            }
        }
        catchment.run(&with_major(&self.0[target].0.name, self.0[target].0.version.major)).await
    }

    fn find(&self, name: &str) -> Result<usize> {
        let (pond, major) = split_major(name);
        let is_named = |manifest: &Manifest| manifest.name == pond && major.is_none_or(|major| major == manifest.version.major);
        let named = (0..self.0.len()).filter(|&at| is_named(&self.0[at].0));
        named.max_by_key(|&at| &self.0[at].0.version).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|(manifest, _)| format!("{} {}", manifest.name, manifest.version)).collect();
            error!(Plan, "this program has no pond {name}; it has {}", names.join(", "))
        })
    }

    fn with_sources(&self, ponds: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let held = |(name, pin): (&String, &Pin)| self.find(&with_major(name, pin.least.major)).ok();
        let needs = self.0.iter().map(|(manifest, _)| manifest.sources.iter().filter_map(held).collect());
        dependencies_first(&Vec::from_iter(needs), ponds).items
    }
}
