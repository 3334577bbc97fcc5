//! Wires the receiver, the writer and the judge to one store.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex};

use coroner_hosts::{explain, log};
use coroner_lifecycle::SignedDuration;
use coroner_model::analysis::Snapshot;
use coroner_model::outbox::Outbox;
use coroner_model::store::{Decision, Erased, Export, SqlResult, Store};
use coroner_model::supervisor::{self, Worker};
use coroner_model::{Backend, Clock, DeleteRequest, Health, ImportError, Imported, Result, StoreError, lock};

use crate::history::{self, HistorySettings, Membership, Publisher};
use crate::import::{ImportOptions, Importer};
use crate::judge::Judge;
use crate::maintenance::{Expiry, Maintenance, Retention};
use crate::pipeline::{Pipeline, Queue};
use crate::read::{AttributeNames, IngestConfig, Machines, Privacy};
use crate::receiver::{self, IngestKey, Limits, Receiver, Witnesses};

pub const DEFAULT_SILENCE: SignedDuration = SignedDuration::minutes(30);

#[derive(Default)]
pub struct Settings {
    /// None keeps the one that the stored verdicts were made with.
    pub silence: Option<SignedDuration>,
    pub attribute_names: AttributeNames,
    pub privacy: Privacy,
    pub limits: Limits,
    pub witnesses: Witnesses,
    /// With none, anyone may send.
    pub keys: Vec<IngestKey>,
    /// A server's. With none, nothing is deleted.
    pub retention: Option<Retention>,
    pub history: Option<HistorySettings>,
    pub clock: Clock,
}

pub struct Collector {
    pipeline: Arc<Pipeline>,
    queue: Queue,
    receiver: Arc<Receiver>,
    importer: Importer,
    judge: Judge,
    maintenance: Maintenance,
    publisher: Option<Arc<Publisher>>,
    workers: Mutex<Vec<Worker>>,
    silence: SignedDuration,
}

impl Collector {
    pub fn open(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let Retention { max_size, min_free, .. } = settings.retention.clone().unwrap_or_default();
        if settings.history.is_none() && store.publication()?.is_some() {
            return Err(StoreError::NeedsHistory(store.folder().into()));
        }
        let pipeline = Arc::new(Pipeline::open(Arc::clone(&store), max_size, min_free, settings.clock)?);
        let mut key = [0; 16];
        getrandom::fill(&mut key).expect("the system has a source of randomness");
        let join = |history: HistorySettings| {
            let id = history::join(&*store, &*history.store, store.machine_key(key)?)?;
            pipeline.backlog.expect_publishing();
            Ok::<_, StoreError>((history, id))
        };
        let joined = settings.history.map(join).transpose()?;
        let expiry = settings
            .retention
            .map(|retention| Expiry::open(&pipeline, retention.keep))
            .transpose()?;
        let machines = Machines::new(store.machine_key(key)?, store.machine_aliases()?);
        let config = Arc::new(IngestConfig::new(&settings.attribute_names, settings.privacy, machines));
        let silence = settings.silence.or(store.stored_silence()?).unwrap_or(DEFAULT_SILENCE);

        let mut workers = Vec::new();
        let judge = Judge::start(&pipeline, silence, &mut workers)?;
        let queue = Queue::start(&pipeline, &mut workers);
        let publish = |(history, id)| {
            let membership = Membership::new(
                &pipeline,
                &history,
                id,
                store.retention()?.0,
                settings.witnesses.shares.clone(),
            );
            Publisher::start(&pipeline, &judge, history, membership, silence, &mut workers)
        };
        let publisher = joined.map(publish).transpose()?;
        let receiver = Arc::new(Receiver::new(
            &config,
            queue.clone(),
            &pipeline,
            settings.limits,
            &settings.keys,
            settings.witnesses.within(silence),
            publisher.clone(),
        )?);
        let maintenance = Maintenance {
            pipeline: Arc::clone(&pipeline),
            judge: judge.clone(),
            config: Arc::clone(&config),
            importing: Arc::default(),
            publisher: publisher.clone(),
        };
        maintenance.undo_unfinished_imports()?;
        if let Some(mut expiry) = expiry {
            let own = maintenance.clone();
            workers.push(supervisor::spawn("maintenance", move || own.run(&mut expiry)));
            let own = maintenance.clone();
            workers.push(supervisor::spawn("monitor", move || own.watch()));
        }
        let importer = Importer {
            pipeline: Arc::clone(&pipeline),
            config,
            maintenance: maintenance.clone(),
            receiver: Arc::clone(&receiver),
            queue: queue.clone(),
        };
        Ok(Self {
            pipeline,
            queue,
            receiver,
            importer,
            judge,
            maintenance,
            publisher,
            workers: Mutex::new(workers),
            silence,
        })
    }

    /// OTLP over HTTP and gRPC, and nothing else.
    pub fn ingest_routes(&self) -> axum::Router {
        receiver::routes(Arc::clone(&self.receiver))
    }

    /// For the listener, which turns connections away before any request reaches the receiver.
    pub fn deferral_counter(&self) -> impl Fn(&'static str) + Clone + Send + Sync + use<> {
        let pipeline = Arc::clone(&self.pipeline);
        move |reason| pipeline.health.defer(reason)
    }

    /// Finishes the writes that are queued, and leaves the database as one file.
    pub fn close(&self) -> Result<()> {
        self.pipeline.backlog.stop();
        self.queue.stop();
        self.publisher.iter().for_each(|publisher| publisher.leave());
        lock(&self.workers).drain(..).for_each(Worker::join);
        self.maintenance.save_machine_aliases()?;
        self.pipeline.close()
    }

    fn refuse_with_history(&self, advice: &str) -> Result<()> {
        let refusal = |_| {
            Err(StoreError::Query(format!(
                "This collector's data is in ClickHouse. {advice}."
            )))
        };
        self.publisher.as_ref().map_or(Ok(()), refusal)
    }

    fn copy(&self, write: impl FnOnce(&std::path::Path) -> Result<()>) -> Result<File> {
        let scratch = self.pipeline.scratch(self.pipeline.used())?;
        let path = scratch.path().join("copy");
        write(&path)?;
        File::open(path).map_err(|cause| self.pipeline.unusable(cause))
    }
}

impl Backend for Collector {
    fn snapshot(&self) -> Result<Snapshot> {
        let Pipeline { backlog, store, .. } = &*self.pipeline;
        let config = Arc::clone(&self.maintenance.config);
        let publisher = self.publisher.as_deref();
        let published = |publisher: &Publisher| {
            publisher
                .membership
                .check()
                .map(|()| publisher.history.read(publisher.author.collector))
        };
        // In this order, so that when `pending` is 0 the snapshot shows everything that was acknowledged.
        Ok(Snapshot {
            health: self.health(),
            rebuild_progress: backlog
                .rebuild_progress()
                .or(publisher.and_then(Publisher::rebuild_progress)),
            reader: publisher.map_or_else(|| store.read(), published)?,
            answers: Default::default(),
            has_history: publisher.is_some(),
            clickhouse_errors: publisher.map(Publisher::errors).unwrap_or_default(),
            fleet: Arc::clone(&lock(&self.judge.fleet)),
            now: self.clock().now(),
            habits: coroner_hosts::habits,
            hashes: Arc::new(move |name| {
                config
                    .machines
                    .all_hashes(name)
                    .chain(config.machines.customer(name))
                    .collect()
            }),
            shares: publisher.map_or_else(
                || self.receiver.witnesses.shares.clone(),
                |publisher| publisher.membership.shares(),
            ),
        })
    }

    fn outbox(&self) -> &dyn Outbox {
        self.publisher
            .as_ref()
            .map_or(self.own_outbox(), |publisher| &*publisher.history)
    }

    fn own_outbox(&self) -> &dyn Outbox {
        &*self.pipeline.store
    }

    fn sends(&self, name: &str) -> bool {
        self.publisher
            .as_ref()
            .is_none_or(|publisher| publisher.membership.sends(name))
    }

    fn judges(&self, service: &str) -> bool {
        self.publisher
            .as_ref()
            .is_none_or(|publisher| publisher.membership.has_claimed(service))
    }

    fn decide(&self, decision: &Decision) -> Result<()> {
        match &self.publisher {
            Some(publisher) => publisher.history.add_decision(decision),
            None => self.pipeline.store.add_decision(decision),
        }
    }

    fn clock(&self) -> &Clock {
        &self.pipeline.clock
    }

    fn silence(&self) -> SignedDuration {
        self.silence
    }

    fn fault(&self) -> Option<&'static str> {
        self.pipeline.health.fault_words()
    }

    fn health(&self) -> Health {
        let Pipeline { backlog, health, .. } = &*self.pipeline;
        let pending = backlog.pending();
        Health {
            pending,
            lag: if pending == 0 {
                SignedDuration::ZERO
            } else {
                backlog.lag()
            },
            fault: self.fault(),
            deferred: health.deferred(),
            database_bytes: self.pipeline.size(),
        }
    }

    fn import(&self, input: &mut dyn Read, options: &[(String, String)]) -> Result<Imported, ImportError> {
        self.importer.import(input, &ImportOptions::of(options)?)
    }

    fn explain(&self, text: &str, options: &[(String, String)], is_a_paste: bool) -> Option<String> {
        let given = ImportOptions::of(options).ok()?;
        let options = log::Options {
            file_name: &given.file_name,
            service: given.service.as_ref(),
            server: given.server.as_ref(),
            machine: None,
        };
        let explanation = explain::of_text(text, options, given.zone);
        (is_a_paste || explanation.launches.iter().any(|launch| launch.host.is_some()))
            .then(|| explanation.render(explain::Output::Text))
    }

    fn sql(&self, query: &str) -> Result<SqlResult> {
        self.refuse_with_history("Query the views sessions, calls and findings there, with `clickhouse client`")?;
        self.pipeline
            .store
            .sql(query, &|| self.pipeline.backlog.state().stopping)
    }

    fn export(&self, export: &Export) -> Result<File> {
        self.copy(|to| match &self.publisher {
            Some(publisher) => {
                let mut file = File::create(to).map_err(|cause| self.pipeline.unusable(cause))?;
                publisher.history.export(export, &mut file)
            }
            None => self.pipeline.store.export(export, to),
        })
    }

    fn backup(&self) -> Result<File> {
        self.refuse_with_history("Back it up there, with its `BACKUP DATABASE` statement")?;
        self.pipeline.flush()?;
        self.copy(|to| self.pipeline.store.backup(to))
    }

    fn preview(&self, request: &DeleteRequest) -> Result<Erased> {
        self.maintenance.preview(request)
    }

    fn delete(&self, request: &DeleteRequest) -> Result<Erased> {
        self.maintenance.delete(request)
    }
}
