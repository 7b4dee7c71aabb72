//! A cell's figures that its summary does not hold. Each is `None` where it was not seen.

use ioduel_results::{Cell, Costs, Results, Round, Workload, is_refusal};

/// The fewest clock ticks by which CPU time is split into user and kernel. With fewer, the split is
/// off by over a tenth of the total.
const MIN_TICKS: f64 = 100.0;

/// The measured cells, by family.
pub fn ordered<'a>(results: &'a Results, workload: &'a Workload) -> Vec<&'a Cell> {
    let mut cells = results.measured(workload);
    cells.sort_by_key(|cell| cell.family);
    cells
}

/// Requests that got no reply.
pub fn errors(cell: &Cell) -> f64 {
    cell.summary
        .errors
        .values()
        .fold(0.0, |sum, &count| sum + count as f64)
}

/// Replies with a status from 400 on.
pub fn refusals(cell: &Cell) -> f64 {
    let statuses = cell
        .rounds
        .iter()
        .flat_map(|round| &round.measurement.tally.statuses);
    statuses
        .filter(|(status, _)| is_refusal(status))
        .fold(0.0, |sum, (_, &count)| sum + count as f64)
}

pub fn limit(cell: &Cell) -> Option<String> {
    cell.summary
        .limited_by
        .map(|limit| format!("{limit:?}").to_lowercase())
}

/// The cell, if what its server spent could be seen.
pub fn costed(cell: &Cell) -> Option<&Cell> {
    cell.costs_unknown.is_none().then_some(cell)
}

/// The server's CPU time per request, in microseconds.
pub fn cpu(cell: &Cell) -> Option<f64> {
    Some(costed(cell)?.summary.cpu_us_per_request?.value)
}

pub fn server_busy(cell: &Cell) -> Option<f64> {
    costed(cell)?.summary.server_busy
}

pub fn syscalls(cell: &Cell) -> Option<f64> {
    costed(cell)?.syscalls_per_request()
}

pub fn ticks(cell: &Cell) -> f64 {
    cell.total(|round| round.server.user_ticks as f64 + round.server.kernel_ticks as f64)
}

/// User and kernel microseconds per request: the exact total, split as the clock ticks fell.
pub fn cpu_split(cell: &Cell) -> Option<(f64, f64)> {
    let total = cpu(cell)?;
    let user = total * cell.total(|round| round.server.user_ticks as f64) / ticks(cell);
    (ticks(cell) >= MIN_TICKS).then_some((user, total - user))
}

pub fn switches(cell: &Cell) -> Option<f64> {
    costed(cell)?.per_request(|round| Some(round.server.context_switches? as f64))
}

pub fn run_queue(cell: &Cell) -> Option<f64> {
    costed(cell)?.per_request(|round| Some(round.server.run_queue_seconds? * 1e6))
}

pub fn most(cell: &Cell, of: impl Fn(&Costs) -> u64) -> Option<f64> {
    let rounds = costed(cell)?.rounds.iter();
    rounds
        .map(|round| of(&round.server))
        .max()
        .map(|most| most as f64)
}

/// An empty system call at this point, with any tax, in microseconds.
pub fn syscall_price(results: &Results, workload: &Workload) -> Option<f64> {
    Some((results.machine?.syscall_ns + workload.syscall_tax_ns.unwrap_or(0.0)) / 1e3)
}

/// Where the generator ran on several cores of the server's and needed little of them: the share
/// of one core that it used.
pub fn light_load(results: &Results, workload: &Workload) -> Option<f64> {
    const LIGHT: f64 = 0.2;
    let busiest = results
        .cells_of(workload)
        .filter_map(|cell| cell.summary.load_busy)
        .reduce(f64::max)?;
    Some(busiest * workload.load_threads as f64)
        .filter(|&share| workload.shared_cores && workload.server_cpus > 1 && share <= LIGHT)
}

/// The rounds of a server with several workers, each with its workers' shares of the work, from
/// the most even round to the least.
pub fn rounds_by_balance(cell: &Cell) -> Vec<(&Round, Vec<f64>)> {
    let shares = |round| Some((round, cell.worker_shares(round)?));
    let mut rounds = Vec::from_iter(cell.rounds.iter().filter_map(shares));
    rounds.sort_by(|(_, a), (_, b)| a[0].total_cmp(&b[0]));
    rounds
}
