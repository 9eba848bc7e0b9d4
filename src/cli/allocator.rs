//! How the command's process gives memory back.

/// Once it has freed a large buffer, glibc keeps up to 64 MiB of freed memory for each thread. So
/// the stages of a large assessment would add up, though each is done before the next begins.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "only glibc's own function sets its thresholds")]
pub(super) fn return_large_buffers() {
    const LARGE: libc::c_int = 2 << 20;
    // SAFETY: it takes two numbers, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE);
    }
}

#[cfg(not(target_env = "gnu"))]
pub(super) fn return_large_buffers() {}
