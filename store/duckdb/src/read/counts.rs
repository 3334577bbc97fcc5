//! Sessions counted by any keys: the one query behind most figures.

use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::row::{Cell, Row};
use coroner_model::store::{Column, EARLY_CALLS, SessionGroup};

use crate::arrow::each_pair;
use crate::condition::{Condition, HOST_PROCESS};
use crate::lease::{Lease, failed, sql_type};
use crate::session_tables::{COUNTS, LABELS, PROBLEMS, singly};

const END: &str = "coalesce(ended_at, last_seen_at)";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A key in which a `group_key` has one value.
    Label,
    /// Another key that `session_counts` has.
    CountedKey,
    SessionKey,
    Sum,
    /// A `min` or a `max` over single sessions.
    Extreme,
    /// A total that cannot be added up from parts.
    SessionTotal,
}

fn describe(column: Column, all: &[Column]) -> (Role, String) {
    use Column::*;
    use Role::*;
    let same = || column.field();
    match column {
        Service | Version | Client | ClientVersion | Os | Telemetry | Shared | HasHostPid | Restarted | Reason
        | Basis | Confidence | Death | Findings => (Label, same()),
        HasMachine => (Label, "is_placed".into()),
        HasCalls => (Label, "calls > 0".into()),
        HasSizes => (Label, "last_band IS NOT NULL".into()),
        IsOpen => (Label, "reason IS NULL".into()),

        GroupKey => (CountedKey, group_key(all)),
        Calls | Healthy | Abrupt | LastBand | LastTool => (CountedKey, same()),
        IsEarly => (CountedKey, format!("calls BETWEEN 1 AND {EARLY_CALLS}")),
        Problem | ProblemConfidence | ProblemTool => (SessionKey, same()),
        HostProcess => (SessionKey, HOST_PROCESS.into()),
        AgeS => {
            let seconds = format!("greatest(({END} - started_at) / 1e6, 0.1)");
            let digits = format!("1 - floor(log10({seconds}))::INTEGER");
            (SessionKey, format!("round({seconds}, {digits})"))
        }
        EndedIn(period) => (SessionKey, format!("{END} // {}", period.0)),
        SeenSince(time) => (SessionKey, format!("last_seen_at >= {}", time.0)),

        TotalCalls => (Sum, "sum(calls * sessions)".into()),
        Errors | Span | Replies(_) => (Sum, format!("sum({})", same())),
        Machines => (SessionTotal, "count(DISTINCT machine)".into()),
        Customers => (SessionTotal, "count(DISTINCT customer)".into()),
        Refused => (SessionTotal, "sum(refused)".into()),
        SmallestReply => (Extreme, "min(coalesce(fatal_frame, last_reply))".into()),
        LargestReply => (Extreme, "max(coalesce(fatal_frame, last_reply))".into()),
        FirstDecidedAt => (Extreme, "min(decided_at)".into()),
        LastDecidedAt => (Extreme, "max(decided_at)".into()),
        FirstStartedAt => (Extreme, "min(started_at)".into()),
        LastStartedAt => (Extreme, "max(started_at)".into()),
        LastSeenAt => (Extreme, "max(last_seen_at)".into()),
        FirstEndedAt => (Extreme, format!("min({END})")),
        LastEndedAt => (Extreme, format!("max({END})")),
        LatestSession => (
            SessionTotal,
            format!("max((greatest({END}, 0)::HUGEINT << 64) + id) & {}", u64::MAX),
        ),
    }
}

fn group_key(columns: &[Column]) -> String {
    let others = columns
        .iter()
        .filter(|column| **column != Column::GroupKey)
        .map(|column| describe(*column, &[]));
    let keys = others.filter(|(role, _)| matches!(role, Role::CountedKey | Role::SessionKey));
    format!(
        "hash(group_key{})",
        keys.map(|(.., sql)| format!(", {sql}")).collect::<String>()
    )
}

/// Gives the list for a first grouping, and changes the columns into ones that group its rows again.
fn in_two_steps<'a>(columns: impl Iterator<Item = &'a mut (String, Role, String)>) -> String {
    let mut parts = String::new();
    for (field, role, sql) in columns {
        parts += &format!("{sql} AS own_{field}, ");
        *sql = match role {
            Role::Sum | Role::Extreme => format!("{}(own_{field})", &sql[..3]),
            _ => format!("own_{field}"),
        };
    }
    parts
}

/// Distinct values are counted twice as fast under one hash as under the texts. It changes the keys to go with it.
fn by_hash(columns: &mut [(String, Role, String)]) -> String {
    let mut keys = String::new();
    for (_, role, sql) in columns {
        if matches!(role, Role::Label | Role::CountedKey | Role::SessionKey) {
            keys += &format!(", {sql}");
            *sql = format!("any_value({sql})");
        }
    }
    format!("hash(true{keys})")
}

impl Lease {
    pub(super) fn count(&self, condition: &Condition, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        let described = |column: &Column| {
            let (role, sql) = describe(*column, columns);
            (column.field(), role, sql)
        };
        let mut wanted: Vec<_> = columns.iter().map(described).collect();
        wanted.push(("sessions".into(), Role::Sum, "sum(sessions)".into()));
        let with = |role| wanted.iter().filter(|(_, own, _)| *own == role).count();
        let is_counted =
            condition.is_on_counts && with(Role::SessionKey) + with(Role::Extreme) + with(Role::SessionTotal) == 0;
        let sessions = singly(if columns.contains(&Column::Problem) {
            PROBLEMS
        } else {
            condition.sessions
        });
        let mut grouping = "ALL".to_owned();
        let source = if is_counted {
            format!("{COUNTS} WHERE {condition}")
        } else if with(Role::SessionTotal) > 0 {
            grouping = by_hash(&mut wanted);
            format!("{sessions} WHERE {condition}")
        } else if with(Role::Label) == 0 && condition.on_labels.is_empty() {
            format!("{sessions} WHERE {condition}")
        } else {
            // It is quicker to group by `group_key`, and to look the labels up afterwards.
            let parts = in_two_steps(wanted.iter_mut().filter(|(_, role, _)| *role != Role::Label));
            format!(
                "(SELECT {parts} group_key FROM {sessions} WHERE {} GROUP BY ALL)
                 JOIN (SELECT group_key, {LABELS}, any_value(calls) AS calls, any_value(last_band) AS last_band
                       FROM {COUNTS} GROUP BY 1) USING (group_key) WHERE true{}",
                condition.on_rows(),
                condition.on_labels
            )
        };
        let places: Vec<usize> = columns.iter().map(|column| column.place()).chain([0]).collect();
        let typed = |((.., sql), place): (&(_, _, String), &usize)| {
            format!("({sql})::{}", sql_type(SessionGroup::COLUMNS[*place].1))
        };
        let list = wanted.iter().zip(&places).map(typed).collect::<Vec<_>>().join(", ");
        let sessions = &wanted[columns.len()].2;
        let mut groups = Vec::new();
        self.each_row(
            &format!("SELECT {list} FROM {source} GROUP BY {grouping} HAVING {sessions} > 0"),
            condition.params(),
            |row| {
                let mut cells = [Cell::Flag(None); SessionGroup::COLUMNS.len()];
                places.iter().zip(row).for_each(|(place, cell)| cells[*place] = *cell);
                groups.push(SessionGroup::read(&cells));
            },
        )?;
        Ok(groups)
    }

    pub(super) fn each_with_key(
        &self,
        condition: &Condition,
        columns: &[Column],
        visit: impl FnMut(Id, Id),
    ) -> Result<()> {
        let sql = format!(
            "SELECT coalesce(machine, if(shared, customer, NULL), id), {} FROM {} WHERE {}",
            group_key(columns),
            condition.sessions,
            condition.on_rows()
        );
        each_pair(&self.connection, &sql, condition.params(), visit).map_err(failed)
    }
}
