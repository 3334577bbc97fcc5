//! Whether this machine is among those that the collector wants to hear from. A session that has begun to report goes on.

use std::time::Duration;

use coroner_lifecycle::Id;

use crate::launch::Launch;
use crate::options::Options;

/// In a service's folder, from the time at which the collector said so.
pub const LEFT_OUT: &str = "not-sampled.txt";
/// The next session after this long asks again.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
const RANKS: u64 = 10_000;

pub fn is_left_out(options: &Options) -> bool {
    let age = || {
        options
            .service_folder()?
            .join(LEFT_OUT)
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .ok()
    };
    !options.serves_http && age().is_some_and(|age| age < REMEMBERED_FOR)
}

/// The same for all of a machine's sessions. A remote server's process is never left out.
pub(super) fn rank(launch: &Launch) -> Option<f64> {
    let resource = super::resource::describe(launch);
    let machine = resource
        .get("host.id")
        .and_then(|id| id.as_str())
        .unwrap_or(&launch.instance_id);
    let rank = Id::of(&[b"rank", machine.as_bytes()]).0 % RANKS;
    (!launch.options.serves_http).then_some(rank as f64 / RANKS as f64)
}
