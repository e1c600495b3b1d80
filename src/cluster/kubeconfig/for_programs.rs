//! The kubeconfig that the user's programs get. It has the drill's context and no other.

use serde_json::{Value, json};

use super::{KubeconfigFlags, PROCESS_ENV, files};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Reads the files afresh. Without any, it describes the pod's service account on `server`.
pub fn for_programs(flags: &KubeconfigFlags, server: &str) -> Option<Value> {
    let merged = files::read_and_merge(flags.kubeconfig.as_deref(), PROCESS_ENV).ok()?;
    let Some((file, _)) = merged else {
        let authority = format!("{SERVICE_ACCOUNT}/ca.crt");
        return Some(kubeconfig_json(
            "drill",
            json!([{"name": "drill", "context": {"cluster": "drill", "user": "drill"}}]),
            json!([{"name": "drill", "cluster": {"server": server, "certificate-authority": authority}}]),
            json!([{"name": "drill", "user": {"tokenFile": format!("{SERVICE_ACCOUNT}/token")}}]),
        ));
    };
    let name = flags.context.as_ref().or(file.current_context.as_ref())?;
    let named = file.contexts.iter().find(|entry| entry.name == *name)?;
    let context = named.context.as_ref()?;
    let cluster = file.clusters.iter().find(|entry| entry.name == context.cluster)?;
    let user = file.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    Some(kubeconfig_json(name, json!([named]), json!([cluster]), json!(Vec::from_iter(user))))
}

/// Whether a kubeconfig file is named or found. Without one, the pod's service account is used.
pub fn has_files(flags: &KubeconfigFlags) -> bool {
    !matches!(files::read_and_merge(flags.kubeconfig.as_deref(), PROCESS_ENV), Ok(None))
}

fn kubeconfig_json(current: &str, contexts: Value, clusters: Value, users: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": current,
        "contexts": contexts, "clusters": clusters, "users": users,
    })
}

/// The variables of this process that would take Helm or kubectl to another cluster than the kubeconfig's.
pub fn overriding_variables() -> impl Iterator<Item = std::ffi::OsString> {
    std::env::vars_os().map(|(name, _)| name).filter(|name| {
        let name = name.to_string_lossy();
        name.starts_with("HELM_KUBE") || matches!(&*name, "HELM_NAMESPACE" | "KUBERNETES_MASTER")
    })
}
