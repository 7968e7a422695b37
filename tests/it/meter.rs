//! Counts what is asked of storage: the requests to an object store, and the syncs in a local folder.

use std::fmt::{self, Debug, Display};
use std::path::Path;
use std::sync::{Arc, Mutex, Once};

use async_trait::async_trait;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::BoxStream;
use millpond::object_store::memory::InMemory;
use millpond::object_store::{self as store, ObjectStore, Result, path::Path as Name};
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Requests {
    pub(crate) gets: u64,
    pub(crate) bytes_got: u64,
    pub(crate) puts: u64,
    pub(crate) bytes_put: u64,
    pub(crate) lists: u64,
}

/// What a store makes of a put that is to fail if the object exists.
#[derive(Clone, Copy, Default)]
pub(crate) enum Conditions {
    #[default]
    Honoured,
    Ignored,
    Refused,
}

#[derive(Default)]
pub(crate) struct Metered {
    store: InMemory,
    requests: Mutex<Requests>,
    conditions: Conditions,
    before_put: Mutex<Option<BoxFuture<'static, ()>>>,
    /// Each put whose name holds this times out.
    lost: Mutex<Option<&'static str>>,
    /// The longest chain of requests, each begun after the last had ended. It is counted only while it is `Some`.
    trips: Mutex<Option<u64>>,
}

impl Metered {
    pub(crate) fn new() -> Arc<Self> {
        Arc::default()
    }

    pub(crate) fn with(conditions: Conditions) -> Arc<Self> {
        Arc::new(Self { conditions, ..Self::default() })
    }

    pub(crate) fn before_next_put(&self, work: impl Future<Output = ()> + Send + 'static) {
        *self.before_put.lock().unwrap() = Some(Box::pin(work));
    }

    pub(crate) fn lose_puts_to(&self, part: &'static str) {
        *self.lost.lock().unwrap() = Some(part);
    }

    /// How many round trips some work waits for, when each is long enough for those that can overlap to do so.
    pub(crate) async fn round_trips(&self, work: impl Future) -> u64 {
        *self.trips.lock().unwrap() = Some(0);
        work.await;
        self.trips.lock().unwrap().take().unwrap()
    }

    async fn travel(&self) {
        let Some(before) = *self.trips.lock().unwrap() else { return };
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        self.trips.lock().unwrap().iter_mut().for_each(|trips| *trips = (before + 1).max(*trips));
    }

    /// Those since it was last asked.
    pub(crate) fn take(&self) -> Requests {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn count(&self, count: impl FnOnce(&mut Requests)) {
        count(&mut self.requests.lock().unwrap());
    }
}

impl Debug for Metered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Display for Metered {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a metered store")
    }
}

#[async_trait]
impl ObjectStore for Metered {
    async fn put_opts(&self, name: &Name, bytes: store::PutPayload, options: store::PutOptions) -> Result<store::PutResult> {
        self.count(|all| (all.puts, all.bytes_put) = (all.puts + 1, all.bytes_put + bytes.content_length() as u64));
        let work = self.before_put.lock().unwrap().take();
        OptionFuture::from(work).await;
        self.travel().await;
        if self.lost.lock().unwrap().is_some_and(|part| name.as_ref().contains(part)) {
            return Err(store::Error::Generic { store: "metered", source: "timed out".into() });
        }
        match (self.conditions, &options.mode) {
            (Conditions::Refused, store::PutMode::Create) => Err(store::Error::NotSupported { source: "no conditions".into() }),
            (Conditions::Ignored, _) => self.store.put_opts(name, bytes, store::PutOptions::default()).await,
            _ => self.store.put_opts(name, bytes, options).await,
        }
    }

    async fn put_multipart_opts(&self, _: &Name, _: store::PutMultipartOptions) -> Result<Box<dyn store::MultipartUpload>> {
        panic!("an upload in parts is not counted")
    }

    async fn get_opts(&self, name: &Name, options: store::GetOptions) -> Result<store::GetResult> {
        self.travel().await;
        let got = self.store.get_opts(name, options).await;
        let bytes = got.as_ref().map_or(0, |got| got.range.end - got.range.start);
        self.count(|all| (all.gets, all.bytes_got) = (all.gets + 1, all.bytes_got + bytes));
        got
    }

    /// Each range by itself, since a store that joins near ones would read all of a test's small files.
    async fn get_ranges(&self, name: &Name, ranges: &[std::ops::Range<u64>]) -> Result<Vec<bytes::Bytes>> {
        let bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        self.count(|all| (all.gets, all.bytes_got) = (all.gets + 1, all.bytes_got + bytes));
        self.travel().await;
        self.store.get_ranges(name, ranges).await
    }

    fn delete_stream(&self, names: BoxStream<'static, Result<Name>>) -> BoxStream<'static, Result<Name>> {
        self.store.delete_stream(names)
    }

    fn list(&self, prefix: Option<&Name>) -> BoxStream<'static, Result<store::ObjectMeta>> {
        self.count(|all| all.lists += 1);
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Name>) -> Result<store::ListResult> {
        self.count(|all| all.lists += 1);
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, _: &Name, _: &Name, _: store::CopyOptions) -> Result<()> {
        panic!("a copy is not counted")
    }
}

/// By every test, since they share a process.
static SYNCED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What has been synced under a folder since it was last asked, in order, as paths within it.
pub(crate) fn take_syncs(folder: &Path) -> Vec<String> {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| tracing::subscriber::set_global_default(Syncs).unwrap());
    let folder = format!("{}/", folder.canonicalize().unwrap().display());
    let mut synced = SYNCED.lock().unwrap();
    synced.extract_if(.., |path| path.starts_with(&folder)).map(|path| path[folder.len()..].to_owned()).collect()
}

struct Syncs;

impl Subscriber for Syncs {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.fields().field("synced").is_some()
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, path: &dyn Debug| SYNCED.lock().unwrap().push(format!("{path:?}")));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
