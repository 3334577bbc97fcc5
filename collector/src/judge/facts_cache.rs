//! The encoded facts of the rows that are still to be reviewed, such as open sessions.
//!
//! The store compresses facts in blocks. To read a few hundred idle witnesses' among a fleet's, it would decompress all.

use coroner_lifecycle::{Facts, Id, Time};
use coroner_model::Result;
use coroner_model::store::{Entry, ToJudge, Transaction, VerdictRow};
use foldhash::HashMap;

const MOST_BYTES: usize = 256 << 20;
const MOST_AT_THE_START: usize = 500_000;
const LOADED_AT_ONCE: usize = 20_000;

/// Each comes with its row's digest, so one that is outdated, or was never committed, is not used.
#[derive(Default)]
pub struct FactsCache {
    by_row: HashMap<Id, (Id, Vec<u8>)>,
    bytes: usize,
}

impl FactsCache {
    pub fn load(transaction: &dyn Transaction) -> Result<Self> {
        let mut cache = Self::default();
        let entries = transaction.entries_to_judge(ToJudge::DueForReview(Time(i64::MAX), MOST_AT_THE_START))?;
        for entries in entries.chunks(LOADED_AT_ONCE) {
            let digests = HashMap::from_iter(entries.iter().map(|entry| (entry.id, entry.digest)));
            for facts in transaction.facts(entries)? {
                cache.insert(facts.id, digests[&facts.id], postcard::to_stdvec(&facts)?);
            }
        }
        Ok(cache)
    }

    /// In no order.
    pub fn facts(&self, transaction: &dyn Transaction, entries: &[Entry]) -> Result<Vec<Facts>> {
        let missing = Vec::from_iter(entries.iter().filter(|entry| self.get(entry).is_none()).copied());
        let mut all = transaction.facts(&missing)?;
        for encoded in entries.iter().filter_map(|entry| self.get(entry)) {
            all.push(postcard::from_bytes(encoded)?);
        }
        Ok(all)
    }

    pub fn replace(&mut self, outdated: &[Entry], rows: Vec<VerdictRow>) {
        outdated.iter().for_each(|entry| self.remove(entry.id));
        for row in rows.into_iter().filter(|row| row.review_at.is_some()) {
            self.insert(row.id, row.digest, row.facts);
        }
        self.by_row.shrink_to(2 * self.by_row.len());
    }

    fn get(&self, entry: &Entry) -> Option<&[u8]> {
        let (digest, encoded) = self.by_row.get(&entry.id)?;
        (*digest == entry.digest).then_some(encoded)
    }

    fn insert(&mut self, row: Id, digest: Id, mut encoded: Vec<u8>) {
        self.remove(row);
        if self.bytes + encoded.len() <= MOST_BYTES {
            encoded.shrink_to_fit();
            self.bytes += encoded.len();
            self.by_row.insert(row, (digest, encoded));
        }
    }

    fn remove(&mut self, row: Id) {
        self.bytes -= self.by_row.remove(&row).map_or(0, |(_, encoded)| encoded.len());
    }
}

#[cfg(test)]
mod tests {
    use coroner_model::row::{Cell, Row};

    use super::*;

    fn row(facts: &[u8], review_at: Option<Time>) -> VerdictRow {
        VerdictRow {
            facts: facts.into(),
            digest: Id::of(&[facts]),
            review_at,
            ..VerdictRow::read(&[Cell::Flag(None); VerdictRow::COLUMNS.len()])
        }
    }

    #[test]
    fn it_gives_facts_only_for_the_row_that_they_came_with_and_keeps_none_of_an_ended_one() {
        let mut cache = FactsCache::default();
        let soon = Some(Time(1));
        let [first, second] = [b"first", b"later"].map(|facts| row(facts, soon).entry());
        cache.replace(&[], vec![row(b"first", soon)]);
        assert_eq!([cache.get(&first), cache.get(&second)], [Some(&b"first"[..]), None]);

        // Had this transaction failed, the store would still give the first.
        cache.replace(&[first], vec![row(b"later", soon)]);
        assert_eq!([cache.get(&first), cache.get(&second)], [None, Some(&b"later"[..])]);

        cache.replace(&[second], vec![row(b"ended", None)]);
        assert_eq!((cache.by_row.capacity(), cache.bytes), (0, 0));
    }
}
