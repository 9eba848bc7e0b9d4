//! The digest by which a role's program is known.

use assize_kernel::{Digest, Frame, Program, Role};

/// Of a command role's settings and frozen files. It is the same wherever its configuration lies.
pub(crate) fn program_digest(role: &Role) -> Option<Digest> {
    let program = Program { beside: None, ..role.program.clone()? };
    let settings = serde_json::to_vec(&(&role.worker, role.prints, &role.preset, program)).ok()?;
    Some(Frame::new("assize.program.v1").field(settings).finish())
}
