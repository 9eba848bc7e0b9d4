//! Who a request is from, and whether another site made a browser send it.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use assize_kernel::Digest;
use axum::http::{HeaderMap, Method, header, uri::Authority};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};

use crate::{Assize, Error, ErrorCode, Result, error::Advice, handle::TRUSTED_FOR, system::random};

const LINK_LASTS: Duration = Duration::from_secs(60 * 60);
const SESSION_LASTS: Duration = Duration::from_secs(12 * 60 * 60);
const NOTICE_LASTS: Duration = Duration::from_secs(60);
const MOST_SESSIONS: usize = 10_000;

/// Values that end, each under the digest of its secret.
struct Passes<T>(Mutex<HashMap<Digest, (Instant, T)>>);

impl<T> Default for Passes<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Passes<T> {
    fn lock(&self) -> MutexGuard<'_, HashMap<Digest, (Instant, T)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, secret: &str, end: Instant, value: T) {
        let mut passes = self.lock();
        let now = Instant::now();
        passes.retain(|_, (end, _)| now < *end);
        passes.insert(Digest::of(secret.as_bytes()), (end, value));
    }

    fn get(&self, secret: &str) -> Option<T> {
        Self::current(self.lock().get(&Digest::of(secret.as_bytes())).cloned())
    }

    fn take(&self, secret: &str) -> Option<T> {
        Self::current(self.lock().remove(&Digest::of(secret.as_bytes())))
    }

    fn current(pass: Option<(Instant, T)>) -> Option<T> {
        pass.filter(|(end, _)| Instant::now() < *end).map(|(_, value)| value)
    }
}

#[derive(Default)]
pub(crate) struct Access {
    hosts: Vec<String>,
    links: Passes<()>,
    sessions: Passes<Assize>,
    checked_tokens: Passes<Assize>,
    notices: Passes<String>,
}

impl Access {
    pub(crate) fn allow_host(&mut self, name: &str) {
        self.hosts.push(name.into());
    }

    /// Refuses a name that another site has pointed here, and a request that another site made.
    pub(crate) fn check_site(&self, method: &Method, headers: &HeaderMap) -> Result<()> {
        let authority = text(headers, header::HOST).unwrap_or_default();
        let known = |authority: Authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || self.hosts.iter().any(|allowed| name.eq_ignore_ascii_case(allowed))
        };
        if !authority.parse().is_ok_and(known) {
            return Err(
                refused("the server does not answer under this Host").advising(Advice::AllowHost)
            );
        }
        let same_site = match headers.get(header::ORIGIN) {
            Some(origin) => {
                let site = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
                site.is_some_and(|(_, site)| site.eq_ignore_ascii_case(authority))
            }
            // A browser names the origin of all that it posts.
            None => method == Method::GET || session(headers).is_none(),
        };
        if same_site { Ok(()) } else { Err(refused("the request comes from another Origin")) }
    }

    pub(crate) async fn identify(&self, store: &Assize, headers: &HeaderMap) -> Result<Assize> {
        let bearer = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        if let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        {
            match self.checked_tokens.get(token) {
                // A step back of the clock must not find it here. The look-up records its expiry.
                Some(known) if known.has_expired() => _ = self.checked_tokens.take(token),
                Some(known) => return Ok(known),
                None => {}
            }
            let end = Instant::now() + TRUSTED_FOR;
            let caller = store.with_token(token).await?;
            self.checked_tokens.put(token, end, caller.clone());
            return Ok(caller);
        }
        let none = || refused("this needs a token").with_hint("send `Authorization: Bearer TOKEN`");
        let caller = session(headers).and_then(|id| self.sessions.get(&id)).ok_or_else(none)?;
        caller.recheck().await.map(|()| caller)
    }

    pub(crate) fn new_link(&self) -> Result<String> {
        let code = random()?.to_string();
        self.links.put(&code, Instant::now() + LINK_LASTS, ());
        Ok(code)
    }

    pub(crate) fn use_link(&self, code: &str) -> Result<()> {
        self.links.take(code).ok_or_else(|| refused("this link has been used, or has expired"))
    }

    /// Gives the cookie of a new session.
    pub(crate) fn sign_in(&self, caller: Assize, headers: &HeaderMap) -> Result<Cookie<'static>> {
        let now = Instant::now();
        if self.sessions.lock().values().filter(|(end, _)| now < *end).count() >= MOST_SESSIONS {
            return Err(Error::new(ErrorCode::Unavailable, "the server has too many sessions"));
        }
        let id = random()?.to_string();
        self.sessions.put(&id, now + SESSION_LASTS, caller);
        let cookie = Cookie::build((cookie_name(headers), id)).path("/").http_only(true);
        Ok(cookie.same_site(SameSite::Lax).secure(is_over_tls(headers)).build())
    }

    /// Keeps what an action did for the page that follows it, and gives the code for that.
    pub(crate) fn keep_notice(&self, text: String) -> Result<String> {
        let code = random()?.to_string();
        self.notices.put(&code, Instant::now() + NOTICE_LASTS, text);
        Ok(code)
    }

    pub(crate) fn notice(&self, code: &str) -> Option<String> {
        self.notices.take(code)
    }

    pub(crate) fn sign_out(&self, headers: &HeaderMap) {
        session(headers).and_then(|id| self.sessions.take(&id));
    }
}

fn refused(why: &str) -> Error {
    Error::new(ErrorCode::Unauthorized, why)
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A link has no `Origin`, so for one only the proxy can tell.
fn is_over_tls(headers: &HeaderMap) -> bool {
    let says = |name, what| text(headers, name).is_some_and(|value| value.contains(what));
    says(header::ORIGIN, "https:")
        || says(header::FORWARDED, "proto=https")
        || says(header::HeaderName::from_static("x-forwarded-proto"), "https")
}

/// Cookies know no ports, and two servers on one host must not sign each other's users out.
fn cookie_name(headers: &HeaderMap) -> String {
    let authority = text(headers, header::HOST).and_then(|host| host.parse::<Authority>().ok());
    format!("assize{}", authority.and_then(|host| host.port_u16()).unwrap_or_default())
}

fn session(headers: &HeaderMap) -> Option<String> {
    Some(CookieJar::from_headers(headers).get(&cookie_name(headers))?.value().into())
}
