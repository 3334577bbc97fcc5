//! What a folder does once, before it first publishes.

use coroner_lifecycle::{Id, Time};
use coroner_model::store::{History, Publication, Store};
use coroner_model::{Result, StoreError};

/// Gives the folder's id as a collector. One that has joined before needs no answer from the history.
pub fn join(store: &dyn Store, history: &dyn History, own_key: [u8; 16]) -> Result<Id> {
    if let Some(publication) = store.publication()? {
        return Ok(publication.collector);
    }
    history.prepare()?;
    let shared_key = history.machine_key(own_key)?;
    if store.flushed_through()? == 0 {
        store.replace_machine_key(shared_key, &history.machine_aliases(&[])?)?;
        // A replacement must not cut the history short because it was given no retention.
        let keeps = history.cluster()?.members.into_values().map(|(member, _)| member.keep);
        if let Some(longest) = keeps.max_by_key(|keep| keep.map_or(i64::MAX, |keep| keep.0)) {
            store.set_retention(longest, Time(i64::MAX))?;
        }
    } else if shared_key != own_key {
        return Err(other_key());
    }
    history.move_in(&store.belongings()?)?;
    let collector = Id(getrandom::u64().expect("the system has a source of randomness"));
    store.begin_publishing(&Publication {
        collector,
        batch: 0,
        horizon: Time(0),
        has_caught_up: false,
    })?;
    if store.flushed_through()? > 0 {
        tracing::warn!("This folder is moving into ClickHouse. That is done when `pending` in the status is 0.");
    }
    Ok(collector)
}

pub fn other_key() -> StoreError {
    StoreError::History(
        "its machines and customers were hashed with another key than this folder's. \
         Move this folder into a database of its own, with [clickhouse] database"
            .into(),
    )
}
