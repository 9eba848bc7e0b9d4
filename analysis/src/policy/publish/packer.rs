//! Which manager packs the package, and which entry points it takes from `publishConfig`.

use crate::{
    policy::{
        View,
        node::{field, named_manager},
    },
    syntax::Node,
};

#[derive(Clone, Copy)]
pub(super) enum Packer {
    /// Or another that overrides nothing, such as Yarn 1.
    Npm,
    Pnpm,
    /// These override `types` only with a plugin.
    Yarn2Or3,
    Yarn4,
}

impl Packer {
    /// The one that the manifest names, or else the one whose files the project has.
    pub(super) fn of(view: &View, root: &Node) -> Self {
        let has = |path| view.manifest.get(path).is_some();
        match named_manager(root) {
            Some((_, "pnpm", _)) => Self::Pnpm,
            Some((_, "yarn", version)) => match version.split('.').next().map(str::parse::<u32>) {
                Some(Ok(2 | 3)) => Self::Yarn2Or3,
                Some(Ok(4..)) => Self::Yarn4,
                _ => Self::Npm,
            },
            Some(_) => Self::Npm,
            None if has("package-lock.json") || has("npm-shrinkwrap.json") => Self::Npm,
            None if has("pnpm-lock.yaml") || has("pnpm-workspace.yaml") => Self::Pnpm,
            None if has(".yarnrc.yml") => Self::Yarn2Or3,
            None => Self::Npm,
        }
    }

    /// An entry point's field, as the packed manifest has it.
    pub(super) fn packed<'n>(self, root: &'n Node, key: &str) -> Option<&'n Node> {
        let overriding = root.get("publishConfig").and_then(|config| match self {
            Self::Npm => None,
            // Even a null replaces the field.
            Self::Pnpm => config.get(key),
            Self::Yarn2Or3 if matches!(key, "types" | "typings") => None,
            Self::Yarn2Or3 | Self::Yarn4 => field(config, key).filter(|it| it.text() != Some("")),
        });
        overriding.or_else(|| root.get(key))
    }
}
