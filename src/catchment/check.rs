//! Verifying a catchment against its own records.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;

use super::{Catchment, JournalNote};
use crate::error::{Result, error, fail};
use crate::storage::{Audit, Catalog, Line, Retention, Storage};
use crate::view::{Comparison, verify};

/// An error lists at most this many faults, so that it stays readable.
const FAULTS_SHOWN: usize = 20;

/// A [`check`](Catchment::check), which runs when it is awaited.
#[derive(Debug)]
#[must_use = "a check does nothing until it is awaited"]
pub struct Check {
    catchment: Catchment,
    pond: Option<String>,
    recomputes: bool,
}

/// What a [`check`](Catchment::check) covered, when it found no damage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CheckReport {
    /// How many tables were checked, not counting the state tables of views.
    pub tables: u64,
    /// How many data files, change files, deletion vectors and objects were checked, over all unexpired snapshots.
    pub files: u64,
    /// The total size of the checked files.
    pub bytes: u64,
    /// How many tables equalled their recomputes.
    pub recomputed: u64,
    /// The files of Delta logs that were missing or damaged, and were written again.
    pub repaired: Vec<String>,
    /// The runs that the Delta logs had and the run log lacked, as in a copy that was taken during writes. Their entries have
    /// been moved to the pond's `_set_aside`.
    pub left_out: Vec<String>,
    /// Each recompute or repair that it could not make, with the reason.
    pub skipped: Vec<String>,
}

impl fmt::Display for CheckReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "no damage in {} tables and {} files ({} bytes)", self.tables, self.files, self.bytes)?;
        if self.recomputed > 0 {
            write!(formatter, "; {} tables equal their recomputes", self.recomputed)?;
        }
        self.repaired.iter().try_for_each(|path| write!(formatter, "\nrepaired {path}"))?;
        self.left_out.iter().try_for_each(|run| write!(formatter, "\nleft out, because its commit record is missing: {run}"))?;
        self.skipped.iter().try_for_each(|note| write!(formatter, "\nskipped {note}"))
    }
}

impl Check {
    pub(super) fn new(catchment: Catchment) -> Self {
        Self { catchment, pond: None, recomputes: false }
    }

    /// Checks only this pond, with all its major versions.
    pub fn pond(self, name: impl Into<String>) -> Self {
        Self { pond: Some(name.into()), ..self }
    }

    /// Also recomputes each table that a trickle merges, from its inputs as it last read them, and compares the two.
    ///
    /// A table whose trickle holds a closure, or calls a function that this program lacks, is [skipped](CheckReport::skipped).
    pub fn recompute(self) -> Self {
        Self { recomputes: true, ..self }
    }

    async fn attempt(&self) -> Result<CheckReport> {
        let storage = self.catchment.engine.storage.afresh();
        let (catalog, mut audit, mut report) = (Catalog::new(storage.clone()), Audit::default(), CheckReport::default());
        audit.note(storage.retention(Retention::default()).await)?;
        let mut ponds = catalog.ponds().await?;
        if let Some(name) = &self.pond {
            ponds = vec![ponds.into_iter().find(|pond| pond == name).ok_or_else(|| error!(Missing, "there is no pond {name}"))?];
        }
        for pond in ponds {
            let Some(deployments) = audit.note(catalog.deployments(&pond).await)? else { continue };
            for major in Vec::from_iter(deployments.majors.keys().copied().filter(|&major| major != 0).chain([0])) {
                let line = catalog.line(&pond, major);
                line.audit(&mut audit).await?;
                audit.note(async { line.note::<JournalNote>(line.notes().await?).await }.await)?;
                self.check_views(&storage, &catalog, &line, &mut audit, &mut report).await?;
            }
        }
        if !audit.faults.is_empty() {
            let shown: String = audit.faults.iter().take(FAULTS_SHOWN).map(|fault| format!("\n{fault}")).collect();
            let left_out: String =
                audit.left_out.iter().map(|run| format!("\nleft out, because its commit record is missing: {run}")).collect();
            fail!(Corrupt, "the check found {} fault(s):{shown}{left_out}", audit.faults.len());
        }
        match storage.read_only {
            true => report.skipped.extend(audit.unsound.iter().map(|path| format!("{path}: a read-only check cannot repair it"))),
            false => report.repaired = audit.unsound,
        }
        Ok(CheckReport { files: audit.files, bytes: audit.bytes, left_out: audit.left_out, ..report })
    }

    async fn check_views(
        &self,
        storage: &Arc<Storage>,
        catalog: &Catalog,
        line: &Line,
        audit: &mut Audit,
        report: &mut CheckReport,
    ) -> Result<()> {
        let Some(state) = audit.note(line.latest().await)? else { return Ok(()) };
        report.tables += state.shown().count() as u64;
        for name in Vec::from_iter(state.cursors.keys().filter(|_| self.recomputes)) {
            let table = format!("{}.{name}", line.short_name());
            let verdict = verify(&self.catchment.engine, storage, catalog, &state, name).await;
            match audit.note(verdict.map_err(|error| error.within(format_args!("recomputing {table}"))))? {
                Some(Comparison::Equal) => report.recomputed += 1,
                Some(Comparison::Skipped(reason)) => report.skipped.push(format!("{table}: {reason}")),
                Some(Comparison::Differs(stored, recomputed)) => audit.faults.push(error!(
                    Corrupt,
                    "the {stored} rows of {table} differ from the {recomputed} of its recompute; rebuild it"
                )),
                None => {}
            }
        }
        Ok(())
    }
}

impl IntoFuture for Check {
    type Output = Result<CheckReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.catchment.runner.retry.persist(|| self.attempt()).await })
    }
}
