//! Retention, and the deletions that someone asks for. Each can be tried again after a failure at any step.

use coroner_lifecycle::{SignedDuration, Text, Time};
use coroner_model::Result;
use coroner_model::store::{Cut, DeleteScope, Duty, Erased, Member, OwedDeletion, Sharing};

use crate::condition::VERDICTS;
use crate::connection::{ClickHouse, LONG_WORK};
use crate::literal::{ids, list, text, texts};
use crate::sharing::{decision_key, deletion_key};
use crate::state::{Change, Topic, json, parse};

/// A collector that has been gone for longer has no say in how long messages are kept.
const LONGEST_ABSENCE: SignedDuration = SignedDuration::days(30);

/// On observations.
fn condition(scope: &DeleteScope, batches: &[i64]) -> String {
    let sent_by = |test: String| format!("origin IN (SELECT id FROM origins WHERE {test})");
    match scope {
        DeleteScope::ReceivedBefore(Cut { at, grace }) => format!(
            "batch < {0} AND (batch < {1} OR stream NOT IN (SELECT stream FROM verdicts WHERE first_batch < {0} AND last_seen_at >= {0}))",
            at.0,
            (*at - *grace).0
        ),
        // The cap is that of a collector's own folder.
        DeleteScope::Oldest(_) => "false".into(),
        DeleteScope::Service(name) => format!("service = {}", text(name)),
        DeleteScope::Machine(machines) => sent_by(format!("machine IN {}", ids(machines.iter().copied()))),
        DeleteScope::Imports(_) => format!("batch IN {}", list(batches)),
        DeleteScope::Customer(customer, _) => format!(
            "({} OR stream IN (SELECT stream FROM verdicts WHERE (NOT shared OR id = stream)
                  AND session IN (SELECT session FROM verdicts WHERE customer = {})) AND NOT {})",
            sent_by(format!("customer = {}", customer.0)),
            customer.0,
            sent_by("customer IS NOT NULL".into()),
        ),
    }
}

pub fn preview(store: &ClickHouse, scope: &DeleteScope, batches: &[i64]) -> Result<Erased> {
    let within = format!("observations FINAL WHERE {}", condition(scope, batches));
    let count = |what: &str, source: &str| store.numbers(&[what], source).map(|count| count[0]);
    let mut erased = Erased {
        records: count("count()", &within)?,
        sessions: count(
            "uniqExact(session)",
            &format!("{VERDICTS} AND stream IN (SELECT stream FROM {within})"),
        )?,
        ..Erased::default()
    };
    if let DeleteScope::Service(name) = scope {
        erased.messages = store.messages_naming(name)?.len() as u64;
        erased.skipped = count("count()", &format!("skipped FINAL WHERE service = {}", text(name)))?;
    }
    Ok(erased)
}

pub fn erase(store: &ClickHouse, scope: &DeleteScope, batches: &[i64], services: &[Text], until: Time) -> Result<bool> {
    let store = &store.waiting(LONG_WORK);
    let own = format!("service IN {}", texts(services));
    let matching = condition(scope, batches);
    let within = format!("{own} AND batch <= {} AND {matching}", until.0);
    match scope {
        DeleteScope::Service(name) if !services.iter().any(|service| service == name) => {
            // Otherwise that is for its holder to do.
            if !store.has("origins", &matching)? {
                forget_service(store, name)?;
            }
        }
        DeleteScope::Service(name) => {
            if store.has("observations", &format!("{matching} AND batch > {}", until.0))? {
                cut(store, &own, &within, true)?;
            } else {
                for table in [
                    "call_hours",
                    "changed_hours",
                    "verdicts",
                    "observations",
                    "origins",
                    "unjudged",
                ] {
                    store.delete(table, &matching, true)?;
                }
            }
            forget_service(store, name)?;
        }
        DeleteScope::ReceivedBefore(Cut { at, .. }) => {
            expire_the_rest(store, &own, *at, until)?;
            if !store.has("observations", &within)? {
                return Ok(false);
            }
            cut(store, &own, &within, false)?;
        }
        DeleteScope::Machine(machines) => {
            cut(store, &own, &within, true)?;
            let aliases = store.machine_aliases(&[])?.into_iter().map(|(machine, _)| machine);
            let own = aliases.filter(|machine| machines.contains(machine));
            store.purge(
                own.map(|machine| Change::remove(Topic::MachineAlias, machine))
                    .collect(),
            )?;
        }
        _ => cut(store, &own, &within, true)?,
    }
    Ok(true)
}

/// What collectors share goes only when it has expired for all of them.
fn expire_the_rest(store: &ClickHouse, own: &str, at: Time, now: Time) -> Result<()> {
    store.delete(
        "skipped",
        &format!("received_at < {} AND ifNull({own}, true)", at.0),
        false,
    )?;
    let members = store.cluster()?.members;
    let kept_since = |(member, _): &(Member, _)| member.keep.map_or(Time(0), |keep| now - keep);
    let present = members.values().filter(|(_, age)| *age < LONGEST_ABSENCE);
    let mut expired = store.removals_before(present.map(kept_since).fold(at, Time::min))?;
    for row in store.stored(&[Topic::Deletion], "")? {
        let owed: OwedDeletion = parse(&row.value)?;
        if members
            .get(&owed.collector)
            .is_none_or(|member| now - row.age < kept_since(member))
        {
            expired.push(Change::remove(Topic::Deletion, deletion_key(&owed)));
        }
    }
    store.purge(expired)
}

/// Deletes some observations and their streams' verdicts, and hands over what is left to be judged again.
fn cut(store: &ClickHouse, own: &str, within: &str, is_asked_for: bool) -> Result<()> {
    let began = store.now()?;
    // With those of a try that failed.
    store.run(&format!(
        "INSERT INTO unjudged (service, stream, is_cut) SELECT DISTINCT service, stream, true FROM observations WHERE {within}
         UNION ALL SELECT service, stream, true FROM unjudged FINAL WHERE {own} AND is_cut AND NOT is_done"
    ))?;
    let handed_over = format!("unjudged WHERE {own} AND revision >= {began}");
    let losers = format!("(SELECT stream FROM {handed_over} AND is_cut)");
    if is_asked_for {
        let shares = |place: &str| format!("{place} IN (SELECT {place} FROM verdicts WHERE stream IN {losers})");
        store.run(&format!(
            "INSERT INTO unjudged (service, stream) SELECT DISTINCT service, stream FROM verdicts
             WHERE stream NOT IN {losers} AND ({} OR {})",
            shares("machine_place"),
            shares("session_place"),
        ))?;
    }
    store.run(&format!(
        "INSERT INTO changed_hours (service, hour) SELECT DISTINCT service, hour FROM observations
         WHERE {own} AND stream IN {losers} AND kind = 'tools/call'"
    ))?;
    store.delete("observations", within, is_asked_for)?;
    store.delete("verdicts", &format!("stream IN {losers}"), is_asked_for)?;
    // Another collector may have dealt with them too soon.
    store.run(&format!(
        "INSERT INTO changed_hours (service, hour) SELECT DISTINCT service, hour FROM changed_hours WHERE {own} AND revision >= {began}"
    ))?;
    store.run(&format!(
        "INSERT INTO unjudged (service, stream, is_cut) SELECT service, stream, max(is_cut) FROM {handed_over} GROUP BY service, stream"
    ))?;
    let unused = format!("{own} AND id NOT IN (SELECT origin FROM observations WHERE {own})");
    store.delete("origins", &unused, is_asked_for)
}

fn forget_service(store: &ClickHouse, name: &str) -> Result<()> {
    store.delete("skipped", &format!("service = {}", text(name)), true)?;
    let mut removals = store.removals_for_service(name)?;
    let decisions = store
        .decisions()?
        .into_iter()
        .filter(|decision| decision.service == name);
    removals.extend(decisions.map(|decision| Change::remove(Topic::Decision, decision_key(&decision))));
    // Its holder must still find it among its own when its turn to delete comes.
    let duty = Duty::Judging(name.into());
    if !store.has("origins", &format!("service = {}", text(name)))? && store.cluster()?.claims.contains_key(&duty) {
        removals.push(Change::remove(Topic::Claim, json(&duty)));
    }
    store.purge(removals)
}

impl ClickHouse {
    /// As a revision.
    fn now(&self) -> Result<u64> {
        Ok(self.numbers(&["toUnixTimestamp64Micro(now64(6))"], "system.one")?[0])
    }

    pub(crate) fn has(&self, table: &str, condition: &str) -> Result<bool> {
        Ok(self.numbers(
            &["count()"],
            &format!("(SELECT 1 FROM {table} WHERE {condition} LIMIT 1)"),
        )?[0]
            > 0)
    }

    /// Rewriting leaves no trace. Otherwise the rows are hidden at once, and go when their part is merged or empty.
    fn delete(&self, table: &str, condition: &str, rewrites: bool) -> Result<()> {
        if !self.has(table, condition)? {
            Ok(())
        } else if rewrites {
            self.run(&format!("ALTER TABLE {table} DELETE WHERE {condition}"))
        } else {
            self.run(&format!("DELETE FROM {table} WHERE {condition}"))
        }
    }

    /// Removes rows of `state`, and all that they ever said.
    pub(crate) fn purge(&self, removals: Vec<Change>) -> Result<()> {
        if removals.is_empty() {
            return Ok(());
        }
        self.change(&removals)?;
        // One that is set again meanwhile has a later revision.
        let now = self.now()?;
        let keys = list(removals.iter().map(Change::name));
        self.waiting(LONG_WORK)
            .delete("state", &format!("(kind, key) IN {keys} AND revision <= {now}"), true)
    }
}
