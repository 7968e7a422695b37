//! Three ponds in one program, with the whole command line. `docs/guides/pipeline.md` walks through it.
//!
//! `cargo run --example pipeline -- run reports`

mod reports;
mod sales;
mod shop;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    millpond::cli::main_with([shop::code(), sales::code(), reports::code("Revenue by category")]).await
}
