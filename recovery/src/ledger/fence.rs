//! Fence tokens. A worker holds one; the store holds only its digest.

use assize_kernel::{Digest, Frame};

/// The environment variable that gives a worker its token.
pub const FENCE_VARIABLE: &str = "ASSIZE_FENCE";

pub fn fence_digest(token: impl AsRef<[u8]>) -> Digest {
    Frame::new("assize.fence.v1").field(token).finish()
}
