//! Fills the HTML templates, which escape all that they are given.

use minijinja::{Environment, Value, context};

use crate::error::{Error, Result};
use crate::support::display::{grouped, percent, perplexity};

/// Every report starts with this, which tells an earlier report from a page of the user's own.
pub(crate) const SIGNATURE: &str = "<!doctype html>\n<!-- bigram report -->";

pub(super) const HEAD: &str = include_str!("head.html");

/// Joins `parts` into one template and fills it with `values`. It can call the macros of
/// `chart.svg` and `parts.html`.
pub(super) fn render(parts: &[&str], values: Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.add_filter("grouped", grouped);
    environment.add_filter("percent", percent);
    environment.add_filter("perplexity", perplexity);
    environment.add_filter("fixed", |value: f64, digits: usize| format!("{value:.digits$}"));
    let macros = [include_str!("chart.svg"), include_str!("parts.html")].map(str::trim_end);
    let template = macros.concat() + &parts.concat();
    // The name's extension is what turns escaping on.
    let page = environment.render_named_str(
        "page.html",
        &template,
        context! { signature => SIGNATURE, ..values },
    );
    page.map_err(|reason| Error::Report(reason.into()))
}
