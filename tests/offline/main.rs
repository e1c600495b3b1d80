//! Tests that need no server.
#![cfg(test)]

#[path = "../common/api_checks.rs"]
mod api_checks;
mod audit;
mod check_canaries;
mod check_consistency;
mod checks;
mod cli;
mod config;
mod config_input;
mod config_kubeconfig;
mod config_properties;
mod config_slips;
mod config_upgrades;
mod drill_faults;
mod drill_hold;
mod drill_programs;
mod drill_reboots;
mod drill_repeat;
mod drill_rounds;
mod expressions;
mod first_run;
mod harness;
mod lab;
#[path = "../common/large_files.rs"]
mod large_files;
mod left_as_found;
mod many_workloads;
mod memory_limits;
mod modules;
mod place;
#[path = "../common/planted_secrets.rs"]
mod planted_secrets;
mod prompt_failures;
mod quorum;
mod replay;
mod report;
mod report_browser;
mod report_command;
mod report_story;
mod rollback_point;
mod rollout_triggers;
mod secrets;
mod serve;
mod shorthand;
mod shrink;
mod sim_api;
mod sim_traces;
mod sim_workloads;
mod sim_world;
mod soak;
mod status;
mod survival;
mod survival_formats;
mod survival_lease;
mod survival_outages;
mod sweep;
mod terminal;
mod topologies;
mod traces;
mod trends;
mod units;
mod verdict_health;
mod verdict_interference;
mod verdict_time;
mod whole_cluster;
