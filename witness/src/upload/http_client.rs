//! A small blocking HTTP client for the exporter, with OpenTelemetry's TLS and timeout variables.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use opentelemetry_http::{HttpClient, HttpError};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use crate::locked;
use crate::options::variable;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const LONGEST_REPLY: u64 = 64 << 10;

#[derive(Debug)]
pub struct Client {
    agent: ureq::Agent,
    /// The last status or failure, which the exporter's own error does not give.
    outcome: Mutex<Option<Result<u16, String>>>,
}

/// The variable for traces, or else the general one.
pub fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Client {
    pub fn new() -> Result<Self> {
        let roots = pem("CERTIFICATE")?
            .map_or(RootCerts::PlatformVerifier, |pem| RootCerts::new_with_certs(&certificates(&pem)));
        let identity = pem("CLIENT_CERTIFICATE")?.zip(pem("CLIENT_KEY")?);
        let identity = identity
            .map(|(chain, key)| {
                anyhow::Ok(ClientCert::new_with_certs(&certificates(&chain), PrivateKey::from_pem(&key)?))
            })
            .transpose()?;
        let timeout = setting("TIMEOUT")
            .and_then(|millis| millis.trim().parse().ok())
            .filter(|millis| *millis > 0)
            .unwrap_or(DEFAULT_TIMEOUT_MS);
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).client_cert(identity).build())
            .timeout_global(Some(Duration::from_millis(timeout)))
            .http_status_as_error(false)
            // A captive portal's redirect to a page is no acknowledgement.
            .max_redirects(0);
        Ok(Self { agent: config.build().into(), outcome: Mutex::default() })
    }

    pub fn take_outcome(&self) -> Option<Result<u16, String>> {
        locked(&self.outcome).take()
    }

    fn post(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let (head, body) = self.agent.run(request.map(Vec::from))?.into_parts();
        anyhow::ensure!(
            body.mime_type() != Some("text/html"),
            "the endpoint answered {} with a web page, not with OTLP",
            head.status
        );
        Ok(http::Response::from_parts(head, body.into_with_config().limit(LONGEST_REPLY).read_to_vec()?.into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let response = self.post(request);
        *locked(&self.outcome) =
            Some(response.as_ref().map(|response| response.status().as_u16()).map_err(ToString::to_string));
        Ok(response?)
    }
}

fn pem(name: &str) -> Result<Option<Vec<u8>>> {
    setting(name).map(|path| std::fs::read(&path).with_context(|| format!("cannot read {path}"))).transpose()
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    parse_pem(pem)
        .filter_map(|item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None })
        .collect()
}
