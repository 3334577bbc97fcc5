//! What the relay tells the companion. Both are one binary, so this format is private.

use std::time::Duration;

use coroner_lifecycle::{StderrClass, Stream};
use serde::{Deserialize, Serialize};

use crate::frames::Message;

#[derive(Debug, Serialize, Deserialize)]
pub struct Timed {
    /// Time awake since the launch.
    pub at: Duration,
    pub note: Note,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// Its pid is also its process group.
    Spawned(u32),
    SpawnFailed(i32),
    FromHost(Message),
    FromServer(Message),
    /// The size so far of a frame on stdout that has not ended.
    Unfinished(u64),
    /// Since when output has waited for the host, and how many bytes. None once it has been read.
    Waiting(Stream, Option<(Duration, u64)>),
    Eof,
    Signal(i32),
    Exited(Exit),
    /// The relay's last note. Without it, the relay was killed.
    Done(Option<StderrClass>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

impl Exit {
    /// By a signal that a host also uses to stop servers, directly or as a launcher reports it.
    pub fn looks_like_a_stop(self) -> bool {
        let signal = match self {
            Self::Status(status) => status - 128,
            Self::Signal(signal) => signal,
        };
        [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM].contains(&signal)
    }
}
