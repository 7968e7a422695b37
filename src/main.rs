//! The `millpond` command.

// Under clippy the commands are compiled here too, where nothing but the public API is in their reach.
#[cfg(clippy)]
pub mod cli;
use millpond::*;

/// `.cargo/config.toml` has its settings.
#[cfg(unix)]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::main().await
}
