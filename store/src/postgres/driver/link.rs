//! One connection, for callers that block. One thread does the I/O of all of a process's.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    pin::pin,
    sync::{LazyLock, mpsc},
    time::Duration,
};

use assize_migrations::{Database, Dialect, Error, Params, Reason, Row};
use futures_executor::block_on;
use futures_util::{FutureExt, TryStreamExt};
use rusqlite::types::Value;
use tokio::{
    runtime::{Builder, Runtime},
    task::{AbortHandle, unconstrained},
};
use tokio_postgres::{Client, Statement, error::SqlState};

use super::{
    Address, Call,
    dial::{Failure, Session},
    value::PostgresRow,
};

/// It is not the caller's, so that a caller on any runtime, or on none, can wait for it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("assize-postgres")
        .enable_all()
        .build()
});

/// How much longer than the longest wait for a lock the server may take to answer.
const SLACK: Duration = Duration::from_secs(5);

pub struct Link {
    pub(crate) address: Address,
    runtime: &'static Runtime,
    client: Client,
    /// The task that holds the socket.
    task: AbortHandle,
    /// The longest wait for one answer. A server that has stalled keeps its socket healthy.
    limit: Cell<Duration>,
    statements: RefCell<HashMap<String, Statement>>,
    notifications: mpsc::Receiver<String>,
}

/// What one statement gave.
#[derive(Default)]
pub(crate) struct Rows(Vec<PostgresRow>);

impl Rows {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.0.iter().map(|row| Row(row))
    }
}

impl Link {
    pub(super) fn new(address: &Address) -> Result<Self, Failure> {
        let runtime = RUNTIME.as_ref().map_err(Failure::passing)?;
        let _context = runtime.enter();
        let (notify, notifications) = mpsc::channel();
        // A caller's task cannot yield here, so tokio must not ask it to.
        let Session { client, task } = block_on(unconstrained(address.dialer.connect(&notify)))?;
        Ok(Self {
            address: address.clone(),
            runtime,
            client,
            task,
            limit: Cell::new(address.patience() + SLACK),
            statements: RefCell::default(),
            notifications,
        })
    }

    /// Runs `work`, whose statements may take as long as the store is large.
    pub(crate) fn without_limit<T>(&self, work: impl FnOnce() -> T) -> T {
        let limit = self.limit.replace(Duration::MAX);
        let done = work();
        self.limit.set(limit);
        done
    }

    /// Waits for one answer. If none comes in time, the connection is dropped.
    fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Error> {
        let _context = self.runtime.enter();
        let limit = self.limit.get();
        let Ok(answer) = block_on(unconstrained(tokio::time::timeout(limit, answer))) else {
            self.task.abort();
            let why = format!("PostgreSQL has not answered for {} seconds", limit.as_secs());
            return Err(Error::Disconnected(why.into()));
        };
        answer.map_err(classify)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// The payloads that have come since the last call, on the channels that it listens to.
    pub(crate) fn notifications(&self) -> impl Iterator<Item = String> {
        self.notifications.try_iter()
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        self.wait(self.client.batch_execute(sql))
    }

    /// Ends any transaction, and does not wait for that.
    pub(crate) fn roll_back(&self) {
        let _ = self.client.batch_execute("ROLLBACK").now_or_never();
    }

    fn prepared(&self, sql: &str) -> Result<Statement, Error> {
        if let Some(known) = self.statements.borrow().get(sql) {
            return Ok(known.clone());
        }
        let statement = self.wait(self.client.prepare(sql))?;
        self.statements.borrow_mut().insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Sends all the calls in order before it waits for any, and gives the rows of each.
    pub(crate) fn pipeline(&self, calls: &[Call]) -> Result<Vec<Rows>, Error> {
        let statements =
            calls.iter().map(|call| self.prepared(call.sql())).collect::<Result<Vec<_>, _>>()?;
        let mut sent = Vec::with_capacity(calls.len());
        for (call, statement) in calls.iter().zip(&statements) {
            let mut answer = Box::pin(self.client.query_raw(statement, call.params()));
            // The first poll sends it. If it cannot be sent, no COMMIT may follow.
            let early = answer.as_mut().now_or_never().transpose().map_err(classify)?;
            sent.push(async move {
                let rows = match early {
                    Some(rows) => rows,
                    None => answer.await?,
                };
                rows.map_ok(PostgresRow).try_collect().await
            });
        }
        // Each has the whole limit, since each may wait for a lock.
        sent.into_iter().map(|rows| self.wait(rows).map(Rows)).collect()
    }
}

impl Database for Link {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn each(
        &self,
        sql: &str,
        params: Params,
        take: &mut dyn FnMut(&Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let call = Call::with(sql, params)?;
        let statement = self.prepared(sql)?;
        let mut rows = pin!(self.wait(self.client.query_raw(&statement, call.params()))?);
        while let Some(row) = self.wait(rows.try_next())? {
            if !take(&Row(&PostgresRow(row)))? {
                break;
            }
        }
        Ok(())
    }

    fn run_for_each(&self, sql: &str, rows: &[Vec<Value>]) -> Result<(), Error> {
        let calls = rows.iter().map(|row| Call::with(sql, row));
        self.pipeline(&calls.collect::<Result<Vec<_>, _>>()?).map(drop)
    }

    fn script(&self, sql: &str) -> Result<(), Error> {
        Link::script(self, sql)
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

/// What the server itself said is not kept as a source, for the same reason.
pub(super) fn classify(error: tokio_postgres::Error) -> Error {
    let why = explain(&error);
    let said = error
        .as_db_error()
        .filter(|it| it.parsed_severity() == Some(tokio_postgres::error::Severity::Error));
    let Some(code) = said.map(|it| it.code()) else {
        let why = format!("the connection to PostgreSQL was lost: {why}");
        return Error::Disconnected(match error.as_db_error() {
            Some(_) => why.into(),
            None => Reason::caused_by(why, error),
        });
    };
    let is_in = |classes: &[&str]| classes.iter().any(|class| code.code().starts_with(class));
    match *code {
        SqlState::LOCK_NOT_AVAILABLE => Error::Busy,
        SqlState::T_R_DEADLOCK_DETECTED => Error::Deadlock,
        SqlState::DISK_FULL => Error::Full(why.into()),
        // Our statements are fixed, so one that does not fit has met a changed schema.
        SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN => Error::Corrupt(why.into()),
        // The classes of broken constraints, and of damaged data.
        _ if is_in(&["23", "XX"]) => Error::Corrupt(why.into()),
        // Those of missing features, bad values, missing rights and fixed limits.
        _ if is_in(&["0A", "22", "42", "54"]) => {
            Error::Forbidden(format!("PostgreSQL refused: {why}"))
        }
        _ => Error::Postgres(format!("PostgreSQL refused: {why}")),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use assize_migrations::Queries;

    use super::*;

    fn impatient_link() -> Link {
        let url = std::env::var("ASSIZE_TEST_POSTGRES").unwrap();
        let link = Address::parse(&url).unwrap().connect().unwrap();
        link.limit.set(Duration::from_secs(1));
        link
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_call_to_a_stalled_server_ends_and_drops_the_connection() {
        let link = impatient_link();
        let backend = || link.value::<i64>("SELECT pg_backend_pid()");
        let pid = link.without_limit(backend).unwrap().to_string();
        let signal = |name: &str| {
            let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
            assert!(kill.unwrap().success());
        };
        signal("STOP");
        let stalled = link.pipeline(&[Call::new("COMMIT")]).map(drop);
        let after = link.without_limit(|| link.script("SELECT"));
        signal("CONT");
        assert!(matches!(stalled, Err(Error::Disconnected(_))), "{stalled:?}");
        assert!(matches!(after, Err(Error::Disconnected(_))), "{after:?}");
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn only_work_without_a_limit_may_outlast_it() {
        let link = impatient_link();
        link.without_limit(|| link.script("SELECT pg_sleep(2)")).unwrap();
        link.script("SELECT pg_sleep(60)").unwrap_err();
    }
}
