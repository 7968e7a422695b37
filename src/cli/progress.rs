//! A progress bar, once a command has taken a while and if standard error is a terminal.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::task::JoinSet;

use crate::{Catchment, Progress};

const AFTER: Duration = Duration::from_millis(500);
const EVERY: Duration = Duration::from_millis(100);

/// Clears the bar however the work ends.
struct BarGuard(ProgressBar);

impl Drop for BarGuard {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

pub(super) async fn showing_progress<T>(catchment: &Catchment, work: impl Future<Output = T>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    let (shown, mut drawing) = (BarGuard(ProgressBar::no_length()), JoinSet::new());
    drawing.spawn(draw(shown.0.clone(), catchment.clone(), catchment.progress()));
    work.await
}

async fn draw(bar: ProgressBar, catchment: Catchment, before: Progress) {
    tokio::time::sleep(AFTER).await;
    loop {
        let now = catchment.progress();
        let (read, to_read) = (now.bytes_read - before.bytes_read, now.bytes_to_read - before.bytes_to_read);
        let written = now.rows_written - before.rows_written;
        let template =
            if read < to_read { "{spinner} {elapsed} {bar:30} {percent}% read{msg}" } else { "{spinner} {elapsed}{msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
        bar.update(|state| {
            state.set_len(to_read);
            state.set_pos(read);
        });
        bar.set_message(message(&catchment.refreshing(), written));
        tokio::time::sleep(EVERY).await;
    }
}

fn message(refreshing: &[String], written: u64) -> String {
    let views = match refreshing {
        [] => String::new(),
        [view] => format!(", refreshing {view}"),
        [view, others @ ..] => format!(", refreshing {view} and {} more", others.len()),
    };
    if written > 0 { format!("{views}, {} rows written", HumanCount(written)) } else { views }
}
