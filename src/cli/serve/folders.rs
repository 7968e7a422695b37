//! Deploys the folders of SQL, and again when their files change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Server, log};
use crate::cli::commands::pond_of;
use crate::cli::print::mistake;
use crate::{Catchment, PondCode, Program, Result};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

pub(super) struct Folders {
    folders: Vec<Folder>,
    /// The ponds that the program holds.
    held: Program,
}

struct Folder {
    path: PathBuf,
    /// The pond's name as [`Program`] has it, which ends with its major.
    name: String,
    /// The [digests](PondCode::digest) of what is deployed, and of what the last look found.
    deployed: u64,
    seen: u64,
}

async fn read(path: &Path) -> Result<PondCode> {
    let path = path.to_owned();
    Ok(tokio::task::spawn_blocking(|| PondCode::from_folder(path)).await.map_err(std::io::Error::from)?)
}

impl Folders {
    pub(super) fn new(paths: Vec<PathBuf>, held: Program) -> Self {
        Self { folders: paths.into_iter().map(|path| Folder { path, name: String::new(), deployed: 0, seen: 0 }).collect(), held }
    }

    /// A mistake here keeps the server from starting.
    pub(super) async fn deploy(&mut self, catchment: &Catchment) -> Result<()> {
        let (mut all, mut paths) = (self.held.clone(), BTreeMap::new());
        for folder in &mut self.folders {
            let code = read(&folder.path).await?;
            (folder.deployed, folder.name) = (code.digest(), all.add(code)?);
            if let Some(other) = paths.insert(folder.name.clone(), folder.path.display().to_string()) {
                return Err(mistake(format!("{other} and {} are the same pond", folder.path.display())));
            }
        }
        all.deploy(catchment, None, false).await
    }

    /// A later mistake leaves the pond as it was deployed, and counts as its failure until it is mended.
    pub(super) async fn follow(&mut self, server: &Server) -> Infallible {
        loop {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            for folder in &mut self.folders {
                let Ok(code) = read(&folder.path).await else { continue };
                let digest = code.digest();
                // Files that have changed since the last look may be half written.
                if std::mem::replace(&mut folder.seen, digest) == digest {
                    let pond = pond_of(&folder.name).to_owned();
                    server.health.note_folder(pond, folder.update(&server.catchment, code).await.err());
                }
            }
        }
    }
}

impl Folder {
    async fn update(&mut self, catchment: &Catchment, code: PondCode) -> Result<()> {
        if self.deployed != self.seen {
            let mut program = Program::default();
            let name = program.add(code)?;
            program.deploy(catchment, None, false).await?;
            (self.name, self.deployed) = (name, self.seen);
            log(format_args!("{} has changed, and is deployed", self.path.display()));
        }
        Ok(())
    }
}
