//! What the preflight found in the cluster.

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PreflightFindings {
    /// The reasons to refuse the drill. Each gives the cause and the fix.
    pub problems: Vec<String>,
    /// What could not be checked, or is worth knowing.
    pub notes: Vec<String>,
}

impl PreflightFindings {
    pub fn refuse(&mut self, problem: impl Into<String>) {
        self.problems.push(problem.into());
    }

    pub fn extend(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.notes.extend(other.notes);
    }
}
