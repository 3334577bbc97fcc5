//! An export as the rows that it adds, which is how it waits in the inbox.

use serde::{Deserialize, Serialize};

use super::Cell;
use super::observations::{origin_row, record_row};
use crate::read::Export;

/// Stored in postcard's encoding, so variants keep their order. A row's batch is its frame's.
#[derive(Serialize, Deserialize)]
pub enum Row<'a> {
    Origin(#[serde(borrow)] [Cell<'a>; 16]),
    Observation(#[serde(borrow)] [Cell<'a>; 16]),
    Skipped { service: Option<&'a str>, refused: bool, reason: &'a str, count: u64 },
}

pub struct Parcel {
    pub rows: Vec<u8>,
    pub records: u64,
    pub has_refusals: bool,
}

const USUAL_ROW_BYTES: usize = 128;

impl Parcel {
    pub fn of(export: Export) -> Self {
        let mut rows = Vec::with_capacity((export.origins.len() + export.records.len()) * USUAL_ROW_BYTES);
        let mut push = |row: Row| _ = postcard::to_io(&row, &mut rows).expect("a row is plain data");
        export.origins.iter().for_each(|source| push(Row::Origin(origin_row(source))));
        // Within one batch a row must be unique, since that is how a later repeat is deleted.
        let mut seen = foldhash::HashSet::with_capacity_and_hasher(export.records.len(), Default::default());
        for record in &export.records {
            let source = &export.origins[record.origin];
            if seen.insert((source.strand, record.at, record.key)) {
                push(Row::Observation(record_row(source, record)));
            }
        }
        for ((service, skip), count) in &export.skipped {
            push(Row::Skipped {
                service: service.as_deref(),
                refused: skip.is_refusal(),
                reason: skip.reason(),
                count: *count,
            });
        }
        Self {
            rows,
            records: seen.len() as u64,
            has_refusals: export.skipped.keys().any(|(_, skip)| skip.is_refusal()),
        }
    }
}
