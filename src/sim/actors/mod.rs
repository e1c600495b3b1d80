//! Everything in a cluster but its API server. The actors reach the API only through a
//! `kube::Client`, so tests can run them against a real one.
//!
//! Each actor sleeps until something that it watches changes or one of its timers is due, and then
//! reconciles its objects.

mod controllers;
mod deployments;
mod etcd;
pub mod fault_scripts;
pub mod hardware;
pub mod health;
mod impairments;
pub mod kubelet;
mod leaders;
mod machine_config;
mod machines;
mod nodes;
pub mod operators;
mod releases;
pub mod seed;
pub mod start;
pub mod upgrader;
mod version;
pub mod wakeup;
mod watch_cache;
pub mod work_queue;
pub mod workload_objects;
pub mod world;
mod writes;
