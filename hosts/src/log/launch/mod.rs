//! Follows one server's launches through a log, and turns each line's meaning into an observation.

mod calls;

use calls::OpenCall;
use coroner_lifecycle::{
    Details, Diagnosis, Event, EventName, HostEvent, Id, Origin, ProtocolFault, SignedDuration, Text, Time, What,
    clean_name,
};

use super::format::{is_a_timeout, is_parse_error, spawn_error};
use super::sink::{Extras, Sink};
use super::stderr::Stderr;
use crate::causes;

/// A stopped copy's close can be logged this long after the next copy's start.
const LATE_CLOSE: SignedDuration = SignedDuration::secs(3);

pub struct Server {
    origin: Origin,
    tag: Option<Text>,
    logs_results: bool,
    launch: Option<Launch>,
    /// When the host stopped the previous launch, if its close may still be logged.
    previous_stopped_at: Option<Time>,
    /// The latest launch's, or what came before any.
    stderr: Stderr,
    /// The host's last message opened an object, which the next lines go on with.
    pub in_an_object: bool,
    pub last_line_at: Time,
    /// The host's complaint about a copy beside this one, which the next launch may share.
    pub earlier_error: Option<String>,
}

pub struct Launch {
    origin: Origin,
    pub started_at: Time,
    /// Tells it from other launches in the same millisecond.
    twin: u32,
    /// The latest time, and how many observations have it. That keeps their order, and tells them apart.
    sequence: (Time, u64),
    last_event: Option<(HostEvent, Time)>,
    closed_at: Option<Time>,
    pub stopped_at: Option<Time>,
    calls: Vec<OpenCall>,
    /// The latest request other than a call: its id, its method and when it was sent.
    pub request: Option<(Text, Text, Time)>,
    pub extras: Extras,
    pub ready: bool,
    /// For a format to remember one thing by.
    pub mark: Option<&'static str>,
    pub handshake_id: Option<Text>,
}

/// One server, at one line.
pub struct LogContext<'s> {
    pub server: &'s mut Server,
    pub sink: &'s mut dyn Sink,
    pub at: Time,
    pub line: &'s str,
    pub is_an_error: bool,
}

impl Server {
    pub fn new(origin: Origin, tag: Option<Text>, logs_results: bool, stderr: Stderr) -> Self {
        Self {
            origin,
            tag,
            logs_results,
            launch: None,
            previous_stopped_at: None,
            stderr,
            in_an_object: false,
            last_line_at: Time(0),
            earlier_error: None,
        }
    }

    pub fn unmarked(&mut self, text: &str) {
        if self.in_an_object {
            self.in_an_object = !text.starts_with('}');
        } else {
            self.stderr.add(text, None);
        }
    }

    pub fn wrote_stderr(&self) -> bool {
        !self.stderr.text.is_empty()
    }

    /// Writes what is still open of the latest launch.
    pub fn finish(&mut self, sink: &mut dyn Sink) {
        let at = self.last_line_at;
        let is_over = self
            .launch
            .as_ref()
            .is_none_or(|launch| !launch.ready || launch.closed_at.is_some());
        // What follows a host's line that names the cause is that error's own stack.
        let is_named_by_the_host = self.launch.as_ref().is_some_and(|Launch { extras, .. }| {
            let quote = extras.diagnosis.as_ref().and_then(|known| known.text.as_deref());
            quote
                .zip(extras.host_error.as_ref())
                .is_some_and(|(quote, error)| error.contains(quote))
        });
        let diagnosis = (is_over && !is_named_by_the_host)
            .then(|| self.stderr.diagnosis())
            .flatten();
        if diagnosis.is_some()
            && diagnosis.as_ref() != self.launch.as_ref().and_then(|launch| launch.extras.diagnosis.as_ref())
        {
            let at = self.launch.as_ref().map_or(at, |launch| launch.sequence.0);
            LogContext {
                server: self,
                sink,
                at,
                line: "",
                is_an_error: false,
            }
            .emit(HostEvent::WroteError);
        }
        let Some(launch) = &mut self.launch else { return };
        launch.write_open_calls(self.logs_results, sink);
        let mut extras = std::mem::take(&mut launch.extras);
        let until = launch.closed_at.unwrap_or(at);
        extras.unanswered = extras.unanswered.or(launch
            .request
            .take()
            .map(|(_, method, sent)| (method, until - sent, false)));
        extras.last_words = (is_over && extras.diagnosis.is_none())
            .then(|| causes::last_complaint(&self.stderr.text))
            .flatten()
            .map(Into::into);
        extras.was_ready = launch.ready;
        sink.finish_launch(&launch.origin, extras);
    }
}

impl Launch {
    fn next_key(&mut self, at: Time) -> u64 {
        self.sequence = (at, if self.sequence.0 == at { self.sequence.1 + 1 } else { 0 });
        self.sequence.1 << 8
    }
}

impl LogContext<'_> {
    /// The launch that has not closed, if there is one.
    pub fn running(&mut self) -> Option<&mut Launch> {
        self.server.launch.as_mut().filter(|launch| launch.closed_at.is_none())
    }

    pub fn has_launch(&self) -> bool {
        self.server.launch.is_some()
    }

    /// A paste can begin in the middle of a launch.
    pub fn launch(&mut self) -> &mut Launch {
        let launch = self.server.launch.take().unwrap_or_else(|| self.new_launch(0));
        self.server.launch.insert(launch)
    }

    fn new_launch(&self, twin: u32) -> Launch {
        let Server { origin, tag, .. } = &*self.server;
        let text = |value: &Option<Text>| value.clone().unwrap_or_default();
        let client = text(&origin.client);
        let tag = text(tag);
        // Claude Code names the server in its debug log and not in its other log of the same launch.
        let tag = if origin.session_id.is_some() && origin.service == tag {
            ""
        } else {
            tag.as_str()
        };
        let id = Id::of(&[
            client.as_bytes(),
            tag.as_bytes(),
            &self.at.0.to_le_bytes(),
            &twin.to_le_bytes(),
        ]);
        Launch {
            origin: Origin {
                instance_id: Some(format!("launch-{id}").into()),
                ..origin.clone()
            },
            started_at: self.at,
            twin,
            sequence: (Time(0), 0),
            last_event: None,
            closed_at: None,
            stopped_at: None,
            calls: Vec::new(),
            request: None,
            extras: Extras::default(),
            ready: false,
            mark: None,
            handshake_id: None,
        }
    }

    pub fn begin(&mut self) {
        if self.has_launch() {
            self.server.finish(self.sink);
        }
        self.server.stderr = Stderr::default();
        let previous = self.server.launch.take();
        self.server.previous_stopped_at = previous.as_ref().and_then(|launch| launch.stopped_at);
        let twin = previous
            .filter(|launch| launch.started_at == self.at)
            .map_or(0, |launch| launch.twin + 1);
        self.server.launch = Some(self.new_launch(twin));
        self.launch().extras.host_error = self.server.earlier_error.take();
        self.emit(HostEvent::Starting);
    }

    /// For one of several lines that each announce the same start.
    pub fn begin_once(&mut self) {
        if self.running().is_none_or(|launch| launch.ready) {
            self.begin();
        }
    }

    /// Whether a bare close now is more likely the stopped copy's than the new one's.
    pub fn close_is_overdue(&mut self) -> bool {
        let at = self.at;
        self.server
            .previous_stopped_at
            .is_some_and(|stopped| at - stopped <= LATE_CLOSE)
            && self.running().is_some()
    }

    pub fn take_overdue_close(&mut self) -> bool {
        let is_overdue = self.close_is_overdue();
        self.server.previous_stopped_at = None;
        is_overdue
    }

    /// The stopped copy's close was logged in time.
    pub fn note_close(&mut self) {
        self.launch().stopped_at = None;
    }

    pub fn stderr(&mut self, text: &str) {
        if self.running().is_some_and(|launch| launch.ready) {
            self.server.stderr.forget_if_old(self.at);
        }
        self.server.stderr.add(text, Some(self.at));
    }

    /// The host says that the connection failed, for this reason.
    pub fn failed(&mut self, reason: &str) {
        let at = self.at;
        // Some hosts log no start, so a failure long after the last is another launch's.
        if self.launch().closed_at.is_some_and(|closed| at - closed > LATE_CLOSE) {
            let stderr = std::mem::take(&mut self.server.stderr);
            self.server.finish(self.sink);
            self.server.launch = None;
            self.server.stderr = if stderr.is_newer_than(at - LATE_CLOSE) {
                stderr
            } else {
                Stderr::default()
            };
        }
        let event = match () {
            () if is_parse_error(reason) && !self.launch().extras.is_remote => return self.garbled(None),
            () if self.launch().ready => HostEvent::Closed,
            () if spawn_error(reason).is_some() && !self.server.wrote_stderr() => HostEvent::SpawnFailed,
            () if is_a_timeout(reason) => HostEvent::StartTimedOut,
            () => HostEvent::StartFailed,
        };
        self.launch().extras.host_error.get_or_insert(reason.into());
        self.emit_with(
            event,
            Details {
                quote: Some(reason.into()),
                ..Details::default()
            },
        );
    }

    /// With no fault named, it was not JSON.
    pub fn garbled(&mut self, fault: Option<ProtocolFault>) {
        let line = self.line;
        self.launch().extras.complaint.get_or_insert(line.into());
        self.emit_with(
            HostEvent::Garbled,
            Details {
                fault,
                ..Details::default()
            },
        );
    }

    /// The server's own words come first.
    fn diagnosis(&mut self, event: HostEvent, line: &str) -> Option<Diagnosis> {
        if self.launch().ready && event != HostEvent::WroteError {
            self.server.stderr.forget_if_old(self.at);
        }
        let of_spawn = || {
            let cause = Diagnosis::of_spawn(spawn_error(line).filter(|_| event == HostEvent::SpawnFailed)?)?;
            Some(Diagnosis {
                text: Some(line.into()),
                ..Diagnosis::new(cause)
            })
        };
        let may_name_it = matches!(
            event,
            HostEvent::StartFailed | HostEvent::StartTimedOut | HostEvent::Closed | HostEvent::Dropped
        );
        of_spawn()
            .or_else(|| self.server.stderr.diagnosis())
            .or_else(|| causes::diagnose(line).filter(|_| may_name_it))
    }

    pub fn emit(&mut self, host_event: HostEvent) {
        self.emit_with(host_event, Details::default());
    }

    pub fn emit_with(&mut self, host_event: HostEvent, mut details: Details) {
        let at = self.at;
        let line = details.quote.take().unwrap_or_else(|| self.line.into());
        let is_last_words = host_event == HostEvent::WroteError;
        let diagnosis = (host_event.ends() || is_last_words)
            .then(|| self.diagnosis(host_event, &line))
            .flatten();
        let launch = self.launch();
        let is_a_repeat = launch
            .last_event
            .is_some_and(|(last, said_at)| last == host_event && at - said_at < SignedDuration::secs(1));
        if is_a_repeat && (diagnosis.is_none() || launch.extras.diagnosis.is_some()) {
            return;
        }
        let host_event = if is_a_repeat { HostEvent::WroteError } else { host_event };
        // The other lines hold command lines and whole messages.
        if !matches!(
            host_event,
            HostEvent::Starting | HostEvent::Waiting | HostEvent::Ready | HostEvent::WroteError
        ) {
            details.quote = self.sink.quote(&line);
        }
        if let Some(diagnosis) = diagnosis {
            let text = diagnosis
                .text
                .as_deref()
                .filter(|text| *text != line)
                .and_then(|text| self.sink.error_text(text));
            Diagnosis {
                text,
                ..diagnosis.clone()
            }
            .write_to(&mut details);
            let known = &mut self.launch().extras.diagnosis;
            *known = known.take().filter(|_| !is_last_words).or(Some(diagnosis));
        }
        if host_event == HostEvent::Ready {
            self.server.stderr = Stderr::default();
        }
        let launch = self.launch();
        launch.last_event = Some((host_event, at));
        match host_event {
            HostEvent::Ready => {
                launch.ready = true;
                launch.closed_at = launch.stopped_at;
                launch.request = None;
                launch.extras.diagnosis = None;
            }
            HostEvent::SpawnFailed => details.spawn_error = spawn_error(&line).map(Into::into),
            HostEvent::Stopping | HostEvent::Reloading => launch.stopped_at = Some(at),
            _ => {}
        }
        if host_event.ends() {
            launch.closed_at.get_or_insert(at);
            if let Some(call) = launch.calls.last() {
                details.open_tool = call.tool.clone();
                details.open_for = Some(at - call.at);
            }
        }
        let key = Id(launch.next_key(at) | host_event.sort_key());
        let origin = launch.origin.clone();
        let event = Event {
            name: EventName::HostSaid,
            details: Details {
                host_event: Some(host_event),
                ..details
            },
        };
        self.sink.add(&origin, at, key, What::Event(Box::new(event)));
    }

    pub fn version(&mut self, version: Option<&str>) {
        self.launch().origin.version = version.and_then(clean_name);
    }
}
