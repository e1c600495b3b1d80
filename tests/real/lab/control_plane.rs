//! What tests do to the servers of a lab.

use std::path::PathBuf;
use std::process::Command;

use upheaval::config::ControlPlaneProcess;
use upheaval::lab::{Request, send_request};

use super::{block_on, until};
use crate::control_plane::{self, bare_servers};
pub use crate::control_plane::{BINARY, ControlPlane};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A folder with kubectl and this program.
pub fn tools_with(name: &str) -> PathBuf {
    control_plane::tools(&[name]).unwrap()
}

impl ControlPlane {
    pub fn bare(with_controller_manager: bool) -> Self {
        block_on(async { Self::start(bare_servers(with_controller_manager).await?, true).await })
            .unwrap()
    }

    pub fn with_openshift_crds(self) -> Self {
        block_on(self.load_openshift_crds()).unwrap();
        self
    }

    pub fn request(&self, request: Request) {
        block_on(send_request(&self.lab.folder, &request, |_| {})).unwrap();
    }

    pub fn disable(&self, node: &str, process: ControlPlaneProcess, is_disabled: bool) {
        self.request(Request::Disable { node: node.to_owned(), process, is_disabled });
    }

    pub fn kill_api_server(&self) {
        self.disable("master-0", ControlPlaneProcess::KubeApiserver, true);
    }

    /// Returns when it is ready.
    pub fn start_api_server(&self) {
        self.disable("master-0", ControlPlaneProcess::KubeApiserver, false);
        let mut kubectl = Command::new(self.dir.join("bin/kubectl"));
        kubectl.env_clear().env("KUBECONFIG", self.dir.join("admin.kubeconfig"));
        kubectl.env("HOME", &self.dir);
        kubectl.args(["get", "--raw", "/readyz"]);
        until("the API server is ready", || kubectl.output().unwrap().status.success());
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.dir.join(name)).unwrap().trim().to_owned()
    }

    /// Such as `etcd.pid` or `kube-apiserver.url`.
    pub fn node_file(&self, node: &str, name: &str) -> String {
        std::fs::read_to_string(self.lab.folder.node(node).join(name)).unwrap().trim().to_owned()
    }

    pub fn log(&self, node: &str, process: &str) -> String {
        std::fs::read_to_string(self.lab.folder.log(&[node, process])).unwrap()
    }
}

/// Returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {out}{err}");
    out.into_owned()
}
