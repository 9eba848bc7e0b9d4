//! Progress on standard error: a live view on a terminal, and a line for each change elsewhere.

use std::{
    collections::BTreeMap,
    io::IsTerminal,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{self, DIM, YELLOW};
use crate::{Assessment, Notice, Stage, text::Escaped};

/// Quick work shows no progress.
const PATIENCE: Duration = Duration::from_millis(300);
/// The time between two lines of progress in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Live(Arc<Mutex<Screen>>);

struct Screen {
    /// `None` if standard error is no terminal.
    bars: Option<MultiProgress>,
    opened: Instant,
    logged: Instant,
    step: Option<ProgressBar>,
    announced: Option<String>,
    /// Each with its stage and its finished units, as they were last shown.
    roles: BTreeMap<String, ((Stage, u32), ProgressBar)>,
}

impl Live {
    pub(crate) fn new() -> Self {
        let bars = std::io::stderr().is_terminal().then(MultiProgress::new);
        let now = Instant::now();
        Self(Arc::new(Mutex::new(Screen {
            bars,
            opened: now,
            logged: now,
            step: None,
            announced: None,
            roles: BTreeMap::new(),
        })))
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn show(&self, notice: Notice) {
        let mut screen = self.screen();
        match notice {
            Notice::Progress { step, done, total, .. } => screen.progress(step, done, total),
            Notice::Running(assessment) => screen.roles(assessment),
            Notice::Failed { role, reason, stderr, .. } => {
                screen.say(&format!(
                    "{YELLOW}role `{}` failed{YELLOW:#}: {}",
                    Escaped(role),
                    Escaped(reason)
                ));
                stderr
                    .lines()
                    .for_each(|line| screen.say(&format!("  {DIM}|{DIM:#} {}", Escaped(line))));
            }
        }
    }

    /// Takes the live view down, before a result is printed.
    pub(crate) fn clear(&self) {
        let mut screen = self.screen();
        let roles = std::mem::take(&mut screen.roles).into_values().map(|(_, bar)| bar);
        roles.chain(screen.step.take()).for_each(|bar| bar.finish_and_clear());
    }
}

impl Screen {
    fn say(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| output::note(line)),
            None => output::note(line),
        }
    }

    fn bar(&self) -> ProgressBar {
        // Each takes kilobytes, and a plan may have thousands of roles.
        static HIDDEN: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);
        self.bars.as_ref().map_or_else(|| HIDDEN.clone(), |bars| bars.add(ProgressBar::no_length()))
    }

    fn progress(&mut self, step: &str, done: u64, total: u64) {
        let text = || match (done, total) {
            (0, 0) => step.to_owned(),
            (_, 0) => format!("{step}: {done}"),
            _ => format!("{step}: {done} of {total}"),
        };
        if self.bars.is_some() && self.opened.elapsed() > PATIENCE {
            let bar = self.step.take().unwrap_or_else(|| spinning(self.bar()));
            self.step.insert(bar).set_message(text());
        } else if self.bars.is_none() && self.logged.elapsed() > LOG_INTERVAL {
            self.logged = Instant::now();
            output::note(text());
        }
    }

    /// Built-in roles take milliseconds, so only configured ones are shown.
    fn roles(&mut self, assessment: &Assessment) {
        self.step.take().iter().for_each(ProgressBar::finish_and_clear);
        for role in assessment.roles.iter().filter(|role| !role.builtin) {
            // A deep assessment has hundreds of parts, so only those at work are shown.
            if role.id.contains(':') && role.state != Stage::Running {
                self.roles.remove(&role.id).iter().for_each(|(_, bar)| bar.finish_and_clear());
                continue;
            }
            if self.announced.replace(assessment.id.clone()).as_ref() != Some(&assessment.id) {
                self.say(&format!("{DIM}assessment {}{DIM:#}", assessment.id));
            }
            let units = role.units.summary(role.seconds_left);
            let now = (role.state, role.units.done);
            let before = self.roles.get(&role.id).map(|(shown, _)| *shown);
            // Between two attempts a role with units is ready for a moment, which is no news.
            let is_under_way = |stage| matches!(stage, Stage::Ready | Stage::Running);
            let goes_on = units.is_some()
                && role.units.done > 0
                && before.is_some_and(|(stage, _)| is_under_way(stage) && is_under_way(role.state));
            let is_too_soon = self.bars.is_none() && self.logged.elapsed() < LOG_INTERVAL;
            if before == Some(now) || (goes_on && is_too_soon) {
                continue;
            }
            let bar = match self.roles.get(&role.id) {
                Some((_, bar)) => bar.clone(),
                None => self.bar(),
            };
            let stage = match role.state {
                Stage::Ready if role.outside => "waiting for a worker to claim it".into(),
                stage => stage.name().to_lowercase(),
            };
            let units = units.map(|units| format!(" ({units})")).unwrap_or_default();
            let text = format!("{}: {stage}{units}", Escaped(&role.id));
            if self.bars.is_none() {
                self.logged = Instant::now();
                output::note(&text);
            } else if goes_on {
                bar.set_message(text);
            } else if role.state == Stage::Running {
                spinning(bar.clone()).set_message(text);
            } else {
                bar.disable_steady_tick();
                bar.clone().with_style(template("  {wide_msg}")).set_message(text);
            }
            self.roles.insert(role.id.clone(), (now, bar));
        }
    }
}

fn spinning(bar: ProgressBar) -> ProgressBar {
    bar.reset_elapsed();
    bar.enable_steady_tick(Duration::from_millis(250));
    bar.with_style(template("{spinner} {msg} ({elapsed})"))
}

fn template(text: &str) -> ProgressStyle {
    ProgressStyle::with_template(text).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
