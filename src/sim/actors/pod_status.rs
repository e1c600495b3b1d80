//! The statuses that a pod goes through.

use serde_json::{Value, json};

use crate::sim::json::{Conditions, Json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Creating,
    Running { ready: bool },
    CannotPull,
    Crashing,
    Exited { code: u8, message: &'static str },
}

impl Status {
    pub fn apply(self, pod: &mut Value, now: String) {
        let ready = self == Self::Running { ready: true };
        let container = |spec: &Value| {
            let (name, image) = (spec["name"].text(), spec["image"].text());
            json!({
                "name": name, "image": image, "imageID": "", "ready": ready,
                "restartCount": if self == Self::Crashing { 3 } else { 0 },
                "state": self.container_state(image, &now),
            })
        };
        let containers = pod["spec"]["containers"].items().iter().map(container).collect();
        let phase = match self {
            Self::Creating | Self::CannotPull => "Pending",
            Self::Running { .. } | Self::Crashing => "Running",
            Self::Exited { .. } => "Failed",
        };
        let status = pod.slot(&["status"]);
        status.put("phase", phase.into());
        status.put("containerStatuses", containers);
        let mut conditions = Conditions::of(pod, now);
        conditions.set("PodScheduled", true, "", "");
        conditions.set("Ready", ready, if ready { "" } else { "ContainersNotReady" }, "");
    }

    fn container_state(self, image: &str, now: &str) -> Value {
        let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
        match self {
            Self::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
            Self::Running { .. } => json!({"running": {"startedAt": now}}),
            Self::CannotPull => {
                waiting("ImagePullBackOff", format!("Back-off pulling image {image:?}"))
            }
            Self::Crashing => {
                waiting("CrashLoopBackOff", "back-off restarting failed container".into())
            }
            Self::Exited { code, message } => {
                let reason = if code == 255 { "Unknown" } else { "Error" };
                let mut end = json!({"exitCode": code, "reason": reason, "finishedAt": now});
                end.put("message", (!message.is_empty()).then_some(message).into());
                json!({"terminated": end})
            }
        }
    }
}
