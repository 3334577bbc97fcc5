//! Wires the receiver, the writer and the judge to one store.

use std::path::PathBuf;
use std::sync::Arc;

use coroner_lifecycle::Lapse;

use crate::import::Importer;
use crate::judge::Judge;
use crate::queries::Queries;
use crate::read::{AttributeNames, Privacy, Rules};
use crate::receiver::{self, Intake};
use crate::store::{Backlog, Store, StoreError, Writer};

pub const DEFAULT_SILENCE: Lapse = Lapse::minutes(30);

#[derive(Default)]
pub struct Settings {
    pub data: PathBuf,
    /// None keeps the one that the stored verdicts were made with.
    pub silence: Option<Lapse>,
    pub attribute_names: AttributeNames,
    pub privacy: Privacy,
}

pub struct Collector {
    store: Arc<Store>,
    backlog: Arc<Backlog>,
    intake: Arc<Intake>,
    rules: Arc<Rules>,
    writer: Writer,
    judge: Judge,
    silence: Lapse,
}

impl Collector {
    pub fn open(settings: Settings) -> Result<Self, StoreError> {
        let store = Arc::new(Store::open(&settings.data)?);
        let rules = Arc::new(Rules::new(&settings.attribute_names, settings.privacy, store.machine_key()?));
        let silence = settings.silence.or(Judge::stored_silence(&store)?).unwrap_or(DEFAULT_SILENCE);
        let backlog = Arc::new(Backlog::default());
        let judge = Judge::start(&store, &backlog, silence)?;
        let writer = Writer::start(&store, &backlog)?;
        let intake = Arc::new(Intake::new(Arc::clone(&rules), writer.queue(), Arc::clone(&backlog)));
        Ok(Self { store, backlog, intake, rules, writer, judge, silence })
    }

    /// OTLP over HTTP and gRPC, and nothing else.
    pub fn ingest_routes(&self) -> axum::Router {
        receiver::routes(Arc::clone(&self.intake))
    }

    pub fn importer(&self) -> Importer {
        Importer { rules: Arc::clone(&self.rules), queue: self.writer.queue(), backlog: Arc::clone(&self.backlog) }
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
