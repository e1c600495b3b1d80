//! From the write that crosses the threshold to the rollback request, by the API server's audit log.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;
use upheaval::platforms::openshift::{CLUSTER_OPERATORS, CLUSTER_VERSIONS};

use crate::lab::{self, Lab, Result, percentile};
use crate::poller::{self, operator_version};

const NEW_IMAGE: &str = "registry.example/release@sha256:0000000000000000000000000000000000000000000000000000000000000002";
const NEW_VERSION: &str = "4.14.2";
/// Two of 33 make 5%. The last one crosses the threshold.
const OPERATORS: [&str; 2] = ["config-operator", "etcd"];
/// The default checks take seconds in each round.
const SAMPLES: usize = 50;
const POLLED_SAMPLES: u32 = 10;
const CALM: Duration = Duration::from_millis(400);

/// Plays the version operator, on the dump of an idle cluster.
struct Stage {
    lab: Lab,
    original: Value,
}

impl Stage {
    async fn await_request(&self, image: &Value) -> Result {
        while self.lab.admin.call::<Value>(CLUSTER_VERSIONS.get("version")).await?["spec"]["desiredUpdate"]
            ["image"]
            != *image
        {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn set_release(&self, release: &Value, state: &str) -> Result {
        self.lab
            .edit_status(&CLUSTER_VERSIONS, "version", |object| {
                object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
                let status = &mut object["status"];
                (status["desired"], status["history"][0]["state"]) =
                    (release.clone(), state.into());
                (status["history"][0]["version"], status["history"][0]["image"]) =
                    (release["version"].clone(), release["image"].clone());
            })
            .await
    }

    async fn set_operator(&self, name: &str, version: &Value) -> Result {
        self.lab
            .edit_status(&CLUSTER_OPERATORS.collection, name, |object| {
                let versions = object["status"]["versions"].as_array_mut().into_iter().flatten();
                versions
                    .filter(|it| it["name"] == "operator")
                    .for_each(|it| it["version"] = version.clone());
            })
            .await
    }

    async fn round(&self, pause: Duration) -> Result {
        let new = json!({"version": NEW_VERSION, "image": NEW_IMAGE});
        self.await_request(&new["image"]).await?;
        self.set_release(&new, "Partial").await?;
        self.set_operator(OPERATORS[0], &new["version"]).await?;
        sleep(pause).await;
        self.set_operator(OPERATORS[1], &new["version"]).await?;
        // Stays out of the way of what is being measured.
        sleep(Duration::from_millis(60)).await;
        self.await_request(&self.original["image"]).await?;
        self.set_release(&self.original, "Partial").await?;
        for name in OPERATORS {
            self.set_operator(name, &self.original["version"]).await?;
        }
        self.set_release(&self.original, "Completed").await
    }

    /// In milliseconds, in the order of the rounds.
    fn latencies(&self) -> Result<Vec<f64>> {
        let mut entries = Vec::new();
        for line in fs::read_to_string(self.lab.path("audit.log"))?.lines() {
            let entry: Value = serde_json::from_str(line)?;
            let object = &entry["requestObject"];
            let crossing = entry["objectRef"]["name"] == OPERATORS[1]
                && operator_version(object) == Some(NEW_VERSION);
            if crossing
                || entry["verb"] == "patch"
                    && object["spec"]["desiredUpdate"]["image"] == self.original["image"]
            {
                entries.push((
                    entry["requestReceivedTimestamp"]
                        .as_str()
                        .unwrap_or_default()
                        .parse::<Timestamp>()?,
                    crossing,
                ));
            }
        }
        entries.sort();
        let pairs =
            entries.iter().zip(entries.iter().skip(1)).filter(|((_, crossing), _)| *crossing);
        Ok(pairs
            .map(|((crossed, _), (requested, _))| {
                requested.duration_since(*crossed).as_secs_f64() * 1000.0
            })
            .collect())
    }
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    lab.load_dump("not-upgrading").await?;
    let desired =
        lab.admin.call::<Value>(CLUSTER_VERSIONS.get("version")).await?["status"]["desired"].take();
    let stage =
        Stage { lab, original: json!({"version": desired["version"], "image": desired["image"]}) };
    let client = lab::client_of(stage.lab.path("kubeconfig")).await?;
    let old_image = stage.original["image"].as_str().unwrap_or_default();

    let body = format!(
        "upgrade: {{to: '{NEW_IMAGE}', force: true, settle: 0s}}\nrollback: {{at: 5%}}\nrepeat: {{times: {SAMPLES}}}\naudit: off"
    ) + &crate::all_checks::keys().await?;
    let rounds = async {
        for _ in 0..SAMPLES {
            stage.round(CALM).await?;
        }
        Ok(())
    };
    tokio::try_join!(stage.lab.drill("latency", &body), rounds)?;

    // The polled samples are spread evenly over the loop's period.
    let polled = (0..POLLED_SAMPLES)
        .map(|index| Some(poller::PERIOD * (2 * index + 1) / (2 * POLLED_SAMPLES)));
    for pause in std::iter::repeat_n(None, SAMPLES).chain(polled) {
        let yardstick = async {
            poller::request(&client, NEW_IMAGE).await?;
            match pause {
                None => poller::watch_until(&client, NEW_VERSION, OPERATORS.len()).await?,
                Some(_) => poller::poll_until(&client, NEW_VERSION, OPERATORS.len()).await?,
            }
            poller::request(&client, old_image).await
        };
        tokio::try_join!(yardstick, stage.round(pause.unwrap_or(CALM)))?;
    }

    let mut latencies = stage.latencies()?;
    if latencies.len() != 2 * SAMPLES + POLLED_SAMPLES as usize {
        return Err(format!("the audit log has {} rounds", latencies.len()).into());
    }
    for (name, samples) in
        ["upheaval", "bare watcher", "polling loop"].iter().zip(latencies.chunks_mut(SAMPLES))
    {
        let (median, slowest) = (percentile(samples, 50), percentile(samples, 100));
        println!("{name}: median {median:.1} ms, at most {slowest:.1} ms, of {}", samples.len());
    }
    Ok(())
}
