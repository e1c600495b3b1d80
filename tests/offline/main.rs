//! Tests that need no server.
#![cfg(test)]

mod config;
mod config_input;
mod config_kubeconfig;
mod config_properties;
mod config_slips;
mod report;
mod report_browser;
mod report_story;
mod serve;
