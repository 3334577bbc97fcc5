//! Data that is hard to judge, bodies that are meant to hurt, and a server with nothing to do.

use std::time::{Duration, Instant};

use crate::harness::Coroner;
use crate::ingest::Load;
use crate::load::{self, Session, now};
use crate::send::Protocol::Protobuf;
use crate::usage::{cpu_seconds, megabytes};

static START: std::sync::LazyLock<f64> = std::sync::LazyLock::new(now);

const SHAPES: [Load; 3] = [
    Load {
        name: "One session of a million calls",
        protocol: Protobuf,
        connections: 4,
        requests: 2000,
        request: |index| {
            load::request(
                [Session { calls: 500 * index..500 * (index + 1), ..Session::new(0, 0, *START - 3e6, 0) }].into_iter(),
            )
        },
    },
    Load {
        name: "8,000 restarts on one machine, 60 ms apart",
        protocol: Protobuf,
        connections: 4,
        requests: 8000,
        request: |index| load::request([Session::new(index, 0, *START - 7200.0 + 0.06 * index as f64, 1)].into_iter()),
    },
    Load {
        name: "100,000 sessions open at once",
        protocol: Protobuf,
        connections: 4,
        requests: 4000,
        request: load::batch,
    },
];

pub fn run() {
    println!("| Shape | All judged, s | One more request judged, ms | Peak MB |\n|---|--:|--:|--:|");
    for shape in SHAPES {
        let (coroner, prepared) = (Coroner::start(), shape.prepare(0));
        let [rate, _, peak, _] = shape.run(&coroner, &prepared, 0);
        std::thread::sleep(Duration::from_secs(1));
        let (name, requests, last) = (shape.name, shape.requests, Load { requests: 1, ..shape });
        let one_more = last.prepare(requests);
        let millis = 1e3 * one_more.spans as f64 / last.run(&coroner, &one_more, prepared.calls)[0];
        println!("| {name} | {:.1} | {millis:.0} | {peak:.0} |", prepared.spans as f64 / rate);
    }
    bombs();
    let coroner = Coroner::start();
    std::thread::sleep(Duration::from_secs(2));
    let before = cpu_seconds(coroner.pid());
    std::thread::sleep(Duration::from_secs(20));
    println!(
        "Idle: {:.0} MB, {:.2}% of a core.",
        megabytes(coroner.pid(), "VmRSS"),
        (cpu_seconds(coroner.pid()) - before) / 20.0 * 100.0
    );
}

fn bombs() {
    let prefixed = |tag: u8, content: &[u8]| {
        let mut field = vec![tag];
        prost::encoding::encode_varint(content.len() as u64, &mut field);
        [&field, content].concat()
    };
    let pack = |plain: &[u8]| zstd::encode_all(plain, 1).expect("it is in memory");
    let spans = prefixed(0x0a, &prefixed(0x12, &[0x12, 0].repeat(20_000_000)));
    for (name, body) in [("1 GB", pack(&[0; 1 << 20]).repeat(1024)), ("20 million empty spans", pack(&spans))] {
        let (coroner, began) = (Coroner::start(), Instant::now());
        let status = coroner
            .post("/v1/traces", &[("content-type", "application/x-protobuf"), ("content-encoding", "zstd")], body)
            .status;
        println!(
            "A body that inflates to {name}: {status} after {:.0?}, at a peak of {:.0} MB.",
            began.elapsed(),
            megabytes(coroner.pid(), "VmHWM")
        );
    }
}
