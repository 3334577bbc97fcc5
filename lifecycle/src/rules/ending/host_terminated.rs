//! The host stopped the server and lived on. That is a death only with a sign of harm, or in a pattern.

use super::{Ending, Harm, Reason, Rule, Stopped, restart, served_one_request};
use crate::fleet::LimitKind;
use crate::rules::pile_up::spawn_storm;
use crate::termination::StopRequest;
use crate::{Confidence, Measures, Owner};

pub(super) const RULE: Rule = Rule {
    owner: Some(Owner::Host),
    title: "Host stopped the server",
    meaning: "The host stopped the server and kept running.",
    advice: "If it repeats, ask a user for the host's log and report the timings to the host.",
    harm: Harm::Unclear,
    on_stop,
    ..Rule::DEFAULT
};

fn on_stop(stopped: &Stopped, measures: &mut Measures) -> Option<Ending> {
    if stopped.host_lived_on != Some(true) {
        return None;
    }
    let ending = stopped.ending(Reason::HostTerminated, Confidence::High);
    if let Some((signature, sentence)) = harm(stopped, measures) {
        return Some(ending.into_death(signature).because(sentence));
    }
    if let Some((since, slept)) = stopped.just_woke() {
        let sentence = format!("The machine woke {since} earlier, from a sleep of {slept}.");
        let ending = ending.signed("after_sleep").because(sentence);
        return Some(ending.advising(
            "Start quickly and keep state outside the process, since this host replaces its servers on waking.",
        ));
    }
    let ending = ending.because(match &stopped.stop.state.asked {
        Some((method, waited)) => format!("The server had been waiting {waited} for the host to answer {method}."),
        None => format!("It had been idle for {}.", stopped.idle()),
    });
    match (stopped.session.habits().keeps_servers, &stopped.stop.what) {
        (true, _) => Some(ending),
        (false, StopRequest::Eof) => None,
        (false, StopRequest::Signal(_)) => Some(ending.because("Some clients close every server with a signal.")),
    }
}

/// A signature, and the evidence.
fn harm(stopped: &Stopped, measures: &mut Measures) -> Option<(&'static str, String)> {
    let &Stopped { session, stop, .. } = stopped;
    let facts = session.facts;
    if let Some(copies) = spawn_storm(session) {
        return Some((
            "start_storm",
            format!("It was one of {copies} copies that were starting at once."),
        ));
    }
    if let Some(cancel) = stopped.just_cancelled().filter(|cancel| cancel.open_call().is_some()) {
        let sentence = format!(
            "The host had cancelled a {} {} earlier.",
            cancel.describe_request(),
            stop.at - cancel.at
        );
        return Some(("after_cancellation", sentence));
    }
    if let Some((tool, open_for)) = stopped.awaited_request().and(stop.open_call()) {
        measures.age = Some(stopped.age());
        return Some(("call_open", format!("A call of {tool} had been open for {open_for}.")));
    }
    if stopped.just_woke().is_some() {
        return None;
    }
    let at_the_limit = session.limits(LimitKind::Age).find(|limit| limit.covers(stopped.age()));
    let was_done = served_one_request(facts, stop.at) || !stopped.may_be_a_limit(stopped.age());
    if let Some(limit) = at_the_limit.filter(|_| !was_done) {
        let sentence = format!(
            "This host stopped {} sessions at an age of {} to {} s.",
            limit.sessions, limit.low, limit.high
        );
        return Some(("fixed_age", sentence));
    }
    if !session.habits().keeps_servers || facts.call_count() == 0 {
        return None;
    }
    if stop.what.is_harsh() {
        let sentence = format!(
            "It was killed without warning {} after call {}, and this host keeps its servers for a whole chat.",
            stopped.idle(),
            facts.call_count()
        );
        return Some(("killed_in_use", sentence));
    }
    // Short chats make an excess too, but they need no new copy.
    let cut = session
        .host
        .early_excess
        .filter(|cut| facts.call_count() <= *cut && restart(session).is_some())?;
    Some((
        "early",
        format!("A new copy followed, and under this host sessions end in excess up to call {cut}."),
    ))
}

#[cfg(test)]
mod tests {
    use crate::rules::testing::*;

    fn verdict(judging: &TestJudge, sessions: &[SessionBuilder]) -> (Reason, bool) {
        let ending = judging.ending(sessions);
        (ending.reason, ending.death)
    }

    const DEATH: (Reason, bool) = (Reason::HostTerminated, true);
    const NO_DEATH: (Reason, bool) = (Reason::HostTerminated, false);

    #[test]
    fn a_bare_sigkill_is_a_death_only_under_a_living_host_that_keeps_its_servers() {
        let killed = |built: SessionBuilder, host_alive| [built.signal("SIGKILL").exit(137, host_alive)];
        assert_eq!(verdict(&judging(), &killed(chat(), true)), DEATH);
        assert_eq!(judging().finding(&killed(chat(), true)).code, FindingCode::HostGaveUp);
        assert_eq!(verdict(&judging(), &killed(used(), true)), NO_DEATH);
        assert_eq!(
            verdict(&judging(), &killed(chat(), false)),
            (Reason::CleanShutdown, false)
        );
        assert_eq!(verdict(&judging(), &[chat().dismissed()]), NO_DEATH);
    }

    #[test]
    fn a_stop_is_a_death_at_a_measured_age_or_within_an_early_excess() {
        assert_eq!(
            verdict(
                &knowing(LimitKind::Age),
                &[session("a").witnessed().after(300.0).dismissed()]
            ),
            DEATH
        );
        let early = |cut, next_at| {
            let judging = judging().knowing(HostProfile {
                early_excess: Some(cut),
                ..HostProfile::default()
            });
            verdict(&judging, &[stopped("a", 0.0, 30.0), session("b").at(next_at).calls(9)])
        };
        assert_eq!(
            [early(2, 40.0), early(1, 40.0), early(2, 9000.0)],
            [DEATH, NO_DEATH, NO_DEATH]
        );
    }

    #[test]
    fn a_stop_on_a_users_cancellation_names_it() {
        let cancelled = || chat().cancel(Some(false), 2);
        let ending = judging().ending(&[cancelled().dismissed()]);
        assert!(ending.death && ending.evidence[0].starts_with("The host had cancelled a call of export"));
        assert_eq!(verdict(&judging(), &[cancelled().calls(1).dismissed()]), NO_DEATH);
    }

    #[test]
    fn a_stop_on_waking_names_the_wake_and_the_other_servers() {
        let slept = |service: &str| {
            let asleep = session(service)
                .with(|origin| origin.service = service.into())
                .witnessed()
                .after(3900.0);
            asleep
                .event(EventName::Sleep, |sleep| sleep.slept = Some(SignedDuration::secs(3600)))
                .after(2.0)
                .dismissed()
        };
        let sessions = knowing(LimitKind::Idle).sessions(&["notes", "mail", "files"].map(slept));
        let (_, verdict) = sessions
            .iter()
            .find(|(facts, _)| facts.origin.service == "notes")
            .unwrap();
        let ending = verdict.ending.as_ref().unwrap();
        assert_eq!((ending.reason, ending.death), NO_DEATH);
        assert_eq!(
            ending.evidence[0],
            "The machine woke 2 s earlier, from a sleep of 60 min."
        );
        assert!(ending.evidence.last().unwrap().ends_with("files, mail."));
    }
}
