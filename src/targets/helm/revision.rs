//! One revision of a release, as Helm stores it in a Secret: JSON, in gzip, in base64.

use std::collections::BTreeMap;
use std::io::{Read, Write as _};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::settings::HelmSettings;
use crate::cluster::effect::Write;

/// The limit on a revision once it is unpacked.
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub struct Revision<'a> {
    pub number: u64,
    pub status: &'a str,
    secret: &'a Value,
}

/// A revision's fields. Those that we do not change are stored again byte for byte.
#[derive(Default)]
pub struct RevisionContents(BTreeMap<String, Box<RawValue>>);

impl<'a> Revision<'a> {
    pub fn from_secret(secret: &'a Value) -> Option<Self> {
        let labels = &secret["metadata"]["labels"];
        let number = labels["version"].as_str()?.parse().ok()?;
        Some(Self { number, status: labels["status"].as_str()?, secret })
    }

    pub fn metadata_field(self, field: &str) -> String {
        self.secret["metadata"][field].as_str().unwrap_or_default().to_owned()
    }

    /// The error does not quote the Secret, which holds the release's values.
    pub fn unpack(self) -> Result<RevisionContents, String> {
        let Some(stored) = self.secret["data"]["release"].as_str() else {
            return Ok(RevisionContents::default());
        };
        let unpack = || {
            // Helm's own base64 is inside that of the Secret.
            let packed = BASE64.decode(BASE64.decode(stored).ok()?).ok()?;
            let mut json = Vec::new();
            GzDecoder::new(&packed[..]).take(MAX_BYTES).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok().map(RevisionContents)
        };
        unpack().ok_or_else(|| format!("revision {} is not in Helm's known format", self.number))
    }

    /// Stores these contents, unless the Secret has changed since it was read.
    pub fn secret_patch(
        self,
        helm: &HelmSettings,
        contents: &RevisionContents,
        status: &str,
    ) -> Result<Write, String> {
        let pack = || {
            let mut packed = GzEncoder::new(Vec::new(), Compression::best());
            packed.write_all(&serde_json::to_vec(&contents.0)?)?;
            packed.finish()
        };
        let packed = pack().map_err(|error| format!("cannot pack the revision: {error}"))?;
        let metadata = json!({
            "resourceVersion": self.metadata_field("resourceVersion"),
            "labels": {"status": status},
            // This keeps our name out of the Secret. Helm only ever replaces it whole.
            "managedFields": [{}],
        });
        let data = json!({"release": BASE64.encode(BASE64.encode(packed))});
        let body = json!({"metadata": metadata, "data": data});
        Ok(Write::Merge { source: helm.revision_source(), name: self.metadata_field("name"), body })
    }
}

impl RevisionContents {
    pub fn field<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.0.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    fn set(&mut self, name: &str, value: &Value) {
        self.0.extend(to_raw_value(value).map(|raw| (name.to_owned(), raw)));
    }

    pub fn is_applied_server_side(&self) -> bool {
        self.field::<String>("apply_method") == "ssa"
    }

    pub fn set_manifest<'a>(&mut self, objects: impl Iterator<Item = &'a Value>) {
        let text = String::from_iter(objects.map(|object| format!("---\n{object}\n")));
        self.set("manifest", &text.into());
    }

    pub fn set_failed(&mut self, description: &str) {
        let mut info: Value = self.field("info");
        json_patch::merge(&mut info, &json!({"status": "failed", "description": description}));
        self.set("info", &info);
    }
}
