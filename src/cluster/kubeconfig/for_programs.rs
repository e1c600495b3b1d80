//! The kubeconfig that the user's programs get. It has the drill's context and no other.

use serde_json::{Value, json};

use super::files;
use super::load::KubeconfigFlags;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Reads the files afresh. Without any, it describes the pod's service account on `server`.
pub fn for_programs(access: &KubeconfigFlags, server: &str) -> Option<Value> {
    let merged =
        files::merged(access.kubeconfig.as_deref(), &|name| std::env::var_os(name)).ok()?;
    let Some((file, _)) = merged else {
        let authority = format!("{SERVICE_ACCOUNT}/ca.crt");
        return Some(document(
            "drill",
            json!([{"name": "drill", "context": {"cluster": "drill", "user": "drill"}}]),
            json!([{"name": "drill", "cluster": {"server": server, "certificate-authority": authority}}]),
            json!([{"name": "drill", "user": {"tokenFile": format!("{SERVICE_ACCOUNT}/token")}}]),
        ));
    };
    let name = access.context.as_ref().or(file.current_context.as_ref())?;
    let named = file.contexts.iter().find(|it| it.name == *name)?;
    let context = named.context.as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?;
    let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());
    Some(document(name, json!([named]), json!([cluster]), json!(Vec::from_iter(user))))
}

/// If not, the pod's service account is used.
pub fn has_files(access: &KubeconfigFlags) -> bool {
    !matches!(files::merged(access.kubeconfig.as_deref(), &|name| std::env::var_os(name)), Ok(None))
}

fn document(current: &str, contexts: Value, clusters: Value, users: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": current,
        "contexts": contexts, "clusters": clusters, "users": users,
    })
}
