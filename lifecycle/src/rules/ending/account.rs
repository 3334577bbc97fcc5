//! The ending that a host's own words support. They mislead, so each remark is taken for no more than it shows.

use super::exit::KILLS;
use super::{JUST_CANCELLED, PATIENT_WAIT};
use crate::facts::{Account, Moment};
use crate::{Basis, Confidence, Ending, Lapse, Reason, Remark, StderrClass};

/// Hosts write several lines about one close, in no fixed order.
const ONE_CLOSE: Lapse = Lapse::millis(250);
const JUST_BEFORE: Lapse = Lapse::secs(2);
/// Later than this, a missing handshake line more likely means that the log leaves it out.
const START_UP: Lapse = Lapse::secs(60);

pub(super) fn rule(account: &Account) -> Option<Ending> {
    let closed_at = account.closed_at()?;
    let at_once = account.closing.iter().filter(|(_, moment)| moment.at - closed_at <= ONE_CLOSE);
    let (remark, moment) = at_once.min_by_key(|(remark, _)| *remark)?;
    let age = account.started_at.map(|started| closed_at - started);
    let unready = !account.ready && (account.waiting || age.is_some_and(|age| age <= START_UP));
    let garbled = account.garbled.as_ref().filter(|garbled| closed_at - garbled.at <= JUST_BEFORE);
    let timed_out = account.call_timed_out.as_ref().filter(|call| closed_at - call.at <= JUST_CANCELLED);
    let ending = |reason, confidence, sentence: &str| {
        Ending::new(reason, Basis::Reported, confidence, closed_at).because(sentence).because_of(moment)
    };

    let mut ending = match (remark, garbled, timed_out) {
        (Remark::SpawnFailed, ..) => {
            ending(Reason::StartupFailed, Confidence::High, "The host could not start the command, so no process ran.")
                .signed(moment.details.spawn_error.clone().unwrap_or_default())
        }
        (Remark::Probed, ..) => ending(
            Reason::HealthCheck,
            Confidence::High,
            "The host started this copy only to probe its protocol version.",
        ),
        (Remark::StartTimedOut, ..) => ending(
            Reason::StartupTimeout,
            Confidence::High,
            "The host gave up waiting for the handshake. The process may have lived on.",
        ),
        (Remark::Reloading, ..) => ending(
            Reason::ManualRestart,
            Confidence::Medium,
            "The host reloaded the server. It does not say who asked for that.",
        ),
        (Remark::Dropped, Some(garbled), _) => ending(
            Reason::ProtocolViolation,
            Confidence::High,
            "The host dropped the connection over output that it could not parse. The process may have lived on.",
        )
        .because_of(garbled)
        .signed(crate::Fault::NonJson.code()),
        (Remark::Stopping, _, Some(call)) => {
            ending(Reason::CallTimeout, Confidence::Medium, "The host stopped the server just after a call timed out.")
                .because_of(call)
                .signed(call.details.open_tool.clone().unwrap_or_default())
        }
        (Remark::Stopping, ..) if unready && account.waiting && age >= Some(PATIENT_WAIT) => ending(
            Reason::StartupTimeout,
            Confidence::Medium,
            "The server was stopped with the handshake still unanswered.",
        ),
        (Remark::Stopping, ..) => ending(
            Reason::CleanShutdown,
            Confidence::Low,
            "The host asked the server to stop. It does not say why, or whether it left too.",
        ),
        (Remark::Exited, ..) => {
            let (reason, confidence, signature, sentence) = exit(moment, unready);
            ending(reason, confidence, sentence).signed(signature)
        }
        _ if moment.details.stderr == Some(StderrClass::HeapExhausted) => {
            ending(Reason::OutOfMemory, Confidence::High, HEAP)
        }
        _ if unready => ending(
            Reason::Unknown,
            Confidence::Low,
            "The connection closed before the handshake. An early exit is likely, but the host says the same when it closes stdin itself.",
        ),
        _ => ending(
            Reason::Unknown,
            Confidence::Low,
            "The connection closed, and the host does not say which side closed it.",
        ),
    };
    let details = &moment.details;
    ending.evidence.extend(age.map(|age| format!("That was {age} after the launch.")));
    ending
        .evidence
        .extend(moment.open_call().map(|(tool, open_for)| format!("A call of {tool} had been open for {open_for}.")));
    ending.evidence.extend(
        details
            .stderr
            .filter(|_| *remark >= Remark::Exited)
            .map(|class| format!("The last lines of stderr read as: {class}.")),
    );
    Some(ending)
}

const HEAP: &str = "The runtime reported that its heap was exhausted.";

fn exit(moment: &Moment, unready: bool) -> (Reason, Confidence, String, &'static str) {
    let details = &moment.details;
    let status = details.exit_code.map(|code| format!("status {code}")).unwrap_or_default();
    let class = details.stderr.map(|class| format!("({class})")).unwrap_or_default();
    let signature = format!("{status} {class}").trim().to_owned();
    let (reason, confidence, sentence) = match (details.exit_code, details.stderr) {
        (code, Some(StderrClass::HeapExhausted)) if code != Some(0) => (Reason::OutOfMemory, Confidence::High, HEAP),
        (Some(1..), _) if unready => {
            (Reason::StartupFailed, Confidence::High, "The server exited before the handshake.")
        }
        _ if unready => (
            Reason::StartupFailed,
            Confidence::Medium,
            "The connection ended before the handshake, and the host shows no stop or timeout of its own.",
        ),
        (Some(0), _) => (
            Reason::SelfExit,
            Confidence::Medium,
            "The server stopped without an error, and the host shows no request to stop.",
        ),
        (Some(code), _) if KILLS.iter().any(|(_, signal)| code == 128 + signal) => (
            Reason::Killed,
            Confidence::Medium,
            "A launcher reports a signal with this status. The host shows no request to stop.",
        ),
        (Some(_), _) => (Reason::Crash, Confidence::High, "The server exited with an error, unasked."),
        (None, _) if details.exit_signal.is_some() => (
            Reason::Killed,
            Confidence::Low,
            "A signal that the host had not asked for ended the server. The host does not say which, so a hard crash would look the same.",
        ),
        (None, Some(_)) => {
            (Reason::Crash, Confidence::Medium, "The server went away unasked, just after it wrote an error.")
        }
        (None, None) => (
            Reason::Unknown,
            Confidence::Low,
            "The server went away unasked. With no exit status, a crash, a kill and a plain exit look the same.",
        ),
    };
    (reason, confidence, signature, sentence)
}

impl Ending {
    fn because_of(mut self, said: &Moment) -> Self {
        self.evidence.extend(said.details.quote.as_ref().map(|line| format!("The host wrote: \"{line}\"")));
        self
    }
}
