//! What a list of sessions can be narrowed by, beyond the filters that apply everywhere.

use std::fmt;
use std::str::FromStr;

use coroner_lifecycle::fleet::LimitKind;
use coroner_lifecycle::{FindingCode, Id, Reason, SignedDuration, Text, Time};

/// The last session of a page. Sessions that arrive meanwhile do not shift later pages.
#[derive(Clone, Copy, PartialEq)]
pub struct Cursor(pub Time, pub Id);

#[derive(Clone, Default, PartialEq)]
pub struct SessionSearch {
    /// Any of these. None means all, here and in `findings`.
    pub reasons: Vec<Reason>,
    pub findings: Vec<FindingCode>,

    pub open: Option<bool>,
    pub death: Option<bool>,
    pub outcome: Option<Outcome>,
    /// Leaves out health checks, unless that is only a guess.
    pub only_rated: bool,
    pub no_health_checks: bool,
    pub ids: Option<Vec<Id>>,
    /// As `Column::HostProcess` gives it.
    pub host_process: Option<Id>,

    /// A remote server's.
    pub process: Option<Id>,
    pub calls: Option<u64>,
    pub signature: Option<String>,
    /// As [`crate::problem_key::ProblemKey::prefix`] gives it.
    pub problem: Option<String>,
    /// Any of these.
    pub versions: Option<Vec<Text>>,
    /// Both are of when the collector reached the verdict, and the second is included.
    pub decided: Option<(Time, Time)>,
    /// Called at any point.
    pub tool: Option<String>,
    /// That call failed or, with no tool given, any call. One that the host cancelled did not.
    pub tool_failed: bool,
    pub last_tool: Option<String>,
    pub client_version: Option<String>,
    pub ended_from: Option<Time>,
    pub ended_to: Option<Time>,
    /// A measure of the ending, and the range that it lies in.
    pub measure: Option<(LimitKind, f64, f64)>,
    pub term: Option<Term>,
    pub cursor: Option<Cursor>,
    pub limit: usize,
    /// Under the limit, it keeps the best attested ones, from different machines where there are some.
    pub prefers_evidence: bool,
}

coroner_lifecycle::codes! {
    /// How a session counts in a rate.
    pub enum Outcome {
        /// Any ending but a health check.
        Rated = "rated",
        Died = "died",
        Unexplained = "unexplained",
    }
}

#[derive(Clone, PartialEq)]
pub enum Term {
    /// A pid or the start of any of a session's ids, with the hashes that it would have as a machine or a customer.
    Name(String, Vec<Id>),
    AliveDuring(Time, Time),
    /// Since midnight in UTC, on any day.
    LastSeenAt(SignedDuration),
}

impl Term {
    /// People round the time at which something happened.
    pub const AROUND: SignedDuration = SignedDuration::minutes(5);

    /// The first and the last id that start with a name, if it is long enough to be meant as one.
    pub fn ids_starting_with(name: &str) -> Option<(Id, Id)> {
        let padded = |digit: &str| (name.to_owned() + &digit.repeat(16 - name.len())).parse().ok();
        (8..=16).contains(&name.len()).then(|| padded("0").zip(padded("f")))?
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.0, self.1)
    }
}

impl FromStr for Cursor {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (started_at, id) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self(Time(started_at.parse()?), id.parse()?))
    }
}
