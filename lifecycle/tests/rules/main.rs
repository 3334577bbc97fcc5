//! Each rule, with the healthy sessions that look like it.

mod cascades;
mod copies;
mod endings;
mod host_stops;
mod order;
mod sessions;
mod stalls;
mod story;
mod wedges;
