//! How many endings are unexplained, and what the telemetry lacks.

use coroner_lifecycle::stats::Rate;
use coroner_lifecycle::{Telemetry, Text};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Snapshot, sessions_where};
use crate::store::SessionGroup;
use crate::{Filter, Result};

struct Improvement {
    code: &'static str,
    change: &'static str,
    is_lacking: fn(&SessionGroup) -> bool,
    /// Of an unexplained ending that lacks it.
    could_explain: fn(&SessionGroup) -> bool,
}

const IMPROVEMENTS: [Improvement; 5] = [
    Improvement {
        code: "witness",
        change: "Call witness() from the mcp-coroner package, or run the server under coroner-witness. Both see stop requests, signals, exit statuses and blocked writes.",
        is_lacking: is_unwatched,
        could_explain: |_| true,
    },
    Improvement {
        code: "http_spans",
        change: "Add the mcp-coroner package's middleware, or send HTTP server spans with the Mcp-Session-Id header of requests and responses. Both see a DELETE, a 404 and a 401.",
        is_lacking: |group| group.shared && group.telemetry != Some(Telemetry::Witness) && group.is_unexplained(),
        could_explain: |_| true,
    },
    Improvement {
        code: "reply_sizes",
        change: "Set coroner.response.bytes on each call's span, so that pipe stalls can be inferred.",
        is_lacking: |group| group.has_calls && !group.has_sizes && is_unwatched(group),
        could_explain: |group| group.restarted,
    },
    Improvement {
        code: "process_identity",
        change: "Send service.instance.id, host.id and process.parent_pid, so that copies and restarts can be linked.",
        is_lacking: |group| !(group.shared || (group.has_machine && group.has_host_pid)),
        could_explain: |group| !group.findings.is_empty(),
    },
    Improvement {
        code: "client_name",
        change: "Set mcp.client.name, so that hosts can be told apart and their limits measured.",
        is_lacking: |group| group.client.is_none() && !(group.shared && group.telemetry == Some(Telemetry::Witness)),
        could_explain: |_| false,
    },
];

fn is_unwatched(group: &SessionGroup) -> bool {
    group.telemetry != Some(Telemetry::Witness) && !group.shared
}

#[derive(Serialize, JsonSchema)]
pub struct Coverage {
    /// Of ended sessions, health checks left out.
    pub unexplained: Rate,
    /// The one that could explain the most endings, if any could explain some.
    pub best_change: Option<Gap>,
    pub gaps: Vec<Gap>,
    /// The same gaps, for each service that has any.
    pub services: Vec<ServiceGaps>,
}

#[derive(Serialize, JsonSchema)]
pub struct ServiceGaps {
    pub service: Text,
    pub unexplained: Rate,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Gap {
    pub code: &'static str,
    pub change: &'static str,
    pub sessions: u64,
    /// At most this many unexplained endings.
    pub could_explain: u64,
}

impl Snapshot {
    pub fn coverage(&self, filter: &Filter) -> Result<Coverage> {
        let mut groups = self.by_labels(filter)?;
        groups.retain(SessionGroup::is_rated);
        groups.sort_by(|a, b| a.service.cmp(&b.service));
        let ServiceGaps { unexplained, gaps, .. } = service_gaps(&groups);
        let mut services: Vec<_> = groups
            .chunk_by(|a, b| a.service == b.service)
            .map(service_gaps)
            .collect();
        services.retain(|service| !service.gaps.is_empty());
        let best_change = gaps.first().filter(|gap| gap.could_explain > 0).cloned();
        Ok(Coverage {
            unexplained,
            best_change,
            gaps,
            services,
        })
    }
}

fn service_gaps(groups: &[SessionGroup]) -> ServiceGaps {
    let gap = |Improvement {
                   code,
                   change,
                   is_lacking,
                   could_explain,
               }| Gap {
        code,
        change,
        sessions: sessions_where(groups, is_lacking),
        could_explain: sessions_where(groups, |group| {
            group.is_unexplained() && is_lacking(group) && could_explain(group)
        }),
    };
    let mut gaps = Vec::from(IMPROVEMENTS.map(gap));
    gaps.retain(|gap| gap.sessions > 0);
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.could_explain));
    let service = groups.first().map(|group| group.service.clone()).unwrap_or_default();
    ServiceGaps {
        service,
        unexplained: super::unexplained(groups),
        gaps,
    }
}
