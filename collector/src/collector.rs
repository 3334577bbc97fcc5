//! Wires the receiver, the writer and the judge to one store.

use std::path::PathBuf;
use std::sync::Arc;

use coroner_lifecycle::Lapse;

use crate::judge::Judge;
use crate::queries::Queries;
use crate::read::{AttributeNames, Privacy, Rules};
use crate::receiver::{self, Intake};
use crate::store::{Backlog, Store, StoreError, Writer};

pub struct Settings {
    pub data: PathBuf,
    pub silence: Lapse,
    pub attribute_names: AttributeNames,
    pub privacy: Privacy,
}

pub struct Collector {
    store: Arc<Store>,
    backlog: Arc<Backlog>,
    intake: Arc<Intake>,
    writer: Writer,
    judge: Judge,
    silence: Lapse,
}

impl Collector {
    pub fn open(settings: Settings) -> Result<Self, StoreError> {
        let store = Arc::new(Store::open(&settings.data)?);
        let rules = Rules::new(&settings.attribute_names, settings.privacy, store.machine_key()?);
        let backlog = Arc::new(Backlog::default());
        let judge = Judge::start(&store, &backlog, settings.silence)?;
        let writer = Writer::start(&store, &backlog)?;
        let intake = Arc::new(Intake::new(rules, writer.queue(), Arc::clone(&backlog)));
        Ok(Self { store, backlog, intake, writer, judge, silence: settings.silence })
    }

    /// OTLP over HTTP and gRPC, and nothing else.
    pub fn ingest_routes(&self) -> axum::Router {
        receiver::routes(Arc::clone(&self.intake))
    }

    pub fn queries(&self) -> Queries {
        Queries::new(Arc::clone(&self.store), Arc::clone(&self.backlog), self.silence)
    }

    /// Finishes the writes that are queued, and leaves the database as one file.
    pub fn close(self) -> Result<(), StoreError> {
        self.writer.stop();
        self.judge.stop();
        self.store.checkpoint()
    }
}
