//! Requests and bytes in an hour of upgrade, in real time. Both clients go through a counting relay to
//! `kubectl proxy`, so that the bytes are HTTP's, in both directions, and the probes can be told apart.

use crate::lab::NO_DEFAULT_CHECKS;
use std::fs;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::lab::{self, BINARY, Lab, Result, mebibytes};
use crate::poller;

const HOUR: Duration = Duration::from_secs(3600);
const PROBE: &[u8] = b"GET /api/v1/namespaces/default ";

#[derive(Default)]
struct Count {
    requests: AtomicU64,
    bytes: AtomicU64,
}

/// `probing` says whether the connection's latest request is a probe's.
async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    count: &Count,
    probing: &AtomicBool,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer).await? {
        let chunk = &buffer[..length];
        let is_request = ["GET /", "PUT /", "POST /", "PATCH /", "DELETE /"]
            .iter()
            .any(|start| chunk.starts_with(start.as_bytes()));
        if is_request {
            probing.store(chunk.starts_with(PROBE), Relaxed);
        }
        if !probing.load(Relaxed) {
            count.requests.fetch_add(is_request.into(), Relaxed);
            count.bytes.fetch_add(length as u64, Relaxed);
        }
        to.write_all(chunk).await?;
    }
    Ok(())
}

/// Writes a kubeconfig of this name that leads through a new relay.
async fn relay(lab: &Lab, name: &str, proxy: &str) -> Result<Arc<Count>> {
    let (listener, count, proxy) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::<Count>::default(), proxy.to_owned());
    let cluster = format!("{{name: c, cluster: {{server: 'http://{}'}}}}", listener.local_addr()?);
    fs::write(
        lab.path(name),
        format!(
            "clusters: [{cluster}]\ncontexts: [{{name: c, context: {{cluster: c}}}}]\ncurrent-context: c\n"
        ),
    )?;
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (count, proxy) = (counted.clone(), proxy.clone());
            tokio::spawn(async move {
                let ((ask, answer), (hear, tell)) =
                    (client.into_split(), TcpStream::connect(proxy).await?.into_split());
                let probing = AtomicBool::default();
                tokio::try_join!(
                    copy(ask, tell, &count, &probing),
                    copy(hear, answer, &count, &probing)
                )
            });
        }
    });
    Ok(count)
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    let actors = lab.actors(1.0).await;
    let mut kubectl = Command::new(lab::tool("kubectl")?);
    kubectl.args(["proxy", "--port=0", "--kubeconfig"]).arg(lab.path("kubeconfig"));
    let mut proxy =
        kubectl.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let banner = BufReader::new(proxy.stdout.take().ok_or("no output")?)
        .lines()
        .next_line()
        .await?
        .unwrap_or_default();
    let address = banner.rsplit(' ').next().unwrap_or_default();
    let counts = [
        ("upheaval", relay(&lab, "ours", address).await?),
        ("polling loop", relay(&lab, "theirs", address).await?),
    ];

    fs::write(
        lab.path("drill.yaml"),
        format!(
            "name: traffic\nupgrade: {{to: 4.20.2}}\nrollback: {{at: 100%}}{NO_DEFAULT_CHECKS}"
        ),
    )?;
    let mut command = Command::new(BINARY);
    command.args(["run", "drill.yaml", "--yes", "--kubeconfig", "ours"]).current_dir(lab.path(""));
    let mut drill =
        command.stderr(fs::File::create(lab.path("drill.log"))?).kill_on_drop(true).spawn()?;
    let client = lab::client_of(lab.path("theirs")).await?;
    let polling = async {
        let (mut ticks, mut operators) =
            (tokio::time::interval(poller::PERIOD), serde_json::Value::Null);
        for _ in 0..HOUR.as_secs() / poller::PERIOD.as_secs() {
            ticks.tick().await;
            operators = poller::poll(&client).await?;
        }
        ticks.tick().await;
        Result::Ok(operators)
    };
    let operators = tokio::select! {
        operators = polling => operators?,
        exit = drill.wait() => return Err(format!("the drill ended early ({}): {}", exit?, fs::read_to_string(lab.path("drill.log"))?).into()),
    };
    let updated = operators["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| poller::operator_version(it) == Some("4.20.2"));
    println!(
        "{} operators were updated, with {} refused writes by the stand-ins",
        updated.count(),
        actors.refused_writes().len()
    );
    for (name, count) in counts {
        println!(
            "{name}: {} requests, {:.2} MiB",
            count.requests.load(Relaxed),
            mebibytes(count.bytes.load(Relaxed))
        );
    }
    Ok(())
}
