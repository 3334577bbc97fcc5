use coroner_lifecycle::fleet::{HostProfile, Limit, LimitKind};
use coroner_lifecycle::*;

use crate::story::*;

fn stopped(name: &str, at: f64, idle: f64) -> Story {
    session(name).at(at).witnessed().after(idle).dismissed()
}

fn deaths(court: &Court, stories: &[Story]) -> Vec<bool> {
    court.sessions(stories).iter().map(|(_, verdict)| verdict.ending.as_ref().unwrap().death).collect()
}

fn knowing(kind: LimitKind) -> Court {
    let limit = Limit { kind, value: 300.0, low: 290.0, high: 310.0, sessions: 12, bound: false, examples: Vec::new() };
    court().knowing(HostProfile { limits: vec![limit], ..HostProfile::default() })
}

#[test]
fn a_stop_is_an_idle_timeout_only_at_the_hosts_measured_limit() {
    assert_eq!(knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 300.0)]).reason, Reason::IdleTimeout);
    assert_eq!(knowing(LimitKind::Idle).ending(&[stopped("a", 0.0, 200.0)]).reason, Reason::HostTerminated);
    assert_eq!(reason(stopped("a", 0.0, 300.0)), Reason::HostTerminated);
    assert_eq!(
        knowing(LimitKind::Idle).ending(&[session("a").witnessed().after(300.0).exit(0, true)]).reason,
        Reason::SelfExit
    );
}

#[test]
fn time_asleep_is_not_idle_time() {
    let story = session("a")
        .witnessed()
        .after(300.0)
        .event(EventName::Sleep, |sleep| sleep.slept = Some(Lapse::secs(280)))
        .dismissed();
    assert_eq!(knowing(LimitKind::Idle).ending(&[story]).reason, Reason::HostTerminated);
}

#[test]
fn a_stop_is_a_death_only_as_part_of_a_pattern() {
    let series = |apart: f64| [0.0, 1.0, 2.0].map(|index| stopped(&format!("{index}"), index * apart, 30.0));
    assert_eq!(deaths(&court(), &series(1700.0)), [true; 3]);
    assert_eq!(deaths(&court(), &series(1900.0)), [false; 3]);
    assert_eq!(deaths(&court(), &series(60.0)[..2]), [false; 2]);
    assert_eq!(deaths(&knowing(LimitKind::Age), &[stopped("a", 0.0, 300.0)]), [true]);
    let early = |cut| {
        deaths(
            &court().knowing(HostProfile { early_excess: Some(cut), ..HostProfile::default() }),
            &[stopped("a", 0.0, 30.0)],
        )
    };
    assert_eq!([early(2), early(1)], [[true], [false]]);
}
