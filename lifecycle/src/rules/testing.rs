//! Builds a session's observations step by step, and judges a set of them.

use std::collections::BTreeMap;
use std::sync::Arc;

pub use crate::fleet::*;
pub use crate::stats::Rate;
pub use crate::*;

const LONG_AFTER: f64 = 1e7;

#[derive(Clone)]
pub struct SessionBuilder {
    origin: Origin,
    now: Time,
    dialect: Dialect,
    pub observations: Vec<Observation>,
}

pub fn time(seconds: f64) -> Time {
    Time(0) + SignedDuration::from_secs_f64(1.7e9 + seconds)
}

/// A stock emitter's process, on machine 1 under the host with pid 100.
pub fn session(name: &str) -> SessionBuilder {
    let origin = Origin {
        service: "notes".into(),
        instance_id: Some(name.into()),
        machine: Some(Id(1)),
        parent_pid: Some(100),
        ..Origin::default()
    };
    SessionBuilder {
        origin,
        now: time(0.0),
        dialect: Dialect::Convention,
        observations: Vec::new(),
    }
}

impl SessionBuilder {
    pub fn with(mut self, change: impl FnOnce(&mut Origin)) -> Self {
        change(&mut self.origin);
        self
    }

    pub fn client(self, name: &str) -> Self {
        self.with(|origin| origin.client = Some(name.into()))
    }

    pub fn version(self, version: &str) -> Self {
        self.with(|origin| origin.version = Some(version.into()))
    }

    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.dialect = dialect;
        self
    }

    pub fn at(mut self, seconds: f64) -> Self {
        self.now = time(seconds);
        self
    }

    pub fn after(mut self, seconds: f64) -> Self {
        self.now = self.now + SignedDuration::from_secs_f64(seconds);
        self
    }

    fn add(mut self, what: What) -> Self {
        let key = Id(2 + self.observations.len() as u64);
        self.observations.push(Observation {
            at: self.now,
            key,
            batch: 0,
            origin: Arc::new(self.origin.clone()),
            what,
        });
        self.after(0.01)
    }

    pub fn alive(self) -> Self {
        self.add(What::Life)
    }

    pub fn metrics(self) -> Self {
        let mut built = self.alive();
        built
            .observations
            .iter_mut()
            .rev()
            .take(1)
            .for_each(|export| export.key = Observation::METRICS);
        built
    }

    pub fn request(self, method: Method, change: impl FnOnce(&mut Request)) -> Self {
        let tool = (method == Method::Call).then(|| "search".into());
        let mut request = Request {
            dialect: self.dialect,
            method,
            tool,
            duration: SignedDuration::millis(5),
            reply: Some(Bytes(500)),
            number: None,
            failure: None,
        };
        change(&mut request);
        self.add(What::Request(request))
    }

    pub fn handshake(self) -> Self {
        self.request(Method::Initialize, |_| {})
    }

    pub fn calls(self, count: usize) -> Self {
        (0..count).fold(self, |built, _| built.call("search"))
    }

    pub fn call(self, tool: &str) -> Self {
        self.request(Method::Call, |call| call.tool = Some(tool.into()))
    }

    pub fn reply_bytes(self, size: u64) -> Self {
        self.request(Method::Call, |call| call.reply = Some(Bytes(size)))
    }

    /// An empty text is a bare `tool_error`.
    pub fn fails(self, tools: &[&str], text: &str) -> Self {
        let text = Some(text).filter(|text| !text.is_empty());
        tools.iter().fold(self, |built, tool| {
            built.request(Method::Call, |call| {
                call.tool = Some((*tool).into());
                call.failure = Some(error("tool_error", text, Some(tool)));
            })
        })
    }

    pub fn event(self, name: EventName, change: impl FnOnce(&mut Details)) -> Self {
        let mut details = Details {
            observer: Some(Observer::Witness),
            ..Details::default()
        };
        change(&mut details);
        self.add(What::Event(Box::new(Event { name, details })))
    }

    /// Started under the witness, and in use.
    pub fn witnessed(self) -> Self {
        self.event(EventName::Start, |_| {}).handshake().calls(2)
    }

    pub fn stop(self, change: impl FnOnce(&mut Details)) -> Self {
        self.event(EventName::Stop, |details| {
            details.stop = Some(StopKind::Eof);
            change(details);
        })
    }

    pub fn exit(self, status: i64, host_alive: bool) -> Self {
        self.event(EventName::End, |details| {
            (details.exit_code, details.host_alive) = (Some(status), Some(host_alive))
        })
    }

    pub fn signal(self, name: &str) -> Self {
        self.stop(|stop| {
            stop.stop = Some(StopKind::Signal);
            stop.signal = Some(name.into());
        })
    }

    /// Of a call of `export` that was open for so many seconds.
    pub fn cancel(self, timed_out: Option<bool>, seconds: i64) -> Self {
        self.event(EventName::Cancel, |cancel| {
            open_call("export", seconds)(cancel);
            cancel.timed_out = timed_out;
        })
    }

    /// The host closes stdin and leaves.
    pub fn quit(self) -> Self {
        self.stop(|_| {}).exit(0, false)
    }

    /// The host closes stdin and lives on.
    pub fn dismissed(self) -> Self {
        self.stop(|_| {}).exit(0, true)
    }

    pub fn reported(self, reason: Reason) -> Self {
        self.event(EventName::End, |details| {
            *details = Details {
                reason: Some(reason.code().into()),
                ..Details::default()
            }
        })
    }
}

/// An id that reaches the remote process "first", under the middleware.
pub fn stranger(id: &str) -> SessionBuilder {
    session("first").version("1").with(|origin| {
        origin.transport = Some(Transport::Network);
        origin.session_id = Some(id.into());
    })
}

/// A session that this process has opened, and that is in use.
pub fn remote(id: &str) -> SessionBuilder {
    let opened = stranger(id)
        .handshake()
        .exchange("POST", 200, |details| details.is_issued = Some(true));
    opened.calls(2).http("POST", 200)
}

impl SessionBuilder {
    pub fn in_process(self, name: &str) -> Self {
        self.with(|origin| origin.instance_id = Some(name.into()))
    }

    pub fn exchange(self, method: &str, status: i64, change: impl FnOnce(&mut Details)) -> Self {
        self.event(EventName::Http, |details| {
            details.http_method = Some(method.into());
            details.status = Some(status);
            details.names_session = Some(true);
            change(details);
        })
    }

    pub fn http(self, method: &str, status: i64) -> Self {
        self.exchange(method, status, |_| {})
    }

    /// One that has lasted so many seconds by now.
    pub fn stream(self, seconds: f64, closed_by: ClosedBy) -> Self {
        self.exchange("GET", 200, |details| {
            details.took = Some(SignedDuration::from_secs_f64(seconds));
            details.closed_by = Some(closed_by);
        })
    }
}

pub fn error(kind: &str, text: Option<&str>, tool: Option<&str>) -> Box<CallError> {
    Box::new(CallError {
        kind: Some(kind.into()),
        fingerprint: text.map(|text| fingerprint(text, tool)),
        class: ErrorClass::of(None, text),
        cause: None,
        text: text.map(Into::into),
    })
}

/// These three give an event's state a request that has been open for so many seconds.
pub fn open(method: &'static str, seconds: i64) -> impl Fn(&mut Details) {
    move |state| {
        state.open_method = Some(method.into());
        state.open_for = Some(SignedDuration::secs(seconds));
    }
}

pub fn open_call(tool: &'static str, seconds: i64) -> impl Fn(&mut Details) {
    move |state| {
        open("tools/call", seconds)(state);
        state.open_tool = Some(tool.into());
    }
}

/// With nothing answered before it.
pub fn unanswered(method: &'static str, seconds: i64) -> impl Fn(&mut Details) {
    move |state| {
        open(method, seconds)(state);
        state.replies = Some(0);
    }
}

pub struct TestJudge {
    pub now: f64,
    pub gaps: Vec<(Time, Time)>,
    pub service: ServiceProfile,
}

pub fn judging() -> TestJudge {
    TestJudge {
        now: LONG_AFTER,
        gaps: Vec::new(),
        service: ServiceProfile::default(),
    }
}

impl TestJudge {
    pub fn knowing(mut self, host: HostProfile) -> Self {
        for client in [None, Some("chat-app"), Some("mcp")] {
            self.service.hosts.insert(client.map(Text::from), host.clone());
        }
        self
    }

    /// With what the fleet shows of the process "first".
    pub fn with_process(mut self, change: impl FnOnce(&mut ProcessProfile)) -> Self {
        let mut process = ProcessProfile {
            started_at: time(0.0),
            ..ProcessProfile::default()
        };
        change(&mut process);
        self.service.processes.insert(stranger("").origin.process(), process);
        self
    }

    pub fn judge_facts(&self, facts: Vec<Facts>) -> Vec<Judged> {
        let fleet = Fleet::from([("notes".into(), self.service.clone())]);
        judge(
            facts,
            &RuleContext {
                now: time(self.now),
                silence: SignedDuration::minutes(30),
                gaps: &crate::Gaps {
                    own: self.gaps.clone(),
                    ..Default::default()
                },
                fleet: &fleet,
                habits,
            },
        )
    }

    /// The sessions, in order of start.
    pub fn sessions(&self, sessions: &[SessionBuilder]) -> Vec<(Facts, Verdict)> {
        let mut aggregators: BTreeMap<Id, Vec<Observation>> = BTreeMap::new();
        for observation in sessions.iter().flat_map(|built| &built.observations) {
            aggregators
                .entry(observation.origin.stream())
                .or_default()
                .push(observation.clone());
        }
        let fold = |(stream, mut observations)| {
            let mut aggregator = StreamAggregator::new(stream);
            aggregator.add(&mut observations).unwrap();
            aggregator.facts()
        };
        self.judge_facts(aggregators.into_iter().flat_map(fold).collect())
            .into_iter()
            .filter_map(|judged| Some((judged.facts, judged.verdict?)))
            .collect()
    }

    pub fn ending(&self, sessions: &[SessionBuilder]) -> Ending {
        self.sessions(sessions)
            .remove(0)
            .1
            .ending
            .expect("the first session has ended")
    }

    pub fn findings(&self, sessions: &[SessionBuilder]) -> Vec<Vec<FindingCode>> {
        self.sessions(sessions)
            .iter()
            .map(|(_, verdict)| verdict.findings.iter().map(|finding| finding.code).collect())
            .collect()
    }

    /// The first session's only finding.
    pub fn finding(&self, sessions: &[SessionBuilder]) -> Finding {
        let [finding] = self
            .sessions(sessions)
            .remove(0)
            .1
            .findings
            .try_into()
            .expect("one finding");
        finding
    }
}

fn habits(client: &str) -> Habits {
    if client.starts_with("codex") {
        Habits {
            copies: Copies::PerThread,
            message_cap: Some(Bytes::mib(8)),
            ..Habits::USUAL
        }
    } else if client == "chat-app" {
        Habits::KEEPS_SERVERS
    } else {
        Habits::USUAL
    }
}

pub fn reason(built: SessionBuilder) -> Reason {
    judging().ending(&[built]).reason
}

pub fn has_no_findings(sessions: &[SessionBuilder]) -> bool {
    judging().findings(sessions).iter().all(Vec::is_empty)
}

pub fn crashed(name: &str, at: f64) -> SessionBuilder {
    session(name).at(at).witnessed().after(5.0).exit(1, true)
}

pub fn old_copy() -> SessionBuilder {
    session("old").calls(2)
}

pub fn new_copy() -> SessionBuilder {
    session("new").at(100.0).calls(2)
}

pub fn used() -> SessionBuilder {
    session("a").witnessed().after(20.0)
}

/// As `used`, under a host that keeps its servers.
pub fn chat() -> SessionBuilder {
    session("a").client("chat-app").witnessed().after(20.0)
}

pub fn stopped(name: &str, at: f64, idle: f64) -> SessionBuilder {
    session(name)
        .client("chat-app")
        .at(at)
        .witnessed()
        .after(idle)
        .dismissed()
}

pub fn knowing(kind: LimitKind) -> TestJudge {
    let limit = Limit {
        kind,
        value: 300.0,
        low: 290.0,
        high: 310.0,
        sessions: 12,
        bound: false,
        client_version: None,
        examples: Vec::new(),
    };
    judging().knowing(HostProfile {
        limits: vec![limit],
        ..HostProfile::default()
    })
}
