//! Ctrl-C and SIGTERM. A run survives being cut off anywhere, so all there is to do is to drop the work, and its files with it.

use std::io::Write;
use std::time::Duration;

use futures::FutureExt;

use super::print::Style;

/// How long work on other threads gets to notice.
const GRACE: Duration = Duration::from_secs(2);

/// Waits for a signal, and returns the exit status that a shell gives for it. `None` at once if no handler can be installed.
pub(super) async fn signalled() -> Option<u8> {
    let interrupted = tokio::signal::ctrl_c().map(|outcome| outcome.ok().map(|()| 130));
    #[cfg(unix)]
    {
        let mut terminated = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).ok()?;
        tokio::select! {
            status = interrupted => status,
            _ = terminated.recv() => Some(143),
        }
    }
    #[cfg(not(unix))]
    interrupted.await
}

/// Runs `work` until it ends or a signal comes. After a signal, the error is the exit status.
pub(super) async fn until_interrupted<T>(work: impl Future<Output = T>, style: Style) -> Result<T, u8> {
    let mut signal = Box::pin(signalled());
    // The first poll installs the handlers. Where that fails, a signal ends the process as it would any other.
    if (&mut signal).now_or_never().is_some() {
        return Ok(work.await);
    }
    // A task of its own, since the work may be stuck in a write to a full pipe.
    let mut watcher = tokio::spawn(async {
        let status = signal.await?;
        // Dependencies panic when the runtime shuts down under them.
        std::panic::set_hook(Box::new(|_| {}));
        std::thread::spawn(move || {
            std::thread::sleep(GRACE);
            std::process::exit(status.into())
        });
        Some(status)
    });
    let outcome = tokio::select! {
        outcome = work => Ok(outcome),
        Ok(Some(status)) = &mut watcher => Err(status),
    };
    watcher.abort();
    if outcome.is_err() && style == Style::Text {
        writeln!(std::io::stderr(), "interrupted; a run that was in progress is either committed in full or not at all").ok();
    }
    outcome
}
