//! What a frozen install checks depends on the release of pnpm.

type Number = (u32, u32, u32);

/// The newest release that a project's pin allows.
#[derive(Clone, Copy, Default)]
pub(super) struct Release(Option<Number>);

/// A check that older releases do not make.
#[derive(Clone, Copy)]
pub(super) enum Check {
    ConfigDependencies,
    RemovedConfigDependencies,
    LockedManager,
    WorkspaceRanges,
    Folders,
    LostManifests,
    LinkDirectory,
}

impl Check {
    /// The first releases of pnpm 11 and of pnpm 12 that make it.
    fn since(self) -> [Number; 2] {
        match self {
            Self::ConfigDependencies => [(11, 0, 0), (12, 0, 0)],
            Self::RemovedConfigDependencies => [(11, 28, 7), (12, 15, 0)],
            Self::LockedManager => [(11, 23, 0), (12, 0, 0)],
            Self::WorkspaceRanges => [(11, 28, 0), (12, 15, 0)],
            Self::Folders => [(11, 28, 7), (12, 8, 0)],
            Self::LostManifests => [(11, 28, 0), (12, 7, 0)],
            Self::LinkDirectory => [(11, 26, 0), (12, 3, 2)],
        }
    }
}

impl Release {
    pub(super) fn of(pin: &str) -> Self {
        let bare = pin.trim_start_matches(['^', '~']).split(['-', '+']).next().unwrap_or_default();
        let fixed = match pin.chars().next() {
            Some('^') => 1,
            Some('~') => 2,
            _ => 3,
        };
        let mut numbers = bare.split('.').take(fixed).map_while(|number| number.parse().ok());
        let major = numbers.next();
        let mut or_newest = || numbers.next().unwrap_or(u32::MAX);
        Self(major.map(|major| (major, or_newest(), or_newest())))
    }

    /// None if the project names no version.
    pub(super) fn major(self) -> Option<u32> {
        self.0.map(|(major, ..)| major)
    }

    pub(super) fn makes(self, check: Check) -> bool {
        let [in_11, in_12] = check.since();
        self.0.is_none_or(|number| number >= if number.0 < 12 { in_11 } else { in_12 })
    }
}
