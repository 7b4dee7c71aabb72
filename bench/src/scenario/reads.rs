//! Workloads that read blocks of a data file.

use ioduel_common::limits;
use ioduel_sys::units::Size;

use super::demand::{self, Blocks};
use super::point::Point;
use super::values::PageCache;

const USUAL_DATA: Size = Size(256 << 20);
const MAX_DATA: Size = Size(1 << 40);
/// No disk takes a direct read that is not a multiple of this.
const SECTOR: u64 = 512;

impl Point {
    pub(super) fn blocks(&self) -> impl Iterator<Item = Blocks> {
        self.demands.iter().filter_map(|demand| demand.blocks)
    }

    /// The size of the data file; `None` if the servers get none.
    pub fn data_size(&self) -> Option<Size> {
        let is_needed = self.settings.asks_for_data() || self.blocks().next().is_some();
        is_needed.then(|| self.settings.data_size.unwrap_or(USUAL_DATA))
    }

    pub fn bypasses_page_cache(&self) -> bool {
        self.settings.page_cache == Some(PageCache::Off)
    }

    /// The mean number of blocks that a request reads. `None` if no path of the mix asks for any.
    pub fn reads_per_request(&self) -> Option<f64> {
        let mean = demand::mean(&self.spec.mix, &self.demands, |demand| {
            demand.blocks.map_or(0.0, |blocks| blocks.count as f64)
        });
        Some(mean).filter(|&mean| mean > 0.0)
    }

    /// The most reads that a server can have under way, and the bytes in them.
    pub fn reads_in_flight(&self) -> (u64, u64) {
        let most = |of: fn(Blocks) -> u64| {
            self.spec.connections as u64 * self.blocks().map(of).max().unwrap_or(0)
        };
        (
            most(|blocks| blocks.count),
            most(|blocks| blocks.count * blocks.size),
        )
    }

    pub(super) fn check_reads(&self) -> Result<(), String> {
        let Some(data) = self.data_size() else {
            return Ok(());
        };
        if data.0 == 0 || data.0 > MAX_DATA.0 {
            return Err(format!(
                "--data-size must be above 0 and at most {MAX_DATA}"
            ));
        }
        self.blocks().try_for_each(|Blocks { count, size }| {
            if !(1..=limits::BLOCKS).contains(&count) {
                Err(format!("--depth must be from 1 to {}", limits::BLOCKS))
            } else if !(1..=limits::BLOCK_BYTES / count).contains(&size) {
                Err(format!(
                    "--block-size times --depth must be above 0 and at most {}",
                    Size(limits::BLOCK_BYTES)
                ))
            } else if size > data.0 {
                Err(format!(
                    "--block-size must be at most --data-size, which is {data}"
                ))
            } else if self.bypasses_page_cache() && !size.is_multiple_of(SECTOR) {
                Err(format!(
                    "with --page-cache off, --block-size must be a multiple of {SECTOR}"
                ))
            } else {
                Ok(())
            }
        })
    }
}
