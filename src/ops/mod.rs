//! All that can be asked of a store. Each operation is one file: its request, its permission, its
//! work, and the library's method for it. The other surfaces only bind to these.

pub(crate) mod agents;
pub(crate) mod assessments;
pub(crate) mod attempts;
pub(crate) mod audit;
mod caller;
pub(crate) mod catalog;
pub(crate) mod leases;
pub(crate) mod paging;
pub(crate) mod repositories;
pub(crate) mod routes;
pub(crate) mod store;
#[cfg(test)]
mod tests;
pub(crate) mod tokens;
pub(crate) mod uploads;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Assize, Permission, Result, report::redact::Redact};

pub(crate) use caller::Caller;

/// A request, and what it does. Its doc comments are what OpenAPI and MCP say of it.
///
/// What only the host may set, such as a path on its disk, goes in a type that is no [`Message`], so
/// that no surface but the library and the command line can be given one.
pub(crate) trait Operation: Send + 'static {
    const NEEDS: Permission;
    /// Whether a caller on the store's own host may do without that. It has the files anyway, so a
    /// token limits only what it writes.
    const OPEN_ON_HOST: bool = matches!(Self::NEEDS, Permission::Read);
    type Answer: Send;

    /// Go through [`Assize::call`] or [`Caller::call`], which check the permission first.
    fn run(self, caller: &Caller) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// A request or an answer that can travel between hosts, in either direction.
pub(crate) trait Message: Serialize + DeserializeOwned + JsonSchema {}

impl<T: Serialize + DeserializeOwned + JsonSchema> Message for T {}

/// An operation that a caller on another host can be offered.
pub(crate) trait Remote: Operation<Answer: Message + Redact> + Message {}

impl<O: Operation<Answer: Message + Redact> + Message> Remote for O {}

impl Assize {
    /// Carries out an operation for a caller on this host.
    pub(crate) async fn call<O: Operation>(&self, operation: O) -> Result<O::Answer> {
        if !O::OPEN_ON_HOST {
            self.require(O::NEEDS)?;
        }
        operation.run(&Caller::on_host(self.clone())).await
    }
}
