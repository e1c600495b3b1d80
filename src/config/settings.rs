//! A drill's effective settings, in one spelling and without credentials.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::{
    Drill, ModeChoice, Probe, ProbeKind, Reboots, Repeat, Rollback, RollbackAt, Span, Subject,
    Upgrade, Window, keys, time::show,
};

impl Drill {
    /// The settings by drill-file key, without name and seed, and without what is unset or off.
    /// Two spellings of one drill give one map. It is stored, to tell a resumed drill from a
    /// changed one, so the spelling of an existing key must never change.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let mut map = Settings::default();
        map.optional("cluster.id", self.cluster_id.as_ref());
        map.optional("cluster.voters", self.voters.as_ref());
        map.upgrade(&self.upgrade);
        if let Some(rollback) = &self.rollback {
            map.rollback(rollback);
        }
        if let Some(reboots) = &self.reboots {
            map.reboots(reboots);
        }
        for probe in &self.probes {
            map.probe(probe);
        }
        if let Some(repeat) = &self.repeat {
            map.repeat(repeat);
        }
        let webhooks = self.notify.iter().map(|n| format!("{} ({})", n.url_from, word(n.format)));
        map.set("notify", webhooks);
        map.optional("audit", Some(word(self.audit)).filter(|mode| mode != "off"));
        map.switch("publishOperator", self.publish_operator);
        map.0
    }
}

#[derive(Default)]
struct Settings(BTreeMap<String, String>);

impl Settings {
    fn put(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.into(), value.to_string());
    }

    fn optional(&mut self, key: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.put(key, value);
        }
    }

    fn switch(&mut self, key: &str, on: bool) {
        self.optional(key, on.then_some(true));
    }

    /// A list whose order means nothing.
    fn set(&mut self, key: &str, items: impl Iterator<Item = String>) {
        let sorted = Vec::from_iter(items.collect::<BTreeSet<_>>());
        self.optional(key, (!sorted.is_empty()).then(|| sorted.join(", ")));
    }

    fn upgrade(&mut self, upgrade: &Upgrade) {
        match &upgrade.subject {
            Subject::Releases(hops) => {
                let hops: Vec<_> = hops.iter().map(ToString::to_string).collect();
                self.put("upgrade.to", hops.join(", "));
            }
            Subject::Workloads(workloads) => {
                let stages: BTreeSet<_> = workloads.iter().map(|workload| workload.stage).collect();
                for workload in workloads {
                    let key = format!("upgrade.workloads[{}]", workload.id);
                    let images =
                        workload.images.iter().map(|(name, image)| format!("{name}={image}"));
                    self.set(&format!("{key}.images"), images);
                    // Only the order of stages matters, not their numbers.
                    self.put(&format!("{key}.stage"), stages.range(..=workload.stage).count());
                }
            }
        }
        self.switch("upgrade.force", upgrade.force);
        self.put("upgrade.acceptTimeout", show(upgrade.accept_timeout));
        self.put("upgrade.timeout", show(upgrade.timeout));
        self.optional("upgrade.expectWithin", upgrade.expect_within.map(show));
        self.put("upgrade.poolTimeout", show(upgrade.pool_timeout));
        self.put("upgrade.settle", show(upgrade.settle));
        self.put("upgrade.settleTimeout", show(upgrade.settle_timeout));
        self.put("upgrade.onFailure", word(upgrade.on_failure));
    }

    fn rollback(&mut self, rollback: &Rollback) {
        let at = rollback.at.as_ref().map(|at| match at {
            RollbackAt::Percent(percent) => format!("{percent}%"),
            RollbackAt::Operator(name) => format!("{{operator: {name}}}"),
            RollbackAt::Random | RollbackAt::Sweep => word(at),
        });
        self.optional("rollback.at", at);
        self.switch("rollback.force", rollback.force);
        self.switch("rollback.onBudgetBreach", rollback.on_budget_breach);
    }

    fn reboots(&mut self, reboots: &Reboots) {
        match reboots.mode {
            ModeChoice::Always(mode) => self.put("reboots.mode", mode),
            ModeChoice::Mixed => self.put("reboots.mode", "mixed"),
        }
        self.put("reboots.delay", range(reboots.delay));
        self.put("reboots.cooldown", range(reboots.cooldown));
        self.put("reboots.startTimeout", show(reboots.start_timeout));
        self.put("reboots.recoveryTimeout", show(reboots.recovery_timeout));
        self.optional("reboots.image", reboots.image.as_ref());
        self.put("reboots.namespace", &reboots.namespace);
        self.optional("reboots.selector", reboots.selector.as_ref());
        self.set("reboots.during", reboots.during.iter().cloned());
        self.optional("reboots.max", reboots.max);
        self.switch("reboots.allowQuorumLoss", reboots.allow_quorum_loss);
        if let Some(words @ [program, ..]) = reboots.command.as_deref() {
            // A whole command line put in the program's place must not show either.
            let program = program.split_whitespace().next().unwrap_or_default();
            self.put("reboots.command", format!("{program} {}", digest(&words.join("\0"))));
        }
    }

    fn probe(&mut self, probe: &Probe) {
        let key = |name| format!("probes[{}].{name}", probe.name);
        self.optional(&key("budget"), probe.budget.map(show));
        let ProbeKind::Http(http) = &probe.kind else { return };
        let url = &http.url;
        let scheme = url.scheme_str().unwrap_or_default();
        let host = url.host().unwrap_or_default().to_lowercase();
        let usual_port = if scheme == "https" { 443 } else { 80 };
        let port = url.port_u16().filter(|port| *port != usual_port);
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        let query = url.query().map(|query| format!("?{}", digest(query))).unwrap_or_default();
        self.put(&key("url"), format!("{scheme}://{host}{port}{}{query}", url.path()));
        self.optional(&key("expectStatus"), http.expect_status);
        self.optional(&key("expectBody"), http.expect_body.as_ref());
        // The folder differs between machines that resume one drill.
        let ca_file = http.ca_file.as_ref().and_then(|path| path.file_name());
        self.optional(&key("caFile"), ca_file.map(|name| name.display()));
        self.optional(&key("tokenFrom"), http.token_from.as_ref());
    }

    fn repeat(&mut self, repeat: &Repeat) {
        self.put("repeat.times", repeat.times.map_or("forever".into(), |times| times.to_string()));
        self.put("repeat.pause", show(repeat.pause));
        self.switch("repeat.stopOnFailure", repeat.stop_on_failure);
        self.put("repeat.waitTimeout", show(repeat.wait_timeout));
        self.put("repeat.keep", repeat.keep);
        self.set("repeat.windows", repeat.windows.iter().map(Window::spelling));
    }
}

/// A choice as the drill file spells it.
fn word(choice: impl std::fmt::Debug) -> String {
    format!("{choice:?}").to_lowercase()
}

fn range(Span { min, max }: Span) -> String {
    if min == max { show(min) } else { format!("{}..{}", show(min), show(max)) }
}

impl Window {
    /// This is stored, so it never changes.
    pub fn spelling(&self) -> String {
        let name =
            |day: &jiff::civil::Weekday| keys::DAYS.get(day.to_monday_zero_offset() as usize);
        let days: Vec<_> = self.days.iter().filter_map(name).copied().collect();
        let (from, to) = (self.from.strftime("%H:%M"), self.to.strftime("%H:%M"));
        format!("{} {from}-{to} {}", days.join(" "), self.zone.iana_name().unwrap_or_default())
    }
}

fn digest(secret: &str) -> String {
    format!("sha256:{:.12}", format!("{:x}", Sha256::digest(secret)))
}
