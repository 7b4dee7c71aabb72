//! How much memory a stored run takes to draw.

use std::fs;
use std::process::Stdio;

use clap::ValueEnum;
use ioduel_report::Format;
use rustix::process::Resource;
use tempfile::TempDir;

use crate::runs::{Run, USUAL};
use crate::support::{ioduel, limit};

/// Runs every format, and `diff`, where more than ten times the file's size cannot be allocated.
fn draw_in_ten_times_the_size(run: &Run) {
    let folder = TempDir::new().unwrap();
    let file = run.save(folder.path());
    let (size, file) = (fs::metadata(&file).unwrap().len(), file.to_str().unwrap());
    let formats = Format::value_variants().iter();
    let formats: Vec<_> = formats.filter_map(Format::to_possible_value).collect();
    let reports = formats.iter().map(|format| {
        vec![
            "report",
            file,
            "--format",
            format.get_name(),
            "--out",
            format.get_name(),
        ]
    });
    for words in reports.chain([vec!["diff", file, file]]) {
        let mut command = ioduel();
        limit(&mut command, Resource::Data, 10 * size);
        let output = command
            .current_dir(&folder)
            .args(&words)
            .stdout(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{words:?}, {size}: {output:?}");
    }
}

pub fn a_file_of_many_rounds_is_drawn_in_ten_times_its_size() {
    let mut run = Run::new();
    run.point("small", Some(20_000), &USUAL, 150);
    draw_in_ten_times_the_size(&run);
}

pub fn a_file_of_many_points_is_drawn_in_ten_times_its_size() {
    let mut run = Run::new();
    for step in 0..100 {
        run.point(&format!("part{}", step / 10), Some(1000 + step), &USUAL, 2);
    }
    draw_in_ten_times_the_size(&run);
}
