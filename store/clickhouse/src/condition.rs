//! Filters and searches as SQL conditions.

use coroner_lifecycle::SignedDuration;
use coroner_lifecycle::fleet::LimitKind;
use coroner_model::{Cursor, Filter, Outcome, SessionSearch, Term, UNNAMED};

use crate::calls::{counted, hour_of};
use crate::literal::{ids, list, text, texts};

pub const DAY: i64 = SignedDuration::days(1).0;

/// More conditions may follow these two, after an AND.
pub const VERDICTS: &str = "verdicts FINAL WHERE NOT is_gone";
pub const SESSIONS: &str = "verdicts FINAL WHERE is_session";
pub const KEY: &str = "service, started_at, id";

/// These three say what the methods of `SessionGroup` do.
pub const RATED: &str = "ifNull(reason != 'health_check' OR confidence = 'low', true)";
pub const UNEXPLAINED: &str = "ifNull(confidence = 'low', false)";
pub const DIED: &str = "(death AND ifNull(confidence != 'low', false))";
pub const HOST_PROCESS: &str =
    "cityHash64(service, coalesce(machine_place, session_place, 0), if(machine IS NULL, 0, ifNull(host_pid, 0)))";

/// For a condition that few verdicts meet. FINAL reads every column before it filters by anything but the key.
pub fn few(condition: &str) -> String {
    format!("({KEY}) IN (SELECT {KEY} FROM verdicts WHERE {condition}) AND {condition}")
}

fn all(tests: impl IntoIterator<Item = Option<String>>) -> String {
    let tests = tests.into_iter().flatten().map(|test| format!(" AND ({test})"));
    format!("true{}", tests.collect::<String>())
}

fn named(column: &str, name: &Option<String>) -> Option<String> {
    name.as_deref().map(|name| match name {
        UNNAMED => format!("{column} IS NULL"),
        _ => format!("{column} = {}", text(name)),
    })
}

pub fn on_service(filter: &Filter) -> String {
    all([filter
        .service
        .as_deref()
        .map(|service| format!("service = {}", text(service)))])
}

pub fn on_labels(filter: &Filter) -> String {
    let names = [named("version", &filter.version), named("client", &filter.client)];
    format!("{} AND {}", on_service(filter), all(names))
}

/// `start` and `end` are the times that a row lies between.
pub fn on_period(filter: &Filter, start: &str, end: &str) -> String {
    all([
        filter.from.map(|from| format!("{end} >= {}", from.0)),
        filter.to.map(|to| format!("{start} < {}", to.0)),
    ])
}

pub fn on_sessions(filter: &Filter) -> String {
    let ended_in_time = filter.to.filter(|_| filter.by_ending);
    all([
        Some(on_labels(filter)),
        Some(on_period(filter, "started_at", "last_seen_at")),
        ended_in_time.map(|to| format!("reason IS NULL OR last_seen_at < {}", to.0)),
    ])
}

pub fn on_search(filter: &Filter, search: &SessionSearch) -> String {
    format!(
        "{} AND {}",
        on_all_but_the_tool(filter, search),
        called(filter, search, i64::MIN + 1)
    )
}

/// On sessions: those that called the search's tool from that time on.
pub fn called(filter: &Filter, search: &SessionSearch, earliest: i64) -> String {
    if search.tool.is_none() && !search.tool_failed {
        return "true".into();
    }
    let failed = "failed AND ifNull(error_type != 'cancelled', true)";
    let calls = all([
        Some(on_service(filter)),
        Some(format!("hour >= {} AND began_at >= {earliest}", hour_of(earliest))),
        named("tool", &search.tool),
        search.tool_failed.then(|| failed.into()),
    ]);
    let sessions = format!("{} AND started_at >= {earliest}", on_sessions(filter));
    format!(
        "id IN (SELECT assumeNotNull(session) FROM {} WHERE session IS NOT NULL)",
        counted(&calls, &sessions)
    )
}

pub fn on_all_but_the_tool(filter: &Filter, search: &SessionSearch) -> String {
    let when = |applies: bool, test: &str| applies.then(|| test.to_owned());
    let is_rated = search.outcome == Some(Outcome::Rated);
    let reasons = list(search.reasons.iter().map(|reason| format!("'{reason}'")));
    let findings = search.findings.iter().map(|finding| finding.bit()).reduce(|a, b| a | b);
    let problem = |prefix: &String| format!(r"position(concat('\n', problems), concat('\n', {})) > 0", text(prefix));
    let before = |Cursor(at, id)| format!("started_at <= {0} AND (started_at < {0} OR id < {1})", at.0, id.0);
    all([
        Some(on_sessions(filter)),
        when(!search.reasons.is_empty(), &format!("reason IN {reasons}")),
        when(search.outcome == Some(Outcome::Died), DIED),
        when(search.outcome == Some(Outcome::Unexplained), UNEXPLAINED),
        when(search.only_rated || is_rated, RATED),
        when(is_rated, "reason IS NOT NULL"),
        when(search.no_health_checks, "ifNull(reason != 'health_check', true)"),
        findings.map(|bits| format!("bitAnd(findings, {bits}) != 0")),
        search.open.map(|open| format!("isNull(reason) = {open}")),
        search.death.map(|death| format!("death = {death}")),
        search.calls.map(|calls| format!("calls = {calls}")),
        named("client_version", &search.client_version),
        named("last_tool", &search.last_tool),
        search
            .versions
            .as_ref()
            .map(|versions| format!("version IN {}", texts(versions))),
        search
            .signature
            .as_ref()
            .map(|signature| format!("signature = {}", text(signature))),
        search.problem.as_ref().map(problem),
        search
            .decided
            .map(|(after, through)| format!("decided_at > {} AND decided_at <= {}", after.0, through.0)),
        search.ids.clone().map(|wanted| format!("id IN {}", ids(wanted))),
        search.host_process.map(|host| format!("{HOST_PROCESS} = {}", host.0)),
        search.process.map(|process| format!("process = {}", process.0)),
        search.ended_from.map(|from| format!("ended_at >= {}", from.0)),
        search.ended_to.map(|to| format!("ended_at < {}", to.0)),
        search
            .measure
            .map(|(kind, low, high)| format!("{} BETWEEN {low:e} AND {high:e}", measure(kind))),
        search.term.as_ref().map(term),
        search.cursor.map(before),
    ])
}

fn term(term: &Term) -> String {
    let (name, hashes) = match term {
        Term::AliveDuring(from, to) => return format!("started_at < {} AND last_seen_at >= {}", to.0, from.0),
        Term::LastSeenAt(clock) => {
            let shift = (Term::AROUND - *clock).0.rem_euclid(DAY);
            return format!("(last_seen_at % {DAY} + {shift}) % {DAY} <= {}", (Term::AROUND * 2).0);
        }
        Term::Name(name, hashes) => (name, ids(hashes.iter().copied())),
    };
    let given = text(name);
    // A short number is a pid, and would be the start of many ids by chance.
    let mut tests = match name.parse::<u32>() {
        Ok(pid) => format!(
            "pid = {pid} OR host_pid = {pid} OR launch_pid = {pid} OR instance_id = {given} OR session_id = {given}"
        ),
        Err(_) => format!("startsWith(instance_id, {given}) OR startsWith(session_id, {given})"),
    };
    tests += &format!(" OR machine IN {hashes} OR customer IN {hashes}");
    if let Some((low, high)) = Term::ids_starting_with(name) {
        for column in ["id", "machine", "customer"] {
            tests += &format!(" OR {column} BETWEEN {} AND {}", low.0, high.0);
        }
    }
    tests
}

fn measure(kind: LimitKind) -> &'static str {
    match kind {
        LimitKind::Idle => "idle / 1e6",
        LimitKind::Stall => "coalesce(stall, if(reason = 'pipe_stall', restart_delay, NULL)) / 1e6",
        LimitKind::Age => "age / 1e6",
        LimitKind::Call => "call_wait / 1e6",
        LimitKind::Startup => "startup_wait / 1e6",
        LimitKind::Grace => "grace / 1e6",
        LimitKind::ReplySize => "fatal_frame",
        LimitKind::StreamCut => "stream_cut / 1e6",
    }
}
