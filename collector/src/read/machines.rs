//! The keyed hashes under which machines and customers are stored.

use std::sync::Mutex;

use coroner_lifecycle::{Id, machine_pseudonym};
use foldhash::{HashMap, HashSet};

use coroner_model::lock;

/// The hash is made from the machine's pseudonym, so the witness, which sends only that, and an SDK, which sends the
/// raw id, agree. Schema 2 hashed the raw id, and a machine that it stored keeps that hash.
#[derive(Default)]
pub struct Machines {
    key: [u8; 16],
    earlier: HashSet<Id>,
    aliases: Mutex<Aliases>,
}

#[derive(Default)]
struct Aliases {
    by_pseudonym: HashMap<Id, Id>,
    unsaved: Vec<(Id, Id)>,
}

impl Machines {
    pub fn new(key: [u8; 16], earlier: Vec<(Id, Option<Id>)>) -> Self {
        let by_pseudonym = earlier
            .iter()
            .filter_map(|(machine, pseudonym)| Some(((*pseudonym)?, *machine)))
            .collect();
        Self {
            key,
            earlier: earlier.into_iter().map(|(machine, _)| machine).collect(),
            aliases: Mutex::new(Aliases {
                by_pseudonym,
                unsaved: Vec::new(),
            }),
        }
    }

    fn keyed(&self, text: &str) -> Id {
        Id::keyed(&self.key, &[text.to_lowercase().as_bytes()])
    }

    pub fn hash(&self, id_or_name: &str) -> Option<Id> {
        let name = super::identifier(id_or_name)?;
        let pseudonym = self.keyed(&machine_pseudonym(&name));
        if self.earlier.is_empty() {
            return Some(pseudonym);
        }
        let raw = self.keyed(&name);
        let mut aliases = lock(&self.aliases);
        if self.earlier.contains(&raw) && aliases.by_pseudonym.insert(pseudonym, raw).is_none() {
            aliases.unsaved.push((raw, pseudonym));
        }
        Some(aliases.by_pseudonym.get(&pseudonym).copied().unwrap_or(pseudonym))
    }

    /// People type an address in any case.
    pub fn customer(&self, id: &str) -> Option<Id> {
        let id = super::identifier(id)?.to_lowercase();
        Some(Id::keyed(&self.key, &[b"customer", id.as_bytes()]))
    }

    /// A witness may have sent the pseudonym before anyone showed whose it is. And a machine that was deleted goes on
    /// under its earlier hash until the next start, with no alias.
    pub fn all_hashes(&self, id_or_name: &str) -> impl Iterator<Item = Id> + use<> {
        let others = [&machine_pseudonym(id_or_name), id_or_name.trim()].map(|name| self.keyed(name));
        self.hash(id_or_name).into_iter().chain(others)
    }

    /// Each earlier hash with that of its pseudonym.
    pub fn take_new_aliases(&self) -> Vec<(Id, Id)> {
        std::mem::take(&mut lock(&self.aliases).unsaved)
    }
}
