//! The user's expressions: their bounds, and what counts as back.
