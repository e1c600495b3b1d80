//! A real Prometheus, which scrapes one target of the test's own and alerts while that is down.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

pub struct Prometheus {
    pub address: String,
    target_is_up: Arc<AtomicBool>,
    target: String,
    running: Option<(Child, TempDir)>,
}

fn get(address: &str, path: &str) -> String {
    let mut answer = String::new();
    let asked = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut answer)
    });
    asked.map(|_| answer).unwrap_or_default()
}

fn rules(names: &[&str]) -> Value {
    let rule = |name: &&str| {
        let expression = if *name == "Watchdog" { "vector(1)" } else { "up == 0" };
        json!({"alert": name, "expr": expression, "labels": {"severity": "critical"}})
    };
    let group = json!({"name": "shop", "rules": Vec::from_iter(names.iter().map(rule))});
    json!({"groups": Vec::from_iter((!names.is_empty()).then_some(group))})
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

    pub fn get(&self, path: &str) -> String {
        get(&self.address, path)
    }

    /// Returns once Prometheus has just these of its two rules.
    pub fn load_rules(&self, names: &[&str]) {
        let (child, folder) = self.running.as_ref().unwrap();
        std::fs::write(folder.path().join("rules.yml"), rules(names).to_string()).unwrap();
        kill_process(Pid::from_child(child), Signal::HUP).unwrap();
        until("the rules are loaded", || {
            self.get("/api/v1/rules").matches("\"alerting\"").count() == names.len()
        });
    }

    /// With none of its data.
    pub fn restart_empty(&mut self, scrapes: bool) {
        self.stop();
        let tools = tools_with("prometheus");
        let (folder, job) = (
            TempDir::new().unwrap(),
            json!({"job_name": "shop", "static_configs": [{"targets": [self.target]}]}),
        );
        let rules = rules(&["ShopDown", "Watchdog"]);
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
        self.checks_at(&format!("{}/", self.address))
    }

    pub fn checks_at(&self, address: &str) -> String {
        format!(
            "prometheus: {{url: \"http://{address}\"}}\nchecks:\n  - {{kind: promql, name: errors, query: up == 0, every: 1s}}\n  \
             - {{kind: alerts, ignore: [Watchdog], every: 1s}}\n"
        )
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Stands before a Prometheus, and adds to its answers as Thanos does.
pub struct Thanos {
    pub address: String,
    state: Arc<Mutex<ThanosState>>,
}

#[derive(Default)]
struct ThanosState {
    warning: Option<String>,
    hides_rules: bool,
    asked: Vec<String>,
}

impl Thanos {
    pub fn before(prometheus: &Prometheus) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let thanos =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = thanos.state.clone();
        let behind = prometheus.address.clone();
        thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let lines = BufReader::new(&caller).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                let answer = get(&behind, path);
                let body = answer.split_once("\r\n\r\n").map_or("", |(_, body)| body);
                let Ok(mut body) = serde_json::from_str::<Value>(body) else { continue };
                let mut state = state.lock().unwrap();
                state.asked.push(path.to_owned());
                body["warnings"] = json!(Vec::from_iter(&state.warning));
                if state.hides_rules && path.contains("/rules") {
                    body["data"] = json!({"groups": []});
                }
                write!(caller, "HTTP/1.0 200 OK\r\n\r\n{body}").ok();
            }
        });
        thanos
    }

    pub fn warn(&self, warning: &str) {
        self.state.lock().unwrap().warning = Some(warning.to_owned());
    }

    pub fn hide_rules(&self) {
        self.state.lock().unwrap().hides_rules = true;
    }

    pub fn asked(&self) -> Vec<String> {
        self.state.lock().unwrap().asked.clone()
    }
}
