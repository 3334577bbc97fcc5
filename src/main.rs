//! The `coroner` command line.

mod bug_report;
mod client;
mod config;
mod demo;
mod explain;
mod files;
mod import;
mod selection;
mod serve;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

#[derive(Parser)]
#[command(name = "coroner", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Receive OTLP, and serve the dashboard and the API
    Serve(serve::Options),
    /// Serve a simulated fleet from a temporary folder
    Demo(serve::Addresses),
    /// Say how each launch in a host's log ended. It needs no server and no database
    Explain(files::Files),
    /// Store host logs, OTLP files and call tables
    Import(import::Options),
    /// Write a report for upstream on a problem or a session
    BugReport(bug_report::Options),
}

fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let outcome = match Cli::parse().command {
        Command::Serve(options) => serve::run(options),
        Command::Demo(addresses) => demo::run(&addresses),
        Command::Explain(files) => explain::run(&files),
        Command::BugReport(options) => bug_report::run(&options),
        Command::Import(options) => import::run(&options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has had enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("coroner: {}", terminal::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
