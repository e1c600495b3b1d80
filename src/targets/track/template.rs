//! Whether a workload's stored template is the original or the upgrade's.
//!
//! Other controllers write to templates too, so a hash of the whole would never return to what it was.

use std::collections::{BTreeMap, BTreeSet};

use super::TemplateBaseline;
use crate::cluster::objects::{
    FieldId, RolloutTrigger, SpecChange, TemplateField, TemplateFields, stable_hash, without_digest,
};
use crate::health::workloads::WorkloadWithPods;

/// How a template differs from the one that the round began with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TemplateDifference {
    /// In nothing that the upgrade can have changed.
    None,
    Upgraded,
    /// Only in restart times, hashes of configuration, or digests after tags. Anyone may have set them.
    OnlyTriggers,
}

/// The fields that a chart sets. The triggers that it leaves alone are for others to set.
fn chart_fields(change: &SpecChange) -> BTreeSet<FieldId> {
    let old = TemplateFields::from_template(&change.old["template"]);
    let new = TemplateFields::from_template(&change.new["template"]);
    let fields = old.0.iter().chain(&new.0);
    let set = fields.filter(|(id, field)| field.trigger.is_none() || old.differs_at(&new, **id));
    set.map(|(id, _)| *id).collect()
}

/// Whether the upgrade will store another template than the `live` one. `None` if the server has not said.
pub fn changes_stored_template(change: &SpecChange, live: WorkloadWithPods) -> Option<bool> {
    let (old, new) = change.stored_templates.as_ref()?;
    let old = TemplateFields::from_template(old);
    let new = TemplateFields::from_template(new);
    let live = live.controller.template_fields();
    let mut fields = chart_fields(change).into_iter();
    Some(fields.any(|id| new.differs_at(&old, id) && new.differs_at(live, id)))
}

fn hash_of_images(images: &BTreeMap<String, String>) -> String {
    let images = Vec::from_iter(images.values().map(|image| without_digest(image)));
    format!("{:x}", stable_hash(&images.join(" ")))
}

/// Hashes of parts of a template. Each covers all the compared fields, so that no one value can be guessed.
struct TemplateHasher<'a> {
    fields: &'a TemplateFields,
    chart_fields: Option<&'a BTreeSet<FieldId>>,
}

impl TemplateHasher<'_> {
    /// `part` gives a field's hash, or 0 to leave it out. It is told whether the field is compared.
    fn hash(&self, part: impl Fn(&TemplateField, bool) -> u64) -> String {
        let parts = self.fields.0.iter().map(|(id, field)| {
            part(field, self.chart_fields.map_or(field.trigger.is_none(), |set| set.contains(id)))
        });
        format!("{:x}", stable_hash(&parts.fold(0, u64::wrapping_add).to_string()))
    }

    fn content(&self) -> String {
        self.hash(|field, is_compared| if is_compared { field.hash } else { 0 })
    }

    fn unpinned_content_and(&self, is_wanted: fn(&TemplateField) -> bool) -> String {
        self.hash(
            |field, is_compared| {
                if is_compared || is_wanted(field) { field.unpinned_hash } else { 0 }
            },
        )
    }

    fn with_own_triggers(&self) -> String {
        self.unpinned_content_and(|field| field.is_own_annotation)
    }

    fn with_config_hashes(&self) -> String {
        self.unpinned_content_and(|field| field.trigger == Some(RolloutTrigger::ConfigHash))
    }
}

impl TemplateBaseline {
    /// `change` is known for a chart.
    pub(super) fn new(live: WorkloadWithPods, change: Option<&SpecChange>) -> Self {
        let chart_fields = change.map(chart_fields);
        let fields = live.controller.template_fields();
        let hasher = TemplateHasher { fields, chart_fields: chart_fields.as_ref() };
        let images = live.controller.spec.template.spec.images();
        let pod_images = live.typical_pod().map_or(&images, |pod| &pod.summary.images);
        Self {
            content: hasher.content(),
            with_own_triggers: hasher.with_own_triggers(),
            with_config_hashes: hasher.with_config_hashes(),
            images: hash_of_images(&images),
            pod_images: hash_of_images(pod_images),
            chart_fields,
        }
    }

    fn hasher<'a>(&'a self, live: WorkloadWithPods<'a>) -> TemplateHasher<'a> {
        let fields = live.controller.template_fields();
        TemplateHasher { fields, chart_fields: self.chart_fields.as_ref() }
    }

    /// For a template that is not exactly the original.
    pub(super) fn compare(&self, live: WorkloadWithPods) -> TemplateDifference {
        let hasher = self.hasher(live);
        let is_same = hasher.content() == self.content;
        if is_same && self.chart_fields.is_some() {
            TemplateDifference::None
        } else if is_same || hasher.unpinned_content_and(|_| false) == self.content {
            TemplateDifference::OnlyTriggers
        } else {
            TemplateDifference::Upgraded
        }
    }

    /// Whether a chart, the workload's creator or upheaval has changed a trigger.
    pub(super) fn has_new_own_trigger(&self, live: WorkloadWithPods) -> bool {
        self.chart_fields.is_some()
            || self.hasher(live).with_own_triggers() != self.with_own_triggers
    }

    /// Whether a hash of the configuration, or an image's digest, has changed.
    pub(super) fn has_new_hash(&self, live: WorkloadWithPods) -> bool {
        let hasher = self.hasher(live);
        hasher.with_config_hashes() != self.with_config_hashes || hasher.content() != self.content
    }

    pub(super) fn has_new_images(&self, live: WorkloadWithPods) -> bool {
        hash_of_images(&live.controller.spec.template.spec.images()) != self.images
    }

    pub(super) fn are_original_pod_images(&self, images: &BTreeMap<String, String>) -> bool {
        hash_of_images(images) == self.pod_images
    }
}
