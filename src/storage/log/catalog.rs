//! The ponds of a catchment: which versions of each are deployed, and the line of each major.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{join, try_join_all};
use parking_lot::Mutex;

use super::{Deployments, Line, RECORDS_AT_ONCE, encode, split_major};
use crate::error::{Result, fail};
use crate::storage::Storage;
use crate::storage::store::{Durability, ROOT};

const LONGEST_POND_NAME: usize = 100;

pub(crate) struct Catalog {
    pub(super) storage: Arc<Storage>,
    listed: Mutex<Vec<String>>,
    deployments: Mutex<HashMap<String, Arc<Deployments>>>,
    lines: Mutex<HashMap<(String, u64), Arc<Line>>>,
}

impl Catalog {
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self { storage, listed: Mutex::default(), deployments: Mutex::default(), lines: Mutex::default() }
    }

    /// A pond's name is its folder's.
    pub(crate) fn check_name(pond: &str) -> Result<()> {
        let is_plain = pond.starts_with(char::is_alphanumeric) && pond.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        if !is_plain || pond.len() > LONGEST_POND_NAME {
            fail!(
                Plan,
                "{pond:?} cannot name a pond: use up to {LONGEST_POND_NAME} letters, digits, '_', '-' and '.', from a letter or digit"
            );
        }
        if let (other, Some(major)) = split_major(pond) {
            fail!(Plan, "{pond} cannot name a pond, because it means major version {major} of {other}");
        }
        Ok(())
    }

    pub(crate) async fn ponds(&self) -> Result<Vec<String>> {
        let mut ponds = self.storage.catalog.folders().await?;
        ponds.retain(|pond| Self::check_name(pond).is_ok());
        ponds.sort();
        self.listed.lock().clone_from(&ponds);
        Ok(ponds)
    }

    /// The ponds, including those that have data files but no record or deployment yet.
    pub(crate) async fn folders(&self) -> Result<BTreeSet<String>> {
        let data = if self.storage.is_apart { self.storage.store.folders().await? } else { vec![] };
        Ok(self.ponds().await?.into_iter().chain(data.into_iter().filter(|pond| Self::check_name(pond).is_ok())).collect())
    }

    /// Each major of a pond that may have a log or files.
    pub(crate) async fn all_lines(&self, pond: &str) -> Result<Vec<Arc<Line>>> {
        let mut majors = BTreeSet::from([0]);
        // A major that was wiped is no longer deployed, but has its log.
        for sequence in 1..=self.deployments(pond).await?.sequence {
            majors.extend(
                self.storage.read_document::<Deployments>(&path(pond, sequence)).await?.unwrap_or_default().majors.into_keys(),
            );
        }
        Ok(majors.into_iter().map(|major| self.line(pond, major)).collect())
    }

    /// The ponds among which to look for a name. A pond never disappears, so the cached list serves if it has the exact name.
    pub(crate) async fn ponds_for(&self, name: &str) -> Result<Vec<String>> {
        let listed = self.listed.lock().clone();
        if listed.iter().any(|pond| pond == split_major(name).0) { Ok(listed) } else { self.ponds().await }
    }

    pub(crate) async fn deployments(&self, pond: &str) -> Result<Arc<Deployments>> {
        Self::check_name(pond)?;
        let known = self.deployments.lock().get(pond).cloned();
        // A lost file must not pass for the end of the series, so the first read probes one number further.
        let (mut latest, probes, mut gap) = (known.clone().unwrap_or_default(), usize::from(known.is_none()), None);
        let mut at_once = 1 + probes as u64;
        loop {
            let (first, paths) =
                (latest.sequence + 1, Vec::from_iter((1..=at_once).map(|ahead| path(pond, latest.sequence + ahead))));
            let reads = Vec::from_iter(paths.iter().map(|path| self.storage.read_document::<Deployments>(path)));
            let mut found = try_join_all(reads).await?;
            let after = found.split_off(found.iter().take_while(|found| found.is_some()).count());
            if let Some(Some(last)) = found.pop() {
                latest = Arc::new(Deployments { sequence: first + found.len() as u64, ..last });
            }
            match after.get(probes) {
                Some(None) => break,
                Some(Some(_)) if gap.replace(latest.sequence) == Some(latest.sequence) => {
                    return Err(self.storage.lost(&path(pond, latest.sequence + 1)));
                }
                _ => at_once = RECORDS_AT_ONCE,
            }
        }
        self.deployments.lock().insert(pond.to_owned(), latest.clone());
        Ok(latest)
    }

    /// Applies `change` to a pond's deployments, and retries if another writer is first. `change` sees the next `sequence`.
    pub(crate) async fn redeploy(&self, pond: &str, change: impl Fn(&mut Deployments) -> Result<()>) -> Result<()> {
        loop {
            let current = self.deployments(pond).await?;
            let same = Deployments { sequence: current.sequence + 1, ..(*current).clone() };
            let mut next = same.clone();
            change(&mut next)?;
            if next == same {
                // The writer of the current file may have stopped before syncing it.
                return self.storage.catalog.sync(vec![path(pond, current.sequence)]).await;
            }
            if next.sequence == 1 {
                self.storage.found().await?;
            }
            if self.storage.catalog.create(&path(pond, next.sequence), encode(&next)?, Durability::After(vec![])).await? {
                return Ok(());
            }
        }
    }

    pub(crate) fn line(&self, pond: &str, major: u64) -> Arc<Line> {
        self.lines
            .lock()
            .entry((pond.to_owned(), major))
            .or_insert_with(|| Arc::new(Line::new(self.storage.clone(), pond, major)))
            .clone()
    }

    /// The lines that this process has asked for.
    pub(crate) fn known_lines(&self) -> Vec<Arc<Line>> {
        self.lines.lock().values().cloned().collect()
    }

    /// The line of a store that holds a single table at its root, as a node's sink does.
    pub(crate) fn lone_line(&self, name: &str) -> Arc<Line> {
        Arc::new(Line::at(ROOT.to_owned(), self.storage.clone(), name, 0))
    }

    /// The line that `sales_v2` names, or the served one of `sales`. Gives a `missing` error if that major is not deployed.
    pub(crate) async fn served(&self, name: &str) -> Result<(Arc<Line>, Arc<Deployments>)> {
        let (pond, major) = split_major(name);
        Self::check_name(pond)?;
        // The line is most likely that of a pond that was never deployed, so opening that one starts at once.
        let guess = self.line(pond, major.unwrap_or(0));
        let deployments = join(self.deployments(pond), guess.starting_point()).await.0?;
        let major = major.unwrap_or(deployments.served);
        if !deployments.is_open(major) {
            fail!(Missing, "major version {major} of {pond} is not deployed");
        }
        Ok((self.line(pond, major), deployments))
    }

    /// The line that `sales_v2` names, or the highest of `sales`. A removed one counts only where there is no other.
    pub(crate) async fn highest(&self, name: &str) -> Result<(Arc<Line>, Arc<Deployments>)> {
        let (pond, major) = split_major(name);
        let deployments = self.deployments(pond).await?;
        let major = major.or(deployments.highest_live()).or(deployments.majors.keys().max().copied()).unwrap_or(0);
        let line = self.line(pond, major);
        if !deployments.majors.contains_key(&major) && line.latest().await?.is_blank() {
            fail!(Missing, "there is no pond {name}");
        }
        Ok((line, deployments))
    }

    /// Each major of a pond that was deployed or written, and not wiped.
    pub(crate) async fn lines(&self, pond: &str) -> Result<(Vec<Arc<Line>>, Arc<Deployments>)> {
        let (deployments, plain) = (self.deployments(pond).await?, self.line(pond, 0));
        let has_plain = !deployments.majors.contains_key(&0) && !plain.latest().await?.is_blank();
        let deployed = deployments.majors.keys().map(|&major| self.line(pond, major));
        Ok((has_plain.then_some(plain).into_iter().chain(deployed).collect(), deployments))
    }
}

fn path(pond: &str, sequence: u64) -> String {
    format!("{pond}/_deployments/{sequence:020}.json")
}
