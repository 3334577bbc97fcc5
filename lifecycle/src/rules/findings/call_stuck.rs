//! `call_stuck`: a call that stays open, with no progress, far past what its tool took before.

use crate::facts::Course;
use crate::{Confidence, Finding, FindingCode, Lapse};

const FAR_PAST: i64 = 20;
const CALLS_FOR_A_NORM: u64 = 3;
const WITH_A_NORM: Lapse = Lapse::secs(10);
const WITH_A_HINT: Lapse = Lapse::secs(60);
/// By now most hosts have timed out, whatever the tool.
const WITH_NOTHING: Lapse = Lapse::minutes(5);

pub(super) fn rule(course: &Course) -> Option<Finding> {
    let (moment, norm) = course.longest_wait.as_ref()?;
    let (tool, open_for) = moment.open_call()?;
    let (least, confidence) = match norm {
        Some(norm) if norm.calls >= CALLS_FOR_A_NORM => (WITH_A_NORM.max(norm.longest * FAR_PAST), Confidence::Medium),
        Some(norm) => (WITH_A_HINT.max(norm.longest * FAR_PAST), Confidence::Low),
        None => (WITH_NOTHING, Confidence::Low),
    };
    let quiet = Some(moment.quiet_for()).filter(|quiet| *quiet >= least)?;
    let before = norm.map_or("It had finished no call before.".into(), |norm| {
        format!("Its {} earlier calls took {} at most.", norm.calls, norm.longest)
    });
    Some(Finding::new(
        FindingCode::CallStuck,
        confidence,
        format!("A call of {tool} was open for {open_for}, with no progress for {quiet}. {before}"),
    ))
}
