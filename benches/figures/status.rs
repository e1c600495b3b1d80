//! `upheaval status` beside `oc adm upgrade status`, on the dump of a cluster in mid-upgrade.

use std::path::PathBuf;

use crate::lab::{self, BINARY, Lab, Result, percentile};

const RUNS: usize = 21;

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    lab.load_dump("4.16.0-compact").await?;
    let contenders: [(PathBuf, &[&str], &str); 2] = [
        (BINARY.into(), &["status"], "30 of 33"),
        (lab::tool("oc")?, &["adm", "upgrade", "status"], "30 operators updated"),
    ];
    let mut figures = [(Vec::new(), Vec::new()), (Vec::new(), Vec::new())];
    for _ in 0..RUNS {
        for ((program, arguments, expected), (millis, peaks)) in contenders.iter().zip(&mut figures)
        {
            let usage = lab.measure(program, arguments).await?;
            if !usage.output.contains(expected) {
                return Err(format!(
                    "{} did not print {expected}:\n{}",
                    program.display(),
                    usage.output
                )
                .into());
            }
            millis.push(usage.seconds * 1000.0);
            peaks.push(usage.peak_mebibytes);
        }
    }
    for (name, (mut millis, mut peaks)) in ["upheaval", "oc"].into_iter().zip(figures) {
        println!(
            "{name}: {:.0} ms, {:.1} MiB, medians of {RUNS}",
            percentile(&mut millis, 50),
            percentile(&mut peaks, 50)
        );
    }
    Ok(())
}
