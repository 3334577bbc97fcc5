//! Cells in two of ClickHouse's binary formats. Every column travels as `Nullable`, and the server converts it.

use coroner_model::row::{Cell, Kind};

pub fn sql_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Flag => "Nullable(UInt8)",
        Kind::Int => "Nullable(Int64)",
        Kind::Unsigned | Kind::Unsigned32 => "Nullable(UInt64)",
        Kind::Float => "Nullable(Float64)",
        Kind::Text | Kind::Blob => "Nullable(String)",
    }
}

/// One block of `Native`. A missing value takes its column's default.
pub struct Block {
    columns: Vec<Column>,
    rows: usize,
}

struct Column {
    name: &'static str,
    kind: Kind,
    nulls: Vec<u8>,
    values: Vec<u8>,
}

fn put_length(mut length: usize, to: &mut Vec<u8>) {
    while length >= 0x80 {
        to.push(length as u8 | 0x80);
        length >>= 7;
    }
    to.push(length as u8);
}

fn put_bytes(bytes: &[u8], to: &mut Vec<u8>) {
    put_length(bytes.len(), to);
    to.extend(bytes);
}

impl Block {
    pub fn new(parts: &[&[(&'static str, Kind)]]) -> Self {
        let column = |&(name, kind)| Column {
            name,
            kind,
            nulls: Vec::new(),
            values: Vec::new(),
        };
        Self {
            columns: parts.iter().copied().flatten().map(column).collect(),
            rows: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|column| column.name)).join(", ")
    }

    /// One row, given in the same parts as the columns.
    pub fn push(&mut self, parts: &[&[Cell]]) {
        self.rows += 1;
        for (column, cell) in self.columns.iter_mut().zip(parts.iter().copied().flatten()) {
            column.push(*cell);
        }
    }

    /// One row, of which only some cells are given.
    pub fn push_named(&mut self, cells: &[(&str, Cell)]) {
        self.rows += 1;
        for column in &mut self.columns {
            let given = cells.iter().find(|(name, _)| *name == column.name);
            column.push(given.map_or(Cell::Flag(None), |(_, cell)| *cell));
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_length(self.columns.len(), &mut bytes);
        put_length(self.rows, &mut bytes);
        for column in self.columns {
            put_bytes(column.name.as_bytes(), &mut bytes);
            put_bytes(sql_type(column.kind).as_bytes(), &mut bytes);
            bytes.extend(column.nulls);
            bytes.extend(column.values);
        }
        bytes
    }
}

impl Column {
    fn push(&mut self, cell: Cell) {
        let mut is_null = false;
        match cell {
            Cell::Flag(Some(flag)) => self.values.push(flag.into()),
            Cell::Int(Some(number)) => self.values.extend(number.to_le_bytes()),
            Cell::Unsigned(Some(number)) => self.values.extend(number.to_le_bytes()),
            Cell::Float(Some(number)) => self.values.extend(number.to_le_bytes()),
            Cell::Text(Some(text)) => put_bytes(text.as_bytes(), &mut self.values),
            Cell::Blob(bytes) => put_bytes(bytes, &mut self.values),
            _ => {
                is_null = true;
                let is_number = !matches!(self.kind, Kind::Flag | Kind::Text | Kind::Blob);
                self.values.extend(&[0; 8][..if is_number { 8 } else { 1 }]);
            }
        }
        self.nulls.push(is_null.into());
    }
}

/// Visits the whole rows of `RowBinary` that the bytes begin with. Gives how many bytes those took.
pub fn each_row(bytes: &[u8], kinds: &[Kind], visit: &mut dyn FnMut(&[Cell])) -> usize {
    let mut rest = bytes;
    let mut cells = Vec::with_capacity(kinds.len());
    loop {
        let taken = bytes.len() - rest.len();
        cells.clear();
        cells.extend(kinds.iter().map_while(|kind| take_cell(&mut rest, *kind)));
        if cells.len() < kinds.len() {
            return taken;
        }
        visit(&cells);
    }
}

fn take_cell<'a>(rest: &mut &'a [u8], kind: Kind) -> Option<Cell<'a>> {
    if *rest.split_off_first()? != 0 {
        return Some(Cell::Flag(None));
    }
    let mut number = || rest.split_off(..8)?.try_into().ok();
    Some(match kind {
        Kind::Int => Cell::Int(Some(i64::from_le_bytes(number()?))),
        Kind::Unsigned | Kind::Unsigned32 => Cell::Unsigned(Some(u64::from_le_bytes(number()?))),
        Kind::Float => Cell::Float(Some(f64::from_le_bytes(number()?))),
        Kind::Flag => Cell::Flag(Some(*rest.split_off_first()? != 0)),
        Kind::Text => Cell::Text(str::from_utf8(take_bytes(rest)?).ok()),
        Kind::Blob => Cell::Blob(take_bytes(rest)?),
    })
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *rest.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    rest.split_off(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_gives_the_same_rows_wherever_it_is_cut() {
        let long = "é".repeat(100);
        let mut reply = vec![0];
        put_bytes(long.as_bytes(), &mut reply);
        reply.extend([1, 1, 0]);
        reply.extend((-7_i64).to_le_bytes());
        for cut in 0..=reply.len() {
            let mut rows = Vec::new();
            let mut visit = |row: &[Cell]| rows.push((row[0].as_str().map(str::to_owned), row[1].as_int()));
            let taken = each_row(&reply[..cut], &[Kind::Text, Kind::Int], &mut visit);
            each_row(&reply[taken..], &[Kind::Text, Kind::Int], &mut visit);
            assert_eq!(rows, [(Some(long.clone()), None), (None, Some(-7))]);
        }
    }
}
