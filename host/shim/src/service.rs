//! containerd's task API. Each call has a thread of its own.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use containerd_shim::protos::api::*;
use containerd_shim::protos::events::task::{
    TaskCreate, TaskDelete, TaskExecAdded, TaskIO, TaskPaused, TaskResumed,
};
use containerd_shim::protos::ttrpc::{self, Code};
use containerd_shim::util::convert_to_any;
use containerd_shim::{Error, Task, TtrpcContext, TtrpcResult};

use crate::container::{self, Container};
use crate::events::Events;
use crate::metrics;
use crate::process::{self, Ending, Process};
use crate::streams::Names;

const SIGKILL: u32 = 9;
const LAST_SIGNAL: u32 = 64;

pub struct Service {
    /// `None` while it is being created.
    containers: Mutex<HashMap<String, Option<Arc<Container>>>>,
    events: Events,
    end: Box<dyn Fn() + Send + Sync>,
}

/// containerd acts on the codes of an [`Error`], and shows the user any other error's words.
fn answer<T>(act: impl FnOnce() -> Result<T>) -> TtrpcResult<T> {
    act().map_err(|error| match error.downcast::<Error>() {
        Ok(coded) => coded.into(),
        Err(error) => {
            ttrpc::Error::RpcStatus(ttrpc::get_status(Code::UNKNOWN, format!("{error:#}")))
        }
    })
}

fn done(act: impl FnOnce() -> Result<()>) -> TtrpcResult<Empty> {
    answer(|| act().map(|()| Empty::new()))
}

impl Service {
    /// `end` makes the shim exit.
    pub fn new(events: Events, end: impl Fn() + Send + Sync + 'static) -> Self {
        Self { containers: Mutex::default(), events, end: Box::new(end) }
    }

    fn containers(&self) -> MutexGuard<'_, HashMap<String, Option<Arc<Container>>>> {
        self.containers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, id: &str) -> Result<Arc<Container>> {
        let found = self.containers().get(id).cloned().flatten();
        found
            .ok_or_else(|| anyhow!(Error::NotFoundError(format!("container does not exist: {id}"))))
    }

    fn process(&self, id: &str, exec: &str) -> Result<Arc<Process>> {
        self.find(id)?.process(exec)
    }

    fn add(&self, request: &CreateTaskRequest) -> Result<Arc<Container>> {
        let (id, mut containers) = (&request.id, self.containers());
        ensure!(!containers.contains_key(id), "container {id} already exists");
        containers.insert(id.clone(), None);
        drop(containers);
        let made = Container::create(request, &self.events, |head| self.find(head)).map(Arc::new);
        match &made {
            Ok(container) => _ = self.containers().insert(id.clone(), Some(container.clone())),
            Err(_) => {
                let cleared = container::clear_up(request.bundle.as_ref());
                cleared.unwrap_or_else(|error| log::warn!("{error:#}"));
                self.containers().remove(id);
            }
        }
        made
    }
}

impl Task for Service {
    fn create(
        &self,
        _: &TtrpcContext,
        request: CreateTaskRequest,
    ) -> TtrpcResult<CreateTaskResponse> {
        let pid = answer(|| self.add(&request))?.pid();
        let CreateTaskRequest {
            id: container_id,
            bundle,
            rootfs,
            terminal,
            stdin,
            stdout,
            stderr,
            ..
        } = request;
        let io = Some(TaskIO { stdin, stdout, stderr, terminal, ..Default::default() }).into();
        self.events.publish(TaskCreate {
            container_id,
            bundle,
            rootfs,
            io,
            pid,
            ..Default::default()
        });
        Ok(CreateTaskResponse { pid, ..Default::default() })
    }

    fn exec(&self, _: &TtrpcContext, request: ExecProcessRequest) -> TtrpcResult<Empty> {
        let ExecProcessRequest { id, exec_id, terminal, stdin, stdout, stderr, spec, .. } = request;
        done(|| {
            let names = Names { stdin, stdout, stderr, terminal };
            self.find(&id)?.add_process(&exec_id, &spec.value, names)?;
            self.events.publish(TaskExecAdded { container_id: id, exec_id, ..Default::default() });
            Ok(())
        })
    }

    fn start(&self, _: &TtrpcContext, request: StartRequest) -> TtrpcResult<StartResponse> {
        answer(|| {
            let container = self.find(&request.id)?;
            container.start(&request.exec_id)?;
            Ok(StartResponse { pid: container.pid(), ..Default::default() })
        })
    }

    fn state(&self, _: &TtrpcContext, request: StateRequest) -> TtrpcResult<StateResponse> {
        let StateRequest { id, exec_id, .. } = request;
        let container = answer(|| self.find(&id))?;
        let process = answer(|| container.process(&exec_id))?;
        let (status, ending) = match process.status() {
            process::Status::Created => (Status::CREATED, Ending::default()),
            process::Status::Stopped(ending) => (Status::STOPPED, ending),
            _ if container.is_paused.load(Relaxed) => (Status::PAUSED, Ending::default()),
            process::Status::Running => (Status::RUNNING, Ending::default()),
        };
        let Names { stdin, stdout, stderr, terminal } = process.names.clone();
        Ok(StateResponse {
            id: if exec_id.is_empty() { id } else { exec_id.clone() },
            exec_id,
            bundle: container.bundle.to_string_lossy().into_owned(),
            pid: container.pid(),
            status: status.into(),
            stdin,
            stdout,
            stderr,
            terminal,
            exit_status: ending.code,
            exited_at: ending.time,
            ..Default::default()
        })
    }

    fn wait(&self, _: &TtrpcContext, request: WaitRequest) -> TtrpcResult<WaitResponse> {
        let Ending { code, time } = answer(|| self.process(&request.id, &request.exec_id))?.wait();
        Ok(WaitResponse { exit_status: code, exited_at: time, ..Default::default() })
    }

    fn kill(&self, _: &TtrpcContext, request: KillRequest) -> TtrpcResult<Empty> {
        let KillRequest { id, exec_id, signal, all, .. } = request;
        done(|| {
            ensure!(signal <= LAST_SIGNAL, "there is no signal {signal}");
            ensure!(
                !all || [0, SIGKILL].contains(&signal),
                "a signal to all processes is not supported, but for SIGKILL"
            );
            self.process(&id, &exec_id)?.signal(signal as u8)
        })
    }

    fn delete(&self, _: &TtrpcContext, request: DeleteRequest) -> TtrpcResult<DeleteResponse> {
        let DeleteRequest { id, exec_id, .. } = request;
        let container = answer(|| self.find(&id))?;
        let Ending { code: exit_status, time: exited_at } = answer(|| container.delete(&exec_id))?;
        let pid = container.pid();
        if exec_id.is_empty() {
            let (container_id, exited_at) = (id.clone(), exited_at.clone());
            self.events.publish(TaskDelete {
                container_id,
                pid,
                exit_status,
                exited_at,
                ..Default::default()
            });
            self.containers().remove(&id);
        }
        Ok(DeleteResponse { pid, exit_status, exited_at, ..Default::default() })
    }

    fn resize_pty(&self, _: &TtrpcContext, request: ResizePtyRequest) -> TtrpcResult<Empty> {
        let ResizePtyRequest { id, exec_id, width, height, .. } = request;
        done(|| self.process(&id, &exec_id).map(|it| it.resize(height as u16, width as u16)))
    }

    fn close_io(&self, _: &TtrpcContext, request: CloseIORequest) -> TtrpcResult<Empty> {
        let process = answer(|| self.process(&request.id, &request.exec_id))?;
        if request.stdin {
            process.close_input();
        }
        Ok(Empty::new())
    }

    fn pause(&self, _: &TtrpcContext, request: PauseRequest) -> TtrpcResult<Empty> {
        answer(|| self.find(&request.id)?.set_paused(true))?;
        self.events.publish(TaskPaused { container_id: request.id, ..Default::default() });
        Ok(Empty::new())
    }

    fn resume(&self, _: &TtrpcContext, request: ResumeRequest) -> TtrpcResult<Empty> {
        answer(|| self.find(&request.id)?.set_paused(false))?;
        self.events.publish(TaskResumed { container_id: request.id, ..Default::default() });
        Ok(Empty::new())
    }

    fn stats(&self, _: &TtrpcContext, request: StatsRequest) -> TtrpcResult<StatsResponse> {
        answer(|| {
            let container = self.find(&request.id)?;
            let metrics = metrics::of(&container.measure()?, container.first.spec.limits.threads);
            let stats =
                convert_to_any(Box::new(metrics)).context("cannot encode the statistics")?;
            Ok(StatsResponse { stats: Some(stats).into(), ..Default::default() })
        })
    }

    /// A compartment's processes have no pids on the host.
    fn pids(&self, _: &TtrpcContext, request: PidsRequest) -> TtrpcResult<PidsResponse> {
        let pid = answer(|| self.find(&request.id))?.pid();
        let processes = vec![ProcessInfo { pid, ..Default::default() }];
        Ok(PidsResponse { processes, ..Default::default() })
    }

    fn update(&self, _: &TtrpcContext, _: UpdateTaskRequest) -> TtrpcResult<Empty> {
        done(|| bail!("changing a running container's limits is not supported"))
    }

    fn checkpoint(&self, _: &TtrpcContext, _: CheckpointTaskRequest) -> TtrpcResult<Empty> {
        done(|| bail!("a checkpoint is not supported"))
    }

    fn connect(&self, _: &TtrpcContext, request: ConnectRequest) -> TtrpcResult<ConnectResponse> {
        let task_pid = self.find(&request.id).map_or(0, |container| container.pid());
        Ok(ConnectResponse { shim_pid: std::process::id(), task_pid, ..Default::default() })
    }

    /// containerd asks after each deletion.
    fn shutdown(&self, _: &TtrpcContext, _: ShutdownRequest) -> TtrpcResult<Empty> {
        let containers = self.containers();
        if containers.is_empty() {
            self.events.flush();
            (self.end)();
        }
        Ok(Empty::new())
    }
}
