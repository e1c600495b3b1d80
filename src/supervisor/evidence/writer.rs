//! Writes the evidence of each round's first failure, beside whatever the driver does next.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::journal::Event;
use crate::supervisor::evidence::{Capture, EvidenceFile, Fetcher};
use crate::supervisor::helper_program;
use crate::supervisor::program::ProgramOutput;
use crate::supervisor::session::Session;

const FETCH_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn run(session: Arc<Session>) {
    loop {
        let changed = session.changed();
        match session.read(|state| state.evidence.clone()) {
            Some(capture) => {
                let files = write(&session, &capture).await;
                session.update(|state| state.evidence = None);
                session.record([Event::EvidenceKept { files }]);
            }
            None => changed.await,
        }
    }
}

/// A round's reports link to its evidence, so they wait for this.
pub async fn until_written(session: &Session) {
    while let changed = session.changed()
        && session.read(|state| state.evidence.is_some())
    {
        changed.await;
    }
}

/// Returns the files' paths in the output folder.
async fn write(session: &Session, capture: &Capture) -> Vec<String> {
    let context = &session.context;
    let folder = format!("evidence/round-{}", capture.round);
    let mut paths = Vec::new();
    let mut keep = |files: Vec<EvidenceFile>| {
        for EvidenceFile { name, text } in files {
            paths.push(format!("{folder}/{name}"));
            context.disk.replace_later(&format!("{folder}/{name}"), text.into_bytes());
        }
    };
    keep(capture.files());
    // On connections of its own, so that a call that hangs does not cost the rollback its own.
    let api = crate::cluster::Api::new(context.world.api());
    let fetcher = Fetcher::new(&api);
    let _ = timeout(FETCH_TIMEOUT, fetcher.fetch(capture)).await;
    keep(fetcher.into_files());
    if let Some(settings) = &context.drill.evidence {
        let dir = std::path::absolute(Path::new(&context.disk.describe()).join(&folder))
            .unwrap_or_default();
        let arguments = Vec::from_iter(
            settings.collect.iter().map(|word| word.replace("{dir}", &dir.to_string_lossy())),
        );
        let output = ProgramOutput::default();
        if let Err(failure) =
            helper_program::run(context, &arguments, capture.round, settings.timeout, &output).await
        {
            session.record([Event::Notice {
                message: format!("`evidence.collect` {}", failure.detail),
            }]);
        }
        keep(vec![EvidenceFile::new("collector.log".to_owned(), &output.tail())]);
    }
    paths.sort();
    paths.dedup();
    paths
}
