//! After a drill, nothing of ours changes how the next upgrade goes.
