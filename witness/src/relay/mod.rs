//! The process that the host started. It must behave as the server alone would have.
//!
//! Each stream has a thread that blocks just as the server would, so back-pressure is kept and
//! memory is one buffer for each. A note is sent before the bytes that it describes are passed on,
//! so the notes are in causal order. Nothing here touches the disk or the network.

mod drain;
mod notebook;
mod pump;
mod signals;
mod stderr_tail;
mod waiting;

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitCode, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Scope};
use std::time::Duration;

use coroner_lifecycle::{Stream, Text};
use notebook::Notebook;
use pump::Pump;
use stderr_tail::StderrTail;

use crate::frames::{Frames, Message};
use crate::note::{Exit, Note};
use crate::options::Options;
use crate::{Launch, locked};

/// A host that sees EOF on stdout stops the server. That must not be noted before the exit that caused it.
const EXIT_FOLLOWS_EOF: Duration = Duration::from_millis(250);
/// A host that signals the whole tree may reach the server first, and the witness this much later.
const TREE_KILL: Duration = Duration::from_millis(150);

struct Relay<'a> {
    notebook: Notebook,
    stdin: Pump<'a>,
    stdout: Pump<'a>,
    stderr: Pump<'a>,
    stderr_tail: Mutex<StderrTail>,
    /// The id of an unanswered `tools/list`.
    tool_list_asked: Mutex<Option<Text>>,
    saw_eof: AtomicBool,
    signalled: AtomicBool,
    exited: AtomicBool,
}

pub fn run(launch: &Launch, notes: PipeWriter) -> ExitCode {
    // The server's stderr is no place for a fault in recording.
    std::panic::set_hook(Box::new(|_| {}));
    let notebook = Notebook::new(notes, launch.began);
    let mut server = match spawn(launch, &notebook) {
        Ok(server) => server,
        Err(error) => {
            notebook.write(Note::SpawnFailed(error.raw_os_error().unwrap_or_default()));
            notebook.finish(None);
            return cannot_start(&launch.options, &error);
        }
    };
    let pipes: [Option<OwnedFd>; 3] = [
        server.stdin.take().map(Into::into),
        server.stdout.take().map(Into::into),
        server.stderr.take().map(Into::into),
    ];
    let [to_server, from_stdout, from_stderr] = pipes.map(|pipe| File::from(pipe.expect("all three were piped")));
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let relay = Relay {
        notebook,
        stdin: Pump::new(stdin.as_fd(), to_server.as_fd()),
        stdout: Pump::new(from_stdout.as_fd(), stdout.as_fd()),
        stderr: Pump::new(from_stderr.as_fd(), stderr.as_fd()),
        stderr_tail: Mutex::default(),
        tool_list_asked: Mutex::default(),
        saw_eof: AtomicBool::new(false),
        signalled: AtomicBool::new(false),
        exited: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        relay.start_threads(scope, server.id());
        signals::exit_as(relay.see_it_out(&mut server))
    })
}

/// With the statuses that a shell uses.
pub fn cannot_start(options: &Options, error: &io::Error) -> ExitCode {
    _ = writeln!(io::stderr(), "coroner-witness: cannot run {}: {error}", options.command[0].display());
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// In its own process group, so that a launcher's children can be signalled with it.
fn spawn(launch: &Launch, notebook: &Notebook) -> io::Result<Child> {
    let original_mask = signals::hold()?;
    let announce = notebook.announcer();
    let mut command = launch.options.identified_server(&launch.instance_id);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    // SAFETY: the process has one thread, and the hook makes only system calls.
    unsafe {
        command.pre_exec(move || {
            announce();
            Ok(original_mask.thread_set_mask()?)
        })
    };
    command.spawn()
}

impl<'a> Relay<'a> {
    fn start_threads<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, server_group: u32) {
        let main = thread::current();
        let watcher = scope
            .spawn(|| waiting::watch(&self.notebook, [(Stream::Stdout, &self.stdout), (Stream::Stderr, &self.stderr)]))
            .thread()
            .clone();
        scope.spawn(move || signals::forward(server_group, self));
        scope.spawn(|| self.relay_stdin());
        let (wake_watcher, wake_main) = (watcher.clone(), main.clone());
        scope.spawn(move || {
            self.relay_stdout(&wake_watcher);
            wake_main.unpark();
            self.pass_on_eof(self.stdout.sink);
        });
        scope.spawn(move || {
            self.stderr.run(Some(&watcher), |chunk| locked(&self.stderr_tail).add(chunk));
            main.unpark();
            self.pass_on_eof(self.stderr.sink);
        });
    }

    fn relay_stdin(&self) {
        let mut frames = Frames::default();
        let reached_eof = self.stdin.run(None, |chunk| {
            frames.feed(chunk, false, &mut |message| {
                match &message {
                    Message::Request { id, method, .. } if method == "tools/list" => {
                        *locked(&self.tool_list_asked) = Some(id.clone())
                    }
                    Message::Request { method, .. } if method == "tools/call" => locked(&self.stderr_tail).note_call(),
                    _ => {}
                }
                self.notebook.write(Note::FromHost(message));
            });
        });
        if reached_eof {
            self.saw_eof.store(true, SeqCst);
            self.notebook.write(Note::Eof);
            pump::hang_up(self.stdin.sink);
        }
    }

    fn relay_stdout(&self, watcher: &thread::Thread) {
        let mut frames = Frames::default();
        self.stdout.run(Some(watcher), |chunk| {
            let may_list_tools = locked(&self.tool_list_asked).is_some();
            frames.feed(chunk, may_list_tools, &mut |message| {
                if let (true, Message::Reply { id, .. }) = (may_list_tools, &message) {
                    locked(&self.tool_list_asked).take_if(|asked| Some(&*asked) == id.as_ref());
                }
                self.notebook.write(Note::FromServer(message));
            });
            if frames.unfinished() > 0 {
                self.notebook.write(Note::Unfinished(frames.unfinished()));
            }
        });
    }

    /// The server closed its end. If that is because it is exiting, the witness's own exit says so.
    fn pass_on_eof(&self, ours: BorrowedFd) {
        thread::sleep(EXIT_FOLLOWS_EOF);
        pump::hang_up(ours);
    }

    fn see_it_out(&self, server: &mut Child) -> Exit {
        let status = server.wait().ok();
        let exit = status
            .and_then(|status| status.signal())
            .map_or(Exit::Status(status.and_then(|status| status.code()).unwrap_or(1)), Exit::Signal);
        self.exited.store(true, SeqCst);
        self.notebook.write(Note::Exited(exit));
        // A server that handles the signal exits with 0, and so does one that was only asked for --help.
        let may_be_a_stop = exit.looks_like_a_stop() || (exit == Exit::Status(0) && self.stdin.read.load(SeqCst) > 0);
        if may_be_a_stop && !self.signalled.load(SeqCst) && !self.saw_eof.load(SeqCst) {
            thread::sleep(TREE_KILL);
        }
        drain::outputs([&self.stdout, &self.stderr], |only_stderr_is_left| {
            matches!(exit, Exit::Signal(_))
                || self.signalled.load(SeqCst)
                || (only_stderr_is_left && self.saw_eof.load(SeqCst))
        });
        self.notebook.finish(locked(&self.stderr_tail).class());
        exit
    }
}
