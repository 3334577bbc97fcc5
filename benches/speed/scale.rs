//! Pages, ingest and start-up on a long history.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::clickhouse::ClickHouse;
use crate::harness::Coroner;
use crate::send::Protocol::Protobuf;
use crate::sides::Side;
use crate::usage::{bytes_under, megabytes};
use crate::{history, ingest, load};

const PAGES: &str =
    "/ /early-deaths /respawns /stalls /hosts /releases /sessions /sessions/SESSION /problems/PROBLEM /setup";
const ROUTES: &str = "status summary sessions sessions/SESSION early-deaths host-limits problems tools stalls comparisons trend endings coverage survival report bug-report/PROBLEM";
const TRIES: usize = 20;
const LONGEST_FOR_A_PATH: Duration = Duration::from_secs(2);
/// 500 spans each, so 20,000 a second.
const BETWEEN_BATCHES: Duration = Duration::from_millis(25);

/// The p95 in ms. A path that is slow is tried less often, and then this is its slowest answer.
fn time(coroner: &Coroner, path: &str) -> f64 {
    let mut times = Vec::new();
    let first_began = Instant::now();
    while times.len() < TRIES && first_began.elapsed() < LONGEST_FOR_A_PATH {
        let began = Instant::now();
        assert_eq!(coroner.fetch(path).status, 200, "{path}");
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    times[(times.len() * 95).div_ceil(100) - 1]
}

pub fn run(calls: u64) {
    let folder = history::folder(calls);
    let began = Instant::now();
    let coroner = Coroner::start_in(folder, &[]);
    coroner.wait_until_stored(0, calls);
    println!(
        "{:.1} bytes a call. Start-up to the first status: {:.2?}.",
        bytes_under(coroner.folder.path()) as f64 / calls as f64,
        began.elapsed()
    );
    measure(&coroner, calls, Coroner::start);
}

/// The same history, moved in.
pub fn on_clickhouse(calls: u64) {
    let folder = history::folder(calls);
    let clickhouse = ClickHouse::own();
    let began = Instant::now();
    let coroner = clickhouse.collector_in(folder, &[]);
    // Until the end, a look at the status would be much of ClickHouse's work.
    while coroner.fetch("/api/v1/status?service=none").json()["pending"] != 0 {
        std::thread::sleep(Duration::from_secs(2));
    }
    coroner.wait_until_stored(0, calls);
    let stored = clickhouse.rows("SELECT sum(bytes_on_disk) FROM system.parts WHERE active");
    println!(
        "Moved in {calls} calls in {:.0?}, at peaks of {:.0} MB and {:.0} MB for ClickHouse. {:.1} bytes a call there.",
        began.elapsed(),
        megabytes(coroner.pid(), "VmHWM"),
        megabytes(clickhouse.pid(), "VmHWM"),
        stored[0][0].as_f64().expect("a size") / calls as f64,
    );
    while clickhouse.rows("SELECT count() FROM system.merges")[0][0] != 0 {
        std::thread::sleep(Duration::from_secs(2));
    }
    let other = ClickHouse::own();
    measure(&coroner, calls, || other.collector(&[]));
    println!("\nClickHouse's peak: {:.0} MB.", megabytes(clickhouse.pid(), "VmHWM"));
}

fn measure(coroner: &Coroner, calls: u64, empty: impl FnOnce() -> Coroner) {
    let sessions = calls / 20;
    let id = |route| coroner.items(route)[0]["id"].as_str().expect("an id").to_owned();
    let session = id("sessions?death=true");
    let problem = id("problems?since=1d");
    let names: Vec<_> = PAGES
        .split(' ')
        .map(String::from)
        .chain(ROUTES.split(' ').map(|route| format!("/api/v1/{route}")))
        .collect();
    let time_all = |query: &str| {
        let path = |name: &String| name.replace("SESSION", &session).replace("PROBLEM", &problem) + query;
        names.iter().map(|name| time(coroner, &path(name))).collect::<Vec<_>>()
    };
    let at_rest = time_all("");
    let of_a_week = time_all("?since=7d");

    let prepared = ingest::batches().prepare(sessions);
    let empty = empty();
    let [on_empty, on_history] =
        [(&empty, 0), (coroner, calls)].map(|(side, before)| ingest::batches().run(side, &prepared, before)[0]);
    println!("Batches: {on_history:.0} spans a second, against {on_empty:.0} on an empty database.");
    drop(empty);

    let is_done = AtomicBool::new(false);
    let began = Instant::now();
    let paced = |index: u64| {
        std::thread::sleep((BETWEEN_BATCHES * index as u32).saturating_sub(began.elapsed()));
        (!is_done.load(Ordering::Relaxed)).then(|| Protobuf.encode(&load::batch(2 * sessions + index)))
    };
    let (under_ingest, batches) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| Protobuf.send(&coroner.http, 2, paced).len());
        let times = time_all("");
        is_done.store(true, Ordering::Relaxed);
        (times, sender.join().expect("the sender"))
    });
    let rate = 500.0 * batches as f64 / began.elapsed().as_secs_f64();
    println!(
        "Ingest meanwhile: {rate:.0} spans a second. Peak: {:.0} MB.\n",
        megabytes(coroner.pid(), "VmHWM")
    );
    println!("| Path | At rest, ms | The last 7 days, ms | Under ingest, ms |\n|---|--:|--:|--:|");
    for (((name, rest), week), busy) in names.iter().zip(at_rest).zip(of_a_week).zip(under_ingest) {
        println!("| `{name}` | {rest:.0} | {week:.0} | {busy:.0} |");
    }
}
