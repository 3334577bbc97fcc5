//! Sessions counted by any keys: the one query behind most figures.

use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::row::{Cell, Kind, Row};
use coroner_model::store::{Column, EARLY_CALLS, SessionGroup};

use super::Queries;
use crate::condition::{HOST_PROCESS, SESSIONS};

const END: &str = "coalesce(ended_at, last_seen_at)";
const LAST_REPLY: &str = "coalesce(fatal_frame, last_reply)";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A key in which a `group_key` has one value.
    Label,
    Key,
    Total,
}

fn describe(column: Column, all: &[Column]) -> (Role, String) {
    use Column::*;
    let same = || column.field();
    match column {
        Service | Version | Client | ClientVersion | Os | Telemetry | Shared | Restarted | Reason | Basis
        | Confidence | Death | Findings => (Role::Label, same()),
        HasMachine => (Role::Label, "machine IS NOT NULL".into()),
        HasHostPid => (Role::Label, "host_pid IS NOT NULL".into()),
        HasCalls => (Role::Label, "calls > 0".into()),
        HasSizes => (Role::Label, "last_band IS NOT NULL".into()),
        IsOpen => (Role::Label, "reason IS NULL".into()),

        GroupKey => (Role::Key, group_key(all)),
        Calls | Healthy | Abrupt | LastBand | LastTool => (Role::Key, same()),
        IsEarly => (Role::Key, format!("calls BETWEEN 1 AND {EARLY_CALLS}")),
        HostProcess => (Role::Key, HOST_PROCESS.into()),
        Problem => (Role::Key, r"extract(line, '^[^\t]*\t[^\t]*\t[^\t]*')".into()),
        ProblemConfidence => (Role::Key, r"splitByChar('\t', line)[4]".into()),
        ProblemTool => (Role::Key, r"nullIf(splitByChar('\t', line)[5], '')".into()),
        AgeS => {
            let seconds = format!("greatest(({END} - started_at) / 1e6, 0.1)");
            let digits = format!("(1 - floor(log10({seconds})))");
            let rounded = format!(
                "if({digits} >= 0, floor({seconds} * exp10({digits}) + 0.5) / exp10({digits}),
                    floor({seconds} / exp10(-{digits}) + 0.5) * exp10(-{digits}))"
            );
            (Role::Key, rounded)
        }
        EndedIn(period) => (Role::Key, format!("intDiv({END}, {})", period.0)),
        SeenSince(time) => (Role::Key, format!("last_seen_at >= {}", time.0)),

        TotalCalls => (Role::Total, "sum(calls)".into()),
        Errors | Refused | Replies(_) => (Role::Total, format!("sum({})", same())),
        Span => (Role::Total, "sum(last_call_at - first_call_at)".into()),
        Machines => (Role::Total, "uniqExact(machine)".into()),
        Customers => (Role::Total, "uniqExact(customer)".into()),
        SmallestReply => (Role::Total, format!("min({LAST_REPLY})")),
        LargestReply => (Role::Total, format!("max({LAST_REPLY})")),
        FirstDecidedAt => (Role::Total, "min(decided_at)".into()),
        LastDecidedAt => (Role::Total, "max(decided_at)".into()),
        FirstStartedAt => (Role::Total, "min(started_at)".into()),
        LastStartedAt => (Role::Total, "max(started_at)".into()),
        LastSeenAt => (Role::Total, "max(last_seen_at)".into()),
        FirstEndedAt => (Role::Total, format!("min({END})")),
        LastEndedAt => (Role::Total, format!("max({END})")),
        LatestSession => (Role::Total, format!("argMax(id, ({END}, id))")),
    }
}

fn group_key(columns: &[Column]) -> String {
    let others = columns.iter().filter(|column| **column != Column::GroupKey);
    let keys = others
        .map(|column| describe(*column, &[]))
        .filter(|(role, _)| *role == Role::Key);
    // The hash of a null is null.
    let hashed: String = keys.map(|(_, sql)| format!(", ifNull(cityHash64({sql}), 1)")).collect();
    format!("cityHash64(group_key{hashed})")
}

impl Queries {
    pub(super) fn count(&self, condition: &str, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        let described: Vec<_> = columns.iter().map(|column| describe(*column, columns)).collect();
        let mut places: Vec<usize> = columns.iter().map(|column| column.place()).collect();
        let mut wanted = Vec::from_iter(
            described
                .iter()
                .zip(&places)
                .map(|((_, sql), place)| (sql.as_str(), SessionGroup::COLUMNS[*place].1)),
        );
        wanted.push(("count()", Kind::Unsigned));
        places.push(0);
        let mut source = if columns.contains(&Column::Problem) {
            format!(
                r"(SELECT *, arrayJoin(splitByChar('\n', assumeNotNull(problems))) AS line FROM {SESSIONS} AND problems IS NOT NULL AND {condition})"
            )
        } else {
            format!("{SESSIONS} AND {condition}")
        };
        let keys = described.iter().filter(|(role, _)| *role != Role::Total);
        let keys = Vec::from_iter(keys.map(|(_, sql)| sql.as_str()));
        if !keys.is_empty() {
            source += &format!(" GROUP BY {}", keys.join(", "));
        }
        self.store.rows(&wanted, &(source + " HAVING count() > 0"), |row| {
            let mut cells = [Cell::Flag(None); SessionGroup::COLUMNS.len()];
            places.iter().zip(row).for_each(|(place, cell)| cells[*place] = *cell);
            SessionGroup::read(&cells)
        })
    }

    pub(super) fn each_with_key(
        &self,
        condition: &str,
        columns: &[Column],
        visit: &mut dyn FnMut(Id, Id),
    ) -> Result<()> {
        let wanted = [
            ("coalesce(machine, if(shared, customer, NULL), id)", Kind::Unsigned),
            (&group_key(columns), Kind::Unsigned),
        ];
        self.store
            .each_row(&wanted, &format!("{SESSIONS} AND {condition}"), |row| {
                visit(row[0].as_id().unwrap_or_default(), row[1].as_id().unwrap_or_default());
            })
    }
}
