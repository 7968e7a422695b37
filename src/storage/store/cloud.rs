//! Clients for S3, Azure and Google Cloud Storage, which give up on a request that stalls, and send it again.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use tokio::time::timeout;
use url::Url;

use super::address::Cloud;
use crate::error::{Error, ErrorKind, Result};

/// A request has stalled if no part of its answer comes for this long.
const STALL: Duration = Duration::from_secs(20);
/// The wait for an answer grows by a second for each this many bytes that the request has to send first.
const SLOWEST_UPLOAD: usize = 256 << 10;
/// The limit on a whole request. The client's own 30 seconds are too few, since a data file is sent in one.
const LONGEST_REQUEST: &str = "5m";
/// For how long a request is sent again. It has to outlast the limit above.
const RETRIES: Duration = Duration::from_secs(12 * 60);

/// The store of a URL's bucket or container, with the settings that the environment has.
pub(super) fn bucket(cloud: Cloud, url: &Url) -> Result<Arc<dyn ObjectStore>> {
    macro_rules! open {
        ($builder:ty, $key:ty, $timeout:literal) => {{
            let mut store =
                <$builder>::from_env().with_url(url.as_str()).with_http_connector(Impatient(ReqwestConnector::default()));
            if std::env::var_os($timeout).is_none() {
                store = store.with_config(<$key>::Client(ClientConfigKey::Timeout), LONGEST_REQUEST);
            }
            let store = store.with_retry(RetryConfig { retry_timeout: RETRIES, ..RetryConfig::default() }).build();
            Ok(Arc::new(store.map_err(|error| Error::caused(ErrorKind::Plan, error))?))
        }};
    }
    match cloud {
        #[cfg(feature = "s3")]
        Cloud::S3 => open!(object_store::aws::AmazonS3Builder, object_store::aws::AmazonS3ConfigKey, "AWS_TIMEOUT"),
        #[cfg(feature = "azure")]
        Cloud::Azure => open!(object_store::azure::MicrosoftAzureBuilder, object_store::azure::AzureConfigKey, "AZURE_TIMEOUT"),
        #[cfg(feature = "gcs")]
        Cloud::Gcs => open!(object_store::gcp::GoogleCloudStorageBuilder, object_store::gcp::GoogleConfigKey, "GOOGLE_TIMEOUT"),
        #[cfg(not(all(feature = "s3", feature = "azure", feature = "gcs")))]
        _ => Err(cloud.lacking()),
    }
}

/// Adds a limit on silence, which the client lacks. The client does the retrying.
#[derive(Debug)]
struct Impatient<T>(T);

impl HttpConnector for Impatient<ReqwestConnector> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Impatient(self.0.connect(options)?)))
    }
}

#[async_trait]
impl HttpService for Impatient<HttpClient> {
    /// It reads the whole answer, as every caller would, so that a stall in the middle of one is retried too.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The client retries this kind of error even for a conditional put, which may have arrived. That is safe, since a commit
        // recognises its own record.
        let stalled = |late| HttpError::new(HttpErrorKind::Request, late);
        let patience = STALL + Duration::from_secs((request.body().content_length() / SLOWEST_UPLOAD) as u64);
        let (head, body) = timeout(patience, self.0.execute(request)).await.map_err(stalled)??.into_parts();
        let (mut body, mut parts) = (body.bytes_stream(), Vec::new());
        while let Some(part) = timeout(STALL, body.try_next()).await.map_err(stalled)?? {
            parts.push(part);
        }
        Ok(HttpResponse::from_parts(head, parts.concat().into()))
    }
}
