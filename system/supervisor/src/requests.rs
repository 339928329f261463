//! What the host asks for. It is trusted, so a request that makes no sense is a fault in the build.

use bulkhead_abi::control::{
    Event, ListHoldings, Refused, Request, Session, SetClock, Snapshot, Start, Status,
};
use bulkhead_abi::features;
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Error, Result};
use zerocopy::{FromBytes, IntoBytes};

use crate::Supervisor;
use crate::compartment::Compartment;
use crate::keeper::Reason;
use crate::member::measure;
use crate::template::Template;

fn parse<T: FromBytes>(body: &[u8]) -> T {
    T::read_from_prefix(body).expect("the host sent a malformed request").0
}

impl Supervisor {
    /// Fails only if the node cannot go on.
    pub fn serve(&mut self, request: Request, body: &[u8]) -> Result<()> {
        match request {
            Request::Probe => self.report_status(),
            Request::SetClock => {
                self.services.system.set_clock(parse::<SetClock>(body).realtime_offset)
            }
            Request::NewBudget => self.services.budgets.add(&parse(body)).or(Ok(())),
            Request::RemoveBudget => self.services.budgets.remove(parse(body)),
            Request::Kill => self.compartments.get(&parse(body)).map_or(Ok(()), Compartment::kill),
            Request::Restart => {
                let service = Service::from_number(parse::<u32>(body).into());
                self.services.end_task(service.ok_or(Error::BadArgument)?, Reason::Asked)
            }
            Request::RemoveTemplate => {
                self.tidy_soon();
                self.services.templates.remove(&parse(body)).map_or(Ok(()), Template::remove)
            }
            Request::Detach => self.detach(parse(body)),
            _ => {
                let session = parse(body);
                if let Err(error) = self.answer(request, session, body) {
                    self.host.send(Event::Refused, &Refused { session, error: error as u32 });
                }
                Ok(())
            }
        }
    }

    /// For the requests that can be refused. Each starts with its session's number.
    fn answer(&mut self, request: Request, session: u32, body: &[u8]) -> Result<()> {
        let Supervisor { services, host, compartments, members, .. } = self;
        let (compartment, subject) =
            (compartments.get(&session).ok_or(Error::Dead), Session { session });
        match request {
            Request::Start => {
                let start: Start = parse(body);
                compartments.insert(
                    session,
                    Compartment::start(services, &start, &body[size_of::<Start>()..])?,
                );
                host.send(Event::Started, &subject);
            }
            Request::Pause => {
                compartment?.task()?.domain.freeze().map(|()| host.send(Event::Done, &subject))?
            }
            Request::Resume => {
                compartment?.task()?.domain.thaw().map(|()| host.send(Event::Done, &subject))?
            }
            Request::Attach => {
                self.attach(parse(body)).map(|()| self.host.send(Event::Done, &subject))?
            }
            Request::Join => {
                self.join(parse(body)).map(|()| self.host.send(Event::Done, &subject))?
            }
            Request::Equip => {
                self.equip(parse(body)).map(|()| self.host.send(Event::Done, &subject))?
            }
            Request::Snapshot if !features::SNAPSHOTS => return Err(Error::Denied),
            Request::Snapshot => {
                let Snapshot { template, budget, .. } = parse(body);
                let taken = compartment?.snapshot(services, budget)?;
                services.templates.insert(template, taken);
                host.send(Event::Done, &subject);
            }
            Request::Measure => {
                let measured = match members.get(&session) {
                    Some(it) => measure(&services.system, session, &it.budget, it.started_at)?,
                    None => compartment?.measure(&services.system)?,
                };
                host.send(Event::Measured, &measured)
            }
            Request::ListHoldings => {
                let holdings = compartment?.holdings(parse::<ListHoldings>(body).index)?;
                host.send(Event::Holdings, &[subject.as_bytes(), holdings.as_bytes()].concat()[..]);
            }
            _ => unreachable!("`serve` has seen to {request:?}"),
        }
        Ok(())
    }

    pub fn report_status(&mut self) -> Result<()> {
        let system = &self.services.system;
        let usage = system.root.usage()?;
        let status = Status {
            monotonic: system.now(),
            memory_total: usage.limit,
            memory_free: usage.free_memory(),
            cpus: system.info.cpus as u32,
            compartments: self.compartments.len() as u32,
            starts: self.services.tasks.starts(),
            has_iommu: system.iommu.is_some().into(),
        };
        self.host.send(Event::Status, &status);
        Ok(())
    }
}
