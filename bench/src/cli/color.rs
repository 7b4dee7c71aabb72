//! The `--color` flag, which the commands that print tables share.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use ioduel_report::Terminal;

#[derive(Clone, Copy, clap::Args)]
pub struct Color {
    /// When to use colour; auto obeys NO_COLOR, and uses none in a pipe
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: clap::ColorChoice,
}

impl Color {
    /// How text is drawn for this stream.
    pub fn terminal(self, stream: &impl RawStream) -> Terminal {
        let styled = match self.color {
            clap::ColorChoice::Auto => AutoStream::choice(stream) != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        Terminal { styled }
    }
}
