//! Downloads a release from its project's own site, and checks it against the published checksum.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use semver::Version;
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::Project;
use crate::cluster::kubeconfig::install_tls_provider;
use crate::common::redact::Redacted;
use crate::lab::{LabResult, cannot};

/// A URL that takes the place of `https://` in each download's address.
pub const MIRROR_VARIABLE: &str = "UPHEAVAL_RELEASE_MIRROR";
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// etcd's archive also has this, with which a drill asks who leads.
const ETCDCTL: &str = "etcdctl";

/// A program, or an archive of programs.
struct ReleaseFile {
    /// The address of its folder, without the scheme.
    site: String,
    name: String,
    checksums: String,
}

fn release_files(project: Project, version: &Version) -> Vec<ReleaseFile> {
    let archive = |name: &str| format!("{name}-v{version}-linux-{ARCHITECTURE}.tar.gz");
    match project {
        Project::Kubernetes => Vec::from_iter(project.programs().iter().map(|name| ReleaseFile {
            site: format!("dl.k8s.io/release/v{version}/bin/linux/{ARCHITECTURE}"),
            name: (*name).to_owned(),
            checksums: format!("{name}.sha256"),
        })),
        Project::Etcd => vec![ReleaseFile {
            site: format!("github.com/etcd-io/etcd/releases/download/v{version}"),
            name: archive("etcd"),
            checksums: "SHA256SUMS".to_owned(),
        }],
        Project::Helm => vec![ReleaseFile {
            site: "get.helm.sh".to_owned(),
            name: archive("helm"),
            checksums: archive("helm") + ".sha256sum",
        }],
    }
}

pub async fn install(project: Project, version: &Version, folder: &Path) -> LabResult {
    tracing::info!("downloading {project} {version} to {}", folder.display());
    let files = release_files(project, version);
    let bin = folder.join("bin");
    let download = move || {
        install_tls_provider();
        let agent = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_body(Some(DOWNLOAD_TIMEOUT))
            .timeout_global(Some(DOWNLOAD_TIMEOUT))
            .build()
            .new_agent();
        fs::create_dir_all(&bin).map_err(cannot(format!("make {}", bin.display())))?;
        files.iter().try_for_each(|file| file.install(&agent, project, &bin))
    };
    let outcome = tokio::task::spawn_blocking(download).await.map_err(cannot("download"))?;
    let fix = "check the version and the network, install micromamba, or name a folder with your own build";
    outcome.map_err(|why| {
        format!("{project} {version} is not available: {}; {fix}", Redacted::new(why))
    })
}

impl ReleaseFile {
    fn url(&self, name: &str) -> String {
        match std::env::var(MIRROR_VARIABLE).ok().filter(|mirror| !mirror.is_empty()) {
            Some(mirror) => format!("{}/{}/{name}", mirror.trim_end_matches('/'), self.site),
            None => format!("https://{}/{name}", self.site),
        }
    }

    /// A line is a checksum alone, or a checksum and a file's name.
    fn published_checksum(&self, agent: &Agent) -> LabResult<String> {
        let url = self.url(&self.checksums);
        // This comes first, so a site that does not answer is given up on soon.
        let request = agent.get(&url).config().timeout_global(Some(ANSWER_TIMEOUT)).build();
        let text = request.call().and_then(|mut answer| answer.body_mut().read_to_string());
        let text = text.map_err(cannot(format!("get {url}")))?;
        let checksum = text.lines().find_map(|line| {
            let mut words = line.split_whitespace();
            let checksum = words.next()?;
            words.next().is_none_or(|name| name.ends_with(&self.name)).then_some(checksum)
        });
        checksum
            .map(str::to_lowercase)
            .ok_or_else(|| format!("{url} has no checksum for {}", self.name))
    }

    fn install(&self, agent: &Agent, project: Project, bin: &Path) -> LabResult {
        let expected = self.published_checksum(agent)?;
        let url = self.url(&self.name);
        let body = agent.get(&url).call().map_err(cannot(format!("get {url}")))?.into_body();
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
        let progress = ProgressBar::new(body.content_length().unwrap_or_default())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(self.name.clone());
        let path = bin.join(&self.name);
        let actual = save(progress.wrap_read(body.into_reader()), &path);
        progress.finish_and_clear();
        let actual = actual.map_err(cannot(format!("download {url}")))?;
        if actual != expected {
            return Err(format!("{url} has the checksum {actual}, which is not the published one"));
        }
        let finished = match project {
            Project::Kubernetes => make_executable(&path),
            _ => unpack(&path, project, bin),
        };
        finished.map_err(cannot(format!("unpack {}", self.name)))
    }
}

/// Returns the checksum of what was stored.
fn save(mut from: impl Read, path: &Path) -> io::Result<String> {
    io::copy(&mut from, &mut File::create(path)?)?;
    let mut checksum = Sha256::new();
    io::copy(&mut File::open(path)?, &mut checksum)?;
    Ok(format!("{:x}", checksum.finalize()))
}

fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Takes only the programs, by their names, so no path in the archive decides where anything goes.
fn unpack(archive: &Path, project: Project, bin: &Path) -> io::Result<()> {
    let mut entries = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in entries.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let name = project.programs().iter().chain([&ETCDCTL]).find(|name| path.ends_with(name));
        if let Some(name) = name.filter(|_| entry.header().entry_type().is_file()) {
            io::copy(&mut entry, &mut File::create(bin.join(name))?)?;
            make_executable(&bin.join(name))?;
        }
    }
    fs::remove_file(archive)
}
