//! How a command gets at the data: from the running server or, when none holds the folder, from one of its own.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use coroner_collector::Collector;
use coroner_dashboard::{Access, Site};
use coroner_duckdb::DATABASE_FILE;
use coroner_model::StoreError;
use serde_json::Value;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use crate::config::Config;
use crate::credential;
use crate::serve::{DEFAULT_DATA, URL_FILE};

const DEFAULT_URL: &str = "http://127.0.0.1:4319";

#[derive(Args, Clone)]
#[command(next_help_heading = "Where the data is")]
pub struct Source {
    /// The running server's dashboard [default: http://127.0.0.1:4319]
    #[arg(long, env = "CORONER_URL")]
    url: Option<String>,
    /// A data folder to open, if no server holds it
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's TOML file
    #[arg(long, value_name = "FILE", env = "CORONER_CONFIG")]
    pub config: Option<PathBuf>,
}

pub struct Client {
    pub url: String,
    token: Option<String>,
    agent: ureq::Agent,
    own: Option<OwnServer>,
}

struct OwnServer {
    folder: PathBuf,
    runtime: tokio::runtime::Runtime,
    collector: Arc<Collector>,
    /// What it serves in place of a folder from an earlier release.
    copy: Option<tempfile::TempDir>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Change,
    /// Only an import may make a new database.
    Import,
}

pub type Query<'a> = &'a [(&'a str, String)];

impl Source {
    pub fn connect(&self, intent: Intent) -> Result<Client> {
        let config = Config::load(self.config.as_deref())?;
        let token = config.token()?.or(config.read_token()?);
        let remote = |url: &str| Client::new(self.url.as_deref().unwrap_or(url), token.clone(), None);
        let exists = |folder: &Path| folder.join(DATABASE_FILE).exists();
        let folder = match self
            .data
            .as_ref()
            .or(config.server.data.as_ref().filter(|_| self.url.is_none()))
        {
            Some(folder) if intent != Intent::Import && !exists(folder) => {
                bail!("{} holds no database", folder.display())
            }
            Some(folder) => folder.as_path(),
            None if self.url.is_some() || remote(DEFAULT_URL).answers() => return Ok(remote(DEFAULT_URL)),
            None if exists(Path::new(DEFAULT_DATA)) => Path::new(DEFAULT_DATA),
            None => bail!("no server answers at {DEFAULT_URL}. Start `coroner serve`, or give --url or --data"),
        };
        match crate::folder::open(folder, config.settings()?, false) {
            Ok(collector) => serve_alone(folder, collector, None),
            Err(StoreError::Older(_)) if intent == Intent::Read => {
                let copy = tempfile::tempdir()?;
                coroner_duckdb::private_folder(copy.path())?;
                coroner_duckdb::copy_folder(folder, copy.path())
                    .context("a folder from an earlier release is read from a copy, which could not be made")?;
                let collector = crate::folder::open(copy.path(), config.settings()?, true)?;
                serve_alone(folder, collector, Some(copy))
            }
            Err(locked @ StoreError::Locked(_)) => {
                // Not --url, which may be another folder's server.
                let holder = std::fs::read_to_string(folder.join(URL_FILE)).unwrap_or_default();
                let client = Client::new(holder.trim(), credential::read(folder).or(token), None);
                if client.answers() {
                    Ok(client)
                } else {
                    Err(locked.into())
                }
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The same routes as a running server has, so that a command gives the same answer either way.
fn serve_alone(folder: &Path, collector: Arc<Collector>, copy: Option<tempfile::TempDir>) -> Result<Client> {
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let token = Some(credential::new());
    let site = Site {
        access: Access {
            token: token.clone(),
            ..Access::default()
        },
        ..Site::default()
    };
    runtime.spawn(axum::serve(listener, coroner_dashboard::routes(collector.clone(), site)).into_future());
    let client = Client::new(
        &format!("http://{address}"),
        token,
        Some(OwnServer {
            folder: folder.into(),
            runtime,
            collector,
            copy,
        }),
    );
    client.wait_for_verdicts()?;
    Ok(client)
}

impl Client {
    fn new(url: &str, token: Option<String>, own: Option<OwnServer>) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .tls_config(tls);
        let agent = config.timeout_connect(Some(Duration::from_secs(10))).build().into();
        let url = if url.contains("://") {
            url.to_owned()
        } else {
            format!("http://{url}")
        };
        Self {
            url: url.trim_end_matches('/').to_owned(),
            token,
            agent,
            own,
        }
    }

    fn answers(&self) -> bool {
        self.agent.get(format!("{}/healthz", self.url)).call().is_ok()
    }

    /// The folder that this command opened itself.
    pub fn own_folder(&self) -> Option<&Path> {
        self.own.as_ref().map(|own| own.folder.as_path())
    }

    /// A folder from an earlier release, which this command has left as it was.
    pub fn older_folder(&self) -> Option<&Path> {
        self.own_folder()
            .filter(|_| self.own.as_ref().is_some_and(|own| own.copy.is_some()))
    }

    /// A server on this machine that has no token says where its folder is. The folder must name that server in
    /// turn, or any local port could collect another server's credential.
    pub fn with_credential(mut self) -> Self {
        let find = || {
            let address = self.url.parse::<ureq::http::Uri>().ok()?;
            let host = address.host()?.trim_matches(['[', ']']);
            let is_local = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
            let request = is_local.then(|| self.agent.post(format!("{}/api/v1/delete", self.url)))?;
            let refusal = json(request.send_empty().ok()?.into_body().into_reader()).ok()?;
            let folder = Path::new(refusal["data"].as_str()?);
            let holder = std::fs::read_to_string(folder.join(URL_FILE))
                .ok()?
                .parse::<ureq::http::Uri>()
                .ok()?;
            let is_holder = holder.port() == address.port()
                && [holder.host(), address.host()]
                    .iter()
                    .all(|host| *host == address.host() || matches!(*host, Some("localhost" | "127.0.0.1")));
            credential::read(folder).filter(|_| is_holder)
        };
        self.token = self.token.clone().or_else(find);
        self
    }

    fn prepare<B>(&self, request: ureq::RequestBuilder<B>, query: Query) -> ureq::RequestBuilder<B> {
        let request = request.query_pairs(
            query
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(name, value)| (*name, value)),
        );
        self.token.iter().fold(request, |request, token| {
            request.header("authorization", format!("Bearer {token}"))
        })
    }

    pub fn open(&self, route: &str, query: Query) -> Result<impl Read + use<>> {
        self.body(
            self.prepare(self.agent.get(format!("{}/api/v1/{route}", self.url)), query)
                .call(),
        )
    }

    pub fn get(&self, route: &str, query: Query) -> Result<Value> {
        json(self.open(route, query)?)
    }

    pub fn send(&self, route: &str, query: Query, body: &mut dyn Read) -> Result<impl Read + use<>> {
        let request = self.prepare(self.agent.post(format!("{}/api/v1/{route}", self.url)), query);
        self.body(request.send(ureq::SendBody::from_reader(body)))
    }

    pub fn post(&self, route: &str, query: Query, mut body: impl Read) -> Result<Value> {
        json(self.send(route, query, &mut body)?)
    }

    fn body(&self, response: Result<Response<ureq::Body>, ureq::Error>) -> Result<impl Read + use<>> {
        let response = response.with_context(|| format!("the server at {} did not answer", self.url))?;
        let status = response.status();
        let body = response.into_body().into_reader();
        if status.is_success() {
            return Ok(std::io::BufReader::new(body));
        }
        let message = json(body)
            .ok()
            .and_then(|reply| reply["error"].as_str().map(str::to_owned));
        bail!(message.unwrap_or_else(|| format!("{} answered {status}. Is it the dashboard's port?", self.url)))
    }

    /// For what has been stored so far. A busy server always has something newer pending.
    pub fn wait_for_verdicts(&self) -> Result<()> {
        let began = coroner_model::Timestamp(coroner_model::Clock::system_time()).to_string();
        loop {
            let status = self.get("status", &[])?;
            if status["pending"] == 0 || status["last_export_at"].as_str() > Some(&began) {
                return Ok(());
            }
            let cannot_publish = status["clickhouse_errors"][0]
                .as_str()
                .filter(|_| status["lag_s"].as_f64() > Some(30.0));
            if let Some(cause) = status["fault"].as_str().or(cannot_publish) {
                bail!("the verdicts are not up to date. {cause}");
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

fn json(body: impl Read) -> Result<Value> {
    serde_json::from_reader(body).context("the reply is not coroner's. Is --url the dashboard's port?")
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(OwnServer {
            runtime,
            collector,
            copy: _copy,
            ..
        }) = self.own.take()
        {
            drop(runtime);
            if let Err(error) = collector.close() {
                eprintln!("coroner: {error}");
            }
        }
    }
}
