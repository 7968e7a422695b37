//! A Ballista executor that knows Millpond's stages.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    millpond_ballista::executor().await
}
