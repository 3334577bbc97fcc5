//! The list of sessions, newest first.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Snapshot, sessions_where};
use crate::store::SessionItem;
use crate::{Cursor, Filter, Result, SessionSearch};

#[derive(Serialize, JsonSchema)]
pub struct SessionPage {
    pub items: Vec<SessionItem>,
    pub next: Option<String>,
}

impl Snapshot {
    /// On all pages.
    pub fn count_matches(&self, filter: &Filter, search: &SessionSearch) -> Result<u64> {
        let search = SessionSearch {
            cursor: None,
            ..search.clone()
        };
        Ok(sessions_where(&self.count_sessions(filter, &search, &[])?, |_| true))
    }
    pub fn sessions(&self, filter: &Filter, search: &SessionSearch) -> Result<SessionPage> {
        let mut items = self.reader.sessions(
            filter,
            &SessionSearch {
                limit: search.limit + 1,

                ..search.clone()
            },
        )?;
        let has_more = items.len() > search.limit;
        items.truncate(search.limit);
        let next = items
            .last()
            .filter(|_| has_more)
            .map(|last| Cursor(last.started_at.0, last.id).to_string());
        Ok(SessionPage { items, next })
    }
}
