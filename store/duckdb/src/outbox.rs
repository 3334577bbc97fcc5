//! Reports and alerts, with their deliveries.

use std::collections::BTreeMap;

use coroner_lifecycle::Time;
use coroner_model::outbox::{Delivery, Message, Outbox, Posted, Progress, Step, is_about};
use coroner_model::store::{Belongings, MOST_MESSAGES, MessageQueries};
use coroner_model::{Result, Timestamp};
use duckdb::params;

use crate::database::DuckDb;
use crate::lease::Lease;

impl Outbox for DuckDb {
    fn schedule_progress(&self, schedule: &str) -> Result<Option<Progress>> {
        let read = |row: &duckdb::Row| {
            Ok(Progress {
                ran_for: Time(row.get(0)?),
                covered_until: Time(row.get(1)?),
            })
        };
        Ok(self
            .lease()?
            .rows(
                "SELECT ran_for, covered_until FROM schedules WHERE name = ?",
                [schedule],
                read,
            )?
            .pop())
    }

    fn raised(&self, alert: &str) -> Result<BTreeMap<String, String>> {
        let sql = "SELECT key, subject FROM alerts WHERE name = ?";
        Ok(self
            .lease()?
            .rows(sql, [alert], |row| Ok((row.get(0)?, row.get(1)?)))?
            .into_iter()
            .collect())
    }

    fn post(&self, name: &str, step: Step, message: Option<(&Message, &[String])>, now: Time) -> Result<()> {
        let transaction = self.transaction()?;
        match step {
            Step::Ran(Progress { ran_for, covered_until }) => {
                transaction.execute("DELETE FROM schedules WHERE name = ?", [name])?;
                transaction.execute(
                    "INSERT INTO schedules VALUES (?, ?, ?)",
                    params![name, ran_for.0, covered_until.0],
                )
            }
            Step::Raised { key, subject } => {
                transaction.execute("INSERT INTO alerts VALUES (?, ?, ?)", [name, key, subject])
            }
            Step::Cleared { key } => transaction.execute("DELETE FROM alerts WHERE name = ? AND key = ?", [name, key]),
        }?;
        if let Some((
            Message {
                kind,
                format,
                subject,
                markdown,
                html,
                json,
                slack,
                ..
            },
            destinations,
        )) = message
        {
            let id: i64 = transaction.value("SELECT greatest(?, max(id) + 1) FROM messages", [now.0])?;
            let values = params![id, kind, name, format, subject, markdown, html, json, slack];
            transaction.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
            for destination in destinations {
                transaction.execute(
                    "INSERT INTO deliveries VALUES (?, ?, 0, ?, NULL, NULL, NULL)",
                    params![id, destination, now.0],
                )?;
            }
        }
        transaction.run("COMMIT")
    }

    fn due(&self, now: Time) -> Result<Vec<Delivery>> {
        let sql = "SELECT d.* FROM deliveries d JOIN messages m ON m.id = d.message WHERE due_at IS NOT NULL
                   QUALIFY due_at <= ? AND (kind = 'report' OR message = min(message) OVER (PARTITION BY destination, name))
                   ORDER BY message";
        deliveries(&self.lease()?, sql, now.0)
    }

    fn record(&self, delivery: &Delivery) -> Result<()> {
        let Delivery {
            message,
            destination,
            attempts,
            next_attempt_at,
            delivered_at,
            error,
            settled,
        } = delivery;
        let [due, delivered] = [next_attempt_at, delivered_at].map(|stamp| stamp.map(|stamp| stamp.0.0));
        self.lease()?.execute(
            "UPDATE deliveries SET attempts = ?, due_at = ?, delivered_at = ?, error = ?, settled = ? WHERE message = ? AND destination = ?",
            params![attempts, due, delivered, error, settled.join("\n"), message, destination],
        )?;
        Ok(())
    }
}

fn message(row: &duckdb::Row) -> duckdb::Result<Message> {
    let [kind, name, format, subject, markdown, html, json, slack] =
        std::array::from_fn(|index| row.get(index + 1).unwrap_or_default());
    Ok(Message {
        id: row.get(0)?,
        kind,
        name,
        format,
        subject,
        markdown,
        html,
        json,
        slack,
    })
}

impl MessageQueries for Lease {
    fn message(&self, id: i64) -> Result<Option<Message>> {
        Ok(self.rows("FROM messages WHERE id = ?", [id], message)?.pop())
    }

    fn decisions(&self) -> Result<Vec<coroner_model::store::Decision>> {
        self.select("decisions ORDER BY made_at", [])
    }

    fn messages(&self) -> Result<Vec<Posted>> {
        let sql = format!("SELECT id, kind, name, subject FROM messages ORDER BY id DESC LIMIT {MOST_MESSAGES}");
        let mut messages = self.rows(&sql, [], |row| {
            let (id, kind, name, subject): (i64, _, _, _) = row.try_into()?;
            Ok(Posted {
                id: id.to_string(),
                written_at: Timestamp(Time(id)),
                kind,
                name,
                subject,
                deliveries: Vec::new(),
            })
        })?;
        let oldest = messages.last().map_or(i64::MAX, |message| message.written_at.0.0);
        for delivery in deliveries(self, "FROM deliveries WHERE message >= ? ORDER BY destination", oldest)? {
            if let Some(message) = messages
                .iter_mut()
                .find(|message| message.written_at.0.0 == delivery.message)
            {
                message.deliveries.push(delivery);
            }
        }
        Ok(messages)
    }
}

pub(crate) fn belongings(lease: &Lease) -> Result<Belongings> {
    let schedule = |row: &duckdb::Row| {
        let progress = Progress {
            ran_for: Time(row.get(1)?),
            covered_until: Time(row.get(2)?),
        };
        Ok((row.get(0)?, progress))
    };
    Ok(Belongings {
        decisions: lease.decisions()?,
        messages: lease.rows("FROM messages", [], message)?,
        deliveries: deliveries(lease, "FROM deliveries WHERE message >= ?", i64::MIN)?,
        schedules: lease.rows("FROM schedules", [], schedule)?,
        raised: lease.rows("FROM alerts", [], |row| row.try_into())?,
    })
}

pub(crate) fn naming(lease: &Lease, service: &str) -> Result<Vec<i64>> {
    let named = |row: &duckdb::Row| message(row).map(|message| message.names(service).then_some(message.id));
    Ok(lease.rows("FROM messages", [], named)?.into_iter().flatten().collect())
}

/// Forgets the alerts about a service that have not cleared too, or their all-clears would name it again.
pub(crate) fn forget(lease: &Lease, service: &str) -> Result<()> {
    for id in naming(lease, service)? {
        lease.execute("DELETE FROM deliveries WHERE message = ?", [id])?;
        lease.execute("DELETE FROM messages WHERE id = ?", [id])?;
    }
    let subjects: Vec<String> = lease.rows("SELECT subject FROM alerts", [], |row| row.get(0))?;
    for subject in subjects.iter().filter(|subject| is_about(subject, service)) {
        lease.execute("DELETE FROM alerts WHERE subject = ?", [subject])?;
    }
    Ok(())
}

fn deliveries(lease: &Lease, sql: &str, parameter: i64) -> Result<Vec<Delivery>> {
    lease.rows(sql, [parameter], |row| {
        let (message, destination, attempts, due, delivered, error, settled): (
            _,
            _,
            _,
            Option<i64>,
            Option<i64>,
            _,
            Option<String>,
        ) = row.try_into()?;
        let [next_attempt_at, delivered_at] = [due, delivered].map(|at| at.map(|at| Timestamp(Time(at))));
        Ok(Delivery {
            message,
            destination,
            attempts,
            next_attempt_at,
            delivered_at,
            error,
            settled: settled.unwrap_or_default().lines().map(Into::into).collect(),
        })
    })
}
