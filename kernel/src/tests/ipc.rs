//! Calls through Gates.

use bulkhead_kernel_abi::call::{Handle, Message};

use super::ledger::failing;
use super::prelude::*;

/// The rig's thread serves, and a client in another Domain has a Gate with the badge 42.
struct Service {
    server: Task,
    endpoint: u64,
    gate: u64,
    client: Task,
    client_gate: u64,
    client_budget: u64,
}

fn message(word: u64, handle: u64) -> Message {
    Message { badge: 9, words: [word; 6], handles: [0, handle, 0, 0].map(Handle) }
}

impl Service {
    fn new(&Rig { main: server, budget, .. }: &Rig) -> Service {
        let endpoint = server.must(EndpointCreate, &[budget]);
        let gate = server.must(GateCreate, &[endpoint, budget, 42]);
        let client_budget = server.create_budget(budget, spec(0, 99)).unwrap();
        let (client, domain, _) = server.launch(client_budget).unwrap();
        let client_gate = server.must(DomainGrant, &[domain, gate, bits(Rights::WRITE)]);
        Service { server, endpoint, gate, client, client_gate, client_budget }
    }

    fn send(&self, message: Message) -> Task {
        self.client.begin(GateCall, &[self.client_gate, self.client.put(message).unwrap()])
    }

    fn receive(&self, deadline: u64) -> Result<u64, Error> {
        self.server.call(EndpointReceive, &[self.endpoint, self.server.scratch(), deadline])
    }

    fn reply(&self, reply: u64, message: Message) -> Result<u64, Error> {
        self.server.call(ReplySend, &[reply, self.server.put(message)?])
    }
}

fn delivered(task: Task) -> Message {
    task.load(task.scratch()).unwrap()
}

#[test]
fn a_call_bears_its_gates_badge_and_is_answered_once_without_allocating() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    let client = service.send(message(1, 0));
    let ((), allocated) = failing(0..u64::MAX, || {
        let reply = service.receive(NEVER).unwrap();
        assert_eq!(delivered(service.server), Message { badge: 42, ..message(1, 0) });
        assert!(client.is_waiting());
        assert_eq!(service.server.call(HandleDuplicate, &[reply, 0]), Err(Error::WrongKind));
        assert_eq!(service.reply(reply, message(2, 0)), Ok(0));
        assert_eq!(service.reply(reply, message(3, 0)), Err(Error::BadHandle));
        assert_eq!(client.finish(), Ok(0));
        assert_eq!(delivered(client), Message { badge: 0, ..message(2, 0) });
    });
    assert!(!allocated);
}

#[test]
fn a_delegated_handle_keeps_its_rights_and_works_until_it_is_revoked() {
    let rig @ &Rig { main, budget, .. } = &Rig::new();
    let service = Service::new(rig);
    let port = main.must(PortCreate, &[budget]);
    let signal = main.must(SignalCreate, &[port, budget, 5]);
    let weak = main.must(HandleDuplicate, &[signal, bits(Rights::WRITE | Rights::DELEGATE)]);
    let client = service.send(message(0, 0));
    service.reply(service.receive(NEVER).unwrap(), message(0, weak)).unwrap();
    client.finish().unwrap();

    let Handle(there) = delivered(client).handles[1];
    client.must(SignalRaise, &[there]);
    assert_eq!(main.call(PortWait, &[port, 0]), Ok(5));
    assert_eq!(client.call(HandleRevoke, &[there]), Err(Error::Denied));
    main.must(HandleRevoke, &[signal]);
    assert_eq!(client.call(SignalRaise, &[there]), Err(Error::Dead));
}

#[test]
fn a_handle_without_the_right_to_delegate_cannot_be_sent() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    assert_eq!(service.send(message(0, service.client_gate)).finish(), Err(Error::Denied));
    assert_eq!(service.receive(0), Err(Error::TimedOut));
}

#[test]
fn revoking_a_gate_fails_queued_calls_and_later_ones() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    assert!(service.send(message(0, 0)).is_waiting());
    service.server.must(HandleRevoke, &[service.gate]);
    assert_eq!(service.receive(0), Err(Error::TimedOut));
    assert_eq!(service.client.finish(), Err(Error::Dead));
    assert_eq!(service.send(message(0, 0)).finish(), Err(Error::Dead));
}

#[test]
fn a_call_fails_when_its_reply_or_its_endpoint_is_closed() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    service.send(message(0, 0));
    service.server.must(HandleClose, &[service.receive(NEVER).unwrap()]);
    assert_eq!(service.client.finish(), Err(Error::Dead));
    assert!(service.send(message(0, 0)).is_waiting());
    service.server.must(HandleClose, &[service.endpoint]);
    assert_eq!(service.client.finish(), Err(Error::Dead));
}

#[test]
fn a_server_can_answer_in_any_order() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    let other = Service { client: service.client.spawn(0, 0).unwrap().0, ..service };
    let [first, second] = [&service, &other]
        .map(|service| (service.send(message(0, 0)), service.receive(NEVER).unwrap()));
    for (client, reply) in [second, first] {
        assert!(client.is_waiting());
        service.reply(reply, message(reply, 0)).unwrap();
        assert_eq!((client.finish(), delivered(client).words[0]), (Ok(0), reply));
    }
}

#[test]
fn a_reply_to_a_killed_caller_goes_nowhere() {
    let rig = Rig::new();
    let service = Service::new(&rig);
    service.send(message(0, 0));
    let reply = service.receive(NEVER).unwrap();
    service.server.must(BudgetKill, &[service.client_budget]);
    settle();
    assert_eq!(service.reply(reply, message(0, rig.budget)), Ok(0));
    assert!(service.client.is_waiting());
}
