//! Sessions counted by any keys: the one query behind most figures.

use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::row::{Cell, Kind, Row};
use coroner_model::store::{Column, EARLY_CALLS, SessionGroup};

use super::Queries;
use crate::condition::{HOST_PROCESS, SESSIONS};

/// With more labels than this, it is quicker to group by `group_key` and look them up afterwards.
const FEW_LABELS: usize = 2;
const END: &str = "coalesce(ended_at, last_seen_at)";
const LAST_REPLY: &str = "coalesce(fatal_frame, last_reply)";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A key in which a `group_key` has one value.
    Label,
    Key,
    /// A `sum`, a `min` or a `max`.
    Total,
    /// One that cannot be made from parts.
    WholeTotal,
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
        Machines => (Role::WholeTotal, "uniqExact(machine)".into()),
        Customers => (Role::WholeTotal, "uniqExact(customer)".into()),
        SmallestReply => (Role::Total, format!("min({LAST_REPLY})")),
        LargestReply => (Role::Total, format!("max({LAST_REPLY})")),
        FirstDecidedAt => (Role::Total, "min(decided_at)".into()),
        LastDecidedAt => (Role::Total, "max(decided_at)".into()),
        FirstStartedAt => (Role::Total, "min(started_at)".into()),
        LastStartedAt => (Role::Total, "max(started_at)".into()),
        LastSeenAt => (Role::Total, "max(last_seen_at)".into()),
        FirstEndedAt => (Role::Total, format!("min({END})")),
        LastEndedAt => (Role::Total, format!("max({END})")),
        LatestSession => (Role::WholeTotal, format!("argMax(id, ({END}, id))")),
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

/// Gives a source, and changes the columns into ones that group its rows again.
fn with_labels_looked_up(columns: &mut [(Role, String)], condition: &str) -> String {
    let mut labels = String::new();
    let mut parts = String::new();
    let mut keys = String::new();
    for (index, (role, sql)) in columns.iter_mut().enumerate() {
        let own = format!("own_{index}");
        *(if *role == Role::Label { &mut labels } else { &mut parts }) += &format!(", {sql} AS {own}");
        if *role == Role::Key {
            keys += &format!(", {own}");
        }
        *sql = if *role == Role::Total {
            format!("{}({own})", &sql[..3])
        } else {
            own
        };
    }
    format!(
        "(SELECT group_key{parts} FROM {SESSIONS} AND {condition} GROUP BY group_key{keys}) AS counted
         JOIN (SELECT group_key{labels} FROM verdicts WHERE is_session LIMIT 1 BY group_key) AS named USING (group_key)"
    )
}

impl Queries {
    pub(super) fn count(&self, condition: &str, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        let mut described: Vec<_> = columns.iter().map(|column| describe(*column, columns)).collect();
        described.push((Role::Total, "sum(1)".into()));
        let labels = described.iter().filter(|(role, _)| *role == Role::Label).count();
        let mut source = if columns.contains(&Column::Problem) {
            format!(
                r"(SELECT *, arrayJoin(splitByChar('\n', assumeNotNull(problems))) AS line FROM {SESSIONS} AND problems IS NOT NULL AND {condition})"
            )
        } else if labels > FEW_LABELS && described.iter().all(|(role, _)| *role != Role::WholeTotal) {
            with_labels_looked_up(&mut described, condition)
        } else {
            format!("{SESSIONS} AND {condition}")
        };
        let places = Vec::from_iter(columns.iter().map(|column| column.place()).chain([0]));
        let kinds = places.iter().map(|place| SessionGroup::COLUMNS[*place].1);
        let wanted = Vec::from_iter(described.iter().map(|(_, sql)| sql.as_str()).zip(kinds));
        let keys = described
            .iter()
            .filter(|(role, _)| matches!(role, Role::Label | Role::Key));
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
