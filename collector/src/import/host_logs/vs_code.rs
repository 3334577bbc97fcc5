//! VS Code's `MCP: NAME` output channel, in English.

use coroner_lifecycle::{Details, Remark};

use super::{Format, Speaker, is_spawn_error, rpc, split_editor_line};

pub static FORMAT: Format = Format {
    name: "a VS Code log",
    client: "Visual Studio Code",
    split: Some(split_editor_line),
    signs: &["Connection state: ", "Starting server ", "Stopping server ", "[server stderr]", "[editor -> server]"],
    server_named_in,
    hear,
    logs_results: true,
};

fn server_named_in(message: &str) -> Option<&str> {
    let name = message.strip_prefix("Starting server ").or_else(|| message.strip_prefix("Stopping server "))?;
    (!name.ends_with("extension host")).then_some(name)
}

fn hear(speaker: &mut Speaker, message: &str) -> bool {
    let begins = |start: &str| message.starts_with(start);
    if let Some(stderr) = message.strip_prefix("[server stderr]") {
        speaker.server.stderr(stderr.strip_prefix(' ').unwrap_or(stderr), Some(speaker.at));
    } else if let Some(json) = message.strip_prefix("[editor -> server] ") {
        rpc::from_host(speaker, json);
    } else if let Some(json) = message.strip_prefix("[server -> editor] ") {
        rpc::from_server(speaker, json);
    } else if let Some(state) = message.strip_prefix("Connection state: ") {
        connection_state(speaker, state);
    } else if begins("Starting server ") {
        if server_named_in(message).is_some() { speaker.begin() } else { speaker.begin_once() }
    } else if begins("Stopping server ") {
        // It is logged before every restart, even of a server that is not running.
        if speaker.running().is_some() {
            speaker.say(Remark::Stopping);
        }
    } else if begins("Waiting for server to respond") {
        if speaker.running().is_some() {
            speaker.say(Remark::Waiting);
        }
    } else if begins("Discovered ") {
        if speaker.running().is_some() || !speaker.has_launch() {
            speaker.say(Remark::Ready);
        }
    } else if begins("Failed to parse message") {
        speaker.say(Remark::Garbled);
    } else {
        return begins("Server exited before responding");
    }
    true
}

fn connection_state(speaker: &mut Speaker, state: &str) {
    let exited = |exit_code, exit_signal| Details { exit_code, exit_signal, ..Details::default() };
    match state.split_once("Process exited with code ").map(|(_, code)| code.trim().parse().ok()) {
        Some(code @ Some(_)) => speaker.say_with(Remark::Exited, exited(code, None)),
        Some(None) => speaker.say_with(Remark::Exited, exited(None, Some("unnamed".into()))),
        // "Running" means only that the process was spawned.
        None if state.starts_with("Starting") || state.starts_with("Running") => speaker.begin_once(),
        None if state.starts_with("Stopped") && speaker.running().is_some() => {
            speaker.say_with(Remark::Exited, exited(Some(0), None))
        }
        None if state.starts_with("Stopped") => {}
        None if is_spawn_error(state) || state.contains("was not found") => speaker.say(Remark::SpawnFailed),
        None => speaker.say(Remark::Closed),
    }
}
