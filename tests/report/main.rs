//! The HTML report, in a real browser, and the memory that reports take.

mod browser;
mod charts;
mod events;
mod layout;
mod memory;
mod runs;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use ioduel_test_support as support;
use libtest_mimic::Arguments;

use browser::Browser;
use support::{needs, trial};

macro_rules! named {
    ($($module:ident::$test:ident,)*) => { [$((stringify!($test), $module::$test as _)),*] };
}

type Named<Test, const COUNT: usize> = [(&'static str, Test); COUNT];

fn main() -> ExitCode {
    support::set_ioduel_path(env!("CARGO_BIN_EXE_ioduel-under-test"));
    let in_browser: Named<fn(&mut Browser), _> = named![
        layout::the_first_screen_of_a_phone_has_the_answer_and_the_rest_is_folded,
        layout::the_page_is_small_and_needs_no_script,
        layout::long_and_hostile_labels_stay_whole_and_stay_text,
        layout::failed_and_unavailable_entries_are_named_with_their_cause,
        layout::a_real_runs_page_holds_its_gate_and_a_scenario_that_runs,
        layout::a_link_and_a_printer_unfold_the_sections,
        layout::a_phone_opens_a_load_curve_on_a_legible_chart_that_names_the_runtimes,
        charts::bars_have_the_files_figures,
        charts::parts_share_a_chart_in_which_less_cpu_is_a_minus,
        charts::subscribers_are_charted_by_delivery,
        charts::a_load_curve_is_drawn_in_absolute_units,
        charts::a_tapped_entry_stands_out_in_every_chart,
        charts::a_sweep_shows_every_entrys_difference,
        charts::the_first_formats_sweep_is_drawn_with_its_stored_ratios,
        charts::a_flame_graph_counts_the_same_at_any_zoom,
        events::event_source_gets_each_body_as_it_was_published,
    ];
    let plain: Named<fn(), _> = named![
        memory::a_file_of_many_rounds_is_drawn_in_ten_times_its_size,
        layout::a_latency_target_says_why_a_percentile_can_exceed_it,
        charts::the_files_are_the_pages_charts_and_a_model_keeps_its_colour,
        layout::a_run_with_no_figures_still_makes_a_page,
    ];
    // A browser is slow to start, so the tests take turns with one.
    let shared = Arc::new(Mutex::new(None));
    let in_browser = in_browser.map(|(name, test)| {
        let shared = Arc::clone(&shared);
        let test = move || {
            let mut browser = shared.lock().unwrap_or_else(PoisonError::into_inner);
            test(browser.get_or_insert_with(Browser::start));
        };
        needs(trial(name, test), &["chromium"])
    });
    let slow: Named<fn(), _> =
        named![memory::a_file_of_many_points_is_drawn_in_ten_times_its_size,];
    let slow = slow.map(|(name, test)| support::slow(trial(name, test)));
    let plain = plain.map(|(name, test)| trial(name, test));
    let trials = slow.into_iter().chain(plain).chain(in_browser).collect();
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(3);
    libtest_mimic::run(&arguments, trials).exit_code()
}
