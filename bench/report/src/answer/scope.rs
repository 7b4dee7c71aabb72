//! What one question is about: its points, its metric, and the words that open its sentences.

use ioduel_results::{Ask, Metric, Results, Workload};

use crate::reading::Pair;
use crate::{format, sweep};

#[derive(Clone)]
pub struct Scope<'a> {
    pub results: &'a Results,
    pub points: Vec<&'a Workload>,
    pub metric: Metric,
    /// Words that say what the points have in common, such as `as a proxy`.
    pub context: Option<&'a str>,
}

impl<'a> Scope<'a> {
    /// What a scenario's `[[answer]]` is about. `None` if the run measured none of its parts.
    pub fn of(results: &'a Results, ask: &'a Ask) -> Option<Self> {
        let mut points: Vec<_> = results.shown_points().collect();
        points.retain(|workload| {
            ask.covers(&workload.part) && !results.measured(workload).is_empty()
        });
        // Flags may have changed the load to one that the metric does not suit.
        // Figures alone can be given of any load.
        let suits = |metric: &Metric, workload: &Workload| {
            ask.figures == Some(true) || metric.applies(workload)
        };
        let named = ask
            .metric
            .as_ref()
            .filter(|metric| points.iter().any(|workload| suits(metric, workload)));
        let metric = named.unwrap_or(points.first()?.judged_metric()).clone();
        points.retain(|workload| suits(&metric, workload));
        Some(Self {
            results,
            points,
            metric,
            context: ask.context.as_deref(),
        })
    }

    /// The same question, about only these of its points.
    pub fn at(&self, points: impl IntoIterator<Item = &'a Workload>) -> Self {
        Self {
            points: points.into_iter().collect(),
            ..self.clone()
        }
    }

    /// The same question about each of its points alone; of a sweep, only about its last.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        let series = self.points.chunk_by(|a, b| a.shares_series_with(b));
        series.map(|series| self.at(series.last().copied()))
    }

    /// Each entry against the baseline, at one of its points.
    pub fn pairs(&self, workload: &'a Workload) -> Vec<Pair<'a>> {
        Pair::with_baseline(self.results, workload, &self.metric)
    }

    /// Some points as a phrase, after a space. It is empty where the context says as much.
    pub fn when(&self, points: impl IntoIterator<Item = &'a Workload>) -> String {
        self.phrase(points, "and")
    }

    /// As [`Scope::when`], for a negative sentence: `with TLS or without`.
    pub fn when_any(&self, points: impl IntoIterator<Item = &'a Workload>) -> String {
        self.phrase(points, "or")
    }

    fn phrase(&self, points: impl IntoIterator<Item = &'a Workload>, word: &str) -> String {
        let points: Vec<_> = points.into_iter().collect();
        let is_whole_run = points.len() == self.results.shown_points().count();
        match self.context.is_some()
            && is_whole_run
            && points.iter().all(|workload| workload.axes.is_empty())
        {
            true => String::new(),
            false => format!(" {}", sweep::whenever(self.results, points, word)),
        }
    }

    /// A sentence of `words`, after the context. A label, or a name such as `io_uring`, keeps its case.
    pub fn sentence(&self, words: &str) -> String {
        let context = self
            .context
            .map(|context| format!("{context}, "))
            .unwrap_or_default();
        let text = format!("{context}{}.", words.trim_start_matches([' ', ',']));
        let is_label = self.results.cells.iter().any(|cell| {
            text.strip_prefix(&cell.model)
                .is_some_and(|rest| rest.starts_with([' ', ',', '\'']))
        });
        let is_name = text
            .split(' ')
            .next()
            .is_some_and(|word| word.contains(['_', '.']));
        if is_label || is_name {
            text
        } else {
            format::capitalised(&text)
        }
    }
}
