//! Why a session ended: each code's owner, meaning and advice.

use super::Owner;

crate::codes! {
    pub enum Reason {
        OutOfMemory = "out_of_memory",
        PipeStall = "pipe_stall",
        MessageTooLarge = "message_too_large",
        ProtocolViolation = "protocol_violation",
        StartupFailed = "startup_failed",
        StartupTimeout = "startup_timeout",
        Crash = "crash",
        Killed = "killed",
        SelfExit = "self_exit",
        HealthCheck = "health_check",
        CallTimeout = "call_timeout",
        IdleTimeout = "idle_timeout",
        Superseded = "superseded",
        CleanShutdown = "clean_shutdown",
        ManualRestart = "manual_restart",
        HostTerminated = "host_terminated",
        HostGone = "host_gone",
        Unknown = "unknown",
    }
}

impl Reason {
    /// `host_terminated` is a death only in some circumstances, which the rules decide.
    pub fn is_always_a_death(self) -> bool {
        !self.is_healthy() && !matches!(self, Self::ManualRestart | Self::HostTerminated | Self::Unknown)
    }

    pub fn is_healthy(self) -> bool {
        matches!(self, Self::CleanShutdown | Self::HealthCheck | Self::HostGone)
    }

    pub fn owner(self) -> Option<Owner> {
        use Reason::*;
        match self {
            CleanShutdown | HealthCheck | Unknown => None,
            ManualRestart => Some(Owner::User),
            HostTerminated | IdleTimeout | PipeStall | Superseded | HostGone => Some(Owner::Host),
            MessageTooLarge | CallTimeout | ProtocolViolation | StartupTimeout | Crash | SelfExit => {
                Some(Owner::Server)
            }
            StartupFailed | OutOfMemory => Some(Owner::ServerOrMachine),
            Killed => Some(Owner::Unknown),
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::OutOfMemory => "The server ran out of memory.",
            Self::PipeStall => {
                "The host stopped reading the server's output, and the session ended with a write stuck."
            }
            Self::MessageTooLarge => "The host dropped the server on a message above its size cap.",
            Self::ProtocolViolation => "The host dropped the server right after output that breaks the protocol.",
            Self::StartupFailed => "The server could not be started, or exited before its first reply.",
            Self::StartupTimeout => "The host stopped the server with its first request still unanswered.",
            Self::Crash => "The server died of a fatal signal or exited with an error, unasked.",
            Self::Killed => "A signal reached the server alone. The host had not asked it to stop.",
            Self::SelfExit => "The server exited with status 0 while the host still wanted it.",
            Self::HealthCheck => "A throw-away copy that only shook hands. It is left out of rates.",
            Self::CallTimeout => "The host gave up on a slow call and stopped the server.",
            Self::IdleTimeout => "The host stopped the server for being idle.",
            Self::Superseded => "The host started another copy, left this one running and never used it again.",
            Self::CleanShutdown => "The host asked the server to stop and left too.",
            Self::ManualRestart => "Someone reloaded or restarted the server.",
            Self::HostTerminated => "The host stopped the server and kept running, for no visible reason.",
            Self::HostGone => "The host vanished without asking the server to stop.",
            Self::Unknown => "The evidence just stops. Most such sessions are ordinary quits.",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::OutOfMemory => "Take a heap profile of the calls before the end, and bound caches and result sizes.",
            Self::PipeStall => {
                "Keep replies under 64 KiB by paging them or returning a resource link, keep stderr quiet, and report the stall to the host."
            }
            Self::MessageTooLarge => "Page or cut the reply so that it stays under the host's cap.",
            Self::ProtocolViolation => {
                "Write only JSON-RPC to stdout, send logs to stderr, and send no progress after a reply."
            }
            Self::StartupFailed => {
                "Run the configured command in a bare environment. Check the path, the runtime's version and missing packages."
            }
            Self::StartupTimeout => {
                "Answer the first request before slow set-up such as downloads or indexing, and flush stdout."
            }
            Self::Crash => "Reproduce the call that was open or came last, and catch errors at the tool's boundary.",
            Self::Killed => {
                "Look for whatever signals the server's pid: a pid file shared between copies, a clean-up job or a memory killer."
            }
            Self::SelfExit => {
                "Look for the server's own idle timer, an exit call or an event loop that ran empty. Stay up until stdin closes."
            }
            Self::HealthCheck | Self::CleanShutdown => "Nothing to change.",
            Self::CallTimeout => {
                "Send progress notifications, or return a handle at once and do the work in the background."
            }
            Self::IdleTimeout => {
                "Start quickly and keep state outside the process, or ask the host for a longer idle limit."
            }
            Self::Superseded => {
                "Report the leak to the host. Meanwhile exit when stdin closes, and hold no lock that a new copy needs."
            }
            Self::ManualRestart => {
                "Look at the calls just before it: people restart a server that has stopped being useful."
            }
            Self::HostTerminated => "If it repeats, ask a user for the host's log and report the timings to the host.",
            Self::HostGone => "Make sure that the server exits when its host is gone.",
            Self::Unknown => "Run the server under coroner-witness, or add the in-process emitter, to see how it ends.",
        }
    }
}
