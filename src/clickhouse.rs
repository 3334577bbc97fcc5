//! The `[clickhouse]` section of the configuration.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use coroner_clickhouse::{ClickHouse, Settings};
use coroner_collector::HistorySettings;
use coroner_reports::Secret;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub url: Option<String>,
    database: String,
    user: Option<String>,
    password: Option<Secret>,
    ca: Option<PathBuf>,
    cluster: Option<String>,
    #[serde(with = "humantime_serde")]
    window: Duration,
    #[serde(with = "humantime_serde")]
    lease: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            url: None,
            database: "coroner".into(),
            user: None,
            password: None,
            ca: None,
            cluster: None,
            // Long enough for a laptop that is shut over a weekend.
            window: Duration::from_secs(3 * 86_400),
            lease: Duration::from_secs(30),
        }
    }
}

impl Options {
    /// None without a URL.
    pub fn settings(&self) -> Result<Option<HistorySettings>> {
        let Some(url) = self.url.clone() else { return Ok(None) };
        ensure!(
            self.window.min(self.lease) >= Duration::from_secs(1),
            "[clickhouse] window and lease must be at least 1s"
        );
        let password = self.password.as_ref().map(Secret::reveal).transpose();
        let settings = Settings {
            url,
            database: self.database.clone(),
            user: self.user.clone(),
            password: password.map_err(|cause| anyhow!("[clickhouse] password: {cause}"))?,
            ca: self.ca.clone(),
            cluster: self.cluster.clone(),
        };
        let store = ClickHouse::new(settings).map_err(|cause| anyhow!("[clickhouse]: {cause}"))?;
        Ok(Some(HistorySettings {
            store: Arc::new(store),
            window: self.window,
            lease: self.lease,
        }))
    }
}
