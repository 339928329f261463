//! Giving a running compartment one more session, and undoing that.

use bulkhead_abi::call::Handle;
use bulkhead_abi::channel::{DOORBELL_KEY, FIRST_ENTRY_KEY, HOST, MAX_JOBS, MEMBER, SessionEntry};
use bulkhead_abi::control::{Attach, Join};
use bulkhead_abi::features;
use bulkhead_abi::storage::{DISK, Equip, Equipment, FOLDER, IMAGE, READER, VOLUME, WRITER};
use bulkhead_abi::tasks::Service;
use bulkhead_task::{Capability, Error, Gate, Port, Result, Signal};

use crate::Supervisor;
use crate::budgets::admit_member;
use crate::manifest::{
    DISK_SESSION, FOLDER_SESSION, IMAGE_SESSION, JOB_SESSION, MEMBER_SESSION, SessionGrants,
    VOLUME_SESSION,
};
use crate::member::Member;
use crate::sessions::{Offer, Peer, Tie};

const NONE: [Handle; 3] = [Handle::NONE; 3];

fn offer(name: [u8; 8], grants: &'static SessionGrants, own: [Handle; 3], detail: u64) -> Offer {
    let [rings, doorbell, port] = own;
    Offer { entry: SessionEntry { name, rings, doorbell, port, detail, session: 0 }, grants }
}

impl Supervisor {
    pub fn attach(&mut self, Attach { session, compartment, member }: Attach) -> Result<()> {
        self.connect(session, compartment, offer(HOST, &JOB_SESSION, NONE, member.into()))
    }

    pub fn join(&mut self, Join { session, compartment, limits }: Join) -> Result<()> {
        let pod = self.compartments.get(&compartment).ok_or(Error::Dead)?;
        let budget = pod.task().and_then(|_| admit_member(&pod.budget, &limits))?;
        let own = [Handle::NONE, Handle::NONE, budget.handle()];
        self.members.insert(session, Member { budget, started_at: self.services.system.now() });
        self.connect(session, compartment, offer(MEMBER, &MEMBER_SESSION, own, 0))
            .or_else(|error| self.dismiss_member(session).and(Err(error)))
    }

    /// Its processes are the personality's to end. What they leave stays charged to the pod.
    fn dismiss_member(&mut self, session: u32) -> Result<()> {
        self.members.remove(&session).map_or(Ok(()), |member| member.budget.kill(None))
    }

    /// Opens a session with the host, and adds its rings and its doorbell to the offer.
    fn connect(&mut self, number: u32, compartment: u32, mut offer: Offer) -> Result<()> {
        let it = self.compartments.get(&compartment).ok_or(Error::Dead)?;
        let sessions = it.sessions()?;
        if sessions.jobs() == MAX_JOBS {
            return Err(Error::LimitReached);
        }
        let key = FIRST_ENTRY_KEY + sessions.free_index()? as u64;
        let doorbell = Signal::new(&sessions.port, &it.budget, key)?;
        let session = self.services.tasks.channel.open(number, &it.budget, doorbell, &[])?;
        (offer.entry.rings, offer.entry.doorbell) =
            (session.memory.handle(), session.doorbell.handle());
        self.tie(compartment, offer, Tie { number, to: Peer::Job })
    }

    pub fn equip(&mut self, request: Equip) -> Result<()> {
        let Equip { session: number, compartment, server, disk: terms, image, .. } = request;
        let Supervisor { services, compartments, .. } = self;
        let it = compartments.get(&compartment).ok_or(Error::Dead)?;
        let budget = it.task().and(Ok(&it.budget))?;
        let own_port = || {
            let port = Port::new(budget)?;
            Ok((Signal::new(&port, budget, DOORBELL_KEY)?, port))
        };
        match Equipment::from_number(request.kind.into()).ok_or(Error::BadArgument)? {
            Equipment::Folder if features::FOLDERS => {
                let (doorbell, port) = own_port()?;
                let session = services.tasks.channel.open(number, budget, doorbell, &[])?;
                let own = [session.memory.handle(), session.doorbell.handle(), port.handle()];
                let offer = offer(FOLDER, &FOLDER_SESSION, own, 0);
                self.tie(compartment, offer, Tie { number, to: Peer::Folder })
            }
            Equipment::Disk if features::VOLUMES => {
                let ((doorbell, port), system, slot) = (own_port()?, &services.system, terms.slot);
                let device =
                    if it.is_file_server() { Service::VolumeDisk } else { Service::SpillDisk };
                let disk = services
                    .tasks
                    .need_disks(system, device)?
                    .open(system, terms, budget, doorbell)?;
                let own = [disk.memory.handle(), disk.doorbell.handle(), port.handle()];
                let tie = Tie { number, to: Peer::Disk { device, slot } };
                self.tie(compartment, offer(DISK, &DISK_SESSION, own, terms.blocks), tie)?;
                self.services.tasks.disks(device).map_or(Ok(()), |disks| disks.roster.publish(slot))
            }
            Equipment::Image => {
                let memory = services.system.images.slice(budget, image.offset, image.size)?;
                let own = [memory.handle(), Handle::NONE, Handle::NONE];
                let offer = offer(IMAGE, &IMAGE_SESSION, own, image.size);
                self.tie(compartment, offer, Tie { number, to: Peer::Image })
            }
            Equipment::Volume if features::VOLUMES => {
                let clients = compartments.get(&server).ok_or(Error::Dead)?.clients()?;
                let gate = Gate::new(clients, budget, number.into())?;
                // The server must know of a client before that can call.
                let name = if request.is_read_only == 0 { WRITER } else { READER };
                let client = offer(name, &VOLUME_SESSION, NONE, 0);
                self.tie(server, client, Tie { number, to: Peer::Client })?;
                let own = [Handle::NONE, gate.handle(), Handle::NONE];
                let offer = offer(VOLUME, &VOLUME_SESSION, own, 0);
                self.tie(compartment, offer, Tie { number, to: Peer::Volume { server } })
            }
            _ => Err(Error::Denied),
        }
    }

    fn tie(&mut self, compartment: u32, offer: Offer, tie: Tie) -> Result<()> {
        let added = match self.compartments.get_mut(&compartment) {
            Some(it) => it.add_session(offer, tie),
            None => Err((Error::Dead, tie)),
        };
        added.or_else(|(error, tie)| self.untie(tie).and(Err(error)))
    }

    pub fn detach(&mut self, Attach { session, compartment, .. }: Attach) -> Result<()> {
        let it = self.compartments.get_mut(&compartment);
        let tie = it.map_or(Ok(None), |it| it.remove_session(session))?;
        tie.map_or(Ok(()), |tie| self.untie(tie))
    }

    pub fn untie(&mut self, Tie { number, to }: Tie) -> Result<()> {
        let tasks = &mut self.services.tasks;
        match to {
            Peer::Job => tasks.channel.finish(number).and_then(|()| self.dismiss_member(number)),
            Peer::Folder => tasks.channel.finish(number),
            Peer::Disk { device, slot } => {
                tasks.disks(device).map_or(Ok(()), |it| it.roster.close(slot))
            }
            Peer::Volume { server } => {
                self.detach(Attach { session: number, compartment: server, member: 0 })
            }
            Peer::Client | Peer::Image => Ok(()),
        }
    }
}
