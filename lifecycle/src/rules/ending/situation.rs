//! What a rule is given about the decisive event, and the evidence that any ending of that kind has.

use crate::facts::{End, ProcessEvents, Stop, TimedEvent};
use crate::rules::neighbours::{is_throw_away, shared_host};
use crate::rules::{Ending, Reason, Session};
use crate::termination::Termination;
use crate::{Basis, Cause, Confidence, Diagnosis, Facts, Owner, Sender, SignedDuration, Time};

/// A new copy this soon after the end counts as a restart.
const RESTART_WINDOW: SignedDuration = SignedDuration::minutes(10);
/// A successor can start while the old copy is still flushing its last records.
pub(super) const OVERLAP: SignedDuration = SignedDuration::secs(5);
/// A bridge that starts a process for each request stops it this soon after the reply.
const PER_REQUEST: SignedDuration = SignedDuration::millis(1500);
const LONGEST_PAUSE: SignedDuration = SignedDuration::secs(25);

/// A stop this soon after a cancellation follows from it. The C# SDK waits 5 s before its kill.
pub(super) const JUST_CANCELLED: SignedDuration = SignedDuration::secs(8);
/// A request that has been open for this long is slow.
pub(super) const SLOW: SignedDuration = SignedDuration::secs(5);
const JUST_WOKE: SignedDuration = SignedDuration::secs(60);
/// A host that stops all of its servers does so within this time.
const TOGETHER: SignedDuration = SignedDuration::secs(2);
/// A copy that is alive sends a heartbeat within this time, by default.
const BETWEEN_HEARTBEATS: SignedDuration = SignedDuration::secs(45);

/// The host's first stop request.
pub(super) struct Stopped<'a> {
    pub session: &'a Session<'a>,
    pub events: &'a ProcessEvents,
    pub stop: &'a Stop,
    pub host_lived_on: Option<bool>,
}

/// The end of a process that nobody had asked to stop.
pub(super) struct Exited<'a> {
    pub session: &'a Session<'a>,
    pub events: &'a ProcessEvents,
    pub end: &'a End,
    pub termination: &'a Termination,
}

impl Stopped<'_> {
    pub fn ending(&self, reason: Reason, confidence: Confidence) -> Ending {
        let may_be_anothers = self.events.stop_sender == Some(Sender::Unseen) && reason.owner() == Some(Owner::Host);
        let confidence = if self.stop.what.is_forced() || may_be_anothers {
            confidence.min(Confidence::Medium)
        } else {
            confidence
        };
        Ending::new(reason, Basis::Observed, confidence, self.stop.at)
    }

    /// An agent that pauses for a moment before it closes a server does so as evenly as a timer would.
    pub fn may_be_a_limit(&self, duration: SignedDuration) -> bool {
        duration >= LONGEST_PAUSE || self.session.habits().keeps_servers
    }

    /// This and `idle` leave out sleep.
    pub fn age(&self) -> SignedDuration {
        self.session
            .facts
            .awake_between(self.session.facts.started_at, self.stop.at)
    }

    pub fn idle(&self) -> SignedDuration {
        let facts = self.session.facts;
        let since = facts.requests.last_activity_at.unwrap_or(facts.started_at);
        facts.awake_between(since.min(self.stop.at), self.stop.at)
    }

    /// The request that the host was waiting for, by its tool or method, and for how long.
    pub fn awaited_request(&self) -> Option<(&str, SignedDuration)> {
        let is_awaited = self.stop.state.asked.is_none() && !was_passed_over(self.session.facts, self.stop);
        self.stop.open_request().filter(|_| is_awaited)
    }

    pub fn just_cancelled(&self) -> Option<&TimedEvent<Option<bool>>> {
        self.events
            .cancel
            .as_ref()
            .filter(|cancel| self.stop.at - cancel.at <= JUST_CANCELLED)
    }

    /// How long ago the machine woke and how long it had slept, if no request has come since.
    pub fn just_woke(&self) -> Option<(SignedDuration, SignedDuration)> {
        let (woke_at, slept) = self.events.woke_at(self.stop.at)?;
        let is_unused = self.session.facts.requests.last_served_at < Some(woke_at);
        (self.stop.at - woke_at <= JUST_WOKE && is_unused).then_some((self.stop.at - woke_at, slept))
    }

    /// The other services that the same host stopped at that moment.
    fn stopped_beside(&self) -> Option<String> {
        let facts = self.session.facts;
        let at = self.stop.at;
        let was_stopped = |other: &&Facts| {
            let stop = other.events.as_ref().and_then(|events| events.stop.as_ref());
            stop.is_some_and(|stop| (at - TOGETHER..=at + TOGETHER).contains(&stop.at))
        };
        let others = self
            .session
            .sessions_alive(at - TOGETHER, at)
            .map(|index| self.session.other(index));
        let services: std::collections::BTreeSet<&str> = others
            .filter(|other| other.origin.service != facts.origin.service && shared_host(facts, other).is_some())
            .filter(was_stopped)
            .map(|other| other.origin.service.as_str())
            .collect();
        let names = Vec::from_iter(services.iter().copied().take(8)).join(", ");
        (!services.is_empty()).then(|| format!("The host stopped its other servers at the same moment: {names}."))
    }

    /// From the first stop request to the forced one that followed it.
    pub fn grace(&self) -> Option<SignedDuration> {
        let (killed_at, _) = self
            .events
            .stops
            .iter()
            .skip(1)
            .find(|(_, request)| request.is_forced())?;
        let grace = *killed_at - self.stop.at;
        (self.host_lived_on.is_some() && grace >= SignedDuration::millis(50)).then_some(grace)
    }

    pub fn evidence(&self) -> Vec<String> {
        let steps = self
            .events
            .stops
            .iter()
            .enumerate()
            .map(|(index, (at, request))| match index {
                0 => format!("{request} {} after the start", *at - self.session.facts.started_at),
                _ => format!("{request} {} after that first one", *at - self.stop.at),
            });
        let mut sentences = vec![format!("Stop requests: {}.", steps.collect::<Vec<_>>().join(", then "))];
        let termination = self.events.end.as_ref().and_then(|end| end.what.termination.as_ref());
        if let Some(how @ (Termination::Status(_) | Termination::Signal(_))) = termination {
            sentences.push(format!("The server then ended with {how}."));
        }
        sentences.push(host_fate(self.host_lived_on).into());
        if self.host_lived_on == Some(true) {
            if self.events.stop_sender == Some(Sender::Unseen) {
                sentences
                    .push("Who sent the signal is not seen from inside the server. It is usually the host.".into());
            }
            sentences.extend(self.stopped_beside());
        }
        sentences
    }
}

impl Exited<'_> {
    pub fn ending(&self, reason: Reason, confidence: Confidence) -> Ending {
        Ending::new(reason, Basis::Observed, confidence, self.end.at)
    }

    /// A runtime that reports an error then exits or aborts. After any other signal, stderr is about something else.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        let diagnosis = self.end.what.diagnosis.as_ref()?;
        let is_reported = match self.termination {
            Termination::Signal(signal) => signal.to_string() == "SIGABRT" && diagnosis.is_an_exception(),
            other => other.killed_by().is_none(),
        };
        is_reported.then_some(diagnosis)
    }

    /// How it ended, and the tool whose call was open.
    pub fn signature(&self) -> crate::Signature {
        crate::Signature {
            tool: self.end.state.open_tool.clone(),
            ..crate::Signature::of(self.termination)
        }
    }

    pub fn evidence(&self) -> Vec<String> {
        let Self { end, termination, .. } = self;
        let age = end.at - self.session.facts.started_at;
        let sentences = [
            Some(format!(
                "It ended with {termination}, {age} after its start, with stdin open and no stop request."
            )),
            end.open_call()
                .map(|(tool, open_for)| format!("A call of {tool} had been open for {open_for}.")),
            end.state
                .frame
                .map(|size| format!("It left half a frame of {size} on stdout.")),
            Some(host_fate(self.events.host_lived_on()).into()),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// The copy that may have held the port or the lock.
pub(super) fn rival(session: &Session, ending: &Ending) -> Option<String> {
    ending
        .cause
        .filter(|cause| matches!(cause, Cause::PortInUse | Cause::DatabaseLocked))?;
    let was_alive = |other: &&Facts| {
        let end = other.events.as_ref().and_then(|events| events.end.as_ref());
        other.origin.service == session.facts.origin.service && end.is_none_or(|end| end.at > ending.at)
    };
    let mut others = session
        .sessions_alive(ending.at - BETWEEN_HEARTBEATS, ending.at)
        .map(|index| session.other(index));
    let other = others.find(was_alive)?;
    Some(format!(
        "Another copy of this server was alive on the machine then, and had been for {}.",
        ending.at - other.started_at
    ))
}

/// The host has gone on to other requests since the open one became slow, so it no longer waits for it.
pub(in crate::rules) fn was_passed_over<T>(facts: &Facts, event: &TimedEvent<T>) -> bool {
    let slow_since = event.at - event.state.quiet_for + SLOW;
    facts
        .requests
        .last_served_at
        .is_some_and(|served| served > slow_since && served <= event.at)
}

fn host_fate(lived_on: Option<bool>) -> &'static str {
    match lived_on {
        Some(true) => "The host was still running 5 s after the end.",
        Some(false) => "The host was gone within 5 s of the end.",
        None => "Whether the host kept running was not seen.",
    }
}

/// When the next working copy started on this machine, if one did soon.
pub(super) fn restart(session: &Session) -> Option<Time> {
    let last = session.facts.last_seen_at;
    let next = session.later_copy(last + RESTART_WINDOW, |_, next| {
        next.started_at >= last - OVERLAP && !is_throw_away(next)
    })?;
    Some(session.other(next).started_at)
}

pub(in crate::rules) fn served_one_request(facts: &Facts, ended_at: Time) -> bool {
    let just_done = |done: Time| (ended_at - PER_REQUEST..=ended_at + PER_REQUEST).contains(&done);
    facts.call_count() <= 1 && facts.requests.first_work_done_at.is_some_and(just_done)
}
