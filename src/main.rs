//! The `coroner` command line.

mod backup;
mod bug_report;
mod check;
mod clickhouse;
mod client;
mod config;
mod connections;
mod credential;
mod delete;
mod demo;
mod explain;
mod export;
mod files;
mod folder;
mod import;
mod listener;
mod mcp;
mod problems;
mod report;
mod selection;
mod serve;
mod sql;
mod terminal;
mod tls;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// On Linux it takes the place of the C allocator too, where DuckDB and the judge would spend a fifth of their time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Say why each launch in a host's log ended, and what to change. It needs no server and no database
    Explain(explain::Options),
    /// Find why a configured server does not start on this machine
    Doctor(coroner_doctor::doctor::Options),
    /// Store host logs, OTLP files and call tables
    Import(import::Options),
    /// List the problems, or resolve, ignore, reopen or annotate one
    Problems(problems::Options),
    /// Write a report for upstream on a problem or a session
    BugReport(bug_report::Options),
    /// Say what changed in a period. The default is the last 24 hours
    Report(report::Options),
    /// Validate the configuration, send a test message, or gate a release
    Check(check::Options),
    /// Run a read-only query
    Sql(sql::Options),
    /// Write calls, sessions and findings as Parquet or CSV
    Export(export::Options),
    /// Answer an agent's questions, as a read-only MCP server on stdio
    Mcp(client::Source),
    /// Copy the database, even while the server runs
    Backup(backup::Options),
    /// Erase one service's, machine's or customer's data, or undo an import
    Delete(delete::Options),
    #[command(name = coroner_duckdb::SQL_WORKER, hide = true)]
    SqlWorker { folder: std::path::PathBuf, schema: String },
}

fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        // It would report a log that cannot be written, as on a full disk, by panicking.
        .log_internal_errors(false)
        .init();
    _ = tokio_rustls::rustls::crypto::CryptoProvider::clone(&tls::provider()).install_default();
    match run(Cli::parse().command) {
        Ok(code) => code,
        Err(error) if terminal::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("coroner: {}", terminal::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let outcome = match command {
        Command::Check(options) => return check::run(&options),
        Command::Problems(options) => problems::run(options),
        Command::Report(options) => report::run(&options),
        Command::Sql(options) => sql::run(&options),
        Command::Export(options) => export::run(&options),
        Command::Mcp(source) => mcp::run(source),
        Command::Backup(options) => backup::run(&options),
        Command::Delete(options) => delete::run(options),
        Command::SqlWorker { folder, schema } => Ok(coroner_duckdb::answer_sql(&folder, &schema)?),
        Command::Serve(options) => serve::run(options),
        Command::Demo(addresses) => demo::run(&addresses),
        Command::Explain(options) => explain::run(&options),
        Command::Doctor(options) => return coroner_doctor::doctor::run(&options),
        Command::BugReport(options) => bug_report::run(&options),
        Command::Import(options) => import::run(&options),
    };
    outcome.map(|()| ExitCode::SUCCESS)
}
