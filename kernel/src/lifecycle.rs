//! Where an assessment is in its life.

use crate::{Change, Refusal, Seal, State};

/// What the journal has said of an assessment as a whole. Its [`Status`] also depends on its roles.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Lifecycle {
    /// It has a plan, and no role may start yet.
    #[default]
    Created,
    /// Its roles may work.
    Working,
    /// Its roles are done, and people decide on the findings that block.
    InReview,
    /// It goes on in whichever store receives it.
    HandedOver {
        was_in_review: bool,
    },
    /// It takes no more results, and ends once its outside workers have stopped.
    Canceling {
        was_in_review: bool,
    },
    Canceled,
    Sealed(Box<Seal>),
}

named! {
    /// Where an assessment stands. SEALED and CANCELED are final.
    #[non_exhaustive]
    pub enum Status {
        /// Its subject and plan are frozen.
        Created = "CREATED",
        /// Its roles may work.
        Running = "RUNNING",
        /// A role failed with no retry left, a risk review is open, or it was handed over.
        Blocked = "BLOCKED",
        /// It has a verdict.
        Sealed = "SEALED",
        /// It was stopped for good, with no verdict.
        Canceled = "CANCELED",
    }
}

impl Status {
    /// Whether nothing can change it any more.
    pub const fn is_final(self) -> bool {
        matches!(self, Self::Sealed | Self::Canceled)
    }
}

impl Lifecycle {
    pub(crate) fn apply(&mut self, change: &Change) {
        *self = match (&*self, change) {
            (Self::Created, Change::Began {}) => Self::Working,
            (Self::Working, Change::ReviewOpened {}) => Self::InReview,
            (Self::Working, Change::CancelRequested { .. }) => {
                Self::Canceling { was_in_review: false }
            }
            (Self::InReview, Change::CancelRequested { .. }) => {
                Self::Canceling { was_in_review: true }
            }
            (Self::Working | Self::InReview, Change::HandedOver {}) => {
                Self::HandedOver { was_in_review: *self == Self::InReview }
            }
            (Self::HandedOver { was_in_review: false }, Change::Received { .. }) => Self::Working,
            (Self::HandedOver { was_in_review: true }, Change::Received { .. }) => Self::InReview,
            (&Self::HandedOver { was_in_review }, Change::CancelRequested { .. }) => {
                Self::Canceling { was_in_review }
            }
            (Self::Canceling { .. }, Change::Canceled {}) => Self::Canceled,
            (Self::Working | Self::InReview, Change::Sealed(seal)) => {
                Self::Sealed(Box::new(seal.clone()))
            }
            _ => return,
        };
    }
}

impl State {
    pub fn status(&self) -> Status {
        match self.lifecycle {
            Lifecycle::Created => Status::Created,
            Lifecycle::InReview
            | Lifecycle::HandedOver { .. }
            | Lifecycle::Canceling { was_in_review: true } => Status::Blocked,
            Lifecycle::Working | Lifecycle::Canceling { was_in_review: false } => {
                let has_failed_role = self.failed_roles().next().is_some();
                if has_failed_role { Status::Blocked } else { Status::Running }
            }
            Lifecycle::Canceled => Status::Canceled,
            Lifecycle::Sealed(_) => Status::Sealed,
        }
    }

    /// Whether it still takes work: it is not over or handed over, and nobody has asked to cancel it.
    pub fn is_open(&self) -> bool {
        self.require_open().is_ok()
    }

    pub(crate) fn require_open(&self) -> Result<(), Refusal> {
        match self.lifecycle {
            Lifecycle::Created | Lifecycle::Working | Lifecycle::InReview => Ok(()),
            Lifecycle::HandedOver { .. } => Err(Refusal::HandedOver),
            Lifecycle::Canceling { .. } => Err(Refusal::Canceled),
            Lifecycle::Canceled | Lifecycle::Sealed(_) => Err(Refusal::WrongStatus(self.status())),
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Canceled | Lifecycle::Sealed(_))
    }

    /// Whether it is being canceled, or has been.
    pub fn is_cancel_requested(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Canceling { .. } | Lifecycle::Canceled)
    }

    pub fn is_handed_over(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::HandedOver { .. })
    }

    pub fn is_in_review(&self) -> bool {
        self.lifecycle == Lifecycle::InReview
    }

    pub fn seal(&self) -> Option<&Seal> {
        match &self.lifecycle {
            Lifecycle::Sealed(seal) => Some(seal),
            _ => None,
        }
    }
}
