//! What the host's own words about a launch add up to.

use serde::{Deserialize, Serialize};

use super::Moment;
use crate::{Details, Lapse, Remark, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub started_at: Option<Time>,
    pub waiting: bool,
    pub ready: bool,
    pub garbled: Option<Moment>,
    /// The host carried on after output that it could not parse.
    pub tolerated_noise: bool,
    pub call_timed_out: Option<Moment>,
    /// The first of each remark that tells of an ending, in order.
    pub closing: Vec<(Remark, Moment)>,
}

impl Account {
    pub fn add(&mut self, at: Time, details: &Details) {
        let moment = Moment { at, details: Box::new(details.clone()) };
        match details.remark {
            None => {}
            Some(Remark::Starting) => self.started_at = self.started_at.or(Some(at)),
            Some(Remark::Waiting) => self.waiting = true,
            Some(Remark::Ready) => self.carried_on(),
            // A host reports the error just after it drops the connection, and the rest of the output after that.
            Some(Remark::Garbled) if self.closed_at().is_some_and(|closed| at - closed > Lapse::secs(1)) => {}
            Some(Remark::Garbled) if self.closed_at().is_some() => _ = self.garbled.get_or_insert(moment),
            Some(Remark::Garbled) => self.garbled = Some(moment),
            Some(Remark::CallTimedOut) if self.closing.is_empty() => self.call_timed_out = Some(moment),
            Some(Remark::CallTimedOut) => {}
            Some(remark) if self.closing.iter().any(|(known, _)| *known == remark) => {}
            Some(remark) => self.closing.push((remark, moment)),
        }
    }

    /// The server answered. So a bare close before this was an earlier copy's, or was survived.
    pub fn carried_on(&mut self) {
        if self.closing.iter().all(|(remark, _)| *remark >= Remark::Dropped) {
            self.ready = true;
            self.closing.clear();
            self.call_timed_out = None;
            self.tolerated_noise |= self.garbled.take().is_some();
        }
    }

    pub fn closed_at(&self) -> Option<Time> {
        self.closing.first().map(|(_, moment)| moment.at)
    }
}
