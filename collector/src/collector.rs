//! Wires the receiver, the writer and the judge to one store.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use coroner_lifecycle::Lapse;

use crate::import::Importer;
use crate::judge::Judge;
use crate::queries::Queries;
use crate::read::{AttributeNames, Privacy, Rules};
use crate::receiver::{self, IngestKey, Intake, Limits};
use crate::store::outbox::Outbox;
use crate::store::{Store, StoreError, Writer};
use crate::upkeep::{Retention, Upkeep};

pub const DEFAULT_SILENCE: Lapse = Lapse::minutes(30);

#[derive(Default)]
pub struct Settings {
    pub data: PathBuf,
    /// None keeps the one that the stored verdicts were made with.
    pub silence: Option<Lapse>,
    pub attribute_names: AttributeNames,
    pub privacy: Privacy,
    pub limits: Limits,
    /// With none, anyone may send.
    pub keys: Vec<IngestKey>,
    /// With none, nothing is deleted.
    pub retention: Option<Retention>,
}

pub struct Collector {
    store: Arc<Store>,
    intake: Arc<Intake>,
    rules: Arc<Rules>,
    writer: Writer,
    judge: Judge,
    upkeep: Upkeep,
    caretaker: JoinHandle<()>,
    silence: Lapse,
}

impl Collector {
    pub fn open(settings: Settings) -> Result<Self, StoreError> {
        let cap = settings.retention.as_ref().and_then(|retention| retention.max_size);
        let store = Arc::new(Store::open(&settings.data, cap.map(|size| size.0))?);
        let rules = Arc::new(Rules::new(&settings.attribute_names, settings.privacy, store.machine_key()?));
        let silence = settings.silence.or(Judge::stored_silence(&store)?).unwrap_or(DEFAULT_SILENCE);
        let judge = Judge::start(&store, silence)?;
        let writer = Writer::start(&store);
        let intake = Arc::new(Intake::new(&rules, writer.queue(), &store, settings.limits, &settings.keys));
        let upkeep = Upkeep { store: Arc::clone(&store), eraser: judge.eraser.clone(), rules: Arc::clone(&rules) };
        let own = upkeep.clone();
        let caretaker =
            std::thread::spawn(move || settings.retention.into_iter().for_each(|retention| own.run(retention.keep)));
        Ok(Self { upkeep, caretaker, store, intake, rules, writer, judge, silence })
    }

    /// OTLP over HTTP and gRPC, and nothing else.
    pub fn ingest_routes(&self) -> axum::Router {
        receiver::routes(Arc::clone(&self.intake))
    }

    pub fn importer(&self) -> Importer {
        Importer { rules: Arc::clone(&self.rules), queue: self.writer.queue(), store: Arc::clone(&self.store) }
    }

    pub fn upkeep(&self) -> Upkeep {
        self.upkeep.clone()
    }

    pub fn outbox(&self) -> Outbox {
        Outbox(Arc::clone(&self.store))
    }

    /// For the listener, which turns connections away before any request reaches the receiver.
    pub fn deferral_counter(&self) -> impl Fn(&'static str) + Clone + Send + Sync + use<> {
        let store = Arc::clone(&self.store);
        move |reason| store.health.defer(reason)
    }

    pub fn queries(&self) -> Queries {
        Queries::new(Arc::clone(&self.store), Arc::clone(&self.judge.fleet), self.silence)
    }

    /// Finishes the writes that are queued, and leaves the database as one file.
    pub fn close(self) -> Result<(), StoreError> {
        self.store.backlog.stop();
        self.writer.stop();
        self.judge.stop();
        _ = self.caretaker.join();
        self.store.close()
    }
}
