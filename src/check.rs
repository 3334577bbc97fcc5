//! `coroner check`: validates the configuration, sends test messages, and gates a release.

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use coroner_lifecycle::stats::GateOutcome;

use crate::client::{Intent, Source};
use crate::config::Config;
use crate::selection::Selection;
use crate::serve::Addresses;
use crate::terminal::say;

/// 1 is an error and 2 a wrong command line, as for every command.
const FAILED: u8 = 3;
const TOO_LITTLE_DATA: u8 = 4;

#[derive(Args)]
#[command(
    after_help = "Exit codes: 0 passed, 1 an error, 2 a wrong command line, 3 the gate failed, 4 too little data",
    group(ArgGroup::new("gate").multiple(true))
)]
pub struct Options {
    /// Send a test message to this destination, or to all of them
    #[arg(long, value_name = "DESTINATION", num_args = 0..=1)]
    send_test: Option<Option<String>>,
    /// The highest share of ended sessions that may die or be unexplained, such as 2% or 0.02
    #[arg(long, value_name = "SHARE", value_parser = share, group = "gate", help_heading = "Release gate")]
    max_death_rate: Option<f64>,
    /// The highest share of any one tool's calls that may fail
    #[arg(long, value_name = "SHARE", value_parser = share, group = "gate", help_heading = "Release gate")]
    max_error_rate: Option<f64>,
    /// The release must be no worse than this one
    #[arg(long, value_name = "VERSION", group = "gate", help_heading = "Release gate")]
    baseline: Option<String>,
    /// Count only the deaths that are this owner's fault, such as server
    #[arg(long, requires = "gate", help_heading = "Release gate")]
    owner: Option<String>,
    /// With fewer ended sessions, there is too little data
    #[arg(
        long,
        value_name = "N",
        default_value = "30",
        requires = "gate",
        help_heading = "Release gate"
    )]
    min_sessions: u64,
    /// With a larger share of endings unexplained, the gate cannot pass
    #[arg(long, value_name = "SHARE", default_value = "50%", value_parser = share, requires = "gate", help_heading = "Release gate")]
    max_unexplained: f64,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    source: Source,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.strip_suffix('%').map_or(text.parse(), |percent| {
        percent.trim().parse().map(|percent: f64| percent / 100.0)
    });
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("give a share such as 2% or 0.02")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let is_a_gate = options.max_death_rate.or(options.max_error_rate).is_some() || options.baseline.is_some();
    let mut query = options.selection.query();
    ensure!(
        is_a_gate || query.is_empty(),
        "filters need a threshold, such as --max-death-rate 2%"
    );
    if !is_a_gate || options.send_test.is_some() {
        check_configuration(options)?;
    }
    if !is_a_gate {
        return Ok(ExitCode::SUCCESS);
    }
    let thresholds = [
        ("max_death_rate", options.max_death_rate.map(|share| share.to_string())),
        ("max_error_rate", options.max_error_rate.map(|share| share.to_string())),
        ("baseline", options.baseline.clone()),
        ("owner", options.owner.clone()),
        ("min_sessions", Some(options.min_sessions.to_string())),
        ("max_unexplained", Some(options.max_unexplained.to_string())),
    ];
    query.extend(thresholds.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let client = options.source.connect(Intent::Read)?;
    client.wait_for_verdicts()?;
    let result = client.get("gate", &query)?;
    let outcome = result["outcome"]
        .as_str()
        .and_then(GateOutcome::from_code)
        .ok_or_else(|| anyhow!("the server's answer has no outcome"))?;
    let checks = result["checks"].as_array().into_iter().flatten();
    let sampling =
        coroner_reports::words::sampling(&serde_json::from_value(result["sampled"].clone()).unwrap_or_default());
    let why = checks
        .filter_map(|check| check["why"].as_str())
        .chain(sampling.as_deref())
        .collect::<Vec<_>>()
        .join("\n");
    let (word, code) = match outcome {
        GateOutcome::Passed => ("Passed", 0),
        GateOutcome::Failed => ("Failed", FAILED),
        GateOutcome::TooLittleData => ("Too little data", TOO_LITTLE_DATA),
    };
    // The exit code is the result, whether or not anyone reads this.
    _ = say(format!("{word}: {why}"));
    Ok(code.into())
}

fn check_configuration(options: &Options) -> Result<()> {
    let config = Config::load(options.source.config.as_deref())?;
    config.validate()?;
    Addresses::default().resolve(&config)?;
    let reporting = config.reporting();
    say(match &options.source.config {
        Some(path) => format!("{} is valid.", path.display()),
        None => "No file was given with --config. The defaults and the environment are valid.".into(),
    })?;
    let Some(wanted) = &options.send_test else {
        return Ok(());
    };
    let chosen: Vec<_> = reporting
        .destinations
        .iter()
        .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == *name))
        .collect();
    ensure!(
        !chosen.is_empty(),
        "the configuration has no [destinations.{}]",
        wanted.as_deref().unwrap_or("NAME")
    );
    let mut failures = Vec::new();
    for (name, destination) in chosen {
        match reporting.send_test(destination) {
            Ok(()) => say(format!("Sent a test message to {name}."))?,
            Err(cause) => failures.push(format!("the test message did not reach {name}: {cause}")),
        }
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(anyhow!(failures.join("; ")))
    }
}
