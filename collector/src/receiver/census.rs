//! Bounds the distinct services, tools and versions. It starts afresh each day, so a flood of names does no lasting harm.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use coroner_lifecycle::{Text, What};

use super::Limits;
use crate::read::{Export, Skip, Source};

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

    /// Refuses the records of a service that is past the limit, or is not `only_service`. Of a tool or a version
    /// it refuses only the name, since a missing call would falsify its session.
    pub fn screen(&mut self, export: &mut Export, only_service: Option<&str>, limits: &Limits) {
        if self.began.elapsed() > DAY {
            *self = Self::new();
        }
        let Export { origins, records, skipped } = export;
        let mut refused = vec![false; origins.len()];
        for run in records.chunk_by_mut(|a, b| a.origin == b.origin) {
            let source = &mut origins[run[0].origin];
            let service = source.origin.service.clone();
            let mut count =
                |skip, records: usize| *skipped.entry((Some(service.clone()), skip)).or_default() += records as u64;
            let names = match self.names(&service, only_service, limits) {
                Ok(names) => names,
                Err(skip) => {
                    refused[run[0].origin] = true;
                    count(skip, run.len());
                    continue;
                }
            };
            if source.origin.version.take_if(|version| !enter(&mut names.versions, version, limits.versions)).is_some()
            {
                *source = Source::of(std::mem::take(&mut source.origin));
                count(Skip::TooManyVersions, 1);
            }
            for record in run {
                if let What::Request(request) = &mut record.what
                    && request.tool.take_if(|tool| !enter(&mut names.tools, tool, limits.tools)).is_some()
                {
                    count(Skip::TooManyTools, 1);
                }
            }
        }
        let before = records.len();
        records.retain(|record| !refused[record.origin]);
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
