//! Asks etcd's members who leads, with the etcdctl in their own pods.

use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::{PlatformApi, etcd_pod_collection, etcdctl};
use crate::cluster::exec::PodCommand;
use crate::cluster::{Api, read};

const FIX: &str = "give `etcd.leader` a program that prints the leader's node";

/// One entry of `etcdctl endpoint status`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EndpointStatus {
    endpoint: String,
    status: MemberStatus,
}

#[derive(Deserialize)]
struct MemberStatus {
    header: ResponseHeader,
    /// Left out while there is none.
    leader: Option<u64>,
}

#[derive(Deserialize)]
struct ResponseHeader {
    member_id: u64,
    #[serde(default)]
    raft_term: u64,
}

/// Returns the leader's node. `exec` runs a command in a pod, and gives what it printed.
pub async fn find_leader_node<F: Future<Output = Result<String, String>>>(
    exec: impl Fn(PodCommand) -> F,
    api: &Api,
    platform: Option<&dyn PlatformApi>,
) -> Result<String, String> {
    let pods = read::list_all::<Value>(api, &etcd_pod_collection(platform)).await;
    let pods = pods.map_err(|error| format!("cannot read etcd's pods: {error}"))?;
    let ask = async |pod: &Value| {
        let text = |key: &str| pod["metadata"][key].as_str().unwrap_or_default().to_owned();
        let (container, flags) = etcdctl(pod)
            .ok_or_else(|| format!("pod {} does not show how to reach its member", text("name")))?;
        let query = ["endpoint", "status", "--write-out=json"].map(str::to_owned);
        let arguments = ["etcdctl".to_owned()].into_iter().chain(flags).chain(query).collect();
        exec(PodCommand { namespace: text("namespace"), pod: text("name"), container, arguments })
            .await
    };
    let answers = join_all(pods.iter().map(ask)).await;
    leader_among(&pods, &answers)
}

fn is_at_address(pod: &Value, endpoint: &str) -> bool {
    let uri = endpoint.parse::<http::Uri>().unwrap_or_default();
    uri.host().is_some_and(|host| pod["status"]["podIP"] == host.trim_matches(['[', ']']))
}

/// `answers` has what etcdctl printed in each of `pods`. A member that is cut off may still think that it
/// leads, so only a claim in the latest term counts.
pub fn leader_among(pods: &[Value], answers: &[Result<String, String>]) -> Result<String, String> {
    let mut members = Vec::new();
    for (pod, answer) in pods.iter().zip(answers) {
        let Ok(printed) = answer else { continue };
        let statuses: Vec<EndpointStatus> = serde_json::from_str(printed).unwrap_or_default();
        // Some pods' etcdctl asks every member, and then only the address says whose answer it is.
        let own = (statuses.len() == 1).then_some(pod);
        for EndpointStatus { endpoint, status } in statuses {
            members.push((pods.iter().find(|pod| is_at_address(pod, &endpoint)).or(own), status));
        }
    }
    let term = members.iter().map(|(_, status)| status.header.raft_term).max();
    let leads = |status: &MemberStatus| {
        status.leader == Some(status.header.member_id) && Some(status.header.raft_term) == term
    };
    let leader = members
        .iter()
        .filter(|(_, status)| leads(status))
        .find_map(|(pod, _)| (*pod)?["spec"]["nodeName"].as_str());
    leader.map(str::to_owned).ok_or_else(|| {
        match answers.iter().find_map(|answer| answer.as_ref().err()) {
            _ if pods.is_empty() => format!("etcd has no pods to ask: {FIX}"),
            Some(error) if members.is_empty() => {
                format!("no etcd member could be asked ({error}): {FIX}")
            }
            _ => "no etcd member that answered says that it leads".to_owned(),
        }
    })
}
