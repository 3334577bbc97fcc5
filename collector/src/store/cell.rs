//! One value of a row, on its way to or from a table.

use coroner_lifecycle::{Id, Lapse, Text, Time};
use serde::{Deserialize, Serialize};

/// The inbox stores these, so the variants keep their order.
#[derive(Clone, Copy, Hash, Serialize, Deserialize)]
pub enum Cell<'a> {
    Flag(Option<bool>),
    Int(Option<i64>),
    Unsigned(Option<u64>),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
}

impl<'a> Cell<'a> {
    pub fn id(value: impl Into<Option<Id>>) -> Self {
        Self::Unsigned(value.into().map(|id| id.0))
    }

    pub fn time(value: impl Into<Option<Time>>) -> Self {
        Self::Int(value.into().map(|time| time.0))
    }

    pub fn lapse(value: Option<Lapse>) -> Self {
        Self::Int(value.map(|lapse| lapse.0))
    }

    pub fn as_int(self) -> Option<i64> {
        if let Self::Int(value) = self { value } else { None }
    }

    pub fn as_unsigned(self) -> Option<u64> {
        if let Self::Unsigned(value) = self { value } else { None }
    }

    pub fn as_id(self) -> Option<Id> {
        self.as_unsigned().map(Id)
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Self::Text(value) = self { value } else { None }
    }

    pub fn to_text(self) -> Option<Text> {
        self.as_str().map(Text::new)
    }
}
