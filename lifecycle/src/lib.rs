//! The vocabulary, verdict rules and statistics of mcp-coroner.
//!
//! Everything here is a pure function of its arguments. Observations fold into [`Facts`] in a
//! [`StreamAggregator`], and [`judge`] turns the facts of neighbouring sessions into [`Verdict`]s.

mod cause;
#[cfg(feature = "dates")]
pub mod dates;
mod error_text;
mod event;
mod facts;
pub mod fleet;
mod gaps;
mod habits;
mod id;
mod name;
mod observation;
mod origin;
pub mod pacing;
mod rules;
mod signature;
pub mod stats;
mod termination;
mod units;
mod vocabulary;

pub use cause::{Cause, Diagnosis, StderrClass};
pub use error_text::{ErrorClass, errno, fingerprint};
pub use event::{
    ClosedBy, Details, Event, EventName, HostEvent, Observer, Pipe, ProtocolFault, Scalar, Sender, StopKind,
};
pub use facts::{CUT_OFF_BAND, Facts, LastCall, REPLY_BANDS, RemoteFigures, StreamAggregator, TooEarly};
pub use fleet::Measures;
pub use gaps::{Gaps, InheritedGaps};
pub use habits::{Copies, Habits};
pub use id::Id;
pub use name::{UNNAMED_SERVICE, clean_name, cut_name, identifier, is_placeholder, is_symbol};
pub use observation::{CallError, Dialect, Method, Observation, Request, What};
pub use origin::{Origin, SIGN_IN_PREFIX, Transport, machine_pseudonym};
pub use rules::{
    BETWEEN_STREAM_REPORTS, Check, Ending, Finding, FindingCode, Judged, NEAREST, REACH, RULES_VERSION, Reason,
    RuleContext, Verdict, broken_tools, checks, judge,
};
pub use signature::Signature;
pub use smol_str::SmolStr as Text;
pub use units::{Bytes, SignedDuration, Time};
pub use vocabulary::{Basis, Confidence, Owner, Telemetry};
