//! `memory_growth`: memory that keeps rising after the warm-up.

use crate::facts::Course;
use crate::{Bytes, Confidence, Finding, FindingCode, Lapse};

const FEWEST_SAMPLES: usize = 8;
/// The life is cut into this many parts, and the first is the warm-up.
const PARTS: usize = 4;
const LEAST_RISE: Bytes = Bytes::mib(32);
/// Each step must make up at least one part in this many of the rise, or it is levelling off.
const STEADY: u64 = 4;
const LONG_ENOUGH_TO_TRUST: Lapse = Lapse::minutes(10);

pub(super) fn rule(course: &Course) -> Option<Finding> {
    let samples = Some(&course.memory.samples).filter(|samples| samples.len() >= FEWEST_SAMPLES)?;
    // The lowest point of each part, so that garbage waiting for collection is no rise.
    let floor = |part: usize| {
        samples[part * samples.len() / PARTS..(part + 1) * samples.len() / PARTS].iter().map(|(_, size)| size.0).min()
    };
    let floors: Vec<u64> = (1..PARTS).filter_map(floor).collect();
    let (first, last) = (*floors.first()?, *floors.last()?);
    let rise = last.checked_sub(first).filter(|rise| *rise >= LEAST_RISE.0.max(first / 4))?;
    let still_rising = course.memory.latest? > Bytes(last);
    if !still_rising || floors.windows(2).any(|step| step[1].saturating_sub(step[0]) < rise / STEADY) {
        return None;
    }
    let span = samples.last()?.0 - samples.first()?.0;
    let confidence = if span >= LONG_ENOUGH_TO_TRUST { Confidence::Medium } else { Confidence::Low };
    Some(Finding::new(
        FindingCode::MemoryGrowth,
        confidence,
        format!(
            "After its warm-up, memory rose steadily from {} to {} in a life of {span}.",
            Bytes(first),
            course.memory.latest?
        ),
    ))
}
