//! Bounds the distinct services, tools and versions. It starts afresh each day, so a flood of names does no lasting harm.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use coroner_lifecycle::{Text, What};

use super::Limits;
use crate::read::{Export, Skip};

const DAY: Duration = Duration::from_secs(86_400);

pub struct Census {
    began: Instant,
    services: HashMap<Text, Names>,
}

#[derive(Default)]
struct Names {
    tools: foldhash::HashSet<Text>,
    versions: HashSet<Text>,
}

impl Census {
    pub fn new() -> Self {
        Self { began: Instant::now(), services: HashMap::new() }
    }

    /// Refuses the records that are past a limit, or that are not for `only_service`.
    pub fn screen(&mut self, export: &mut Export, only_service: Option<&str>, limits: &Limits) {
        if self.began.elapsed() > DAY {
            *self = Self::new();
        }
        let Export { origins, records, skipped } = export;
        let mut refusals = Vec::new();
        for run in records.chunk_by(|a, b| a.origin == b.origin) {
            let origin = &origins[run[0].origin].origin;
            let mut names = self.names(&origin.service, only_service, limits).and_then(|names| {
                let fits =
                    origin.version.as_ref().is_none_or(|version| enter(&mut names.versions, version, limits.versions));
                if fits { Ok(names) } else { Err(Skip::TooManyVersions) }
            });
            refusals.extend(run.iter().map(|record| {
                match (&mut names, &record.what) {
                    (Err(skip), _) => Some(*skip),
                    (Ok(names), What::Request(request)) => request
                        .tool
                        .as_ref()
                        .filter(|tool| !enter(&mut names.tools, tool, limits.tools))
                        .map(|_| Skip::TooManyTools),
                    _ => None,
                }
            }));
        }
        let mut refusals = refusals.into_iter();
        let before = records.len();
        records.retain(|record| {
            let Some(skip) = refusals.next().flatten() else { return true };
            *skipped.entry((Some(origins[record.origin].origin.service.clone()), skip)).or_default() += 1;
            false
        });
        // A name that was refused must not reach the disk by way of the count, or of an origin.
        for ((service, skip), count) in std::mem::take(skipped) {
            let service = service.filter(|service| self.names(service, only_service, limits).is_ok());
            *skipped.entry((service, skip)).or_default() += count;
        }
        if records.len() < before {
            export.drop_unused_origins();
        }
    }

    fn names(&mut self, service: &Text, only_service: Option<&str>, limits: &Limits) -> Result<&mut Names, Skip> {
        if only_service.is_some_and(|only| only != service) {
            return Err(Skip::OtherService);
        } else if self.services.len() >= limits.services && !self.services.contains_key(service) {
            return Err(Skip::TooManyServices);
        }
        Ok(self.services.entry(service.clone()).or_default())
    }
}

fn enter<S: std::hash::BuildHasher>(names: &mut HashSet<Text, S>, name: &Text, most: usize) -> bool {
    names.contains(name) || (names.len() < most && names.insert(name.clone()))
}
