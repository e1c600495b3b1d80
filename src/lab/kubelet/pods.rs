//! Gives each pod that is bound to one of the lab's nodes a worker and an address.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::sync::watch;

use super::mirror_pods::MIRROR_ANNOTATION;
use super::pod::PodSummary;
use super::pod_worker::PodWorker;
use crate::cluster::objects::Collection;
use crate::lab::addresses::POD_NUMBERS;
use crate::lab::api::text;
use crate::lab::cluster::Cluster;
use crate::lab::unserved::Unserved;

pub async fn serve(cluster: &'static Cluster, unserved: &'static Unserved) {
    let mut workers = BTreeMap::<String, (u32, watch::Sender<PodSummary>)>::new();
    let mut taken = BTreeSet::new();
    // In turn, so that a new program does not meet the sockets of one that is still ending.
    let mut numbers = (0..POD_NUMBERS).cycle();
    let programs = &cluster.spec.programs;
    let on_change = |uid: &str, pod: Option<&Value>| {
        let Some(pod) = pod else {
            if let Some((number, worker)) = workers.remove(uid) {
                taken.remove(&number);
                worker.send_modify(|pod| pod.is_gone = true);
            }
            return;
        };
        let Some(node) = cluster.node(text(&pod["spec"]["nodeName"])) else { return };
        if pod["metadata"]["annotations"][MIRROR_ANNOTATION].is_string() {
            return;
        }
        let summary = PodSummary::new(pod, !programs.is_empty());
        if let Some((_, worker)) = workers.get(uid) {
            worker.send_if_modified(|known| std::mem::replace(known, summary) != *known);
            return;
        }
        let mut candidates = numbers.by_ref().take(POD_NUMBERS as usize);
        let Some(number) = candidates.find(|number| taken.insert(*number)) else { return };
        let runs_program = summary.containers.iter().any(|spec| programs.contains_key(&spec.image));
        let address = cluster.addresses.pod(number, runs_program);
        let (sender, receiver) = watch::channel(summary);
        workers.insert(uid.to_owned(), (number, sender));
        tokio::spawn(PodWorker::new(cluster, unserved, node, address, receiver).run());
    };
    cluster.api.follow(&Collection::PODS, on_change).await;
}
