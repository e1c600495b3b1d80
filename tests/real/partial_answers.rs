//! Answers that prove nothing, and verdicts that rest on what happened.
