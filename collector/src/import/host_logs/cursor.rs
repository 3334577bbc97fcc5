//! Cursor's MCP logs, from the tagged lines of 2025 to the state machine of 2026.

use std::sync::LazyLock;

use coroner_lifecycle::Remark;
use regex::Regex;

use super::{Format, Line, Speaker, between, is_parse_error, is_spawn_error, pattern, split_editor_line};

pub static FORMAT: Format = Format {
    name: "a Cursor log",
    client: "cursor-vscode",
    split: Some(split),
    signs: &[
        "Client action",
        "Offerings action",
        "CallTool action",
        "stdio process",
        "stdio server",
        "Client closed for",
        "[V2 FSM]",
    ],
    server_named_in: |message| {
        message.strip_prefix("Storing stdio client")?.trim_start_matches([':', ' ']).split(' ').next()
    },
    hear,
    // Only some versions do.
    logs_results: false,
};

const ANNOUNCED: &str = "announced";
/// Lines that are known, and add nothing to the others.
const ROUTINE: [&str; 10] = [
    "Handling ",
    "getOrCreateClient",
    "Storing ",
    "Reusing ",
    "CreateClient",
    "Connected to ",
    "Error in MCP",
    "No server info",
    "Failed to ",
    "Cleaning up",
];

fn split(text: &str) -> Option<Line<'_>> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^((?:user|project|extension|plugin)-[^:]+|[^:\[]{1,4}): (.*)"));
    let line = split_editor_line(text)?;
    Some(match TAG.captures(line.message).map(|found| found.extract()) {
        Some((_, [tag, message])) => Line { tag: Some(tag), message, ..line },
        None => line,
    })
}

fn hear(speaker: &mut Speaker, message: &str) -> bool {
    let begins = |start: &str| message.starts_with(start);
    let is_starting = speaker.running().is_some_and(|launch| !launch.ready);
    if begins("Starting new stdio process") {
        if speaker.running().and_then(|launch| launch.mark.take()) != Some(ANNOUNCED) {
            speaker.begin();
        }
    } else if message.contains("connection:connect_start") {
        if !is_starting {
            speaker.begin();
            speaker.launch().mark = Some(ANNOUNCED);
        }
    } else if begins("Successfully connected")
        || message.contains("connection:connect_success")
        || is_tool_count(message)
    {
        speaker.say(Remark::Ready);
    } else if let Some(tool) = between(message, "Handling CallTool action for tool '", "'") {
        speaker.call(tool, Some(tool));
    } else if let Some(tool) = between(message, "Successfully called tool '", "'") {
        speaker.result(tool, None);
    } else if let Some((tool, error)) =
        message.strip_prefix("Error calling tool '").and_then(|rest| rest.split_once("': "))
    {
        speaker.call_failed(tool, error);
    } else if begins("Handling ReloadClient") || begins("Handling DeleteClient") {
        if speaker.running().is_some() {
            speaker.say(if begins("Handling Reload") { Remark::Reloading } else { Remark::Stopping });
        }
    } else if begins("Client error") && is_spawn_error(message) {
        speaker.say(Remark::SpawnFailed);
    } else if begins("Client error") && is_parse_error(message) {
        speaker.say(Remark::Garbled);
    } else if message.contains("Request timed out") && speaker.has_launch() && !speaker.launch().ready {
        speaker.say(Remark::StartTimedOut);
    } else if message.contains("connection:transport_error") {
        speaker.say(Remark::Dropped);
    } else if begins("Client closed for command") {
        if speaker.has_launch() && !speaker.take_overdue_close() {
            speaker.say(if is_starting { Remark::Exited } else { Remark::Closed });
            speaker.note_close();
        }
    } else {
        return ROUTINE.into_iter().any(begins);
    }
    true
}

/// Older versions log nothing else about a handshake that worked.
fn is_tool_count(message: &str) -> bool {
    between(message, "Found ", " tools").is_some_and(|count| count.parse::<u32>().is_ok_and(|count| count > 0))
}
