//! A folder of the simulated machine as an object store. Its listings are in no order, since object_store promises none.

use std::io::ErrorKind::{AlreadyExists, NotFound, StorageFull};
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{self as store, Error, ObjectMeta, ObjectStore, Result};

use super::files::Files;
use super::world::Process;
use crate::task::{simulated_delay, yield_for};

#[derive(Clone, Debug)]
pub(super) struct Bucket {
    pub(super) process: Process,
    pub(super) folder: &'static str,
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.folder)
    }
}

impl Bucket {
    async fn request<T>(
        &self,
        verb: &'static str,
        name: &Path,
        work: impl Fn(&mut Files, &str, bool) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        yield_for(simulated_delay().unwrap_or(0)).await;
        self.process.call(verb, format!("{self}/{name}"), work).map_err(|error| match error.kind() {
            NotFound => Error::NotFound { path: name.to_string(), source: error.into() },
            AlreadyExists => Error::AlreadyExists { path: name.to_string(), source: error.into() },
            _ => Error::Generic { store: "simulated", source: error.into() },
        })
    }

    async fn under(&self, prefix: Path) -> Result<Vec<ObjectMeta>> {
        let files = self.request("list", &prefix, |files, folder, _| Ok(files.under(folder))).await?;
        Ok(files.iter().rev().map(|(path, bytes)| describe(&path[self.folder.len()..].into(), bytes)).collect())
    }
}

fn describe(name: &Path, bytes: &Bytes) -> ObjectMeta {
    ObjectMeta { location: name.clone(), last_modified: chrono::Utc::now(), size: bytes.len() as u64, e_tag: None, version: None }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, name: &Path, bytes: store::PutPayload, options: store::PutOptions) -> Result<store::PutResult> {
        let (bytes, may_replace) = (Bytes::from(bytes), options.mode != store::PutMode::Create);
        let put = move |files: &mut Files, path: &str, is_full| {
            if is_full { Err(StorageFull.into()) } else { files.put(path, Some(&bytes), may_replace) }
        };
        self.request("put", name, put).await.map(|()| store::PutResult { e_tag: None, version: None })
    }

    async fn put_multipart_opts(&self, _: &Path, _: store::PutMultipartOptions) -> Result<Box<dyn store::MultipartUpload>> {
        panic!("nothing is uploaded in parts")
    }

    async fn get_opts(&self, name: &Path, options: store::GetOptions) -> Result<store::GetResult> {
        let bytes = self.request("read", name, |files, path, _| files.read(path)).await?;
        let meta = describe(name, &bytes);
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: "simulated", source: error.into() })?;
        let payload = stream::iter([Ok(bytes.slice(range.start as usize..range.end as usize))]).boxed();
        Ok(store::GetResult { payload: store::GetResultPayload::Stream(payload), meta, range, attributes: Default::default() })
    }

    fn delete_stream(&self, names: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = self.clone();
        let delete = move |name: Path| {
            let bucket = bucket.clone();
            async move { bucket.request("remove", &name, |files, path, _| files.put(path, None, true)).await.map(|()| name) }
        };
        names.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (bucket, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        stream::once(async move { bucket.under(prefix).await }).map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<store::ListResult> {
        let prefix = prefix.cloned().unwrap_or_default();
        let (depth, mut listed) = (prefix.parts().count() + 1, store::ListResult { common_prefixes: vec![], objects: vec![] });
        for file in self.under(prefix).await? {
            match Path::from_iter(file.location.parts().take(depth)) {
                own if own == file.location => listed.objects.push(file),
                folder if !listed.common_prefixes.contains(&folder) => listed.common_prefixes.push(folder),
                _ => {}
            }
        }
        Ok(listed)
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: store::CopyOptions) -> Result<()> {
        panic!("nothing is copied")
    }
}
