//! Service accounts, and the one in deploy/.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Cluster, ROOT, succeed, until};

/// For a process that is to use the account of the last `log_in`.
pub const AS_ACCOUNT: &str = "--kubeconfig account";

impl Cluster {
    pub fn log_in(&self, namespace: &str, account: &str) {
        let token = self.kubectl(&format!("-n {namespace} create token {account}"));
        self.write("account", self.server.read("kubeconfig"));
        self.kubectl(&format!(
            "{AS_ACCOUNT} config set-credentials drill --token={}",
            token.trim()
        ));
    }

    /// Applies the base of deploy/ with these components, logs in, and returns the objects.
    pub fn deploy(&self, components: &[&str]) -> Vec<Value> {
        succeed(
            Command::new("cp")
                .arg("-r")
                .arg(Path::new(ROOT).join("deploy"))
                .arg(self.folder.path()),
        );
        let components: Vec<_> =
            components.iter().map(|it| format!("deploy/components/{it}")).collect();
        let overlay = json!({"resources": ["deploy/base"], "components": components});
        fs::write(self.folder.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
        let mut applied: Value = serde_json::from_str(&self.kubectl("apply -k . -o json")).unwrap();
        self.log_in("upheaval", "upheaval");
        let may_look = format!("{AS_ACCOUNT} auth can-i --list");
        until("the roles are in force", || self.kubectl(&may_look).contains("nodes"));
        serde_json::from_value(applied["items"].take()).unwrap()
    }
}
