//! `coroner serve`: three listeners around one collector.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use coroner_collector::{Collector, DEFAULT_SILENCE, Settings};
use coroner_dashboard::{Access, Site};
use coroner_reports::Notifier;
use tokio::sync::watch;

use crate::config::Config;
use crate::connections::{self, Connections};
use crate::credential;
use crate::listener::{DRAIN, Port};

pub const DEFAULT_DATA: &str = "coroner-data";
/// In the data folder. It tells a command that finds the database locked whom to ask.
pub const URL_FILE: &str = "url";
/// Connections that wait to be accepted. The system may allow fewer.
const BACKLOG: i32 = 8192;

#[derive(Args)]
pub struct Options {
    /// The folder that holds the database [default: coroner-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    addresses: Addresses,
    /// How long a session with no end event stays open after its last record [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    silence: Option<Duration>,
    /// Publish to this ClickHouse, and serve the pages from it. A folder that has data moves in
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// A TOML file. Flags win over it
    #[arg(long, value_name = "FILE", env = "CORONER_CONFIG")]
    config: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct Addresses {
    /// Where to listen for OTLP over gRPC [default: 127.0.0.1:4317]
    #[arg(long, value_name = "ADDR")]
    grpc: Option<String>,
    /// Where to listen for OTLP over HTTP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Where to serve the dashboard and the API [default: 127.0.0.1:4319]
    #[arg(long, value_name = "ADDR")]
    ui: Option<String>,
    /// Listen beyond this machine even with no ingest key or no dashboard token
    #[arg(long)]
    insecure: bool,
}

pub struct Server {
    config: Config,
    collector: Arc<Collector>,
    data: PathBuf,
    /// For ingest, and for the dashboard.
    capacities: [usize; 2],
    /// For gRPC, HTTP and the dashboard.
    listeners: [TcpListener; 3],
}

pub fn run(options: Options) -> Result<()> {
    let mut config = Config::load(options.config.as_deref())?;
    config.server.silence = options.silence.or(config.server.silence);
    config.clickhouse.url = options.clickhouse.or(config.clickhouse.url);
    let data = options
        .data
        .or(config.server.data.clone())
        .unwrap_or(DEFAULT_DATA.into());
    let server = Server::open(config, &data, &options.addresses)?;
    // Commands can do without it, and a server on a full disk must still start.
    _ = std::fs::write(data.join(URL_FILE), &server.urls()?[2]);
    server.run(false)
}

impl Addresses {
    /// Each with the name of its flag. It refuses one that would be open to strangers.
    pub fn resolve(&self, config: &Config) -> Result<[(&'static str, Vec<SocketAddr>); 3]> {
        let server = &config.server;
        let has_key = !config.keys()?.is_empty();
        let key = "an ingest key (CORONER_INGEST_KEY)";
        let token = "a dashboard token (CORONER_TOKEN)";
        let resolve = |name, flag: &Option<String>, file: &Option<String>, port: u16, is_guarded: bool, guard: &str| {
            let text = flag.clone().or(file.clone()).unwrap_or(format!("127.0.0.1:{port}"));
            let resolved = std::net::ToSocketAddrs::to_socket_addrs(&text)
                .with_context(|| format!("--{name} {text} is not an address and a port"))?;
            let resolved: Vec<_> = resolved.collect();
            let is_safe = is_guarded || resolved.iter().all(|address| address.ip().to_canonical().is_loopback());
            ensure!(
                is_safe || self.insecure || config.access.insecure,
                "--{name} {text} can be reached from other machines. Set {guard}, or pass --insecure to go without"
            );
            Ok((name, resolved))
        };
        let all = [
            resolve("grpc", &self.grpc, &server.grpc, 4317, has_key, key)?,
            resolve("http", &self.http, &server.http, 4318, has_key, key)?,
            resolve("ui", &self.ui, &server.ui, 4319, config.token()?.is_some(), token)?,
        ];
        for [(name, own), (other, theirs)] in [[0, 1], [0, 2], [1, 2]].map(|pair| pair.map(|index| &all[index])) {
            ensure!(
                own != theirs || own.iter().any(|at| at.port() == 0),
                "--{name} and --{other} need a port each"
            );
        }
        Ok(all)
    }
}

impl Server {
    pub fn open(mut config: Config, data: &Path, addresses: &Addresses) -> Result<Self> {
        config.access.insecure |= addresses.insecure;
        let capacities = connections::capacities(config.limits.connections);
        config.validate()?;
        let addresses = addresses.resolve(&config)?;
        let settings = Settings {
            silence: Some(config.server.silence.map_or(DEFAULT_SILENCE, Into::into)),
            limits: config.limits.clone(),
            keys: config.keys()?,
            retention: Some(config.retention.clone()),
            ..config.settings()?
        };
        let collector = crate::folder::open(data, settings, true)?;
        let listeners = addresses.map(|(flag, resolved)| {
            TcpListener::bind(&resolved[..])
                .with_context(|| format!("cannot listen on {}; choose another address with --{flag}", resolved[0]))
        });
        match listeners {
            [Ok(grpc), Ok(http), Ok(ui)] => Ok(Self {
                config,
                collector,
                data: std::path::absolute(data)?,
                capacities,
                listeners: [grpc, http, ui],
            }),
            [Err(error), ..] | [_, Err(error), _] | [.., Err(error)] => {
                collector.close()?;
                Err(error)
            }
        }
    }

    /// As this machine reaches them.
    pub fn urls(&self) -> Result<[String; 3]> {
        let scheme = if self.config.tls.is_some() { "https" } else { "http" };
        let url = |index: usize| -> Result<String> {
            let address = self.listeners[index].local_addr()?;
            Ok(if address.ip().is_unspecified() {
                format!("{scheme}://localhost:{}", address.port())
            } else {
                format!("{scheme}://{address}")
            })
        };
        Ok([url(0)?, url(1)?, url(2)?])
    }

    /// Until SIGINT or SIGTERM.
    pub fn run(self, simulated: bool) -> Result<()> {
        let [grpc, http, ui] = self.urls()?;
        let config = &self.config;
        let banner = format!("OTLP/gRPC  {grpc}\nOTLP/HTTP  {http}\nDashboard  {ui}\n");
        let own_name = config
            .server
            .dashboard_url
            .as_ref()
            .and_then(|url| Some(url.parse::<axum::http::Uri>().ok()?.host()?.to_owned()));
        let access = Access {
            token: config.token()?,
            read_token: config.read_token()?,
            hosts: config.access.hosts.iter().cloned().chain(own_name).collect(),
            is_public: config.access.insecure,
            credential: credential::renew(&self.data),
            folder: Some(self.data.clone()),
        };
        let [grpc, http] = [grpc, http].map(|url| config.server.ingest_url.clone().unwrap_or(url));
        let url = Some(config.server.dashboard_url.clone().unwrap_or(ui.clone()));
        let reporting = coroner_reports::Reporting {
            dashboard_url: url.clone(),
            ..config.reporting()
        };
        let site = Site {
            url,
            grpc,
            http,
            needs_key: !config.keys()?.is_empty(),
            simulated,
            access,
        };
        let tls = config.tls.as_ref().map(crate::tls::acceptor).transpose()?;
        let port = |routes, capacity| {
            Arc::new(Port {
                routes,
                tls: tls.clone(),
                patience: config.limits.patience,
                count_refusal: Box::new(self.collector.deferral_counter()),
                connections: Connections::new(config.limits.clone(), capacity),
            })
        };
        let ingest = port(self.collector.ingest_routes(), self.capacities[0]);
        let ports = [
            Arc::clone(&ingest),
            ingest,
            port(
                coroner_dashboard::routes(self.collector.clone(), site),
                self.capacities[1],
            ),
        ];
        let notifier = Notifier::start(self.collector.clone(), reporting);
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(listen(ports.into_iter().zip(self.listeners), &banner));
        runtime.shutdown_timeout(DRAIN);
        notifier.stop();
        self.collector.close()?;
        outcome
    }
}

async fn listen(ports: impl Iterator<Item = (Arc<Port>, TcpListener)>, banner: &str) -> Result<()> {
    let signalled = signalled()?;
    let stop = watch::Sender::new(());
    for (port, listener) in ports {
        listener.set_nonblocking(true)?;
        rustix::net::listen(&listener, BACKLOG)?;
        tokio::spawn(port.listen(tokio::net::TcpListener::from_std(listener)?, stop.subscribe()));
    }
    // A supervisor that closed stdout still wants the server.
    _ = std::io::stdout().write_all(banner.as_bytes());
    signalled.await;
    stop.send_replace(());
    if tokio::time::timeout(DRAIN, stop.closed()).await.is_err() {
        tracing::warn!("some requests were cut off by the shutdown");
    }
    Ok(())
}

#[cfg(unix)]
fn signalled() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Handled, a limit on file size is a failed write like a full disk. Otherwise it kills the process.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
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
