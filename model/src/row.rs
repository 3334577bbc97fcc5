//! Rows on their way to or from a store. A row's struct is the one place where its columns are declared.

use coroner_lifecycle::{
    Basis, Bytes, Cause, Confidence, Dialect, FindingCode, Id, Reason, SignedDuration, Telemetry, Text, Time,
};
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// The write-ahead log stores these, so the variants keep their order.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Cell<'a> {
    Flag(Option<bool>),
    Int(Option<i64>),
    Unsigned(Option<u64>),
    Text(Option<&'a str>),
    Blob(&'a [u8]),
    Float(Option<f64>),
}

impl<'a> Cell<'a> {
    pub fn id(value: impl Into<Option<Id>>) -> Self {
        Self::Unsigned(value.into().map(|id| id.0))
    }

    pub fn time(value: impl Into<Option<Time>>) -> Self {
        Self::Int(value.into().map(|time| time.0))
    }

    pub fn duration(value: Option<SignedDuration>) -> Self {
        Self::Int(value.map(|duration| duration.0))
    }

    pub fn as_int(self) -> Option<i64> {
        if let Self::Int(value) = self { value } else { None }
    }

    pub fn as_unsigned(self) -> Option<u64> {
        if let Self::Unsigned(value) = self { value } else { None }
    }

    pub fn as_float(self) -> Option<f64> {
        if let Self::Float(value) = self { value } else { None }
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

#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    Int,
    Unsigned,
    Unsigned32,
    Float,
    Text,
    Blob,
}

pub trait Row {
    const COLUMNS: &[(&str, Kind)];

    /// These two go by the order of `COLUMNS`.
    fn read(cells: &[Cell]) -> Self;
    fn cells(&self) -> impl AsRef<[Cell<'_>]>;
}

/// Declares a struct, and a column with the name and the type of each of its fields.
#[macro_export]
macro_rules! row {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $type,)+ }

        impl $crate::row::Row for $name {
            const COLUMNS: &[(&str, $crate::row::Kind)] = &[$((stringify!($field), <$type as $crate::row::Field>::KIND)),+];

            fn read(cells: &[$crate::row::Cell]) -> Self {
                let &[$($field),+] = cells else { unreachable!("there is a cell for each column") };
                Self { $($field: $crate::row::Field::read($field),)+ }
            }

            fn cells(&self) -> impl AsRef<[$crate::row::Cell<'_>]> {
                [$($crate::row::Field::cell(&self.$field)),+]
            }
        }
    };
}
pub use row;

/// A value, or an optional one. Where one that is not optional is missing, it reads as its default.
pub trait Field {
    const KIND: Kind;

    fn read(cell: Cell) -> Self;
    fn cell(&self) -> Cell<'_>;
}

pub trait Value: Sized {
    const KIND: Kind;

    fn read(cell: Cell) -> Option<Self>;
    fn cell(value: Option<&Self>) -> Cell<'_>;
}

impl<T: Value> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn read(cell: Cell) -> Self {
        T::read(cell)
    }

    fn cell(&self) -> Cell<'_> {
        T::cell(self.as_ref())
    }
}

impl<T: Value + Default> Field for T {
    const KIND: Kind = T::KIND;

    fn read(cell: Cell) -> Self {
        T::read(cell).unwrap_or_default()
    }

    fn cell(&self) -> Cell<'_> {
        T::cell(Some(self))
    }
}

/// Each line has a type, its kind, its cell, and the conversions from and to that cell's content.
macro_rules! values {
    ($($type:ty: $kind:ident in $cell:ident, $read:expr, $write:expr;)+) => {$(
        impl $crate::row::Value for $type {
            const KIND: $crate::row::Kind = $crate::row::Kind::$kind;

            fn read(cell: $crate::row::Cell) -> Option<Self> {
                if let $crate::row::Cell::$cell(content) = cell { content.and_then($read) } else { None }
            }

            fn cell(value: Option<&Self>) -> $crate::row::Cell<'_> {
                $crate::row::Cell::$cell(value.map($write))
            }
        }
    )+};
}

values! {
    bool: Flag in Flag, Some, Clone::clone;
    i64: Int in Int, Some, Clone::clone;
    u64: Unsigned in Unsigned, Some, Clone::clone;
    u32: Unsigned32 in Unsigned, |number| number.try_into().ok(), |number| (*number).into();
    f64: Float in Float, Some, Clone::clone;
    Text: Text in Text, |text| Some(text.into()), Text::as_str;
    Id: Unsigned in Unsigned, |id| Some(Id(id)), |id| id.0;
    Bytes: Unsigned in Unsigned, |size| Some(Bytes(size)), |size| size.0;
    Time: Int in Int, |at| Some(Time(at)), |at| at.0;
    Timestamp: Int in Int, |at| Some(Timestamp(Time(at))), |at| at.0.0;
    SignedDuration: Int in Int, |micros| Some(SignedDuration(micros)), |duration| duration.0;
    Reason: Text in Text, Reason::from_code, |reason| reason.code();
    Cause: Text in Text, Cause::from_code, |cause| cause.code();
    Basis: Text in Text, Basis::from_code, |basis| basis.code();
    Confidence: Text in Text, Confidence::from_code, |confidence| confidence.code();
    Telemetry: Text in Text, Telemetry::from_code, |telemetry| telemetry.code();
    crate::store::State: Text in Text, crate::store::State::from_code, |state| state.code();
    Dialect: Text in Text, Dialect::from_code, |dialect| dialect.code();
    Vec<FindingCode>: Unsigned32 in Unsigned,
        |bits| Some(FindingCode::among(bits as u32).collect()),
        |codes| codes.iter().fold(0, |bits, code| bits | u64::from(code.bit()));
}

impl Value for Vec<u8> {
    const KIND: Kind = Kind::Blob;

    fn read(cell: Cell) -> Option<Self> {
        if let Cell::Blob(bytes) = cell {
            Some(bytes.into())
        } else {
            None
        }
    }

    fn cell(value: Option<&Self>) -> Cell<'_> {
        Cell::Blob(value.map_or(&[], Vec::as_slice))
    }
}
