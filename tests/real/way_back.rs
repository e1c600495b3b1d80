//! Rollbacks after a failure, by each release of Helm and by `undo`.
