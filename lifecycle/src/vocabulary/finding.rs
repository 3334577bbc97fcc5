//! What can be wrong with a session besides its ending: each code's meaning and advice.

use super::Owner;

crate::codes! {
    pub enum FindingCode {
        RespawnWithoutReap = "respawn_without_reap",
        DuplicateInstances = "duplicate_instances",
        CatalogFlap = "catalog_flap",
        Wedged = "wedged",
        RestartLoop = "restart_loop",
        HostGaveUp = "host_gave_up",
        CallToDeadServer = "call_to_dead_server",
        OrphanAlive = "orphan_alive",
        CallStuck = "call_stuck",
        StdoutNoise = "stdout_noise",
        MemoryGrowth = "memory_growth",
    }
}

impl FindingCode {
    /// `duplicate_instances` has none: it is information, never an accusation.
    pub fn owner(self) -> Option<Owner> {
        use FindingCode::*;
        match self {
            DuplicateInstances => None,
            RespawnWithoutReap | CatalogFlap | HostGaveUp | CallToDeadServer => Some(Owner::Host),
            Wedged | OrphanAlive | CallStuck | StdoutNoise | MemoryGrowth => Some(Owner::Server),
            RestartLoop => Some(Owner::Unknown),
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::RespawnWithoutReap => "The host started a new copy and left this one running.",
            Self::DuplicateInstances => "Copies overlapped on one machine. That is often healthy.",
            Self::CatalogFlap => "Calls alternated between live copies with different versions or tool lists.",
            Self::Wedged => "The server worked, then kept failing with one error across its tools.",
            Self::RestartLoop => "The server died several times in a row under one host.",
            Self::HostGaveUp => "The server died, the host kept running, and no new copy came.",
            Self::CallToDeadServer => "A client or bridge kept calling a server that was not running.",
            Self::OrphanAlive => "The server kept running after its host went or its stdin closed.",
            Self::CallStuck => "A call stayed open far longer than its tool usually takes.",
            Self::StdoutNoise => {
                "The server wrote something other than JSON-RPC to stdout, and this host put up with it."
            }
            Self::MemoryGrowth => "The server's memory kept rising.",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::RespawnWithoutReap => {
                "Report the leak to the host with this timeline. Meanwhile exit when stdin closes, and hold no lock that a new copy needs."
            }
            Self::DuplicateInstances => {
                "Make sure that copies can share the machine: no fixed port, pid file or exclusive lock."
            }
            Self::CatalogFlap => {
                "Pin the server's version in the host's configuration, and restart the host to end the old copies."
            }
            Self::Wedged => {
                "Recover from the first error (reset the lock or reconnect), or exit so that the host starts a fresh copy."
            }
            Self::RestartLoop => {
                "Start from the first death in the chain. Later ones often come from state that it left behind."
            }
            Self::HostGaveUp => "Fix the death, and tell users to reconnect the server in their host.",
            Self::CallToDeadServer => "Have the bridge or client restart its child, or exit with it.",
            Self::OrphanAlive => "Exit when stdin closes, whatever timers or threads are running.",
            Self::CallStuck => "Give the tool a timeout, and keep its child processes off the protocol's stdin.",
            Self::StdoutNoise => "Send banners and logs to stderr. Stricter hosts disconnect on them.",
            Self::MemoryGrowth => "Compare two heap profiles taken some minutes apart.",
        }
    }
}
