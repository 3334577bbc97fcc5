//! From facts to verdicts.
//!
//! A verdict depends on the session's own facts, on the [`RuleContext`], and on sessions at most
//! three steps away, where a step is sharing a place within [`REACH`] and [`NEAREST`]. The store relies on this to
//! judge only what new data touches.

mod copies;
mod ending;
mod findings;
mod join;
mod neighbours;
mod pile_up;
mod remote;
mod silence;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests {
    mod order;
    mod sessions;
}
mod verdict;

use crate::fleet::{Fleet, HostProfile, Limit, LimitKind};
use crate::{Facts, Gaps, Habits, SignedDuration, Time};
pub use ending::{Check, Reason, checks};
pub use findings::{FindingCode, broken_tools};
use neighbours::Neighbours;
pub use silence::BETWEEN_STREAM_REPORTS;
pub use verdict::{Ending, Finding, Judged, Verdict};

/// Makes an enum of codes from a list of rules. A rule's code is the name of its module, which has a `RULE`.
macro_rules! rules {
    ($(#[$meta:meta])* pub enum $name:ident: $rule:ty { $($variant:ident($module:ident) $(= $number:literal)?,)+ }) => {
        $(mod $module;)+

        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, schemars::JsonSchema)]
        #[derive(PartialOrd, Ord)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant $(= $number)?,)+ }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub fn code(self) -> &'static str {
                match self { $(Self::$variant => stringify!($module),)+ }
            }

            pub fn from_code(code: &str) -> Option<Self> {
                match code { $(stringify!($module) => Some(Self::$variant),)+ _ => None }
            }

            fn rule(self) -> &'static $rule {
                match self { $(Self::$variant => &$module::RULE,)+ }
            }

            /// Whose it is to fix. None accuses nobody.
            pub fn owner(self) -> Option<$crate::Owner> {
                self.rule().owner
            }

            pub fn title(self) -> &'static str {
                self.rule().title
            }

            pub fn meaning(self) -> &'static str {
                self.rule().meaning
            }

            pub fn advice(self) -> &'static str {
                self.rule().advice
            }

            pub fn advice_for(self, signature: &$crate::Signature) -> &'static str {
                let case = self.rule().cases.iter().find(|(detail, _)| signature.detail.as_deref() == Some(detail));
                let of_the_cause = signature.cause.map($crate::Cause::advice);
                case.map(|(_, advice)| *advice).or(of_the_cause).unwrap_or(self.advice())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.code())
            }
        }

        #[test]
        fn each_variant_is_named_after_its_module() {
            $(assert_eq!(stringify!($variant).to_lowercase(), stringify!($module).replace('_', ""));)+
        }
    };
}
use rules;

/// Stored verdicts are rebuilt when this differs. Raise it with any change to a verdict, or to how facts are stored.
pub const RULES_VERSION: u32 = 6;

/// No rule relates two sessions that are further apart than this.
pub const REACH: SignedDuration = SignedDuration::minutes(60);

/// Nor two that have this many others between their starts, in the place that they share.
pub const NEAREST: usize = 256;

pub struct RuleContext<'a> {
    pub now: Time,
    pub silence: SignedDuration,
    pub gaps: &'a Gaps,
    pub fleet: &'a Fleet,
    /// By the name that a host gives in its handshake.
    pub habits: fn(&str) -> Habits,
}

impl RuleContext<'_> {
    fn habits_of(&self, facts: &Facts) -> Habits {
        facts.origin.client.as_deref().map_or(Habits::USUAL, self.habits)
    }
}

/// One session, with everything that a rule may look at.
#[derive(Clone, Copy)]
struct Session<'a> {
    index: usize,
    facts: &'a Facts,
    host: &'a HostProfile,
    neighbours: &'a Neighbours<'a>,
    context: &'a RuleContext<'a>,
}

impl Session<'_> {
    /// Those of its host's own version or, where that has none, those that the other versions share.
    fn limits(&self, kind: LimitKind) -> impl Iterator<Item = &Limit> {
        let all = self.host.limits.iter().filter(move |limit| limit.kind == kind);
        let own = &self.facts.origin.client_version;
        let has_own = all.clone().any(|limit| limit.client_version == *own);
        all.filter(move |limit| limit.client_version == *own || (!has_own && limit.client_version.is_none()))
    }
    fn habits(&self) -> Habits {
        self.context.habits_of(self.facts)
    }
}

pub fn judge(mut all: Vec<Facts>, context: &RuleContext) -> Vec<Judged> {
    // Facts are large, and this sort moves each only once.
    all.sort_by_cached_key(|facts| (facts.started_at, facts.id));
    let mut all = join::sources(all);
    all.sort_by_cached_key(|facts| (facts.started_at, facts.id));
    let neighbours = Neighbours::new(&all);
    let session = |(index, facts)| Session {
        index,
        facts,
        host: HostProfile::of(context.fleet, facts),
        neighbours: &neighbours,
        context,
    };
    let sessions: Vec<Session> = all.iter().enumerate().map(session).collect();

    let mut verdicts: Vec<Option<Verdict>> = sessions
        .iter()
        .map(|session| session.facts.is_session().then(|| own_verdict(session)))
        .collect();
    ending::mark_patterns(&sessions, &mut verdicts);
    findings::across_sessions(&sessions, &mut verdicts);

    for verdict in verdicts.iter_mut().flatten() {
        verdict.findings.sort_by_key(|finding| finding.code);
    }
    let outside: Vec<_> = (sessions.iter().zip(&mut verdicts))
        .map(|(session, verdict)| remote::finish(session, verdict))
        .collect();
    let judged = |((facts, verdict), outside_sessions)| Judged {
        facts,
        verdict,
        outside_sessions,
    };
    all.into_iter().zip(verdicts).zip(outside).map(judged).collect()
}

/// The part of a verdict that does not depend on other verdicts.
fn own_verdict(session: &Session) -> Verdict {
    let mut verdict = Verdict::default();
    findings::of_session(session, &mut verdict);
    match silence::open_until(session) {
        Some(deadline) => verdict.review_at = Some(deadline),
        None => ending::decide(session, &mut verdict),
    }
    findings::drop_explained(&mut verdict);
    verdict
}
