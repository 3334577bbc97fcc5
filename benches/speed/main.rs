//! `make bench`: the real binary under load, on loopback. PARTS chooses among fleet, ingest, shapes, floods,
//! scale, clickhouse and clickhouse-fleet.

#[path = "../../tests/e2e/support/bombs.rs"]
mod bombs;
#[allow(dead_code)]
#[path = "../../tests/e2e/support/clickhouse.rs"]
mod clickhouse;
mod fleet;
mod floods;
// The harness has more than this needs.
#[allow(dead_code)]
#[path = "../../tests/e2e/support/coroner.rs"]
mod harness;
mod history;
mod ingest;
mod load;
mod scale;
mod send;
mod shapes;
mod sides;
mod usage;

use harness::{Coroner, Reply, agent};
use sides::PYTHON;

fn main() {
    let calls = std::env::var("CALLS").map_or(10_000_000, |calls| calls.parse().expect("CALLS is a number"));
    for part in std::env::var("PARTS")
        .unwrap_or("fleet ingest shapes floods scale clickhouse clickhouse-fleet".into())
        .split(' ')
    {
        match part {
            "fleet" => fleet::run(),
            "ingest" => ingest::compare(),
            "shapes" => shapes::run(),
            "floods" => floods::run(),
            "scale" => scale::run(calls),
            "clickhouse" => scale::on_clickhouse(calls),
            "clickhouse-fleet" => fleet::on_clickhouse(),
            other => panic!("{other} is not fleet, ingest, shapes, floods, scale, clickhouse or clickhouse-fleet"),
        }
        println!();
    }
}
