//! A real Prometheus, which scrapes one target of the test's own and alerts while that is down.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;
use tempfile::TempDir;

use super::*;

pub struct Prometheus {
    address: String,
    target_is_up: Arc<AtomicBool>,
    target: String,
    running: Option<(Child, TempDir)>,
}

impl Prometheus {
    pub fn start() -> Self {
        let (listener, target_is_up) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(true)));
        let (target, is_up) = (listener.local_addr().unwrap().to_string(), target_is_up.clone());
        thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let code = if is_up.load(Ordering::SeqCst) { 200 } else { 500 };
                let answer =
                    format!("HTTP/1.0 {code} \r\ncontent-type: text/plain; version=0.0.4\r\n\r\n");
                caller.read(&mut [0; 4096]).and_then(|_| caller.write_all(answer.as_bytes())).ok();
            }
        });
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut prometheus = Self { address, target_is_up, target, running: None };
        prometheus.restart_empty(true);
        until("Prometheus has scraped", || {
            prometheus.get("/api/v1/query?query=up").contains("\"1\"]")
        });
        prometheus
    }

    fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        let asked = TcpStream::connect(&self.address).and_then(|mut stream| {
            stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
            stream.read_to_string(&mut answer)
        });
        asked.map(|_| answer).unwrap_or_default()
    }

    /// With none of its data.
    pub fn restart_empty(&mut self, scrapes: bool) {
        self.stop();
        let tools = PathBuf::from(
            succeed(Command::new(CONTROL_PLANE).args(["install", "prometheus"])).trim(),
        );
        let (folder, job) = (
            TempDir::new().unwrap(),
            json!({"job_name": "shop", "static_configs": [{"targets": [self.target]}]}),
        );
        let rule = |name, expression| json!({"alert": name, "expr": expression, "labels": {"severity": "critical"}});
        let rules = json!({"groups": [{"name": "shop", "rules": [rule("ShopDown", "up == 0"), rule("Watchdog", "vector(1)")]}]});
        let global = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        let config = json!({"global": global, "rule_files": ["rules.yml"], "scrape_configs": Vec::from_iter(scrapes.then_some(job))});
        for (name, content) in [("prometheus.yml", config), ("rules.yml", rules)] {
            std::fs::write(folder.path().join(name), content.to_string()).unwrap();
        }
        let mut command = Command::new("setpriv");
        command
            .args(["--pdeathsig", "KILL"])
            .arg(tools.join("prometheus"))
            .arg(format!("--web.listen-address={}", self.address));
        let child = command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        self.running = Some((child, folder));
        until("Prometheus is ready", || self.get("/-/ready").contains(" 200 "));
    }

    pub fn stop(&mut self) {
        if let Some((mut child, _folder)) = self.running.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }

    pub fn break_target(&self) {
        self.target_is_up.store(false, Ordering::SeqCst);
    }

    /// The section `prometheus`, and the start of `checks` with the two that ask it.
    pub fn checks(&self) -> String {
        format!(
            "prometheus: {{url: \"http://{}/\"}}\nchecks:\n  - {{kind: promql, name: errors, query: up == 0, every: 1s}}\n  \
             - {{kind: alerts, ignore: [Watchdog], every: 1s}}\n",
            self.address
        )
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.stop();
    }
}
