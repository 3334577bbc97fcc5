//! A data folder with a long history.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::harness::Coroner;
use crate::load;
use crate::send::Protocol::Protobuf;
use crate::sides::Side;
use crate::usage::megabytes;

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).expect("a folder");
    coroner_duckdb::copy_folder(from, to).expect("a copy");
}

/// With HISTORY set to a folder, it is loaded once and kept there.
pub fn folder(calls: u64) -> Arc<TempDir> {
    let kept = std::env::var_os("HISTORY").map(|path| Path::new(&path).join(calls.to_string()));
    if let Some(kept) = kept.as_ref().filter(|kept| kept.exists()) {
        let folder = TempDir::new().expect("a folder");
        copy(kept, &folder.path().join("data"));
        return folder.into();
    }
    let sessions = calls / 20;
    let until = load::now() - 7200.0;
    let coroner = Coroner::start();
    let began = Instant::now();
    Protobuf.send(&coroner.http, 2, |index| {
        (index < sessions / 25).then(|| Protobuf.encode(&load::history(index, sessions, until)))
    });
    coroner.wait_until_stored(0, calls);
    println!(
        "Loaded {calls} calls in {sessions} sessions in {:.0?}, at a peak of {:.0} MB.",
        began.elapsed(),
        megabytes(coroner.pid(), "VmHWM")
    );
    let folder = coroner.stop(Signal::SIGTERM);
    kept.inspect(|kept| copy(&folder.path().join("data"), kept));
    folder
}
