//! AgentCat: `mcp:tools/call`, with the tool in `mcp.resource_name`.

use coroner_lifecycle::{Dialect, Method};

use super::{Key, Reading, Sighting};

pub fn read<'r, 'a>(sighting: &Sighting<'r, 'a>) -> Option<Reading<'r, 'a>> {
    let name = sighting.known.text(Key::AgentcatEvent).unwrap_or_else(|| String::from_utf8_lossy(&sighting.span.name));
    let method = Method::of(name.strip_prefix("mcp:")?);
    Some(Reading { dialect: Dialect::Agentcat, method, tool: sighting.known.name(Key::AgentcatTool), result: None })
}
