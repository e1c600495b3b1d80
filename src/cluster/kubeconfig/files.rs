//! Finds the kubeconfig files and merges them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Kubeconfig};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::LoadError;
use super::errors::refusal;
use super::proxy::EnvLookup;
use crate::common::input::{FileKind, InputError, display_name, parse_docs, read_text};

/// A pipe can be read only once, and the kubeconfig is loaded again after a 401.
static READ_FROM_PIPES: Mutex<BTreeMap<PathBuf, Vec<Kubeconfig>>> = Mutex::new(BTreeMap::new());

/// The merged files and their names, or `None` if no file is named or found.
pub(super) fn read_and_merge(
    named: Option<&Path>,
    env: EnvLookup,
) -> Result<Option<(Kubeconfig, String)>, LoadError> {
    let paths = find_files(named, env)?;
    let mut all = Kubeconfig::default();
    for path in &paths {
        for document in read_file(path)? {
            let in_file = |error| LoadError(format!("kubeconfig {}: {error}", display_name(path)));
            let file = normalize(document, path).map_err(in_file)?;
            // The first of two entries with one name is the one that is found.
            all.clusters.extend(file.clusters);
            all.auth_infos.extend(file.auth_infos);
            all.contexts.extend(file.contexts);
            all.current_context = all.current_context.or(file.current_context);
        }
    }
    let names: Vec<_> = paths.iter().map(|path| display_name(path)).collect();
    Ok((!paths.is_empty()).then(|| (all, names.join(", "))))
}

fn find_files(named: Option<&Path>, env: EnvLookup) -> Result<Vec<PathBuf>, LoadError> {
    // A file that we may not stat counts as present, so that reading it reports the error.
    let exists = |path: &PathBuf| path.try_exists().unwrap_or(true);
    if let Some(path) = named {
        return Ok(vec![path.into()]);
    }
    let Some(list) = env("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let default = env("HOME").map(|home| Path::new(&home).join(".kube/config"));
        return Ok(default.into_iter().filter(exists).collect());
    };
    let found: Vec<_> = std::env::split_paths(&list).filter(exists).collect();
    if found.is_empty() {
        let cause = format!("no file in KUBECONFIG ({}) exists", list.display());
        return Err(refusal(cause, "correct the variable, or give --kubeconfig"));
    }
    Ok(found)
}

fn read_file(path: &Path) -> Result<Vec<Kubeconfig>, LoadError> {
    let mut piped = READ_FROM_PIPES.lock();
    if let Some(documents) = piped.get(path) {
        return Ok(documents.clone());
    }
    let in_file = |error| LoadError(format!("kubeconfig: {error}"));
    let text = read_text(path, FileKind::Kubeconfig).map_err(in_file)?;
    // The first error is the one to show, since it has its line.
    let documents = parse_docs(&text, FileKind::Kubeconfig).or_else(|cause| {
        parse_with_missing_fields(&text)
            .ok_or_else(|| in_file(InputError::Syntax { name: display_name(path), cause }))
    })?;
    if !path.is_file() {
        piped.insert(path.into(), documents.clone());
    }
    Ok(documents)
}

/// kubectl reads a missing field as empty, and complains only if that entry is used.
fn parse_with_missing_fields(text: &str) -> Option<Vec<Kubeconfig>> {
    fn fill_missing_fields(value: &mut Value, key: &str) {
        let required: &[&str] = match key {
            "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
            "extensions" => &["name", "extension"],
            "context" => &["cluster"],
            _ => &[],
        };
        match value {
            Value::Array(items) => {
                items.retain(|item| !item.is_null());
                items.iter_mut().for_each(|item| fill_missing_fields(item, key));
            }
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.iter_mut().for_each(|(key, field)| fill_missing_fields(field, key));
                required.iter().for_each(|key| _ = fields.entry(*key).or_insert("".into()));
            }
            _ => {}
        }
    }
    let files = parse_docs::<Value>(text, FileKind::Kubeconfig).ok()?.into_iter();
    let filled = files.map(|mut file| {
        fill_missing_fields(&mut file, "");
        serde_json::from_value(file).ok()
    });
    filled.collect()
}

/// Like kubectl, treats empty strings as unset, and paths as relative to the kubeconfig file.
fn normalize(mut file: Kubeconfig, path: &Path) -> Result<Kubeconfig, LoadError> {
    if file.kind.as_ref().is_some_and(|kind| !kind.is_empty() && kind != "Config") {
        return Err(refusal("its kind is not Config", "check that it is the right file"));
    }
    refuse_duplicate_names("clusters", file.clusters.iter().map(|named| &named.name))?;
    refuse_duplicate_names("users", file.auth_infos.iter().map(|named| &named.name))?;
    refuse_duplicate_names("contexts", file.contexts.iter().map(|named| &named.name))?;

    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(&path);
    unset_if_empty(&mut file.current_context);
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        unset_if_empty(&mut cluster.proxy_url);
        unset_if_empty(&mut cluster.tls_server_name);
        make_absolute(&mut cluster.certificate_authority, folder);
        let authority = &mut cluster.certificate_authority_data;
        *authority = authority.as_deref().and_then(unwrap_base64);
    }
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        normalize_user(user, folder);
    }
    Ok(file)
}

/// kube would take the first of two entries with one name, which may be the wrong cluster.
fn refuse_duplicate_names<'a>(
    list: &str,
    mut names: impl Iterator<Item = &'a String>,
) -> Result<(), LoadError> {
    let mut seen = BTreeSet::new();
    let Some(name) = names.find(|name| !seen.insert(*name)) else { return Ok(()) };
    Err(refusal(format!("two {list} are named `{name}`"), "rename or remove one"))
}

fn normalize_user(user: &mut AuthInfo, folder: &Path) {
    for text in [&mut user.username, &mut user.impersonate, &mut user.impersonate_uid] {
        unset_if_empty(text);
    }
    for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
        make_absolute(path, folder);
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    user.client_certificate_data = user.client_certificate_data.as_deref().and_then(unwrap_base64);
    let key = user.client_key_data.as_ref().and_then(|key| unwrap_base64(key.expose_secret()));
    user.client_key_data = key.map(Into::into);
    // A bare name is looked up on PATH.
    if let Some(exec) = &mut user.exec
        && exec.command.as_ref().is_some_and(|command| command.contains('/'))
    {
        make_absolute(&mut exec.command, folder);
    }
}

fn unset_if_empty(text: &mut Option<String>) {
    text.take_if(|text| text.is_empty());
}

fn make_absolute(path: &mut Option<String>, folder: &Path) {
    unset_if_empty(path);
    if let Some(path) = path {
        *path = folder.join(&path).to_string_lossy().into_owned();
    }
}

/// Joins base64 that is wrapped over several lines, as the `base64` command prints it.
fn unwrap_base64(data: &str) -> Option<String> {
    Some(data.split_whitespace().collect::<String>()).filter(|data| !data.is_empty())
}
