//! The TOML file that `--config` names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coroner_collector::{AttributeNames, Privacy, Settings};
use coroner_lifecycle::Lapse;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub attributes: AttributeNames,
    pub privacy: Privacy,
}

impl Config {
    pub fn settings(self, data: PathBuf, silence: Option<Lapse>) -> Settings {
        Settings { data, silence, attribute_names: self.attributes, privacy: self.privacy }
    }

    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        toml::from_str(&text).with_context(|| format!("{} is not a valid configuration", path.display()))
    }
}
