//! The questions that pages ask. Each is answered from the moment at which it is asked.

mod calls;
mod counts;
mod processes;
mod sessions;
mod verdicts;

use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::outbox::{Message, Posted};
use coroner_model::store::{Decision, MessageQueries, Reader};

use crate::connection::ClickHouse;

pub struct Queries {
    store: ClickHouse,
    collector: Id,
}

impl Queries {
    pub fn new(store: ClickHouse, collector: Id) -> Self {
        Self { store, collector }
    }
}

impl Reader for Queries {
    fn fork(&self) -> Option<Box<dyn Reader>> {
        Some(Box::new(Self::new(self.store.clone(), self.collector)))
    }
}

impl MessageQueries for Queries {
    fn messages(&self) -> Result<Vec<Posted>> {
        self.store.messages()
    }

    fn message(&self, id: i64) -> Result<Option<Message>> {
        self.store.message(id)
    }

    fn decisions(&self) -> Result<Vec<Decision>> {
        self.store.decisions()
    }
}

/// The least of some values that so many in a hundred do not exceed. `values` is an array.
fn quantile(values: &str, percent: u32) -> String {
    format!("arrayElementOrNull(arraySort({values}), intDiv(length({values}) * {percent} + 99, 100))")
}
