//! The TOML file that `--config` names.

use std::path::Path;

use anyhow::{Context, Result};
use coroner_collector::{AttributeNames, Privacy};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub attributes: AttributeNames,
    pub privacy: Privacy,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        toml::from_str(&text).with_context(|| format!("{} is not a valid configuration", path.display()))
    }
}
