//! The numbered migrations. A released one is never edited.

use duckdb::{Connection, Result};

const MIGRATIONS: [&str; 7] = [
    include_str!("../../../migrations/0001_initial.sql"),
    include_str!("../../../migrations/0002_inbox.sql"),
    include_str!("../../../migrations/0003_safe_defaults.sql"),
    include_str!("../../../migrations/0004_plain_names.sql"),
    include_str!("../../../migrations/0005_problems.sql"),
    include_str!("../../../migrations/0006_publishing.sql"),
    include_str!("../../../migrations/0007_inherited_gaps.sql"),
];

pub const LATEST: usize = MIGRATIONS.len();

pub fn initialise(connection: &Connection) -> Result<()> {
    connection.execute_batch("CREATE TABLE schema_versions (version INTEGER NOT NULL)")?;
    apply(connection)
}

pub fn version(connection: &Connection) -> Result<usize> {
    connection.query_row("SELECT coalesce(max(version), 0) FROM schema_versions", [], |row| {
        row.get(0)
    })
}

pub fn apply(connection: &Connection) -> Result<()> {
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(version(connection)?) {
        connection.execute_batch(&format!(
            "BEGIN; {migration}; INSERT INTO schema_versions VALUES ({}); COMMIT",
            index + 1
        ))?;
    }
    Ok(())
}
