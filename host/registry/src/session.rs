//! Requests to one repository, and what they have learnt: its scheme, and how to be let in.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use bulkhead_images::RemoteName;

use crate::challenge::Challenge;
use crate::client::{Answer, Client, Request};
use crate::credentials::Credentials;
use crate::url::{PlainHosts, Url};
use crate::{Error, tls, token};

pub struct Session {
    client: Client,
    registry: String,
    path: String,
    /// Settled by the first answer.
    is_plain: OnceLock<bool>,
    login: Mutex<Login>,
}

#[derive(Default)]
struct Login {
    /// Looked up only once the registry asks, since a helper may be slow or ask the user.
    credentials: Option<Credentials>,
    authorization: Option<String>,
}

impl Session {
    pub fn new(name: &RemoteName) -> Result<Self, Error> {
        let registry = name.registry().to_owned();
        let plain_hosts = PlainHosts::for_registry(&Url::of_registry(&registry, false, "/")?);
        let client = Client::new(tls::for_registry(&registry)?, plain_hosts);
        let (is_plain, login) = Default::default();
        Ok(Self { client, registry, path: name.path(), is_plain, login })
    }

    /// Gives an answer only if it is a success.
    pub fn get(&self, resource: &str, request: Request) -> Result<Answer, Error> {
        let error = match self.get_as_user(resource, request) {
            Ok(answer) if matches!(answer.status(), 200 | 206) => return Ok(answer),
            Ok(answer) => answer.into_error(),
            Err(error) => error,
        };
        Err(match error {
            Error::Status { status: 401 | 403, .. } => match self.login().credentials {
                None | Some(Credentials::Anonymous) => Error::NeedsLogin(error.into()),
                Some(_) => Error::Denied(error.into()),
            },
            Error::Status { status: 404, .. } if !request.is_blob => Error::NotFound(error.into()),
            other => other,
        })
    }

    /// Any request may be challenged, since a token can expire during a pull.
    fn get_as_user(&self, resource: &str, request: Request) -> Result<Answer, Error> {
        let tried = self.login().authorization.clone();
        let (url, answer) =
            self.reach(resource, Request { authorization: tried.as_deref(), ..request })?;
        // A host that the registry redirects to has no claim on the registry's credentials.
        if answer.status() != 401 || answer.url.origin() != url.origin() {
            return Ok(answer);
        }
        let offers = answer.response.headers().get_all("www-authenticate").iter();
        let Some(challenge) = Challenge::choose(offers.filter_map(|offer| offer.to_str().ok()))
        else {
            return Ok(answer);
        };
        match self.log_in(&challenge, tried.as_deref())? {
            Some(fresh) => {
                self.client.send(&url, Request { authorization: Some(&fresh), ..request })
            }
            None => Ok(answer),
        }
    }

    /// Tries TLS first even where plain HTTP is allowed, as Docker does.
    fn reach(&self, resource: &str, request: Request) -> Result<(Url, Answer), Error> {
        let path = format!("/v2/{}/{resource}", self.path);
        let attempt = |is_plain| {
            let url = Url::of_registry(&self.registry, is_plain, &path)?;
            let answer = self.client.send(&url, request)?;
            self.is_plain.get_or_init(|| is_plain);
            Ok::<_, Error>((url, answer))
        };
        if let Some(&is_plain) = self.is_plain.get() {
            return attempt(is_plain);
        }
        let plain = Url::of_registry(&self.registry, true, "/")?;
        match attempt(false) {
            Err(error) if error.may_lack_tls() && self.client.plain_hosts.include(&plain) => {
                attempt(true)
            }
            outcome => outcome,
        }
    }

    fn log_in(&self, challenge: &Challenge, tried: Option<&str>) -> Result<Option<String>, Error> {
        let mut login = self.login();
        // Otherwise another download has just renewed it.
        if login.authorization.as_deref() == tried {
            let credentials = match &login.credentials {
                Some(known) => known,
                None => login.credentials.insert(Credentials::find(&self.registry)?),
            };
            login.authorization = match (challenge, credentials) {
                (Challenge::Basic, Credentials::Basic(value)) => Some(value.clone()),
                (Challenge::Basic, _) => None,
                (Challenge::Bearer { realm, service }, _) => {
                    let service = service.as_deref();
                    let token =
                        token::fetch(&self.client, realm, service, &self.path, credentials)?;
                    Some(format!("Bearer {token}"))
                }
            };
        }
        Ok(login.authorization.clone())
    }

    fn login(&self) -> MutexGuard<'_, Login> {
        self.login.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
