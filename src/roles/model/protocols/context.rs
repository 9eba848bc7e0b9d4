//! Asking a local server for the size of its model's context.

use std::time::Duration;

use assize_kernel::model::{Api, Destination};
use reqwest::{RequestBuilder, Url};
use serde_json::Value;

use crate::{roles::model::provider::credential, system::outbound, text::parse};

const PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 1 << 20;

/// `None` for a hosted provider, which refuses what does not fit, and for a server that does not say.
pub(in crate::roles::model) async fn context_tokens(to: &Destination) -> Option<u32> {
    let base = parse::base_url(&to.url).ok()?;
    if to.api != Api::Compatible || (base.scheme() == "https" && !outbound::is_loopback(&base)) {
        return None;
    }
    let mut root = base.clone();
    root.path_segments_mut().ok()?.pop_if_empty().pop();
    let of_model = |list: &Value, name: &str, size: &str| {
        let is_it = |it: &str| it == to.model || it.strip_suffix(":latest") == Some(&to.model);
        list.as_array()?.iter().find(|model| model[name].as_str().is_some_and(is_it))?[size]
            .as_u64()
    };
    // These are llama.cpp's, Ollama's once it has loaded the model, and vLLM's.
    let props = get(to, outbound::under(&root, ["props"])).await?;
    let mut size = props["default_generation_settings"]["n_ctx"].as_u64();
    if size.is_none() {
        let loaded = get(to, outbound::under(&root, ["api", "ps"])).await?;
        size = of_model(&loaded["models"], "name", "context_length");
    }
    if size.is_none() {
        let served = get(to, outbound::under(&base, ["models"])).await?;
        size = of_model(&served["data"], "id", "max_model_len");
    }
    size?.try_into().ok().filter(|size| *size > 0)
}

/// `None` if the server does not answer.
async fn get(to: &Destination, url: Url) -> Option<Value> {
    let request = outbound::client(&url).ok()?.get(url).timeout(PATIENCE);
    let request = credential(to).ok()?.into_iter().fold(request, RequestBuilder::bearer_auth);
    let bytes = outbound::body(request.send().await.ok()?, LARGEST_ANSWER).await.ok()?;
    Some(serde_json::from_slice(&bytes).unwrap_or_default())
}
