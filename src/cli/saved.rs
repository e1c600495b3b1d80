//! `--from`: saved objects in place of a cluster.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::Value;

use super::{Failure, terminal};
use crate::{
    cluster::Collection,
    drill::{
        snapshot::{Object, Snapshot, Source, Trouble},
        text::plain,
    },
    input::dump,
};

pub struct Saved(pub dump::Dump);

/// Of the sources that can come from files.
pub fn kind_of(source: &Source) -> Option<&'static str> {
    match source {
        Source::EtcdPods | Source::ApiServerPods => Some("Pod"),
        Source::Checkpoint => Some("ConfigMap"),
        _ => source.saved_as().map(|saved| saved.kind),
    }
}

/// Whether a list of `source` would have had this object of its kind.
fn selects(source: &Source, object: &Value) -> bool {
    let Collection { namespace, name, .. } = Collection::of(source);
    let metadata = &object["metadata"];
    let labelled = match source {
        Source::Role(role) => metadata["labels"].get(role).is_some(),
        Source::EtcdPods => metadata["labels"]["component"] == "etcd",
        Source::ApiServerPods => metadata["labels"]["component"] == "kube-apiserver",
        _ => true,
    };
    labelled
        && namespace.is_none_or(|namespace| metadata["namespace"] == namespace)
        && name.is_none_or(|name| metadata["name"] == name)
}

impl Saved {
    pub fn read(paths: &[PathBuf], kinds: &[&str]) -> Result<Self, Failure> {
        let dump = dump::read(paths, |kind| kinds.contains(&kind)).map_err(Failure::usage)?;
        dump.warnings
            .iter()
            .for_each(|line| terminal::remark(&format!("warning: {}", plain(line))));
        Ok(Self(dump))
    }

    pub fn of_kind(&self, wanted: &str) -> impl Iterator<Item = &Value> {
        self.0.objects.iter().filter(move |(kind, _)| kind == wanted).map(|(_, object)| object)
    }

    /// A source that the files do not have stays unread, which is not the same as empty.
    pub fn snapshot(&self, sources: &[Source]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (source, kind) in sources.iter().filter_map(|it| Some((it, kind_of(it)?))) {
            let (mut objects, mut unreadable) = (Vec::new(), None);
            for saved in self.of_kind(kind).filter(|saved| selects(source, saved)) {
                match Object::parse(source, saved) {
                    Ok(object) => objects.push(object),
                    Err(error) => {
                        unreadable = Some(format!("{}: {error}", saved["metadata"]["name"]))
                    }
                }
            }
            // Saved nodes of which none has this role show that there is none.
            if !objects.is_empty() || kind == "Node" && self.of_kind(kind).next().is_some() {
                snapshot.replace(source, objects, "");
            }
            if let Some(message) = unreadable {
                let trouble =
                    Trouble { since: Timestamp::UNIX_EPOCH, denied: false, ours: false, message };
                snapshot.set_trouble(source, trouble);
            }
        }
        snapshot
    }
}
