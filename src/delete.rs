//! `coroner delete`: erases one service's, machine's or customer's data, or undoes an import.

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args};
use coroner_model::store::Erased;
use coroner_reports::words::counted;

use crate::client::{Intent, Source};
use crate::terminal::say;

#[derive(Args)]
#[command(group(ArgGroup::new("whose").required(true)))]
pub struct Options {
    #[arg(long, value_name = "NAME", group = "whose")]
    service: Option<String>,
    /// Its host.id, or else its host.name, or the hash that the dashboard shows
    #[arg(long, value_name = "NAME", group = "whose")]
    machine: Option<String>,
    /// A customer's user.id or enduser.id
    #[arg(long, value_name = "ID", group = "whose")]
    user: Option<String>,
    /// The id that `coroner import` printed
    #[arg(long, value_name = "ID", group = "whose")]
    import: Option<String>,
    /// Go ahead. Without it, the command only says what it would erase
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    source: Source,
}

pub fn run(options: Options) -> Result<()> {
    let scopes = [
        ("service", options.service),
        ("machine", options.machine),
        ("user", options.user),
        ("import", options.import),
    ];
    let mut query: Vec<_> = scopes
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    query.push(("preview", (!options.yes).to_string()));
    let client = options.source.connect(Intent::Change)?.with_credential();
    client.wait_for_verdicts().context("nothing was deleted")?;
    let place = client
        .own_folder()
        .map_or(client.url.clone(), |folder| folder.display().to_string());
    let Erased {
        records,
        sessions,
        messages,
        ..
    } = serde_json::from_value(client.post("delete", &query, std::io::empty())?)?;
    let [records, sessions] = [counted(records, "record"), counted(sessions, "session")];
    let what = format!("{records} of {sessions}, and {messages} reports and alerts, at {place}");
    if !options.yes {
        say(format!("This would delete {what}."))?;
        bail!("nothing was deleted. It cannot be undone, so add --yes to go ahead");
    }
    say(format!("Deleted {what}."))
}
