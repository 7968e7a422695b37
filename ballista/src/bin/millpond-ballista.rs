//! The `millpond` command, with `--cluster`.

use millpond_ballista::Ballista;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let connect = |address: &str, parts: Option<usize>| parts.into_iter().fold(Ballista::new(address), Ballista::parts);
    millpond::cli::main_with_cluster([], connect).await
}
