//! One progress bar on standard error. It draws only on a terminal.

use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::print_warning;
use crate::corpus::Reading;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        Self(ProgressBar::no_length().with_style(bar_style("")))
    }

    /// A listener that shows the progress of reading files, and never cancels it.
    pub fn listener(&self) -> impl Fn(Reading) -> crate::Result<()> {
        |reading| {
            self.reading(reading);
            Ok(())
        }
    }

    pub fn reading(&self, reading: Reading) {
        match reading {
            Reading::Progress { purpose, done, total } => {
                if self.0.message() != purpose || done < self.0.position() {
                    self.begin(
                        purpose,
                        "{decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}",
                        done,
                        total,
                    );
                }
                self.0.set_position(done);
            }
            Reading::Working(purpose) => {
                if self.0.message() != purpose {
                    self.0.set_style(bar_style("{msg} {spinner}"));
                    self.0.set_message(purpose);
                }
                self.0.tick();
            }
            Reading::Notice(notice) => self.aside(|| print_warning("", notice)),
        }
    }

    pub fn begin_steps(&self, step: u64, steps: u64) {
        self.begin("training", "step {human_pos}/{human_len}, {eta} left", step, steps);
    }

    pub fn set_step(&self, step: u64) {
        self.0.set_position(step);
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }

    /// Takes the bar away while `print` runs.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }

    /// [`Self::aside`], but only if standard output is a terminal: a redraw for each line is slow.
    pub fn aside_if_shared<T>(&self, print: impl FnOnce() -> T) -> T {
        if std::io::stdout().is_terminal() { self.aside(print) } else { print() }
    }

    fn begin(&self, purpose: &'static str, figures: &str, position: u64, length: u64) {
        // Short of the full width: an echoed ^C would wrap the line, and leave the bar behind.
        self.0.set_style(bar_style(&format!("{{msg}} {{bar:24.cyan/dim}} {figures}")));
        self.0.update(|state| {
            state.set_len(length);
            state.set_pos(position);
        });
        self.0.set_message(purpose);
        self.0.reset_eta();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are fixed").progress_chars("━╸─")
}
