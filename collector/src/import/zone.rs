//! The zone of times that name none.

use std::str::FromStr;

use chrono::{FixedOffset, MappedLocalTime, NaiveDateTime, TimeDelta, TimeZone};
use chrono_tz::Tz;
use coroner_lifecycle::{Lapse, Time};

#[derive(Clone, Copy)]
pub enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl FromStr for Zone {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        let offset = text.trim_start_matches("UTC").trim_start_matches("GMT");
        if let Some(sign) = offset.chars().next().filter(|sign| "+-".contains(*sign)) {
            let digits = &offset[1..];
            let (hours, minutes) = digits.split_once(':').or(digits.split_at_checked(2)).unwrap_or((digits, ""));
            return format!("{sign}{hours:0>2}:{minutes:0>2}").parse().map(Self::Fixed).map_err(drop);
        }
        Tz::from_str_insensitive(if text.eq_ignore_ascii_case("z") { "UTC" } else { text })
            .map(Self::Named)
            .map_err(drop)
    }
}

impl Zone {
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// In the hour that repeats when clocks go back, the time that follows `previous` is taken.
    pub fn resolve(self, local: NaiveDateTime, previous: Time) -> Option<Time> {
        let zone = match self {
            Self::Fixed(offset) => return Some(Time(offset.from_local_datetime(&local).single()?.timestamp_micros())),
            Self::Named(zone) => zone,
        };
        match zone.from_local_datetime(&local).map(|time| Time(time.timestamp_micros())) {
            MappedLocalTime::Single(time) => Some(time),
            MappedLocalTime::Ambiguous(first, second) => {
                Some(if first + Lapse::minutes(1) < previous { second } else { first })
            }
            MappedLocalTime::None => {
                Some(Time(zone.from_local_datetime(&(local + TimeDelta::hours(1))).earliest()?.timestamp_micros()))
            }
        }
    }
}
