//! The calls that a local store makes of its file system, so that a simulated one can stand in for it.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Result;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use walkdir::WalkDir;

/// Each call blocks. None makes anything durable but [`sync`](Self::sync).
pub(crate) trait Disk: Debug + Send + Sync {
    fn read(&self, file: &Path) -> Result<Vec<u8>>;

    /// Some ranges of a file, or else all of it, if that takes no waiting: they are few bytes, and the system has them in memory.
    fn read_at_hand(&self, _file: &Path, _ranges: Option<&[Range<u64>]>) -> Result<Option<Vec<Bytes>>> {
        Ok(None)
    }

    /// The name of each entry, and whether it is a folder.
    fn entries(&self, folder: &Path) -> Result<Vec<(String, bool)>>;

    fn write(&self, file: &Path, bytes: &[u8]) -> Result<()>;

    /// Creates a folder and any missing parents.
    fn create_folder(&self, folder: &Path) -> Result<()>;

    /// Makes a hard link, and fails if the name is taken.
    fn link(&self, from: &Path, to: &Path) -> Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    fn remove(&self, file: &Path) -> Result<()>;

    /// Removes the empty folders in and under `folder`, and ignores failures.
    fn prune(&self, folder: &Path);

    /// Makes a file's bytes durable, or a folder's names.
    fn sync(&self, path: &Path) -> Result<()>;
}

#[derive(Debug)]
pub(super) struct SystemDisk;

impl Disk for SystemDisk {
    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        fs::read(file)
    }

    #[cfg(target_os = "linux")]
    fn read_at_hand(&self, file: &Path, ranges: Option<&[Range<u64>]>) -> Result<Option<Vec<Bytes>>> {
        use rustix::io::{ReadWriteFlags, preadv2};
        /// Copying this many takes about as long as a trip to another thread.
        const MOST_BYTES: u64 = 512 << 10;
        let file = File::open(file)?;
        let ranges = match ranges {
            Some(ranges) => ranges,
            None => &[Range { start: 0, end: file.metadata()?.len() }],
        };
        let read = |range: &Range<u64>| {
            let mut part = vec![0; (range.end - range.start) as usize];
            let len = preadv2(&file, &mut [std::io::IoSliceMut::new(&mut part)], range.start, ReadWriteFlags::NOWAIT).ok()?;
            (len == part.len()).then(|| part.into())
        };
        let is_short = ranges.iter().map(|range| range.end - range.start).sum::<u64>() <= MOST_BYTES;
        Ok(is_short.then(|| ranges.iter().map(read).collect()).flatten())
    }

    fn entries(&self, folder: &Path) -> Result<Vec<(String, bool)>> {
        let entries = fs::read_dir(folder)?.collect::<Result<Vec<_>>>()?;
        let is_folder = |entry: &fs::DirEntry| !entry.file_type().is_ok_and(|kind| kind.is_file()) && entry.path().is_dir();
        Ok(entries.iter().filter_map(|entry| Some((entry.file_name().into_string().ok()?, is_folder(entry)))).collect())
    }

    fn write(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        fs::write(file, bytes)
    }

    fn create_folder(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)
    }

    fn link(&self, from: &Path, to: &Path) -> Result<()> {
        fs::hard_link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, file: &Path) -> Result<()> {
        fs::remove_file(file)
    }

    fn prune(&self, folder: &Path) {
        // `remove_dir` fails for all but an empty folder.
        WalkDir::new(folder).contents_first(true).into_iter().flatten().for_each(|entry| drop(fs::remove_dir(entry.path())));
    }

    fn sync(&self, path: &Path) -> Result<()> {
        tracing::trace!(synced = %path.display());
        File::open(path)?.sync_all()
    }
}
