//! CPU and memory of a workload drill, as its Deployment grows. This plays the controllers and the
//! kubelets, without their rate limits.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use upheaval::cluster::objects::Collection;

use crate::lab::{Lab, Result};

const BATCH: usize = 10;

pub struct App<'a> {
    pub lab: &'a Lab,
    pub namespace: String,
    pub name: String,
    pub size: usize,
}

fn template(name: &str, tag: &str) -> Value {
    let containers = json!([{"name": "app", "image": format!("registry.example/app:{tag}")}]);
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}})
}

impl App<'_> {
    async fn start_pod(&self, tag: &str, index: usize) -> Result {
        let (pods, name, mut pod) = (
            Collection::PODS.within(&self.namespace),
            format!("{}-{tag}-{index}", self.name),
            template(&self.name, tag),
        );
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{}-{tag}", self.name), "uid": tag});
        (pod["metadata"]["name"], pod["metadata"]["ownerReferences"]) =
            (name.as_str().into(), json!([owner]));
        let mut pod: Value = self.lab.admin.call(pods.create(&pod)).await?;
        pod["status"]["phase"] = "Running".into();
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        self.lab.admin.call::<Value>(pods.replace_status(&name, &pod)).await?;
        Ok(())
    }

    /// With all of its pods on the tag `old`.
    pub async fn create(&self) -> Result {
        let spec = json!({"replicas": self.size, "selector": {"matchLabels": {"app": self.name}}, "template": template(&self.name, "old")});
        let deployment = json!({"metadata": {"name": self.name}, "spec": spec});
        self.lab
            .admin
            .call::<Value>(Collection::DEPLOYMENTS.within(&self.namespace).create(&deployment))
            .await?;
        self.replace_pods(0..self.size, None, "old").await?;
        self.report_done().await
    }

    /// For `upgrade.workloads`.
    pub fn entry(&self) -> String {
        let Self { namespace, name, .. } = self;
        format!(
            "{{kind: Deployment, namespace: {namespace}, name: {name}, images: {{app: 'registry.example/app:new'}}, stage: 1}}"
        )
    }

    pub async fn replace_pods(
        &self,
        indices: std::ops::Range<usize>,
        from: Option<&str>,
        to: &str,
    ) -> Result {
        let replace = async |index| -> Result {
            self.start_pod(to, index).await?;
            if let Some(from) = from {
                self.lab
                    .admin
                    .call::<Value>(
                        Collection::PODS
                            .within(&self.namespace)
                            .delete(&format!("{}-{from}-{index}", self.name)),
                    )
                    .await?;
            }
            Ok(())
        };
        stream::iter(indices).map(replace).buffer_unordered(BATCH).try_collect().await
    }

    async fn wants(&self, tag: &str) -> Result<bool> {
        let deployment: Value = self
            .lab
            .admin
            .call(Collection::DEPLOYMENTS.within(&self.namespace).get(&self.name))
            .await?;
        Ok(deployment["spec"]["template"]["spec"]["containers"][0]["image"]
            == format!("registry.example/app:{tag}"))
    }

    async fn report_done(&self) -> Result {
        let (size, deployments) = (self.size, Collection::DEPLOYMENTS.within(&self.namespace));
        self.lab.edit_status(&deployments, &self.name, |object| {
            object["status"] = json!({
                "observedGeneration": object["metadata"]["generation"],
                "replicas": size, "updatedReplicas": size, "readyReplicas": size, "availableReplicas": size,
            });
        })
        .await
    }

    async fn roll_out_and_back(&self) -> Result {
        while !self.wants("new").await? {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let mut updated = 0;
        while self.wants("new").await? {
            let next = (updated + BATCH).min(self.size);
            self.replace_pods(updated..next, Some("old"), "new").await?;
            updated = next;
        }
        self.replace_pods(0..updated, Some("new"), "old").await?;
        self.report_done().await
    }
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    for size in [500, 5000] {
        let app =
            App { lab: &lab, namespace: "default".to_owned(), name: format!("app{size}"), size };
        app.create().await?;
        let workload = app.entry();
        let body =
            format!("upgrade: {{workloads: [{workload}], settle: 1s}}\nrollback: {{at: 50%}}");
        let (usage, ()) = tokio::try_join!(lab.drill(&app.name, &body), app.roll_out_and_back())?;
        println!(
            "{size} pods: {:.2} s of CPU in {:.0} s, {:.1} MiB",
            usage.cpu_seconds, usage.seconds, usage.peak_mebibytes
        );
    }
    Ok(())
}
