//! The filters that apply everywhere.

use coroner_lifecycle::{SignedDuration, Text, Time};

/// In place of a host, a version or a tool, it selects those that have no name.
pub const UNNAMED: &str = "-";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub service: Option<String>,
    pub version: Option<String>,
    pub client: Option<String>,
    /// A session matches if any part of its life lies in the period.
    pub from: Option<Time>,
    pub to: Option<Time>,
    /// An ended session matches only the period that it was last seen in, so that it counts in one.
    pub by_ending: bool,
}

impl Filter {
    /// For periods that follow each other.
    pub fn during(&self, from: Option<Time>, to: Option<Time>) -> Self {
        Self {
            from,
            to,
            by_ending: true,
            ..self.clone()
        }
    }

    pub fn has_period(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    /// The period in microseconds. An open end is a midnight beyond any time that a record can carry.
    pub fn bounds(&self) -> (i64, i64) {
        const NEVER: i64 = SignedDuration::days(1 << 24).0;
        (
            self.from.map_or(-NEVER, |time| time.0),
            self.to.map_or(NEVER, |time| time.0),
        )
    }

    /// The part of its bounds that is made of whole hours or days, and what is left before and after that.
    pub fn in_whole(&self, SignedDuration(unit): SignedDuration) -> ((i64, i64), [(i64, i64); 2]) {
        let (from, to) = self.bounds();
        let first = (from + unit - 1).div_euclid(unit) * unit;
        let last = (to.div_euclid(unit) * unit).max(first);
        ((first, last), [(from, first.min(to)), (last, to)])
    }

    /// The bounds of the hours or days that it touches.
    pub fn widened_to(&self, SignedDuration(unit): SignedDuration) -> (i64, i64) {
        let (from, to) = self.bounds();
        (from.div_euclid(unit) * unit, (to + unit - 1).div_euclid(unit) * unit)
    }

    pub fn without_period(&self) -> Self {
        Self {
            from: None,
            to: None,
            ..self.clone()
        }
    }

    pub fn of_service(service: &str) -> Self {
        Self {
            service: Some(service.into()),
            ..Self::default()
        }
    }

    /// With all of the service's data, whatever else this one leaves out.
    pub fn whole_service(&self) -> Self {
        Self {
            service: self.service.clone(),
            ..Self::default()
        }
    }

    pub fn in_version(&self, version: &str) -> Self {
        Self {
            version: Some(version.into()),
            ..self.clone()
        }
    }

    /// For the sessions under one host, which may have no name.
    pub fn under(&self, client: &Option<Text>) -> Self {
        Self {
            client: Some(client.as_deref().unwrap_or(UNNAMED).into()),
            ..self.clone()
        }
    }
}
