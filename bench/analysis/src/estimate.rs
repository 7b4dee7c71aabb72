//! Estimates with confidence intervals. Noise on a shared machine multiplies, so most of them work
//! on logarithms.

use ioduel_results::Interval;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The accepted chance that an interval misses the truth.
pub const ALPHA: f64 = 0.05;

/// The ranks of fewer values than this cannot reach 95% confidence.
const FEWEST_TO_RANK: usize = 6;
/// From this many values on, the signed-rank statistic is taken to be normally distributed.
const MANY: usize = 50;

/// How many standard errors a mean's interval reaches. `None` with no degree of freedom.
pub fn critical_t(freedom: f64, alpha: f64) -> Option<f64> {
    let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
    Some(student.inverse_cdf(1.0 - alpha / 2.0))
}

pub fn mean_and_standard_error(values: &[f64]) -> (f64, f64) {
    let Mean { mean, variance, .. } = Mean::of(values);
    (mean, variance.sqrt())
}

/// The arithmetic mean, with Student's t interval.
fn mean(values: &[f64], alpha: f64) -> Interval {
    Mean::of(values).interval(alpha)
}

/// The geometric mean, with Student's t interval. `None` unless there are values, all above zero.
pub fn geometric_mean(values: &[f64], alpha: f64) -> Option<Interval> {
    Some(exponential(mean(&logarithms(values)?, alpha)))
}

/// The typical one of the ratios that two entries had, round by round. `None` unless there are
/// ratios, all above zero.
pub fn paired_ratio(ratios: &[f64], alpha: f64) -> Option<Interval> {
    if ratios.len() < FEWEST_TO_RANK {
        return geometric_mean(ratios, alpha);
    }
    Some(exponential(hodges_lehmann(&logarithms(ratios)?, alpha)?))
}

/// An amount per unit of work, as the sum of all amounts over the sum of all work. Unlike a median,
/// it counts a cost that comes in rare lumps in full.
pub struct RatioOfSums {
    logarithm: f64,
    /// How far each round pulls the logarithm, to first order.
    influences: Vec<f64>,
}

impl RatioOfSums {
    /// Takes each round's amount and work. `None` unless both sums are above zero.
    pub fn of(rounds: &[(f64, f64)]) -> Option<Self> {
        let count = rounds.len() as f64;
        let amount = rounds.iter().map(|round| round.0).sum::<f64>() / count;
        let work = rounds.iter().map(|round| round.1).sum::<f64>() / count;
        let influences = rounds.iter().map(|round| round.0 / amount - round.1 / work);
        (amount > 0.0 && work > 0.0).then(|| Self {
            logarithm: (amount / work).ln(),
            influences: influences.collect(),
        })
    }

    /// This figure divided by another of the same rounds.
    pub fn over(self, other: &Self) -> Self {
        let influences = self.influences.iter().zip(&other.influences);
        Self {
            logarithm: self.logarithm - other.logarithm,
            influences: influences.map(|(ours, theirs)| ours - theirs).collect(),
        }
    }

    pub fn interval(&self, alpha: f64) -> Interval {
        let mean = Mean {
            mean: self.logarithm,
            ..Mean::of(&self.influences)
        };
        exponential(mean.interval(alpha))
    }
}

/// The geometric mean of `a` over that of `b`, for samples that share no rounds (Welch's interval).
pub fn unpaired_ratio(a: &[f64], b: &[f64], alpha: f64) -> Option<Interval> {
    let (a, b) = (Mean::of(&logarithms(a)?), Mean::of(&logarithms(b)?));
    let variance = a.variance + b.variance;
    let freedom = if variance == 0.0 {
        a.freedom + b.freedom
    } else {
        variance.powi(2) / (a.variance.powi(2) / a.freedom + b.variance.powi(2) / b.freedom)
    };
    let difference = Mean {
        mean: a.mean - b.mean,
        variance,
        freedom,
    };
    Some(exponential(difference.interval(alpha)))
}

/// The median of the means of all pairs of values, which a few outliers cannot move. Its interval
/// is that of Wilcoxon's signed-rank test. If there are too few values for ranks to reach the
/// confidence that is asked for, the interval is Student's.
pub fn hodges_lehmann(values: &[f64], alpha: f64) -> Option<Interval> {
    let mut means = Vec::with_capacity(values.len() * (values.len() + 1) / 2);
    for (index, first) in values.iter().enumerate() {
        means.extend(values[index..].iter().map(|second| (first + second) / 2.0));
    }
    let last = means.len().checked_sub(1)?;
    let mut ranked = |rank: usize| *means.select_nth_unstable_by(rank, f64::total_cmp).1;
    let median = (ranked(last / 2) + ranked(last.div_ceil(2))) / 2.0;
    let bounds = match signed_rank_cutoff(values.len(), alpha) {
        Some(rank) => Some((ranked(rank), ranked(last - rank))),
        None => mean(values, alpha).bounds(),
    };
    Some(Interval::new(median, bounds))
}

/// The largest sum of ranks that `count` random signs stay within with a chance of at most
/// `alpha / 2`. `None` if even a sum of zero is more likely than that.
fn signed_rank_cutoff(count: usize, alpha: f64) -> Option<usize> {
    let total = count * (count + 1) / 2;
    if count >= MANY {
        let deviation = (total as f64 * (2 * count + 1) as f64 / 12.0).sqrt();
        let cutoff = total as f64 / 2.0 + Normal::standard().inverse_cdf(alpha / 2.0) * deviation;
        return (cutoff >= 0.5).then_some((cutoff - 0.5) as usize);
    }
    // For each sum, the number of sets of ranks that add up to it.
    let mut sets = vec![0.0; total / 2 + 1];
    sets[0] = 1.0;
    for rank in 1..=count {
        for sum in (rank..sets.len()).rev() {
            sets[sum] += sets[sum - rank];
        }
    }
    let mut allowed = alpha / 2.0 * 2f64.powi(count as i32);
    let within = sets.iter().take_while(|&sets| {
        allowed -= sets;
        allowed >= 0.0
    });
    within.count().checked_sub(1)
}

/// How far an interval of ratios reaches from its estimate, as a share of that estimate.
pub fn half_width(interval: Interval) -> Option<f64> {
    let (low, high) = interval.bounds()?;
    Some((high / low).sqrt() - 1.0)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

fn logarithms(values: &[f64]) -> Option<Vec<f64>> {
    let logarithms: Vec<_> = values.iter().map(|value| value.ln()).collect();
    (!values.is_empty() && logarithms.iter().all(|value| value.is_finite())).then_some(logarithms)
}

fn exponential(logarithm: Interval) -> Interval {
    let bounds = (logarithm.bounds())
        .map(|(low, high)| (low.exp(), high.exp()))
        .filter(|(low, high)| low.is_normal() && high.is_normal());
    Interval::new(logarithm.value.exp(), bounds)
}

/// The mean of a sample, with what Student's t needs to put bounds on it.
struct Mean {
    mean: f64,
    /// The variance of the mean, not of the sample.
    variance: f64,
    /// Degrees of freedom.
    freedom: f64,
}

impl Mean {
    fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            mean,
            variance: squares / (count - 1.0) / count,
            freedom: count - 1.0,
        }
    }

    fn interval(&self, alpha: f64) -> Interval {
        let bounds = critical_t(self.freedom, alpha).map(|factor| {
            let reach = factor * self.variance.sqrt();
            (self.mean - reach, self.mean + reach)
        });
        Interval::new(self.mean, bounds)
    }
}
