//! Objects: bytes that are published with a run. A folder is stored as a tar archive.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::log::damaged;
use super::{Io, Storage};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::task::blocking;

/// An object is cut into files of this size, so that any size passes through little memory.
const PART_BYTES: u64 = 16 << 20;

/// Stored in run records, so its fields are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Object {
    /// The path of its parts, without their numbers.
    stem: String,
    pub(crate) is_folder: bool,
    pub(crate) bytes: u64,
    blake3: String,
}

impl Object {
    fn part(&self, number: u64) -> String {
        format!("{}.{number}.bin", self.stem)
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = String> {
        (0..self.bytes.div_ceil(PART_BYTES)).map(|number| self.part(number))
    }
}

#[derive(Debug, derive_more::From)]
pub(crate) enum Content {
    #[from(Vec<u8>, &[u8])]
    Bytes(Vec<u8>),
    #[from]
    File(File),
    #[from(PathBuf, &Path)]
    Path(PathBuf),
}

trait Readable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Readable for T {}

impl Content {
    /// A reader of the bytes, and whether they are the archive of a folder.
    fn open(self) -> io::Result<(Box<dyn Readable>, bool)> {
        Ok(match self {
            Self::Bytes(bytes) => (Box::new(Cursor::new(bytes)), false),
            Self::File(file) => (Box::new(file), false),
            Self::Path(path) if is_folder(&path)? => (Box::new(archive(&path)?), true),
            Self::Path(path) => (Box::new(File::open(&path).map_err(at(&path))?), false),
        })
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Reading a pipe or a device might never end, so those are refused.
fn is_folder(path: &Path) -> io::Result<bool> {
    let found = path.metadata().map_err(at(path))?;
    (found.is_dir() || found.is_file())
        .then_some(found.is_dir())
        .ok_or_else(|| at(path)(io::Error::other("not a file or a folder")))
}

/// The same names and bytes give the same archive. A link is stored as what it points at.
fn archive(folder: &Path) -> io::Result<File> {
    let mut archive = tar::Builder::new(tempfile::tempfile()?);
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for entry in WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name() {
        let path = entry?.into_path();
        is_folder(&path)?;
        archive.append_path_with_name(&path, path.strip_prefix(folder).map_err(io::Error::other)?).map_err(at(&path))?;
    }
    let mut file = archive.into_inner()?;
    file.rewind().map(|()| file)
}

/// Stores an object under the folder `line`. `None` if the content is the same as that of `old`.
pub(crate) async fn put_object(io: &Io, line: &str, content: Content, old: Option<&Object>) -> Result<Option<Object>> {
    let (unreadable, old) = (|error| Error::caused(ErrorKind::Data, error), old.cloned());
    let open = move || {
        let (mut source, is_folder) = content.open()?;
        if let Some(old) = old.filter(|old| old.is_folder == is_folder) {
            let start = source.stream_position()?;
            if *blake3::Hasher::new().update_reader(&mut source)?.finalize().to_hex() == *old.blake3 {
                return Ok(None);
            }
            source.seek(io::SeekFrom::Start(start))?;
        }
        Ok(Some((source, is_folder)))
    };
    let Some((mut source, is_folder)) = blocking(move || open().map_err(unreadable)).await? else { return Ok(None) };
    let mut object = Object { stem: format!("{line}/_objects/{}", io.file_id()), is_folder, bytes: 0, blake3: String::new() };
    let mut hash = blake3::Hasher::new();
    for number in 0.. {
        let part;
        (source, hash, part) = blocking(move || {
            let mut part = Vec::new();
            source.by_ref().take(PART_BYTES).read_to_end(&mut part).map_err(unreadable)?;
            hash.update(&part);
            Ok((source, hash, part))
        })
        .await?;
        let bytes = part.len() as u64;
        if bytes > 0 {
            io.drafts.write(object.part(number), part.into()).await?;
        }
        if bytes < PART_BYTES {
            break;
        }
    }
    (object.bytes, object.blake3) = (hash.count(), hash.finalize().to_hex().to_string());
    Ok(Some(object))
}

impl Storage {
    pub(crate) async fn object_bytes(self: &Arc<Self>, object: &Object) -> Result<Vec<u8>> {
        if object.is_folder {
            fail!(Plan, "it is a folder, so it has to be read by its path");
        }
        if object.bytes > self.pool.step_bytes() as u64 {
            fail!(Limit, "its {} bytes are over a quarter of the memory limit; raise that, or read it by its path", object.bytes);
        }
        self.copy_object(object, Vec::with_capacity(object.bytes as usize)).await
    }

    /// Writes the object to `path` atomically, as a file or a folder. A file replaces any that is there.
    pub(crate) async fn save_object(self: &Arc<Self>, object: &Object, path: PathBuf) -> Result<()> {
        let beside = path.with_file_name(".");
        let (file, scratch) = blocking(move || {
            let scratch = tempfile::tempdir_in(&beside)?;
            Ok((File::create_new(scratch.path().join("file"))?, scratch))
        })
        .await?;
        let (mut file, is_folder) = (self.copy_object(object, file).await?, object.is_folder);
        blocking(move || {
            let draft = scratch.path().join(if is_folder { "folder" } else { "file" });
            if is_folder {
                file.rewind()?;
                tar::Archive::new(file).unpack(&draft)?;
            } else if let Some(old) = path.metadata().ok().filter(|old| old.is_file()) {
                file.set_permissions(old.permissions())?;
            }
            Ok(std::fs::rename(draft, &path).map_err(at(&path))?)
        })
        .await
    }

    pub(super) async fn copy_object<W: Write + Send + 'static>(self: &Arc<Self>, object: &Object, mut sink: W) -> Result<W> {
        let mut hash = blake3::Hasher::new();
        for path in object.parts() {
            let Some(part) = self.store.read(&path).await? else { return Err(self.absence(&path).await) };
            (sink, hash) = blocking(move || {
                hash.update(&part);
                Ok(sink.write_all(&part).map(|()| (sink, hash))?)
            })
            .await?;
        }
        if *hash.finalize().to_hex() != *object.blake3 {
            return Err(damaged(&format!("{}.*.bin", self.store.location(&object.stem)), "is not as it was written"));
        }
        Ok(sink)
    }
}
