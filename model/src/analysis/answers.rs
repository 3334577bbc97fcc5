//! What a snapshot has asked its store. The parts of one page ask many of the same questions.

use std::cell::RefCell;

use super::Snapshot;
use crate::store::{Column, SessionGroup, ToolCalls};
use crate::{Filter, Result, SessionSearch};

type Memo<Question, Row> = RefCell<Vec<(Question, Vec<Row>)>>;

#[derive(Clone, Default)]
pub struct Answers {
    sessions: Memo<(Filter, SessionSearch, Vec<Column>), SessionGroup>,
    calls: Memo<Filter, ToolCalls>,
}

fn once<Q: PartialEq, R: Clone>(
    memo: &Memo<Q, R>,
    question: Q,
    ask: impl FnOnce() -> Result<Vec<R>>,
) -> Result<Vec<R>> {
    if let Some((_, answer)) = memo.borrow().iter().find(|(asked, _)| *asked == question) {
        return Ok(answer.clone());
    }
    let answer = ask()?;
    memo.borrow_mut().push((question, answer.clone()));
    Ok(answer)
}

impl Snapshot {
    pub(super) fn count_sessions(
        &self,
        filter: &Filter,
        search: &SessionSearch,
        columns: &[Column],
    ) -> Result<Vec<SessionGroup>> {
        let question = (filter.clone(), search.clone(), columns.to_vec());
        once(&self.answers.sessions, question, || {
            self.reader.count_sessions(filter, search, columns)
        })
    }

    pub(super) fn count(&self, filter: &Filter, columns: &[Column]) -> Result<Vec<SessionGroup>> {
        self.count_sessions(filter, &SessionSearch::default(), columns)
    }

    /// By all the labels that a summary may want, so that one answer serves them all.
    pub(super) fn by_labels(&self, filter: &Filter) -> Result<Vec<SessionGroup>> {
        use Column::*;
        let labels = [
            Service, Version, Client, Telemetry, Shared, HasCalls, HasSizes, HasMachine, HasHostPid, Restarted,
            Findings, Reason, Confidence, Death,
        ];
        self.count(filter, &labels)
    }

    pub(super) fn calls_by_tool(&self, filter: &Filter) -> Result<Vec<ToolCalls>> {
        once(&self.answers.calls, filter.clone(), || {
            self.reader.calls_by_tool(filter)
        })
    }
}
