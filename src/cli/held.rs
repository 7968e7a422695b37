//! The commands for the ponds that the program itself holds.

use std::path::PathBuf;

use crate::catchment::Manifest;
use crate::error::{Result, error, fail};
use crate::storage::{split_major, with_major};
use crate::task::blocking;
use crate::{Catchment, PondCode, Report};

pub(super) struct Held(Vec<(Manifest, PondCode)>);

impl Held {
    pub(super) fn new(ponds: Vec<PondCode>) -> Result<Self> {
        ponds.into_iter().map(|code| Ok((code.manifest.clone()?, code))).collect::<Result<_>>().map(Self)
    }

    /// These and a folder of SQL, with the position of that.
    pub(super) async fn with_folder(&self, folder: PathBuf) -> Result<(Self, usize)> {
        let code = blocking(move || Ok(PondCode::from_folder(folder))).await?;
        Ok((Self([&self.0[..], &[(code.manifest.clone()?, code)]].concat()), self.0.len()))
    }

    /// The name that means its major and no other.
    pub(super) fn name(&self, at: usize) -> String {
        with_major(&self.0[at].0.name, self.0[at].0.version.major)
    }

    /// The highest major of that name, or the one that it gives.
    pub(super) fn find(&self, name: &str) -> Result<usize> {
        let (pond, major) = split_major(name);
        let is_named = |manifest: &Manifest| manifest.name == pond && major.is_none_or(|major| major == manifest.version.major);
        let named = (0..self.0.len()).filter(|&at| is_named(&self.0[at].0));
        named.max_by_key(|&at| &self.0[at].0.version).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|(manifest, _)| format!("{} {}", manifest.name, manifest.version)).collect();
            error!(Plan, "this program holds no pond {name}, only {}", names.join(", "))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn chosen(&self, name: Option<String>) -> Result<Vec<usize>> {
        if self.is_empty() {
            fail!(Plan, "name a folder of SQL; this program holds no ponds, as one that calls millpond::cli::main_with does");
        }
        name.map_or_else(|| Ok(Vec::from_iter(0..self.0.len())), |name| Ok(vec![self.find(&name)?]))
    }

    /// Adds a pond to the order, after the held ponds that it reads.
    fn sources_first(&self, at: usize, visited: &mut Vec<usize>, order: &mut Vec<usize>) {
        if !visited.contains(&at) {
            visited.push(at);
            for (name, pin) in &self.0[at].0.sources {
                self.find(&with_major(name, pin.least.major)).into_iter().for_each(|at| self.sources_first(at, visited, order));
            }
            order.push(at);
        }
    }

    fn with_sources(&self, ponds: &[usize]) -> Vec<usize> {
        let (mut visited, mut order) = (Vec::new(), Vec::new());
        ponds.iter().for_each(|&at| self.sources_first(at, &mut visited, &mut order));
        order
    }

    /// A source is upgraded before the ponds that pin it, and rolled back after them.
    pub(super) async fn deploy(&self, catchment: &Catchment, name: Option<String>, is_rollback: bool) -> Result<()> {
        let chosen = self.chosen(name)?;
        let mut order = self.with_sources(&chosen);
        order.retain(|at| chosen.contains(at));
        if is_rollback {
            order.reverse();
        }
        for code in order.into_iter().map(|at| self.0[at].1.clone()) {
            catchment.deploy(if is_rollback { code.rollback() } else { code }).await?;
        }
        Ok(())
    }

    /// Deploys a pond that is about to run, with its sources. Only `deploy` brings back a removed one, or displaces a puddle.
    pub(super) async fn start(&self, catchment: &Catchment, target: usize) -> Result<String> {
        for at in self.with_sources(&[target]) {
            let (Manifest { name, version, .. }, code) = &self.0[at];
            let deployments = catchment.engine.catalog.deployments(name).await?;
            match deployments.majors.contains_key(&version.major) && !deployments.is_open(version.major) {
                true if at == target => fail!(Plan, "{name} {version} has been removed; deploy it to restore it"),
                false if at == target || !catchment.is_puddle(name).await? => catchment.deploy(code.clone()).await?,
                _ => {}
            }
        }
        Ok(self.name(target))
    }

    pub(super) async fn hydrate(&self, catchment: &Catchment, name: String) -> Result<Vec<Report>> {
        catchment.hydrate(&self.0[self.chosen(Some(name))?[0]].1).await
    }
}
