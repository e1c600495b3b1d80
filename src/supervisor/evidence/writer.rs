//! Writes the evidence of each round's first failure, beside whatever the driver does next.

use std::path::Path;
use std::sync::Arc;

use super::{EvidenceFile, FailureCapture, fetch_evidence};
use crate::journal::Event;
use crate::supervisor::helper_program;
use crate::supervisor::session::Session;

pub async fn keep_writing_evidence(session: Arc<Session>) {
    loop {
        let capture = session.wait_for(|state| state.evidence.clone()).await;
        let files = fetch_and_write(&session, &capture).await;
        session.update(|state| state.evidence = None);
        session.record([Event::EvidenceKept { files }]);
    }
}

/// Returns the files' paths in the output folder.
async fn fetch_and_write(session: &Session, capture: &FailureCapture) -> Vec<String> {
    let context = &session.context;
    let folder = format!("evidence/round-{}", capture.round);
    let mut paths = Vec::new();
    let mut keep = |files: Vec<EvidenceFile>| {
        for EvidenceFile { name, text } in files {
            paths.push(format!("{folder}/{name}"));
            context.disk.replace_in_background(&format!("{folder}/{name}"), text.into_bytes());
        }
    };
    keep(capture.evidence_files());
    // On connections of its own, so that a call that hangs does not cost the rollback its own.
    let api = crate::cluster::Api::new(context.world.api());
    keep(fetch_evidence(&api, capture).await);
    if let Some(settings) = &context.drill.evidence {
        let dir = Path::new(&context.disk.describe()).join(&folder);
        let dir = std::path::absolute(dir).unwrap_or_default();
        let fill_in = |word: &String| word.replace("{dir}", &dir.to_string_lossy());
        let arguments = Vec::from_iter(settings.collect.iter().map(fill_in));
        let invocation = context.invocation(&arguments, capture.round);
        let output = invocation.output.clone();
        if let Err(failure) = helper_program::invoke(context, invocation, settings.timeout).await {
            let message = format!("`evidence.collect` {}", failure.detail);
            session.record([Event::Notice { message }]);
        }
        keep(vec![EvidenceFile::new("collector.log".to_owned(), &output.tail())]);
    }
    paths.sort();
    paths.dedup();
    paths
}
