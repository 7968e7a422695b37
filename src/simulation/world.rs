//! The machine that the simulated processes share, and the faults that strike their calls.

use std::io::ErrorKind::{AlreadyExists, StorageFull};
use std::io::{Error, Result};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::bucket::Bucket;
use super::files::Files;
use super::oracle::Ledger;
use crate::catchment::{Catchment, CatchmentBuilder};
use crate::storage::{Disk, DocumentStore, Local, Objects, Store, Stores};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Site {
    Folder,
    Bucket,
    /// The data in a folder and the catalog in a bucket, which behaves as PostgreSQL would.
    Apart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The call fails, and does nothing.
    Before,
    /// It fails, having done its work.
    After,
    /// A put times out, and arrives after this many other calls.
    Late(u32),
    /// A put arrives, its answer is lost, and the client's second try is refused.
    Repeated,
    /// A put is refused as if its object existed, because of a rival put that then fails.
    Contended,
    /// For this many calls, a write to the disk stops half way and a put is refused.
    Full(u32),
    Kill,
    PowerCut,
}

pub(super) struct Call<'a> {
    pub(super) verb: &'static str,
    pub(super) path: &'a str,
}

impl Call<'_> {
    pub(super) fn writes(&self) -> bool {
        !matches!(self.verb, "read" | "list")
    }
}

type Script = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;
type Arrival = Box<dyn FnOnce(&mut Files) + Send>;

/// What a power cut at some moment would have left, and what had been promised by then.
pub(super) struct Image {
    pub(super) moment: String,
    pub(super) site: Site,
    pub(super) files: Files,
    pub(super) ledger: Ledger,
}

pub(super) struct Machine {
    pub(super) files: Files,
    pub(super) script: Script,
    pub(super) ledger: Ledger,
    /// One for each fault.
    pub(super) images: Vec<Image>,
    /// Each call, without the ids in its path.
    pub(super) trace: Vec<String>,
    /// The bytes that the disk holds.
    pub(super) capacity: usize,
    site: Site,
    rng: Rng,
    alive: Vec<bool>,
    full_until: usize,
    late: Vec<(usize, Arrival)>,
}

impl Machine {
    pub(super) fn image(&mut self, survival: f32) -> Image {
        let (mut files, moment) = (self.files.clone(), format!("call {}, {:?}", self.trace.len(), self.trace.last()));
        files.crash(survival, &mut self.rng);
        Image { moment, site: self.site, files, ledger: self.ledger.clone() }
    }

    fn survival(&mut self) -> f32 {
        [0.0, 0.5, 0.9][self.rng.usize(..3)]
    }

    pub(super) fn cut_power(&mut self, survival: f32) {
        self.files.crash(survival, &mut self.rng);
        self.alive.fill(false);
    }
}

#[derive(Clone)]
pub(super) struct World(pub(super) Arc<Mutex<Machine>>);

impl World {
    pub(super) fn new(site: Site, seed: u64) -> Self {
        let mut files = Files::default();
        files.create_folder("data").and(files.create_folder("backup")).and(files.sync("")).unwrap();
        let (ledger, images, trace, alive, late) = Default::default();
        let (script, rng) = (Box::new(|_: &Call| None), Rng::with_seed(seed));
        Self(Arc::new(Mutex::new(Machine {
            files,
            script,
            ledger,
            images,
            trace,
            capacity: usize::MAX,
            site,
            rng,
            alive,
            full_until: 0,
            late,
        })))
    }

    pub(super) fn script(&self, script: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        self.0.lock().script = Box::new(script);
    }

    /// Starts a process.
    pub(super) async fn open(&self, settings: CatchmentBuilder) -> crate::Result<(Process, Catchment)> {
        let (process, site) = {
            let mut machine = self.0.lock();
            machine.alive.push(true);
            (Process { world: self.clone(), number: machine.alive.len() - 1 }, machine.site)
        };
        let bucket = |folder| Arc::new(Bucket { process: process.clone(), folder });
        let data: Arc<dyn Store> = match site {
            Site::Bucket => Arc::new(Objects::new(bucket("data"), "memory://data")),
            _ => Arc::new(Local::on(Arc::new(process.clone()), bucket("data"), "data".into())),
        };
        let catalog =
            (site == Site::Apart).then(|| Arc::new(Objects::new(bucket("log"), "memory://log")) as Arc<dyn DocumentStore>);
        let stores = Stores { data, catalog, read_only: false };
        stores.check(false).await?;
        Ok((process, settings.config(datafusion::prelude::SessionConfig::new().with_target_partitions(1)).on(stores)))
    }
}

#[derive(Clone)]
pub(super) struct Process {
    world: World,
    number: usize,
}

impl std::fmt::Debug for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "process {}", self.number)
    }
}

impl Process {
    /// Where it puts backups.
    pub(super) fn backups(&self) -> Arc<dyn Store> {
        let bucket = Arc::new(Bucket { process: self.clone(), folder: "backup" });
        match self.world.0.lock().site {
            Site::Bucket => Arc::new(Objects::new(bucket, "memory://backup")),
            _ => Arc::new(Local::on(Arc::new(self.clone()), bucket, "backup".into())),
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.world.0.lock().alive[self.number]
    }

    /// `work` is told whether the disk is full. A process that is dead runs on, but none of its calls does anything.
    pub(super) fn call<T>(
        &self,
        verb: &'static str,
        path: impl AsRef<Path>,
        work: impl Fn(&mut Files, &str, bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (machine, path) = (&mut *self.world.0.lock(), text(path.as_ref()));
        let (now, failed) = (machine.trace.len(), || Err(Error::other("a simulated fault")));
        if !machine.alive[self.number] {
            return failed();
        }
        for (_, arrival) in Vec::from_iter(machine.late.extract_if(.., |(due, _)| *due <= now)) {
            arrival(&mut machine.files);
        }
        let is_id = |word: &&str| word.len() >= 4 && word.len() <= 12 && word.chars().all(|c| c.is_ascii_hexdigit());
        let words = path.split(['-', '_', '.', '/']).filter(|word| !is_id(word));
        machine.trace.push(format!("{} {verb} {}", self.number, Vec::from_iter(words).join(" ")));
        let Some(fault) = (machine.script)(&Call { verb, path: &path }) else {
            return work(&mut machine.files, &path, now < machine.full_until);
        };
        let mut outcome = failed();
        match fault {
            Fault::Late(calls) if verb == "put" => {
                machine.late.push((now + calls as usize, Box::new(move |files| drop(work(files, &path, false)))))
            }
            Fault::Repeated if verb == "put" => {
                outcome = work(&mut machine.files, &path, false).and_then(|_| work(&mut machine.files, &path, false))
            }
            Fault::Contended if verb == "put" => outcome = Err(AlreadyExists.into()),
            Fault::Before | Fault::Contended => {}
            Fault::After | Fault::Late(_) | Fault::Repeated => drop(work(&mut machine.files, &path, false)),
            Fault::Full(calls) => machine.full_until = now + calls as usize,
            Fault::Kill => machine.alive[self.number] = false,
            Fault::PowerCut => {
                let survival = machine.survival();
                machine.cut_power(survival);
            }
        }
        let survival = machine.survival();
        let image = machine.image(survival);
        machine.images.push(Image { moment: format!("{fault:?} at {}", image.moment), ..image });
        outcome
    }
}

fn text(path: &Path) -> String {
    Vec::from_iter(path.iter().filter_map(|part| part.to_str())).join("/")
}

impl Disk for Process {
    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        self.call("read", file, |files, file, _| Ok(files.read(file)?.into()))
    }

    fn entries(&self, folder: &Path) -> Result<Vec<(String, bool)>> {
        self.call("list", folder, |files, folder, _| files.entries(folder))
    }

    fn write(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        let (bytes, capacity) = (bytes.to_vec(), self.world.0.lock().capacity);
        let overflows = move |files: &Files, more: usize| capacity < usize::MAX && files.bytes() + more > capacity;
        self.call("write", file, move |files, file, is_full| match is_full || overflows(files, bytes.len()) {
            true => files.write(file, &bytes[..bytes.len() / 2]).and(Err(StorageFull.into())),
            false => files.write(file, &bytes),
        })
    }

    fn create_folder(&self, folder: &Path) -> Result<()> {
        self.call("mkdir", folder, |files, folder, _| files.create_folder(folder))
    }

    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        let from = text(from);
        self.call("link", to, move |files, to, _| files.link(&from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let from = text(from);
        self.call("rename", to, move |files, to, _| files.rename(&from, to))
    }

    fn remove(&self, file: &Path) -> Result<()> {
        self.call("remove", file, |files, file, _| files.remove(file))
    }

    fn prune(&self, folder: &Path) {
        let prune = |files: &mut Files, folder: &str, _| {
            files.prune(folder);
            Ok(())
        };
        self.call("prune", folder, prune).ok();
    }

    fn sync(&self, path: &Path) -> Result<()> {
        self.call("sync", path, |files, path, _| files.sync(path))
    }
}
