//! A folder that keeps only a recent part.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use super::*;
use crate::cases::{pile_up, unknown_policy};
use crate::operation::bytes_under;

#[test]
fn what_has_left_the_folder_is_fetched_back_for_a_late_record_a_rebuild_and_a_replacement() {
    let clickhouse = ClickHouse::any();
    let (alone, folder) = reference();
    let collector = clickhouse.collector_in(folder, &[SHORT_WINDOW]);
    let send = |collectors: [&Coroner; 2], emitters: &[Emitter]| {
        collectors.iter().for_each(|to| to.send(emitters));
        assert_same_sessions(collectors[0], collectors[1]);
    };
    let mut copies = pile_up();
    let late_copy = copies.remove(2);
    let long = process("long", "desk").calls(5000.0, 3);
    let restart = |index: u32| {
        let start = 20_000.0 + 8.0 * f64::from(index);
        process(&format!("loop-{index}"), "looping")
            .calls(start, 1)
            .crash(start + 2.0)
    };
    let restarts = (0..12).filter(|index| *index != 6).map(restart).collect();
    send(
        [&alone, &collector],
        &[copies, unknown_policy(), restarts, vec![long.clone()]].concat(),
    );
    wait_until_evicted(&collector);
    assert_same_sessions(&alone, &collector);

    // A retry, more of an old session, and old sessions that change their neighbours' verdicts.
    send(
        [&alone, &collector],
        &[long.calls(5100.0, 2).crash(5200.0), late_copy, restart(6)],
    );
    wait_until_evicted(&collector);
    let lately = present() - 2400.0;
    send([&alone, &collector], &[process("paused", "p").calls(lately, 2)]);
    wait_until_evicted(&collector);
    assert_eq!(collector.sessions("state=open").len(), 0);

    let longer = ("CORONER_SERVER__SILENCE", "2h");
    let alone = Coroner::start_in_with_env(alone.stop(Signal::SIGTERM), &[longer]);
    let collector = clickhouse.collector_in(collector.stop(Signal::SIGTERM), &[SHORT_WINDOW, longer]);
    assert_same_sessions(&alone, &collector);
    assert_eq!(collector.sessions("state=open").len(), 1);
    assert_eq!(
        clickhouse.rows("SELECT DISTINCT silence FROM verdicts FINAL WHERE NOT is_gone"),
        json!([[7_200_000_000_u64]])
    );

    drop(collector.stop(Signal::SIGKILL));
    let replacement = clickhouse.collector(&[SHORT_WINDOW, longer]);
    assert_same_sessions(&alone, &replacement);
    let goes_on = process("paused", "p").calls(lately + 60.0, 1);
    let body = goes_on.traces().to_string();
    eventually("the lease to end", || {
        (replacement.post("/v1/traces", &[JSON], &body).status == 200).then_some(())
    });
    send([&alone, &replacement], &[goes_on.quit(lately + 90.0)]);
    assert_eq!(replacement.sessions("q=paused")[0]["calls"], 3);
}

#[test]
fn while_clickhouse_is_down_the_cap_holds_with_the_verdicts_of_all_that_was_taken() {
    let mut clickhouse = ClickHouse::own();
    let collector = clickhouse.collector(&[("CORONER_RETENTION__MAX_SIZE", "32MiB")]);
    collector.get("status");
    clickhouse.kill();
    // A session of one call has the largest verdict for its size.
    let names = (0..2000).map(|own| format!("BATCH-{own}"));
    let sessions = names.map(|name| process(&name, &name).calls(0.0, 1).traces()["resourceSpans"][0].take());
    let template = json!({"resourceSpans": Vec::from_iter(sessions)}).to_string();
    let batch = |index: u64| template.replace("BATCH", &index.to_string());
    let is_judged = || collector.fetch("/metrics").text().contains("coroner_pending 1\n");
    let next = AtomicU64::new(0);
    let is_taken = |_: &u32| {
        let body = batch(next.fetch_add(1, Ordering::Relaxed));
        collector.post("/v1/traces", &[JSON], body).status == 200
    };
    let mut taken = 0;
    loop {
        // So many senders outrun the judge.
        let more: usize = std::thread::scope(|scope| {
            let senders = [(); 8].map(|()| scope.spawn(|| (0..50).take_while(is_taken).count()));
            senders.into_iter().map(|sender| sender.join().unwrap()).sum()
        });
        taken += more;
        eventually("the verdicts", || is_judged().then_some(()));
        let size = bytes_under(&collector.data());
        assert!(size <= 32 << 20, "{size} bytes after {taken} batches");
        if more == 0 {
            break;
        }
    }
    assert!(taken > 5, "{taken} batches");
}
