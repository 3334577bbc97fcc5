//! Lifecycle events, between attributes, their typed form and the JSON that is stored.

use coroner_lifecycle::{Details, Event, EventName, Id, Scalar};
use serde_json::Value;

use crate::otlp::Attribute;

pub fn read(name: &[u8], attributes: &[Attribute]) -> Option<Event> {
    let name = EventName::from_code(str::from_utf8(name).ok()?).filter(|name| *name != EventName::HostSaid)?;
    let mut details = Details::default();
    for attribute in attributes.iter().filter(|attribute| attribute.key.starts_with(b"coroner.")) {
        let key = String::from_utf8_lossy(&attribute.key);
        attribute.value.with_scalar(|value| {
            details.set(&key, value);
            Some(())
        });
    }
    // Node's message for it holds the command's path.
    details.spawn_error = details.spawn_error.map(|error| errno(&error).unwrap_or("an error").into());
    Some(Event { name, details })
}

/// A code such as ENOENT.
pub fn errno(text: &str) -> Option<&str> {
    let is_code =
        |word: &&str| word.len() > 2 && word.starts_with('E') && word.bytes().all(|byte| byte.is_ascii_uppercase());
    text.split(|c: char| !c.is_alphanumeric()).find(is_code)
}

/// Log records have no ids, so an event is known by its content.
pub fn key(event: &Event, session_id: Option<&str>) -> Id {
    let content = Value::from_iter(attributes(&event.details)).to_string() + session_id.unwrap_or_default();
    let hash = Id::of(&[event.name.code().as_bytes(), content.as_bytes()]);
    // Events with one timestamp sort by key, so the key begins with their natural order.
    Id(((event.name as u64) << 28) | (hash.0 >> 36))
}

pub fn attributes(details: &Details) -> impl Iterator<Item = (String, Value)> {
    details.attributes().map(|(name, value)| (name.to_owned(), to_json(value)))
}

pub fn to_json(value: Scalar) -> Value {
    match value {
        Scalar::Text(text) => text.into(),
        Scalar::Int(int) => int.into(),
        Scalar::Float(float) => float.into(),
        Scalar::Bool(flag) => flag.into(),
    }
}

pub fn details_from_json(stored: &str) -> Details {
    let mut details = Details::default();
    for (name, value) in serde_json::from_str::<serde_json::Map<_, _>>(stored).unwrap_or_default() {
        let scalar =
            value.as_str().map(Scalar::Text).or(value.as_i64().map(Scalar::Int)).or(value.as_bool().map(Scalar::Bool));
        if let Some(scalar) = scalar {
            details.set(&name, scalar);
        }
    }
    details
}
