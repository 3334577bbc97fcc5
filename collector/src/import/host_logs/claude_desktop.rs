//! Claude Desktop's `mcp.log` and `mcp-server-NAME.log`.

use std::sync::LazyLock;

use coroner_lifecycle::Remark;
use regex::Regex;

use super::{Format, Line, Speaker, TIME, is_parse_error, is_spawn_error, pattern, rpc};

pub static FORMAT: Format = Format {
    name: "a Claude Desktop log",
    client: "claude-ai",
    split: Some(split),
    signs: &[
        "Initializing server",
        "Message from ",
        " transport closed",
        "Server started and connected",
        "Shutting down server",
    ],
    server_named_in: |_| None,
    hear,
    logs_results: true,
};

/// The host's side was the first to close, so "exiting early" says nothing about the server.
const HOST_CLOSED: &str = "host closed";
const PROBED: &str = "probed";
const SERVER_CLOSED: &str = "server closed";

fn split(text: &str) -> Option<Line<'_>> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let level = r"\[(?i:debug|info|warn|warning|error)\]";
        pattern(&format!(r"{TIME}(?:{level}\s+\[([^\]]+)\]|\[([^\]]+)\]\s+{level})\s+(.*)"))
    });
    let (_, [time, tag, message]) = LINE.captures(text)?.extract();
    let message = message.rsplit_once(" { metadata:").map_or(message, |(message, _)| message).trim_end();
    Some(Line { time, tag: Some(tag), session: None, message })
}

fn hear(speaker: &mut Speaker, message: &str) -> bool {
    let begins = |start: &str| message.starts_with(start);
    if let Some(json) = message.strip_prefix("Message from client: ") {
        rpc::from_host(speaker, json);
    } else if let Some(json) = message.strip_prefix("Message from server: ") {
        rpc::from_server(speaker, json);
    } else if begins("Initializing server") {
        speaker.begin();
    } else if begins("Using MCP server command") || begins("Using built-in Node.js") {
        speaker.begin_once();
    } else if begins("Server started and connected") {
        // It is logged once the process is spawned, and even when that failed.
        if !speaker.has_launch() || speaker.launch().mark == Some(PROBED) {
            speaker.begin();
        }
    } else if begins("Era probe verdict") {
        if message.contains("sibling") && !message.contains("no sibling") {
            speaker.say(Remark::Probed);
            speaker.launch().mark = Some(PROBED);
        }
    } else if begins("Shutting down server") {
        if speaker.has_launch() {
            speaker.say(Remark::Stopping);
        }
    } else if begins("Client transport closed") || begins("Server transport closed") {
        closed(speaker, message);
    } else if is_spawn_error(message) {
        speaker.say(Remark::SpawnFailed);
    } else if is_parse_error(message) {
        speaker.say(Remark::Garbled);
    } else {
        return begins("Server disconnected");
    }
    true
}

fn closed(speaker: &mut Speaker, message: &str) {
    if message.contains("unexpectedly") {
        speaker.line = speaker.line.split(". ").next().unwrap_or_default();
        let host_closed = speaker.launch().mark == Some(HOST_CLOSED);
        return speaker.say(if host_closed { Remark::Closed } else { Remark::Exited });
    }
    if speaker.close_is_overdue() {
        return;
    }
    if message.contains("intentional shutdown") || message.contains("renderer released") {
        return speaker.say(Remark::Stopping);
    }
    speaker.launch().mark.get_or_insert(if message.starts_with("Client") { HOST_CLOSED } else { SERVER_CLOSED });
    speaker.say(Remark::Closed);
}
