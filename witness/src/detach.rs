//! Starts the companion where no kill of the witness, its group or its tree can reach it.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork, setsid};

/// The device and inode of a pipe or socket.
pub type Channel = (u64, u64);

/// Must be called before any thread is started. `companion` gets the notes and the witness's stdin.
/// The pipe closes on exec, so its end tells the companion that the relay is gone.
pub fn fork_companion(companion: impl FnOnce(PipeReader, Option<Channel>)) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    crate::platform::enlarge(&writer);
    // SAFETY: the process has one thread, so the child may do anything.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        // Only then is the companion out of this process's group and tree.
        _ = waitpid(child, None);
        return Ok(writer);
    }
    _ = setsid();
    // SAFETY: as above.
    if let Ok(ForkResult::Child) = unsafe { fork() } {
        drop(writer);
        let stdin = channel("/dev/stdin");
        let_go_of_the_host(reader.as_raw_fd());
        _ = catch_unwind(AssertUnwindSafe(|| companion(reader, stdin)));
    }
    // SAFETY: it ends the process at once, whatever its other threads are waiting for.
    unsafe { libc::_exit(0) }
}

pub fn channel(path: &str) -> Option<Channel> {
    let file =
        std::fs::metadata(path).ok().filter(|file| file.file_type().is_fifo() || file.file_type().is_socket())?;
    Some((file.dev(), file.ino()))
}

/// A host waits for EOF on every descriptor that it passed, so the companion may hold none.
fn let_go_of_the_host(keep: RawFd) {
    (0..=2).for_each(hang_up);
    let open: Vec<RawFd> = std::fs::read_dir("/dev/fd")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2 && *descriptor != keep) {
        // SAFETY: nothing in this process owns an inherited descriptor.
        unsafe { libc::close(descriptor) };
    }
}

/// Closes what the descriptor points to and keeps its number valid, since others may hold the number.
pub fn hang_up(descriptor: RawFd) {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        // SAFETY: dup2 swaps the target atomically, and both descriptors are open.
        unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
    }
}
