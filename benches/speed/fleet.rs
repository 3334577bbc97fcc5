//! A fleet of witnesses as it really is: mostly idle, a TLS connection for each upload, short lives and late journals.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;
use tokio_rustls::rustls;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::clickhouse::ClickHouse;
use crate::harness::{Coroner, Reply, command};
use crate::load::{Session, Step, now};
use crate::send::Protocol::Protobuf;
use crate::sides::Side;
use crate::usage::{cpu_seconds, megabytes};

/// A user's day: one witness that is always running, and some that soon end.
const HEARTBEATS: u64 = 240;
const CALLS: u64 = 100;
const SHORT_LIVES: u64 = 4;
const LATE_JOURNALS: u64 = 1;
const UPLOADS: u64 = HEARTBEATS + CALLS + 2 * SHORT_LIVES + LATE_JOURNALS;
const LASTS: Duration = Duration::from_secs(45);
const SENDERS: usize = 48;

fn export(records: impl Iterator<Item = ResourceSpans>) -> ExportTraceServiceRequest {
    ExportTraceServiceRequest {
        resource_spans: records.collect(),
    }
}

/// Each user's witness, which began within the last minutes.
fn start_witnesses(coroner: &Coroner, users: u64) {
    let started =
        |number| Session::new(number, number, now() - 240.0, 0).witnessed(&[Step::Start, Step::Call, Step::Heartbeat]);
    Protobuf.send(&coroner.http, 2, |index| {
        (500 * index < users).then(|| Protobuf.encode(&export((500 * index..500 * (index + 1)).map(started))))
    });
    coroner.wait_until_stored(0, users);
}

/// The kinds of upload take turns in proportion, and so do the users.
fn upload(index: u64, users: u64) -> ExportTraceServiceRequest {
    let user = index * 7919 % users;
    let short_life = |at| {
        Session::new(
            users + index / UPLOADS * SHORT_LIVES + at,
            (index / UPLOADS + at) % users,
            now(),
            0,
        )
    };
    let records = match index % UPLOADS {
        turn if turn < SHORT_LIVES => short_life(turn).witnessed(&[Step::Start, Step::Call]),
        turn if turn >= UPLOADS - SHORT_LIVES => short_life(UPLOADS - 1 - turn).witnessed(&[Step::End]),
        SHORT_LIVES => {
            Session::new((1 << 36) + index, user, now() - 86_400.0, 0).witnessed(&[Step::Start, Step::Call, Step::End])
        }
        turn if turn * CALLS % (HEARTBEATS + CALLS) < CALLS => {
            Session::new(user, user, now(), 0).witnessed(&[Step::Call])
        }
        _ => Session::new(user, user, now(), 0).witnessed(&[Step::Unchanged]),
    };
    export([records].into_iter())
}

fn with_tls(folder: Arc<tempfile::TempDir>, variables: &[(&str, &str)]) -> (Coroner, ureq::Agent) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem -subj /CN=bench \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl")
        .args(request.split(' '))
        .current_dir(folder.path())
        .stderr(Stdio::null())
        .status();
    assert!(made.expect("openssl").success());
    let pem = std::fs::read(folder.path().join("certificate.pem")).expect("the certificate");
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(&pem).expect("PEM")]);
    #[expect(deprecated, reason = "the witness uses it too")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != rustls::NamedGroup::secp256r1);
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider.into())
        .root_certs(roots)
        .build();
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .tls_config(tls)
        .max_idle_connections(0)
        .http_status_as_error(false);
    let settings = [
        ("CORONER_TLS__CERTIFICATE", "certificate.pem"),
        ("CORONER_TLS__KEY", "key.pem"),
    ];
    let mut serve = command("serve");
    serve
        .args(["--data", "data"])
        .current_dir(folder.path())
        .envs(settings)
        .envs(variables.iter().copied());
    (Coroner::run(&mut serve, folder), agent.build().into())
}

fn live(users: u64, clickhouse: Option<ClickHouse>) {
    let variables = Vec::from_iter(clickhouse.iter().flat_map(ClickHouse::settings));
    let plain = Coroner::start_with_env(&variables);
    start_witnesses(&plain, users);
    let (coroner, agent) = with_tls(plain.stop(Signal::SIGTERM), &variables);
    let post = |request: ExportTraceServiceRequest| {
        let post = agent
            .post(format!("{}/v1/traces", coroner.http))
            .header("connection", "close");
        assert_eq!(
            Reply::of(
                post.content_type("application/x-protobuf")
                    .send(request.encode_to_vec())
            )
            .status,
            200
        );
    };
    let rate = (users * UPLOADS) as f64 / 86_400.0;
    let cpu_before = cpu_seconds(coroner.pid());
    let clickhouse_before = clickhouse.as_ref().map(|server| cpu_seconds(server.pid()));
    let began = Instant::now();
    let taken = AtomicU64::new(0);
    let mut waits = Vec::new();
    std::thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| {
                while began.elapsed() < LASTS {
                    let index = taken.fetch_add(1, Relaxed);
                    std::thread::sleep(Duration::from_secs_f64(index as f64 / rate).saturating_sub(began.elapsed()));
                    post(upload(index, users));
                }
            });
        }
        while began.elapsed() < LASTS {
            // A version of its own makes the look for its verdict cheap.
            let version = format!("0.0.{}", waits.len());
            let mut records = Session::new((1 << 37) + waits.len() as u64, 0, now(), 0).witnessed(&[
                Step::Start,
                Step::Call,
                Step::End,
            ]);
            records.resource.iter_mut().for_each(|resource| {
                resource
                    .attributes
                    .insert(0, crate::load::text("service.version", &version))
            });
            let sent_at = Instant::now();
            post(export([records].into_iter()));
            let look = format!("{}/api/v1/sessions?state=ended&version={version}", coroner.ui);
            while Reply::of(agent.get(&look).call()).json()["items"][0].is_null() {
                std::thread::sleep(Duration::from_millis(100));
            }
            waits.push(sent_at.elapsed().as_secs_f64());
            std::thread::sleep(Duration::from_millis(500));
        }
    });
    let seconds = began.elapsed().as_secs_f64();
    waits.sort_by(f64::total_cmp);
    println!(
        "| {users} | {rate:.0} | {:.0} | {:.2} | {:.0} | {:.1} | {:.1} |",
        taken.into_inner() as f64 / seconds,
        (cpu_seconds(coroner.pid()) - cpu_before) / seconds,
        megabytes(coroner.pid(), "VmHWM"),
        waits[waits.len() / 2],
        waits[waits.len() - 1],
    );
    if let Some((server, before)) = clickhouse.as_ref().zip(clickhouse_before) {
        let cores = (cpu_seconds(server.pid()) - before) / seconds;
        println!(
            "\nClickHouse took {cores:.2} cores, and {:.0} MB.",
            megabytes(server.pid(), "VmHWM")
        );
    }
}

/// The heartbeats come a few thousand witnesses at a time, to save the day.
fn idle_day() {
    const USERS: u64 = 5000;
    let size = |beats: u64| {
        let coroner = Coroner::start();
        let began = now() - 86_400.0;
        let step = |beat: u64, number| {
            let steps: &[Step] = if beat == 0 {
                &[Step::Start, Step::Call, Step::Heartbeat]
            } else {
                &[Step::Unchanged]
            };
            Session::new(number, number, began + 360.0 * beat as f64, 0).witnessed(steps)
        };
        Protobuf.send(&coroner.http, 1, |beat| {
            (beat <= beats).then(|| Protobuf.encode(&export((0..USERS).map(|number| step(beat, number)))))
        });
        coroner.wait_until_stored(0, USERS);
        Box::new(coroner).bytes_on_disk()
    };
    println!(
        "An idle session's day adds {} bytes to the folder.",
        size(HEARTBEATS).saturating_sub(size(0)) / USERS
    );
}

fn table(sizes: &str, clickhouse: fn() -> Option<ClickHouse>) {
    println!(
        "| Daily users | Uploads a second, due | Sent | Cores | Peak MB | Verdict, median s | Slowest |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    for users in std::env::var("USERS").unwrap_or(sizes.into()).split(' ') {
        live(users.parse().expect("USERS are numbers"), clickhouse());
    }
}

pub fn run() {
    table("200000 400000", || None);
    idle_day();
}

pub fn on_clickhouse() {
    table("100000", || Some(ClickHouse::own()));
}
