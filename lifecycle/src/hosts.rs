//! What is known in advance about particular hosts, by their `clientInfo.name`.

use crate::Bytes;

/// The read buffer of the TypeScript SDK, which hosts of any name are built on.
pub(crate) const TYPESCRIPT_SDK_CAP: Bytes = Bytes::mib(10);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Copies {
    One,
    /// One for each window or subsystem, all from the same configuration.
    PerWindow,
    /// One for each thread, directory or connection, started at any time.
    PerThread,
}

pub(crate) fn copies(client: Option<&str>) -> Copies {
    if named(client, &["codex", "opencode", "supergateway"]) {
        Copies::PerThread
    } else if named(client, &["claude-ai", "cursor"]) {
        Copies::PerWindow
    } else {
        Copies::One
    }
}

pub(crate) fn message_cap(client: Option<&str>) -> Option<Bytes> {
    named(client, &["codex"]).then_some(Bytes::mib(8))
}

fn named(client: Option<&str>, prefixes: &[&str]) -> bool {
    let starts_with = |prefix: &&str| {
        client.and_then(|name| name.get(..prefix.len())).is_some_and(|head| head.eq_ignore_ascii_case(prefix))
    };
    prefixes.iter().any(starts_with)
}
