//! Points that the same processes serve, and that therefore have their rounds together.

use std::time::{Duration, Instant};

use anyhow::Result;
use ioduel_analysis::stopping;
use ioduel_results::PointId;

use super::point::PointRun;
use super::prepare::{background, disk, mirror};
use super::progress::TimeLeft;
use super::round::{self, differences, launch, lives};
use super::state::Run;

/// The analysis and the file are brought up to date whenever that takes no more than this share
/// of the time. They grow slower with every round.
const UPKEEP: f64 = 0.02;

pub struct Batch<'a> {
    points: Vec<PointRun<'a>>,
    rounds_done: u64,
    /// How long the latest rounds took, as multiples of the guess.
    paces: Vec<f64>,
    next_upkeep: Instant,
}

impl<'a> Batch<'a> {
    pub fn new(first: PointRun<'a>) -> Self {
        Self {
            points: vec![first],
            rounds_done: 0,
            paces: Vec::new(),
            next_upkeep: Instant::now(),
        }
    }

    /// Whether the processes of this batch can serve `other` too, in turns with its other points.
    pub fn can_serve(&self, other: &PointRun<'_>, run: &Run) -> bool {
        let [ours, theirs] = [&self.points[0].state, &other.state];
        ours.takes_turns(run)
            && theirs.takes_turns(run)
            && ours.point.needs_same_servers(theirs.point)
            && launch::limits(ours, &run.sides) == launch::limits(theirs, &run.sides)
    }

    pub fn add(&mut self, point: PointRun<'a>) {
        self.points.push(point);
    }

    pub fn has_services(&self) -> bool {
        self.points[0].state.has_services
    }

    /// About how long one round of all its points takes.
    pub fn whole_round_time(&self) -> Duration {
        self.points.iter().map(|point| self.round_time(point)).sum()
    }

    /// About how long one round of a point takes. The first round has more to do than the others.
    fn round_time(&self, point: &PointRun<'_>) -> Duration {
        let latest = self.paces.iter().skip(1).rev().take(4);
        let pace = match latest.len() {
            0 => 1.0,
            count => latest.sum::<f64>() / count as f64,
        };
        point.state.point.round_time().mul_f64(pace)
    }

    /// The time of the rounds that its points must still have.
    pub fn owed(&self) -> Duration {
        let owed = |point: &PointRun<'_>| self.round_time(point) * point.rounds_owed() as u32;
        self.points.iter().map(owed).sum()
    }

    /// The time of a round of those points that could use one, but are not owed it.
    pub fn extra_round_time(&self, run: &Run) -> Duration {
        let points = self.points.iter();
        let extra = points.filter(|point| point.is_open(run) && point.rounds_owed() == 0);
        extra.map(|point| self.round_time(point)).sum()
    }

    /// Whether more time could decide something here.
    pub fn is_open(&self, run: &Run) -> bool {
        self.points.iter().any(|point| point.is_open(run))
    }

    pub fn wants_round(&self, run: &Run, has_time: bool) -> bool {
        (self.points.iter()).any(|point| point.wants_round(run, has_time))
    }

    pub fn round(&mut self, run: &mut Run, has_time: bool, left: TimeLeft) -> Result<()> {
        self.rounds_done += 1;
        let number = self.rounds_done;
        let mut points: Vec<_> = self.points.iter_mut().collect();
        points.retain(|point| point.wants_round(run, has_time));
        let ids: Vec<PointId> = points.iter().map(|point| point.state.id).collect();
        run.progress.begin_round(&run.results, &ids, number, left);
        run.sides.start_upstreams(points[0].state.point)?;
        lives::end_all_but(run, &points[0].state.point.entries)?;
        if number == 1 {
            mirror::prepare(run, &mut points[0].state)?;
        }
        let start = Instant::now();
        for point in &mut points {
            background::watch(run, &point.state)?;
            disk::prepare_log(run, &mut point.state)?;
            point.begin_round(run);
        }
        let mut states: Vec<_> = points.iter_mut().flat_map(|point| point.states()).collect();
        round::run(run, &mut states, number)?;

        let is_interim_test = stopping::INTERIM_TESTS.contains(&number)
            && (points.iter()).any(|point| point.is_open(run) && point.rounds_owed() == 0);
        if is_interim_test || number <= 3 || Instant::now() >= self.next_upkeep {
            self.next_upkeep = analyse_and_save(run, &points, |_| stopping::INTERIM_SHARE)?;
            for point in &mut points {
                point.review_entries(run)?;
            }
        }
        let guess: Duration = (points.iter().map(|point| point.state.point.round_time())).sum();
        self.paces.push(start.elapsed().div_duration_f64(guess));
        // The points stop together, so that all of them sample the same stretch of time.
        points.retain(|point| point.is_open(run));
        if is_interim_test && points.iter().all(|point| point.is_resolved(run)) {
            points.into_iter().for_each(PointRun::settle);
        }
        Ok(())
    }

    /// Ends the batch's rounds.
    pub fn conclude(&mut self, run: &mut Run) -> Result<()> {
        let mut points: Vec<_> = self.points.iter_mut().collect();
        analyse_and_save(run, &points, PointRun::final_error_share)?;
        for point in &mut points {
            differences::report(run, &mut point.state, self.rounds_done)?;
        }
        Ok(())
    }
}

/// Returns when it will be time to do so again. `share` is the part of the chance of error that a
/// point's intervals may spend.
fn analyse_and_save<'a>(
    run: &mut Run,
    points: &[&mut PointRun<'a>],
    share: impl Fn(&PointRun<'a>) -> f64,
) -> Result<Instant> {
    let start = Instant::now();
    for point in points {
        run.record(point.state.id).error_share = Some(point.error_share(share(point)));
    }
    let ids: Vec<_> = points.iter().map(|point| point.state.id).collect();
    ioduel_analysis::update(&mut run.results, &ids);
    run.progress.show(&run.results, ids[0]);
    run.folder.save(&run.results)?;
    Ok(start + start.elapsed().div_f64(UPKEEP))
}
