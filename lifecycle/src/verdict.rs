//! What the rules conclude about a session.

use crate::{Basis, Bytes, Confidence, Facts, FindingCode, Id, Lapse, Reason, Text, Time};

pub struct Judged {
    /// With the facts of any other sources that describe the same session joined in.
    pub facts: Facts,
    /// Absent when the facts are not a session, such as calls with no identity or a client's spans.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// Absent while the session is open.
    pub ending: Option<Ending>,
    pub findings: Vec<Finding>,
    /// The sessions before and after this one under the same host, when they follow closely.
    pub predecessor: Option<Id>,
    pub successor: Option<Id>,
    /// Another copy started on the machine soon after this one ended.
    pub restarted: bool,
    pub measures: Measures,
    /// When the passing of time alone can next change this verdict.
    pub review_at: Option<Time>,
    /// The verdict can change with what the fleet shows about this host.
    pub leans_on_host: bool,
    /// The verdict can change with whether the fleet shows an outage of this error at this time.
    pub leans_on_outage: Option<(Id, Time)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub reason: Reason,
    pub basis: Basis,
    pub confidence: Confidence,
    pub death: bool,
    /// Of the decisive event, or of the last sign of life.
    pub at: Time,
    /// Tells apart deaths with the same reason that need different fixes.
    pub signature: Text,
    pub evidence: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: FindingCode,
    pub confidence: Confidence,
    pub evidence: String,
    /// The other session that the evidence is about.
    pub related: Option<Id>,
}

/// What an ending tells about its host's limits. None of it depends on what the fleet shows, so
/// learning from these cannot feed on its own conclusions.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Measures {
    /// The ending is unexplained or a stall, so it counts in the comparison of reply sizes.
    pub abrupt: bool,
    pub idle: Option<Lapse>,
    pub age: Option<Lapse>,
    pub stall: Option<Lapse>,
    /// From a large last reply to the next copy's start.
    pub restart_delay: Option<Lapse>,
    pub call: Option<Lapse>,
    pub startup: Option<Lapse>,
    pub grace: Option<Lapse>,
    /// A frame on which the host stopped the server.
    pub fatal_frame: Option<Bytes>,
}

impl Ending {
    pub(crate) fn new(reason: Reason, basis: Basis, confidence: Confidence, at: Time) -> Self {
        let death = reason.is_always_a_death();
        Self { reason, basis, confidence, death, at, signature: Text::default(), evidence: Vec::new() }
    }

    pub(crate) fn because(mut self, sentence: impl Into<String>) -> Self {
        self.evidence.push(sentence.into());
        self
    }

    pub(crate) fn signed(mut self, signature: impl Into<Text>) -> Self {
        self.signature = signature.into();
        self
    }
}

impl Finding {
    pub(crate) fn new(code: FindingCode, confidence: Confidence, evidence: String) -> Self {
        Self { code, confidence, evidence, related: None }
    }

    pub(crate) fn about(mut self, other: &Facts) -> Self {
        self.related = Some(other.id);
        self
    }
}
