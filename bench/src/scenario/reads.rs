//! Workloads that read blocks of a data file.

use ioduel_common::limits;
use ioduel_load::Request;
use ioduel_sys::units::Size;

use super::point::Point;
use super::settings::Settings;
use super::values::PageCache;

const USUAL_DEPTH: u64 = 32;
const USUAL_BLOCK: Size = Size(4096);
const USUAL_DATA: Size = Size(256 << 20);
const MAX_DATA: Size = Size(1 << 40);
/// No disk takes a direct read that is not a multiple of this.
const SECTOR: u64 = 512;

/// Whether a setting asks for the data file.
pub fn asks_for_data(settings: &Settings) -> bool {
    settings.depth.is_some()
        || settings.block_size.is_some()
        || settings.data_size.is_some()
        || settings.page_cache.is_some()
}

/// The path that `--depth` and `--block-size` stand for.
pub fn path(settings: &Settings) -> String {
    let (size, count) = (settings.block_size.unwrap_or(USUAL_BLOCK), settings.depth);
    format!(
        "/blocks?size={}&count={}",
        size.0,
        count.map_or(USUAL_DEPTH, |count| count.0)
    )
}

/// The count and the size of the blocks that the built-in routes would read for the request.
pub fn blocks(request: &Request) -> Option<(u64, u64)> {
    let query = request.path.strip_prefix("/blocks?")?;
    let value = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name));
    let listed = value("at=").map(|offsets| offsets.split(',').count() as u64);
    Some((
        listed.or_else(|| value("count=")?.parse().ok())?,
        value("size=")?.parse().ok()?,
    ))
}

impl Point {
    pub(super) fn blocks(&self) -> impl Iterator<Item = (u64, u64)> {
        self.spec.mix.iter().filter_map(blocks)
    }

    /// The size of the data file; `None` if the servers get none.
    pub fn data_size(&self) -> Option<Size> {
        let is_needed = asks_for_data(&self.settings) || self.blocks().next().is_some();
        is_needed.then(|| self.settings.data_size.unwrap_or(USUAL_DATA))
    }

    pub fn bypasses_page_cache(&self) -> bool {
        self.settings.page_cache == Some(PageCache::Off)
    }

    /// The blocks that the mean request reads, where the paths say so.
    pub fn reads_per_request(&self) -> Option<f64> {
        let mean = super::mix::mean(&self.spec.mix, |request| {
            blocks(request).map_or(0.0, |(count, _)| count as f64)
        });
        Some(mean).filter(|&mean| mean > 0.0)
    }

    /// The most reads that a server can have under way, and the bytes in them.
    pub fn reads_in_flight(&self) -> (u64, u64) {
        let most = |of: fn((u64, u64)) -> u64| {
            self.spec.connections as u64 * self.blocks().map(of).max().unwrap_or(0)
        };
        (most(|(count, _)| count), most(|(count, size)| count * size))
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
        self.blocks().try_for_each(|(count, size)| {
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
