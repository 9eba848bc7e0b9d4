//! Freezing a subject for a server to assess.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
};

use assize_analysis::{Frozen, Keep, Tree};
use assize_kernel::{Digest, Manifest};

use super::{
    reports,
    upload::{SentReport, SentTree, Upload},
};
use crate::{
    Error, Result, Start,
    stored::uploads::{check, pieces},
    system::names_of,
};

/// An upload, and the way to each of its parts. Files are read again only if they are asked for.
pub(crate) struct Parcel {
    pub(crate) upload: Upload,
    /// The start's targets, relative to the subject.
    pub(crate) targets: Vec<String>,
    trees: Vec<(Tree, Manifest)>,
    /// The pieces of the manifests, and the reports.
    held: BTreeMap<Digest, Vec<u8>>,
}

impl Parcel {
    /// The own files of the store in the folder `store` are left out. It blocks.
    pub(crate) fn new(
        start: &Start,
        store: &Path,
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Self> {
        let (tree, base) = start.trees(store)?;
        let targets = start.targets_in(&tree)?;
        let branch = tree.branch().map(String::from);
        let mut held = BTreeMap::new();
        let mut hold = |bytes: Vec<u8>| {
            let digest = Digest::of(&bytes);
            held.insert(digest, bytes);
            digest
        };

        let mut sent_reports = Vec::new();
        for report in reports::read_given(start) {
            let report = report?;
            let format = reports::format(report.kind)?;
            let scrubbed =
                report.bytes.ok().map(|raw| format.scrubbed(raw, &names_of(&start.path)));
            let digest = scrubbed.map(&mut hold);
            sent_reports.push(SentReport {
                kind: report.kind,
                name: report.name,
                digest,
                path: report.path,
            });
        }

        let mut trees = Vec::new();
        let mut freeze = |tree: Tree| {
            let total = tree.file_count() as u64;
            let Frozen { manifest, commit, dirty, .. } =
                tree.freeze(&|_| Keep::No, &|_, _| Ok(()), &|done| progress(done as u64, total))?;
            check(&manifest)?;
            let listing = pieces(&manifest)
                .into_iter()
                .map(&mut hold)
                .fold(Digest::default(), |_, last| last);
            trees.push((tree, manifest));
            Ok::<_, Error>((SentTree { listing, commit }, dirty))
        };
        let (subject, dirty) = freeze(tree)?;
        let base = base.map(freeze).transpose()?.map(|(base, _)| base);
        start.expected.check_digest(Digest::of(&trees[0].1.encode()))?;

        let prefix = assize_analysis::prefix(&start.path)?;
        let is_among_files = |report: &SentReport| {
            report.path.as_ref().is_some_and(|path| trees[0].1.get(path).is_some())
        };
        let folders =
            if sent_reports.iter().any(is_among_files) { names_of(&start.path) } else { vec![] };
        let upload =
            Upload { subject, base, branch, dirty, prefix, reports: sent_reports, folders };
        Ok(Self { upload, targets, trees, held })
    }

    /// Gives `each` the bytes of these digests. It blocks.
    pub(crate) fn read(
        &self,
        mut wanted: BTreeSet<Digest>,
        each: &(dyn Fn(Vec<u8>) -> io::Result<()> + Sync),
    ) -> Result<()> {
        for (_, bytes) in self.held.iter().filter(|(digest, _)| wanted.remove(digest)) {
            each(bytes.clone()).map_err(Error::internal)?;
        }
        for (tree, manifest) in &self.trees {
            let rows =
                manifest.rows().iter().filter(|row| wanted.remove(&row.digest)).cloned().collect();
            tree.reread(&Manifest::new(rows), &|_, bytes| each(bytes))?;
        }
        if wanted.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid("the server asks for a file that is no part of the upload"))
        }
    }
}
