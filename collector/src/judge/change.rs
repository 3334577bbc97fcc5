//! Runs the rules on a change and its neighbours, and replaces the rows that come out differently.

use std::collections::{BTreeMap, BTreeSet};

use coroner_lifecycle::{Basis, Facts, Id, Judged, RuleContext, Text, Time, judge};
use coroner_model::neighbourhood::{self, Neighbour, Neighbourhood};
use coroner_model::store::{DEFERRED, Entry, Extent, Transaction, VerdictRow};
use coroner_model::{Result, supervisor};
use foldhash::{HashMap, HashSet};

use super::MOST_AT_ONCE;
use super::aggregators::Arrival;
use super::facts_cache::FactsCache;
use super::fleet::Digests;
use super::row::{self, Stored};

/// What to judge again: stored rows, and new facts that take the place of stored rows.
#[derive(Default)]
pub struct Change {
    pub seeds: Vec<Entry>,
    pub facts: Vec<(Facts, Arrival)>,
    pub replaced_streams: HashSet<Id>,
    /// Its seeds were deferred. They follow each other closely, and cannot be deferred again.
    pub is_review: bool,
}

/// One input of the rules, and what is needed to store it again.
struct Input {
    stream: Id,
    arrival: Arrival,
    encoded: Vec<u8>,
}

/// About when the verdict was reached before the rebuild, so that history is neither alerted on nor forwarded again.
fn first_decided_at(row: &VerdictRow, arrival: Arrival, context: &RuleContext) -> Time {
    let silent_at =
        Some(row.last_seen_at + context.silence).filter(|at| row.basis == Some(Basis::Inferred) && *at <= context.now);
    Time(arrival.last).max(silent_at.unwrap_or_default()).min(context.now)
}

/// Judges a change and its direct neighbours. Returns those whose own neighbours must follow.
pub fn judge_around(
    transaction: &dyn Transaction,
    cache: &mut FactsCache,
    change: Change,
    context: &RuleContext,
    services: &mut BTreeSet<Text>,
) -> Result<Vec<Entry>> {
    let Change {
        seeds,
        mut facts,
        replaced_streams,
        is_review,
    } = change;
    let Neighbourhood {
        rows: mut stored,
        crowded,
    } = neighbourhood::around(transaction, &seeds, facts.iter().map(|(facts, _)| Extent::of(facts)))?;
    // Changes that are scattered over a crowd would each time judge all of it. They are only stored, and a review
    // goes through the crowd once, in order.
    let is_in_crowd = |extent: Extent| extent.places.iter().flatten().any(|place| crowded.contains(place));
    let in_crowds = stored
        .values()
        .filter(|known| is_in_crowd(known.entry.extent()))
        .count();
    let is_deferred = |extent: Extent| !is_review && in_crowds > MOST_AT_ONCE / 2 && is_in_crowd(extent);
    let deferred = stored
        .extract_if(|_, known| is_deferred(known.entry.extent()) && !replaced_streams.contains(&known.entry.stream));
    transaction.defer(
        &deferred
            .filter(|(_, known)| known.steps <= 1)
            .map(|(_, known)| known.entry)
            .collect::<Vec<_>>(),
    )?;
    let kept: Vec<Entry> = stored
        .values()
        .map(|neighbour| neighbour.entry)
        .filter(|entry| !replaced_streams.contains(&entry.stream))
        .collect();
    facts.extend(cache.facts(transaction, &kept)?.into_iter().map(|facts| {
        let entry = &stored[&facts.id].entry;
        (
            facts,
            Arrival {
                first: entry.first_batch,
                last: entry.decided_at.0,
            },
        )
    }));
    let steps = |id: Id| stored.get(&id).map_or(0, |neighbour| neighbour.steps);
    let mut inputs = HashMap::default();
    for (facts, arrival) in &facts {
        let encoded = postcard::to_stdvec(facts)?;
        inputs.insert(
            facts.id,
            Input {
                stream: facts.stream,
                arrival: *arrival,
                encoded,
            },
        );
    }

    let mut all = Vec::from_iter(facts.into_iter().map(|(facts, _)| facts));
    let later = Vec::from_iter(all.extract_if(.., |facts| is_deferred(Extent::of(facts))));
    let later_ids: HashSet<Id> = later.iter().map(|facts| facts.id).collect();
    let mut judged = supervisor::guard("rules", || judge(all, context)).or_else(|_| judge_apart(&inputs, context))?;
    judged.retain(|judged| !later_ids.contains(&judged.facts.id));
    judged.extend(later.into_iter().map(Judged::without_verdict));
    let guests = guests(&judged, &inputs)?;
    let mut digests = Digests::new(context.fleet);
    let homes = judged
        .iter()
        .map(|judged| (judged, judged.verdict.as_ref().map(|_| judged.facts.id), true));
    let is_rebuilding = !transaction.progress()?.is_whole;
    let mut changed = Vec::with_capacity(judged.len());
    for (judged, session, counts_calls) in homes.chain(guests.iter().map(|(guest, home)| (guest, *home, false))) {
        if steps(judged.facts.id) > 1 {
            continue;
        }
        let input = &inputs[&judged.facts.id];
        let call_stream = judged
            .facts
            .calls()
            .filter(|_| counts_calls)
            .map(|calls| inputs[&calls.source].stream);
        let (host_digest, outage_digest) = digests.of(judged);
        let mut row = row::of(
            judged,
            &Stored {
                first_batch: input.arrival.first,
                facts: &input.encoded,
                session,
                call_stream,
                host_digest,
                outage_digest,
                process_digest: digests.of_process(judged),
                review_at: later_ids.contains(&judged.facts.id).then_some(DEFERRED),
            },
        );
        row.decided_at = match stored.get(&row.id) {
            Some(known) if known.entry.verdict_digest == row.verdict_digest => known.entry.decided_at,
            _ if is_rebuilding => first_decided_at(&row, input.arrival, context),
            _ => context.now,
        };
        if stored.get(&row.id).is_none_or(|known| known.entry.digest != row.digest) {
            services.insert(judged.facts.origin.service.clone());
            changed.push(row);
        }
    }

    let vanished = seeds
        .iter()
        .filter(|entry| replaced_streams.contains(&entry.stream) && !inputs.contains_key(&entry.id));
    if vanished.clone().next().is_some() {
        services.extend(context.fleet.keys().cloned());
    }
    let earlier = changed.iter().filter_map(|row| Some(&stored.get(&row.id)?.entry));
    let outdated: Vec<Entry> = earlier.chain(vanished.clone()).copied().collect();
    transaction.replace_verdicts(
        &outdated,
        &changed,
        &Vec::from_iter(relabelled(&stored, &changed, vanished)),
    )?;
    let spreads = |row: &&VerdictRow| match stored.get(&row.id) {
        Some(known) => known.steps == 1 && known.entry.outcome != row.outcome,
        None => false,
    };
    // Followed at once, a change could run through a whole crowd in one pass.
    let (in_crowd, spreading): (Vec<_>, Vec<_>) = changed
        .iter()
        .filter(spreads)
        .map(VerdictRow::entry)
        .partition(|entry| is_in_crowd(entry.extent()));
    transaction.defer(&in_crowd)?;
    cache.replace(&outdated, changed);
    Ok(spreading)
}

/// The stored streams whose calls may count differently after a change, each with its first batch.
fn relabelled<'a>(
    stored: &'a HashMap<Id, Neighbour>,
    changed: &'a [VerdictRow],
    vanished: impl Iterator<Item = &'a Entry>,
) -> HashMap<Id, i64> {
    let mut streams: HashSet<Id> = vanished.filter_map(|entry| entry.call_stream).collect();
    for entry in changed.iter().map(VerdictRow::entry) {
        let earlier = stored.get(&entry.id).map(|known| &known.entry);
        if !earlier.is_some_and(|earlier| entry.counts_like(earlier)) {
            streams.extend(
                entry
                    .call_stream
                    .into_iter()
                    .chain(earlier.and_then(|earlier| earlier.call_stream)),
            );
        }
    }
    let entries = stored.values().map(|known| &known.entry);
    entries
        .filter(|entry| streams.contains(&entry.stream))
        .map(|entry| (entry.stream, entry.first_batch))
        .collect()
}

/// After a panic in a rule. Only the place that causes it goes without verdicts, and its calls still count.
fn judge_apart(inputs: &HashMap<Id, Input>, context: &RuleContext) -> Result<Vec<Judged>> {
    let mut places: BTreeMap<Id, Vec<Facts>> = BTreeMap::new();
    for input in inputs.values() {
        let facts: Facts = postcard::from_bytes(&input.encoded)?;
        places
            .entry(facts.places().into_iter().flatten().next().unwrap_or(facts.id))
            .or_default()
            .push(facts);
    }
    let one_place = |all: Vec<Facts>| {
        let unjudged = |_| all.iter().cloned().map(Judged::without_verdict).collect();
        supervisor::guard("rules", || judge(all.clone(), context)).unwrap_or_else(unjudged)
    };
    Ok(places.into_values().flat_map(one_place).collect())
}

/// The facts that were joined into others, each with the session that it now belongs to.
fn guests(judged: &[Judged], inputs: &HashMap<Id, Input>) -> Result<Vec<(Judged, Option<Id>)>> {
    let mut guests = Vec::new();
    for home in judged {
        for encoded in home.facts.joined.iter().map(|guest| &inputs[guest].encoded) {
            guests.push((
                Judged::without_verdict(postcard::from_bytes(encoded)?),
                home.verdict.as_ref().map(|_| home.facts.id),
            ));
        }
    }
    Ok(guests)
}
