//! A judged session as a row of `verdicts`.

use std::hash::{Hash, Hasher};

use coroner_lifecycle::{FindingCode, Id, Judged, Lapse, Time, Verdict};
use duckdb::types::{ToSqlOutput, ValueRef};
use duckdb::{Appender, ToSql};
use siphasher::sip::SipHasher13;

use super::neighbourhood::{Entry, Extent};

pub fn finding_bit(code: FindingCode) -> u32 {
    1 << code as u32
}

/// What a row holds that its verdict does not.
pub struct Stored<'a> {
    pub first_batch: i64,
    /// Its own facts, before any were joined into them.
    pub facts: &'a [u8],
    pub session: Option<Id>,
    /// A row that was joined into another leaves its calls to that one.
    pub call_strand: Option<Id>,
    pub host_digest: Option<Id>,
    pub outage_digest: Option<Id>,
}

#[derive(Hash)]
enum Cell<'a> {
    Null,
    Flag(bool),
    Int(i64),
    Unsigned(u64),
    Text(&'a str),
    Blob(&'a [u8]),
}

impl ToSql for Cell<'_> {
    fn to_sql(&self) -> duckdb::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match *self {
            Self::Null => ValueRef::Null,
            Self::Flag(flag) => ValueRef::Boolean(flag),
            Self::Int(int) => ValueRef::BigInt(int),
            Self::Unsigned(int) => ValueRef::UBigInt(int),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }))
    }
}

pub struct Row<'a> {
    pub entry: Entry,
    cells: Vec<Cell<'a>>,
}

impl<'a> Row<'a> {
    pub fn new(judged: &'a Judged, stored: &Stored<'a>) -> Self {
        let facts = &judged.facts;
        let cells = cells(judged, stored);
        let verdict = judged.verdict.as_ref();
        let ending = verdict
            .and_then(|verdict| verdict.ending.as_ref())
            .map(|ending| (ending.reason, ending.death, ending.at, ending.confidence));
        let dead_server = verdict
            .and_then(|verdict| verdict.findings.iter().find(|finding| finding.code == FindingCode::CallToDeadServer))
            .map(|finding| finding.related);
        let outcome = digest(&(
            ending,
            dead_server,
            stored.session,
            &facts.joined,
            facts.started_at,
            facts.last_seen_at,
            facts.call_count(),
        ));
        let entry = Entry {
            id: facts.id,
            strand: facts.strand,
            first_batch: stored.first_batch,
            extent: Extent::of(facts),
            digest: digest(&(&cells, outcome)),
            outcome,
        };
        Self { entry, cells }
    }

    pub fn append_to(&self, appender: &mut Appender) -> duckdb::Result<()> {
        let Entry { id, strand, first_batch, extent, digest, outcome } = self.entry;
        let [machine, session] = extent.places.map(hash);
        let head = [
            Cell::Unsigned(id.0),
            Cell::Unsigned(strand.0),
            Cell::Int(first_batch),
            machine,
            session,
            Cell::Int(extent.from.0),
            Cell::Int(extent.to.0),
            Cell::Unsigned(digest.0),
            Cell::Unsigned(outcome.0),
        ];
        appender.append_row(duckdb::appender_params_from_iter(head.iter().chain(&self.cells)))
    }
}

fn digest(value: &impl Hash) -> Id {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    Id(hasher.finish())
}

fn text(value: Option<&str>) -> Cell<'_> {
    value.map_or(Cell::Null, Cell::Text)
}

fn unsigned<'a>(value: Option<u64>) -> Cell<'a> {
    value.map_or(Cell::Null, Cell::Unsigned)
}

fn hash<'a>(value: Option<Id>) -> Cell<'a> {
    unsigned(value.map(|id| id.0))
}

fn time<'a>(value: Option<Time>) -> Cell<'a> {
    value.map_or(Cell::Null, |time| Cell::Int(time.0))
}

fn lapse<'a>(value: Option<Lapse>) -> Cell<'a> {
    value.map_or(Cell::Null, |lapse| Cell::Int(lapse.0))
}

/// In the order of `derived.sql`, from `facts` on.
fn cells<'a>(judged: &'a Judged, stored: &Stored<'a>) -> Vec<Cell<'a>> {
    let (facts, origin) = (&judged.facts, &judged.facts.origin);
    let calls = facts.calls().filter(|_| stored.call_strand.is_some());
    let count = |count: Option<u64>| Cell::Int(count.unwrap_or_default() as i64);
    let worst_error = calls.and_then(|calls| calls.worst_error());
    let ending = judged.verdict.as_ref().and_then(|verdict| verdict.ending.as_ref());
    let none = Verdict::default();
    let verdict = judged.verdict.as_ref().unwrap_or(&none);
    let measures = &verdict.measures;
    vec![
        Cell::Blob(stored.facts),
        hash(stored.session),
        Cell::Flag(facts.shared),
        Cell::Text(&origin.service),
        text(origin.version.as_deref()),
        text(origin.client.as_deref()),
        text(origin.client_version.as_deref()),
        text(origin.instance_id.as_deref()),
        text(origin.session_id.as_deref()),
        hash(origin.machine),
        unsigned(origin.pid.map(u64::from)),
        unsigned(origin.host_pid.or(origin.parent_pid).map(u64::from)),
        text(origin.os.as_deref()),
        Cell::Text(facts.telemetry().code()),
        count(calls.map(|calls| calls.count)),
        count(calls.map(|calls| calls.errors)),
        hash(stored.call_strand),
        text(calls.map(|calls| calls.dialect.code())),
        time(calls.map(|calls| calls.first_at)),
        time(calls.map(|calls| calls.last_at)),
        text(calls.and_then(|calls| calls.last.tool.as_deref())),
        unsigned(calls.and_then(|calls| calls.last.reply).map(|size| size.0)),
        unsigned(calls.and_then(|calls| calls.last.band()).map(|band| band as u64)),
        count(calls.map(|calls| calls.replies[0])),
        count(calls.map(|calls| calls.replies[1])),
        count(calls.map(|calls| calls.replies[2])),
        count(calls.map(|calls| calls.replies[3])),
        count(calls.map(|calls| calls.replies[4])),
        unsigned(facts.largest_survived_reply().map(|size| size.0)),
        hash(worst_error.map(|(error, _)| error)),
        time(worst_error.map(|(_, since)| since)),
        text(ending.map(|ending| ending.reason.code())),
        text(ending.map(|ending| ending.basis.code())),
        text(ending.map(|ending| ending.confidence.code())),
        Cell::Flag(ending.is_some_and(|ending| ending.death)),
        Cell::Flag(ending.is_some_and(|ending| ending.reason.is_healthy())),
        time(ending.map(|ending| ending.at)),
        text(ending.map(|ending| ending.signature.as_str())),
        Cell::Unsigned(verdict.findings.iter().fold(0, |bits, finding| bits | finding_bit(finding.code)).into()),
        hash(verdict.predecessor),
        hash(verdict.successor),
        Cell::Flag(verdict.restarted),
        Cell::Flag(measures.abrupt),
        lapse(measures.idle),
        lapse(measures.age),
        lapse(measures.stall),
        lapse(measures.restart_delay),
        lapse(measures.call),
        lapse(measures.startup),
        lapse(measures.grace),
        unsigned(measures.fatal_frame.map(|size| size.0)),
        time(verdict.review_at),
        hash(stored.host_digest),
        hash(stored.outage_digest),
    ]
}
