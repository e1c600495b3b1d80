//! backend-disruption.json: the outages of each probe, as OpenShift CI's tools read them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::common::text::sanitize;
use crate::common::time::{format_duration, format_time};
use crate::config::API_PROBE_REUSED;
use crate::journal::{Outage, Run};
use crate::report::round_view::RoundView;
use crate::report::{layout, round_view, wording};

#[derive(Serialize)]
struct DisruptionsJson<'a> {
    #[serde(rename = "BackendDisruptions")]
    backends: BTreeMap<&'a str, BackendJson<'a>>,
    simulated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lab: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct BackendJson<'a> {
    backend_name: &'a str,
    connection_type: &'a str,
    disrupted_duration: String,
    disruption_messages: Vec<Box<str>>,
    name: &'a str,
}

pub fn connection_type(probe: &str) -> &'static str {
    if probe == API_PROBE_REUSED { "Reused" } else { "New" }
}

pub fn outage_message(view: RoundView, outage: &Outage) -> String {
    let length = format_duration(view.outage_length(outage));
    wording::with_detail(format!("{} did not answer for {length}", outage.probe), &outage.error)
}

fn to_json<'a>(run: &Run, probe: &'a str) -> BackendJson<'a> {
    let messages = round_view::round_views(run).flat_map(|view| {
        view.round.outages_of(probe).filter(|outage| outage.is_counted()).map(move |outage| {
            let from = format_time(outage.from);
            let cause = wording::describe_outage_cause(&outage.cause);
            sanitize(&format!("{from} {} (cause: {cause})", outage_message(view, outage))).into()
        })
    });
    BackendJson {
        backend_name: probe,
        connection_type: connection_type(probe),
        disrupted_duration: format!("{}s", wording::seconds(round_view::downtime(run, probe))),
        disruption_messages: messages.collect(),
        name: probe,
    }
}

pub fn write_disruptions(run: &Run, to: &mut dyn Write) -> io::Result<()> {
    let backends =
        round_view::probes(run).into_iter().map(|probe| (probe, to_json(run, probe))).collect();
    layout::write_json(
        &DisruptionsJson {
            backends,
            simulated: run.header.simulated.is_some(),
            lab: run.header.lab.as_deref(),
        },
        to,
    )
}
