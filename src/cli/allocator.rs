//! Fits the `millpond` command's allocator to the memory limit. `.cargo/config.toml` has its other settings.

use bytesize::ByteSize;
use tikv_jemalloc_ctl::{Access, AsName};

/// jemalloc gives a free block of 8 MiB back to the system at once, which a small limit needs. But each step of a large change then
/// faults its memory in again, so a limit with room to spare keeps more.
pub(super) fn fit_to(limit: Option<ByteSize>) {
    let limit = limit.unwrap_or(ByteSize::gib(4));
    if limit > ByteSize::gib(1) {
        b"arena.0.oversize_threshold\0".name().write(usize::try_from(limit.as_u64() / 16).unwrap_or(usize::MAX)).ok();
    }
}
