//! Imports into the store: all of a file or none of it, at the pace that the writer and the judge can take.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::sync::Arc;
use std::time::Duration;

use coroner_lifecycle::Id;
use coroner_model::lock;
use coroner_model::store::{DeleteScope, ImportRecord};
use siphasher::sip::SipHasher13;

use super::{ImportError, ImportOptions, Imported, Result, decompressed};
use crate::maintenance::Maintenance;
use crate::pipeline::{EncodedBatch, Pipeline, Queue, Room};
use crate::read::{Clocks, Export, IngestConfig};
use crate::receiver::Receiver;

/// Well under the backlog at which live senders are asked to wait.
const MOST_UNJUDGED: u64 = 200_000;

pub struct Importer {
    pub pipeline: Arc<Pipeline>,
    pub config: Arc<IngestConfig>,
    pub maintenance: Maintenance,
    pub receiver: Arc<Receiver>,
    pub queue: Queue,
}

/// Hashes what passes through, and notes the earlier imports whose whole file it begins with.
struct Recogniser<R> {
    input: R,
    hasher: SipHasher13,
    length: u64,
    /// The longest first.
    candidates: Vec<ImportRecord>,
    found: Vec<ImportRecord>,
}

impl<R: Read> Read for Recogniser<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self
            .candidates
            .last()
            .map_or(u64::MAX, |next| next.length - self.length);
        let count = self.input.by_ref().take(room).read(buffer)?;
        self.hasher.write(&buffer[..count]);
        self.length += count as u64;
        while let Some(earlier) = self.candidates.pop_if(|next| next.length == self.length) {
            self.found
                .extend((earlier.content == Id(self.hasher.finish())).then_some(earlier));
        }
        Ok(count)
    }
}

impl Importer {
    /// Blocks until the whole input is on disk.
    pub fn import(&self, input: impl Read, options: &ImportOptions) -> Result<Imported> {
        let store = &self.pipeline.store;
        let mut candidates = store.imports(true)?;
        candidates.sort_by_key(|earlier| std::cmp::Reverse(earlier.length));
        let mut input = Recogniser {
            input: decompressed(input)?,
            hasher: SipHasher13::new(),
            length: 0,
            candidates,
            found: Vec::new(),
        };
        let id = Id(getrandom::u64().map_err(not_stored)?);
        let (mut imported, staged) = self.stage(id, &mut input, options)?;

        let hash = |text: &str| Id::of(&[text.as_bytes()]);
        let record = ImportRecord {
            id,
            length: input.length,
            content: Id(input.hasher.finish()),
            server: options.server.as_deref().map(hash),
            service: options.service.as_deref().map(hash),
            options: options.digest(),
        };
        // Another server of the same log, or the same file under another name, is other data.
        input.found.retain(|earlier| {
            earlier.server == record.server && earlier.service.is_none_or(|name| Some(name) == record.service)
        });
        let (absorbed, replaced): (Vec<_>, Vec<_>) = input
            .found
            .iter()
            .partition(|earlier| earlier.options == record.options);
        let [absorbed, replaced] = [absorbed, replaced]
            .map(|imports: Vec<&ImportRecord>| imports.iter().map(|import| import.id).collect::<Vec<_>>());

        // Files are read side by side, and stored in turn.
        let mut has_failed = lock(&self.maintenance.importing);
        if !replaced.is_empty() {
            self.maintenance.erase(&DeleteScope::Imports(replaced))?;
            imported
                .notes
                .push("It replaces an earlier import of this file, which had other options.".into());
        }
        store.begin_import(&record, self.pipeline.clock.now())?;
        let stored = self.store(staged).and_then(|()| {
            Ok(self
                .pipeline
                .flush()
                .and_then(|()| store.finish_import(id, &absorbed))?)
        });
        if stored.is_err() {
            *has_failed = self.maintenance.undo_unfinished_imports().is_err();
        }
        stored.map(|()| Imported {
            id: Some(id),
            ..imported
        })
    }

    /// Reads all of the input into a file of batches, which has no name.
    fn stage(&self, id: Id, input: impl Read, options: &ImportOptions) -> Result<(Imported, File)> {
        let scratch = self.pipeline.scratch(self.pipeline.cap.unwrap_or_default() / 2)?;
        let mut staged =
            zstd::Encoder::new(tempfile::tempfile_in(scratch.path()).map_err(not_stored)?, 1).map_err(not_stored)?;
        let mut clocks = Clocks::default();
        let mut was_ahead = false;
        let mut imported = super::read(input, options, &self.config, &mut |mut export: Export| {
            was_ahead |= clocks.correct(&mut export, None, self.pipeline.clock.now());
            if self.receiver.is_for_another(&export) {
                return Err(not_stored("another collector judges this service. Import it there"));
            }
            self.receiver.remember_names(&export);
            let batch = EncodedBatch::of(&Export {
                import: Some(id),
                clock_offsets: Vec::new(),
                ..export
            });
            let encoded = postcard::to_stdvec(&batch).map_err(not_stored)?;
            staged
                .write_all(&(encoded.len() as u64).to_le_bytes())
                .and_then(|()| staged.write_all(&encoded))
                .map_err(not_stored)
        })?;
        if was_ahead {
            imported
                .notes
                .push("Times in the future were moved back to the present. Check --timezone.".into());
        }
        let mut file = staged.finish().map_err(not_stored)?;
        file.rewind().map_err(not_stored)?;
        Ok((imported, file))
    }

    fn store(&self, staged: File) -> Result<()> {
        let mut staged = BufReader::new(zstd::Decoder::new(staged).map_err(not_stored)?);
        while !staged.fill_buf().map_err(not_stored)?.is_empty() {
            let mut length = [0; 8];
            staged.read_exact(&mut length).map_err(not_stored)?;
            let mut encoded = vec![0; u64::from_le_bytes(length) as usize];
            staged.read_exact(&mut encoded).map_err(not_stored)?;
            wait_for_room(&self.pipeline);
            self.queue
                .store_blocking(postcard::from_bytes(&encoded).map_err(not_stored)?)
                .map_err(|_| not_stored("a write failed"))?;
        }
        Ok(())
    }
}

/// Room that maintenance has not made in a minute will not come.
fn wait_for_room(pipeline: &Pipeline) {
    let began = std::time::Instant::now();
    let is_tight = || pipeline.cap.is_some() && pipeline.room() != Room::Enough && began.elapsed().as_secs() < 60;
    let is_behind = || pipeline.backlog.state().pressure() > MOST_UNJUDGED && pipeline.health.fault().is_none();
    while (is_behind() || is_tight()) && !pipeline.backlog.state().stopping {
        pipeline.backlog.pause(Duration::from_millis(20));
    }
}

fn not_stored(cause: impl ToString) -> ImportError {
    ImportError::NotStored(cause.to_string())
}
