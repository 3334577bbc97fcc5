//! The sessions that have a problem, beside those that could have shown it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Reason, Telemetry, Text};
use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::machines::{Machines, Profiles};
use crate::analysis::versions::Ranks;
use crate::analysis::{Snapshot, sessions_where};
use crate::problem_key::Code;
use crate::store::{Column, SessionGroup};
use crate::{Filter, Result, SessionSearch};

/// With fewer cases expected, seeing none is no surprise.
const FEWEST_EXPECTED: f64 = 3.0;

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Affected {
    pub name: Option<Text>,
    pub sessions: Rate,
    pub machines: Rate,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct FirstVersion {
    pub name: Text,
    /// Null if it is the oldest on record.
    pub before: Option<Text>,
    /// The sessions of `before` that could have shown the problem. Null if they are too few to tell.
    pub not_seen_in: Option<u64>,
}

type Name = fn(&SessionGroup) -> &Option<Text>;

/// Under all hosts, whichever one the filter names, since the others are the control.
pub(super) struct Population {
    pub all: Machines,
    pub affected: Machines,
    code: Option<Code>,
    /// Each kind of telemetry that has shown the problem: its level, sizes and host pids, and whether it was inferred.
    shown_by: BTreeSet<(Option<&'static str>, bool, bool, bool)>,
}

impl Population {
    /// Only a kind of telemetry that has shown the problem is known to be able to.
    pub fn could_show(&self, group: &SessionGroup) -> bool {
        let is_unseen = group.reason == Some(Reason::Unknown) && matches!(self.code, Some(Code::Death(_)));
        self.shown_by
            .iter()
            .any(|&(level, has_sizes, has_host_pid, is_inferred)| {
                level == group.telemetry.map(Telemetry::code)
                    && (group.has_sizes || !has_sizes || !self.needs_sizes())
                    && (group.has_host_pid || !has_host_pid)
                    && (is_inferred || !is_unseen)
            })
    }

    fn needs_sizes(&self) -> bool {
        matches!(
            self.code,
            Some(Code::Death(Reason::PipeStall | Reason::MessageTooLarge))
        )
    }

    /// The affected sessions and those that could have been, as far as they have a `kind`.
    pub fn divided<'a, K: Hash>(&'a self, kind: impl Fn(&'a SessionGroup) -> Option<K>) -> Breakdown<'a> {
        Breakdown {
            affected: self.affected.profiles(&kind),
            able: self
                .all
                .profiles(|group| kind(group).filter(|_| self.could_show(group))),
        }
    }

    /// The version before it counts only beside the `other` names that the problem has been seen with.
    pub fn first_version(
        &self,
        ranks: &Ranks,
        name: Name,
        other: Name,
        is_in: impl Fn(&SessionGroup) -> bool,
    ) -> Option<FirstVersion> {
        let affected = || self.affected.groups.iter().filter(|group| is_in(group));
        let first = affected()
            .filter_map(|group| name(group).as_ref())
            .min_by_key(|version| ranks[*version])?;
        let earlier = ranks.iter().filter(|(_, rank)| **rank < ranks[first]);
        let before = earlier.max_by_key(|(_, rank)| **rank).map(|(version, _)| version);
        let others = BTreeSet::from_iter(affected().map(other));
        let able = |version: &Text| {
            sessions_where(&self.all.groups, |group| {
                is_in(group)
                    && name(group).as_ref() == Some(version)
                    && others.contains(other(group))
                    && self.could_show(group)
            })
        };
        let share =
            sessions_where(affected(), |group| name(group).as_ref() == Some(first)) as f64 / able(first).max(1) as f64;
        Some(FirstVersion {
            name: first.clone(),
            before: before.cloned(),
            not_seen_in: before
                .map(able)
                .filter(|sessions| *sessions as f64 * share >= FEWEST_EXPECTED),
        })
    }
}

pub(super) struct Breakdown<'a> {
    affected: Profiles<'a>,
    able: Profiles<'a>,
}

impl Breakdown<'_> {
    /// The most affected come first. Groups of one kind must have one `name`.
    pub fn by(&self, name: fn(&SessionGroup) -> Option<&str>) -> Vec<Affected> {
        let [affected, able] = [&self.affected, &self.able].map(|side| side.reach(|group| Some((name(group), true))));
        let rate = |own: Rate, all: Rate| Rate::new(own.total, all.total.max(own.total));
        let class = |name: &Option<&str>| {
            let [own, all] = [&affected, &able].map(|classes| classes.get(name).copied().unwrap_or_default());
            Affected {
                name: name.map(Into::into),
                sessions: rate(own.sessions, all.sessions),
                machines: rate(own.machines, all.machines),
            }
        };
        let mut classes: Vec<_> = BTreeSet::from_iter(affected.keys().chain(able.keys()))
            .into_iter()
            .map(class)
            .collect();
        classes.sort_by_key(|class| {
            (
                Reverse((class.sessions.hits, class.sessions.total)),
                class.name.is_none(),
            )
        });
        classes
    }
}

impl Snapshot {
    pub(super) fn population(&self, filter: &Filter, search: &SessionSearch, code: Option<Code>) -> Result<Population> {
        use Column::*;
        let keys = [
            Client,
            Version,
            ClientVersion,
            Os,
            Shared,
            Telemetry,
            HasSizes,
            HasHostPid,
            LastTool,
            Reason,
            Basis,
            Confidence,
        ];
        let filter = Filter {
            client: None,
            ..filter.clone()
        };
        let exposed = SessionSearch {
            open: code.and_then(Code::reason).map(|_| false),
            only_rated: true,
            tool: search.tool.clone(),
            ..SessionSearch::default()
        };
        let affected = self.machines(&filter, search, &keys)?;
        let kind = |group: &SessionGroup| {
            let is_inferred = group.basis == Some(coroner_lifecycle::Basis::Inferred);
            (
                group.telemetry.map(|level| level.code()),
                group.has_sizes,
                group.has_host_pid,
                is_inferred,
            )
        };
        Ok(Population {
            all: self.machines(&filter, &exposed, &keys)?,
            shown_by: affected.groups.iter().map(kind).collect(),
            affected,
            code,
        })
    }
}
