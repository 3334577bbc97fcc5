//! `pipe_stall`: the session ended with a write stuck, as seen or as inferred from the fleet.

use super::{Case, restart};
use crate::facts::{Course, Moment};
use crate::fleet::{LimitKind, StallSign};
use crate::hosts::TYPESCRIPT_SDK_CAP;
use crate::stats::Rate;
use crate::{Basis, Confidence, Ending, Facts, Lapse, Measures, Reason, Stream};

pub(super) const STUCK: Lapse = Lapse::secs(5);
/// With no fleet to compare, a restart this long after the reply suggests a host's timer.
const LIKELY_RESTART: std::ops::RangeInclusive<Lapse> = Lapse::secs(20)..=Lapse::secs(90);
/// No host is known to wait longer than four minutes for a reply before it gives up.
const LONGEST_PATIENCE: Lapse = Lapse::minutes(5);

pub(super) fn blocked_at(moment: &Moment, measures: &mut Measures) -> Option<Ending> {
    let details = &moment.details;
    let blocked = details.blocked_for.filter(|blocked| *blocked >= STUCK)?;
    let stream = details.blocked_stream.unwrap_or(Stream::Stdout);
    let waiting = details.blocked_bytes.map(|size| format!(", with {size} waiting")).unwrap_or_default();
    let certain = details.signal.as_deref() != Some("SIGKILL");
    measures.abrupt = true;
    measures.stall = Some(blocked);
    let ending = Ending::new(
        Reason::PipeStall,
        Basis::Observed,
        if certain { Confidence::High } else { Confidence::Medium },
        moment.at,
    );
    Some(
        ending
            .signed(stream.code())
            .because(format!("The host had read nothing from {stream} for {blocked}{waiting}.")),
    )
}

/// An in-process emitter dies with its server, so its last heartbeat is all there is.
pub(super) fn at_last_heartbeat(case: &Case, course: &Course, measures: &mut Measures) -> Option<Ending> {
    if super::super::silence::fell_silent_unheard(case) {
        return None;
    }
    let beat = course.last_heartbeat.as_ref()?;
    let ending = blocked_at(beat, &mut Measures::default())?;
    measures.abrupt = true;
    let blocked_since = beat.at - beat.details.blocked_for.unwrap_or_default();
    measures.restart_delay = restart(case).map(|next| next - blocked_since);
    Some(
        Ending { confidence: Confidence::Medium, ..ending }
            .because("That was its last heartbeat. The end itself was not seen."),
    )
}

pub(super) fn is_candidate(facts: &Facts) -> bool {
    !facts.shared && facts.calls().and_then(|calls| calls.last.band()).is_some_and(|band| band > 0)
}

/// The error says why a large last reply is not enough, if there was one.
pub(super) fn inferred(case: &Case, measures: &mut Measures) -> Result<Ending, Option<String>> {
    let facts = case.facts;
    let last = &facts.calls().filter(|_| is_candidate(facts)).ok_or(None)?.last;
    let (size, band) = last.reply.zip(last.band()).ok_or(None)?;
    let reply = format!("Its last reply, from {}, was {size}", last.tool.as_deref().unwrap_or("an unnamed tool"));
    let not_a_stall = |why: &str| Err(Some(format!("{reply}, but {why}.")));
    if !measures.abrupt {
        return not_a_stall("this collector was not running when it fell silent");
    }
    if seen_draining(facts, last.ended_at) {
        return not_a_stall("a later heartbeat shows that it was read");
    }
    let outlived = facts.last_seen_at - last.ended_at;
    let delay = restart(case).map(|next| next - last.ended_at);
    measures.restart_delay = delay.filter(|_| outlived <= LONGEST_PATIENCE);

    let cluster = case.host.limits(LimitKind::Stall).find(|limit| limit.bound);
    let on_time = cluster.zip(delay).filter(|(limit, delay)| limit.covers(*delay)).map(|(limit, _)| limit);
    let soonest = cluster.map_or(STUCK, |limit| STUCK.max(Lapse::from_secs_f64(limit.low / 2.0)));
    if let Some(delay) = delay.filter(|delay| *delay < soonest) {
        return not_a_stall(&format!("a new copy started {delay} later, too soon for a stall"));
    }
    if delay.is_none() && facts.cadence.off_beat.is_some_and(|export| export > last.ended_at) {
        return not_a_stall("it then flushed its metrics as at an orderly exit, and no new copy followed");
    }
    if size > TYPESCRIPT_SDK_CAP && on_time.is_none() {
        return not_a_stall(&format!("many hosts refuse a message above {TYPESCRIPT_SDK_CAP} outright"));
    }
    if outlived > cluster.map_or(LONGEST_PATIENCE, |limit| Lapse::from_secs_f64(limit.high)) {
        return not_a_stall(&format!(
            "the process lived on for {outlived}, longer than a host waits on a stalled pipe"
        ));
    }
    let stalls = &case.host.stalls;
    let ending = |confidence| {
        Ending::new(Reason::PipeStall, Basis::Inferred, confidence, facts.last_seen_at)
            .signed(Stream::Stdout.code())
            .because(format!("{reply}, more than a pipe holds."))
    };
    let restarted = delay.map(|delay| format!("A new copy started on the same machine {delay} after that reply."));
    let mut ending = match stalls.sign {
        StallSign::NoExcess => {
            return not_a_stall(&format!("that is common: {}", comparison(stalls.large(), stalls.small())));
        }
        StallSign::TooFew if !delay.is_some_and(|delay| LIKELY_RESTART.contains(&delay)) => {
            return not_a_stall("there are too few sessions to tell whether that matters");
        }
        StallSign::TooFew => {
            ending(Confidence::Low).because("There are too few sessions to compare with small replies.")
        }
        StallSign::Excess
            if stalls.acquits_release(&facts.origin.version) || (on_time.is_none() && stalls.acquits_size(band)) =>
        {
            return not_a_stall("replies of this size or release show no excess of endings");
        }
        StallSign::Excess => {
            let mut ending = ending(if on_time.is_some() { Confidence::High } else { Confidence::Medium });
            ending.evidence.push(format!(
                "Sessions end in excess after large replies: {}.",
                comparison(stalls.large(), stalls.small())
            ));
            ending.evidence.extend(on_time.map(|limit| {
                format!(
                    "{} such sessions were replaced {} to {} s after the reply, as by a timer.",
                    limit.sessions, limit.low, limit.high
                )
            }));
            ending
        }
    };
    ending.evidence.extend(restarted);
    Ok(ending)
}

fn seen_draining(facts: &Facts, replied_at: crate::Time) -> bool {
    let beat = facts.course.as_ref().and_then(|course| course.last_heartbeat.as_ref());
    beat.is_some_and(|beat| {
        beat.at > replied_at + Lapse::secs(1) && beat.details.observer.is_some() && beat.details.blocked_for.is_none()
    })
}

fn comparison(large: Rate, small: Rate) -> String {
    format!(
        "under this host {} of {} replies of 64 KiB or more were a session's last, against {} of {} smaller ones",
        large.hits, large.total, small.hits, small.total
    )
}
