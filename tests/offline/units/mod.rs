//! Tests of single functions.

mod background_writer;
mod config_repeat;
mod drill_rounds;
mod etcd_leader;
mod faults_node_pod;
mod faults_reboot;
mod journal_check;
mod journal_gaps;
mod probe_samples;
mod redact;
mod rollout_lag;
mod snapshot_cache;
mod text;
