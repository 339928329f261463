//! What a request asks for, as far as its head says.

use bulkhead_node::state::function::{Function, MAX_EVENT_PAYLOAD, MAX_PAYLOAD};
use hyper::http::request::Parts;

use crate::failure::{Failure, Kind};
use crate::invoke::Manner;
use crate::message::{self, Request, Response};
use crate::{Settings, invoke, manage, metrics, url};

/// The only version of a function that there is.
pub const LATEST: &str = "$LATEST";

const MAX_SETTINGS: usize = 512 << 10;
/// A zip of 50 MiB in base64, and the settings.
const MAX_UPLOAD: usize = (50_usize << 20).div_ceil(3) * 4 + MAX_SETTINGS;

/// Each name has passed [`Function::check_name`].
#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Invoke(String, Manner),
    Url { name: String, path: String },
    Metrics,
    Create,
    List,
    Get(String),
    GetConfiguration(String),
    UpdateCode(String),
    UpdateConfiguration(String),
    Delete(String),
    GetConcurrency(String),
    PutConcurrency(String),
    DeleteConcurrency(String),
}

impl Route {
    pub fn of(head: &Parts) -> Result<Self, Failure> {
        let (method, path) = (head.method.as_str(), head.uri.path());
        if let Some(rest) = path.strip_prefix("/fn/").filter(|_| method != "CONNECT") {
            // Its scope would be `/fn/`, with the pages of every function.
            if !rest.contains('/') && head.headers.contains_key("service-worker") {
                return Err(Kind::Denied.because("a service worker must lie below /fn/NAME/"));
            }
            let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
            Function::check_name(name).map_err(|error| Kind::NotFound.because(error))?;
            return Ok(Self::Url { name: name.to_owned(), path: format!("/{path}") });
        }
        let qualifier = message::query_pairs(head).find(|(name, _)| *name == "Qualifier");
        let qualifier = qualifier.map(|(_, value)| message::decode(value));
        let name = |text| function_name(&message::decode(text), qualifier.as_deref());
        let segments: Vec<_> = path.strip_suffix('/').unwrap_or(path).split('/').skip(1).collect();
        Ok(match (method, &segments[..]) {
            ("GET" | "HEAD", ["metrics"]) => Self::Metrics,
            ("POST", ["2015-03-31", "functions"]) => Self::Create,
            ("GET", ["2015-03-31", "functions"]) => Self::List,
            ("GET", ["2015-03-31", "functions", it]) => Self::Get(name(it)?),
            ("DELETE", ["2015-03-31", "functions", it]) => {
                let name = name(it)?;
                if qualifier.is_some() || message::decode(it).ends_with(LATEST) {
                    let reason = "$LATEST goes only with its function; leave the qualifier out";
                    return Err(Kind::Invalid.because(reason));
                }
                Self::Delete(name)
            }
            ("POST", ["2015-03-31", "functions", it, "invocations"]) => {
                Self::Invoke(name(it)?, Manner::of(head)?)
            }
            ("PUT", ["2015-03-31", "functions", it, "code"]) => Self::UpdateCode(name(it)?),
            ("GET", ["2015-03-31", "functions", it, "configuration"]) => {
                Self::GetConfiguration(name(it)?)
            }
            ("PUT", ["2015-03-31", "functions", it, "configuration"]) => {
                Self::UpdateConfiguration(name(it)?)
            }
            ("GET", ["2019-09-30", "functions", it, "concurrency"]) => {
                Self::GetConcurrency(name(it)?)
            }
            ("PUT", ["2017-10-31", "functions", it, "concurrency"]) => {
                Self::PutConcurrency(name(it)?)
            }
            ("DELETE", ["2017-10-31", "functions", it, "concurrency"]) => {
                Self::DeleteConcurrency(name(it)?)
            }
            _ => {
                return Err(Kind::UnknownOperation.because(format_args!(
                    "Bulkhead does not support {method} {path}; a function's URL is /fn/NAME"
                )));
            }
        })
    }

    pub fn max_body(&self) -> usize {
        match self {
            Self::Invoke(_, Manner::Event) => MAX_EVENT_PAYLOAD,
            Self::Invoke(..) | Self::Url { .. } => MAX_PAYLOAD,
            Self::Create | Self::UpdateCode(_) => MAX_UPLOAD,
            _ => MAX_SETTINGS,
        }
    }

    /// Blocks.
    pub fn follow(self, settings: &Settings, request: Request) -> Result<Response, Failure> {
        let home = &settings.home;
        match self {
            Self::Invoke(name, manner) => invoke::invoke(home, &name, manner, request),
            Self::Url { name, path } => url::call(home, &name, &path, request),
            Self::Metrics => metrics::report(home),
            Self::Create => manage::create(settings, request),
            Self::List => manage::list(home, &request),
            Self::Get(name) => manage::get(home, &name),
            Self::GetConfiguration(name) => manage::get_configuration(home, &name),
            Self::UpdateCode(name) => manage::update_code(home, &name, request),
            Self::UpdateConfiguration(name) => {
                manage::update_configuration(settings, &name, request)
            }
            Self::Delete(name) => manage::delete(home, &name),
            Self::GetConcurrency(name) => manage::get_concurrency(home, &name),
            Self::PutConcurrency(name) => manage::put_concurrency(home, &name, request),
            Self::DeleteConcurrency(name) => manage::delete_concurrency(home, &name),
        }
    }
}

/// Takes a name, a partial ARN or a whole one. Every region and account has the same functions.
pub fn function_name(text: &str, qualifier: Option<&str>) -> Result<String, Failure> {
    let parts: Vec<_> = text.splitn(9, ':').collect();
    let (name, suffix) = match parts[..] {
        // A function may be called "function".
        ["arn", _, "lambda", _, _, "function", name, ref suffix @ ..]
        | [_, "function", name, ref suffix @ ..]
        | ["function", name, ref suffix @ ..]
            if name != LATEST =>
        {
            (name, suffix)
        }
        [name, ref suffix @ ..] => (name, suffix),
        [] => (text, &[][..]),
    };
    if suffix.len() > 1 {
        return Err(Kind::Invalid.because(format_args!("{text:?} is not a function's name or ARN")));
    }
    Function::check_name(name).map_err(|error| Kind::Invalid.because(error))?;
    match suffix.iter().copied().chain(qualifier).find(|version| *version != LATEST) {
        None => Ok(name.to_owned()),
        Some(version) => Err(Kind::NotFound.because(format_args!(
            "{name} has no version {version:?}: Bulkhead has no versions or aliases but {LATEST}"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_named_in_each_of_lambdas_ways() {
        let arn = "arn:aws-cn:lambda:cn-north-1:123456789012:function:";
        for prefix in ["", "function:", "123456789012:function:", arn] {
            for name in ["f", "function", "arn"] {
                for suffix in ["", ":$LATEST"] {
                    let text = format!("{prefix}{name}{suffix}");
                    assert_eq!(function_name(&text, Some(LATEST)).unwrap(), name, "{text}");
                }
            }
        }
    }

    #[test]
    fn other_versions_are_not_found_and_other_names_are_invalid() {
        for (text, qualifier) in [("f:1", None), ("f", Some("live")), ("f:$LATEST", Some("1"))] {
            assert_eq!(function_name(text, qualifier).unwrap_err().kind, Kind::NotFound);
        }
        for text in ["", "..", "a/b", "a:b:c", "arn:aws:s3:::bucket", "f\r\n"] {
            assert_eq!(function_name(text, None).unwrap_err().kind, Kind::Invalid, "{text}");
        }
    }

    #[test]
    fn a_service_worker_cannot_reach_beyond_its_function() {
        let fetch = |path| Route::of(&message::head("GET", path, &[("service-worker", "script")]));
        assert!(fetch("/fn/f/worker.js").is_ok());
        assert_eq!(fetch("/fn/f?worker").unwrap_err().kind, Kind::Denied);
    }

    #[test]
    fn a_url_keeps_its_path_as_it_was_sent() {
        for (target, path) in [("/fn/f", "/"), ("/fn/f/", "/"), ("/fn/f/a%2Fb//c/?x", "/a%2Fb//c/")]
        {
            let route = Route::of(&message::head("PATCH", target, &[])).unwrap();
            assert_eq!(route, Route::Url { name: "f".into(), path: path.into() });
        }
    }
}
