//! What every command shares: the store that it names, its caller and its output.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use etcetera::BaseStrategy;
use serde::Serialize;

use super::{
    args::Cli,
    backend::Backend,
    live::Live,
    output::{self, Output, Page},
    render,
};
use crate::{
    Assessment, Assize, Error, ErrorCode, Location, Notice, Result,
    client::Client,
    ops::routes::{Performer, Routed},
    roles::command::line::Runner,
    system::{SERVER_VARIABLE, SOCKET_VARIABLE, STORE_VARIABLE},
    text::Escaped,
};

pub(crate) struct Shell {
    /// An error only for a command that needs a store.
    store: Result<Location>,
    pub(crate) output: Output,
    pub(crate) live: Live,
    /// How a printed command begins, so that it finds this store again.
    pub(crate) invocation: String,
    server: Option<String>,
    token: Option<String>,
    pub(crate) patience: Duration,
    pub(crate) no_sandbox: bool,
    /// In a confined role that names no store, its way to its runner.
    pub(crate) runner: Option<Runner>,
}

impl Shell {
    pub(crate) fn new(cli: &Cli, output: Output) -> Self {
        let named = cli.store.clone();
        let inherited = std::env::var_os(STORE_VARIABLE).map(PathBuf::from);
        let typed =
            cli.server.as_ref().filter(|url| std::env::var(SERVER_VARIABLE).as_ref() != Ok(url));
        let invocation = match named.as_ref().filter(|_| named != inherited) {
            _ if let Some(url) = typed => format!("assize --server {}", Escaped(quoted(url))),
            Some(store) if is_url(store) => "assize --store postgres://…".into(),
            Some(store) => format!("assize --store {}", Escaped(quoted(&store.to_string_lossy()))),
            None => "assize".into(),
        };
        let socket = std::env::var_os(SOCKET_VARIABLE).filter(|_| named.is_none());
        let store = match socket {
            Some(_) => Err(confined()),
            None => named.map_or_else(data_folder, Ok).and_then(location),
        };
        Self {
            store,
            output,
            live: Live::new(),
            invocation,
            server: cli.server.clone(),
            token: cli.token.clone(),
            patience: cli.patience,
            no_sandbox: cli.no_sandbox,
            runner: socket.map(|path| Runner(path.into())),
        }
    }

    pub(crate) fn store(&self) -> Result<Location> {
        if self.has_server() { Err(needs_the_store()) } else { self.own_store() }
    }

    /// This host's store, whose files are no part of any subject, even if a server is named.
    pub(crate) fn own_store(&self) -> Result<Location> {
        self.store.clone()
    }

    fn observer(&self) -> impl Fn(Notice) + Send + Sync + 'static {
        let live = self.live.clone();
        move |notice| live.show(notice)
    }

    pub(crate) async fn open(&self) -> Result<Assize> {
        self.open_observed(self.observer()).await
    }

    pub(crate) async fn open_observed(
        &self,
        observer: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Assize> {
        self.as_caller(Assize::open_observed(self.store()?, observer).await?).await
    }

    async fn as_caller(&self, assize: Assize) -> Result<Assize> {
        let assize = if self.no_sandbox { assize.without_sandbox() } else { assize };
        match &self.token {
            Some(token) => assize.with_token(token).await,
            None => Ok(assize),
        }
    }

    /// Waits until `open` succeeds, and gives a store that goes on waiting out its errors.
    pub(crate) async fn patient<F: Future<Output = Result<Assize>>>(
        &self,
        open: impl FnMut() -> F,
    ) -> Result<Assize> {
        Ok(crate::outwait(self.patience, open).await?.with_patience(self.patience))
    }

    pub(crate) fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// The server if there is one, and else the store that `open` gives.
    pub(crate) async fn or_server(
        &self,
        open: impl Future<Output = Result<Assize>>,
    ) -> Result<Backend> {
        if self.has_server() {
            self.client().map(Backend::Server)
        } else {
            open.await.map(Backend::Store)
        }
    }

    /// Reads from the server, or else from a store that exists.
    pub(crate) async fn ask<O: Routed>(&self, operation: O) -> Result<O::Answer> {
        self.or_server(self.read_existing()).await?.perform(operation).await
    }

    pub(crate) fn client(&self) -> Result<Client> {
        let unnamed = || {
            Error::invalid("this needs a server").with_hint("give --server, or set ASSIZE_SERVER")
        };
        let server = self.server.as_deref().ok_or_else(unnamed)?;
        let none = || {
            Error::new(ErrorCode::Unauthorized, "a server needs a token")
                .with_hint("set ASSIZE_TOKEN")
        };
        let client = Client::new(server, self.token.as_deref().ok_or_else(none)?)?;
        Ok(client.with_patience(self.patience))
    }

    /// For a command that has no use for a new store, as a mistyped path would give it.
    pub(crate) async fn open_existing(&self) -> Result<Assize> {
        self.require_store().await?;
        self.open().await
    }

    /// For a command that may be given in order to free a full disk.
    pub(crate) async fn open_to_free(&self) -> Result<Assize> {
        self.store()?.release_reserve();
        self.open_existing().await
    }

    /// For a command that works on an empty store, but is seldom the first to be given.
    pub(crate) async fn open_with_hint(&self) -> Result<Assize> {
        self.hint_if_new().await?;
        self.open().await
    }

    /// For a command that looks at the store as it is, and never migrates it.
    pub(crate) async fn inspect(&self) -> Result<Assize> {
        self.as_caller(Assize::open_to_read(self.store()?, self.observer()).await?).await
    }

    pub(crate) async fn inspect_existing(&self) -> Result<Assize> {
        self.require_store().await?;
        self.inspect().await
    }

    /// For an everyday command that only reads. It migrates an older store if the disk allows.
    async fn open_to_read(&self) -> Result<Assize> {
        if let Some(current) = Some(self.inspect().await?).filter(|it| !it.needs_migration()) {
            return Ok(current);
        }
        match self.open().await {
            Err(error)
                if matches!(error.code(), ErrorCode::Unavailable | ErrorCode::InvalidRequest) =>
            {
                self.inspect().await
            }
            opened => opened,
        }
    }

    pub(crate) async fn read(&self) -> Result<Assize> {
        self.hint_if_new().await?;
        self.open_to_read().await
    }

    pub(crate) async fn read_existing(&self) -> Result<Assize> {
        self.require_store().await?;
        self.open_to_read().await
    }

    async fn require_store(&self) -> Result<()> {
        let store = self.store()?;
        if store.exists().await? {
            return Ok(());
        }
        Err(Error::new(ErrorCode::NotFound, format!("there is no store in {store}")))
    }

    pub(crate) async fn hint_if_new(&self) -> Result<()> {
        let store = self.store()?;
        if !store.exists().await? {
            output::hint(format_args!("there was no store in {store}, so this is a new one"));
        }
        Ok(())
    }

    pub(crate) fn print<T: Serialize>(
        &self,
        value: &T,
        code: u8,
        render: impl FnOnce(&mut Page, &T),
    ) -> Result<ExitCode> {
        self.live.clear();
        Ok(self.output.result(value, code, render))
    }

    pub(crate) fn summary(&self, view: &Assessment) -> Result<ExitCode> {
        self.print(view, 0, |page, view| render::summary(page, view, &self.invocation))
    }
}

fn needs_the_store() -> Error {
    Error::invalid("a server has no route for this, since it needs the store's own files or keys")
        .with_hint("run it on the server's host, or give --store to use a store on this one")
}

fn confined() -> Error {
    Error::new(ErrorCode::Unauthorized, "a confined role cannot open the store").with_hint(
        "it can use `attempt`, and `lease check`, `report`, `show` and `complete`; \
         anything else needs `sandbox = false` in its role",
    )
}

fn data_folder() -> Result<PathBuf> {
    let homeless = |error| {
        Error::new(ErrorCode::InvalidRequest, error).with_hint("set XDG_DATA_HOME, or give --store")
    };
    Ok(etcetera::choose_base_strategy().map_err(homeless)?.data_dir().join("assize"))
}

fn is_url(word: &Path) -> bool {
    word.to_string_lossy().contains("://")
}

pub(crate) fn location(word: PathBuf) -> Result<Location> {
    if is_url(&word) {
        Location::postgres(&word.to_string_lossy(), data_folder()?.join("postgres"))
    } else {
        Ok(word.into())
    }
}

/// A word as a shell must be given it.
pub(crate) fn quoted(word: &str) -> String {
    if word.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
