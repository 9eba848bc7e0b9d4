//! Sending a server the files that it lacks.

use std::{collections::BTreeSet, io, sync::Arc};

use assize_kernel::Digest;
use reqwest::Method;
use tokio::sync::mpsc;

use super::Client;
use crate::{
    Error, ErrorCode, Result,
    ops::{
        routes::Performer,
        uploads::{
            missing::FindMissing,
            send::{Kept, MOST_ITEMS},
        },
    },
    plan::Parcel,
    system::blocking,
};

/// Small files share a request of up to this many bytes, for which a server needs no room set aside.
const BATCH: usize = 1 << 20;
/// A listing, the pieces of a manifest and the files take three. One more makes up for a prune.
const MOST_ROUNDS: usize = 4;

impl Client {
    /// `progress` gets the number of items that are sent, and of all that were asked for.
    pub(crate) async fn upload(
        &self,
        repository: &str,
        parcel: &Arc<Parcel>,
        progress: impl Fn(u64, u64),
    ) -> Result<()> {
        let ask = FindMissing { repository: repository.into(), upload: parcel.upload.clone() };
        // A wrong address is told at once. Only a server that has answered is waited for.
        let mut missing = self.perform(ask.clone()).await?.missing;
        for _ in 0..MOST_ROUNDS {
            if missing.is_empty() {
                return Ok(());
            }
            self.send_all(repository, parcel.clone(), missing, &progress).await?;
            missing = self.wait().repeat(|| self.perform(ask.clone())).await?.missing;
        }
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorCode::Conflict, "the server does not keep the files that it is sent")
            .with_hint("every request of an upload must reach the same server"))
    }

    async fn send_all(
        &self,
        repository: &str,
        parcel: Arc<Parcel>,
        wanted: BTreeSet<Digest>,
        progress: &impl Fn(u64, u64),
    ) -> Result<()> {
        let total = wanted.len() as u64;
        let (sender, mut items) = mpsc::channel(1);
        let pass_on = move |bytes| sender.blocking_send(bytes).map_err(io::Error::other);
        let read = blocking(move || parcel.read(wanted, &pass_on));
        let send = async move {
            let mut batch = Vec::new();
            let mut sent = 0;
            let mut read = 0;
            while let Some(bytes) = items.recv().await {
                let length = u32::try_from(bytes.len()).map_err(Error::internal)?.to_be_bytes();
                if batch.len() + length.len() + bytes.len() > BATCH || read - sent == MOST_ITEMS {
                    self.send_batch(repository, std::mem::take(&mut batch)).await?;
                    sent = read;
                    progress(sent as u64, total);
                }
                read += 1;
                batch.extend(length);
                batch.extend(bytes);
            }
            self.send_batch(repository, batch).await
        };
        // If sending fails, reading then fails too, and says less.
        let (sent, read) = tokio::join!(send, read);
        sent.and(read)
    }

    async fn send_batch(&self, repository: &str, batch: Vec<u8>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let request = self.request(Method::POST, &["uploads", "files"]).body(batch);
        let mut request = request.build().map_err(Error::invalid)?;
        request.url_mut().query_pairs_mut().append_pair("repository", repository);
        let request = reqwest::RequestBuilder::from_parts(self.http.clone(), request);
        self.call::<Kept>(request).await.map(drop)
    }
}
