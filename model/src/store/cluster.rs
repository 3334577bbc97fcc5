//! What the collectors that share a history know of each other.

use std::collections::{BTreeMap, BTreeSet};

use coroner_lifecycle::{Gaps, Id, InheritedGaps, SignedDuration, Text, Time};
use serde::{Deserialize, Serialize};

use super::verdicts::JudgeProgress;
use super::write::DeleteScope;

/// Something that only one collector may do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Duty {
    Judging(Text),
    /// The messages of a schedule or an alert.
    Sending(String),
}

impl Duty {
    /// It names no service, so it may outlast one that is deleted.
    pub fn id(&self) -> Id {
        match self {
            Self::Judging(service) => Id::of(&[b"judging", service.as_bytes()]),
            Self::Sending(name) => Id::of(&[b"sending", name.as_bytes()]),
        }
    }
}

/// A collector says this again and again, to show that it is alive.
#[derive(Default, Serialize, Deserialize)]
pub struct Member {
    /// Its folder and its machine, for people to tell it by.
    #[serde(default)]
    pub location: String,
    /// The duties that it has lately had use for. It gives up no other.
    pub active: BTreeSet<Id>,
    pub has_stopped: bool,
    /// It has more than the last few seconds to publish.
    pub is_behind: bool,
    /// How long it keeps what it receives.
    pub keep: Option<SignedDuration>,
    /// By [`Duty::id`], the share of a service's machines that it tells to report.
    pub shares: BTreeMap<Id, f64>,
}

/// How far a collector has published.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The last whose observations are there.
    pub batch: i64,
    /// Its judge's, as far as the verdicts are there.
    pub progress: JudgeProgress,
    /// The times in which it listened, in order.
    pub runs: Vec<(Time, Time)>,
    #[serde(default)]
    pub inherited_gaps: InheritedGaps,
}

impl Position {
    pub fn gaps(&self) -> Gaps {
        Gaps::between(&self.runs, self.inherited_gaps.clone())
    }

    /// Those of a service that another collector takes over from this one.
    pub fn gaps_until(&self, takeover: Time, service: &str) -> Vec<(Time, Time)> {
        let last_heard = self.runs.last().map_or(takeover, |run| run.1.min(takeover));
        self.gaps().of(service).chain([(last_heard, takeover)]).collect()
    }
}

/// Each comes with the time since it was written, by the history's clock.
#[derive(Default)]
pub struct Cluster {
    pub members: BTreeMap<Id, (Member, SignedDuration)>,
    /// The last claim counts.
    pub claims: BTreeMap<Duty, (Id, SignedDuration)>,
    pub deletions: Vec<(OwedDeletion, SignedDuration)>,
}

/// Each collector must erase it from its own folder, now or when it is next started.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwedDeletion {
    pub id: Id,
    pub collector: Id,
    pub scope: DeleteScope,
    /// In the history. A mistyped name must not cost a folder its damaged files.
    #[serde(default)]
    pub matched_nothing: bool,
}
