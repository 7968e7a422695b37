//! Ctrl-C. A run survives being cut off anywhere, so all there is to do is to drop the work, and its temporary files with it.

use std::io::Write;
use std::time::Duration;

use futures::FutureExt;

use super::print::Style;

/// What a shell reports of any program that Ctrl-C has ended.
pub(super) const INTERRUPTED: u8 = 130;
/// How long work on other threads gets to notice.
const GRACE: Duration = Duration::from_secs(2);

/// `None` if it was.
pub(super) async fn until_interrupted<T>(work: impl Future<Output = T>, style: Style) -> Option<T> {
    let mut signal = Box::pin(tokio::signal::ctrl_c());
    // The first poll installs the handler. Where that fails, Ctrl-C ends the process as it would any other.
    if (&mut signal).now_or_never().is_some() {
        return Some(work.await);
    }
    // A task of its own, since the work may be stuck in a write to a full pipe.
    let mut watcher = tokio::spawn(async {
        signal.await.ok();
        // Dependencies panic when the runtime shuts down under them.
        std::panic::set_hook(Box::new(|_| {}));
        std::thread::spawn(|| {
            std::thread::sleep(GRACE);
            std::process::exit(INTERRUPTED.into())
        });
    });
    let outcome = tokio::select! {
        outcome = work => Some(outcome),
        _ = &mut watcher => None,
    };
    watcher.abort();
    if outcome.is_none() && style == Style::Text {
        writeln!(std::io::stderr(), "interrupted; a run that was under way is published whole or not at all").ok();
    }
    outcome
}
