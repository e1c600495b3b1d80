//! The entries of `upgrade.workloads`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serializer};
use serde_json::json;

use crate::cluster::objects::{WorkloadId, WorkloadKind, WorkloadObject};
use crate::config::{
    As, DnsLabel, Field, InvalidValue, KeyError, ObjectName, closest_spelling, dns_label, invalid,
    parse_image, quoted, text_schema, text_value, whole_number, whole_number_schema,
};

/// Images by container name.
pub type Images = BTreeMap<String, String>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct WorkloadEntry {
    /// The workload's kind.
    kind: WorkloadKind,
    /// The workload's namespace.
    #[serde(with = "As::<DnsLabel>")]
    namespace: String,
    /// The workload's name.
    #[serde(with = "As::<ObjectName>")]
    name: String,
    /// New images by container name, init containers included.
    #[schemars(extend("minProperties" = 1, "additionalProperties" = text_schema()))]
    images: Images,
    /// Equal stages go together, lower ones first. If left out: the order listed.
    #[serde(default, with = "As::<Option<Stage>>")]
    stage: Option<u32>,
}

text_value!(Stage: u32, |text| whole_number(text, 0..=u32::MAX), Clone::clone, whole_number_schema(0, u32::MAX.into()));

/// An entry that has been validated.
#[derive(Debug, Clone)]
pub struct WorkloadUpgrade {
    pub id: WorkloadId,
    /// The new images. There is at least one.
    pub images: Images,
    pub stage: u32,
}

/// Returns the entries sorted by stage.
pub fn validate(
    entries: Vec<WorkloadEntry>,
    list: &Field,
) -> Result<Vec<WorkloadUpgrade>, KeyError> {
    if entries.is_empty() {
        return Err(list.refuse("the list is empty", "name a workload"));
    }
    let staged = entries.iter().any(|entry| entry.stage.is_some());
    let mut seen = BTreeSet::new();
    let mut upgrades = Vec::new();
    let fields = list.items().unwrap_or_default();
    for ((entry, field), position) in entries.into_iter().zip(fields).zip(1..) {
        let WorkloadEntry { kind, namespace, name, mut images, stage } = entry;
        let id = WorkloadId { kind, namespace, name };
        if !seen.insert(id.clone()) {
            let fix = "put all of its images in one entry";
            return Err(field.key("name").refuse(format!("{id} is listed twice"), fix));
        }
        if staged && stage.is_none() {
            let fix = "give every entry a `stage`, or none for the order listed";
            return Err(field.refuse("other entries have a `stage`, and this has none", fix));
        }
        if images.is_empty() {
            let fix = "give new images by container name, like `images: {api: \"shop/api:2\"}`";
            return Err(field.key("images").refuse("no image is given", fix));
        }
        for (container, text) in &mut images {
            let checked = dns_label(container).and_then(|_| parse_image(text.trim()));
            *text = checked.map_err(|error| field.key("images").key(container).locate(error))?;
        }
        upgrades.push(WorkloadUpgrade { id, images, stage: stage.unwrap_or(position) });
    }
    upgrades.sort_by_key(|upgrade| upgrade.stage);
    Ok(upgrades)
}

pub fn serialize_upgrades<S: Serializer>(
    upgrades: &[WorkloadUpgrade],
    to: S,
) -> Result<S::Ok, S::Error> {
    let stages: BTreeSet<_> = upgrades.iter().map(|upgrade| upgrade.stage).collect();
    to.collect_seq(upgrades.iter().map(|upgrade| {
        let images = BTreeSet::from_iter(upgrade.images.iter().map(|(name, image)| format!("{name}={image}")));
        // Only the order of stages matters, not their numbers.
        json!({"name": upgrade.id.to_string(), "images": images, "stage": stages.range(..=upgrade.stage).count()})
    }))
}

pub fn resolve_workload_name(
    upgrades: &[WorkloadUpgrade],
    name: &str,
) -> Result<String, InvalidValue> {
    let spellings = |id: &WorkloadId| {
        [id.name.clone(), format!("{}/{}", id.namespace, id.name), id.to_string()]
    };
    let ids = || upgrades.iter().map(|upgrade| &upgrade.id);
    let meant = ids().filter(|id| spellings(id).iter().any(|spelling| spelling == name));
    match &Vec::from_iter(meant.map(ToString::to_string))[..] {
        [only] => Ok(only.clone()),
        [] => {
            let all: Vec<_> = ids().flat_map(spellings).collect();
            let fix = match closest_spelling(name, all.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "write its NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME".into(),
            };
            Err(invalid(format!("{} is not in `upgrade.workloads`", quoted(name)), fix))
        }
        several => {
            let cause = format!("{} could mean more than one workload", quoted(name));
            Err(invalid(cause, format!("write one of {}", several.join(", "))))
        }
    }
}

impl WorkloadUpgrade {
    /// The current images of the containers that this entry names.
    pub fn current_images(&self, controller: &WorkloadObject) -> Images {
        let mut images = controller.spec.template.spec.images();
        images.retain(|container, _| self.images.contains_key(container));
        images
    }
}
