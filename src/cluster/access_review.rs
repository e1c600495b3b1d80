//! Asks the API server which permissions we have.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::objects::{Collection, Permission};
use super::snapshot::Source;
use super::{Api, ApiResult, PreflightFindings, discovery, retry_for};

#[derive(Clone, Copy)]
pub struct AccessReview<'a> {
    pub api: &'a Api,
    pub retry_limit: Duration,
}

impl AccessReview<'_> {
    /// Returns the part of the permission that we lack, such as `list, watch pods in namespace shop`.
    async fn denied_verbs(self, wanted: &Permission) -> ApiResult<Option<String>> {
        let Permission { verbs, collection, subresource, .. } = wanted;
        let Collection { group, resource, namespace, name, .. } = collection;
        let [namespace, name] = [namespace, name].map(|part| part.as_deref().unwrap_or_default());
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
            let ask = || self.api.call(Collection::ACCESS_REVIEWS.create(&review));
            let answer: Value = retry_for(self.retry_limit, ask).await?;
            refused.extend((answer["status"]["allowed"] != true).then_some(*verb));
        }
        let prefixed = |prefix, text: &str| {
            if text.is_empty() { String::new() } else { format!("{prefix}{text}") }
        };
        let resource = format!("{resource}{}{}", prefixed(".", group), prefixed("/", subresource));
        let scope = prefixed(" named ", name) + &prefixed(" in namespace ", namespace);
        Ok((!refused.is_empty()).then(|| format!("{} {resource}{scope}", refused.join(", "))))
    }

    /// The scope of each of these permissions that we lack.
    pub async fn denied_scopes(self, permissions: &[Permission]) -> ApiResult<BTreeSet<String>> {
        let reviews = permissions.iter().map(|wanted| self.denied_verbs(wanted));
        let answers = try_join_all(reviews).await?;
        let denied = permissions.iter().zip(answers).filter(|(_, missing)| missing.is_some());
        Ok(denied.map(|(permission, _)| permission.collection.scope()).collect())
    }

    /// Finds the workloads that a role lets us read by name, but not together with the rest of their namespace.
    pub async fn note_by_name_only_access(self, sources: Vec<Source>) -> ApiResult<()> {
        let lacks = async |source: &Source| {
            let permission = Permission::new(&["list", "watch"], source.collection.clone());
            self.denied_verbs(&permission).await.map(|lacking| lacking.is_some())
        };
        for shared in self.api.group_into_requests(sources) {
            if let [first, _, ..] = &shared.members[..]
                && lacks(&shared.request).await?
                && !lacks(first).await?
            {
                self.api.state.lock().by_name_only.insert(shared.request.collection.scope());
            }
        }
        Ok(())
    }

    /// Drops the permissions on named objects that one permission on their whole kind covers. This saves
    /// a request for each name.
    async fn without_covered_names(
        self,
        mut permissions: Vec<Permission>,
    ) -> ApiResult<Vec<Permission>> {
        let key = |permission: &Permission| {
            (permission.collection.unfiltered(), permission.subresource, permission.verbs.clone())
        };
        let mut counts = BTreeMap::<_, usize>::new();
        for permission in &permissions {
            *counts.entry(key(permission)).or_default() += 1;
        }
        let mut covered = BTreeSet::new();
        for (key, _) in counts.into_iter().filter(|(_, count)| *count > 4) {
            let whole = Permission { subresource: key.1, ..Permission::new(&key.2, key.0.clone()) };
            covered.extend(self.denied_verbs(&whole).await?.is_none().then_some(key));
        }
        permissions.retain(|permission| !covered.contains(&key(permission)));
        Ok(permissions)
    }

    /// A missing permission is a problem, or a note if a drill can do without it.
    pub async fn check_permissions(
        self,
        permissions: Vec<Permission>,
    ) -> ApiResult<PreflightFindings> {
        let mut merged = BTreeMap::<_, Permission>::new();
        for mut permission in permissions {
            permission.collection = retry_for(self.retry_limit, || {
                discovery::resolve_plural(self.api, &permission.collection)
            })
            .await?;
            // RBAC does not tell selectors apart.
            let collection =
                Collection { labels: None, fields: None, ..permission.collection.clone() };
            let key = (permission.if_missing, collection, permission.subresource);
            let verbs = &mut merged.entry(key).or_insert_with(|| permission.clone()).verbs;
            permission.verbs.retain(|verb| !verbs.contains(verb));
            verbs.extend(permission.verbs);
        }
        let uncovered = self.without_covered_names(merged.into_values().collect()).await?;
        let (required, optional): (Vec<_>, Vec<_>) =
            uncovered.iter().partition(|permission| permission.if_missing.is_none());
        let asked = Vec::from_iter(required.iter().map(|wanted| self.denied_verbs(wanted)));
        let lacking: Vec<_> = stream::iter(asked).buffered(8).try_collect().await?;
        let fix = "grant that (the roles in deploy/ have all that is needed)";
        let problem = |what| format!("RBAC does not let us {what}: {fix}");
        let mut notes = Vec::new();
        for permission in optional {
            let lacking = self.denied_verbs(permission).await?.zip(permission.if_missing);
            notes.extend(lacking.map(|(what, loss)| format!("{loss}, as we may not {what}")));
        }
        let problems = lacking.into_iter().flatten().map(problem).collect();
        Ok(PreflightFindings { problems, notes })
    }
}
