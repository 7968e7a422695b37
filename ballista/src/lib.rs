//! Runs [Millpond](millpond)'s large recomputes on a [Ballista](https://datafusion.apache.org/ballista/) cluster, which the
//! programs `millpond-scheduler` and `millpond-executor` make up.
//!
//! ```
//! # #[tokio::main] async fn main() -> millpond::Result<()> {
//! # let lake = tempfile::tempdir()?;
//! let cluster = millpond_ballista::Ballista::new("localhost:50050").parts(16);
//! let catchment = millpond::Catchment::builder().offload(cluster, 10 << 30).open(&lake).await?;
//! # Ok(()) }
//! ```

mod client;
mod codec;
mod job;
mod servers;

pub use client::Ballista;
#[doc(hidden)]
pub use servers::{executor, scheduler};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
mod manual {}
