//! SQLite's values, as PostgreSQL's parameters and columns.

use std::borrow::Cow;

use assize_migrations::{Columns, Error};
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use tokio_postgres::types::{FromSql, ToSql, Type};

use super::link::classify;

type Param = Box<dyn ToSql + Send + Sync>;

/// A statement and its parameters, which can wait to be sent.
pub(crate) struct Call {
    sql: Cow<'static, str>,
    params: Vec<Param>,
    bytes: usize,
}

impl Call {
    pub(crate) fn new(sql: &'static str) -> Self {
        Self { sql: sql.into(), params: vec![], bytes: 0 }
    }

    pub(super) fn params(&self) -> impl ExactSizeIterator<Item = &dyn ToSql> {
        self.params.iter().map(|param| &**param as _)
    }

    pub(super) fn sql(&self) -> &str {
        &self.sql
    }

    /// The size of the blobs that [`with`](Self::with) was given.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds a parameter of one of PostgreSQL's own types.
    pub(crate) fn and(mut self, param: impl ToSql + Send + Sync + 'static) -> Self {
        self.params.push(Box::new(param));
        self
    }

    /// A text with a NUL is refused here, where it cannot end a transaction that others share.
    pub(crate) fn with(sql: &str, params: &[impl rusqlite::ToSql]) -> Result<Self, Error> {
        let mut call = Self { sql: sql.to_owned().into(), ..Self::new("") };
        for given in params {
            let value = match given.to_sql()? {
                ToSqlOutput::Borrowed(value) => value.try_into().map_err(rusqlite::Error::from)?,
                ToSqlOutput::Owned(value) => value,
                _ => Value::Null,
            };
            match &value {
                Value::Text(text) if text.contains('\0') => return Err(Error::Nul),
                Value::Blob(bytes) => call.bytes += bytes.len(),
                _ => {}
            }
            call = call.and(Cell(value));
        }
        Ok(call)
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
struct Cell<T>(T);

impl ToSql for Cell<Value> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut bytes::BytesMut,
    ) -> Result<tokio_postgres::types::IsNull, Failure> {
        match &self.0 {
            Value::Null => None::<i64>.to_sql(kind, out),
            Value::Integer(number) => number.to_sql_checked(kind, out),
            Value::Real(number) => number.to_sql_checked(kind, out),
            Value::Text(text) => text.to_sql_checked(kind, out),
            Value::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    tokio_postgres::types::to_sql_checked!();
}

impl<'a> FromSql<'a> for Cell<ValueRef<'a>> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Result<Self, Failure> {
        Ok(Self(match *kind {
            Type::BOOL => ValueRef::Integer(bool::from_sql(kind, raw)?.into()),
            Type::INT4 => ValueRef::Integer(i32::from_sql(kind, raw)?.into()),
            Type::INT8 => ValueRef::Integer(i64::from_sql(kind, raw)?),
            Type::TEXT | Type::VARCHAR | Type::NAME => ValueRef::Text(raw),
            _ => ValueRef::Blob(raw),
        }))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

pub(super) struct PostgresRow(pub(super) tokio_postgres::Row);

impl Columns for PostgresRow {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn value(&self, column: usize) -> Result<ValueRef<'_>, Error> {
        let cell = self.0.try_get::<_, Option<Cell<_>>>(column).map_err(classify)?;
        Ok(cell.map_or(ValueRef::Null, |cell| cell.0))
    }
}
