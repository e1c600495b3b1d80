//! The built binary against a real API server. The simulator's actors play the rest of the
//! cluster, so no pod is ever run. The servers are those of the product's lab.
#![cfg(test)]

#[path = "../common/api_checks.rs"]
mod api_checks;
mod checks;
mod command;
#[path = "../common/control_plane.rs"]
mod control_plane;
mod daemon;
mod drills;
mod early_refusals;
mod erased_history;
mod faults;
mod first_drill;
mod good_upgrades;
mod helm;
mod kubeconfig;
mod lab;
mod local_lab;
mod loss;
mod many_workloads;
mod masters;
mod own_trouble;
mod partial_answers;
mod patch;
mod patch_record;
#[path = "../common/planted_secrets.rs"]
mod planted_secrets;
mod preflight;
mod probes;
mod programs;
mod prompt_failures;
mod rbac;
mod replay;
mod secrets;
mod status;
mod stored;
mod survival;
mod verdicts;
mod way_back;
mod whole_cluster;
mod workloads;
