//! The OpenTelemetry conventions for MCP: the official SDKs, FastMCP, Sentry, Shinzo and the witness.

use coroner_lifecycle::{Dialect, Method, Observer, Text};

use super::{Key, Reading, Sighting};

pub fn read<'r, 'a>(sighting: &Sighting<'r, 'a>) -> Option<Reading<'r, 'a>> {
    Some(reading(sighting, Method::of(sighting.known.text(Key::Method)?.trim())))
}

/// A span named by the conventions that lacks their one required attribute.
pub fn read_name<'r, 'a>(sighting: &Sighting<'r, 'a>) -> Option<Reading<'r, 'a>> {
    let name = &sighting.span.name;
    (name.starts_with(b"tools/call ") || **name == *b"tools/call").then(|| reading(sighting, Method::Call))
}

fn reading<'r, 'a>(sighting: &Sighting<'r, 'a>, method: Method) -> Reading<'r, 'a> {
    let known = sighting.known;
    let tool = [Key::Tool, Key::SentryTool, Key::OwnTool]
        .into_iter()
        .find_map(|key| known.name(key))
        .or_else(|| tool_in_name(sighting));
    Reading { dialect: dialect(sighting), method, tool, result: known.get(Key::Result) }
}

fn tool_in_name(sighting: &Sighting) -> Option<Text> {
    crate::read::name(String::from_utf8_lossy(&sighting.span.name).split_once("tools/call ")?.1)
}

fn dialect(sighting: &Sighting) -> Dialect {
    let known = sighting.known;
    match known.text(Key::Observer).and_then(|observer| Observer::from_code(&observer)) {
        _ if sighting.span.is_client => Dialect::Client,
        Some(Observer::Witness) => Dialect::Witness,
        Some(Observer::Process) => Dialect::InProcess,
        None if sighting.scope == "fastmcp" || known.has(Key::FastmcpServer) => Dialect::Fastmcp,
        None if sighting.scope == "mcp-python-sdk" || sighting.scope.starts_with("@modelcontextprotocol/") => {
            Dialect::OfficialSdk
        }
        None if known.has(Key::SentryTool) => Dialect::Sentry,
        None => Dialect::Convention,
    }
}
