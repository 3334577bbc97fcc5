//! What a store answers, and the analyses that pages and reports share. It holds no SQL.
//!
//! Verdicts depend on `fleet` and `neighbourhood`, and never on `analysis`.

pub mod analysis;
mod backend;
mod clock;
mod error;
mod filter;
pub mod fleet;
mod imported;
pub mod metrics;
pub mod neighbourhood;
pub mod outbox;
pub mod problem_key;
pub mod records;
pub mod row;
mod search;
pub mod store;
pub mod supervisor;

pub use backend::{Backend, DeleteRequest, Health, NOTABLE_LAG, Peer};
pub use clock::{Clock, Timestamp};
pub use error::{Result, StoreError};
pub use filter::{Filter, UNNAMED};
pub use imported::{ImportError, Imported, SkippedLines};
pub use search::{Cursor, Outcome, SessionSearch, Term};
pub use supervisor::lock;
