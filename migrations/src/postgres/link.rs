//! One connection, for callers that block. One thread does the I/O of all of a process's.

use std::{
    cell::RefCell,
    collections::HashMap,
    pin::pin,
    sync::{LazyLock, mpsc},
};

use futures_executor::{block_on, block_on_stream};
use futures_util::{FutureExt, TryStreamExt, future};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, Statement, error::SqlState};

use super::{Address, Call, dial::Failure};
use crate::{Error, Row};

/// It is not the caller's, so that a caller on any runtime, or on none, can wait for it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("assize-postgres")
        .enable_all()
        .build()
});

pub struct Link {
    pub(super) address: Address,
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    notifications: mpsc::Receiver<String>,
}

/// What one statement gave.
#[derive(Default)]
pub struct Rows(Vec<tokio_postgres::Row>);

impl Rows {
    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.0.iter().map(Row::Postgres)
    }
}

impl Link {
    pub(super) fn new(address: &Address) -> Result<Self, Failure> {
        let _context = RUNTIME.as_ref().map_err(Failure::passing)?.enter();
        let (notify, notifications) = mpsc::channel();
        // A caller's task cannot yield here, so tokio must not ask it to.
        let client = block_on(tokio::task::unconstrained(address.dialer.connect(&notify)))?;
        Ok(Self { address: address.clone(), client, statements: RefCell::default(), notifications })
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// The payloads that have come since the last call, on the channels that it listens to.
    pub fn notifications(&self) -> impl Iterator<Item = String> {
        self.notifications.try_iter()
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        Ok(block_on(self.client.batch_execute(sql))?)
    }

    /// Ends any transaction, and does not wait for that.
    pub fn roll_back(&self) {
        let _ = self.client.batch_execute("ROLLBACK").now_or_never();
    }

    fn prepared(&self, sql: &str) -> Result<Statement, Error> {
        if let Some(known) = self.statements.borrow().get(sql) {
            return Ok(known.clone());
        }
        let statement = block_on(self.client.prepare(sql))?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }

    pub(crate) fn each(
        &self,
        call: &Call,
        take: &mut dyn FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let rows =
            pin!(block_on(self.client.query_raw(&self.prepared(call.sql())?, call.params()))?);
        for row in block_on_stream(rows) {
            if !take(&Row::Postgres(&row?))? {
                break;
            }
        }
        Ok(())
    }

    /// Sends all the calls in order before it waits for any, and gives the rows of each.
    pub fn pipeline(&self, calls: &[Call]) -> Result<Vec<Rows>, Error> {
        let statements =
            calls.iter().map(|call| self.prepared(call.sql())).collect::<Result<Vec<_>, _>>()?;
        let mut sent = Vec::with_capacity(calls.len());
        for (call, statement) in calls.iter().zip(&statements) {
            let mut answer = Box::pin(self.client.query_raw(statement, call.params()));
            // The first poll sends it. If it cannot be sent, no COMMIT may follow.
            let early = answer.as_mut().now_or_never().transpose()?;
            sent.push(async move {
                match early {
                    Some(rows) => rows.try_collect().await,
                    None => answer.await?.try_collect().await,
                }
            });
        }
        Ok(block_on(future::join_all(sent))
            .into_iter()
            .map(|rows| rows.map(Rows))
            .collect::<Result<_, _>>()?)
    }
}

/// The server's detail is left out, since it may quote a row.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(said), _) => said.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = explain(&error);
        let said = error
            .as_db_error()
            .filter(|it| it.parsed_severity() == Some(tokio_postgres::error::Severity::Error));
        let Some(code) = said.map(|it| it.code()) else {
            return Self::Disconnected(format!("the connection to PostgreSQL was lost: {why}"));
        };
        let is_in = |classes: &[&str]| classes.iter().any(|class| code.code().starts_with(class));
        match *code {
            SqlState::LOCK_NOT_AVAILABLE => Self::Busy,
            SqlState::T_R_DEADLOCK_DETECTED => Self::Deadlock,
            SqlState::DISK_FULL => Self::Full(why),
            // Our statements are fixed, so one that does not fit has met a changed schema.
            SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN => Self::Corrupt(why),
            // The classes of broken constraints, and of damaged data.
            _ if is_in(&["23", "XX"]) => Self::Corrupt(why),
            // Those of missing features, bad values, missing rights and fixed limits.
            _ if is_in(&["0A", "22", "42", "54"]) => {
                Self::Forbidden(format!("PostgreSQL refused: {why}"))
            }
            _ => Self::Postgres(format!("PostgreSQL refused: {why}")),
        }
    }
}
