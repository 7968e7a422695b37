//! A progress bar, once a command has taken a while and if standard error is a terminal.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::task::JoinSet;

use crate::storage::Progress;

const AFTER: Duration = Duration::from_millis(500);
const EVERY: Duration = Duration::from_millis(100);

/// Clears the bar however the work ends.
struct Shown(ProgressBar);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

pub(super) async fn showing_progress<T>(progress: &Arc<Progress>, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let (shown, mut drawing) = (Shown(ProgressBar::no_length()), JoinSet::new());
    drawing.spawn(draw(shown.0.clone(), progress.clone(), counts(progress)));
    work.await
}

fn counts(progress: &Progress) -> [u64; 3] {
    [&progress.bytes_read, &progress.bytes_to_read, &progress.rows_written].map(|count| count.get())
}

async fn draw(bar: ProgressBar, progress: Arc<Progress>, before: [u64; 3]) {
    tokio::time::sleep(AFTER).await;
    loop {
        let now = counts(&progress);
        let [read, to_read, written] = [0, 1, 2].map(|at| now[at] - before[at]);
        let template =
            if read < to_read { "{spinner} {elapsed} {bar:30} {percent}% read{msg}" } else { "{spinner} {elapsed}{msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
        bar.update(|state| {
            state.set_len(to_read);
            state.set_pos(read);
        });
        bar.set_message(if written > 0 { format!(", {} rows written", HumanCount(written)) } else { String::new() });
        tokio::time::sleep(EVERY).await;
    }
}
