//! Asks the API server which permissions we have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::api::Api;
use super::discovery;
use super::error::{ApiResult, retry_for};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::{Collection, Permission};
use crate::cluster::snapshot::Source;

/// What is missing of this permission, such as `list, watch pods in namespace shop`.
async fn missing(api: &Api, wanted: &Permission, limit: Duration) -> ApiResult<Option<String>> {
    let Permission { verbs, collection, subresource, .. } = wanted;
    let Collection { group, resource, namespace, name, .. } = collection;
    let [namespace, name] = [namespace, name].map(|it| it.as_deref().unwrap_or_default());
    let mut refused = Vec::new();
    for verb in verbs {
        let attributes = json!({
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "namespace": namespace, "name": name,
        });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        });
        let ask = || api.call(Collection::ACCESS_REVIEWS.create(&review));
        let answer: Value = retry_for(limit, ask).await?;
        refused.extend((answer["status"]["allowed"] != true).then_some(*verb));
    }
    let part = |joint, it: &str| if it.is_empty() { String::new() } else { format!("{joint}{it}") };
    let resource = format!("{resource}{}{}", part(".", group), part("/", subresource));
    let scope = part(" named ", name) + &part(" in namespace ", namespace);
    Ok((!refused.is_empty()).then(|| format!("{} {resource}{scope}", refused.join(", "))))
}

/// The scope of each of these permissions that we lack.
pub async fn denied_scopes(
    api: &Api,
    permissions: &[Permission],
    retry_limit: Duration,
) -> ApiResult<BTreeSet<String>> {
    let answers = try_join_all(permissions.iter().map(|it| missing(api, it, retry_limit))).await?;
    let denied = permissions.iter().zip(answers).filter(|(_, missing)| missing.is_some());
    Ok(denied.map(|(it, _)| it.collection.scope()).collect())
}

/// Finds the workloads that a role lets us read by name, but not together with the rest of their namespace.
pub async fn note_narrow_roles(
    api: &Api,
    sources: Vec<Source>,
    retry_limit: Duration,
) -> ApiResult<()> {
    let lacks = async |source: &Source| {
        let permission = Permission::to(&["list", "watch"], source.collection.clone());
        missing(api, &permission, retry_limit).await.map(|it| it.is_some())
    };
    for shared in api.share(sources) {
        if let [first, _, ..] = &shared.members[..]
            && lacks(&shared.request).await?
            && !lacks(first).await?
        {
            api.read_by_name_only(&shared.request.collection);
        }
    }
    Ok(())
}

/// Drops each permission on one of several named objects, if we have it on all of their kind.
async fn without_covered(
    api: &Api,
    permissions: Vec<Permission>,
    retry_limit: Duration,
) -> ApiResult<Vec<Permission>> {
    let key = |it: &Permission| (it.collection.unfiltered(), it.subresource, it.verbs.clone());
    let mut counts = BTreeMap::<_, usize>::new();
    permissions.iter().for_each(|it| *counts.entry(key(it)).or_default() += 1);
    let mut covered = BTreeSet::new();
    for (key, _) in counts.into_iter().filter(|(_, count)| *count > 4) {
        let whole = Permission { subresource: key.1, ..Permission::to(&key.2, key.0.clone()) };
        covered.extend(missing(api, &whole, retry_limit).await?.is_none().then_some(key));
    }
    Ok(permissions.into_iter().filter(|it| !covered.contains(&key(it))).collect())
}

/// A missing permission is a problem, or a note if a drill can do without it.
pub async fn check(
    api: &Api,
    permissions: Vec<Permission>,
    retry_limit: Duration,
) -> ApiResult<PreflightFindings> {
    let mut merged = BTreeMap::<_, Permission>::new();
    for mut it in permissions {
        it.collection = retry_for(retry_limit, || discovery::resolve(api, &it.collection)).await?;
        // RBAC does not tell selectors apart.
        let collection = Collection { labels: None, fields: None, ..it.collection.clone() };
        let key = (it.if_missing, collection, it.subresource);
        let verbs = &mut merged.entry(key).or_insert_with(|| it.clone()).verbs;
        verbs.extend(Vec::from_iter(it.verbs.into_iter().filter(|verb| !verbs.contains(verb))));
    }
    let uncovered = without_covered(api, merged.into_values().collect(), retry_limit).await?;
    let (required, optional): (Vec<_>, Vec<_>) =
        uncovered.iter().partition(|it| it.if_missing.is_none());
    let asked = Vec::from_iter(required.into_iter().map(|it| missing(api, it, retry_limit)));
    let lacking: Vec<_> = stream::iter(asked).buffered(8).try_collect().await?;
    let fix = "grant that (the roles in deploy/ have all that is needed)";
    let problem = |what| format!("RBAC does not let us {what}: {fix}");
    let mut notes = Vec::new();
    for it in optional {
        let lacking = missing(api, it, retry_limit).await?.zip(it.if_missing);
        notes.extend(lacking.map(|(what, loss)| format!("{loss}, as we may not {what}")));
    }
    Ok(PreflightFindings { problems: lacking.into_iter().flatten().map(problem).collect(), notes })
}
