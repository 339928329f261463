//! One call, from its turn at the gate to its report.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bulkhead_abi::launch::{Answered, Invocation};
use tokio::time::Instant;
use zerocopy::IntoBytes;

use super::Deployed;
use super::failure::Failure;
use super::instance::{Heard, Instance};
use super::transcript::Transcript;
use super::version::{Prepared, Version};
use crate::daemon::admission::Refusal;
use crate::daemon::service::Service;
use crate::state::function::{Answer, Function, Mode, Report};
use crate::state::random;

/// How long an instance that has answered may go on, for what it has sent to arrive.
const LINGER: Duration = Duration::from_secs(1);

struct Call<'a> {
    service: &'a Rc<Service>,
    version: &'a Rc<Version>,
    transcript: Transcript,
    report: Report,
    began: Instant,
}

/// A UUID of version 4.
pub fn new_request_id() -> Result<String> {
    let bits = u128::from_ne_bytes(random()?) & !(0xf << 76 | 3 << 62) | 4 << 76 | 2 << 62;
    let hex = format!("{bits:032x}");
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

impl Deployed {
    /// The current version, with its images in place.
    pub(super) async fn prepare(&self, service: &Service) -> Result<Rc<Version>, Refusal> {
        loop {
            let version = self.version();
            match version.prepare(service).await {
                Ok(_) => return Ok(version),
                // A redeploy has taken its code away.
                Err(_) if !Rc::ptr_eq(&version, &self.version()) => {}
                Err(refusal) => return Err(refusal),
            }
        }
    }

    /// The caller has a permit. A refusal means that the function is not at fault.
    pub(super) async fn call(
        self: &Rc<Self>,
        service: &Rc<Service>,
        request_id: String,
        payload: Vec<u8>,
    ) -> Result<Answer, Refusal> {
        let version = &self.prepare(service).await?;
        let transcript = Transcript::new(Some(self.clone()));
        let mut call =
            Call { service, version, transcript, report: Report::default(), began: Instant::now() };
        call.transcript.note(format_args!("START RequestId: {request_id} Version: $LATEST"));
        let result = call.run(version.prepare(service).await?, &request_id, payload).await;
        let Call { mut transcript, report, .. } = call;
        let (failed, payload) = match result.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(payload) => (false, payload),
            Err(Ok(failure)) => {
                transcript.note(format_args!("ERROR RequestId: {request_id} {failure}"));
                (true, failure.into_payload(&request_id))
            }
            Err(Err(error)) => {
                transcript.note(format_args!("ERROR RequestId: {request_id} {error:#}"));
                return Err(error.into());
            }
        };
        let [start, run, cpu] =
            [report.start_time, report.run_time, report.cpu_time].map(|time| time as f64 / 1e6);
        let [size, used] =
            [version.function.memory, report.peak_memory].map(|size| size.div_ceil(1 << 20));
        transcript.note(format_args!(
            "END RequestId: {request_id}\nREPORT RequestId: {request_id}\tDuration: {run:.2} ms\t\
             Start Duration: {start:.2} ms\tCPU Time: {cpu:.2} ms\tMemory Size: {size} MB\t\
             Max Memory Used: {used} MB"
        ));
        let answer =
            Answer { request_id, failed, payload, log_tail: transcript.tail().to_vec(), report };
        self.activity.borrow_mut().count(&answer);
        if self.is_gone() {
            version.dismiss_idle();
        }
        Ok(answer)
    }
}

impl Call<'_> {
    /// The error may be a [`Failure`].
    async fn run(
        &mut self,
        prepared: &Prepared,
        request_id: &str,
        payload: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let Function { mode, timeout, .. } = self.version.function;
        let mut instance = self.begin(prepared, request_id, payload).await?;
        let mut is_starting = mode == Mode::Cold;
        let allowed = if is_starting { self.version.init_time() } else { timeout };
        let mut deadline = Instant::now() + allowed;
        let outcome = loop {
            match instance.hear(deadline, &mut self.transcript).await? {
                Heard::Started => deadline = Instant::now() + allowed,
                Heard::Ready if std::mem::take(&mut is_starting) => {
                    deadline = Instant::now() + timeout
                }
                Heard::Ready | Heard::Output => {}
                Heard::Answered(answered, payload) => break Ok((answered, payload)),
                Heard::Failed(failure) => break Err(failure),
                Heard::Nothing if is_starting => {
                    break Err(Failure::NeverReady(self.version.init_time()));
                }
                Heard::Nothing => break Err(Failure::TimedOut(timeout)),
            }
        };
        let answered = outcome.as_ref().ok().map(|(answered, _)| answered);
        match answered {
            Some(answered) if mode == Mode::Reuse => self.keep(instance, answered, deadline).await,
            Some(_) => self.end(instance, answered, Instant::now() + LINGER).await,
            None => self.end(instance, None, Instant::now()).await,
        }
        match outcome? {
            (Answered { failed: 0, .. }, payload) => Ok(payload),
            (_, payload) => Err(Failure::Reported(payload).into()),
        }
    }

    async fn begin(
        &mut self,
        prepared: &Prepared,
        request_id: &str,
        payload: Vec<u8>,
    ) -> Result<Instance> {
        let function = &self.version.function;
        let arn = Function::arn(&function.name);
        let head = Invocation {
            timeout: function.timeout.as_nanos() as u64,
            arn_length: arn.len() as u32,
            is_last: (function.mode != Mode::Reuse).into(),
        };
        let invocation =
            [head.as_bytes(), request_id.as_bytes(), arn.as_bytes(), &payload].concat();
        drop(payload);
        if let Some(instance) = self.version.take_idle() {
            instance.resume_with(&invocation).await?;
            return Ok(instance);
        }
        let origin = self.version.origin(self.service, prepared, &mut self.transcript).await?;
        Instance::start(self.service, &prepared.spec, &origin, Some(&invocation)).await
    }

    async fn end(&mut self, instance: Instance, answered: Option<&Answered>, deadline: Instant) {
        let before = instance.measured;
        let Some(usage) = instance.end(deadline, &mut self.transcript).await else { return };
        let began = before.map_or(usage.freed_at.saturating_sub(usage.life), |it| it.monotonic);
        self.time((began, usage.freed_at), answered, before.is_some());
        self.report.cpu_time = usage.cpu_time.saturating_sub(before.map_or(0, |it| it.cpu_time));
        self.report.peak_memory = usage.peak_memory;
    }

    /// Keeps it for another call, if its runtime asks for one in time.
    async fn keep(&mut self, mut instance: Instance, answered: &Answered, deadline: Instant) {
        let mut is_ready = false;
        while !is_ready || !instance.has_caught_up(answered) {
            match instance.hear(deadline, &mut self.transcript).await {
                Ok(Heard::Ready) => is_ready = true,
                Ok(Heard::Started | Heard::Output) => {}
                _ => return self.end(instance, Some(answered), Instant::now()).await,
            }
        }
        let Ok(measured) = instance.pause().await else {
            return self.end(instance, Some(answered), Instant::now()).await;
        };
        let before = instance.measured.replace(measured);
        let began = before.map_or(measured.started_at, |it| it.monotonic);
        self.time((began, measured.monotonic), Some(answered), before.is_some());
        self.report.life = self.report.start_time + self.report.run_time;
        self.report.cpu_time = measured.cpu_time.saturating_sub(before.map_or(0, |it| it.cpu_time));
        self.report.peak_memory = measured.peak_memory;
        self.version.keep_idle(instance);
    }

    /// The supervisor vouches that the call lay within `bounds`. Only the compartment knows where.
    fn time(&mut self, (first, last): (u64, u64), answered: Option<&Answered>, was_idle: bool) {
        let within = |time: u64, earliest: u64| time.min(last).max(earliest);
        let began = match answered {
            _ if !was_idle => first,
            Some(answered) => within(answered.received_at, first),
            None => within(last.saturating_sub(self.began.elapsed().as_nanos() as u64), first),
        };
        let delivered = answered.map_or(began, |it| within(it.delivered_at, began));
        let ended = within(answered.map_or(last, |it| it.answered_at), delivered);
        (self.report.start_time, self.report.run_time) = (delivered - began, ended - delivered);
        self.report.life = last.saturating_sub(began);
    }
}
