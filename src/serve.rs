//! `coroner serve`: three listeners around one collector.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use clap::Args;
use coroner_collector::{Collector, Settings};
use coroner_dashboard::Site;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::config::Config;

pub const DEFAULT_DATA: &str = "coroner-data";
/// In the data folder. It tells a command that finds the database locked whom to ask.
pub const URL_FILE: &str = "url";
/// Requests in flight get this long to finish after a signal.
const DRAIN: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    /// The folder that holds the database
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    addresses: Addresses,
    /// How long a session with no end event stays open after its last record
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    silence: Duration,
    /// A TOML file with attribute names and privacy settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
pub struct Addresses {
    /// Where to listen for OTLP over gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4317")]
    grpc: String,
    /// Where to listen for OTLP over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    http: String,
    /// Where to serve the dashboard and the API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4319")]
    ui: String,
}

pub struct Server {
    collector: Collector,
    /// For gRPC, HTTP and the dashboard.
    listeners: [TcpListener; 3],
}

pub fn run(options: Options) -> Result<()> {
    let settings =
        Config::load(options.config.as_deref())?.settings(options.data.clone(), Some(options.silence.into()));
    let server = Server::open(settings, &options.addresses)?;
    std::fs::write(options.data.join(URL_FILE), format!("http://{}", server.listeners[2].local_addr()?))?;
    server.run(false)
}

impl Server {
    pub fn open(settings: Settings, addresses: &Addresses) -> Result<Self> {
        let collector = Collector::open(settings)?;
        let bind = |flag, address: &str| {
            TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address}; choose another address with --{flag}"))
        };
        match (bind("grpc", &addresses.grpc), bind("http", &addresses.http), bind("ui", &addresses.ui)) {
            (Ok(grpc), Ok(http), Ok(ui)) => Ok(Self { collector, listeners: [grpc, http, ui] }),
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => {
                collector.close()?;
                Err(error)
            }
        }
    }

    pub fn http_address(&self) -> Result<SocketAddr> {
        Ok(self.listeners[1].local_addr()?)
    }

    /// Until SIGINT or SIGTERM.
    pub fn run(self, simulated: bool) -> Result<()> {
        let [grpc, http, ui] = self.listeners;
        let site = Site {
            grpc: format!("http://{}", grpc.local_addr()?),
            http: format!("http://{}", http.local_addr()?),
            simulated,
            ..Site::default()
        };
        let banner =
            format!("OTLP/gRPC  {}\nOTLP/HTTP  {}\nDashboard  http://{}\n", site.grpc, site.http, ui.local_addr()?);
        if !ui.local_addr()?.ip().is_loopback() {
            tracing::warn!("the dashboard has no login, and is listening beyond this machine");
        }
        let ingest = self.collector.ingest_routes();
        let services = [(grpc, ingest.clone()), (http, ingest), (ui, coroner_dashboard::routes(&self.collector, site))];
        let outcome = tokio::runtime::Runtime::new()?.block_on(listen(services, &banner));
        self.collector.close()?;
        outcome
    }
}

async fn listen(services: [(TcpListener, Router); 3], banner: &str) -> Result<()> {
    let signalled = signalled()?;
    let (stop, stopped) = watch::channel(());
    let mut servers = JoinSet::new();
    for (listener, routes) in services {
        listener.set_nonblocking(true)?;
        // Replies are small, and Nagle's algorithm would hold them back.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| _ = stream.set_nodelay(true));
        let mut stopped = stopped.clone();
        servers.spawn(
            axum::serve(listener, routes)
                .with_graceful_shutdown(async move { _ = stopped.changed().await })
                .into_future(),
        );
    }
    // A supervisor that closed stdout still wants the server.
    _ = std::io::stdout().write_all(banner.as_bytes());
    signalled.await;
    drop(stop);
    if tokio::time::timeout(DRAIN, servers.join_all()).await.is_err() {
        tracing::warn!("some requests were cut off by the shutdown");
    }
    Ok(())
}

#[cfg(unix)]
fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn signalled() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
