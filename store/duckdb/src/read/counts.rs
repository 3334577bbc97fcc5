//! Sessions counted by any keys: the one query behind most figures.

use coroner_lifecycle::Id;
use coroner_model::Result;
use coroner_model::row::{Cell, Row};
use coroner_model::store::{Column, EARLY_CALLS, SessionGroup};

use crate::condition::{Condition, HOST_PROCESS};
use crate::lease::{Lease, sql_type};
use crate::session_counts::{LABELS, SESSIONS, SINGLE_SESSIONS};

/// With more labels than this, it is quicker to group by `group_key` and look them up afterwards.
const FEW_LABELS: usize = 3;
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
        Calls | Healthy | Abrupt | LastBand => (CountedKey, same()),
        IsEarly => (CountedKey, format!("calls BETWEEN 1 AND {EARLY_CALLS}")),
        LastTool => (SessionKey, same()),
        HostProcess => (SessionKey, HOST_PROCESS.into()),
        Problem => (SessionKey, r"regexp_extract(line, '^[^\t]*\t[^\t]*\t[^\t]*')".into()),
        ProblemConfidence => (SessionKey, "split_part(line, chr(9), 4)".into()),
        ProblemTool => (SessionKey, "nullif(split_part(line, chr(9), 5), '')".into()),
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
        LatestSession => (SessionTotal, format!("arg_max(id, ({END}, id))")),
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
        let looks_up_labels = !is_counted && with(Role::SessionTotal) == 0 && with(Role::Label) > FEW_LABELS;
        let mut source = format!(
            "{} WHERE {condition}",
            if is_counted { "session_counts" } else { SINGLE_SESSIONS }
        );
        if columns.contains(&Column::Problem) {
            source += " AND problems IS NOT NULL";
            // Splitting the text costs more than the rest, so where it can be that is done once for each group.
            if wanted.iter().all(|(_, role, _)| *role != Role::SessionTotal) {
                let parts = in_two_steps(wanted.iter_mut().filter(|(field, ..)| !field.starts_with("problem")));
                source = format!("(SELECT {parts} problems FROM {source} GROUP BY ALL)");
            }
            source = format!("(SELECT *, unnest(string_split(problems, chr(10))) AS line FROM {source})");
        } else if looks_up_labels {
            let parts = in_two_steps(wanted.iter_mut().filter(|(_, role, _)| *role != Role::Label));
            source = format!(
                "(SELECT {parts} group_key FROM {source} GROUP BY ALL)
                 JOIN (SELECT group_key, {LABELS}, any_value(calls) AS calls, any_value(last_band) AS last_band
                       FROM session_counts GROUP BY 1) USING (group_key)"
            );
        }
        let places: Vec<usize> = columns.iter().map(|column| column.place()).chain([0]).collect();
        let typed = |((.., sql), place): (&(_, _, String), &usize)| {
            format!("({sql})::{}", sql_type(SessionGroup::COLUMNS[*place].1))
        };
        let list = wanted.iter().zip(&places).map(typed).collect::<Vec<_>>().join(", ");
        let sessions = &wanted[columns.len()].2;
        let mut groups = Vec::new();
        self.each_row(
            &format!("SELECT {list} FROM {source} GROUP BY ALL HAVING {sessions} > 0"),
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
        visit: &mut dyn FnMut(Id, Id),
    ) -> Result<()> {
        let sql = format!(
            "SELECT coalesce(machine, if(shared, customer, NULL), id), {} FROM {SESSIONS} WHERE {condition}",
            group_key(columns)
        );
        self.each_row(&sql, condition.params(), |row| {
            visit(row[0].as_id().unwrap_or_default(), row[1].as_id().unwrap_or_default())
        })
    }
}
