//! Where Bulkhead keeps its state.

use std::env;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};

const SOCKET: &str = "daemon.sock";
pub(crate) const QMP_SOCKET: &str = "qmp.sock";

/// The folder that `$BULKHEAD_HOME` names. Its path is absolute.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn from_environment() -> io::Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let data_folder = || {
            let named = variable("XDG_DATA_HOME").map(PathBuf::from);
            let usual = || Some(env::home_dir()?.join(".local/share"));
            named.filter(|path| path.is_absolute()).or_else(usual)
        };
        let path = (variable("BULKHEAD_HOME").map(PathBuf::from))
            .or_else(|| Some(data_folder()?.join("bulkhead")))
            .ok_or_else(|| io::Error::other("this user has no home folder; set BULKHEAD_HOME"))?;
        Self::at(&path)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        path::absolute(path).map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn node_folder(&self) -> PathBuf {
        self.0.join("node")
    }

    /// Kept compartments and budgets.
    pub fn state_folder(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn log(&self) -> PathBuf {
        self.node_folder().join("log")
    }

    /// What the log held when it last reached its size limit.
    pub fn older_log(&self) -> PathBuf {
        self.node_folder().join("log.1")
    }

    /// Whoever can enter this folder controls the node.
    pub fn create_node_folder(&self) -> io::Result<()> {
        let folder = self.node_folder();
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        std::fs::set_permissions(folder, Permissions::from_mode(0o700))
    }

    /// Returns `None` if no daemon is listening.
    pub(crate) fn connect(&self) -> io::Result<Option<UnixStream>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match self.with_socket_address(|address| UnixStream::connect(address)) {
            Err(error) if matches!(error.kind(), ConnectionRefused | NotFound) => Ok(None),
            result => result.map(Some),
        }
    }

    /// The caller must know that no daemon is listening.
    pub(crate) fn listen(&self) -> io::Result<UnixListener> {
        self.remove_sockets();
        self.with_socket_address(|address| {
            let listener = UnixListener::bind(address)?;
            std::fs::set_permissions(address, Permissions::from_mode(0o600))?;
            Ok(listener)
        })
    }

    /// The daemon's socket goes last: from then on the folder belongs to the next daemon.
    pub(crate) fn remove_sockets(&self) {
        for name in [QMP_SOCKET, SOCKET] {
            let _ = std::fs::remove_file(self.node_folder().join(name));
        }
    }

    /// A socket's address holds 107 bytes, so a longer path goes through an open folder.
    fn with_socket_address<T>(&self, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.node_folder().join(SOCKET);
        if path.as_os_str().len() <= 107 {
            return act(&path);
        }
        let folder = File::open(self.node_folder())?;
        act(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_is_private_and_works_under_a_very_long_path() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(&folder.path().join("long".repeat(50))).unwrap();
        assert!(home.connect().unwrap().is_none());

        home.create_node_folder().unwrap();
        let _listener = home.listen().unwrap();
        assert!(home.connect().unwrap().is_some());
        let socket = home.node_folder().join(SOCKET).metadata().unwrap();
        assert_eq!(socket.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_dead_daemons_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        home.create_node_folder().unwrap();
        drop(home.listen().unwrap());
        assert!(home.connect().unwrap().is_none());

        let _listener = home.listen().unwrap();
        assert!(home.connect().unwrap().is_some());
    }
}
