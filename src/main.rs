//! The `millpond` command.

// Under clippy the commands are compiled here too, where nothing but the public API is in their reach.
#[cfg(clippy)]
pub mod cli;
use millpond::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::main().await
}
