//! Taking in some of an upload's bytes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorCode, Permission, Result,
    ops::{Operation, assessments::start::Intent, caller::Caller},
    report::redact::verbatim,
    stored::uploads::Uploads,
};

pub(crate) const MOST_ITEMS: usize = 1000;

/// Keeps each of up to 1,000 items of the body under its digest. An item is its length, as 4 bytes with the most
/// significant first, and then its bytes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SendFiles {
    /// The name of a registered repository.
    pub(crate) repository: String,
    #[serde(skip)]
    pub(crate) items: Vec<u8>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Kept {
    /// The number of items.
    pub(crate) kept: usize,
}

verbatim!(Kept);

impl Operation for SendFiles {
    const NEEDS: Permission = Permission::Upload;
    type Answer = Kept;

    async fn run(self, Caller { assize, .. }: &Caller) -> Result<Kept> {
        assize.registered_place(&self.repository, Intent::Repeat).await?;
        let uploads = Uploads::of(assize.folder(), &self.repository);
        let keep = move |_: &_| {
            let mut rest = &self.items[..];
            let mut kept = 0;
            while !rest.is_empty() {
                if kept == MOST_ITEMS {
                    let why = format!("one request may have {MOST_ITEMS} items");
                    return Err(Error::new(ErrorCode::LimitExceeded, why));
                }
                let item;
                (item, rest) =
                    first_item(rest).ok_or_else(|| Error::invalid("an item is cut short"))?;
                uploads.put(item)?;
                kept += 1;
            }
            Ok(Kept { kept })
        };
        assize.blocking(keep).await
    }
}

fn first_item(items: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = items.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}
