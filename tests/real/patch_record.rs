//! Where the record of a patch and its old values are kept.
