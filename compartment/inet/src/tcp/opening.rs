//! Binding and connecting.

use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, clock, random};
use bulkhead_packet::Endpoint;
use bulkhead_socket::INTERFACE;
use bulkhead_tcp::{Connection, End, Phase, Route, Settings};

use super::Streams;
use super::buffers::{self, Buffers};
use super::stream::{Call, Stage, Stream};
use crate::ports::{Binding, Role};
use crate::wires::{Way, Wires};

const SMALLEST_WINDOW: usize = 4096;
/// Under a rate, a window holds about this part of a second. More would only queue up at the switch,
/// until the peer took the delay for a loss.
const WINDOWS_PER_SECOND: u64 = 50;
/// The most that IP and TCP put before a payload.
const HEADERS_SIZE: u32 = 60;

impl Stream {
    /// What a connection of this socket's starts with.
    pub(super) fn provisions(&self, way: Way) -> Result<(Settings, Buffers)> {
        let interface =
            INTERFACE.get().filter(|_| way == Way::Ethernet).copied().unwrap_or_default();
        let window = match interface.rate {
            0 => buffers::SIZE,
            rate => (rate / WINDOWS_PER_SECOND).min(buffers::SIZE as u64) as usize,
        };
        let fit = |size: usize| {
            size.clamp(SMALLEST_WINDOW, window.max(SMALLEST_WINDOW)).next_power_of_two()
        };
        let wanted = self.socket.common.receive_buffer.load(Relaxed) as usize;
        let is_congestible = interface.is_bridged != 0;
        let mtu = way
            .mtu()
            .min(self.options.largest_segment.map_or(u32::MAX, |size| size + HEADERS_SIZE));
        let settings = Settings {
            mtu,
            offloads: is_congestible && interface.rate == 0,
            is_congestible,
            seed: random::number(),
        };
        Ok((settings, Buffers::new(fit(wanted), fit(window))?))
    }
}

impl Streams {
    pub(super) fn bind(&mut self, number: usize, local: Endpoint, user: u32) -> Result<()> {
        let stream = &self.all[number];
        stream.ip_options.check_local(stream.socket.family(), local.ip)?;
        if stream.local().port != 0 {
            return Err(Errno::EINVAL);
        }
        if local.port == 0 && stream.ip_options.defers_port {
            self.all[number].bound = local;
            return Ok(());
        }
        self.place(number, local, Role::Reserving, user)
    }

    pub(super) fn place(
        &mut self,
        number: usize,
        Endpoint { ip, port }: Endpoint,
        role: Role,
        user: u32,
    ) -> Result<()> {
        let stream = &mut self.all[number];
        let binding = Binding::new(
            number,
            ip,
            role,
            &stream.socket.common,
            stream.ip_options.is_v6_only,
            user,
        );
        stream.bound = Endpoint { ip, port: self.ports.bind(port, binding)? };
        Ok(())
    }

    /// Starts an attempt, or else says how the last one has fared.
    pub(super) fn connect(
        &mut self,
        number: usize,
        remote: Result<Endpoint>,
        wires: &mut Wires,
    ) -> Result<()> {
        let Stream { stage, socket, .. } = &mut *self.all[number];
        let call = match stage {
            Stage::Idle => return self.dial(number, remote?, wires).and(Err(Errno::EINPROGRESS)),
            Stage::Connected(call) if !call.is_announced => call,
            _ => return Err(Errno::EISCONN),
        };
        match call.connection.phase() {
            Phase::Opening => Err(Errno::EALREADY),
            Phase::Over(End::Refused | End::TimedOut | End::Aborted) => {
                let result = socket.common.check().and(Err(Errno::ECONNABORTED));
                self.disconnect(number, wires);
                result
            }
            _ => {
                call.is_announced = true;
                Ok(())
            }
        }
    }

    fn dial(&mut self, number: usize, remote: Endpoint, wires: &mut Wires) -> Result<()> {
        let stream = &self.all[number];
        stream.ip_options.check_remote(remote.ip)?;
        let path = wires.path(stream.bound.ip, remote.ip)?;
        wires.open(path.way)?;
        let route = |port| Route {
            local: Endpoint { ip: path.from, port },
            remote: Endpoint { ip: path.to, ..remote },
        };
        let is_free = |port| self.routes.find(&route(port)).is_none();
        let port = match stream.bound.port {
            // A socket can meet itself, but should not by chance.
            0 => self.ports.pick(|port| port != remote.port && is_free(port)),
            port => is_free(port).then_some(port),
        };
        let route = route(port.ok_or(Errno::EADDRNOTAVAIL)?);
        let (settings, buffers) = stream.provisions(path.way)?;
        let connection =
            Connection::connect(route, &settings, buffers).ok_or(Errno::ECONNREFUSED)?;
        self.routes.insert(route, number)?;
        let stream = self.unsettle(number);
        let _ = stream.socket.common.check();
        stream.stage = Stage::Connected(Call::new(connection, path.way));
        stream.apply_options();
        // Even if it is over before the lock is let go, that must be seen as a change.
        stream.publish_events();
        Ok(())
    }

    /// Leaves the socket free to connect or listen again.
    pub(super) fn disconnect(&mut self, number: usize, wires: &mut Wires) {
        self.stop_listening(number);
        if let Some(call) = self.unsettle(number).call()
            && let Some(wire) = wires.get(call.way)
        {
            call.connection.abort();
            call.connection.transmit(clock::monotonic(), wire);
        }
        self.hang_up(number);
    }
}
