//! Tests of single functions.

mod background_writer;
mod config_repeat;
mod drill_probe_samples;
mod drill_rounds;
mod etcd_leader;
mod faults_node_pod;
mod faults_reboot;
mod redact;
mod rollout_lag;
mod snapshot_cache;
mod state_check;
mod state_gaps;
mod text;
