//! The questions that every page, report and rule about the fleet is answered from.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use coroner_lifecycle::fleet::Onset;
use coroner_lifecycle::{Bytes, Facts, Gaps, Id, SignedDuration, Text, Time};

use super::rows::*;
use super::verdicts::{Entry, JudgeProgress};
use crate::outbox::{Message, Posted};
use crate::row::Row;
use crate::{Filter, Result, SessionSearch};

/// A collector's own store gives all answers from one moment. A history does not, so one may disagree a little with the next.
pub trait Reader:
    SessionQueries + CallQueries + super::ProcessQueries + VerdictQueries + MessageQueries + Send
{
    /// One for another thread. None if it would not see the same verdicts.
    fn fork(&self) -> Option<Box<dyn Reader>>;
}

pub trait MessageQueries {
    /// The latest reports and alerts, newest first.
    fn messages(&self) -> Result<Vec<Posted>>;
    fn message(&self, id: i64) -> Result<Option<Message>>;
    /// Oldest first.
    fn decisions(&self) -> Result<Vec<Decision>>;
}

pub trait SessionQueries {
    /// A row for each combination of the keys among `columns`, in no order. Only those columns and `sessions` are set.
    fn count_sessions(&self, filter: &Filter, search: &SessionSearch, columns: &[Column]) -> Result<Vec<SessionGroup>>;
    /// Gives each session's machine, or else a remote one's customer, or else its own id, and its `Column::GroupKey` among the same `columns`.
    /// It may also give sessions that the search leaves out, if their keys are in no group that it counts.
    fn each_session(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        columns: &[Column],
        visit: &mut dyn FnMut(Id, Id),
    ) -> Result<()>;
    /// Newest first.
    fn sessions(&self, filter: &Filter, search: &SessionSearch) -> Result<Vec<SessionItem>>;
    /// Those with a rated ending, those with a death, and those with a death or an unexplained ending.
    fn count_machines(&self, filter: &Filter) -> Result<[u64; 3]>;
    /// Newest first, and of each host about the `latest`.
    fn measured_endings(
        &self,
        filter: &Filter,
        delays: Delays,
        latest: Option<usize>,
        visit: &mut dyn FnMut(MeasuredEnding),
    ) -> Result<()>;
    /// By host, for the ten machines on which it is largest.
    fn largest_survived_replies(&self, filter: &Filter) -> Result<Vec<(Option<Text>, Bytes)>>;
    /// Those within `OUTAGE_REACH` of a failure that some verdict asks about, and maybe more.
    fn onsets(&self, service: &str) -> Result<Vec<Onset>>;
    /// Of a service's sessions that ended and did not die: those of the ids `up_to` one, and how many reach each size.
    fn last_replies(&self, service: &str, up_to: Id, sizes: &[u64]) -> Result<(Vec<LastReply>, Vec<u64>)>;
}

pub trait CallQueries {
    /// By service, tool, version and host, in that order.
    fn calls_by_tool(&self, filter: &Filter) -> Result<Vec<ToolCalls>>;
    /// Of the `latest` sessions that ended. A position past `EARLY_CALLS` is rounded up to a power of two.
    fn calls_by_position(&self, filter: &Filter, latest: usize) -> Result<Vec<CallsAtPosition>>;
    /// By host if `by_client`, and by service and tool. Those that are not `exact` come from histograms by day.
    fn percentiles(
        &self,
        filter: &Filter,
        by_client: bool,
        exact: bool,
    ) -> Result<BTreeMap<(Option<Text>, ToolName), Measured>>;
    /// The calls that belong to no session, by service, version and host. `sessions` counts their streams.
    fn calls_outside_sessions(&self, filter: &Filter) -> Result<Vec<SessionGroup>>;
    /// The `latest` of each session, in order.
    fn call_times(&self, sessions: &[Id], since: Time, latest: usize) -> Result<Vec<(Id, Time)>>;
    /// One session's records in order, and how many there are. Of the middle of a long one, only those at the `kept` times.
    fn timeline(
        &self,
        session: &SessionItem,
        parts: &[Entry],
        ends: (u64, u64),
        kept: &[Time],
    ) -> Result<(Vec<TimelineEntry>, u64)>;
    /// Each kind of instrumentation, log or table that describes a session.
    fn sources(&self, parts: &[Entry]) -> Result<Vec<Text>>;
    /// The most common first.
    fn skipped(&self, filter: &Filter) -> Result<Vec<Skipped>>;
    /// By service, the latest first. A time past `credible_until` gives way to that of receipt.
    fn last_heard(&self, filter: &Filter, credible_until: Time) -> Result<Vec<(Text, Time)>>;
    /// The days in UTC on which a view's rows started, with how many calls or sessions did.
    fn export_days(&self, view: View, filter: &Filter) -> Result<Vec<(NaiveDate, u64)>>;
}

pub trait VerdictQueries {
    fn progress(&self) -> Result<JudgeProgress>;
    /// That of the collector that judges a service, and its gaps.
    fn judge_of(&self, service: &str) -> Result<(JudgeProgress, Gaps)>;
    fn entries(&self, which: Entries) -> Result<Vec<Entry>>;
    /// It leaves out those that other rules stored.
    fn facts(&self, entries: &[Entry]) -> Result<Vec<Facts>>;
}

/// A period for each place.
pub type Windows = foldhash::HashMap<Id, (Time, Time)>;

pub enum Entries<'a> {
    OfSession(&'a SessionItem),
    /// A row may come once for each of its places.
    Within(&'a Windows),
}

/// Which restart delays may show a stall limit.
#[derive(Clone, Copy)]
pub enum Delays {
    /// For the rules, which must not learn from their own verdicts.
    AfterAnyLargeReply,
    AfterStalls,
}

pub const EARLY_CALLS: u64 = 4;
/// Each bucket of a histogram is this much wider than the one before, as a power of e. Its middle is within 3.2% of all its values.
pub const BUCKET_WIDTH: f64 = 1.0 / 16.0;
/// Of the reports and alerts that are listed.
pub const MOST_MESSAGES: usize = 200;

/// Each sets the field of its name in a [`SessionGroup`], unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Service,
    Version,
    Client,
    ClientVersion,
    Os,
    Telemetry,
    Shared,
    HasMachine,
    HasHostPid,
    HasCalls,
    HasSizes,
    Restarted,
    Reason,
    Basis,
    Confidence,
    Death,
    Findings,
    IsOpen,
    /// A hash of all of the above, and of the other keys that are asked for.
    GroupKey,
    Calls,
    /// It made some calls, and at most `EARLY_CALLS`.
    IsEarly,
    Healthy,
    Abrupt,
    LastBand,
    LastTool,
    HostProcess,
    /// With this one, a session counts once for each of its problems. It is the text of a `ProblemKey`.
    Problem,
    ProblemConfidence,
    ProblemTool,
    /// Rounded to two digits.
    AgeS,
    /// The number of the period of this length. Here and below, an open session ends where it was last seen.
    EndedIn(SignedDuration),
    /// It sets `is_marked`.
    SeenSince(Time),
    // The rest are totals, not keys.
    TotalCalls,
    Errors,
    /// From each session's first call to its last.
    Span,
    /// In one of `REPLY_BANDS`.
    Replies(usize),
    Machines,
    Customers,
    Refused,
    /// These two are of the last replies.
    SmallestReply,
    LargestReply,
    FirstDecidedAt,
    LastDecidedAt,
    FirstStartedAt,
    LastStartedAt,
    LastSeenAt,
    FirstEndedAt,
    LastEndedAt,
    LatestSession,
}

impl Column {
    /// The name of its field.
    pub fn field(self) -> String {
        match self {
            Self::Replies(band) => format!("replies_{band}"),
            Self::EndedIn(_) => "ended_in".into(),
            Self::SeenSince(_) => "is_marked".into(),
            _ => heck::AsSnakeCase(format!("{self:?}")).to_string(),
        }
    }

    /// Among the columns of a [`SessionGroup`], the first of which is `sessions`.
    pub fn place(self) -> usize {
        let field = self.field();
        let place = SessionGroup::COLUMNS.iter().position(|(name, _)| *name == field);
        place.expect("each column is named after a field")
    }
}
