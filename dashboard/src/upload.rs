//! Imports, from the command line and from the form. A file is read as it arrives, and never touches the disk.

use std::io::Read;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Multipart, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use coroner_collector::import::{ImportError, ImportOptions, Imported};
use futures_util::TryStreamExt;
use tokio::runtime::Handle;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::failure::Failure;
use crate::params::{Parameters, Params};
use crate::{App, pages};

pub const PARAMETERS: Parameters = &[
    ("name", "The file's name, from which some hosts' logs take the server's"),
    ("service", "The service's name"),
    ("timezone", "The zone of times that name none"),
    ("server", "From a log of several servers, the one to read"),
    ("machine", "The machine's host.id, or else its host.name"),
    ("column", "FIELD=HEADER. It may be repeated"),
    ("date-order", "`dmy` or `mdy`"),
    ("decimal", "`point` or `comma`"),
    ("duration-unit", "`s`, `ms`, `us` or `ns`"),
];
const LONGEST_FIELD: u64 = 4096;

/// A file's name, and what came of it.
pub type Outcome = (String, Result<Imported, Failure>);

pub async fn file(State(app): State<Arc<App>>, uri: Uri, body: Body) -> Result<Json<Imported>, Failure> {
    let mut input = SyncIoBridge::new(StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)));
    let work = move |app: &App| {
        let mut options = ImportOptions::default();
        let outcome = Params::pairs(uri.query().unwrap_or_default())
            .try_for_each(|(name, value)| set(&mut options, &name, &value))
            .and_then(|()| import(app, &mut input, &options));
        // A sender that is still writing would see a broken pipe, and not the reason.
        _ = std::io::copy(&mut input, &mut std::io::sink());
        outcome
    };
    app.in_turn(work).await?.map(Json)
}

/// The form's fields come before its files.
pub async fn form(State(app): State<Arc<App>>, mut form: Multipart) -> Response {
    let work = move |app: &App| {
        let (mut options, mut outcomes, mut bad_option) = (ImportOptions::default(), Vec::<Outcome>::new(), None);
        while let Ok(Some(field)) = Handle::current().block_on(form.next_field()) {
            let (name, file_name) = (field.name().unwrap_or_default().to_owned(), field.file_name().map(str::to_owned));
            let mut input = SyncIoBridge::new(StreamReader::new(field.map_err(std::io::Error::other)));
            if let Some(file_name) = file_name {
                options.file_name.clone_from(&file_name);
                outcomes.push((file_name, bad_option.clone().map_or_else(|| import(app, &mut input, &options), Err)));
                continue;
            }
            let mut value = String::new();
            _ = input.take(LONGEST_FIELD).read_to_string(&mut value);
            let values = if name == "column" { value.split(',').collect() } else { vec![value.as_str()] };
            bad_option = bad_option.or(values.into_iter().try_for_each(|value| set(&mut options, &name, value)).err());
        }
        outcomes
    };
    let outcomes = Arc::clone(&app).in_turn(work).await;
    pages::imported(app, outcomes).await
}

fn set(options: &mut ImportOptions, name: &str, value: &str) -> Result<(), Failure> {
    options.set(name, value).map_err(|expected| Failure::parameter(name, &expected))
}

fn import(app: &App, input: impl Read, options: &ImportOptions) -> Result<Imported, Failure> {
    app.importer.import(input, options).map_err(|error| {
        let status = if matches!(error, ImportError::NotStored) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::UNPROCESSABLE_ENTITY
        };
        Failure { status, message: error.to_string() }
    })
}
