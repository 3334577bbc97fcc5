//! A view as a file, a day at a time.

use std::path::Path;

use chrono::NaiveDate;
use coroner_lifecycle::{SignedDuration, Time};
use coroner_model::store::{Export, ExportFormat, View};
use coroner_model::{Filter, Result, Timestamp};

use crate::condition::Condition;
use crate::lease::Lease;
use crate::session_tables::SESSIONS;
use crate::{file, rollups, views};

const DAY: SignedDuration = SignedDuration::days(1);

/// The private source of a view's rows, the column that they are divided by, and the filter on them.
fn source(view: View, filter: &Filter) -> (String, &'static str, Condition) {
    match view {
        View::Calls => (
            rollups::all_counted_calls(),
            "began_at",
            Condition::between(filter, "began_at", "began_at"),
        ),
        View::Sessions => (SESSIONS.into(), "started_at", Condition::on_sessions(filter)),
        View::Findings => (
            format!("(FROM {SESSIONS} WHERE findings <> 0)"),
            "started_at",
            Condition::on_sessions(filter),
        ),
    }
}

impl Lease {
    pub fn days(&self, view: View, filter: &Filter) -> Result<Vec<(NaiveDate, u64)>> {
        let (source, time, condition) = source(view, filter);
        let sql = format!(
            "SELECT min({time}), count(*) FROM {source} WHERE {condition} GROUP BY {time} // {} ORDER BY 1",
            DAY.0
        );
        self.rows(&sql, condition.params(), |row| {
            Ok((Timestamp(Time(row.get(0)?)).utc().date_naive(), row.get(1)?))
        })
    }

    pub fn export(
        &self,
        &Export {
            view,
            ref filter,
            day,
            format,
        }: &Export,
        to: &Path,
    ) -> Result<()> {
        let (_, time, mut condition) = source(view, filter);
        let start = day.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_micros();
        condition.and(&format!("{time} >= ?"), Some(start));
        condition.and(&format!("{time} < ?"), Some(start + DAY.0));
        let select = views::select(view, &condition.to_string());
        let (select, options) = match format {
            ExportFormat::Parquet => (select, "FORMAT parquet, COMPRESSION zstd"),
            ExportFormat::Csv => (
                format!("SELECT * REPLACE ({}) FROM ({select})", self.inert_columns(view)?),
                "FORMAT csv, HEADER, FORCE_QUOTE *, TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%S.%fZ'",
            ),
        };
        self.execute(
            &format!("COPY ({select}) TO {} ({options})", file::literal(to)),
            condition.params(),
        )
        .map(drop)
    }

    /// A spreadsheet takes text that starts like a formula for one, unless an apostrophe comes first.
    fn inert_columns(&self, view: View) -> Result<String> {
        let sql = format!(
            "SELECT column_name FROM (DESCRIBE {}) WHERE column_type = 'VARCHAR'",
            views::select(view, "true")
        );
        let columns = self.rows(&sql, [], |row| row.get::<_, String>(0))?;
        let inert = |column| format!(r"regexp_replace({column}, '^(\s*[-=+@＝＋－＠]|[\t\r\n])', '''\1') AS {column}");
        Ok(columns.iter().map(inert).collect::<Vec<_>>().join(", "))
    }
}
