//! Logfire on version 1 of the Python SDK: the whole request and response, as JSON in attributes.

use coroner_lifecycle::{Dialect, Method, Text};
use serde::Deserialize;

use super::{Key, Reading, Sighting};

#[derive(Deserialize)]
struct Call {
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    name: String,
}

pub fn read<'r, 'a>(sighting: &Sighting<'r, 'a>) -> Option<Reading<'r, 'a>> {
    let name = String::from_utf8_lossy(&sighting.span.name);
    let (dialect, rest) = match name.strip_prefix("MCP server handle request: ") {
        Some(rest) => (Dialect::Logfire, rest),
        None => (Dialect::Client, name.strip_prefix("MCP request: ")?),
    };
    let method = Method::of(rest.split(' ').next()?);
    Some(Reading { dialect, method, tool: tool(sighting), result: sighting.known.get(Key::LogfireResponse) })
}

fn tool(sighting: &Sighting) -> Option<Text> {
    let call: Call = serde_json::from_str(&sighting.known.text(Key::LogfireRequest)?).ok()?;
    crate::read::name(&call.params.name)
}
