//! `coroner import`: streams files to the collector.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;
use coroner_model::Imported;

use crate::client::{Intent, Source};
use crate::files::Files;
use crate::terminal::say;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    source: Source,
}

pub fn run(options: &Options) -> Result<()> {
    let client = options.source.connect(Intent::Import)?;
    let mut services = BTreeSet::new();
    let outcome = options.files.for_each(|path, input| {
        let imported: Imported = serde_json::from_value(client.post("import", &options.files.pairs(path), input)?)?;
        let sentences = imported.sentences().join("\n  ");
        say(format!("{}: {sentences}", path.display()))?;
        services.extend(imported.services);
        Ok(())
    });
    if !services.is_empty() {
        if let Err(cause) = client.wait_for_verdicts() {
            eprintln!(
                "coroner: it is stored, and will show later: {}",
                crate::terminal::printable(&cause.to_string())
            );
        }
        let only_service = services.first().filter(|_| services.len() == 1);
        let query = only_service
            .map(|service| serde_urlencoded::to_string([("service", service.as_str())]))
            .transpose()?;
        let page = format!(
            "/sessions{}",
            query.map(|query| format!("?{query}")).unwrap_or_default()
        );
        say(match client.own_folder() {
            Some(folder) => format!(
                "To see them, run `coroner serve --data {}` and open {page} on its dashboard.",
                folder.display()
            ),
            None => format!("See them at {}{page}", client.url),
        })?;
    }
    outcome
}
