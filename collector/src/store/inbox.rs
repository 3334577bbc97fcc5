//! Two files that hold acknowledged exports until they are in the database, where a commit costs far more than a sync.
//!
//! One takes new frames while the other is filed and emptied. A frame is a length (u32), a CRC-32 of the rest (u32), a
//! batch (i64), all little-endian, and then a [`Parcel`]'s rows. Batches rise from frame to frame. A frame that a crash
//! cut short was never acknowledged, and ends its file.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Backlog, Parcel, lock};

const FILES: [&str; 2] = ["inbox-1", "inbox-2"];

pub struct Inbox {
    receiving: Mutex<Tray>,
    /// Older than the other. Whoever holds it is filing.
    sealed: Mutex<Tray>,
}

struct Tray {
    path: PathBuf,
    file: File,
    /// Of its whole frames.
    length: u64,
    /// What it adds to the backlog.
    weight: u64,
    /// It stays when the tray is emptied.
    last_batch: i64,
}

impl Inbox {
    /// Only for the process that holds the database's lock. `filed` is the last batch in the database.
    pub fn open(folder: &Path, filed: i64, backlog: &Backlog) -> io::Result<Self> {
        let mut trays = [Tray::open(folder.join(FILES[0]), filed)?, Tray::open(folder.join(FILES[1]), filed)?];
        super::file::sync_folder(folder)?;
        trays.sort_by_key(|tray| tray.last_batch);
        backlog.received(trays.iter().map(|tray| tray.weight).sum());
        let [sealed, receiving] = trays.map(Mutex::new);
        Ok(Self { receiving, sealed })
    }

    /// When this succeeds the parcels are on disk. Returns how many bytes wait in that file.
    pub fn add<'a>(&self, parcels: impl Iterator<Item = &'a Parcel>, backlog: &Backlog) -> io::Result<u64> {
        let mut tray = lock(&self.receiving);
        let (mut frames, mut weight) = (Vec::new(), 0);
        tray.last_batch = tray.last_batch.max(crate::now().0);
        for parcel in parcels {
            tray.last_batch += 1;
            push_frame(&mut frames, tray.last_batch, &parcel.rows);
            weight += parcel.records.max(1);
        }
        tray.append(&frames)?;
        tray.weight += weight;
        backlog.received(weight);
        Ok(tray.length)
    }

    /// Gives `file` every frame that was added before now, oldest first, and forgets those that it took.
    pub fn drain<E: From<io::Error>>(
        &self,
        backlog: &Backlog,
        mut file: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut sealed = lock(&self.sealed);
        let mut empty = |tray: &mut Tray| -> Result<(), E> {
            if tray.length > 0 {
                file(&tray.read()?)?;
                tray.file.set_len(0)?;
                tray.length = 0;
                backlog.filed(std::mem::take(&mut tray.weight));
                // Or a power cut could bring back what has since been deleted.
                tray.file.sync_data()?;
            }
            Ok(())
        };
        empty(&mut sealed)?;
        {
            let mut receiving = lock(&self.receiving);
            sealed.last_batch = receiving.last_batch;
            std::mem::swap(&mut *sealed, &mut *receiving);
        }
        empty(&mut sealed)
    }

    pub fn remove_empty_files(&self) -> io::Result<()> {
        let trays = [lock(&self.sealed), lock(&self.receiving)];
        trays.iter().filter(|tray| tray.length == 0).try_for_each(|tray| fs::remove_file(&tray.path))
    }

    pub fn paths(folder: &Path) -> [PathBuf; 2] {
        FILES.map(|name| folder.join(name))
    }
}

impl Tray {
    fn open(path: PathBuf, filed: i64) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let bytes = fs::read(&path)?;
        let (mut rest, mut tray) = (&bytes[..], Self { path, file, length: 0, weight: 0, last_batch: filed });
        while let Some((batch, _)) = take_frame(&mut rest) {
            tray.last_batch = tray.last_batch.max(batch);
            tray.weight += 1;
        }
        tray.length = (bytes.len() - rest.len()) as u64;
        if !rest.is_empty() {
            tracing::warn!(path = %tray.path.display(), bytes = rest.len(), "a write that was cut short is dropped");
            tray.file.set_len(tray.length)?;
        }
        Ok(tray)
    }

    fn append(&mut self, frames: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.length))?;
        let written = self.file.write_all(frames).and_then(|()| self.file.sync_data());
        written.inspect_err(|_| _ = self.file.set_len(self.length))?;
        self.length += frames.len() as u64;
        Ok(())
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length as usize];
        self.file.rewind()?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn push_frame(frames: &mut Vec<u8>, batch: i64, rows: &[u8]) {
    let body = [&batch.to_le_bytes(), rows].concat();
    frames.extend((body.len() as u32).to_le_bytes());
    frames.extend(crc32fast::hash(&body).to_le_bytes());
    frames.extend(body);
}

/// The next frame's batch and rows, if it is whole.
pub fn take_frame<'a>(frames: &mut &'a [u8]) -> Option<(i64, &'a [u8])> {
    let (length, rest) = frames.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let (batch, rows) = body.split_first_chunk().filter(|_| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
    *frames = rest;
    Some((i64::from_le_bytes(*batch), rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(inbox: &Inbox, backlog: &Backlog, text: &str) {
        inbox.add([&Parcel { rows: text.into(), records: 1, has_refusals: false }].into_iter(), backlog).unwrap();
    }

    fn drained(inbox: &Inbox, backlog: &Backlog) -> String {
        let mut found = Vec::new();
        let read = |mut frames: &[u8]| -> io::Result<()> {
            found.extend(std::iter::from_fn(|| take_frame(&mut frames)).map(|(batch, rows)| (batch, rows.to_vec())));
            Ok(())
        };
        inbox.drain(backlog, read).unwrap();
        assert!(found.is_sorted_by(|a, b| a.0 < b.0));
        assert_eq!(backlog.pending(), 0);
        String::from_utf8(found.into_iter().flat_map(|(_, rows)| rows).collect()).unwrap()
    }

    #[test]
    fn a_crash_at_any_byte_costs_only_the_frame_that_was_being_written() {
        let (folder, backlog) = (tempfile::tempdir().unwrap(), Backlog::default());
        let inbox = Inbox::open(folder.path(), 0, &backlog).unwrap();
        ["one", "two"].iter().for_each(|text| add(&inbox, &backlog, text));
        let path = lock(&inbox.receiving).path.clone();
        let whole = fs::read(&path).unwrap();
        for cut in whole.len() / 2..whole.len() {
            // A file system may have stored the new length and not the bytes.
            for tail in [0, whole.len() - cut] {
                Inbox::paths(folder.path()).iter().for_each(|path| fs::write(path, "").unwrap());
                fs::write(&path, [&whole[..cut], &vec![0; tail]].concat()).unwrap();
                let backlog = Backlog::default();
                let inbox = Inbox::open(folder.path(), 0, &backlog).unwrap();
                add(&inbox, &backlog, "three");
                assert_eq!(drained(&inbox, &backlog), "onethree");
            }
        }
    }

    #[test]
    fn what_could_not_be_filed_keeps_its_order_across_a_restart_and_a_clock_that_went_back() {
        for filings_before in 0..2 {
            let (folder, backlog) = (tempfile::tempdir().unwrap(), Backlog::default());
            let inbox = Inbox::open(folder.path(), i64::MAX / 2, &backlog).unwrap();
            (0..filings_before).for_each(|_| assert_eq!(drained(&inbox, &backlog), ""));
            for text in ["one", "two"] {
                add(&inbox, &backlog, text);
                inbox.drain(&backlog, |_| Err(io::Error::other("the disk is full"))).unwrap_err();
            }
            let backlog = Backlog::default();
            let inbox = Inbox::open(folder.path(), 0, &backlog).unwrap();
            assert_eq!(backlog.pending(), 2);
            add(&inbox, &backlog, "three");
            assert_eq!(drained(&inbox, &backlog), "onetwothree");
        }
    }
}
