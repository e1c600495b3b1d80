//! The number of the stored format.

/// The format of the journal, the checkpoint and the annotation. Raise it for any change that the
/// last release would misread, such as a new kind of entry. docs/contributing/architecture.md has the steps.
pub const FORMAT: u32 = 3;

/// For fields that are stored only when they are set.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
