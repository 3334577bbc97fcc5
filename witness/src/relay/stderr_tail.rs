//! The last lines of stderr. They stay in memory, and only their class is reported.

use std::time::{Duration, Instant};

use coroner_lifecycle::StderrClass;

/// Room for a runtime's last words and the stack trace after them.
const KEPT: usize = 16 << 10;
/// Output that is older than this is not about the end.
const RECENT: Duration = Duration::from_secs(10);

/// The most specific come first.
const SIGNS: [(StderrClass, &[&str]); 4] = [
    (
        StderrClass::HeapExhausted,
        &[
            "JavaScript heap out of memory",
            "Fatal process out of memory",
            "\nMemoryError",
            "java.lang.OutOfMemoryError",
            "\nmemory allocation of ",
            "runtime: out of memory",
            "std::bad_alloc",
            "System.OutOfMemoryException",
        ],
    ),
    (
        StderrClass::MissingModule,
        &[
            "Cannot find module",
            "ERR_MODULE_NOT_FOUND",
            "No module named",
            "command not found",
            ": not found\n",
            "error while loading shared libraries",
        ],
    ),
    (StderrClass::Panic, &["panicked at", "\npanic: "]),
    (
        StderrClass::Exception,
        &["Traceback (most recent call last)", "\n    at ", "Exception in thread", "Unhandled exception"],
    ),
];

#[derive(Default)]
pub struct StderrTail {
    bytes: Vec<u8>,
    written_at: Option<Instant>,
}

impl StderrTail {
    pub fn add(&mut self, chunk: &[u8]) {
        if !self.is_recent() {
            self.bytes = b"\n".to_vec();
        }
        self.written_at = Some(Instant::now());
        self.bytes.extend_from_slice(chunk);
        if self.bytes.len() > 2 * KEPT {
            self.bytes.drain(..self.bytes.len() - KEPT);
        }
    }

    fn is_recent(&self) -> bool {
        self.written_at.is_some_and(|at| at.elapsed() < RECENT)
    }

    pub fn class(&self) -> Option<StderrClass> {
        let shows = |phrase: &&str| memchr::memmem::find(&self.bytes, phrase.as_bytes()).is_some();
        SIGNS.iter().find(|(_, phrases)| self.is_recent() && phrases.iter().any(shows)).map(|(class, _)| *class)
    }
}
