//! The thread that writes reports and alerts into the outbox when they are due and delivers from it, and those that
//! forward verdicts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};

use std::time::Duration;

use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::outbox::{Delivery, Message, Step};
use coroner_model::{Backend, Clock, StoreError, Timestamp, supervisor};
use serde_json::{Value, json};

use super::alerts::AlertContext;
use super::config::{Format, Trigger};
use super::{Alert, Destination, Report, Reporting, Schedule, delivery};
use crate::document::{Block, Document, unlinked};
use crate::forwarder::Forwarder;
use crate::text;

const ROUND: Duration = Duration::from_secs(1);
const FORWARDING_ROUND: Duration = Duration::from_secs(3);
const FIRST_RETRY: SignedDuration = SignedDuration::secs(2);
const LONGEST_RETRY: SignedDuration = SignedDuration::minutes(60);
/// About three days of them.
const MOST_ATTEMPTS: u32 = 80;
/// For each alert and trigger. Anyone can send data, so anyone could otherwise flood a channel.
const MOST_STARTS_IN_AN_HOUR: usize = 20;
const LONGEST_SUBJECT: usize = 150;

pub struct Notifier {
    /// Each thread runs until its sender is dropped.
    threads: Vec<(mpsc::SyncSender<()>, supervisor::Worker)>,
}

struct Worker {
    settings: Reporting,
    backend: Arc<dyn Backend>,
    opened_at: Time,
    /// For each alert.
    looked_at: Vec<Time>,
    recent_starts: RefCell<Vec<(String, Trigger, Time)>>,
    running: mpsc::Receiver<()>,
}

impl Notifier {
    pub fn start(backend: Arc<dyn Backend>, settings: Reporting) -> Self {
        let forwarders = settings
            .destinations
            .iter()
            .filter_map(|(name, destination)| match destination {
                Destination::Otlp(otlp) => Some(Forwarder::new(name, otlp, backend.clock().now())),
                _ => None,
            });
        let mut threads: Vec<_> = forwarders
            .map(|forwarder| keep_forwarding(forwarder, Arc::clone(&backend)))
            .collect();
        let (running, watch) = mpsc::sync_channel(0);
        let looked_at = vec![Time(0); settings.alerts.len()];
        let mut worker = Worker {
            settings,
            opened_at: backend.clock().now(),
            backend,
            looked_at,
            recent_starts: RefCell::default(),
            running: watch,
        };

        let thread = supervisor::spawn("notifier", move || {
            while worker.running.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
                for work in [Worker::write, Worker::deliver] {
                    // A report that panics each time must not keep the others from being delivered.
                    match supervisor::guard("notifier", || work(&mut worker)).flatten() {
                        // That has been logged. Until the collectors have caught up, any service would seem silent.
                        Err(StoreError::History(_)) => worker.opened_at = worker.now(),
                        Err(error) if worker.backend.fault().is_none() => {
                            tracing::warn!(%error, "reports and alerts will be tried again");
                        }
                        _ => {}
                    }
                }
            }
        });
        threads.push((running, thread));
        Self { threads }
    }

    /// Lets a delivery that is under way finish, so that it is recorded and not repeated.
    pub fn stop(self) {
        let (senders, threads): (Vec<_>, Vec<_>) = self.threads.into_iter().unzip();
        drop(senders);
        threads.into_iter().for_each(supervisor::Worker::join);
    }
}

fn keep_forwarding(mut forwarder: Forwarder, backend: Arc<dyn Backend>) -> (mpsc::SyncSender<()>, supervisor::Worker) {
    let (running, watch) = mpsc::sync_channel(0);
    let thread = supervisor::spawn("forwarder", move || {
        let mut wait = Duration::ZERO;
        while watch.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let is_behind = forwarder.forward(&*backend).inspect_err(|error| {
                if !matches!(error, StoreError::History(_)) {
                    tracing::warn!(%error, "verdicts will be forwarded later");
                }
            });
            wait = if is_behind.unwrap_or_default() {
                Duration::ZERO
            } else {
                FORWARDING_ROUND
            };
        }
    });
    (running, thread)
}

impl Worker {
    fn now(&self) -> Time {
        self.backend.clock().now()
    }

    /// With verdicts that lag behind, or a database that cannot hear, a message would be wrong.
    fn write(&mut self) -> Result<(), StoreError> {
        if self.backend.fault().is_some() {
            self.opened_at = self.now();
        }
        if self.backend.fault().is_some() || !self.backend.snapshot()?.is_current()? {
            return Ok(());
        }
        self.settings
            .schedules
            .iter()
            .filter(|schedule| self.backend.sends(&schedule.name))
            .try_for_each(|schedule| self.report(schedule))?;
        for (index, alert) in self.settings.alerts.iter().enumerate() {
            if self.backend.sends(&alert.name) && self.now() - self.looked_at[index] >= alert.every.into() {
                self.watch(alert)?;
                self.looked_at[index] = self.now();
            }
        }
        Ok(())
    }

    fn report(&self, schedule: &Schedule) -> Result<(), StoreError> {
        let name = &schedule.name;
        let silence = self.backend.silence();
        let Some(done) = self.backend.outbox().schedule_progress(name)? else {
            return self
                .backend
                .outbox()
                .post(name, Step::Ran(schedule.begin(self.now(), silence)), None, self.now());
        };
        let Some(due) = schedule.due(done, self.now(), silence) else {
            return Ok(());
        };
        let filter = schedule
            .filter
            .filter()
            .during(Some(done.covered_until), Some(due.covered_until));
        let report = Report::of(&self.backend.snapshot()?, &filter)?;
        let message = self.settings.compose(
            "report",
            name,
            schedule.format,
            report.document(self.settings.dashboard_url.as_deref()),
            &json!(report),
        );
        self.backend
            .outbox()
            .post(name, Step::Ran(due), Some((&message, &schedule.to)), self.now())
    }

    fn watch(&self, alert: &Alert) -> Result<(), StoreError> {
        let raised = self.backend.outbox().raised(&alert.name)?;
        let concerns = alert.concerns(&AlertContext {
            data: &self.backend.snapshot()?,

            listening_since: self.opened_at,
            raised: &raised,
        })?;
        let post = |step, kind, subject: String, detail: &str, link: Option<String>, data: Value| {
            let mut document = Document::new(subject);
            document.paragraph(detail);
            document
                .blocks
                .extend(link.map(|url| Block::Link("Open the problem", url)));
            let message = self.settings.compose(kind, &alert.name, alert.format, document, &data);
            self.backend
                .outbox()
                .post(&alert.name, step, Some((&message, &alert.to)), self.now())
        };
        let mut recent = self.recent_starts.borrow_mut();
        recent.retain(|(.., at)| self.now() - *at < SignedDuration::minutes(60));
        for concern in concerns.iter().filter(|concern| !raised.contains_key(&concern.key)) {
            if recent
                .iter()
                .filter(|(name, trigger, _)| (name, trigger) == (&alert.name, &concern.trigger))
                .count()
                >= MOST_STARTS_IN_AN_HOUR
            {
                continue;
            }
            recent.push((alert.name.clone(), concern.trigger, self.now()));
            let key = &concern.key;
            let subject = &concern.subject;
            let detail = &concern.detail;
            let link = concern
                .problem
                .as_ref()
                .and_then(|problem| text::link(self.settings.dashboard_url.as_deref(), problem));
            let data = json!({"trigger": concern.trigger, "key": key, "detail": detail, "problem": concern.problem, "url": link});
            post(
                Step::Raised { key, subject },
                "alert",
                subject.clone(),
                detail,
                link,
                data,
            )?;
        }
        for (key, subject) in raised
            .iter()
            .filter(|(key, _)| concerns.iter().all(|concern| concern.key != **key))
        {
            let data = json!({"trigger": key.split(':').next(), "key": key});
            post(
                Step::Cleared { key },
                "all_clear",
                format!("Cleared: {subject}"),
                "This no longer shows in the data, or has been resolved or ignored.",
                None,
                data,
            )?;
        }
        Ok(())
    }

    /// A destination that has just failed is left alone for this round, so that it cannot hold up the others for long.
    fn deliver(&mut self) -> Result<(), StoreError> {
        let mut failing = BTreeSet::new();
        for delivery in self.backend.outbox().due(self.now())? {
            let is_stopping = self.running.try_recv() == Err(TryRecvError::Disconnected);
            let name = delivery.destination.clone();
            let attempts = delivery.attempts + 1;
            let Some(message) = self
                .backend
                .snapshot()?
                .reader
                .message(delivery.message)?
                .filter(|message| !is_stopping && !failing.contains(&name) && self.backend.sends(&message.name))
            else {
                continue;
            };
            // Recorded first: if that is impossible, sending would repeat itself every round.
            let wait = (FIRST_RETRY * (1 << delivery.attempts.min(20))).min(LONGEST_RETRY);
            let destination = self.settings.destinations.get(&name);
            let next_attempt_at =
                (attempts < MOST_ATTEMPTS && destination.is_some()).then(|| Timestamp(self.now() + wait));
            let mut tried = Delivery {
                attempts,
                next_attempt_at,
                ..delivery
            };
            self.backend.outbox().record(&tried)?;
            let sent = destination
                .ok_or("it is no longer in the configuration".to_owned().into())
                .and_then(|destination| destination.send(&message, &mut tried.settled));
            self.backend.outbox().record(&match sent {
                Ok(()) => Delivery {
                    next_attempt_at: None,
                    delivered_at: Some(Timestamp(self.now())),
                    ..tried
                },
                Err(delivery::Undelivered { cause: error, is_final }) => {
                    tracing::warn!(destination = name, attempts, error, "a message could not be delivered");
                    failing.insert(name);
                    Delivery {
                        error: Some(error),
                        next_attempt_at: next_attempt_at
                            .filter(|_| !is_final)
                            .map(|_| Timestamp(self.now() + wait)),
                        ..tried
                    }
                }
            })?;
        }
        Ok(())
    }
}

impl Reporting {
    fn compose(&self, kind: &str, name: &str, format: Format, mut document: Document, data: &Value) -> Message {
        document.blocks.extend(
            self.dashboard_url
                .clone()
                .map(|url| Block::Link("Open the dashboard", url)),
        );
        Message {
            id: Clock::system_time().0,
            kind: kind.into(),
            name: name.into(),
            format: format.extension().into(),
            subject: unlinked(&document.title).chars().take(LONGEST_SUBJECT).collect(),
            markdown: document.markdown(),
            html: document.html(),
            json: data.to_string(),
            slack: delivery::slack_message(&document).to_string(),
        }
    }

    pub fn send_test(&self, destination: &Destination) -> Result<(), String> {
        let mut document = Document::new("A test message from mcp-coroner".into());
        document.paragraph("Reports and alerts can reach this destination.");
        let message = self.compose("test", "test", Format::Html, document, &json!({}));
        destination
            .send(&message, &mut Vec::new())
            .map_err(|failure| failure.cause)
    }
}
