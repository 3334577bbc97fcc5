//! Values as SQL. Text is written in hexadecimal, so none of it can be read as anything else.

use std::fmt::Display;

use coroner_lifecycle::Id;

pub fn text(value: &str) -> String {
    format!("unhex('{}')", hex::encode(value))
}

/// For the right side of IN.
pub fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    format!("[{}]", values.join(","))
}

pub fn ids(ids: impl IntoIterator<Item = Id>) -> String {
    list(ids.into_iter().map(|id| id.0))
}

pub fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    list(values.into_iter().map(|value| text(value.as_ref())))
}
