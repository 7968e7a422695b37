//! The two programs: Ballista's own servers, with Millpond's stages known to them.

use std::io::IsTerminal;
use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use ballista_core::error::Result;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use bytesize::ByteSize;
use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::codec::{MESSAGE_BYTES, codec};

const HEARTBEAT_SECONDS: u64 = 1;

/// Shares Millpond's recomputes among executors. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "millpond-scheduler", version)]
struct Scheduler {
    /// The address to listen on. Whoever can reach it can read all that the executors can.
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port to listen on.
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// The name by which executors reach it, if that is not its --bind address.
    #[arg(long)]
    host: Option<String>,
    /// After how many seconds a silent executor's tasks go to the others, and a job with no executor fails.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(2 * HEARTBEAT_SECONDS..))]
    executor_timeout: u64,
}

/// Runs parts of Millpond's recomputes. It reads each catchment at the path or URL that its caller opened. RUST_LOG sets what it logs.
#[derive(Parser)]
#[command(name = "millpond-executor", version)]
struct Executor {
    /// The scheduler's name or address.
    #[arg(long, default_value = "127.0.0.1")]
    scheduler_host: String,
    /// The scheduler's port.
    #[arg(long, default_value_t = 50050)]
    scheduler_port: u16,
    /// The address to listen on. Whoever can reach it can read all that this process can.
    #[arg(long, default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The port from which callers and other executors fetch rows.
    #[arg(long, default_value_t = 50051)]
    port: u16,
    /// The port on which the scheduler hands it tasks.
    #[arg(long, default_value_t = 50052)]
    task_port: u16,
    /// The name by which the others reach it, if that is not its --bind address.
    #[arg(long)]
    host: Option<String>,
    /// How many tasks it runs at once [default: its cores].
    #[arg(long)]
    tasks: Option<usize>,
    /// The memory that its tasks share, such as 16GiB [default: most of the machine's].
    #[arg(long)]
    memory_limit: Option<ByteSize>,
    /// The folder for the rows that pass between stages [default: a temporary one].
    #[arg(long)]
    work_dir: Option<String>,
}

/// The whole of `millpond-scheduler`.
pub async fn scheduler() -> ExitCode {
    let options = Scheduler::parse();
    let config = SchedulerConfig {
        bind_host: options.bind.to_string(),
        bind_port: options.port,
        external_host: options.host.unwrap_or_else(|| options.bind.to_string()),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: options.executor_timeout,
        no_executors_grace_period_seconds: options.executor_timeout,
        expire_dead_executor_interval_seconds: HEARTBEAT_SECONDS,
        // The caller fetches a job's rows only as fast as it writes them, which can take far longer than Ballista's five minutes.
        finished_job_data_clean_up_interval_seconds: 3600,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES,
        grpc_client_max_message_size: MESSAGE_BYTES,
        override_physical_codec: Some(codec()),
        ..SchedulerConfig::default()
    };
    let address = SocketAddr::new(options.bind, options.port);
    serve(async { start_server(BallistaCluster::new_from_config(&config).await?, address, Arc::new(config)).await }).await
}

/// The whole of `millpond-executor`.
pub async fn executor() -> ExitCode {
    let options = Executor::parse();
    let config = ExecutorProcessConfig {
        scheduler_host: options.scheduler_host,
        scheduler_port: options.scheduler_port,
        // The scheduler may be started later. With 0, Ballista would try it only once.
        scheduler_connect_timeout_seconds: 60,
        bind_host: options.bind.to_string(),
        port: options.port,
        grpc_port: options.task_port,
        external_host: Some(options.host.unwrap_or_else(|| options.bind.to_string())),
        vcores: options.tasks.unwrap_or(0),
        memory_pool_size: options.memory_limit.map(|size| size.as_u64()),
        work_dir: options.work_dir,
        executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
        grpc_max_decoding_message_size: MESSAGE_BYTES,
        grpc_max_encoding_message_size: MESSAGE_BYTES,
        override_physical_codec: Some(codec()),
        ..ExecutorProcessConfig::default()
    };
    serve(start_executor_process(Arc::new(config))).await
}

async fn serve(server: impl Future<Output = Result<()>>) -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    match server.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
