//! A plan is walked by recursion, and is as deep as its author makes it.

/// Runs one level of such a recursion, on more stack if little is left.
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(512 << 10, 8 << 20, level)
}

/// Runs a dependency's recursion, which does not look out for the end of the stack itself.
pub fn with_ample_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(32 << 20, 64 << 20, work)
}
