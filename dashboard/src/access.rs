//! Who may use the dashboard: the Host check, the refusal of cross-site writes, the token and the login.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, HeaderName, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use coroner_lifecycle::{Lapse, Time};
use ring::hmac;

use crate::failure::Failure;
use crate::{App, pages};

const COOKIE_NAME: &str = "coroner_login";
const LOGIN_LASTS: Lapse = Lapse::days(7);
/// These hold no data.
const PUBLIC: [&str; 2] = ["/login", "/assets/"];
const PROBES: [&str; 2] = ["/healthz", "/readyz"];

#[derive(Default)]
pub struct Access {
    /// With none, anyone who reaches the port may use it.
    pub token: Option<String>,
    /// The names that it is reached by, besides `localhost` and addresses.
    pub hosts: Vec<String>,
}

impl Access {
    fn key(token: &str) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes())
    }

    /// In constant time.
    fn is_token(&self, offered: &str) -> bool {
        let Some(token) = &self.token else { return false };
        hmac::verify(&Self::key(token), offered.as_bytes(), hmac::sign(&Self::key(token), token.as_bytes()).as_ref())
            .is_ok()
    }

    /// It is signed with the token, so a new token ends every login.
    fn is_login(&self, cookie: &str) -> Option<()> {
        let (until, signature) = cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')?.split_once('.')?;
        hmac::verify(&Self::key(self.token.as_ref()?), until.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        (Time(until.parse().ok()?) > coroner_collector::now()).then_some(())
    }

    /// A page on another site can reach this port only by pointing its own name at it.
    fn knows_host(&self, authority: &str) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']);
        name.parse::<IpAddr>().is_ok()
            || self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|known| known.eq_ignore_ascii_case(name))
    }

    fn admits(&self, request: &Request) -> bool {
        let bearer = header(request, AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let mut cookies = request
            .headers()
            .get_all(COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'));
        self.token.is_none()
            || PROBES.contains(&request.uri().path())
            || PUBLIC.iter().any(|path| request.uri().path().starts_with(path))
            || bearer.is_some_and(|(_, token)| self.is_token(token.trim()))
            || cookies.any(|cookie| self.is_login(cookie).is_some())
    }
}

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn is_cross_site(request: &Request, host: &str) -> bool {
    match (header(request, HeaderName::from_static("sec-fetch-site")), header(request, ORIGIN)) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, authority)| authority != host),
        (None, None) => false,
    }
}

pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let host = header(&request, HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or("localhost");
    let refuse = |status, message: &str| Failure { status, message: message.into() }.into_response();
    let path = request.uri().path();
    if !app.site.access.knows_host(host) && !PROBES.contains(&path) {
        refuse(
            StatusCode::MISDIRECTED_REQUEST,
            "The dashboard is not known by this name. Add it to `hosts` under [access].",
        )
    } else if !matches!(*request.method(), Method::GET | Method::HEAD) && is_cross_site(&request, host) {
        refuse(StatusCode::FORBIDDEN, "A page on another site cannot send this request.")
    } else if app.site.access.admits(&request) {
        next.run(request).await
    } else if path.starts_with("/api/") || path == "/metrics" || request.method() != Method::GET {
        let refusal = refuse(
            StatusCode::UNAUTHORIZED,
            if header(&request, AUTHORIZATION).is_some() {
                "That is not the dashboard's token."
            } else {
                "This needs the dashboard's token, as a bearer token or in CORONER_TOKEN."
            },
        );
        ([(WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
    } else {
        (
            StatusCode::UNAUTHORIZED,
            pages::login(request.uri().path_and_query().map_or("/", |target| target.as_str()), false),
        )
            .into_response()
    }
}

pub async fn log_in(State(app): State<Arc<App>>, headers: axum::http::HeaderMap, form: String) -> Response {
    let form = crate::params::Params::parse_pairs(&form);
    // Only a path on this site, so that a link cannot send the user elsewhere.
    let is_local = |next: &&str| {
        next.starts_with('/') && !next[1..].starts_with(['/', '\\']) && next.is_ascii() && next.parse::<Uri>().is_ok()
    };
    let next = form.get("next").filter(is_local).unwrap_or("/");
    let Some(token) = form.get("token").filter(|token| app.site.access.is_token(token)) else {
        return (StatusCode::UNAUTHORIZED, pages::login(next, true)).into_response();
    };
    let until = (coroner_collector::now() + LOGIN_LASTS).0.to_string();
    let signature = hex::encode(hmac::sign(&Access::key(token), until.as_bytes()));
    // The browser's own word for it holds behind a proxy too.
    let secure = if headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:")) {
        "; Secure"
    } else {
        ""
    };
    let cookie = format!(
        "{COOKIE_NAME}={until}.{signature}; Path=/; HttpOnly; SameSite=Lax; Max-Age={}{secure}",
        LOGIN_LASTS.0 / 1_000_000
    );
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
