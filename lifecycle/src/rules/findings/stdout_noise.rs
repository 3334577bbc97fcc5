//! `stdout_noise`: output that is not JSON, which this host put up with.

use crate::facts::Course;
use crate::{Confidence, Fault, Finding, FindingCode};

pub(super) fn rule(course: &Course) -> Option<Finding> {
    let evidence = "The server wrote a line to stdout that is not JSON-RPC, and the host went on sending requests.";
    course
        .tolerated
        .contains(&Fault::NonJson)
        .then(|| Finding::new(FindingCode::StdoutNoise, Confidence::High, evidence.into()))
}
