//! What a session's lifecycle events add up to.

use serde::{Deserialize, Serialize};

use super::memory::Memory;
use crate::{Details, Event, EventName, Fault, Lapse, Method, Observer, Request, StopKind, Text, Time};

const MOST_SLEEPS: usize = 16;
const MOST_STOPS: usize = 6;
const MOST_TOOLS: usize = 32;
/// A request span and a heartbeat name the same call when they agree this closely on its start.
const SAME_START: Lapse = Lapse::secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moment {
    pub at: Time,
    /// Boxed, since a session has room for several and most stay empty.
    pub details: Box<Details>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Course {
    pub observer: Option<Observer>,
    pub heartbeat: Option<Lapse>,
    pub last_heartbeat: Option<Moment>,
    /// The first stop request, with the state of the server at that moment.
    pub stop: Option<Moment>,
    /// Every stop request: a signal's name, or none for EOF.
    pub ladder: Vec<(Time, Option<Text>)>,
    pub end: Option<Moment>,
    pub host_left_at: Option<Time>,
    /// A fault before the first stop request, which the host has not carried on from.
    pub fault: Option<(Time, Fault)>,
    pub tolerated: Vec<Fault>,
    /// A cancellation for a timeout before the first stop request, with no request since.
    pub timeout: Option<Moment>,
    pub catalog: Option<Text>,
    pub memory: Memory,
    /// The call that stayed open and quiet the longest, with what its tool took before.
    pub longest_wait: Option<(Moment, Option<ToolNorm>)>,
    norms: Vec<(Text, ToolNorm)>,
    /// The latest call that took a while and then succeeded.
    slow_success: Option<(Time, Time)>,
    sleeps: Vec<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolNorm {
    pub calls: u64,
    pub longest: Lapse,
}

impl Course {
    pub fn add(&mut self, at: Time, event: &Event) {
        let details = &event.details;
        // From inside, any signal looks like a stop request. The witness knows better.
        if self.observer == Some(Observer::Witness) && details.observer == Some(Observer::Process) {
            return;
        }
        if self.observer != Some(Observer::Witness) {
            self.observer = details.observer.or(self.observer);
        }
        self.heartbeat = details.heartbeat.filter(|interval| *interval > Lapse::ZERO).or(self.heartbeat);
        let moment = || Moment { at, details: Box::new(details.clone()) };
        match event.name {
            EventName::Start | EventName::HostSaid => {}
            EventName::Heartbeat => self.add_heartbeat(moment()),
            EventName::Tools => self.catalog.clone_from(&details.catalog),
            EventName::Cancel if details.timed_out == Some(true) && self.stop.is_none() => {
                self.timeout = Some(moment())
            }
            EventName::Fault if self.stop.is_none() => self.fault = details.fault.map(|fault| (at, fault)),
            EventName::Cancel | EventName::Fault => {}
            EventName::Sleep => self.add_sleep(at, details.slept.unwrap_or_default()),
            EventName::Stop => self.add_stop(moment()),
            EventName::End => self.add_end(moment()),
        }
    }

    fn add_heartbeat(&mut self, beat: Moment) {
        if let Some(size) = beat.details.memory {
            self.memory.add(beat.at, size);
        }
        if beat.details.host_alive == Some(false) {
            self.host_left_at.get_or_insert(beat.at);
        }
        self.note_wait(&beat);
        self.last_heartbeat = Some(beat);
    }

    fn add_stop(&mut self, stop: Moment) {
        if self.ladder.len() < MOST_STOPS {
            let signal = stop.details.signal.clone().filter(|_| stop.details.stop != Some(StopKind::Eof));
            self.ladder.push((stop.at, signal));
        }
        if self.stop.is_none() && self.end.is_none() {
            self.note_wait(&stop);
            self.stop = Some(stop);
        }
    }

    fn add_end(&mut self, end: Moment) {
        if end.details.stop.is_some() {
            self.add_stop(end.clone());
        }
        // A host's bare report must not displace an account of how the process exited.
        if self.end.as_ref().is_none_or(|known| known.details.observer.is_none() && end.details.observer.is_some()) {
            self.end = Some(end);
        }
    }

    fn add_sleep(&mut self, woke_at: Time, slept: Lapse) {
        if self.sleeps.len() == MOST_SLEEPS {
            self.sleeps.remove(0);
        }
        self.sleeps.push((woke_at - slept, woke_at));
    }

    fn note_wait(&mut self, moment: &Moment) {
        let (Some(tool), Some(open_for)) = (&moment.details.open_tool, moment.details.open_for) else { return };
        let finishes = self
            .slow_success
            .is_some_and(|(from, to)| from - SAME_START <= moment.at - open_for && moment.at <= to + SAME_START);
        if !finishes && self.longest_wait.as_ref().is_none_or(|(known, _)| moment.quiet_for() > known.quiet_for()) {
            let norm = self.norms.iter().find(|(name, _)| name == tool).map(|(_, norm)| *norm);
            self.longest_wait = Some((moment.clone(), norm));
        }
    }

    pub fn note_request(&mut self, at: Time, request: &Request) {
        if self.stop.is_none()
            && !request.method.opens()
            && request.method != Method::Notification
            && request.was_answered()
        {
            self.timeout = None;
            if let Some((_, fault)) = self.fault.take().filter(|(_, fault)| !self.tolerated.contains(fault)) {
                self.tolerated.push(fault);
            }
        }
        let Some(tool) = request.tool.as_ref().filter(|_| request.was_answered()) else { return };
        if self.slow_success.is_none_or(|(_, to)| at + request.duration > to) {
            self.slow_success = Some((at, at + request.duration));
        }
        if let Some((_, norm)) = self.norms.iter_mut().find(|(name, _)| name == tool) {
            *norm = ToolNorm { calls: norm.calls + 1, longest: norm.longest.max(request.duration) };
        } else if self.norms.len() < MOST_TOOLS {
            self.norms.push((tool.clone(), ToolNorm { calls: 1, longest: request.duration }));
        }
    }

    pub fn slept_between(&self, from: Time, to: Time) -> Lapse {
        let overlaps = self.sleeps.iter().map(|(slept, woke)| ((*woke).min(to) - (*slept).max(from)).max(Lapse::ZERO));
        overlaps.fold(Lapse::ZERO, |sum, overlap| sum + overlap)
    }

    /// Whether the host still ran some seconds after the end, if anyone looked.
    pub fn host_lived_on(&self) -> Option<bool> {
        match self.host_left_at {
            Some(_) => Some(false),
            None => self.end.as_ref()?.details.host_alive,
        }
    }
}

impl Moment {
    /// How long the open request has gone without progress.
    pub fn quiet_for(&self) -> Lapse {
        self.details.open_quiet.or(self.details.open_for).unwrap_or_default()
    }

    /// The tool call that was open, and for how long.
    pub fn open_call(&self) -> Option<(&str, Lapse)> {
        let details = &self.details;
        let is_call = details.open_tool.is_some() || details.open_method.as_deref() == Some(Method::Call.code());
        is_call
            .then(|| (details.open_tool.as_deref().unwrap_or("an unnamed tool"), details.open_for.unwrap_or_default()))
    }
}
