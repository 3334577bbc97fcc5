//! Opens a data folder: its store, and a collector over that.

use std::path::Path;
use std::sync::Arc;

use coroner_collector::{Collector, Settings};
use coroner_duckdb::DuckDb;
use coroner_model::Result;
use coroner_model::store::Publishing;

pub fn open(folder: &Path, mut settings: Settings, may_migrate: bool) -> Result<Arc<Collector>> {
    let cap = settings
        .retention
        .as_ref()
        .and_then(|retention| retention.max_size)
        .map(|size| size.0);
    let store = Arc::new(DuckDb::open(folder, coroner_duckdb::Settings { cap, may_migrate })?);
    // Only `serve` moves a folder in.
    if settings.retention.is_none() && store.publication()?.is_none() {
        settings.history = None;
    }
    let collector = Collector::open(store.clone(), settings)?;
    store.discard_copy_from_before_upgrade();
    Ok(Arc::new(collector))
}
