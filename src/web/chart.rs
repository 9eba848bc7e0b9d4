//! Open findings over time.

use assize_governance::repository::TREND_LENGTH;
use maud::{Markup, html};

use super::parts::instant;
use crate::{Point, Standing, Timestamp};

/// The size of the picture's own grid. The style stretches it.
const WIDTH: usize = 100;
const HEIGHT: f64 = 30.0;
/// Keeps a line at 0 or at the peak inside the picture.
const MARGIN: f64 = 2.0;

/// The sum of some repositories' open findings, at even steps up to their newest run.
pub(super) struct Chart {
    from: Timestamp,
    to: Timestamp,
    sums: Vec<usize>,
}

impl Chart {
    /// `None` if none of them has had a whole run.
    pub(super) fn new(standings: &[Standing]) -> Option<Self> {
        let trends = || standings.iter().filter(|it| it.enabled).map(|it| &it.trend[..]);
        let firsts = || trends().filter_map(|trend| Some((trend.first()?.at, trend.len())));
        // Before the beginning of a trend that was cut, its share of the sum is not known.
        let cut = firsts().filter(|(_, length)| *length >= TREND_LENGTH).map(|(at, _)| at).max();
        let from = cut.or(firsts().map(|(at, _)| at).min())?;
        let to = trends().flatten().map(|point| point.at).max()?;
        // The last steps lie after the newest run, so that its count has a width.
        let step = to.duration_since(from) / (WIDTH as i32 - 10);
        let sum = |steps: usize| {
            let at = from.saturating_add(step * steps as i32).unwrap_or(to);
            let open_at = |trend: &[Point]| trend.iter().rfind(|it| it.at <= at).map(|it| it.open);
            trends().filter_map(open_at).sum()
        };
        Some(Self { from, to, sums: (0..=WIDTH).map(sum).collect() })
    }

    fn peak(&self) -> usize {
        self.sums.iter().copied().max().unwrap_or(0)
    }

    pub(super) fn line(&self) -> Markup {
        let peak = self.peak().max(1) as f64;
        let y = |sum: usize| HEIGHT - MARGIN - sum as f64 / peak * (HEIGHT - 2.0 * MARGIN);
        let mut path = format!("M0 {:.1}", y(self.sums[0]));
        for (x, pair) in (1..).zip(self.sums.windows(2)).filter(|(_, pair)| pair[0] != pair[1]) {
            path += &format!("H{x}V{:.1}", y(pair[1]));
        }
        let (first, last) = (self.sums[0], self.sums[WIDTH]);
        let words = format!("Open findings: {first} at {}, and {last} now", instant(self.from));
        html! {
            svg.trend viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(words) {
                path.area d={ (path) "H" (WIDTH) "V" (HEIGHT) "H0Z" } {}
                path d={ (path) "H" (WIDTH) } {}
            }
        }
    }

    pub(super) fn card(&self) -> Markup {
        html! {
            figure.card.chart {
                figcaption { b { (self.sums[WIDTH]) } @if self.sums[WIDTH] == 1 { " open finding " } @else { " open findings " } span.quiet { "(the peak was " (self.peak()) ")" } }
                (self.line())
                div.axis.quiet { span { (self.from.strftime("%F %R")) } span { (self.to.strftime("%F %R UTC")) } }
            }
        }
    }
}
