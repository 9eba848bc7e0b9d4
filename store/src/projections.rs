//! The rows that let assessments be found and listed. Replay can rebuild them all.

use std::{collections::BTreeMap, str::FromStr};

use assize_kernel::{Digest, Status, Time, UnknownName, Verdict};
use assize_migrations::{self as migrations, Row};
use rusqlite::params;

use crate::{
    Error, Reader, Writer,
    transaction::{self, Read},
};

/// What is projected of one assessment.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub stream: String,
    pub created_at: Time,
    pub subject: String,
    pub commit: Option<String>,
    pub start_key: Option<Digest>,
    pub status: Status,
    pub verdict: Option<Verdict>,
    pub labels: BTreeMap<String, String>,
}

/// Which assessments to list. All that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub labels: Vec<(String, String)>,
    /// A prefix of the commit's id.
    pub commit: Option<String>,
    pub status: Option<Status>,
    pub verdict: Option<Verdict>,
    /// Only those that are neither sealed nor canceled.
    pub unfinished: bool,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Only those that came into the store before this one.
    pub before: Option<String>,
}

fn name<T: FromStr<Err = UnknownName> + ToString>(text: String) -> Read<T> {
    let exact = text.parse().ok().filter(|value: &T| value.to_string() == text);
    exact.ok_or_else(|| migrations::Error::Corrupt("a state or a verdict is unknown".into()))
}

fn summary(row: &Row) -> Read<Summary> {
    Ok(Summary {
        stream: row.get(0)?,
        created_at: Time(row.get(1)?),
        subject: row.get(2)?,
        commit: row.get(3)?,
        start_key: transaction::optional_digest(row, 4)?,
        status: name(row.get(5)?)?,
        verdict: row.get::<Option<String>>(6)?.map(name).transpose()?,
        labels: BTreeMap::new(),
    })
}

impl Reader<'_> {
    pub fn summary(&self, stream: &str) -> Result<Option<Summary>, Error> {
        let found =
            self.one("SELECT * FROM assessments WHERE stream = $1", params![stream], summary)?;
        found.map(|summary| self.with_labels(summary)).transpose()
    }

    /// The newest assessments that pass the filter.
    pub fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Summary>, Error> {
        let sql = "SELECT * FROM assessments
            WHERE rowid < coalesce((SELECT rowid FROM assessments WHERE stream = $1), 9000000000000000000)
                AND (CAST($2 AS TEXT) IS NULL OR substr(commit_id, 1, length($2)) = $2)
                AND state = coalesce($3, state)
                AND created_at >= coalesce($4, created_at) AND created_at < coalesce($5, created_at + 1)
                AND (CAST($6 AS TEXT) IS NULL
                    OR (SELECT value FROM labels WHERE stream = assessments.stream AND name = $6) = $7)
                AND (CAST($8 AS BIGINT) = 0 OR state NOT IN ('SEALED', 'CANCELED'))
                AND (CAST($9 AS TEXT) IS NULL OR verdict = $9)
            ORDER BY rowid DESC LIMIT $10";
        let verdict = filter.verdict.map(Verdict::name);
        let status = filter.status.map(Status::name);
        let since = filter.since.map(|at| at.0);
        let until = filter.until.map(|at| at.0);
        let (name, value) = filter.labels.first().map(|(name, value)| (name, value)).unzip();
        let mut found = Vec::new();
        let mut before = filter.before.clone();
        // The query holds rows to the first label, and this loop to the others.
        while found.len() < limit {
            let wanted = limit - found.len();
            let Filter { commit, unfinished, .. } = filter;
            let rows: Vec<_> = self.all(
                sql,
                params![
                    before, commit, status, since, until, name, value, unfinished, verdict, wanted
                ],
                summary,
            )?;
            let is_last = rows.len() < wanted;
            for row in rows {
                before = Some(row.stream.clone());
                let row = self.with_labels(row)?;
                let labelled =
                    filter.labels.iter().all(|(name, value)| row.labels.get(name) == Some(value));
                if labelled {
                    found.push(row);
                }
            }
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    fn with_labels(&self, summary: Summary) -> Result<Summary, Error> {
        let sql = "SELECT name, value FROM labels WHERE stream = $1";
        let labels =
            self.all(sql, params![&summary.stream], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Summary { labels, ..summary })
    }

    /// Every assessment that is neither sealed nor canceled, oldest first.
    pub fn unfinished(&self) -> Result<Vec<String>, Error> {
        self.all(self.statements().unfinished, &[], |row| row.get(0))
    }

    /// Up to two assessments whose ids begin with `prefix`: enough to tell one from several.
    pub fn with_prefix(&self, prefix: &str) -> Result<Vec<String>, Error> {
        let sql = "SELECT stream FROM assessments WHERE stream >= $1 ORDER BY stream LIMIT 2";
        let next: Vec<String> = self.all(sql, params![prefix], |row| row.get(0))?;
        Ok(next.into_iter().filter(|stream| stream.starts_with(prefix)).collect())
    }

    /// The assessment that was started with this idempotency key.
    pub fn started_with(&self, key: &Digest) -> Result<Option<String>, Error> {
        self.one("SELECT stream FROM assessments WHERE start_key = $1", params![key.0], |row| {
            row.get(0)
        })
    }

    /// Streams that a projection speaks of and the journal does not have, or that have no name.
    pub fn stray_streams(&self) -> Result<Vec<String>, Error> {
        let names = self.by_stream().names;
        let sql = format!("SELECT CAST(stream AS TEXT) FROM (
                       SELECT stream FROM heads UNION ALL SELECT stream FROM assessments
                       UNION ALL SELECT stream FROM labels
                   ) AS projected
                   WHERE NOT EXISTS (SELECT 1 FROM journal WHERE stream = projected.stream AND {names})
                   UNION SELECT stream FROM journal WHERE stream <= '' AND {names} LIMIT 1000");
        self.all(&sql, &[], |row| row.get(0))
    }
}

impl Writer<'_> {
    pub fn add_summary(&self, summary: &Summary) -> Result<(), Error> {
        self.run(
            "INSERT INTO assessments VALUES ($1, $2, $3, $4, $5, $6, $7)",
            params![
                summary.stream,
                summary.created_at.0,
                summary.subject,
                summary.commit,
                summary.start_key.map(|key| key.0),
                summary.status.name(),
                summary.verdict.map(Verdict::name),
            ],
        )?;
        for (name, value) in &summary.labels {
            self.run(
                "INSERT INTO labels VALUES ($1, $2, $3)",
                params![&summary.stream, name, value],
            )?;
        }
        Ok(())
    }

    pub fn set_status(
        &self,
        stream: &str,
        status: Status,
        verdict: Option<Verdict>,
    ) -> Result<(), Error> {
        let sql = "UPDATE assessments SET state = $1, verdict = $2 WHERE stream = $3";
        self.run(sql, params![status.name(), verdict.map(Verdict::name), stream])
    }
}
