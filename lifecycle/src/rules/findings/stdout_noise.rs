//! `stdout_noise`: output that is not JSON, which this host put up with.

use crate::{Confidence, Facts, Fault, Finding, FindingCode};

pub(super) fn rule(facts: &Facts) -> Option<Finding> {
    let seen = facts.course.as_ref().is_some_and(|course| course.tolerated.contains(&Fault::NonJson));
    let logged = facts.account.as_ref().is_some_and(|account| account.tolerated_noise);
    let evidence = "The server wrote a line to stdout that is not JSON-RPC, and the host carried on.";
    (seen || logged).then(|| Finding::new(FindingCode::StdoutNoise, Confidence::High, evidence.into()))
}
