//! Lists every object of every kind once, a page at a time, for all the checks that read them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::ListParams;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::discovery::ServedKind;
use super::objects::Collection;
use super::pace::{REQUESTS_AT_ONCE, RequestPacer};
use super::read::Page;
use super::{Api, ApiError, ApiResult, discovery, retry_for};
use crate::common::text::truncate_to;

const OUTAGE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// For one page, so that a hiccup does not begin a long list again.
const PAGE_RETRY_LIMIT: Duration = Duration::from_secs(1);
/// For a kind that fails while the API answers.
const SHORT_WAIT: Duration = Duration::from_secs(3);
/// The same, for one that could be read before. Its server or its webhook may be starting.
const LONG_WAIT: Duration = Duration::from_secs(60);
const FIRST_PAGE_SIZE: usize = 50;
const PAGE_BYTES: usize = 2 << 20;

/// The ends of the API groups that hold only history, figures or logins.
const UNSTORED_GROUPS: [&str; 4] =
    ["events.k8s.io", "metrics.k8s.io", "packages.operators.coreos.com", "oauth.openshift.io"];

pub trait ObjectVisitor: Send {
    /// An object may come twice, if its list has to begin again.
    fn visit(&mut self, kind: &ServedKind, object: &Value);

    /// The API version in which this `KIND.GROUP` was read before, if it was.
    fn earlier_version(&self, _group_kind: &str) -> Option<&str> {
        None
    }

    /// Whether this API version answered before.
    fn expects_api(&self, _api_version: &str) -> bool {
        false
    }

    /// Where to look, if a kind may not be listed in all namespaces at once.
    fn namespaces(&self) -> Vec<String>;
}

pub struct ScannedKind {
    pub served: ServedKind,
    /// `None` if we may list it everywhere. Otherwise the namespaces in which we may.
    pub only_in: Option<BTreeSet<String>>,
    /// Why the server could not list it.
    pub error: Option<String>,
}

#[derive(Default)]
pub struct ScanResult {
    /// Each resource that is served, as `GROUP/VERSION/RESOURCE`.
    pub served: BTreeSet<String>,
    /// By `KIND.GROUP`.
    pub kinds: BTreeMap<String, ScannedKind>,
    /// The API versions that could not say what they serve, each with why.
    pub failed_apis: BTreeMap<String, String>,
}

pub struct ClusterScan<'a> {
    pub api: &'a Api,
    pub pacer: &'a RequestPacer,
    /// Reads one object of each list, to learn only what can be read.
    pub is_trial: bool,
}

type Visitors<'a, 'b> = Mutex<Vec<&'a mut (dyn ObjectVisitor + 'b)>>;

fn is_stored(api_version: &str) -> bool {
    let group = api_version.split_once('/').unwrap_or_default().0;
    !UNSTORED_GROUPS.iter().any(|end| group.ends_with(end))
}

fn describe(error: &ApiError) -> String {
    truncate_to(&error.to_string(), 300)
}

impl ClusterScan<'_> {
    /// An error means that the API as a whole did not answer, or refused our credentials.
    pub async fn run<'b>(
        &self,
        visitors: Vec<&mut (dyn ObjectVisitor + 'b)>,
    ) -> Result<ScanResult, String> {
        let visitors = Mutex::new(visitors);
        let began = Instant::now();
        let mut failing_since = None;
        let mut result = ScanResult::default();
        loop {
            let attempt = self.list_what_is_missing(&visitors, &mut result).await;
            let Some(wait) =
                attempt.as_ref().map_or(Some(LONG_WAIT), |()| time_to_wait(&result, &visitors))
            else {
                return Ok(result);
            };
            let namespace = Collection::NAMESPACES.get("default");
            match attempt.and(self.api.call::<IgnoredAny>(namespace).await) {
                Err(error) if began.elapsed() > OUTAGE_LIMIT || error.code() == Some(403) => {
                    return Err(format!("the cluster's objects cannot be listed ({error})"));
                }
                Err(_) => failing_since = None,
                Ok(_) if failing_since.get_or_insert_with(Instant::now).elapsed() >= wait => {
                    return Ok(result);
                }
                Ok(_) => {}
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn list_what_is_missing(
        &self,
        visitors: &Visitors<'_, '_>,
        result: &mut ScanResult,
    ) -> ApiResult<()> {
        let mut kinds = self.discover(result).await?;
        // Objects can be compared only in one version.
        kinds.sort_by_cached_key(|kind| {
            let earlier = |visitor: &&mut (dyn ObjectVisitor + '_)| {
                visitor.earlier_version(&kind.group_kind()) == Some(&kind.api_version)
            };
            !visitors.lock().iter().any(earlier)
        });
        result.kinds.retain(|_, kind| kind.error.is_none());
        let mut chosen = BTreeSet::from_iter(result.kinds.keys().cloned());
        kinds.retain(|kind| {
            kind.is_listable && kind.collection.kind != "Event" && chosen.insert(kind.group_kind())
        });
        let lists = Vec::from_iter(kinds.into_iter().map(|kind| self.list_kind(kind, visitors)));
        let listed: Vec<_> = stream::iter(lists).buffered(REQUESTS_AT_ONCE).collect().await;
        let mut outcome = Ok(());
        for kind in listed {
            match kind {
                Ok(kind) => _ = result.kinds.insert(kind.served.group_kind(), kind),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Every kind in every version, with each group's preferred version first.
    async fn discover(&self, result: &mut ScanResult) -> ApiResult<Vec<ServedKind>> {
        let mut versions = discovery::api_versions(self.api).await?;
        versions.retain(|version| is_stored(version));
        let kinds_of = async |version: String| {
            self.pacer.wait_for_turn().await;
            let kinds = || discovery::kinds(self.api, &version);
            (retry_for(PAGE_RETRY_LIMIT, kinds).await, version)
        };
        let questions = Vec::from_iter(versions.into_iter().map(kinds_of));
        let answers: Vec<_> = stream::iter(questions).buffered(REQUESTS_AT_ONCE).collect().await;
        result.failed_apis.clear();
        let mut all = Vec::new();
        for (kinds, version) in answers {
            match kinds {
                Ok(kinds) => all.extend(kinds),
                Err(error) if error.is_client_side() && error.code() != Some(403) => {
                    return Err(error);
                }
                Err(error) => _ = result.failed_apis.insert(version, describe(&error)),
            }
        }
        let resource =
            |kind: &ServedKind| format!("{}/{}", kind.api_version, kind.collection.resource);
        result.served = all.iter().map(resource).collect();
        Ok(all)
    }

    /// An error is one on our side.
    async fn list_kind(
        &self,
        served: ServedKind,
        visitors: &Visitors<'_, '_>,
    ) -> ApiResult<ScannedKind> {
        let is_denied =
            |listed: &ApiResult<()>| listed.as_ref().is_err_and(|error| error.code() == Some(403));
        let mut listed = self.list_pages(&served, "", visitors).await;
        let mut only_in = None;
        if is_denied(&listed) {
            let wanted = BTreeSet::from_iter(
                visitors.lock().iter().flat_map(|visitor| visitor.namespaces()),
            );
            let allowed = only_in.insert(BTreeSet::new());
            listed = Ok(());
            for namespace in wanted.into_iter().filter(|_| served.namespaced) {
                let in_namespace = self.list_pages(&served, &namespace, visitors).await;
                if !is_denied(&in_namespace) {
                    allowed.insert(namespace);
                    listed = listed.and(in_namespace);
                }
            }
        }
        match listed {
            Err(error) if error.is_client_side() => Err(error),
            listed => {
                Ok(ScannedKind { served, only_in, error: listed.err().as_ref().map(describe) })
            }
        }
    }

    async fn list_pages(
        &self,
        served: &ServedKind,
        namespace: &str,
        visitors: &Visitors<'_, '_>,
    ) -> ApiResult<()> {
        let mut collection = served.collection.clone().within(namespace);
        if collection.resource == Collection::SECRETS.resource && collection.group.is_empty() {
            // Helm's history is large, and changes with every upgrade.
            collection = collection.labelled("owner!=helm");
        }
        let malformed = |error| ApiError::unparsable(&collection.resource, error);
        let mut size = if self.is_trial { 1 } else { FIRST_PAGE_SIZE };
        let mut token = String::new();
        loop {
            let limit = u32::try_from(size).unwrap_or(1);
            let request =
                collection.list(ListParams::default().limit(limit).continue_token(&token));
            let read = || async {
                self.pacer.wait_for_turn().await;
                self.api.open_checked(request.clone()).await?.read_body().await
            };
            let body = retry_for(PAGE_RETRY_LIMIT, read).await?;
            let page: Page = serde_json::from_slice(&body).map_err(malformed)?;
            let items = page.items.unwrap_or_default();
            for item in &items {
                let object = serde_json::from_str(item.get()).map_err(malformed)?;
                visitors.lock().iter_mut().for_each(|visitor| visitor.visit(served, &object));
            }
            token = page.metadata.continue_token.unwrap_or_default();
            if token.is_empty() || self.is_trial {
                return Ok(());
            }
            size = (PAGE_BYTES * items.len() / body.len().max(1)).clamp(10, 500);
        }
    }
}

/// For how long to try again what has failed. `None` if nothing has.
fn time_to_wait(result: &ScanResult, visitors: &Visitors) -> Option<Duration> {
    let kinds = result.kinds.values().filter(|kind| kind.error.is_some());
    let failed = kinds.map(|kind| &kind.served.api_version).chain(result.failed_apis.keys());
    let is_expected =
        |version: &String| visitors.lock().iter().any(|visitor| visitor.expects_api(version));
    failed.map(|version| if is_expected(version) { LONG_WAIT } else { SHORT_WAIT }).max()
}
