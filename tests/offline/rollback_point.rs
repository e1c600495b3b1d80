//! When a rollback counts as mid-upgrade, and when one is owed.
