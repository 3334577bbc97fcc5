//! Comparisons of groups, on known cases and on simulated fleets in which nothing has changed.

use coroner_lifecycle::stats::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn add(group: &mut Group<u8>, stratum: usize, machine: u32, deaths: u64, sessions: u64) {
    group.add_sessions(stratum, machine, sessions, 1);
    group.add_deaths(stratum, machine, Rate::new(deaths, sessions), 0, 1);
}

/// Each part is a stratum, and some machines from a first number with one session each, of which the first few died.
fn group(parts: &[(usize, u32, u32, u32)]) -> Group<u8> {
    let mut group = Group::default();
    for &(stratum, first, machines, deaths) in parts {
        (0..machines).for_each(|index| add(&mut group, stratum, first + index, (index < deaths).into(), 1));
    }
    group
}

fn verdict(group: &Group<u8>, baseline: &Group<u8>) -> Change {
    compare(group, &[baseline], None).verdict
}

#[test]
fn a_real_change_is_called() {
    let good = group(&[(1, 0, 100, 4)]);
    let bad = group(&[(1, 1000, 100, 30)]);
    assert_eq!(
        [verdict(&good, &bad), verdict(&bad, &good)],
        [Change::Better, Change::Worse]
    );
    assert_eq!(compare(&good, &[&bad], Some((1, 2))).difference, Some(0.0));
}

#[test]
fn ten_clean_sessions_are_too_few_and_it_says_how_many_would_do() {
    let old = group(&[(0, 0, 1000, 30)]);
    let early = compare(&group(&[(0, 2000, 10, 0)]), &[&old], None);
    assert_eq!(early.verdict, Change::TooEarly);
    let needed = 10 + early.sessions_needed.unwrap() as u32;
    assert_eq!(verdict(&group(&[(0, 2000, needed, 0)]), &old), Change::Better);
    assert_eq!(
        verdict(&group(&[(0, 2000, needed * 8 / 10, 0)]), &old),
        Change::TooEarly
    );
}

#[test]
fn deaths_that_may_have_become_unexplained_give_no_verdict() {
    let old = group(&[(0, 0, 60, 18)]);
    let mut new = group(&[(0, 100, 60, 0)]);
    assert_eq!(verdict(&new, &old), Change::Better);
    new.set_unexplained(0, Rate::new(36, 60));
    let [forwards, backwards] = [(&new, &old), (&old, &new)].map(|(ours, theirs)| compare(ours, &[theirs], None).doubt);
    assert_eq!([forwards, backwards], [Some(Doubt::Unexplained); 2]);
}

#[test]
fn a_change_in_the_mix_or_in_what_can_be_seen_is_no_change_in_quality() {
    let old = group(&[(1, 0, 900, 9), (2, 1000, 100, 40)]);
    assert_eq!(
        verdict(&group(&[(1, 2000, 100, 1), (2, 3000, 900, 360)]), &old),
        Change::TooEarly
    );
    assert_eq!(compare(&group(&[(3, 0, 500, 200)]), &[&old], None).sessions_compared, 0);
}

#[test]
fn one_machine_that_dies_all_day_does_not_make_a_release_worse() {
    for (others, deaths) in [(100, 400), (0, 400), (0, 200)] {
        let mut noisy = group(&[(1, 0, others, 2)]);
        add(&mut noisy, 1, 999, deaths, 400);
        assert_eq!(verdict(&noisy, &group(&[(1, 1000, 100, 2)])), Change::TooEarly);
    }
}

#[test]
fn a_machine_with_copies_counts_as_that_many_machines() {
    let shapes = [(0, 0, 7, 90), (0, 3, 4, 6), (1, 1, 1, 20), (1, 0, 2, 55)];
    let (mut one_by_one, mut together) = (Group::default(), Group::default());
    for (number, (stratum, deaths, sessions, copies)) in (0..).zip(shapes) {
        (0..copies).for_each(|copy| add(&mut one_by_one, stratum, 100 * number + copy, deaths, sessions));
        together.add_sessions(stratum, number, sessions, copies.into());
        together.add_deaths(stratum, number, Rate::new(deaths, sessions), 0, copies.into());
    }
    let baseline = group(&[(0, 0, 80, 9), (1, 100, 70, 5)]);
    let [expected, found] = [&one_by_one, &together].map(|group| compare(group, &[&baseline], None));
    assert_eq!(found.sessions_compared, expected.sessions_compared);
    for (found, expected) in [(found.low, expected.low), (found.high, expected.high)] {
        assert!((found.unwrap() - expected.unwrap()).abs() < 1e-9);
    }
}

/// `troubled` is the share of machines that have all of the deaths.
fn simulated(rng: &mut ChaCha8Rng, machines: u32, most_sessions: u64, rate: f64, troubled: f64) -> Group<u8> {
    let mut group = Group::default();
    for machine in 0..machines {
        let own_rate = if rng.random_bool(troubled) {
            rate / troubled
        } else {
            0.0
        };
        let sessions = rng.random_range(1..=most_sessions);
        let deaths = (0..sessions).filter(|_| rng.random_bool(own_rate)).count();
        add(&mut group, machine as usize % 2, machine, deaths as u64, sessions);
    }
    group
}

#[test]
fn with_no_real_change_under_one_in_a_hundred_gets_a_verdict_and_every_interval_agrees_with_its_own() {
    const FLEETS: usize = 300;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (small, large) in [(2, 300), (7, 300), (30, 300), (100, 100)] {
        let mut called = 0;
        let shapes = [
            (1, 0.003, 1.0),
            (1, 0.03, 1.0),
            (1, 0.5, 1.0),
            (8, 0.03, 1.0),
            (8, 0.03, 0.04),
            (8, 0.3, 0.4),
        ];
        for (sessions, rate, troubled) in shapes {
            for _ in 0..FLEETS {
                let [ours, theirs] = [small, large].map(|size| simulated(&mut rng, size, sessions, rate, troubled));
                let change = compare(&ours, &[&theirs], None);
                let [low, difference, high] = [change.low, change.difference, change.high].map(Option::unwrap);
                assert!([-1.0, low, difference, high, 1.0].is_sorted(), "{change:?}");
                assert_eq!(change.verdict == Change::TooEarly, low <= 0.0 && high >= 0.0);
                called += usize::from(change.verdict != Change::TooEarly);
            }
        }
        println!(
            "{small} machines against {large}: {called} of {}",
            FLEETS * shapes.len()
        );
        assert!(
            called * 100 < FLEETS * shapes.len(),
            "{called} for {small} machines against {large}"
        );
    }
}
