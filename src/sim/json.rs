//! Reading and writing Kubernetes objects as plain JSON. What is absent reads as empty.

use std::ops::Index;

use serde_json::{Value, json};

/// Namespace and name. The namespace of a cluster-wide object is empty.
pub type Key = (String, String);

pub fn key(namespace: &str, name: &str) -> Key {
    (namespace.into(), name.into())
}

pub trait ObjectJsonExt: for<'a> Index<&'a str, Output = Value> {
    fn text(&self) -> &str;
    fn int(&self) -> i64;
    fn items(&self) -> &[Value];
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The value at `path`. Missing parents are created.
    fn path_mut(&mut self, path: &[&str]) -> &mut Value;
    fn take_field(&mut self, field: &str) -> Value;
    /// Sets a field, or removes it when the value is null.
    fn put(&mut self, field: &str, value: impl Into<Value>);

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn key(&self) -> Key {
        key(self["metadata"]["namespace"].text(), self.name())
    }

    fn label(&self, name: &str) -> &str {
        self["metadata"]["labels"][name].text()
    }

    fn terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn condition(&self, kind: &str) -> &Value {
        let conditions = self["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Whether the condition is there and True.
    fn is(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }
}

impl ObjectJsonExt for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn path_mut(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(self, |parent, field| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[*field]
        })
    }

    fn take_field(&mut self, field: &str) -> Value {
        self.as_object_mut().and_then(|fields| fields.remove(field)).unwrap_or_default()
    }

    fn put(&mut self, field: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {
                self.take_field(field);
            }
            value => *self.path_mut(&[field]) = value,
        }
    }
}

/// Edits an object's conditions. A transition time moves only when the status does.
pub struct ConditionEditor<'a> {
    list: &'a mut Value,
    now: String,
}

impl<'a> ConditionEditor<'a> {
    pub fn new(object: &'a mut Value, now: String) -> Self {
        Self { list: object.path_mut(&["status", "conditions"]), now }
    }

    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        self.set_status(kind, if holds { "True" } else { "False" }, reason, message);
    }

    pub fn set_status(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        if !self.list.is_array() {
            *self.list = json!([]);
        }
        let Value::Array(list) = self.list else { return };
        if !list.iter().any(|condition| condition["type"] == kind) {
            list.push(json!({"type": kind}));
        }
        for condition in list.iter_mut().filter(|condition| condition["type"] == kind) {
            if condition["status"] != status {
                condition.put("status", status);
                condition.put("lastTransitionTime", self.now.as_str());
            }
            for (field, text) in [("reason", reason), ("message", message)] {
                condition.put(field, (!text.is_empty()).then_some(text));
            }
        }
    }

    pub fn remove(&mut self, kind: &str) {
        if let Value::Array(list) = self.list {
            list.retain(|condition| condition["type"] != kind);
        }
    }
}

pub const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// Returns the image without the digest that an admission webhook may have added.
pub fn without_digest(image: &str) -> &str {
    image.split_once('@').map_or(image, |(name, _)| name)
}

/// A variable in the environment of the pod's first container.
pub fn env_variable<'a>(pod: &'a Value, name: &str) -> Option<&'a str> {
    let variables = pod["spec"]["containers"][0]["env"].items();
    Some(variables.iter().find(|variable| variable["name"] == name)?["value"].text())
}

/// Each container's name and image in a pod's spec.
pub fn images(pod_spec: &Value) -> impl Iterator<Item = (&str, &str)> {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| pod_spec[list].items());
    containers.map(|container| (container["name"].text(), container["image"].text()))
}
