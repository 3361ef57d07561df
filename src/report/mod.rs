//! One HTML page about a run, with nothing to fetch. Like training, it leaves the test split alone.

mod chart;
mod curves;
mod overlay;
mod tables;

use minijinja::value::Serde;
use minijinja::{Environment, Value, context};

use crate::config::ModelKind;
use crate::corpus::Split;
use crate::error::{Error, Result};
use crate::language_model::{LanguageModel, Sampling};
use crate::run::Run;
use crate::support::display::{grouped, percent, printable};
use crate::training::{Checkpoint, Metrics};
use curves::Curves;
pub use overlay::overlay;

/// What every report starts with, and so how an earlier one is told from a user's own page.
pub(crate) const SIGNATURE: &str = "<!doctype html>\n<!-- bigram report -->";

/// The page for the best checkpoint of `run`.
pub fn report(run: &Run) -> Result<String> {
    let (history, model) = (run.history()?, run.language_model(Checkpoint::Best)?);
    let predictor = &*model.predictor;
    let (dataset, tokenizer, config) = (run.dataset(), run.tokenizer(), run.config());
    let validation = &dataset[Split::Validation];
    let evaluation = model.evaluate(Split::Validation)?;
    let floor = dataset[Split::Train].pairs.floor();
    let curves = Curves { history: history.evaluations(), best: &evaluation, floor };

    let has_documents = tokenizer.vocabulary().boundary.is_some();
    let mut sampler = model.sampler(Sampling { tokens: 120, ..Sampling::default() })?;
    let samples = (0..if has_documents { 8 } else { 3 })
        .map(|index| Ok(printable(&sampler.sample("", index)?)))
        .collect::<Result<Vec<_>>>()?;
    let absolute = std::fs::canonicalize(run.path()).map_err(Error::io("find", run.path()))?;

    let name = printable(&absolute.file_name().unwrap_or_default().to_string_lossy());

    let page = context! {
        name => name.clone(),
        omission => evaluation.omission.map(|omission| omission.to_string()),
        tokenizer => tokenizer.vocabulary().kind.to_string(),
        vocab_size => tokenizer.vocabulary().size,
        model => config.model.to_string(),
        has_penalties => config.model.kind == ModelKind::Sparse,
        training_pairs => dataset[Split::Train].pairs.total(),
        floor,
        belief => (-evaluation.loss).exp(),
        evaluation => Serde(&evaluation),
        whole_curve => curves.whole().to_svg()?,
        close_up => curves.close_up().to_svg()?,
        heat_map => Serde(tables::heat_map(predictor, tokenizer)),
        successors => Serde(tables::successors(predictor, tokenizer)),
        classes => Serde(tables::classes(predictor, tokenizer)),
        costliest => Serde(tables::costliest(predictor, tokenizer, &validation.pairs)),
        samples,
        settings => printable(&config.to_toml()),
    };
    render(&format!("{name}: a bigram run"), include_str!("page.html"), page)
}

/// The page's first chart alone, as SVG: the `history` of `model`, from ln V down to the floor.
pub fn loss_curve(model: &LanguageModel, history: &[Metrics]) -> Result<String> {
    let floor = model.setup().dataset[Split::Train].pairs.floor();
    Curves { history, best: &model.evaluate(Split::Validation)?, floor }.whole().to_svg()
}

fn render(title: &str, body: &str, page: Value) -> Result<String> {
    let page = context! { title, signature => SIGNATURE, ..page };
    let mut environment = Environment::new();
    environment.add_filter("grouped", grouped);
    environment.add_filter("percent", percent);
    environment.add_filter("shade", |probability: f64| format!("{:.2}", probability.sqrt()));
    environment.add_filter("fixed", |value: f64, digits: usize| format!("{value:.digits$}"));
    // The name's extension is what turns escaping on.
    environment
        .render_named_str("page.html", &[include_str!("head.html"), body].concat(), page)
        .map_err(|reason| Error::Report(reason.into()))
}
