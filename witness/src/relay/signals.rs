//! Passes signals on to the server, and ends the witness the way the server ended.

use std::sync::atomic::Ordering::SeqCst;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, killpg, signal};
use nix::unistd::Pid;

use super::Relay;
use crate::note::{Exit, Note};

const STOP_REQUESTS: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [Signal; 5] = [SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT];

fn forwarded() -> SigSet {
    STOP_REQUESTS.into_iter().chain(OTHERS).collect()
}

/// Blocks them and installs no handlers, so the server inherits what the host set. Returns the old mask.
pub fn hold() -> nix::Result<SigSet> {
    // SAFETY: the default action is no handler. An inherited "ignore" would discard the exit status.
    unsafe { signal(SIGCHLD, SigHandler::SigDfl) }?;
    forwarded().thread_swap_mask(SigmaskHow::SIG_BLOCK)
}

pub fn forward(server_group: u32, relay: &Relay) {
    while let Ok(signal) = forwarded().wait() {
        if STOP_REQUESTS.contains(&signal) {
            relay.signalled.store(true, SeqCst);
            relay.notebook.write(Note::Signal(signal as i32));
        }
        // Once the server is reaped, its number may be someone else's.
        if !relay.exited.load(SeqCst) {
            _ = killpg(Pid::from_raw(server_group as i32), signal);
        }
    }
}

pub fn exit_as(exit: Exit) -> ! {
    let status = match exit {
        Exit::Status(status) => status,
        Exit::Signal(number) => {
            // The witness's core would only overwrite the server's.
            _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            // SAFETY: the default action is no handler.
            unsafe { libc::signal(number, libc::SIG_DFL) };
            _ = SigSet::all().thread_unblock();
            // SAFETY: it has no effect on memory.
            unsafe { libc::raise(number) };
            128 + number
        }
    };
    // SAFETY: it ends the process at once, while other threads are blocked on the host.
    unsafe { libc::_exit(status) }
}
