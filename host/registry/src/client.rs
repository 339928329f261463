//! One request, with its redirects.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use bulkhead_images::Quoted;
use serde_json::Value;
use ureq::http::Response;
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use crate::limits::{DOCUMENT_TIME, MAX_REDIRECTS, MAX_REPLY, PATIENCE};
use crate::url::{PlainHosts, Url};
use crate::{Error, proxy};

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub header: Option<(&'a str, &'a str)>,
    /// Goes only to the first URL's scheme, host and port.
    pub authorization: Option<&'a str>,
    /// Makes it a POST, which follows no redirect, since a form holds a secret.
    pub form: Option<&'a str>,
    /// A blob may take any time, as long as it keeps coming.
    pub is_blob: bool,
}

pub struct Answer {
    /// After the redirects.
    pub url: Url,
    pub response: Response<Body>,
}

pub struct Client {
    tls: TlsConfig,
    pub plain_hosts: PlainHosts,
    /// One for each origin, since each may have another proxy.
    agents: Mutex<HashMap<String, Agent>>,
}

impl Client {
    pub fn new(tls: TlsConfig, plain_hosts: PlainHosts) -> Self {
        Self { tls, plain_hosts, agents: Mutex::default() }
    }

    pub fn send(&self, first: &Url, request: Request) -> Result<Answer, Error> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let authorization = request.authorization.filter(|_| url.origin() == first.origin());
            let answer = self.exchange(url, Request { authorization, ..request })?;
            let moved = matches!(answer.status(), 301..=303 | 307 | 308) && request.form.is_none();
            match answer.header("location").filter(|_| moved) {
                Some(location) => url = answer.url.join(location)?,
                None => return Ok(answer),
            }
        }
        Err(Error::Redirects)
    }

    fn exchange(&self, url: Url, request: Request) -> Result<Answer, Error> {
        if url.is_plain() && !self.plain_hosts.include(&url) {
            return Err(Error::Plain(url.authority().to_owned()));
        }
        let agent = self.agent(&url)?;
        let time = (!request.is_blob).then_some(DOCUMENT_TIME);
        let sent = if let Some(form) = request.form {
            let post = agent.post(url.uri()).content_type("application/x-www-form-urlencoded");
            post.config().timeout_recv_body(time).build().send(form)
        } else {
            let authorization = request.authorization.map(|value| ("authorization", value));
            let headers = request.header.into_iter().chain(authorization);
            let get =
                headers.fold(agent.get(url.uri()), |get, (key, value)| get.header(key, value));
            get.config().timeout_recv_body(time).build().call()
        };
        match sent {
            Ok(response) => Ok(Answer { url, response }),
            Err(cause) => {
                let proxy = agent.config().proxy();
                let way = proxy.map(|it| format!(" through the proxy {}:{}", it.host(), it.port()));
                let peer = format!("{}{}", url.authority(), way.unwrap_or_default());
                Err(Error::Connection { peer, cause })
            }
        }
    }

    fn agent(&self, url: &Url) -> Result<Agent, Error> {
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(agent) = agents.get(&url.origin()) {
            return Ok(agent.clone());
        }
        let config = Agent::config_builder()
            .user_agent(concat!("bulkhead/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(proxy::for_url(url)?)
            .tls_config(self.tls.clone())
            .timeout_resolve(Some(PATIENCE))
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE))
            .timeout_per_write(Some(PATIENCE))
            .timeout_recv_response(Some(DOCUMENT_TIME));
        Ok(agents.entry(url.origin()).or_insert(config.build().new_agent()).clone())
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub fn read(&mut self, limit: u64) -> Result<Vec<u8>, Error> {
        let (host, mut bytes) = (self.url.authority(), Vec::new());
        let mut body = self.response.body_mut().as_reader().take(limit + 1);
        body.read_to_end(&mut bytes).map_err(|cause| Error::reading(host, cause))?;
        if bytes.len() as u64 > limit {
            return Err(Error::TooLarge { host: host.to_owned(), limit });
        }
        Ok(bytes)
    }

    /// With the server's own explanation, if it gives one.
    pub fn into_error(mut self) -> Error {
        let body = self.read(MAX_REPLY).unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let places = ["/errors/0/message", "/error_description", "/details"];
        let said = places.iter().find_map(|place| body.pointer(place)?.as_str());
        let reason = self.response.status().canonical_reason().map(|reason| format!(" {reason}"));
        let said = said.map(|said| format!(": {}", Quoted::new(said)));
        Error::Status {
            host: self.url.authority().to_owned(),
            status: self.status(),
            detail: reason.into_iter().chain(said).collect(),
            retry_after: self.header("retry-after").and_then(|text| {
                let date = || httpdate::parse_http_date(text).ok();
                let seconds = text.parse().map(Duration::from_secs).ok();
                seconds.or_else(|| date()?.duration_since(SystemTime::now()).ok())
            }),
        }
    }
}
