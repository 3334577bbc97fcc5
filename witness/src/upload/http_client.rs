//! A small blocking HTTP client for the exporter, with OpenTelemetry's TLS and timeout variables.

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytes::Bytes;
use coroner_lifecycle::pacing::Pace;
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, DATE};
use http::{HeaderMap, HeaderValue};
use opentelemetry_http::{HttpClient, HttpError};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::reply::{self, UploadError};
use crate::locked;
use crate::options::{Options, variable};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const LONGEST_REPLY: u64 = 64 << 10;

#[derive(Debug)]
pub struct Client {
    agent: ureq::Agent,
    /// Credentials in the environment belong to the endpoint in the environment, and go to no other.
    uses_the_environment: bool,
    authorization: Option<HeaderValue>,
    /// The time that the next request states, from which the collector corrects a wrong clock.
    pub date: Mutex<SystemTime>,
    /// Set while the next request is to ask whether this machine is in the sample.
    pub rank: Mutex<Option<f64>>,
    pub pace: Mutex<Option<Pace>>,
    /// Of the last request. The exporter's own error says too little.
    pub outcome: Mutex<Option<Result<(), UploadError>>>,
}

/// The variable for traces, or else the general one.
pub fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Client {
    pub fn new(options: &Options) -> Result<Self> {
        let uses_the_environment = options.endpoint.is_none() && setting("ENDPOINT").is_some();
        let authorization = options.key.as_ref().map(|key| format!("Bearer {}", key.trim()).parse());
        let authorization = authorization
            .transpose()
            .context("--key holds a character that no header can")?;
        let roots = pem("CERTIFICATE")?.map_or(RootCerts::PlatformVerifier, |pem| {
            RootCerts::new_with_certs(&certificates(&pem))
        });
        let identity = if uses_the_environment {
            pem("CLIENT_CERTIFICATE")?.zip(pem("CLIENT_KEY")?)
        } else {
            None
        };
        let identity = identity
            .map(|(chain, key)| {
                anyhow::Ok(ClientCert::new_with_certs(
                    &certificates(&chain),
                    PrivateKey::from_pem(&key)?,
                ))
            })
            .transpose()?;
        let timeout = setting("TIMEOUT")
            .and_then(|millis| millis.trim().parse().ok())
            .filter(|millis| *millis > 0)
            .unwrap_or(DEFAULT_TIMEOUT_MS);
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, and is far quicker to build than the one that has it"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        // The collector's first choice, which saves a round trip.
        provider
            .kx_groups
            .sort_by_key(|group| group.name() != rustls::NamedGroup::secp256r1);
        let config = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(provider.into())
                    .root_certs(roots)
                    .client_cert(identity)
                    .build(),
            )
            .timeout_global(Some(Duration::from_millis(timeout)))
            .http_status_as_error(false)
            // A captive portal's redirect to a page is no acknowledgement.
            .max_redirects(0)
            // A fleet's idle connections would fill the collector's table.
            .max_idle_connections(0);
        Ok(Self {
            agent: config.build().into(),
            uses_the_environment,
            authorization,
            date: Mutex::new(SystemTime::now()),
            rank: Mutex::default(),
            pace: Mutex::default(),
            outcome: Mutex::default(),
        })
    }

    fn headers(&self, exporters: &HeaderMap) -> Result<HeaderMap> {
        let allowed = exporters
            .iter()
            .filter(|(name, _)| self.uses_the_environment || [CONTENT_TYPE, CONTENT_ENCODING].contains(name));
        let mut headers: HeaderMap = allowed.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        headers.insert(DATE, httpdate::fmt_http_date(*locked(&self.date)).parse()?);
        if let Some(rank) = *locked(&self.rank) {
            headers.insert(coroner_lifecycle::pacing::RANK, rank.to_string().parse()?);
        }
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        Ok(headers)
    }

    fn post(&self, mut request: http::Request<Bytes>) -> Result<http::Response<Vec<u8>>> {
        *request.headers_mut() = self.headers(request.headers())?;
        let is_local = request.uri().host().is_some_and(is_loopback);
        let request = self.agent.configure_request(request.map(Vec::from));
        let request = if is_local { request.proxy(None) } else { request }.build();
        let (head, body) = self.agent.run(request)?.into_parts();
        let mut start = Vec::new();
        std::io::copy(&mut std::io::Read::take(body.into_reader(), LONGEST_REPLY), &mut start)?;
        Ok(http::Response::from_parts(head, start))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let outcome = self
            .post(request)
            .map_err(UploadError::transient)
            .inspect(|reply| *locked(&self.pace) = reply::pace(reply))
            .and_then(|reply| reply::read(&reply));
        *locked(&self.outcome) = Some(outcome);
        Ok(http::Response::default())
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

fn pem(name: &str) -> Result<Option<Vec<u8>>> {
    setting(name)
        .map(|path| std::fs::read(&path).with_context(|| format!("cannot read {path}")))
        .transpose()
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    parse_pem(pem)
        .filter_map(|item| {
            if let Ok(PemItem::Certificate(certificate)) = item {
                Some(certificate)
            } else {
                None
            }
        })
        .collect()
}
