//! A remote server no longer knew a session that it had opened.

use super::{Ending, Harm, Reason, Rule, Session, Verdict};
use crate::facts::{HttpFacts, Loss};
use crate::fleet::ProcessEnd;
use crate::{Basis, ClosedBy, Confidence, Owner, Signature, SignedDuration, Time};

pub(super) const RULE: Rule = Rule {
    owner: Some(Owner::Server),
    title: "Server lost the session",
    meaning: "A remote server no longer knew a session that it had opened.",
    advice: "Keep sessions in a store that outlives the process, or serve without sessions.",
    cases: &[
        (
            "no_affinity",
            "Route each request by its Mcp-Session-Id, share the sessions between the replicas, or serve without sessions.",
        ),
        (
            "expired",
            "Keep idle sessions for longer, since not every client opens a new one after a 404.",
        ),
        ("crash", DIED),
        ("killed", DIED),
        ("out_of_memory", DIED),
    ],
    harm: Harm::Unclear,
    on_http,
    ..Rule::DEFAULT
};

const DIED: &str = "Fix what ended the process. Sessions in a shared store would outlive it.";

/// A process that is being replaced may go on for this long.
pub(super) const DRAIN: SignedDuration = SignedDuration::minutes(2);
/// A client that carries on by itself opens its new session within this time of the failure.
const RECOVERY: SignedDuration = SignedDuration::secs(30);
/// So many failed messages in a row show that the client did not recover, whoever opened a session then.
const UNRECOVERED: u64 = 3;
/// No server expires a session sooner.
const SHORTEST_EXPIRY: SignedDuration = SignedDuration::secs(1);

struct Why {
    signature: Signature,
    confidence: Confidence,
    sentence: String,
}

fn why(detail: &str, confidence: Confidence, sentence: String) -> Why {
    Why {
        signature: Signature::of(detail),
        confidence,
        sentence,
    }
}

fn on_http(session: &Session, http: &HttpFacts) -> Option<Ending> {
    let at = http.lost_at()?;
    // The older transport's session ends with its stream, and what is sent afterwards is rightly refused.
    if http
        .closed()
        .is_some_and(|(closed_at, by)| by == ClosedBy::Client && closed_at <= at)
    {
        return None;
    }
    let why = match &http.loss {
        Some(loss) if loss.by == session.facts.origin.process() => by_its_own_process(session, http, loss),
        Some(loss) if http.dropped.is_none() => by_another_process(session, http, loss),
        _ => restart(session, http.loss.as_ref(), session.process().end.as_ref()),
    };
    let mut ending = Ending::new(Reason::SessionLost, Basis::Observed, why.confidence, at).signed_with(why.signature);

    ending
        .evidence
        .extend(http.dropped.map(|(_, unanswered)| match unanswered {
            0 => "The end of its process closed its stream.".into(),
            _ => format!("The end of its process closed its streams. Requests left unanswered: {unanswered}."),
        }));
    ending.evidence.extend(http.loss.as_ref().map(refusals));
    ending.evidence.push(why.sentence);
    let is_no_overlap = |loss: &Loss| loss.was_served_again || ran_beside(session, loss);
    let has_no_affinity =
        ending.signature.detail.as_deref() == Some("no_affinity") && http.loss.as_ref().is_some_and(is_no_overlap);
    let (death, sentence) = match (failed_at(http), recovery(session, http)) {
        (None, _) => (false, "None of the client's messages failed.".into()),
        _ if has_no_affinity => (true, "A new session would fare no better.".into()),
        (_, Some((_, sentence))) => (false, sentence),
        (Some(failed_at), None) if session.context.now < decided_at(session, failed_at) && !gave_up(http) => {
            (false, "The client may yet open a new session.".into())
        }
        _ => (true, "The client was not seen to carry on in a new session.".into()),
    };
    ending.death = death;
    Some(ending.because(sentence))
}

fn refusals(loss: &Loss) -> String {
    let &Loss {
        status, idle, posts, ..
    } = loss;
    let wrong_status = match status {
        404 => "",
        _ => " The protocol asks for 404, which is what tells a client to open a new session.",
    };
    format!(
        "A request with its id got status {status}, {idle} after the last one that was served. POSTs refused: {posts}.{wrong_status}"
    )
}

fn by_its_own_process(session: &Session, http: &HttpFacts, loss: &Loss) -> Why {
    let origin = &session.facts.origin;
    let process = session.process();
    let is_known = origin.instance_id.is_some() || origin.pid.is_some();
    let was_outlasted = loss.idle <= http.longest_idle() || process.outlasted(loss.idle);
    if !is_known || was_outlasted || loss.idle < SHORTEST_EXPIRY {
        let own = "The refusal came from the process that had opened it, or from a later one with the same identity.";
        let sentence = match (is_known, was_outlasted) {
            (true, true) => format!("{own} Sessions have outlasted longer pauses."),
            (true, false) => format!("{own} The pause was too short for an expiry."),
            (false, _) => {
                "Its spans do not tell one process from another, so a restart, a replica and an expiry look alike."
                    .into()
            }
        };
        return why("forgotten", Confidence::Medium, sentence);
    }
    let outlasted = process.survived_idle.max(http.longest_idle()).min(loss.idle);
    let at_most = process
        .lost_idle
        .filter(|idle| *idle > outlasted)
        .unwrap_or(loss.idle)
        .min(loss.idle);
    let limit = match outlasted {
        short if short < SHORTEST_EXPIRY => format!("at most {at_most}"),
        _ => format!("between {outlasted} and {at_most}"),
    };
    // A container that starts again keeps its name and its pid.
    let confidence = if http.is_witnessed {
        Confidence::High
    } else {
        Confidence::Medium
    };
    let sentence = format!(
        "The process that had opened it refused it, so it had expired. That process keeps an idle session for {limit}."
    );
    why("expired", confidence, sentence)
}

fn by_another_process(session: &Session, http: &HttpFacts, loss: &Loss) -> Why {
    let home = session.process();
    let after = session.turning_point().unwrap_or(loss.at);
    if http.has_moved {
        let sentence =
            "Several processes had served it, so they share their sessions, and it was gone from that store.";
        return why("forgotten", Confidence::Medium, sentence.into());
    }
    let ran_beside = ran_beside(session, loss);
    let was_stopping = home
        .end
        .as_ref()
        .is_some_and(|end| end.at <= if ran_beside { loss.at } else { after });
    let replicas = |confidence, how: &str| {
        why(
            "no_affinity",
            confidence,
            format!("The request reached another replica than the one that had opened it, which {how}."),
        )
    };
    let end = home.end.as_ref().filter(|end| end.at <= after + DRAIN);
    let is_alive = !was_stopping && (home.end.is_some() || home.last_seen_at > after);
    // A process that is being replaced may serve a little longer.
    let was_replaced = loss.by_version != session.facts.origin.version || (end.is_some() && !ran_beside);
    if was_replaced && !loss.was_served_again {
        restart(session, Some(loss), end)
    } else if loss.was_served_again || (home.served_after(after) && !was_stopping) {
        replicas(Confidence::High, "went on serving")
    } else if is_alive && ran_beside {
        replicas(Confidence::High, "had been running beside it all along")
    } else if is_alive {
        replicas(Confidence::Medium, "was still running")
    } else if ran_beside && end.is_none() {
        let sentence =
            "The request reached another replica. Whether the one that had opened it was still running is not known.";
        why("forgotten", Confidence::Medium, sentence.into())
    } else {
        restart(session, Some(loss), end)
    }
}

/// The process that refused it was there before it opened.
fn ran_beside(session: &Session, loss: &Loss) -> bool {
    loss.by_started_at.is_some_and(|start| start < session.facts.started_at)
}

fn restart(session: &Session, loss: Option<&Loss>, end: Option<&ProcessEnd>) -> Why {
    let ours = session.facts.origin.version.as_ref();
    let deploy = ours
        .zip(loss.and_then(|loss| loss.by_version.as_ref()))
        .filter(|(old, new)| old != new);
    let (confidence, mut sentence) = match end {
        Some(end) => (
            Confidence::High,
            format!("The process that had opened it had ended: {}.", describe(end)),
        ),
        None if loss.is_none() => (Confidence::High, "How that process ended was not seen.".into()),
        None => (
            Confidence::Medium,
            "The refusal came from another process. The end of the one that had opened it was not seen.".into(),
        ),
    };
    sentence.extend(deploy.map(|(old, new)| format!(" Version {new} had taken the place of {old}.")));
    match end.filter(|end| end.reason.is_always_a_death()) {
        Some(end) => Why {
            signature: Signature {
                detail: Some(end.reason.code().into()),
                ..end.signature.clone()
            },
            confidence,
            sentence,
        },
        None => why(
            if deploy.is_some() { "deploy" } else { "restart" },
            confidence,
            sentence,
        ),
    }
}

fn describe(end: &ProcessEnd) -> String {
    match end.signature.words() {
        words if words.is_empty() => end.reason.to_string(),
        words => format!("{} ({words})", end.reason),
    }
}

/// When the first of the client's messages failed.
fn failed_at(http: &HttpFacts) -> Option<Time> {
    let cut_off = http.dropped.filter(|(_, unanswered)| *unanswered > 0).map(|(at, _)| at);
    cut_off.or_else(|| http.loss.as_ref()?.first_post_at)
}

fn gave_up(http: &HttpFacts) -> bool {
    http.loss
        .as_ref()
        .is_some_and(|loss| loss.posts_in_a_row >= UNRECOVERED)
}

fn decided_at(session: &Session, failed_at: Time) -> Time {
    failed_at + RECOVERY.min(session.context.silence)
}

fn recovery(session: &Session, http: &HttpFacts) -> Option<(crate::Id, String)> {
    let told_at = http.told_at()?;
    let (next, started_at) = session.successor()?;
    let who = match &session.facts.origin {
        origin if origin.customer.is_some() => "The same customer",
        origin if origin.client.is_some() => "A client of the same name, which may be another's,",
        _ => "A client, which may be another,",
    };
    let delay = (started_at - told_at).max(SignedDuration::ZERO);
    (!gave_up(http) && started_at <= told_at + RECOVERY)
        .then(|| (next, format!("{who} opened a new session {delay} later.")))
}

pub(in crate::rules) fn link_to_successor(session: &Session, verdict: &mut Verdict) {
    let (Some(http), Some(ending)) = (&session.facts.http, &verdict.ending) else {
        return;
    };
    if ending.reason == Reason::SessionLost {
        verdict.successor = recovery(session, http).map(|(next, _)| next);
        verdict.review_at = failed_at(http)
            .map(|failed_at| decided_at(session, failed_at))
            .filter(|at| *at > session.context.now);
    }
}

#[cfg(test)]
mod tests {
    use crate::rules::testing::*;

    fn lost(judge: &TestJudge, built: SessionBuilder) -> (String, Confidence, bool) {
        let ending = judge.ending(&[built]);
        assert_eq!(ending.reason, Reason::SessionLost);
        (ending.signature.to_string(), ending.confidence, ending.death)
    }

    fn ended(reason: Reason, at: f64) -> TestJudge {
        judging().with_process(|process| {
            process.last_seen_at = time(at);
            process.end = Some(ProcessEnd {
                at: time(at),
                reason,
                signature: Signature::default(),
            });
        })
    }

    fn refused_elsewhere() -> SessionBuilder {
        remote("a").at(100.0).in_process("second").http("POST", 404)
    }

    #[test]
    fn a_refusal_by_another_process_is_explained_by_what_became_of_the_first() {
        let case = |judge: TestJudge| lost(&judge, refused_elsewhere());
        let high = |detail: &str| (detail.to_owned(), Confidence::High, true);
        assert_eq!(case(ended(Reason::Crash, 50.0)), high("crash"));
        assert_eq!(case(ended(Reason::CleanShutdown, 50.0)), high("restart"));
        assert_eq!(case(ended(Reason::CleanShutdown, 130.0)), high("restart"));
        assert_eq!(case(judging()), ("restart".into(), Confidence::Medium, true));
        assert_eq!(
            case(ended(Reason::Crash, 5000.0)),
            ("no_affinity".into(), Confidence::Medium, true)
        );
        assert_eq!(
            case(judging().with_process(|home| home.last_served_at = Some(time(101.0)))),
            high("no_affinity")
        );
        assert_eq!(
            lost(&judging(), refused_elsewhere().in_process("first").http("POST", 200)),
            high("no_affinity")
        );
        let deployed = remote("a")
            .at(100.0)
            .in_process("second")
            .version("2")
            .http("POST", 404);
        assert_eq!(lost(&ended(Reason::CleanShutdown, 50.0), deployed), high("deploy"));
    }

    #[test]
    fn it_is_no_death_if_no_message_failed_or_the_client_carried_on_at_once() {
        let followed_at = |seconds| {
            let mut judge = judging();
            let id = judge.sessions(&[remote("a")])[0].0.id;
            judge.service.successors.insert(id, (Id(9), time(seconds)));
            judge
        };
        assert!(!lost(&followed_at(101.0), refused_elsewhere()).2);
        assert!(lost(&followed_at(400.0), refused_elsewhere()).2);
        assert!(
            lost(
                &followed_at(101.0),
                refused_elsewhere().http("POST", 404).http("POST", 404)
            )
            .2
        );
        assert!(
            !lost(
                &TestJudge {
                    now: 110.0,
                    ..judging()
                },
                refused_elsewhere()
            )
            .2
        );
        assert!(!lost(&judging(), remote("a").stream(50.0, ClosedBy::Exit)).2);
        let cut_off = remote("a").exchange("POST", 200, |post| {
            post.closed_by = Some(ClosedBy::Exit);
            post.unanswered = Some(1);
        });
        assert!(lost(&judging(), cut_off).2);
    }

    #[test]
    fn a_process_that_drains_is_no_replica_and_a_client_may_come_back_a_day_later() {
        let mut judge = ended(Reason::CleanShutdown, 130.0);
        judge
            .service
            .processes
            .values_mut()
            .for_each(|home| home.last_served_at = Some(time(110.0)));
        assert_eq!(lost(&judge, refused_elsewhere()).0, "restart");
        let back = remote("a")
            .stream(50.0, ClosedBy::Exit)
            .at(90_000.0)
            .in_process("second")
            .http("POST", 404);
        let facts = judge.sessions(std::slice::from_ref(&back)).remove(0).0;
        assert_eq!(facts.remote().unwrap().lost_at, Some(time(89_999.5)));
        judge.service.successors.insert(facts.id, (Id(9), time(90_000.1)));
        assert!(!lost(&judge, back).2);
    }

    #[test]
    fn a_replica_that_was_there_before_the_session_is_no_restart() {
        let older = |refusal: &mut Details| refusal.uptime = Some(SignedDuration::secs(500));
        let refused = || remote("a").at(100.0).in_process("second").exchange("POST", 404, older);
        assert_eq!(lost(&ended(Reason::CleanShutdown, 100.2), refused()).0, "no_affinity");
        assert_eq!(lost(&ended(Reason::Crash, 99.0), refused()).0, "crash");
        assert_eq!(lost(&judging(), refused()).0, "forgotten");
    }

    #[test]
    fn a_refusal_at_once_cites_no_longer_pause() {
        let evidence = judging()
            .ending(&[remote("a").after(0.8).http("POST", 404)])
            .evidence
            .join(" ");
        assert!(evidence.contains("too short for an expiry"), "{evidence}");
    }

    #[test]
    fn an_expiry_is_longer_than_any_pause_that_was_outlasted() {
        let idle = || {
            remote("a")
                .after(600.0)
                .http("POST", 200)
                .after(2000.0)
                .http("POST", 404)
        };
        let evidence = judging().ending(&[idle()]).evidence.join(" ");
        assert!(evidence.contains("between 10 min and 33.3 min"), "{evidence}");
        let patient = judging().with_process(|process| process.survived_idle = SignedDuration::secs(3000));
        assert_eq!(lost(&patient, idle()).0, "forgotten");
    }

    #[test]
    fn other_refusals_and_a_shared_store_lose_nothing() {
        for built in [
            remote("a").http("GET", 404).http("POST", 200),
            remote("a").http("POST", 404).http("POST", 200),
            remote("a").http("POST", 400).http("POST", 200),
            remote("a").http("POST", 404),
            remote("a")
                .stream(50.0, ClosedBy::Exit)
                .in_process("second")
                .http("POST", 200),
        ] {
            assert_eq!(
                reason(built.http("DELETE", 200).http("GET", 404)),
                Reason::CleanShutdown
            );
        }
        assert_eq!(
            reason(remote("a").after(9000.0).http("DELETE", 404)),
            Reason::CleanShutdown
        );
    }
}
