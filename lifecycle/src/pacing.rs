//! The HTTP headers by which a collector turns its witnesses down.

/// On a session's first upload: its machine's place among all machines, from 0 up to 1.
pub const RANK: &str = "coroner-rank";
/// On a reply: the machines whose rank is below this are to report. Another's first upload has not been stored.
pub const SHARE: &str = "coroner-share";
/// On a reply: the seconds that may pass between two heartbeats while nothing changes.
pub const HEARTBEAT: &str = "coroner-heartbeat";

/// What a reply asks of a witness.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub heartbeat: std::time::Duration,
    pub share: f64,
}
