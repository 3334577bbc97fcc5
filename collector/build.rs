//! Hashes the code that verdicts derive from, so that stored verdicts are rebuilt when it changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in ["../lifecycle/src", "src/judge"] {
        println!("cargo::rerun-if-changed={folder}");
        hash_tree(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=CORONER_RULES_DIGEST={:x}", hasher.finish());
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hasher))
}
