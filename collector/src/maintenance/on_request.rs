//! Deletions that someone asks for.

use coroner_model::store::{DeleteScope, Erased};
use coroner_model::{DeleteRequest, Result};

use super::Maintenance;

impl Maintenance {
    fn scope(&self, request: &DeleteRequest) -> Result<DeleteScope> {
        Ok(match request {
            DeleteRequest::Service(service) => DeleteScope::Service(service.clone()),
            DeleteRequest::Machine(machine) => DeleteScope::Machine(
                self.config
                    .machines
                    .all_hashes(machine)
                    .chain(machine.parse().ok())
                    .collect(),
            ),
            DeleteRequest::Import(import) => DeleteScope::Imports(vec![*import]),
            DeleteRequest::User(user) => {
                let customer = self.config.machines.customer(user).unwrap_or_default();
                DeleteScope::Customer(customer, self.pipeline.store.streams_of(customer)?)
            }
        })
    }

    pub fn preview(&self, request: &DeleteRequest) -> Result<Erased> {
        self.pipeline.flush()?;
        match &self.publisher {
            Some(publisher) => publisher.preview(&self.scope(request)?),
            None => self.pipeline.store.preview(&self.scope(request)?),
        }
    }

    /// The file is rewritten, since deleted rows would linger in its free space. That is done even with no match,
    /// since an earlier try may have failed just there.
    pub fn delete(&self, request: &DeleteRequest) -> Result<Erased> {
        let mut erased = self.preview(request)?;
        if let Some(publisher) = &self.publisher {
            return publisher
                .delete(&self.scope(request)?, erased == Erased::default())
                .map(|()| erased);
        }
        erased.records = self.judge.erase(&self.scope(request)?)?;
        if erased != Erased::default() {
            self.pipeline.remove_damaged_files(|_| true)?;
        }
        self.pipeline.compact()?;
        Ok(erased)
    }
}
