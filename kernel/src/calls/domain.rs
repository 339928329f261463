//! Calls on handles, Budgets and Domains.

use bulkhead_kernel_abi::call::{Ending, Error, Handle, Rights};

use super::{TO_DIVIDE, flags};
use crate::objects::{Body, Budget, Cloning, Domain, Job};
use crate::pages::Ref;
use crate::{Result, Stop, require};

pub fn close(body: &Body, handle: u64) -> Result<u64> {
    body.domain().handles.lock().remove(Handle(handle)).map(|_| 0)
}

pub fn duplicate(body: &Body, handle: u64, rights: u64) -> Result<u64> {
    let rights = flags(rights)?;
    let (capability, _) = body.domain().handles.lock().duplicate(Handle(handle), rights)?;
    Ok(body.domain().install(capability, rights)?.0)
}

pub fn reserve(body: &Body, count: u64) -> Result<u64> {
    let count = u32::try_from(count).map_err(|_| Error::LimitReached)?;
    body.domain().handles.lock().reserve(count, &body.domain().budget).map(|()| 0)
}

pub fn create_budget(body: &mut Body, parent: u64, spec: u64) -> Result<u64> {
    let budget = Budget::new(&body.get(parent, TO_DIVIDE)?, &body.read(spec)?)?;
    body.install(budget.clone()).inspect_err(|_| _ = Budget::kill(&budget, None))
}

pub fn kill_budget(body: &Body, budget: u64, signal: u64) -> Result<u64> {
    let when_free = body.get_optional(signal, Rights::WRITE)?;
    Budget::kill(&body.get(budget, Rights::MANAGE)?, when_free).map(|()| 0)
}

pub fn budget_load(body: &mut Body, budget: u64, answer: u64) -> Result<u64> {
    let averages = body.get::<Budget>(budget, Rights::READ)?.load.averages();
    body.write(answer, &averages)
}

pub fn budget_usage(body: &mut Body, budget: u64, answer: u64) -> Result<u64> {
    body.write(answer, &body.get::<Budget>(budget, Rights::READ)?.usage())
}

pub fn bill(body: &mut Body, budget: u64) -> Result<u64> {
    let (budget, used) = (body.get_optional::<Budget>(budget, Rights::WRITE)?, body.cpu_time());
    let unbilled = used.saturating_sub(core::mem::replace(&mut body.billed, used));
    budget.inspect(|budget| budget.bill(unbilled));
    Ok(0)
}

pub fn create(body: &Body, budget: u64, signal: u64) -> Result<u64> {
    let when_ended = body.get_optional(signal, Rights::WRITE)?;
    let domain = Domain::new(&body.get(budget, TO_DIVIDE)?, when_ended, false)?;
    body.install(domain.clone()).inspect_err(|_| Domain::abandon(&domain))
}

fn managed(body: &Body, domain: u64) -> Result<Ref<Domain>> {
    body.get(domain, Rights::MANAGE)
}

pub fn common_space(body: &Body, domain: u64) -> Result<u64> {
    body.install(managed(body, domain)?.common.clone())
}

pub fn grant(body: &Body, domain: u64, handle: u64, rights: u64, at: u64) -> Result<u64> {
    let (domain, rights) = (managed(body, domain)?, flags::<Rights>(rights)?);
    let (capability, _) =
        body.domain().handles.lock().duplicate(Handle(handle), rights | Rights::DELEGATE)?;
    match Handle(at) {
        Handle::NONE => Ok(domain.install(capability, rights)?.0),
        _ => domain.handles.lock().replace(Handle(at), capability, rights).map(|()| at),
    }
}

pub fn status(body: &mut Body, domain: u64, answer: u64) -> Result<u64> {
    body.write(answer, &body.get::<Domain>(domain, Rights::READ)?.status())
}

pub fn describe_handle(body: &mut Body, domain: u64, index: u64, answer: u64) -> Result<u64> {
    let domain = body.get::<Domain>(domain, Rights::READ)?;
    let found = domain.handles.lock().describe_in_chunk(index.try_into().unwrap_or(u32::MAX))?;
    match found {
        Ok(info) => body.write(answer, &info),
        Err(next) => {
            body.context.registers.rsi = next.into();
            Err(Stop::Again)
        }
    }
}

pub fn exit(body: &Body, detail: u64) -> Result<u64> {
    Domain::end(body.domain(), Ending::Exited, detail);
    Err(Stop::Exit)
}

pub fn freeze(body: &Body, domain: u64) -> Result<u64> {
    let domain = managed(body, domain)?;
    require(domain != *body.domain(), Error::BadArgument)?;
    domain.freeze().map(|()| 0)
}

pub fn thaw(body: &Body, domain: u64) -> Result<u64> {
    managed(body, domain)?.thaw().map(|()| 0)
}

pub fn clone(
    body: &mut Body,
    template: u64,
    budget: u64,
    signal: u64,
    takes_over: u64,
) -> Result<u64> {
    let mut cloning = match body.job.take() {
        Some(Job::DomainClone(cloning)) => cloning,
        _ => {
            let when_ended = body.get_optional(signal, Rights::WRITE)?;
            let (template, budget) = (managed(body, template)?, body.get(budget, TO_DIVIDE)?);
            Cloning::new(template, &budget, when_ended, takes_over != 0)?
        }
    };
    if let Err(stop) = cloning.advance() {
        body.job = Some(Job::DomainClone(cloning));
        return Err(stop);
    }
    body.install(cloning.clone.clone()).inspect(|_| cloning.hand_over())
}
