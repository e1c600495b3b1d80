//! A real control plane, and programs measured against it.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Arc;

use std::{env, fs};

use http::Method;
use kube::client::Body;
use serde_json::Value;
use sim_controls::Actors;
use upheaval::cluster::objects::Collection;
use upheaval::cluster::{Api, ApiRequest, kubeconfig};
use upheaval::sim::actors::world::Actor;
use upheaval::sim::setup::{Scenario, Setup};

pub use crate::control_plane::{BINARY, Result};
use crate::control_plane::{ControlPlane, bare_servers, tools};
use crate::usage::{self, Usage};

/// Labels a node that the stand-ins do not see. They could not keep up with thousands.
pub const BYSTANDER: &str = "bystander";

/// For a figure that is not about the checks of every drill.
pub const NO_DEFAULT_CHECKS: &str =
    "\nskipChecks: [consistency, restored, writable, undisturbed]\n";

pub fn checked(output: Output) -> Result<String> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => {
            Err(format!("{}: {}{}", output.status, text(&output.stdout), text(&output.stderr))
                .into())
        }
    }
}

pub fn tool(name: &str) -> Result<PathBuf> {
    Ok(tools(&["oc"])?.join(name))
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// By nearest rank.
pub fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples
        .get((samples.len() * percent).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

/// The objects of a dump of a real cluster, by kind.
pub fn dump(name: &str) -> Result<Vec<(String, Value)>> {
    let data = env::var("UPHEAVAL_TEST_DATA").map_err(|_| "set UPHEAVAL_TEST_DATA")?;
    let dump = upheaval::cli::dump::read(&[Path::new(&data).join("dumps").join(name)], |_| true)?;
    dump.objects.into_iter().map(|(kind, json)| Ok((kind, serde_json::from_str(&json)?))).collect()
}

pub struct Lab {
    servers: ControlPlane,
    client: kube::Client,
    pub admin: Api,
}

pub async fn client_of(kubeconfig: PathBuf) -> Result<kube::Client> {
    Ok(kubeconfig::client(kubeconfig::load(&kubeconfig::KubeconfigFlags {
        kubeconfig: Some(kubeconfig),
        context: None,
    })?)?)
}

async fn without_bystanders(
    client: kube::Client,
    mut request: http::Request<Body>,
) -> std::result::Result<http::Response<Body>, tower::BoxError> {
    if request.method() == Method::GET && request.uri().path() == "/api/v1/nodes" {
        let query = request.uri().query().unwrap_or_default();
        *request.uri_mut() = format!("/api/v1/nodes?labelSelector=!{BYSTANDER}&{query}").parse()?;
    }
    Ok(client.send(request).await?)
}

impl Lab {
    pub async fn start() -> Result<Self> {
        let servers = ControlPlane::start(bare_servers(false).await?, false).await?;
        servers.load_openshift_crds().await?;
        let client = client_of(servers.dir.join("admin.kubeconfig")).await?;
        let shared = client.clone();
        Ok(Self { servers, client, admin: Api::new(Arc::new(move || shared.clone())) })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.servers.dir.join(name)
    }

    /// Stand-ins for an OpenShift cluster. At `pace` 1 they take real times.
    pub async fn actors(&self, pace: f64) -> Actors {
        let setup =
            Setup { start: jiff::Timestamp::now(), pace, ..Setup::new(Scenario::Healthy, 1) };
        let client = self.client.clone();
        let blinkered =
            tower::service_fn(move |request| without_bystanders(client.clone(), request));
        Actors::start(kube::Client::new(blinkered, "default"), setup, &Actor::ALL).await
    }

    /// Creates an object of a dump, and gives it its status.
    pub async fn load(&self, mut object: Value) -> Result {
        let metadata = object["metadata"].as_object_mut().ok_or("an object has no metadata")?;
        metadata.retain(|key, _| matches!(key.as_str(), "name" | "labels" | "annotations"));
        let text = |key: &str| object[key].as_str().unwrap_or_default().to_lowercase();
        let root = if text("apiVersion") == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{}/{}s", text("apiVersion"), text("kind"));
        let send = |method, path, object: &Value| {
            self.admin.call::<Value>(ApiRequest::with_body(
                method,
                path,
                "application/json",
                object,
            ))
        };
        let mut created = send(Method::POST, &path, &object).await?;
        if object["kind"] != "Node" {
            created["status"] = object["status"].take();
            if created["status"].get("observedGeneration").is_some() {
                created["status"]["observedGeneration"] = 1.into();
            }
            let name = created["metadata"]["name"].as_str().unwrap_or_default();
            send(Method::PUT, &format!("{path}/{name}/status"), &created).await?;
        }
        Ok(())
    }

    pub async fn load_dump(&self, name: &str) -> Result {
        for (_, object) in dump(name)? {
            self.load(object).await?;
        }
        Ok(())
    }

    pub async fn edit_status(
        &self,
        collection: &Collection,
        name: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Result {
        let mut object: Value = self.admin.call(collection.get(name)).await?;
        edit(&mut object);
        self.admin.call::<Value>(collection.replace_status(name, &object)).await?;
        Ok(())
    }

    /// Runs a program as the user `drill`. It must succeed.
    pub async fn measure(&self, program: &Path, arguments: &[&str]) -> Result<Usage> {
        usage::of(&self.servers.dir, program, arguments, &[]).await
    }

    /// Runs a drill that must pass.
    pub async fn drill(&self, name: &str, body: &str) -> Result<Usage> {
        fs::write(self.path("drill.yaml"), format!("name: {name}\nseed: 1\n{body}"))?;
        self.measure(Path::new(BINARY), &["run", "drill.yaml", "--yes"]).await
    }
}
