//! Sends each verdict to an `otlp` destination when it is reached or changes, at least once.

use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::outbox::{Progress, Step};
use coroner_model::store::SessionItem;
use coroner_model::{Backend, Cursor, Filter, SessionSearch, StoreError};
use opentelemetry::logs::AnyValue;

use crate::delivery::{Log, Otlp};

const PAGE: usize = 2000;
/// Of the verdicts that are sent before progress is stored, so that a failure repeats little.
const LONGEST_STRETCH: SignedDuration = SignedDuration::minutes(10);

pub struct Forwarder {
    destination: String,
    otlp: Otlp,
    /// A new destination gets no history.
    started_at: Time,
    /// It runs ahead of what is stored while there is nothing to send.
    sent_through: Option<Time>,
}

impl Forwarder {
    pub fn new(destination: &str, otlp: &Otlp, started_at: Time) -> Self {
        Self {
            destination: destination.into(),
            otlp: otlp.clone(),
            started_at,
            sent_through: None,
        }
    }

    /// What a back end will never take must not hold up the rest.
    fn send(&self, items: &[SessionItem]) -> Result<(), String> {
        let Err(error) = self.otlp.send(&items[0].service, items.iter().map(log).collect()) else {
            return Ok(());
        };
        let is_too_large = error.contains("it answered 413");
        if is_too_large && items.len() > 1 {
            return items
                .chunks(items.len().div_ceil(2))
                .try_for_each(|half| self.send(half));
        } else if !is_too_large && !error.contains("it answered 400") {
            return Err(error);
        }
        tracing::warn!(
            destination = self.destination,
            error,
            "{} verdicts were refused, and are left out",
            items.len()
        );
        Ok(())
    }

    /// Returns whether it is worth another turn at once.
    pub fn forward(&mut self, backend: &dyn Backend) -> Result<bool, StoreError> {
        // No schedule can have a space in its name.
        let name = format!("otlp {}", self.destination);
        let store = |at| {
            backend.own_outbox().post(
                &name,
                Step::Ran(Progress {
                    ran_for: at,
                    covered_until: at,
                }),
                None,
                at,
            )
        };
        let after = match self.sent_through {
            Some(after) => after,
            None => match backend.own_outbox().schedule_progress(&name)? {
                Some(done) => done.covered_until,
                None => store(self.started_at).map(|()| self.started_at)?,
            },
        };
        self.sent_through = Some(after);
        let data = backend.snapshot()?;
        let judged_at = data.reader.progress()?.judged_at;
        let through = judged_at.min(after + LONGEST_STRETCH);
        if data.rebuild_progress.is_some() || through <= after {
            return Ok(false);
        }
        let mut search = SessionSearch {
            decided: Some((after, through)),
            limit: PAGE,
            ..SessionSearch::default()
        };
        let mut has_sent = false;
        loop {
            let mut items = data.reader.sessions(&Filter::default(), &search)?;
            search.cursor = items.get(PAGE - 1).map(|last| Cursor(last.started_at.0, last.id));
            items.retain(|item| (item.reason.is_some() || !item.findings.is_empty()) && backend.judges(&item.service));
            items.sort_by(|a, b| a.service.cmp(&b.service));
            for own in items.chunk_by(|a, b| a.service == b.service) {
                if let Err(error) = self.send(own) {
                    tracing::warn!(
                        destination = self.destination,
                        error,
                        "verdicts could not be forwarded, and will be tried again"
                    );
                    return Ok(false);
                }
                has_sent = true;
            }
            if search.cursor.is_none() {
                break;
            }
        }
        if has_sent {
            store(through)?;
        }
        self.sent_through = Some(through);
        Ok(through < judged_at)
    }
}

fn log(item: &SessionItem) -> Log {
    fn text(value: Option<impl ToString>) -> Option<AnyValue> {
        value.map(|value| value.to_string().into())
    }
    fn list(values: impl Iterator<Item = impl ToString>) -> Option<AnyValue> {
        let values: Vec<_> = values.map(|value| value.to_string()).collect();
        (!values.is_empty()).then(|| values.into_iter().collect())
    }
    let attributes = [
        ("coroner.session.id", text(Some(item.id))),
        ("coroner.session.state", text(Some(&item.state))),
        ("coroner.reason", text(item.reason)),
        ("coroner.cause", text(item.cause)),
        ("coroner.owner", text(item.reason.and_then(|reason| reason.owner()))),
        ("coroner.basis", text(item.basis)),
        ("coroner.confidence", text(item.confidence)),
        ("coroner.death", Some(item.death.into())),
        ("coroner.findings", list(item.findings.iter())),
        (
            "coroner.problems",
            list(item.problem_keys().map(|key| key.id(&item.service))),
        ),
        ("coroner.calls", Some((item.calls as i64).into())),
        ("service.version", text(item.version.as_ref())),
        ("service.instance.id", text(item.instance_id.as_ref())),
        ("mcp.session.id", text(item.session_id.as_ref())),
        ("mcp.client.name", text(item.client.as_ref())),
        ("mcp.client.version", text(item.client_version.as_ref())),
    ];
    Log {
        event: "coroner.verdict",
        at: item.ended_at.unwrap_or(item.last_seen_at).0,
        is_bad: item.problem_keys().next().is_some(),
        body: item.title(),
        attributes: attributes
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
    }
}
