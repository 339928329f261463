//! Lambda's `Invoke`.

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_node::client::function;
use bulkhead_node::home::Home;
use bulkhead_node::state::function::Report;
use hyper::StatusCode;
use hyper::http::request::Parts;
use serde::de::IgnoredAny;

use crate::failure::{Failure, Kind};
use crate::message::{self, JSON, Request, Response, set_header};
use crate::route::LATEST;

const REQUEST_ID: &str = "x-amzn-requestid";

const UNSUPPORTED_HEADERS: [(&str, &str); 3] = [
    ("x-amz-client-context", "ClientContext"),
    ("x-amz-durable-execution-name", "DurableExecutionName"),
    ("x-amz-tenant-id", "TenantId"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    RequestResponse,
    Event,
    DryRun,
}

impl Manner {
    pub fn of(head: &Parts) -> Result<Self, Failure> {
        match head.headers.get("x-amz-invocation-type").map(message::text).as_deref() {
            None | Some("RequestResponse") => Ok(Self::RequestResponse),
            Some("Event") => Ok(Self::Event),
            Some("DryRun") => Ok(Self::DryRun),
            Some(other) => Err(Kind::Invalid.because(format_args!(
                "InvocationType is RequestResponse, Event or DryRun, and not {other:?}"
            ))),
        }
    }
}

pub fn invoke(
    home: &Home,
    name: &str,
    manner: Manner,
    request: Request,
) -> Result<Response, Failure> {
    let is_given = |(header, _): &&(&str, _)| request.header(header).is_some();
    if let Some((_, parameter)) = UNSUPPORTED_HEADERS.iter().find(is_given) {
        return Err(Failure::unsupported(parameter));
    }
    let wants_log = match request.header("x-amz-log-type").as_deref() {
        None | Some("None") => false,
        Some("Tail") => true,
        Some(other) => {
            let reason = format_args!("LogType is None or Tail, and not {other:?}");
            return Err(Kind::Invalid.because(reason));
        }
    };
    let payload = payload(request.body)?;
    match manner {
        Manner::DryRun => {
            function::find(home, name)?;
            Ok(message::empty(StatusCode::NO_CONTENT))
        }
        Manner::Event => {
            let mut response = message::empty(StatusCode::ACCEPTED);
            set_header(&mut response, REQUEST_ID, function::send_event(home, name, payload)?);
            Ok(response)
        }
        Manner::RequestResponse => {
            let answer = function::invoke(home, name, payload)?;
            let mut response = message::typed(StatusCode::OK, JSON, answer.payload);
            stamp(&mut response, answer.request_id, &answer.report);
            set_header(&mut response, "x-amz-executed-version", LATEST.to_owned());
            if answer.failed {
                set_header(&mut response, "x-amz-function-error", "Unhandled".to_owned());
            }
            if wants_log {
                let tail = BASE64_STANDARD.encode(answer.log_tail);
                set_header(&mut response, "x-amz-log-result", tail);
            }
            Ok(response)
        }
    }
}

/// Adds what every answer to a call that has run carries.
pub fn stamp(response: &mut Response, request_id: String, report: &Report) {
    let Report { start_time, run_time, life, cpu_time, peak_memory } = report;
    let report = format!(
        "start={start_time}; run={run_time}; life={life}; cpu={cpu_time}; peak={peak_memory}"
    );
    set_header(response, "x-bulkhead-report", report);
    set_header(response, REQUEST_ID, request_id);
}

fn payload(body: Vec<u8>) -> Result<Vec<u8>, Failure> {
    if body.is_empty() {
        return Ok(b"{}".to_vec());
    }
    let check = || anyhow::Ok(serde_json::from_str::<IgnoredAny>(str::from_utf8(&body)?)?);
    match check() {
        Ok(_) => Ok(body),
        Err(error) => Err(Kind::Malformed.because(error.context("the payload is not JSON"))),
    }
}
