//! Gets records to the collector: this session's first, then those that earlier runs left behind.

mod exporter;
mod http_client;
mod journal;
mod resource;
mod spool;

use std::time::Duration;

use anyhow::Result;
use exporter::Exporter;
pub use journal::Record;
pub use spool::Spool;

const BATCH: usize = 256;
/// Records gather for this long, unless a batch fills up or the session ends.
const GATHER: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
const REMEDY: &str =
    "The endpoint must be the OTLP/HTTP port, as in http://HOST:4318, and a 401 asks for an ingest key";
const TRIES_AT_THE_END: u32 = 3;

pub fn run(spool: &Spool, service: &str, endpoint: Option<&str>) {
    let (mut exporter, mut leftovers_sent) = (None, false);
    let (mut failures, mut failures_at_the_end) = (0, 0);
    loop {
        let is_closing = if failures == 0 {
            spool.wait_for_records(GATHER)
        } else {
            spool.back_off((GATHER * (1 << failures.min(6))).min(LONGEST_BACK_OFF))
        };
        let mut attempt = || -> Result<()> {
            let exporter = match &mut exporter {
                Some(exporter) => exporter,
                None => exporter.insert(Exporter::new(endpoint)?),
            };
            send_own(spool, exporter)?;
            if !leftovers_sent {
                send_leftovers(spool, exporter)?;
                leftovers_sent = true;
            }
            Ok(())
        };
        let outcome = attempt()
            .map_err(|error: anyhow::Error| error.context(format!("The records of {service} were not sent. {REMEDY}")));
        spool.report(outcome.as_ref().err());
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        failures_at_the_end += u32::from(is_closing);
        if is_closing && (outcome.is_ok() || failures_at_the_end == TRIES_AT_THE_END) {
            return spool.stop_uploading();
        }
        if is_closing {
            std::thread::sleep(GATHER);
        }
    }
}

fn send_own(spool: &Spool, exporter: &mut Exporter) -> Result<()> {
    while let Some((header, records)) = spool.oldest(BATCH) {
        exporter.send(&header, &records)?;
        spool.acknowledge(records.last().map_or(0, |last| last.number));
    }
    Ok(())
}

fn send_leftovers(spool: &Spool, exporter: &mut Exporter) -> Result<()> {
    for path in spool.folder().map(journal::list).unwrap_or_default() {
        let Some(mut leftover) = journal::Leftover::claim(&path) else { continue };
        while let Some(records) = leftover.next_records(BATCH) {
            exporter.send(&leftover.header, &records)?;
            send_own(spool, exporter)?;
        }
        leftover.delete();
    }
    Ok(())
}
