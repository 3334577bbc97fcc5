//! The official client, and the ways to run SQL through it. All of them block.

use std::error::Error;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use clickhouse::Client;
use coroner_model::row::{Cell, Kind, Row};
use coroner_model::{Result, StoreError};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::runtime::Runtime;
use tokio::sync::watch;

use crate::formats::{self, Block, sql_type};

/// For each part of a reply.
const PATIENCE: Duration = Duration::from_secs(120);
/// A deletion or an export may take this long before it answers.
pub const LONG_WORK: Duration = Duration::from_secs(6 * 3600);
/// For a small query, which shows whether ClickHouse is there.
const BRIEF: Duration = Duration::from_secs(10);
const CONNECTING: Duration = Duration::from_secs(5);
/// ClickHouse closes an idle connection after as little as 3 s.
const IDLE_CONNECTION: Duration = Duration::from_secs(2);
const LONGEST_ERROR: usize = 300;

/// The results depend on these, so a server's profile must not change them.
const QUERY_SETTINGS: [(&str, &str); 16] = [
    // A row is there once its insert has been answered, even if an equal one was sent and deleted before.
    ("async_insert", "0"),
    ("insert_deduplicate", "0"),
    ("input_format_null_as_default", "1"),
    ("input_format_native_allow_types_conversion", "1"),
    ("join_use_nulls", "0"),
    ("transform_null_in", "0"),
    ("use_variant_as_common_type", "0"),
    ("prefer_column_name_to_alias", "1"),
    ("do_not_merge_across_partitions_select_final", "1"),
    // Lists of ids are written out.
    ("max_query_size", "268435456"),
    ("max_ast_elements", "10000000"),
    ("max_expanded_ast_elements", "10000000"),
    // A deletion reads other tables, so every replica must finish it before those change.
    ("mutations_sync", "2"),
    ("lightweight_deletes_sync", "2"),
    ("allow_nondeterministic_mutations", "1"),
    ("format_csv_null_representation", ""),
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("clickhouse").enable_all();
    builder.build().expect("a thread can be started")
});

#[derive(Default)]
pub struct Settings {
    pub url: String,
    pub database: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// The certificates to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// The tables are replicated across it.
    pub cluster: Option<String>,
}

#[derive(Clone)]
pub struct ClickHouse {
    client: Client,
    url: String,
    patience: Duration,
    has_hung_up: Arc<watch::Sender<bool>>,
    pub(crate) database: String,
    pub(crate) cluster: Option<String>,
}

fn failed(error: &dyn Error, url: &str) -> StoreError {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last();
    let text = cause.unwrap_or(error).to_string();
    let first_line = text.lines().next().unwrap_or_default();
    let words = first_line.trim_start_matches("bad response: ").trim_end_matches('.');
    let words: String = words.chars().take(LONGEST_ERROR).collect();
    StoreError::History(format!("{words} (at {url})"))
}

fn connector(
    ca: Option<&PathBuf>,
    is_secure: bool,
) -> Result<hyper_rustls::HttpsConnector<HttpConnector>, Box<dyn Error>> {
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, and is what the other clients are built on"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = HttpsConnectorBuilder::new();
    let builder = if is_secure && ca.is_none() {
        builder.with_provider_and_platform_verifier(provider)?
    } else {
        let mut roots = rustls::RootCertStore::empty();
        for certificate in ca.map(CertificateDer::pem_file_iter).transpose()?.into_iter().flatten() {
            roots.add(certificate?)?;
        }
        let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots);
        builder.with_tls_config(config.with_no_client_auth())
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_connect_timeout(Some(CONNECTING));
    Ok(builder.https_or_http().enable_http1().wrap_connector(tcp))
}

impl ClickHouse {
    /// It checks the settings, and does not connect.
    pub fn new(settings: Settings) -> Result<Self, String> {
        let address = settings.url.parse::<http::Uri>().ok();
        let address = address
            .filter(|address| matches!(address.scheme_str(), Some("http" | "https")))
            .ok_or("the URL must be that of ClickHouse's HTTP interface, such as http://localhost:8123")?;
        if address.query().is_some() || address.authority().is_some_and(|part| part.as_str().contains('@')) {
            return Err("the URL may hold no credentials or parameters. Set user, password and database".into());
        }
        let is_plain =
            |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if !settings.cluster.iter().chain([&settings.database]).all(is_plain) {
            return Err("the names of the database and the cluster may hold only letters, digits, _ and -".into());
        }
        let connector = connector(settings.ca.as_ref(), address.scheme_str() == Some("https"))
            .map_err(|cause| format!("the certificates to trust cannot be read: {cause}"))?;
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_CONNECTION)
            .build(connector);
        let mut client = Client::with_http_client(pool)
            .with_url(&settings.url)
            .with_database(&settings.database);
        client = settings.user.into_iter().fold(client, Client::with_user);
        client = settings.password.into_iter().fold(client, Client::with_password);
        for (name, value) in QUERY_SETTINGS {
            client.set_setting(name, value);
        }
        Ok(Self {
            client,
            url: settings.url,
            patience: PATIENCE,
            has_hung_up: Arc::default(),
            database: settings.database,
            cluster: settings.cluster,
        })
    }

    pub(crate) fn waiting(&self, patience: Duration) -> Self {
        Self {
            patience,
            ..self.clone()
        }
    }

    pub(crate) fn briefly(&self) -> Self {
        self.waiting(BRIEF)
    }

    /// For when the database may not exist.
    pub(crate) fn outside_the_database(&self) -> Self {
        Self {
            client: self.client.clone().with_database("system"),
            ..self.clone()
        }
    }

    pub(crate) fn stop_waiting(&self) {
        self.has_hung_up.send_replace(true);
    }

    /// `work` is made inside the runtime, since the client starts tasks of its own.
    fn wait<T>(&self, work: impl AsyncFnOnce() -> clickhouse::error::Result<T>) -> Result<T> {
        let mut has_hung_up = self.has_hung_up.subscribe();
        RUNTIME.block_on(async {
            tokio::select! {
                biased;
                _ = has_hung_up.wait_for(|has| *has) => Err(StoreError::Unavailable),
                outcome = work() => outcome.map_err(|error| failed(&error, &self.url)),
                () = tokio::time::sleep(self.patience) => {
                    Err(StoreError::History(format!("it has not answered in {} s", self.patience.as_secs())))
                }
            }
        })
    }

    /// Tells a server that hangs from a slow query. Only reads give up on it, since a write might still land later.
    async fn hang(&self) -> clickhouse::error::Error {
        loop {
            tokio::time::sleep(BRIEF / 2).await;
            let probe = self.client.query_raw("SELECT 1").execute();
            let began = Instant::now();
            let is_answered = matches!(tokio::time::timeout(BRIEF, probe).await, Ok(Ok(())));
            if !is_answered && began.elapsed() >= CONNECTING {
                return clickhouse::error::Error::Custom("it has stopped answering".into());
            }
        }
    }

    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        self.wait(async || self.client.query_raw(sql).execute().await)
    }

    pub(crate) fn insert(&self, table: &str, block: Block) -> Result<()> {
        if block.is_empty() {
            return Ok(());
        }
        let sql = format!("INSERT INTO {table} ({}) FORMAT Native", block.names());
        self.wait(async || {
            let mut insert = self.client.insert_formatted_with(sql);
            insert.send(block.encode().into()).await?;
            insert.end().await
        })
    }

    pub(crate) fn each_part(&self, sql: &str, format: &str, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut reply = self.wait(async || self.client.query_raw(sql).fetch_bytes(format))?;
        let mut next = async || {
            tokio::select! {
                part = reply.next() => part,
                error = self.hang() => Err(error),
            }
        };
        while let Some(part) = self.wait(&mut next)? {
            visit(&part)?;
        }
        Ok(())
    }

    /// Each column is an expression. `source` is all that follows FROM.
    pub(crate) fn each_row(
        &self,
        columns: &[(&str, Kind)],
        source: &str,
        mut visit: impl FnMut(&[Cell]),
    ) -> Result<()> {
        let typed = |(sql, kind): &(&str, Kind)| format!("CAST({sql}, '{}')", sql_type(*kind));
        let sql = format!(
            "SELECT {} FROM {source}",
            Vec::from_iter(columns.iter().map(typed)).join(", ")
        );
        let kinds = Vec::from_iter(columns.iter().map(|(_, kind)| *kind));
        let mut unread = Vec::new();
        self.each_part(&sql, "RowBinary", |part| {
            unread.extend(part);
            unread.drain(..formats::each_row(&unread, &kinds, &mut visit));
            Ok(())
        })?;
        if unread.is_empty() {
            Ok(())
        } else {
            Err(StoreError::History("its reply was cut short".into()))
        }
    }

    pub(crate) fn rows<T>(
        &self,
        columns: &[(&str, Kind)],
        source: &str,
        read: impl Fn(&[Cell]) -> T,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each_row(columns, source, |row| rows.push(read(row)))?;
        Ok(rows)
    }

    /// Of a query with one row.
    pub(crate) fn numbers(&self, expressions: &[&str], source: &str) -> Result<Vec<u64>> {
        let columns = Vec::from_iter(expressions.iter().map(|sql| (*sql, Kind::Unsigned)));
        let read = |row: &[Cell]| row.iter().map(|cell| cell.as_unsigned().unwrap_or_default()).collect();
        let row = self.rows(&columns, source, read)?.pop();
        Ok(row.unwrap_or_else(|| vec![0; columns.len()]))
    }

    /// A field is the column of its name, unless `computed` gives it an expression.
    pub(crate) fn select<T: Row>(&self, computed: &[(&str, &str)], source: &str) -> Result<Vec<T>> {
        let column = |&(name, kind): &(&'static str, Kind)| {
            let given = computed.iter().find(|(field, _)| *field == name);
            (given.map_or(name, |(_, sql)| sql), kind)
        };
        self.rows(&Vec::from_iter(T::COLUMNS.iter().map(column)), source, T::read)
    }
}
