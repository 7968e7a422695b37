//! Finds the store that a path, a URL or a connection string names. No message shows more of a URL than its scheme, since the
//! rest may hold a secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use url::Url;

#[cfg(any(feature = "s3", feature = "azure", feature = "gcs"))]
use super::cloud::bucket;
use super::local::Local;
use super::{DocumentStore, Objects, Store};
use crate::error::{Error, ErrorKind, Result, error, fail};
use crate::storage::Outside;

enum Address<'a> {
    Folder(PathBuf),
    Bucket(Cloud, Url),
    Postgres(&'a str),
}

#[derive(Clone, Copy)]
pub(super) enum Cloud {
    S3,
    Azure,
    Gcs,
}

impl Cloud {
    fn of(url: &Url) -> Result<Self> {
        let (cloud, form, variables) = match url.scheme() {
            "s3" | "s3a" => (Self::S3, "an S3 URL is s3://BUCKET/PREFIX", "AWS_"),
            "az" | "azure" | "abfs" | "abfss" => (
                Self::Azure,
                "an Azure URL is az://CONTAINER/PREFIX or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX",
                "AZURE_",
            ),
            "gs" => (Self::Gcs, "a Google Cloud Storage URL is gs://BUCKET/PREFIX", "GOOGLE_"),
            scheme => {
                fail!(Plan, "a {scheme}: URL is not a local folder, S3, Azure or Google Cloud Storage; open it as an ObjectStore")
            }
        };
        let has_user = !url.username().is_empty() && !matches!(cloud, Self::Azure);
        if has_user || url.password().is_some() || url.query().is_some() {
            fail!(Plan, "{form}; its keys and settings come from the {variables} variables");
        }
        Ok(cloud)
    }

    #[cfg(not(all(feature = "s3", feature = "azure", feature = "gcs")))]
    pub(super) fn lacking(self) -> Error {
        error!(Plan, "this build of Millpond lacks the feature {}", ["s3", "azure", "gcs"][self as usize])
    }
}

impl<'a> Address<'a> {
    fn parse(address: &'a Path) -> Result<Self> {
        let text = address.to_str().unwrap_or_default();
        let mut keys = text.match_indices('=').filter_map(|(at, _)| text[..at].split_whitespace().next_back());
        let has_setting = keys.any(|key| ["host", "dbname", "password"].contains(&key));
        if text.starts_with("postgres:") || text.starts_with("postgresql:") || has_setting {
            return Ok(Self::Postgres(text));
        }
        if !text.contains("://") {
            if is_like_a_connection(text) && !address.is_dir() {
                fail!(
                    Plan,
                    "the address looks like a connection string; write that as postgres://USER@HOST:5432/DATABASE, \
                     or a folder of such a name as ./NAME"
                );
            }
            return Ok(Self::Folder(address.to_owned()));
        }
        let url = Url::parse(text).map_err(|error| error!(Plan, "the URL is not valid: {error}"))?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::Folder).map_err(|()| error!(Plan, "the file: URL is not a local folder")),
            _ => Ok(Self::Bucket(Cloud::of(&url)?, url)),
        }
    }
}

/// Whether text is like another driver's connection string: `user:password@host/database`, `Host=…;Password=…` or `jdbc:…`.
fn is_like_a_connection(text: &str) -> bool {
    const KEYS: [&str; 9] = ["host", "hostaddr", "server", "data source", "database", "user", "username", "password", "pwd"];
    let text = text.to_lowercase();
    let start = text.split(['/', '\\']).next().unwrap_or_default();
    let has_login = text.contains('@') && start.split_once(':').is_some_and(|(_, password)| !password.is_empty());
    let has_port = start.rsplit_once(':').is_some_and(|(_, port)| port.len() >= 4 && port.parse::<u16>().is_ok());
    let is_setting = |part: &str| part.split_once('=').is_some_and(|(key, _)| KEYS.contains(&key.trim()));
    let has_settings = text.split([';', '&', '?', ',']).chain(text.split_whitespace()).any(is_setting);
    !text.starts_with(['.', '/']) && (has_login || has_port || has_settings || start.starts_with("jdbc:"))
}

/// Whether there is anything at an address. It creates nothing.
pub(crate) async fn holds_anything(address: &Path) -> Result<bool> {
    match data_at(address, Access::Read).await {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(false),
        store => {
            let store = store?;
            Ok(!store.folders().await?.is_empty() || !store.names("").await?.is_empty())
        }
    }
}

/// Refuses the URL of a caller's store if a secret may be in it, since it is stored and shown.
pub(crate) fn check_public(url: &str) -> Result<()> {
    if Url::parse(url).is_ok_and(|url| url.password().is_some() || url.query().is_some()) {
        fail!(Plan, "the store's URL is shown in reports, so give it with no password and no query");
    }
    Ok(())
}

/// What a store has to be able to do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    WriteData,
    /// Writing the log takes a conditional put.
    WriteDataAndLog,
}

pub(crate) async fn data_at(address: &Path, access: Access) -> Result<Arc<dyn Store>> {
    let store = untried_at(address, access).await?;
    store.fit_for(access).await.map(|()| store)
}

/// As [`data_at`], for a caller that calls [`Store::fit_for`] itself.
pub(crate) async fn untried_at(address: &Path, access: Access) -> Result<Arc<dyn Store>> {
    match Address::parse(address)? {
        Address::Folder(folder) => Ok(Arc::new(Local::open(folder, access == Access::Read).await?)),
        Address::Bucket(cloud, url) => Ok(Arc::new(prefix_of(cloud, &url)?)),
        Address::Postgres(_) => fail!(Plan, "PostgreSQL holds only the catalog; the root is a folder or a bucket's URL"),
    }
}

/// Opens a store that holds both the data and its catalog.
pub(crate) async fn store_at(address: &Path) -> Result<Arc<dyn Store>> {
    data_at(address, Access::WriteDataAndLog).await
}

pub(crate) async fn catalog_at(address: &Path, read_only: bool) -> Result<Arc<dyn DocumentStore>> {
    match Address::parse(address)? {
        Address::Postgres(connection) => postgres(connection, read_only).await,
        _ => Ok(data_at(address, if read_only { Access::Read } else { Access::WriteDataAndLog }).await?),
    }
}

/// The URL of a folder of outside tables. A relative path starts from `base`.
pub(crate) fn outside_url(address: &Path, base: &Path) -> Result<String> {
    address.to_str().ok_or_else(|| error!(Plan, "{} is not UTF-8", address.display()))?;
    match Address::parse(address)? {
        Address::Folder(folder) => {
            let url = Url::from_directory_path(std::path::absolute(base.join(folder))?).ok();
            // Parsing the URL resolves each `..`, which an object's path may not hold.
            Ok(url
                .and_then(|url| Url::parse(url.as_str()).ok())
                .ok_or_else(|| error!(Plan, "{} is not a folder's path", address.display()))?
                .into())
        }
        Address::Bucket(_, url) => Ok(url.into()),
        Address::Postgres(_) => fail!(Plan, "Delta tables are in a folder or under a bucket's URL"),
    }
}

pub(crate) fn outside_at(url: &str) -> Result<Outside> {
    let url = Url::parse(url).map_err(|error| error!(Corrupt, "the URL is not valid: {error}"))?;
    Ok(Outside::new(if url.scheme() == "file" { Arc::new(LocalFileSystem::new()) } else { bucket(Cloud::of(&url)?, &url)? }, url))
}

fn prefix_of(cloud: Cloud, url: &Url) -> Result<Objects> {
    let prefix = object_store::path::Path::from_url_path(url.path()).map_err(|error| Error::caused(ErrorKind::Plan, error))?;
    Ok(Objects::new(Arc::new(PrefixStore::new(bucket(cloud, url)?, prefix)), url.as_str()))
}

#[cfg(not(any(feature = "s3", feature = "azure", feature = "gcs")))]
fn bucket(cloud: Cloud, _: &Url) -> Result<Arc<dyn object_store::ObjectStore>> {
    Err(cloud.lacking())
}

#[cfg(feature = "postgres")]
async fn postgres(connection: &str, read_only: bool) -> Result<Arc<dyn DocumentStore>> {
    Ok(Arc::new(super::postgres::Postgres::open(connection, read_only).await?))
}

#[cfg(not(feature = "postgres"))]
async fn postgres(_: &str, _: bool) -> Result<Arc<dyn DocumentStore>> {
    fail!(Plan, "this build of Millpond lacks the feature postgres")
}
