//! Explains logs with no database: each launch, how it ended, why, and what to change.

mod entry;
pub mod fix;
mod render;

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use coroner_lifecycle::dates::{self, Written, Zone};
use coroner_lifecycle::fleet::Fleet;
use coroner_lifecycle::{
    CallError, Facts, Id, Judged, Observation, Origin, RuleContext, SignedDuration, StreamAggregator, Text, Time, What,
    judge,
};
pub use entry::{Entry, Finding};
pub use render::{Output, printable};
use serde::Serialize;

use crate::log::{Extras, Head, Lines, Options, Reader, Sink};
use crate::{Host, UNKNOWN, mask};

/// Launches are judged so many at a time, which bounds the memory that a crash loop takes.
const BATCH: usize = 500;
/// More launches than this that ended alike are one entry.
const MOST_APART: u64 = 3;
const MOST_ENTRIES: usize = 50;
/// Two logs of one launch begin within this of each other.
const SAME_START: SignedDuration = SignedDuration::millis(20);
/// Stands in for the time of a log that has none.
const NO_TIME: Time = Time(1);

#[derive(Default, Serialize)]
pub struct Explanation {
    pub files: Vec<Source>,
    pub launches: Vec<Entry>,
    /// The oldest, beyond 50 entries.
    pub launches_left_out: u64,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Source {
    pub name: String,
    pub summary: String,
    pub notes: Vec<String>,
    pub launches: u64,
}

struct Launch {
    host: &'static Host,
    /// Which run of lines it is from. Another begins with each file, and where time goes back.
    run: u32,
    facts: Facts,
    extras: Extras,
}

pub struct Explainer {
    zone: Option<Zone>,
    explanation: Explanation,
    host: &'static Host,
    run: u32,
    latest: Time,
    open: BTreeMap<Id, (std::sync::Arc<Origin>, StreamAggregator, Vec<Observation>)>,
    batch: Vec<Launch>,
    /// By host and server, the starts of the launches so far, and their runs.
    starts: BTreeMap<(&'static str, Text), BTreeSet<(Time, u32)>>,
    alike: BTreeMap<String, Vec<Entry>>,
}

impl Explainer {
    /// `zone` is for times that name none.
    pub fn new(zone: Option<Zone>) -> Self {
        Self {
            zone,
            explanation: Explanation::default(),
            host: &UNKNOWN,
            run: 0,
            latest: Time(0),
            open: BTreeMap::new(),
            batch: Vec::new(),
            starts: BTreeMap::new(),
            alike: BTreeMap::new(),
        }
    }

    /// `head` is of the start of `input`. A launch that an earlier file told of counts once.
    /// `otherwise` is the host to take it for, if its start does not tell.
    pub fn read(
        &mut self,
        name: &str,
        head: Head,
        input: impl BufRead,
        options: Options,
        otherwise: &'static Host,
    ) -> std::io::Result<&Source> {
        let (host, format) = crate::recognise(&head).unwrap_or((otherwise, &otherwise.logs[0]));
        self.host = host;
        self.run += 1;
        self.latest = Time(0);
        self.explanation.files.push(Source {
            name: name.into(),
            summary: String::new(),
            notes: Vec::new(),
            launches: 0,
        });
        let mut reader = Reader::new((host, format), head, options, self);
        let outcome = Lines::new(input).try_for_each(|line| line.map(|line| reader.line(line, self)));
        reader.finish(self);
        let source = self.source();
        source.summary = match source.launches {
            0 => format!(
                "Read as {}. It shows no launch of a server, and no cause of a failure.",
                format.name
            ),
            1 => format!("Read as {}: 1 launch.", format.name),
            launches => format!("Read as {}: {launches} launches.", format.name),
        };
        outcome.map(|()| &*source)
    }

    /// Takes back the latest file, in which nothing was found.
    pub fn forget_file(&mut self) {
        self.explanation.files.pop();
    }

    /// For sessions that were read from something other than a log.
    pub fn add_judged(&mut self, source: Source, sessions: &[Judged]) {
        self.explanation.files.push(source);
        self.explanation.launches.extend(
            sessions
                .iter()
                .filter_map(|judged| Entry::of(judged, &UNKNOWN, &Extras::default())),
        );
    }

    pub fn finish(mut self) -> Explanation {
        self.judge_batch();
        let mut entries: Vec<_> = self.alike.into_values().flatten().collect();
        entries.sort_by_key(|entry| entry.order);
        let older = entries.drain(..entries.len().saturating_sub(MOST_ENTRIES));
        self.explanation.launches_left_out += older.map(|entry| entry.count).sum::<u64>();
        self.explanation.launches.extend(entries);
        self.explanation
    }

    fn source(&mut self) -> &mut Source {
        self.explanation.files.last_mut().expect("a file is being read")
    }

    /// Of two accounts of one launch, the one that has the server's own words stays.
    fn keep(&mut self, launch: Launch) {
        let at = launch.facts.started_at;
        let service = &launch.facts.origin.service;
        let starts = self.starts.entry((launch.host.client, service.clone())).or_default();
        let near = starts.range((at - SAME_START, 0)..=(at + SAME_START, u32::MAX));
        let twin = near
            .filter(|(_, run)| *run != launch.run && at != NO_TIME)
            .min_by_key(|(start, _)| (*start - at).0.abs())
            .copied();
        let Some(twin) = twin else {
            starts.insert((at, launch.run));
            self.batch.push(launch);
            return;
        };
        let says = |launch: &Launch| {
            (
                launch.extras.diagnosis.is_some(),
                launch.extras.last_words.is_some(),
                launch.facts.last_seen_at - SAME_START,
            )
        };
        let known = self
            .batch
            .iter_mut()
            .find(|known| (known.facts.started_at, known.run) == twin && known.facts.origin.service == *service);
        if let Some(known) = known.filter(|known| says(&launch) > says(known)) {
            *known = Launch {
                run: known.run,
                ..launch
            };
        }
    }

    fn judge_batch(&mut self) {
        let launches = std::mem::take(&mut self.batch);
        let (facts, rest): (Vec<_>, Vec<_>) = launches
            .into_iter()
            .enumerate()
            .map(|(index, launch)| {
                let id = launch.facts.id;
                (launch.facts, (id, (index, launch.host, launch.extras)))
            })
            .unzip();
        let rest = BTreeMap::from_iter(rest);
        for judged in judge_at_the_end(facts) {
            let Some((index, host, extras)) = rest.get(&judged.facts.id) else {
                continue;
            };
            let Some(mut entry) = Entry::of(&judged, host, extras) else {
                continue;
            };
            entry.order.1 = *index;
            let alike = self.alike.entry(entry.likeness()).or_default();
            if let [first] = &mut alike[..]
                && first.count > 1
            {
                first.absorb(entry);
                continue;
            }
            alike.push(entry);
            if alike.len() as u64 > MOST_APART {
                alike.split_off(1).into_iter().for_each(|entry| alike[0].absorb(entry));
            }
        }
        if self.alike.len() > 20 * MOST_ENTRIES {
            let mut kinds = Vec::from_iter(std::mem::take(&mut self.alike));
            kinds.sort_by_key(|(_, entries)| entries.last().map(|entry| entry.order));
            self.alike = kinds.split_off(kinds.len() - 2 * MOST_ENTRIES).into_iter().collect();
            self.explanation.launches_left_out += kinds
                .iter()
                .flat_map(|(_, entries)| entries)
                .map(|entry| entry.count)
                .sum::<u64>();
        }
    }
}

/// Nothing more will come, so every silence has run its course.
pub fn judge_at_the_end(facts: Vec<Facts>) -> Vec<Judged> {
    let context = RuleContext {
        now: Time(i64::MAX),
        silence: SignedDuration::minutes(30),
        gaps: &Default::default(),
        fleet: &Fleet::new(),
        habits: crate::habits,
    };
    judge(facts, &context)
}

/// A call that ends long after it began would sort among those that are folded, and is left out.
fn fold(aggregator: &mut StreamAggregator, mut observations: Vec<Observation>) {
    if aggregator.add(&mut observations).is_err() {
        for observation in observations {
            _ = aggregator.add(&mut vec![observation]);
        }
    }
}

impl Sink for Explainer {
    fn add(&mut self, origin: &Origin, at: Time, key: Id, what: What) {
        let stream = origin.stream();
        let (shared, aggregator, observations) = self
            .open
            .entry(stream)
            .or_insert_with(|| (origin.clone().into(), StreamAggregator::new(stream), Vec::new()));
        if shared.version != origin.version {
            *shared = origin.clone().into();
        }
        observations.push(Observation {
            at,
            key,
            batch: 0,
            origin: shared.clone(),
            what,
        });
        if observations.len() == BATCH {
            fold(aggregator, std::mem::take(observations));
        }
    }

    fn finish_launch(&mut self, origin: &Origin, extras: Extras) {
        let Some((_, mut aggregator, observations)) = self.open.remove(&origin.stream()) else {
            return;
        };
        fold(&mut aggregator, observations);
        for mut facts in aggregator.facts() {
            facts.id = Id::of(&[&facts.id.bytes(), &self.run.to_le_bytes()]);
            self.source().launches += 1;
            self.run += u32::from(facts.started_at < self.latest - SAME_START && self.open.is_empty());
            self.latest = facts.last_seen_at;
            self.keep(Launch {
                host: self.host,
                run: self.run,
                facts,
                extras: extras.clone(),
            });
        }
        if self.batch.len() >= BATCH {
            self.judge_batch();
        }
    }

    fn skip(&mut self, _: &str, _: u64) {}

    fn note(&mut self, note: &str) {
        let notes = &mut self.source().notes;
        if !notes.iter().any(|known| known == note) && !note.starts_with("It does not name") {
            notes.push(note.into());
        }
    }

    fn time(&mut self, text: Option<&str>, _: u64) -> Option<Time> {
        match text.map(|text| dates::read(text, None)) {
            Some(Ok(Written::Exact(time))) => Some(time),
            Some(Ok(Written::Local(local) | Written::Abbreviated(local))) => {
                if self.zone.is_none() {
                    self.note("Its times name no zone, and were read as UTC. --timezone sets another.");
                }
                self.zone.unwrap_or(Zone::UTC).resolve(local, self.latest)
            }
            _ => Some(NO_TIME),
        }
    }

    /// Masking waits for the few entries that are printed.
    fn quote(&self, line: &str) -> Option<Text> {
        Some(line[..line.floor_char_boundary(4096)].into())
    }

    fn error_text(&self, _: &str) -> Option<Text> {
        None
    }

    fn error(&self, kind: &str, message: Option<&str>, tool: Option<&str>) -> Box<CallError> {
        crate::causes::call_error(Some(kind.into()), message, tool).into()
    }
}

/// What was pasted into a page.
pub fn of_text(text: &str, options: Options, zone: Option<Zone>) -> Explanation {
    let mut explainer = Explainer::new(zone);
    // Each line is searched for in all that is buffered.
    let input = std::io::BufReader::new(text.as_bytes());
    _ = explainer.read(options.file_name, Head::of(text), input, options, &UNKNOWN);
    explainer.finish()
}

/// One line, with no secret, and not too long to read.
pub fn quotable(line: &str) -> String {
    const LONGEST: usize = 400;
    let line = mask::secrets(&line[..line.floor_char_boundary(4096)])
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
