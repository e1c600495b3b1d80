//! The checks' records in the cluster, for a resume without the folder. Each is split over ConfigMaps.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::api::ListParams;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::objects::{Collection, OWN_NAMESPACE, our_config_map};
use crate::cluster::{Api, ApiResult};

const LABEL: &str = "upheaval.dev/check-record";
/// A ConfigMap holds 1 MiB.
const PIECE_BYTES: usize = 700 << 10;
/// This bounds what a drill adds to etcd.
const MAX_PIECES: usize = 80;

pub fn all_pieces() -> Collection {
    config_maps().labelled(LABEL)
}

fn config_maps() -> Collection {
    Collection::CONFIG_MAPS.within(OWN_NAMESPACE)
}

fn piece_name(record: &str, index: usize) -> String {
    format!("upheaval-record-{record}-{index}")
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:.32x}", Sha256::digest(bytes))
}

/// The ConfigMaps that hold the record, or why it is too large.
pub fn split_into_pieces(
    record: &str,
    bytes: &[u8],
) -> Result<impl Iterator<Item = Value>, String> {
    let count = bytes.len().div_ceil(PIECE_BYTES);
    if count > MAX_PIECES {
        return Err(format!("it is over {} MiB", (MAX_PIECES * PIECE_BYTES) >> 20));
    }
    let whole = json!({"pieces": count.to_string(), "checksum": checksum(bytes)});
    Ok(bytes.chunks(PIECE_BYTES).enumerate().map(move |(index, chunk)| {
        let mut piece = our_config_map(&piece_name(record, index), whole.clone());
        piece["metadata"]["labels"][LABEL] = record.into();
        piece["binaryData"] = json!({"piece": STANDARD.encode(chunk)});
        piece
    }))
}

/// Returns false if the piece does not exist yet.
pub async fn replace_piece(api: &Api, piece: &Value) -> ApiResult<bool> {
    let name = piece["metadata"]["name"].as_str().unwrap_or_default();
    api.call_if_exists(config_maps().replace(name, piece)).await
}

pub async fn create_piece(api: &Api, piece: &Value) -> ApiResult<()> {
    // The clean-up finds the pieces by a list, so none is made without the right to that.
    api.call::<IgnoredAny>(all_pieces().list(ListParams::default().limit(1))).await?;
    api.call::<IgnoredAny>(config_maps().create(piece)).await.map(drop)
}

/// `None` if a piece is missing, or is of another record.
pub async fn read_record(api: &Api, record: &str) -> ApiResult<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    for index in 0..MAX_PIECES {
        let get = config_maps().get(&piece_name(record, index));
        let Some(piece) = api.find::<Value>(get).await? else { break };
        let text = piece["binaryData"]["piece"].as_str().unwrap_or_default();
        bytes.extend(STANDARD.decode(text).unwrap_or_default());
        if piece["data"]["pieces"].as_str().and_then(|count| count.parse().ok()) == Some(index + 1)
        {
            return Ok((piece["data"]["checksum"] == checksum(&bytes)).then_some(bytes));
        }
    }
    Ok(None)
}
