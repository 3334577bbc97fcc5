//! The two sides of the comparison: coroner, and Rotel writing to ClickHouse.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::harness::{Coroner, Reply, agent, eventually};
use crate::usage::bytes_under;

pub const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/.venv/bin/python");
const CLICKHOUSE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/clickhouse_http.py");
const BETWEEN_POLLS: Duration = Duration::from_millis(40);

pub trait Side {
    /// For HTTP and for gRPC.
    fn urls(&self) -> [&str; 2];
    fn pids(&self) -> Vec<u32>;
    fn wait_until_stored(&self, spans: u64, calls: u64);
    fn bytes_on_disk(self: Box<Self>) -> u64;
}

impl Side for Coroner {
    fn urls(&self) -> [&str; 2] {
        [&self.http, &self.grpc]
    }

    fn pids(&self) -> Vec<u32> {
        vec![self.pid()]
    }

    fn wait_until_stored(&self, _: u64, calls: u64) {
        let status = loop {
            match self.fetch("/api/v1/status").json() {
                status if status["pending"] == 0 => break status,
                _ => std::thread::sleep(BETWEEN_POLLS),
            }
        };
        assert_eq!(status["calls"], calls);
    }

    fn bytes_on_disk(self: Box<Self>) -> u64 {
        bytes_under(self.stop(nix::sys::signal::Signal::SIGTERM).path())
    }
}

pub struct Rotel {
    processes: [Child; 2],
    urls: [String; 2],
    clickhouse: String,
    _folder: tempfile::TempDir,
}

impl Rotel {
    pub fn start() -> Self {
        let folder = tempfile::TempDir::new().expect("a folder");
        let mut database = Command::new(PYTHON)
            .arg(CLICKHOUSE)
            .arg(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .expect("run this with make bench");
        let mut lines = BufReader::new(database.stdout.take().expect("a pipe"))
            .lines()
            .map_while(Result::ok);
        let rotel = lines.next().expect("Rotel's path");
        let clickhouse = lines.next().expect("ClickHouse's URL");
        let [http, grpc] = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").expect("a port"))
            .map(|free| free.local_addr().expect("an address").to_string());
        let mut agent = Command::new(rotel);
        agent.args([
            "start",
            "--otlp-grpc-endpoint",
            &grpc,
            "--otlp-http-endpoint",
            &http,
            "--exporter",
            "clickhouse",
        ]);
        agent.args([
            "--clickhouse-exporter-endpoint",
            &clickhouse,
            "--clickhouse-exporter-compression",
            "none",
            "--clickhouse-exporter-async-insert",
            "false",
        ]);
        let processes = [agent.stdout(Stdio::null()).spawn().expect("Rotel starts"), database];
        eventually("Rotel", || {
            TcpStream::connect(&http).and(TcpStream::connect(&grpc)).ok()
        });
        Self {
            processes,
            urls: [http, grpc].map(|address| format!("http://{address}")),
            clickhouse,
            _folder: folder,
        }
    }

    fn ask(&self, query: &str) -> u64 {
        Reply::of(agent().get(&self.clickhouse).query("query", query).call())
            .text()
            .trim()
            .parse()
            .expect("a number")
    }
}

impl Side for Rotel {
    fn urls(&self) -> [&str; 2] {
        self.urls.each_ref().map(String::as_str)
    }

    fn pids(&self) -> Vec<u32> {
        self.processes.iter().map(Child::id).collect()
    }

    fn wait_until_stored(&self, spans: u64, _: u64) {
        while self.ask("SELECT count() FROM otel.otel_traces") < spans {
            std::thread::sleep(BETWEEN_POLLS);
        }
    }

    fn bytes_on_disk(self: Box<Self>) -> u64 {
        self.ask("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'otel_traces'")
    }
}

impl Drop for Rotel {
    fn drop(&mut self) {
        for process in &mut self.processes {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
