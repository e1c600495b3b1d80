//! Which kubeconfig files count, and how they merge.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use kube::config::{AuthInfo, Cluster, Kubeconfig};
use secrecy::ExposeSecret;

use super::{Environment, Error, errors::refuse};
use crate::input;

/// A pipe can be read only once, and the kubeconfig is loaded again after a 401.
static PIPED: Mutex<BTreeMap<PathBuf, Vec<Kubeconfig>>> = Mutex::new(BTreeMap::new());

/// The merged files and their names, or `None` if no file is named or found.
pub(super) fn merged(
    named: Option<&Path>,
    env: Environment,
) -> Result<Option<(Kubeconfig, String)>, Error> {
    let paths = paths(named, env)?;
    let mut all = Kubeconfig::default();
    for path in &paths {
        for document in read(path)? {
            let file = tidy(document, path)
                .map_err(|error| Error(format!("kubeconfig {}: {error}", input::name_of(path))))?;
            // The first of two entries with one name is the one that is found.
            all.clusters.extend(file.clusters);
            all.auth_infos.extend(file.auth_infos);
            all.contexts.extend(file.contexts);
            all.current_context = all.current_context.or(file.current_context);
        }
    }
    let names: Vec<_> = paths.iter().map(|path| input::name_of(path)).collect();
    Ok((!paths.is_empty()).then(|| (all, names.join(", "))))
}

fn paths(named: Option<&Path>, env: Environment) -> Result<Vec<PathBuf>, Error> {
    // A file that cannot be looked at is not a missing one.
    let is_there = |path: &PathBuf| path.try_exists().unwrap_or(true);
    if let Some(path) = named {
        return Ok(vec![path.into()]);
    }
    let Some(list) = env("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let usual = env("HOME").map(|home| Path::new(&home).join(".kube/config"));
        return Ok(usual.into_iter().filter(is_there).collect());
    };
    let found: Vec<_> = std::env::split_paths(&list).filter(is_there).collect();
    if found.is_empty() {
        let cause = format!("no file in KUBECONFIG ({}) exists", list.display());
        return Err(refuse(cause, "correct the variable, or give --kubeconfig"));
    }
    Ok(found)
}

fn read(path: &Path) -> Result<Vec<Kubeconfig>, Error> {
    let mut piped = PIPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(documents) = piped.get(path) {
        return Ok(documents.clone());
    }
    let documents = input::read_documents(path, input::Kind::Kubeconfig)
        .map_err(|error| Error(format!("kubeconfig: {error}")))?;
    if !path.is_file() {
        piped.insert(path.into(), documents.clone());
    }
    Ok(documents)
}

/// Go takes an empty text for an unset one, and paths as relative to the file that gives them.
fn tidy(mut file: Kubeconfig, path: &Path) -> Result<Kubeconfig, Error> {
    if file.kind.as_ref().is_some_and(|kind| !kind.is_empty() && kind != "Config") {
        return Err(refuse("its kind is not Config", "check that it is the right file"));
    }
    distinct("clusters", file.clusters.iter().map(|named| &named.name))?;
    distinct("users", file.auth_infos.iter().map(|named| &named.name))?;
    distinct("contexts", file.contexts.iter().map(|named| &named.name))?;

    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(&path);
    unset_if_empty(&mut file.current_context);
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        tidy_cluster(cluster, folder);
    }
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        tidy_user(user, folder);
    }
    Ok(file)
}

fn distinct<'a>(list: &str, mut names: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(refuse(format!("two {list} are named `{name}`"), "rename or remove one")),
        None => Ok(()),
    }
}

fn tidy_cluster(cluster: &mut Cluster, folder: &Path) {
    unset_if_empty(&mut cluster.proxy_url);
    unset_if_empty(&mut cluster.tls_server_name);
    resolve(&mut cluster.certificate_authority, folder);
    cluster.certificate_authority_data =
        cluster.certificate_authority_data.as_deref().and_then(unfold);
}

fn tidy_user(user: &mut AuthInfo, folder: &Path) {
    for text in [&mut user.username, &mut user.impersonate, &mut user.impersonate_uid] {
        unset_if_empty(text);
    }
    for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
        resolve(path, folder);
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    user.client_certificate_data = user.client_certificate_data.as_deref().and_then(unfold);
    let key = user.client_key_data.as_ref().and_then(|key| unfold(key.expose_secret()));
    user.client_key_data = key.map(Into::into);
    // A bare name is looked up on PATH.
    if let Some(exec) = &mut user.exec
        && exec.command.as_ref().is_some_and(|command| command.contains('/'))
    {
        resolve(&mut exec.command, folder);
    }
}

fn unset_if_empty(text: &mut Option<String>) {
    text.take_if(|text| text.is_empty());
}

fn resolve(path: &mut Option<String>, folder: &Path) {
    unset_if_empty(path);
    if let Some(path) = path {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
}

/// Base64 as `base64` prints it, in lines.
fn unfold(data: &str) -> Option<String> {
    Some(data.split_whitespace().collect::<String>()).filter(|data| !data.is_empty())
}
