//! Lists the cluster once for all the checks that read every object.

use super::session::Session;
use crate::checks::{ObjectReader, RoundHost};
use crate::cluster::pace::RequestPacer;
use crate::cluster::scan::{ClusterScan, ObjectVisitor};
use crate::journal::Event;

pub type BegunReader<'a> = Result<Box<dyn ObjectReader + 'a>, String>;

/// Returns, for each reader, what it has found or why it could not look.
pub async fn read_every_object<'a>(
    session: &Session,
    mut readers: Vec<BegunReader<'a>>,
) -> Vec<Result<Vec<Event>, String>> {
    // A call that gets no answer closes its client's connections, and a webhook may be slow.
    let api = session.new_client();
    let scan = ClusterScan { api: &api, pacer: &RequestPacer::default(), is_trial: false };
    let visitors =
        readers.iter_mut().flatten().map(|reader| &mut **reader as &mut (dyn ObjectVisitor + 'a));
    let visitors = Vec::from_iter(visitors);
    let listed = if visitors.is_empty() { Ok(<_>::default()) } else { scan.run(visitors).await };
    let mut results = Vec::new();
    for reader in readers {
        results.push(match (reader, &listed) {
            (Ok(reader), Ok(listed)) => reader.finish(session, &scan, listed).await,
            (Err(why), _) => Err(why),
            (_, Err(why)) => Err(why.clone()),
        });
    }
    results
}
