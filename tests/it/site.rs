//! The places where a catchment can be. Those with a server need `scripts/with-servers`, and reach nothing but its loopback ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use millpond::object_store::local::LocalFileSystem;
use millpond::object_store::memory::InMemory;
use millpond::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use millpond::{Catchment, CatchmentBuilder, Result};
use tempfile::TempDir;

use crate::delta;
use crate::meter::{Conditions, Metered};

pub(crate) struct Site {
    data: Arc<dyn ObjectStore>,
    /// `None` for the data in the folder.
    url: Option<String>,
    catalog: Option<String>,
    folder: TempDir,
}

impl Site {
    fn on(data: Arc<dyn ObjectStore>, url: &str) -> Self {
        Self { data, url: Some(url.to_owned()), catalog: None, folder: tempfile::tempdir().unwrap() }
    }

    fn with_catalog_folder(self) -> Self {
        Self { catalog: Some(self.folder.path().join("catalog").display().to_string()), ..self }
    }

    pub(crate) async fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("data")).unwrap();
        Self {
            data: Arc::new(LocalFileSystem::new_with_prefix(folder.path().join("data")).unwrap()),
            url: None,
            catalog: None,
            folder,
        }
    }

    pub(crate) async fn two_folders() -> Self {
        Self::folder().await.with_catalog_folder()
    }

    pub(crate) async fn memory() -> Self {
        Self::on(Arc::new(InMemory::new()), "memory://lake")
    }

    pub(crate) async fn plain_store_and_folder() -> Self {
        Self::on(Metered::with(Conditions::Refused), "memory://lake").with_catalog_folder()
    }

    #[cfg(feature = "s3")]
    pub(crate) async fn s3() -> Self {
        use millpond::object_store::{aws::AmazonS3Builder, prefix::PrefixStore};
        let settings = s3_settings().into_iter();
        let bucket =
            settings.fold(AmazonS3Builder::new(), |s3, (key, value)| s3.with_config(key.to_lowercase().parse().unwrap(), value));
        let prefix = uuid::Uuid::new_v4().to_string();
        let store = PrefixStore::new(bucket.with_bucket_name("millpond").build().unwrap(), prefix.as_str());
        Self::on(Arc::new(store), &format!("s3://millpond/{prefix}"))
    }

    #[cfg(feature = "azure")]
    pub(crate) async fn azure() -> Self {
        use millpond::object_store::{azure::MicrosoftAzureBuilder, prefix::PrefixStore};
        let set =
            |azure: MicrosoftAzureBuilder, (key, value): (&str, _)| azure.with_config(key.to_lowercase().parse().unwrap(), value);
        let container = azure_settings().into_iter().fold(MicrosoftAzureBuilder::new(), set).with_container_name("millpond");
        let prefix = uuid::Uuid::new_v4().to_string();
        Self::on(Arc::new(PrefixStore::new(container.build().unwrap(), prefix.as_str())), &format!("az://millpond/{prefix}"))
    }

    #[cfg(all(feature = "s3", feature = "postgres"))]
    pub(crate) async fn s3_and_postgres() -> Self {
        Self { catalog: Some(format!("{}?sslmode=disable", new_database().await)), ..Self::s3().await }
    }

    /// As a process of its own would.
    pub(crate) async fn try_open(&self, mut settings: CatchmentBuilder) -> Result<Catchment> {
        if let Some(catalog) = &self.catalog {
            settings = settings.catalog(catalog);
        }
        match &self.url {
            Some(url) => settings.open_store(self.data.clone(), url).await,
            None => settings.open(self.folder.path().join("data")).await,
        }
    }

    pub(crate) async fn open_with(&self, settings: CatchmentBuilder) -> Catchment {
        self.try_open(settings).await.unwrap()
    }

    pub(crate) async fn open(&self) -> Catchment {
        self.open_with(Catchment::builder()).await
    }

    /// Those in the data's store.
    pub(crate) async fn files(&self) -> BTreeMap<String, ObjectMeta> {
        self.data.list(None).map_ok(|file| (file.location.to_string(), file)).try_collect().await.unwrap()
    }

    pub(crate) async fn count(&self, part_of_name: &str) -> usize {
        self.files().await.keys().filter(|name| name.contains(part_of_name)).count()
    }

    pub(crate) async fn delete(&self, part_of_name: &str) {
        for file in self.files().await.values().filter(|file| file.location.as_ref().contains(part_of_name)) {
            self.data.delete(&file.location).await.unwrap();
        }
    }

    /// What the Delta kernel reads in a copy of a table's folder.
    pub(crate) async fn delta_rows(&self, folder: &str) -> Vec<String> {
        let copy = tempfile::tempdir().unwrap();
        for (name, file) in self.files().await {
            if let Some(path) = name.strip_prefix(&format!("{folder}/")).map(|name| copy.path().join(name)) {
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, self.data.get(&file.location).await.unwrap().bytes().await.unwrap()).unwrap();
            }
        }
        delta::rows_at(copy.path().display().to_string()).await
    }
}

#[cfg(any(feature = "s3", feature = "azure", feature = "postgres"))]
pub(crate) fn server(name: &str) -> String {
    std::env::var(format!("MILLPOND_TEST_{name}")).expect("run this test through scripts/with-servers")
}

#[cfg(feature = "s3")]
pub(crate) fn s3_settings() -> [(&'static str, String); 4] {
    [
        ("AWS_ENDPOINT_URL", server("S3")),
        ("AWS_ALLOW_HTTP", "true".into()),
        ("AWS_ACCESS_KEY_ID", "dummy-key".into()),
        ("AWS_SECRET_ACCESS_KEY", "dummy-secret".into()),
    ]
}

#[cfg(feature = "azure")]
pub(crate) fn azure_settings() -> [(&'static str, String); 4] {
    [
        ("AZURE_STORAGE_ENDPOINT", server("AZURE")),
        ("AZURE_ALLOW_HTTP", "true".into()),
        ("AZURE_STORAGE_ACCOUNT_NAME", "dummy".into()),
        ("AZURE_STORAGE_ACCOUNT_KEY", "ZHVtbXkta2V5".into()),
    ]
}

/// Its URL.
#[cfg(feature = "postgres")]
pub(crate) async fn new_database() -> String {
    let name = format!("test_{}", uuid::Uuid::new_v4().simple());
    session(&format!("{}/postgres", server("POSTGRES")), &format!("CREATE DATABASE {name}")).await;
    format!("{}/{name}", server("POSTGRES"))
}

/// A connection that has run some SQL.
#[cfg(feature = "postgres")]
pub(crate) async fn session(database: &str, sql: &str) -> deadpool_postgres::tokio_postgres::Client {
    use deadpool_postgres::tokio_postgres::{NoTls, connect};
    let (client, connection) = connect(database, NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(sql).await.unwrap();
    client
}
