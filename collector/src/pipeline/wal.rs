//! Two files that hold acknowledged exports until they are in the database, where a commit costs far more than a sync.
//!
//! One takes new frames while the other is flushed and emptied. A frame is a length (u32), a CRC-32 of the rest (u32), a
//! batch (i64), all little-endian, and then a [`EncodedBatch`]'s rows. Batches rise from frame to frame. What is not a whole
//! frame is passed over, and its file is kept.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use coroner_model::records::WAL_FILES as FILES;
use coroner_model::{Clock, lock};

use super::{Backlog, EncodedBatch};

pub const DAMAGED: &str = "damaged";
/// The length, the checksum and the batch.
const HEADER: usize = 16;
/// About 140 years from 1970. It spares the search for a frame nearly all checksums.
const LATEST_BATCH: i64 = 1 << 52;

pub struct Wal {
    receiving: Mutex<Segment>,
    /// Older than the other. Whoever holds it is flushing.
    sealed: Mutex<Segment>,
}

struct Segment {
    path: PathBuf,
    file: File,

    length: u64,
    /// What it adds to the backlog.
    weight: u64,
    /// It stays when the segment is emptied.
    last_batch: i64,
}

impl Wal {
    /// Only for the process that holds the database's lock. `flushed` is the last batch in the database.
    pub fn open(folder: &Path, flushed: i64, backlog: &Backlog) -> io::Result<Self> {
        let mut segments = [
            Segment::open(folder.join(FILES[0]), flushed)?,
            Segment::open(folder.join(FILES[1]), flushed)?,
        ];
        File::open(folder)?.sync_all()?;
        segments.sort_by_key(|segment| segment.last_batch);
        backlog.received(segments.iter().map(|segment| segment.weight).sum());
        let [sealed, receiving] = segments.map(Mutex::new);
        Ok(Self { receiving, sealed })
    }

    /// When this succeeds the batches are on disk. Returns how many bytes wait in that file.
    pub fn add<'a>(&self, batches: impl Iterator<Item = &'a EncodedBatch>, backlog: &Backlog) -> io::Result<u64> {
        let mut segment = lock(&self.receiving);
        let mut frames = Vec::new();
        let mut weight = 0;
        segment.last_batch = segment.last_batch.max(backlog.clock.now().0);
        for encoded in batches {
            for rows in &encoded.frames {
                segment.last_batch += 1;
                push_frame(&mut frames, segment.last_batch, rows);
            }
            weight += encoded.records.max(1);
        }
        segment.append(&frames)?;
        segment.weight += weight;
        backlog.received(weight);
        Ok(segment.length)
    }

    /// Gives `flush` every frame that was added before now, oldest first, and forgets those that it took.
    pub fn drain<E: From<io::Error>>(
        &self,
        backlog: &Backlog,
        mut flush: impl FnMut(&Frames) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut sealed = lock(&self.sealed);
        let mut empty = |segment: &mut Segment| -> Result<(), E> {
            if segment.length > 0 {
                let bytes = segment.read()?;
                let frames = Frames::of(&bytes);
                flush(&frames)?;
                if frames.damaged > 0 {
                    segment.set_aside(frames.damaged)?;
                }
                segment.file.set_len(0)?;
                segment.length = 0;
                backlog.flushed(std::mem::take(&mut segment.weight));
                // Or a power cut could bring back what has since been deleted.
                segment.file.sync_data()?;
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
        let segments = [lock(&self.sealed), lock(&self.receiving)];
        segments
            .iter()
            .filter(|segment| segment.length == 0)
            .try_for_each(|segment| fs::remove_file(&segment.path))
    }
}

impl Segment {
    fn open(path: PathBuf, flushed: i64) -> io::Result<Self> {
        let file = open(&path)?;
        let bytes = fs::read(&path)?;
        let frames = Frames::of(&bytes).whole;
        let last_batch = frames.iter().map(|(batch, _)| *batch).fold(flushed, i64::max);
        Ok(Self {
            path,
            file,
            length: bytes.len() as u64,
            weight: frames.len() as u64,
            last_batch,
        })
    }

    fn set_aside(&mut self, damaged: u64) -> io::Result<()> {
        let kept = self
            .path
            .with_extension(format!("{}.{DAMAGED}", Clock::system_time().0));
        fs::rename(&self.path, &kept)?;
        self.file = open(&self.path)?;
        tracing::error!(
            parts = damaged,
            kept = %kept.display(),
            "A part of the write-ahead log is damaged, or was cut short by a crash. The records in that part are lost, and all others are stored."
        );
        File::open(self.path.parent().unwrap_or(Path::new(".")))?.sync_all()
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

fn open(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

fn push_frame(frames: &mut Vec<u8>, batch: i64, rows: &[u8]) {
    let batch = batch.to_le_bytes();
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&batch);
    checksum.update(rows);
    frames.extend(((batch.len() + rows.len()) as u32).to_le_bytes());
    frames.extend(checksum.finalize().to_le_bytes());
    frames.extend(batch);
    frames.extend(rows);
}

#[derive(Default)]
pub struct Frames<'a> {
    /// Each batch with its rows.
    pub whole: Vec<(i64, &'a [u8])>,
    /// How many stretches between them are not frames.
    pub damaged: u64,
}

impl<'a> Frames<'a> {
    fn of(mut bytes: &'a [u8]) -> Self {
        let mut frames = Self::default();
        while !bytes.is_empty() {
            if let Some((batch, rows)) = frame(bytes, 0..=i64::MAX) {
                frames.whole.push((batch, rows));
                bytes = &bytes[HEADER + rows.len()..];
                continue;
            }
            // The length may be what is damaged, so the next frame can begin anywhere.
            let batches = frames.whole.last().map_or(LATEST_BATCH >> 3, |(batch, _)| *batch)..=LATEST_BATCH;
            let next = (1..bytes.len()).find(|start| frame(&bytes[*start..], batches.clone()).is_some());
            bytes = &bytes[next.unwrap_or(bytes.len())..];
            frames.damaged += 1;
        }
        frames
    }
}

fn frame(bytes: &[u8], batches: std::ops::RangeInclusive<i64>) -> Option<(i64, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let (batch, rows) = body.split_first_chunk()?;
    let batch = i64::from_le_bytes(*batch);
    (batches.contains(&batch) && crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some((batch, rows))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(wal: &Wal, backlog: &Backlog, text: &str) {
        wal.add(
            [&EncodedBatch {
                frames: vec![text.into()],
                records: 1,
                has_refusals: false,
            }]
            .into_iter(),
            backlog,
        )
        .unwrap();
    }

    fn drained(wal: &Wal, backlog: &Backlog) -> String {
        let mut found = Vec::new();
        let read = |frames: &Frames| -> io::Result<()> {
            found.extend(frames.whole.iter().map(|(batch, rows)| (*batch, rows.to_vec())));
            Ok(())
        };
        wal.drain(backlog, read).unwrap();
        assert!(found.is_sorted_by(|a, b| a.0 < b.0));
        assert_eq!(backlog.pending(), 0);
        String::from_utf8(found.into_iter().flat_map(|(_, rows)| rows).collect()).unwrap()
    }

    #[test]
    fn a_crash_at_any_byte_costs_only_the_frame_that_was_being_written() {
        let folder = tempfile::tempdir().unwrap();
        let backlog = Backlog::default();
        let wal = Wal::open(folder.path(), 0, &backlog).unwrap();
        ["one", "two"].iter().for_each(|text| add(&wal, &backlog, text));
        let path = lock(&wal.receiving).path.clone();
        let whole = fs::read(&path).unwrap();
        for cut in whole.len() / 2..whole.len() {
            // A file system may have stored the new length and not the bytes.
            for tail in [0, whole.len() - cut] {
                FILES
                    .map(|name| folder.path().join(name))
                    .iter()
                    .for_each(|path| fs::write(path, "").unwrap());
                fs::write(&path, [&whole[..cut], &vec![0; tail]].concat()).unwrap();
                let backlog = Backlog::default();
                let wal = Wal::open(folder.path(), 0, &backlog).unwrap();
                add(&wal, &backlog, "three");
                assert_eq!(drained(&wal, &backlog), "onethree");
            }
        }
    }

    #[test]
    fn any_flipped_bit_costs_only_its_frame() {
        let mut whole = Vec::new();
        for (batch, rows) in (Clock::system_time().0..).zip(["one", "two", "six"]) {
            push_frame(&mut whole, batch, rows.as_bytes());
        }
        for bit in 0..whole.len() * 8 {
            let mut damaged = whole.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let frames = Frames::of(&damaged);
            let left: Vec<u8> = frames.whole.iter().flat_map(|(_, rows)| rows.to_vec()).collect();
            let expected = ["twosix", "onesix", "onetwo"][bit / 8 / (HEADER + 3)];
            assert_eq!((left, frames.damaged), (expected.into(), 1));
        }
    }

    #[test]
    fn what_could_not_be_flushed_keeps_its_order_across_a_restart_and_a_clock_that_went_back() {
        for flushes_before in 0..2 {
            let folder = tempfile::tempdir().unwrap();
            let backlog = Backlog::default();
            let wal = Wal::open(folder.path(), i64::MAX / 2, &backlog).unwrap();
            (0..flushes_before).for_each(|_| assert_eq!(drained(&wal, &backlog), ""));
            for text in ["one", "two"] {
                add(&wal, &backlog, text);
                wal.drain(&backlog, |_| Err(io::Error::other("the disk is full")))
                    .unwrap_err();
            }
            let backlog = Backlog::default();
            let wal = Wal::open(folder.path(), 0, &backlog).unwrap();
            assert_eq!(backlog.pending(), 2);
            add(&wal, &backlog, "three");
            assert_eq!(drained(&wal, &backlog), "onetwothree");
        }
    }
}
