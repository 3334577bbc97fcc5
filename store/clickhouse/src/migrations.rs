//! The numbered migrations. A released one is never edited.

use coroner_lifecycle::Id;
use coroner_model::store::View;
use coroner_model::{Result, StoreError};
use serde::{Deserialize, Serialize};

use crate::connection::{ClickHouse, LONG_WORK};
use crate::literal::text;
use crate::state::{Change, Topic};
use crate::views;

const MIGRATIONS: [&str; 1] = [include_str!("../../../migrations/clickhouse/0001_initial.sql")];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Schema {
    version: usize,
    /// A hash. They name the codes, so they change without a migration.
    views: Id,
}

fn statements(sql: &str, cluster: Option<&str>) -> Vec<String> {
    let on_cluster = cluster.map(|name| format!("ON CLUSTER `{name}`"));
    let sql = sql
        .replace("{cluster}", &on_cluster.unwrap_or_default())
        .replace("{replicated}", cluster.map_or("", |_| "Replicated"));
    sql.split_terminator(";\n").map(String::from).collect()
}

pub fn apply(store: &ClickHouse) -> Result<()> {
    let run = |store: &ClickHouse, sql: &str| {
        let mut statements = statements(sql, store.cluster.as_deref()).into_iter();
        statements.try_for_each(|statement| store.waiting(LONG_WORK).run(&statement))
    };
    let outside = store.outside_the_database();
    let name = text(&store.database);
    let mut found = Schema::default();
    // Its user may have no right to make one.
    if !outside.briefly().has("databases", &format!("name = {name}"))? {
        run(
            &outside,
            &format!("CREATE DATABASE IF NOT EXISTS `{}` {{cluster}}", store.database),
        )?;
    } else if outside.has("tables", &format!("database = {name} AND name = 'state'"))? {
        found = store.get(Topic::Schema, "")?.unwrap_or_default();
    }
    if found.version > MIGRATIONS.len() {
        return Err(StoreError::History(format!(
            "a newer coroner has upgraded its tables to version {}. Upgrade this one",
            found.version
        )));
    }
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(found.version) {
        run(store, migration)?;
        found.version = index + 1;
        store.change(&[Change::set(Topic::Schema, "", &found)])?;
    }
    let view = |view: &View| format!("CREATE OR REPLACE VIEW {view} {{cluster}} AS {};\n", views::all(*view));
    let views: String = View::ALL.iter().map(view).collect();
    if found.views != Id::of(&[views.as_bytes()]) {
        run(store, &views)?;
        found.views = Id::of(&[views.as_bytes()]);
        store.change(&[Change::set(Topic::Schema, "", &found)])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_cluster_every_table_is_made_everywhere_and_replicated() {
        for statement in MIGRATIONS.iter().flat_map(|sql| statements(sql, Some("main"))) {
            assert!(statement.contains(" ON CLUSTER `main` (\n"), "{statement}");
            assert!(
                statement.contains("ENGINE = ReplicatedReplacingMergeTree"),
                "{statement}"
            );
        }
    }
}
