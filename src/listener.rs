//! Accepts connections, within limits on their number and on how long they may sit idle, with or without TLS.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use coroner_collector::{Limits, Peer};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tower_http::catch_panic::CatchPanic;
use tower_http::timeout::RequestBodyTimeout;

use crate::config::Tls;

/// For each connection. Both bound what a sender can make the server hold before any limit on bodies applies.
const MOST_STREAMS: u32 = 128;
const LARGEST_BUFFER: usize = 128 << 10;
/// An upload may take any time, and pause for this many times the patience. The receiver is stricter.
const PAUSES_IN_A_BODY: u32 = 4;
const AFTER_A_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub fn tls(files: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(&files.certificate).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("[tls] cannot read the certificate {}", files.certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(&files.key)
        .with_context(|| format!("[tls] cannot read the key {}", files.key.display()))?;
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, and is what the clients here are built on too")]
    let mut config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("[tls] the key does not suit the certificate")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub struct Port {
    pub routes: Router,
    pub tls: Option<TlsAcceptor>,
    pub limits: Limits,
    /// How long a connection that is being closed may go on writing its last reply.
    pub linger: Duration,
    pub count_refusal: Box<dyn Fn(&'static str) + Send + Sync>,
    pub occupancy: Mutex<Occupancy>,
}

#[derive(Default)]
pub struct Occupancy {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

/// A connection's place, which is free again when this is dropped.
struct Seat(Arc<Port>, Peer);

impl Seat {
    fn take(port: &Arc<Port>, peer: Peer) -> Option<Self> {
        let (limits, address) = (&port.limits, peer.network());
        let mut occupancy = port.occupancy.lock().unwrap_or_else(PoisonError::into_inner);
        let is_exempt = limits.is_exempt(address) || limits.trusted_proxies.contains(&peer.0.to_canonical());
        let has_its_share = !is_exempt && occupancy.by_address.get(&address) >= Some(&limits.connections_per_address);
        if has_its_share || occupancy.total >= limits.connections {
            return None;
        }
        occupancy.total += 1;
        *occupancy.by_address.entry(address).or_default() += 1;
        Some(Self(Arc::clone(port), peer))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut occupancy = self.0.occupancy.lock().unwrap_or_else(PoisonError::into_inner);
        occupancy.total -= 1;
        if let Some(others @ 1..) = occupancy.by_address.remove(&self.1.network()).map(|seats| seats - 1) {
            occupancy.by_address.insert(self.1.network(), others);
        }
    }
}

/// Counts a request as under way until this is dropped.
struct Busy(watch::Sender<usize>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_modify(|requests| *requests -= 1);
    }
}

impl Port {
    /// Until `stop` changes. Each connection keeps a clone of it for as long as it lasts.
    pub async fn listen(self: Arc<Self>, listener: TcpListener, mut stop: watch::Receiver<()>) {
        let for_connections = stop.clone();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = stop.changed() => return,
            };
            match accepted.map(|(stream, address)| (stream, Seat::take(&self, Peer(address.ip())))) {
                Ok((stream, Some(seat))) => _ = tokio::spawn(connect(stream, seat, for_connections.clone())),
                Ok((_, None)) => (self.count_refusal)("a connection past the limit on connections"),
                Err(_) => {
                    (self.count_refusal)("a connection that could not be accepted; check the limit on open files");
                    tokio::time::sleep(AFTER_A_FAILED_ACCEPT).await;
                }
            }
        }
    }
}

async fn connect(stream: TcpStream, seat: Seat, stop: watch::Receiver<()>) {
    // Replies are small, and Nagle's algorithm would hold them back.
    _ = stream.set_nodelay(true);
    let Some(tls) = &seat.0.tls else { return converse(stream, &seat, stop).await };
    if let Ok(Ok(stream)) = timeout(seat.0.limits.patience, tls.accept(stream)).await {
        converse(stream, &seat, stop).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Seat(port, peer): &Seat,
    mut stop: watch::Receiver<()>,
) {
    let (requests, mut activity) = watch::channel(0);
    let routes = RequestBodyTimeout::new(port.routes.clone(), port.limits.patience * PAUSES_IN_A_BODY);
    let routes = TowerToHyperService::new(CatchPanic::new(routes));
    let service = service_fn(move |mut request: Request<Incoming>| {
        requests.send_modify(|requests| *requests += 1);
        request.extensions_mut().insert(*peer);
        let (busy, response) = (Busy(requests.clone()), routes.call(request));
        async move { (response.await, busy).0 }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(LARGEST_BUFFER);
    builder.http2().max_concurrent_streams(MOST_STREAMS);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let mut has_asked = false;
    let idle = async {
        loop {
            match timeout(port.limits.patience, activity.changed()).await {
                Ok(Ok(())) => has_asked = true,
                Err(_) if *activity.borrow() > 0 => {}
                _ => return,
            }
        }
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = idle => {}
        _ = stop.changed() => {}
    }
    connection.as_mut().graceful_shutdown();
    if has_asked || activity.has_changed().unwrap_or(false) {
        _ = timeout(port.linger, connection).await;
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;

    use super::*;

    #[test]
    fn a_request_that_panics_gets_a_500_and_the_next_one_is_served() {
        let routes =
            Router::new().route("/panic", get(async || -> () { panic!("in a handler") })).route("/", get("ok"));
        let (limits, linger) = (Limits::default(), Duration::ZERO);
        let port =
            Port { routes, tls: None, limits, linger, count_refusal: Box::new(drop), occupancy: Mutex::default() };
        let (runtime, (_running, stop)) = (tokio::runtime::Runtime::new().unwrap(), watch::channel(()));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(Arc::new(port).listen(listener, stop));
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let statuses =
            ["/panic", "/"].map(|path| agent.get(format!("http://{address}{path}")).call().unwrap().status());
        assert_eq!(statuses, [500, 200]);
    }
}
