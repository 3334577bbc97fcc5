//! A database of its own in ClickHouse: in chDB, or on the server at `TEST_CLICKHOUSE_URL`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{Coroner, PYTHON, Reply, agent};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/clickhouse_server.py");

pub const PASSWORD: &str = "clickhouse-secret";

pub struct ClickHouse {
    pub url: String,
    pub database: String,
    pub folder: TempDir,
    is_guarded: bool,
    chdb: Option<Child>,
}

impl ClickHouse {
    fn at(url: String, is_guarded: bool) -> Self {
        Self {
            url,
            database: format!("coroner_test_{:x}", getrandom::u64().unwrap()),
            folder: TempDir::new().unwrap(),
            is_guarded,
            chdb: None,
        }
    }

    pub fn any() -> Self {
        std::env::var("TEST_CLICKHOUSE_URL").map_or_else(|_| Self::own(), |url| Self::at(url, false))
    }

    /// One that can be killed, and whose files can be searched.
    pub fn own() -> Self {
        let mut own = Self::at(":0".into(), false);
        own.start();
        own
    }

    /// With TLS and a password.
    pub fn guarded(make_certificate: fn(&std::path::Path)) -> Self {
        let mut own = Self::at(":0".into(), true);
        make_certificate(own.folder.path());
        own.start();
        own
    }

    /// On the port that it had.
    pub fn start(&mut self) {
        let mut command = Command::new(PYTHON);
        let port = self.url.rsplit(':').next().unwrap();
        command.arg(SERVER).arg(self.folder.path().join("data")).arg(port);
        if self.is_guarded {
            command.args(["certificate.pem", "key.pem"].map(|name| self.folder.path().join(name)));
            command.env("PASSWORD", PASSWORD);
        }
        let mut chdb = command.stdout(Stdio::piped()).spawn().unwrap();
        let printed = BufReader::new(chdb.stdout.take().unwrap()).lines().next();
        self.chdb = Some(chdb);
        self.url = printed.expect("chDB starts").unwrap();
    }

    pub fn kill(&mut self) {
        let mut chdb = self.chdb.take().unwrap();
        chdb.kill().unwrap();
        chdb.wait().unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.chdb.as_ref().unwrap().id()
    }

    pub fn run(&self, sql: &str) -> String {
        let reply = Reply::of(agent().post(&self.url).query("database", &self.database).send(sql));
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }

    pub fn create_database(&self) {
        let sql = format!("CREATE DATABASE {}", self.database);
        assert_eq!(Reply::of(agent().post(&self.url).send(sql)).status, 200);
    }

    pub fn insert(&self, table: &str, native: &[u8]) {
        let request = agent().post(&self.url).query("database", &self.database);
        let reply = Reply::of(
            request
                .query("query", format!("INSERT INTO {table} FORMAT Native"))
                .send(native),
        );
        assert_eq!(reply.status, 200, "{}", reply.text());
    }

    pub fn rows(&self, sql: &str) -> Value {
        let sql = format!("{sql} SETTINGS output_format_json_quote_64bit_integers = 0 FORMAT JSONCompact");
        serde_json::from_str::<Value>(&self.run(&sql)).unwrap()["data"].take()
    }

    pub fn settings(&self) -> [(&str, &str); 3] {
        [
            ("CORONER_CLICKHOUSE__URL", &self.url),
            ("CORONER_CLICKHOUSE__DATABASE", &self.database),
            ("CORONER_CLICKHOUSE__LEASE", "8s"),
        ]
    }

    pub fn collector(&self, variables: &[(&str, &str)]) -> Coroner {
        self.collector_in(Arc::new(TempDir::new().unwrap()), variables)
    }

    pub fn collector_in(&self, folder: Arc<TempDir>, variables: &[(&str, &str)]) -> Coroner {
        Coroner::start_in_with_env(folder, &[&self.settings()[..], variables].concat())
    }
}

impl Drop for ClickHouse {
    fn drop(&mut self) {
        if self.chdb.is_some() {
            self.kill();
        } else if std::env::var("TEST_CLICKHOUSE_URL").as_ref() == Ok(&self.url) {
            _ = agent()
                .post(&self.url)
                .send(format!("DROP DATABASE IF EXISTS {}", self.database));
        }
    }
}
