//! Claude Code's debug log, and the JSON records in its `mcp-logs-NAME` folders.

use std::sync::LazyLock;

use coroner_lifecycle::{Remark, Text};
use regex::Regex;
use serde_json::{Map, Value};

use super::{Format, Line, Speaker, TIME, between, is_parse_error, pattern};
use crate::read::host_events::{CLAUDE_CODE, failed_connection};

pub static DEBUG_LOG: Format = Format { name: "a Claude Code debug log", split: Some(split), ..RECORDS };

pub static RECORDS: Format = Format {
    name: "a Claude Code log",
    client: CLAUDE_CODE,
    split: None,
    signs: &[],
    server_named_in: |message| {
        between(message, "MCP server \"", "\"").or_else(|| between(message, "\"serverVersion\":{\"name\":\"", "\""))
    },
    hear,
    logs_results: true,
};

const REMOTE: &str = "remote";

fn split(text: &str) -> Option<Line<'_>> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"{TIME}\[\w+\]\s+MCP server "([^"]+)":?\s+(.*)"#)));
    let (_, [time, tag, message]) = LINE.captures(text)?.extract();
    Some(Line { time, tag: Some(tag), session: None, message: message.trim_end() })
}

pub(super) fn record(object: &Map<String, Value>) -> Option<Line<'_>> {
    let text = |key| object.get(key)?.as_str();
    // A row of a call table can have `error` and `timestamp` too.
    let is_a_record = object.contains_key("debug") || object.contains_key("cwd");
    let message = text("debug").or_else(|| text("error")).filter(|_| is_a_record)?;
    Some(Line { time: text("timestamp")?, tag: None, session: text("sessionId"), message })
}

/// A debug log is named after its session.
pub fn session_in_path(path: &str) -> Option<Text> {
    static SESSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.txt$"));
    Some(SESSION.captures(path)?[1].into())
}

fn hear(speaker: &mut Speaker, message: &str) -> bool {
    let begins = |start: &str| message.starts_with(start);
    if let Some(stderr) = message.strip_prefix("Server stderr:") {
        speaker.server.stderr(stderr.trim_start(), Some(speaker.at));
    } else if begins("Starting connection") {
        speaker.begin();
    } else if begins("Successfully connected") || begins("Connection attempt completed") {
        if speaker.has_launch() && speaker.running().is_none() {
            speaker.begin();
        }
        speaker.say(Remark::Ready);
    } else if begins("Connection established") {
        speaker.version(between(message, "\"version\":\"", "\""));
        speaker.say(Remark::Ready);
    } else if begins("HTTP transport") || begins("SSE transport") || begins("Initializing HTTP") {
        speaker.launch().mark = Some(REMOTE);
    } else if let Some(tool) = message.strip_prefix("Calling MCP tool: ") {
        speaker.call(tool, Some(tool));
    } else if let Some((tool, outcome)) = message.strip_prefix("Tool '").and_then(|rest| rest.split_once("' ")) {
        tool_outcome(speaker, tool, outcome);
    } else if begins("Connection timeout triggered")
        || (begins("Connection to MCP server") && message.contains("timed out"))
    {
        speaker.say(Remark::StartTimedOut);
    } else if begins("Connection failed") {
        connection_failed(speaker, message);
    } else if begins("Sending SIG") || begins("SIGINT failed") || begins("SIGTERM failed") {
        speaker.say(Remark::Stopping);
    } else if message.contains(" connection dropped after ") {
        speaker.say(Remark::Dropped);
    } else if begins("Connection error") && is_parse_error(message) {
        speaker.say(Remark::Garbled);
    } else if message.contains(" connection closed after ") {
        // "Cleanly" is said of any close.
        if !speaker.take_overdue_close() {
            speaker.say(Remark::Closed);
            speaker.note_close();
        }
    } else {
        return ["Cleared connection cache", "Error message:", "Error stack:", "MCP server process exited"]
            .into_iter()
            .any(begins);
    }
    true
}

fn tool_outcome(speaker: &mut Speaker, tool: &str, outcome: &str) {
    if outcome.starts_with("completed") {
        speaker.result(tool, None);
    } else if outcome.starts_with("failed") || outcome.starts_with("aborting") {
        speaker.call_failed(tool, outcome.split_once(": ").map_or(outcome, |(_, error)| error));
    }
}

fn connection_failed(speaker: &mut Speaker, message: &str) {
    let launch = speaker.launch();
    // The same error follows when the host closes stdin itself. Last words on stderr tip the balance.
    let closed =
        if launch.wrote_stderr && message.to_lowercase().contains("closed") { Remark::Exited } else { Remark::Closed };
    let is_a_start = launch.mark != Some(REMOTE) && !launch.ready;
    speaker.say(if is_a_start { failed_connection(message).unwrap_or(closed) } else { Remark::Closed });
}
