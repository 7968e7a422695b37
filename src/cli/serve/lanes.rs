//! Keeps long computations off the threads that answer the network.
//!
//! DataFusion's tasks can keep every thread of a runtime busy for seconds. Were that the connections' runtime, nobody could log in
//! or cancel a statement meanwhile. So connections have one runtime, queries start their tasks on a second, and writes and
//! refreshes on a third.

use std::future::poll_fn;
use std::pin::pin;

use tokio::runtime::{Builder, Handle};

use crate::Result;

/// SQL's parser wants 32 MiB, and on a smaller stack it maps and unmaps one of its own for each statement. Little of it is ever touched.
const STACK: usize = 40 << 20;

pub(super) struct Lane(Handle);

impl Lane {
    /// Its threads last as long as the process, since a catchment's background work goes on after the server has stopped.
    pub(super) fn new(name: &str, threads_per_core: usize) -> Result<Self> {
        let threads = threads_per_core * std::thread::available_parallelism()?.get();
        Ok(Self(
            Box::leak(Box::new(
                Builder::new_multi_thread()
                    .worker_threads(threads)
                    .thread_stack_size(STACK)
                    .enable_all()
                    .thread_name(name)
                    .build()?,
            ))
            .handle()
            .clone(),
        ))
    }

    /// `work` itself stays in the caller's task, which saves a small statement the trip to another thread.
    pub(super) async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let _entered = self.0.enter();
            work.as_mut().poll(context)
        })
        .await
    }
}
