//! `coroner delete`: erases one service's or one machine's data.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use crate::client::Source;
use crate::terminal::say;

#[derive(Args)]
#[command(group(ArgGroup::new("whose").required(true)))]
pub struct Options {
    #[arg(long, value_name = "NAME", group = "whose")]
    service: Option<String>,
    /// Its host.id, or else its host.name, or the hash that the dashboard shows
    #[arg(long, value_name = "NAME", group = "whose")]
    machine: Option<String>,
    /// Confirm it. It cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    source: Source,
}

pub fn run(options: Options) -> Result<()> {
    ensure!(options.yes, "this cannot be undone. Add --yes to go ahead");
    let query = [("service", options.service.unwrap_or_default()), ("machine", options.machine.unwrap_or_default())];
    let client = options.source.connect(false)?;
    let place = client.own_folder().map_or(client.url.clone(), |folder| folder.display().to_string());
    let records = client.post("delete", &query, std::io::empty())?["records"].take();
    say(if records == 0 {
        format!("No record at {place} has that service or machine.")
    } else {
        format!("Deleted {records} records at {place}.")
    })
}
