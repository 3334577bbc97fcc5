//! The TOML file, and the environment variables that override it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use coroner_collector::{AttributeNames, IngestKey, Limits, Privacy, Retention, Settings, Witnesses};
use coroner_reports::{Alert, Destination, Reporting, Schedule};
use coroner_reports::{MaybeSecret, Secret};
use serde::Deserialize;

use crate::tls::Tls;
use toml::{Table, Value};

const SHORTEST_TOKEN: usize = 16;
/// Below this, DuckDB's own blocks leave no room for data.
const SMALLEST_CAP: u64 = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub access: Access,
    pub tls: Option<Tls>,
    pub clickhouse: crate::clickhouse::Options,
    pub limits: Limits,
    pub retention: Retention,
    witnesses: Witnesses,
    attributes: AttributeNames,
    privacy: Privacy,
    schedules: Vec<Schedule>,
    alerts: Vec<Alert>,
    destinations: BTreeMap<String, Destination>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub data: Option<PathBuf>,
    pub grpc: Option<String>,
    pub http: Option<String>,
    pub ui: Option<String>,
    #[serde(with = "humantime_serde")]
    pub silence: Option<Duration>,
    /// How the outside reaches it, for links and for the settings to paste.
    pub dashboard_url: Option<String>,
    pub ingest_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    token: Option<Secret>,
    read_token: Option<Secret>,
    keys: Vec<Key>,
    pub hosts: Vec<String>,
    pub insecure: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Key {
    key: MaybeSecret,
    service: Option<String>,
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let read =
            |path: &Path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let text = path.map(read).transpose()?.unwrap_or_default();
        // The line is named and not quoted, since someone may have put a secret on it.
        let invalid = |error: toml::de::Error| {
            let line = error
                .span()
                .map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            anyhow!(
                "{} is not a valid configuration, at line {line}: {}",
                path.unwrap_or(Path::new("")).display(),
                error.message()
            )
        };
        toml::from_str::<Self>(&text).map_err(invalid)?;
        let mut table: Table = toml::from_str(&text).map_err(invalid)?;
        let overrides = override_from_environment(&mut table)?;
        let mut config: Self = table
            .try_into()
            .map_err(|error| anyhow!("{} is not a valid setting: {}", overrides.join(" or "), error.message()))?;
        config.access.token = if_set("CORONER_TOKEN").or(config.access.token);
        config.access.read_token = if_set("CORONER_READ_TOKEN").or(config.access.read_token);
        config.access.keys.extend(if_set("CORONER_INGEST_KEY").map(|key| Key {
            key: MaybeSecret::Secret(key),
            service: None,
        }));
        Ok(config)
    }

    /// All that can be found wrong without listening or sending. Commands that only ask the server skip it.
    pub fn validate(&self) -> Result<()> {
        let token = self.token()?;
        let read_token = self.read_token()?;
        ensure!(
            read_token.is_none() || (token.is_some() && token != read_token),
            "a read token needs a different token beside it, for those who may write"
        );
        let tokens = || token.iter().chain(&read_token);
        let keys = self.keys()?;
        ensure!(
            tokens().all(|token| token.len() >= SHORTEST_TOKEN),
            "the dashboard's token must have at least {SHORTEST_TOKEN} characters"
        );
        ensure!(
            keys.iter().all(|key| tokens().all(|token| *token != key.key)),
            "an ingest key is public, so it cannot be the dashboard's token too"
        );
        ensure!(keys.iter().all(|key| !key.key.is_empty()), "an ingest key is empty");
        ensure!(
            keys.iter()
                .all(|key| keys.iter().filter(|other| other.key == key.key).count() == 1),
            "an ingest key is listed twice"
        );
        ensure!(
            self.retention.max_size.is_none_or(|size| size.0 >= SMALLEST_CAP),
            "[retention] max_size must be at least 32 MiB"
        );
        ensure!(
            self.retention.keep != Some(Duration::ZERO),
            "[retention] keep must be more than 0. To keep everything, use 100years"
        );
        ensure!(
            self.limits.bytes_in_flight > self.limits.body,
            "[limits] bytes_in_flight must be more than body"
        );
        ensure!(
            self.witnesses.shares.values().all(|share| (0.0..=1.0).contains(share)),
            "each of [witnesses] shares must be from 0 to 1"
        );
        self.tls.as_ref().map(crate::tls::acceptor).transpose()?;
        self.clickhouse.settings()?;
        self.reporting().validate().map_err(|cause| anyhow!(cause))
    }

    pub fn token(&self) -> Result<Option<String>> {
        self.access
            .token
            .as_ref()
            .map(Secret::reveal)
            .transpose()
            .map_err(|cause| anyhow!("[access] token: {cause}"))
    }

    pub fn read_token(&self) -> Result<Option<String>> {
        let token = self.access.read_token.as_ref().map(Secret::reveal).transpose();
        token.map_err(|cause| anyhow!("[access] read_token: {cause}"))
    }

    pub fn keys(&self) -> Result<Vec<IngestKey>> {
        let listed = self.access.keys.iter().map(|Key { key, service }| {
            Ok(IngestKey {
                key: key.reveal().map_err(|cause| anyhow!("[[access.keys]]: {cause}"))?,
                service: service.clone(),
            })
        });
        listed.collect()
    }

    pub fn reporting(&self) -> Reporting {
        Reporting {
            schedules: self.schedules.clone(),
            alerts: self.alerts.clone(),
            destinations: self.destinations.clone(),
            dashboard_url: self.server.dashboard_url.clone(),
        }
    }

    /// For reading and importing. Only a server deletes, and only its silence counts.
    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            history: self.clickhouse.settings()?,
            attribute_names: self.attributes.clone(),
            privacy: self.privacy.clone(),
            witnesses: self.witnesses.clone(),
            ..Settings::default()
        })
    }
}

/// An empty one counts as set, and is an error: a secret that failed to arrive must not leave a port open.
fn if_set(variable: &str) -> Option<Secret> {
    std::env::var_os(variable).map(|_| Secret::Env { env: variable.into() })
}

/// `CORONER_RETENTION__KEEP=30d` sets `keep` under `[retention]`. Returns the variables that it used.
fn override_from_environment(table: &mut Table) -> Result<Vec<String>> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut used = Vec::new();
    for (name, text) in variables.filter(|(_, text)| !text.is_empty()) {
        let path = name.strip_prefix("CORONER_").unwrap_or_default().to_lowercase();
        let Some((sections, key)) = path.rsplit_once("__") else {
            continue;
        };
        let mut section = &mut *table;
        for part in sections.split("__") {
            let Value::Table(inner) = section.entry(part).or_insert(Table::new().into()) else {
                bail!("{name} does not name a setting")
            };
            section = inner;
        }
        section.insert(key.into(), text.parse().unwrap_or(Value::String(text)));
        used.push(name);
    }
    Ok(used)
}
