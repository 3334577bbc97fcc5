//! Stopped at the host's measured idle limit.

use super::{Ending, Reason, Rule, Stopped, served_one_request};
use crate::fleet::LimitKind;
use crate::{Confidence, Measures, Owner};

pub(super) const RULE: Rule = Rule {
    owner: Some(Owner::Host),
    title: "Host stopped an idle server",
    meaning: "The host stopped the server for being idle.",
    advice: "Start quickly and keep state outside the process, or ask the host for a longer idle limit.",
    on_stop,
    ..Rule::DEFAULT
};

fn on_stop(stopped: &Stopped, measures: &mut Measures) -> Option<Ending> {
    let &Stopped { session, stop, .. } = stopped;
    let facts = session.facts;
    let was_not_idle =
        stop.open_call().is_some() || stopped.just_cancelled().is_some() || served_one_request(facts, stop.at);
    if stopped.host_lived_on != Some(true) || was_not_idle || stopped.just_woke().is_some() {
        return None;
    }
    [measures.idle, measures.age] =
        [stopped.idle(), stopped.age()].map(|duration| stopped.may_be_a_limit(duration).then_some(duration));
    let idle = measures.idle?;
    let limit = session.limits(LimitKind::Idle).find(|limit| limit.covers(idle))?;
    let cluster = format!(
        "This host stopped {} sessions after {} to {} s of idleness.",
        limit.sessions, limit.low, limit.high
    );
    Some(
        stopped
            .ending(Reason::IdleTimeout, Confidence::High)
            .because(format!("It had been idle for {idle}."))
            .because(cluster),
    )
}

#[cfg(test)]
mod tests {
    use crate::rules::testing::*;

    #[test]
    fn a_stop_is_an_idle_timeout_only_at_the_hosts_measured_limit() {
        assert_eq!(
            knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 300.0)]).reason,
            Reason::IdleTimeout
        );
        assert_eq!(
            knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 200.0)]).reason,
            Reason::HostTerminated
        );
        assert_eq!(reason(stopped("a", 0.0, 300.0)), Reason::HostTerminated);
        assert_eq!(
            knowing(LimitKind::Idle)
                .ending(&[session("a").witnessed().after(300.0).exit(0, true)])
                .reason,
            Reason::SelfExit
        );
    }

    #[test]
    fn time_asleep_is_not_idle_time() {
        let built = session("a")
            .witnessed()
            .after(300.0)
            .event(EventName::Sleep, |sleep| sleep.slept = Some(SignedDuration::secs(280)))
            .dismissed();
        assert_eq!(knowing(LimitKind::Idle).ending(&[built]).reason, Reason::HostTerminated);
    }
}
