//! A file system that promises only what POSIX does: bytes survive a crash once their file is synced, and a name once its folder is.

use std::collections::BTreeMap;
use std::io::ErrorKind::{AlreadyExists, NotFound};
use std::io::Result;
use std::path::Path;

use bytes::Bytes;
use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Folder,
    /// Its place among the contents.
    File(usize),
}

#[derive(Clone)]
struct Name {
    /// Names hold random ids, so they are gone through in the order of their creation.
    order: usize,
    now: Option<Node>,
    synced: Option<Node>,
}

#[derive(Clone, Default)]
pub(super) struct Files {
    names: BTreeMap<String, Name>,
    /// With whether each is synced.
    contents: Vec<(Bytes, bool)>,
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Files {
    fn node(&self, path: &str) -> Result<Node> {
        if path.is_empty() { Ok(Node::Folder) } else { self.names.get(path).and_then(|name| name.now).ok_or(NotFound.into()) }
    }

    fn set(&mut self, path: &str, node: Option<Node>) -> Result<()> {
        self.node(parent(path))?;
        let order = self.names.len();
        self.names.entry(path.to_owned()).or_insert(Name { order, now: None, synced: None }).now = node;
        Ok(())
    }

    fn in_order(&self, folder: &str) -> Vec<String> {
        let mut under = Vec::from_iter(self.names.iter().filter(|(path, _)| Path::new(path).starts_with(folder)));
        under.sort_by_key(|(_, name)| name.order);
        under.into_iter().map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn read(&self, path: &str) -> Result<Bytes> {
        if let Node::File(content) = self.node(path)? { Ok(self.contents[content].0.clone()) } else { Err(NotFound.into()) }
    }

    /// Every file at any depth.
    pub(super) fn under(&self, folder: &str) -> Vec<(String, Bytes)> {
        self.in_order(folder).into_iter().filter_map(|path| self.read(&path).ok().map(|bytes| (path, bytes))).collect()
    }

    pub(super) fn entries(&self, folder: &str) -> Result<Vec<(String, bool)>> {
        self.node(folder)?;
        let entry = |path: String| Some((path[folder.len() + 1..].to_owned(), self.node(&path).ok()? == Node::Folder));
        Ok(self.in_order(folder).into_iter().filter(|path| parent(path) == folder).filter_map(entry).collect())
    }

    pub(super) fn write(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        self.set(path, Some(Node::File(self.contents.len())))?;
        self.contents.push((Bytes::copy_from_slice(bytes), false));
        Ok(())
    }

    pub(super) fn create_folder(&mut self, path: &str) -> Result<()> {
        self.node(path).map(drop).or_else(|_| self.create_folder(parent(path)).and(self.set(path, Some(Node::Folder))))
    }

    pub(super) fn link(&mut self, from: &str, to: &str) -> Result<()> {
        if self.node(to).is_ok() { Err(AlreadyExists.into()) } else { self.set(to, Some(self.node(from)?)) }
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.set(to, Some(self.node(from)?)).and(self.remove(from))
    }

    pub(super) fn remove(&mut self, path: &str) -> Result<()> {
        self.node(path).and_then(|_| self.set(path, None))
    }

    pub(super) fn prune(&mut self, folder: &str) {
        for path in self.in_order(folder).iter().rev() {
            if self.node(path).ok() == Some(Node::Folder) && self.entries(path).is_ok_and(|entries| entries.is_empty()) {
                self.remove(path).unwrap();
            }
        }
    }

    pub(super) fn sync(&mut self, path: &str) -> Result<()> {
        match self.node(path)? {
            Node::File(content) => self.contents[content].1 = true,
            Node::Folder => {
                self.names.iter_mut().filter(|(other, _)| parent(other) == path).for_each(|(_, name)| name.synced = name.now)
            }
        }
        Ok(())
    }

    /// As an object store does it: whole, and for good. `None` deletes.
    pub(super) fn put(&mut self, path: &str, bytes: Option<&[u8]>, may_replace: bool) -> Result<()> {
        match bytes {
            Some(_) if !may_replace && self.node(path).is_ok() => return Err(AlreadyExists.into()),
            Some(bytes) => self.create_folder(parent(path)).and(self.write(path, bytes)).and(self.sync(path))?,
            None => self.remove(path)?,
        }
        for path in Path::new(path).ancestors().filter_map(Path::to_str) {
            self.names.get_mut(path).into_iter().for_each(|name| name.synced = name.now);
        }
        Ok(())
    }

    /// Cuts the power. Each thing that was not synced survives with this chance, and a file that does not is cut short or zeroed.
    pub(super) fn crash(&mut self, survival: f32, rng: &mut Rng) {
        for path in self.in_order("") {
            let Name { now, synced, .. } = self.names[&path];
            let node = (if rng.f32() < survival { now } else { synced }).filter(|_| self.node(parent(&path)).is_ok());
            self.names.entry(path).and_modify(|name| (name.now, name.synced) = (node, node));
        }
        for (bytes, is_synced) in &mut self.contents {
            if !std::mem::replace(is_synced, true) && rng.f32() >= survival {
                let (mut torn, share) = (bytes.to_vec(), [0.0, rng.f32()][rng.usize(..2)]);
                torn.truncate((share * bytes.len() as f32) as usize);
                torn.resize(if rng.bool() { bytes.len() } else { torn.len() }, 0);
                *bytes = torn.into();
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.under("").iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// How many files that were ever written hold some text.
    pub(super) fn count_ever(&self, text: &str) -> usize {
        self.contents.iter().filter(|(bytes, _)| str::from_utf8(bytes).is_ok_and(|own| own.contains(text))).count()
    }

    pub(super) fn export(&self, folder: &Path) {
        for (path, bytes) in self.under("") {
            std::fs::create_dir_all(folder.join(parent(&path))).unwrap();
            std::fs::write(folder.join(path), bytes).unwrap();
        }
    }
}
