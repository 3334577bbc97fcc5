//! Pairs each call that a host logs with its result.

use coroner_lifecycle::{
    CallError, Details, Dialect, HostEvent, Id, Method, Request, SignedDuration, Text, Time, What, clean_name,
};

use super::{Launch, LogContext, Sink, Stderr};

const MOST_OPEN_CALLS: usize = 256;

pub struct OpenCall {
    /// What its result will be logged under.
    id: Text,
    pub tool: Option<Text>,
    pub at: Time,
    key: Id,
}

impl Launch {
    /// Only under a host that logs results does a missing one show that the close cut the call off.
    pub(super) fn write_open_calls(&mut self, logs_results: bool, sink: &mut dyn Sink) {
        for call in std::mem::take(&mut self.calls) {
            let cut_off_at = self
                .closed_at
                .filter(|_| logs_results)
                .map(|closed| closed.max(call.at));
            let failure = cut_off_at.map(|_| sink.error("unanswered", None, None));
            self.write_call(call, cut_off_at, failure, sink);
        }
    }

    /// With no end it has no duration, so that a longer copy of the log can complete it.
    fn write_call(&self, call: OpenCall, ended_at: Option<Time>, failure: Option<Box<CallError>>, sink: &mut dyn Sink) {
        let duration = ended_at.map_or(SignedDuration::ZERO, |end| (end - call.at).max(SignedDuration(1)));
        let request = Request {
            dialect: Dialect::HostLog,
            method: Method::Call,
            tool: call.tool,
            duration,
            reply: None,
            number: None,
            failure,
        };
        sink.add(&self.origin, call.at, call.key, What::Request(request));
    }
}

impl LogContext<'_> {
    pub fn call(&mut self, id: &str, tool: Option<&str>) {
        let at = self.at;
        if self.launch().calls.len() == MOST_OPEN_CALLS {
            let oldest = self.launch().calls.remove(0);
            self.write_call(oldest, None, None);
        }
        let launch = self.launch();
        let key = Id(launch.next_key(at) | 0xff);
        launch.calls.push(OpenCall {
            id: clean_name(id).unwrap_or_default(),
            tool: tool.and_then(clean_name),
            at,
            key,
        });
    }

    /// `failure` is a kind and a message. Returns the call's tool.
    pub fn result(&mut self, id: &str, failure: Option<(&str, Option<&str>)>) -> Option<Text> {
        let launch = self.server.launch.as_mut()?;
        let id = clean_name(id)?;
        let call = launch.calls.remove(launch.calls.iter().position(|call| call.id == id)?);
        if failure.is_none() {
            self.server.stderr = Stderr::default();
        }
        let tool = call.tool.clone();
        let failure = failure.map(|(kind, message)| {
            let mut failure = self.sink.error(kind, message, tool.as_deref());
            // A tool's own error is its result, of which only a fingerprint is kept.
            failure.text.take_if(|_| kind == "tool_error");
            failure
        });
        self.write_call(call, Some(self.at), failure);
        tool
    }

    fn write_call(&mut self, call: OpenCall, ended_at: Option<Time>, failure: Option<Box<CallError>>) {
        if let Some(launch) = &self.server.launch {
            launch.write_call(call, ended_at, failure, self.sink);
        }
    }

    /// A call's error, as the TypeScript SDK words it.
    pub fn call_failed(&mut self, id: &str, error: &str) {
        let timed_out = error.contains("Request timed out") || error.contains("no response or progress");
        let kind = match error {
            _ if timed_out => "timeout",
            _ if error.contains("Connection closed") => "connection_closed",
            _ if error.contains("AbortError") => "cancelled",
            _ => "tool_error",
        };
        let open_tool = self.result(id, Some((kind, Some(error))));
        if timed_out {
            let quote = Some(error.into());
            self.emit_with(
                HostEvent::CallTimedOut,
                Details {
                    open_tool,
                    quote,
                    ..Details::default()
                },
            );
        }
    }
}
