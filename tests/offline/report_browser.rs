//! The page in headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use upheaval::common::text::sanitize;
use upheaval::journal::{Run, Verdict};

use crate::report_story::{HOSTILE, Story, file, hostile};

const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1300,1400",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

struct Browser {
    process: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
    folder: TempDir,
}

impl Browser {
    fn open(run: &Run) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("report.html"), file(run, "report.html")).unwrap();
        // Chromium reads commands from descriptor 3 and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
            .args(FLAGS)
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}/profile", folder.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let replies = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        thread::spawn(move || {
            replies.into_iter().try_for_each(|it| sender.send(serde_json::from_slice(&it).unwrap()))
        });
        let mut browser =
            Self { process, messages, events: Vec::new(), session: None, calls: 0, folder };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": browser.address()}));
        browser.until("location.protocol == 'file:' && document.readyState == 'complete'");
        browser
    }

    fn address(&self) -> String {
        format!("file://{}/report.html", self.folder.path().display())
    }

    fn send(&mut self, mut message: Value) -> std::io::Result<()> {
        self.calls += 1;
        message["id"] = self.calls.into();
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let silent = "Chromium does not answer; put `chromium` on PATH, or name it in CHROMIUM";
        self.send(message).expect(silent);
        loop {
            let message = self.messages.recv_timeout(Duration::from_secs(120)).expect(silent);
            if message["id"] == self.calls {
                assert_eq!(message["error"], Value::Null, "{method}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    fn eval(&mut self, expression: &str) -> Value {
        let reply =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert_eq!(reply["exceptionDetails"], Value::Null, "{expression}");
        reply["result"]["value"].clone()
    }

    fn until(&mut self, condition: &str) {
        let met = (0..600).any(|_| {
            thread::sleep(Duration::from_millis(50));
            self.eval(condition) == true
        });
        assert!(met, "never true: {condition}");
    }

    /// The centre and the width of the last element that matches.
    fn find(&mut self, selector: &str) -> [f64; 3] {
        let found = self.eval(&format!(
            "{{ const it = [...document.querySelectorAll({selector:?})].pop();
               it.scrollIntoView({{block: 'center'}});
               const box = it.getBoundingClientRect();
               [box.x + box.width / 2, box.y + box.height / 2, box.width] }}"
        ));
        serde_json::from_value(found).unwrap()
    }

    fn mouse(&mut self, kind: &str, x: f64, y: f64) {
        let button = if kind == "mouseMoved" { "none" } else { "left" };
        let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    fn click(&mut self, selector: &str) {
        let [x, y, _] = self.find(selector);
        self.mouse("mousePressed", x, y);
        self.mouse("mouseReleased", x, y);
    }

    fn tooltip_of(&mut self, selector: &str) -> String {
        let [x, y, _] = self.find(selector);
        self.mouse("mouseMoved", x, y);
        self.until("!document.getElementById('tooltip').hidden");
        self.eval("document.getElementById('tooltip').innerText").as_str().unwrap().to_owned()
    }

    fn assert_quiet_and_offline(&self) {
        let of = |method: &'static str| self.events.iter().filter(move |it| it["method"] == method);
        let noise = ["Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"];
        assert_eq!(noise.into_iter().flat_map(of).next(), None);
        let urls = of("Network.requestWillBeSent").map(|it| &it["params"]["request"]["url"]);
        assert_eq!(urls.collect::<Vec<_>>(), [&json!(self.address())]);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It also ends its helpers when the pipe closes, which a kill would not let it do.
        let _ = self.send(json!({"method": "Browser.close"}));
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_zooms_and_explains_an_outage_with_no_error_and_no_request() {
    let mut story = Story::new(None);
    story.begin(50, false).end_round(Verdict::Pass).eventful_round().end_round(Verdict::Pass);
    let mut browser = Browser::open(&story.end());
    let [x, y, before] = browser.find("#lanes .outage");
    browser.mouse("mousePressed", x - 20.0, y);
    browser.mouse("mouseMoved", x + 20.0, y);
    browser.mouse("mouseReleased", x + 20.0, y);
    let dragged = browser.find("#lanes .outage")[2];
    assert!(dragged > 8.0 * before, "{before} px, then {dragged} px");
    assert_eq!(
        browser.tooltip_of("#lanes .outage"),
        "kube-api-new-connections: outage\n09:01:00.0 to 09:01:01.4 (1.4s)\n\
         Likely cause: our reboot of master-0. connection refused"
    );
    browser.click("button[data-key='+']");
    assert!((browser.find("#lanes .outage")[2] / dragged - 2.0).abs() < 0.05);
    browser.click("button[data-key='0']");
    assert_eq!(browser.find("#lanes .outage")[2], before);

    browser.click(".outages a");
    browser.until("document.querySelector('#lanes .excused').getAttribute('width') > 30");
    browser.click("a[href='#round=1']");
    browser.until("document.querySelector('section:not([hidden])').dataset.round == 1");
    assert_eq!(browser.eval("document.querySelectorAll('#lanes .outage').length"), 0);
    browser.assert_quiet_and_offline();
}

#[test]
#[ignore = "needs Chromium"]
fn a_hostile_message_is_only_text_in_the_browser() {
    let mut browser = Browser::open(&hostile().run());
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let expected = squeezed(&sanitize(HOSTILE));
    assert!(squeezed(&browser.tooltip_of("#lanes .degraded")).ends_with(&expected));
    let reason = browser.eval("document.getElementById('reason').innerText");
    assert_eq!(squeezed(reason.as_str().unwrap()), expected);
    assert_eq!(browser.eval("[document.title, document.images.length]"), json!(["FAIL: story", 0]));
    browser.assert_quiet_and_offline();
}

#[test]
#[ignore = "needs Chromium"]
fn the_trends_show_each_round_and_where_it_rolled_back() {
    let mut story = Story::new(None);
    story.eventful_round().end_round(Verdict::Pass).eventful_round().end_round(Verdict::Fail);
    let mut browser = Browser::open(&story.end());
    assert_eq!(browser.tooltip_of("#trends .wide .pass"), "Rolled back at 51.5%: pass\nRound 1");
    assert!(
        browser
            .tooltip_of("#trends figure:first-child .pass")
            .starts_with("Round 1: pass\nUpgrade: ")
    );
    assert_eq!(browser.eval("document.querySelectorAll('#trends .wide .fail').length"), 1);
    browser.assert_quiet_and_offline();
}

#[test]
#[ignore = "needs Chromium"]
fn a_failure_can_be_read_on_a_phone_and_by_keyboard() {
    let mut browser =
        Browser::open(&Story::new(None).eventful_round().end_round(Verdict::Fail).end());
    let phone = json!({"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    browser.until("width < 390");
    let is_cut = "[...document.querySelectorAll('#lanes text, #legend path')].some((it) => it.getBBox().x < 0)";
    assert_eq!(browser.eval(is_cut), false);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.click("#failure a");
    browser.until("document.querySelector('#lanes .check-failed').getBoundingClientRect().bottom < innerHeight");
    browser.eval("lanes.focus()");
    let mut tips = Vec::new();
    for _ in 0..browser.eval("marks.length").as_u64().unwrap() {
        browser.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "n"}));
        tips.push(browser.eval("tooltip.hidden || tooltip.innerText").as_str().unwrap().to_owned());
    }
    assert!(tips.iter().any(|tip| tip.contains(": fail\n")), "{tips:?}");

    browser.eval("location.hash = 'round=7'");
    browser.until("noRound.innerText.includes('no timeline of round 7') && !document.querySelector('section:not([hidden])')");
}
