//! The page about one run.

use minijinja::context;
use minijinja::value::Serde;

use super::chart::{self, COLOURS, Line};
use super::templates::{HEAD, render};
use super::{film, tables};
use crate::config::ModelKind;
use crate::corpus::Split;
use crate::error::{Error, Result};
use crate::language_model::{Evaluation, LanguageModel, Sampling};
use crate::run::Run;
use crate::setup::Setup;
use crate::support::display::printable;
use crate::training_loop::{Checkpoint, Metrics};

const UNIT: &str = "loss (nats)";

/// The page for the best checkpoint of `run`.
pub fn report(run: &Run) -> Result<String> {
    let model = run.language_model(Checkpoint::Best)?;
    let config = run.config();
    let split = shown_split(&[model.setup()]);
    let evaluation = model.evaluate(split)?;
    let lines = lines(&model, model.history(), &evaluation);
    let account = model.account()?;

    let mut sampler = model.sampler(Sampling { tokens: 120, ..Sampling::default() })?;
    let sample_count = if model.vocabulary().boundary.is_some() { 8 } else { 3 };
    let samples = (0..sample_count)
        .map(|index| Ok(printable(&sampler.sample("", index)?)))
        .collect::<Result<Vec<_>>>()?;
    let absolute = std::fs::canonicalize(run.path()).map_err(Error::io("find", run.path()))?;
    let name = printable(&absolute.file_name().unwrap_or_default().to_string_lossy());
    let commonest = model.setup().pairs(Split::Train).commonest();
    let (film, heat_map) = film::film(&model, run.checkpoints().read_snapshots()?);

    let warnings = account.warnings.iter();

    let page = context! {
        title => format!("{name}: a bigram run"),
        name,
        tokenizer => model.vocabulary().kind.to_string(),
        vocab_size => model.vocabulary().size,
        model => config.model.to_string(),
        is_validated => split == Split::Validation,
        is_learned => config.model.is_learned(),
        has_penalties => config.model.kind == ModelKind::Sparse,
        training_pairs => model.setup().pairs(Split::Train).total(),
        evaluation => Serde(&evaluation),
        belief => (-evaluation.loss).exp(),
        omission => evaluation.omission.map(|omission| omission.to_string()),
        warnings => Vec::from_iter(warnings.map(|warning| warning.to_string())),
        verdict => format!("{}. {}", account.headline(), account.reason),
        whole => chart::whole(UNIT, &lines),
        close_up => chart::close_up(UNIT, &lines, Some(evaluation.baselines.kneser_ney)),
        film, heat_map,
        script => include_str!("player.js"),
        successors => tables::successors(&model, &commonest),
        classes => tables::classes(&model, &commonest),
        pairs => tables::telling_pairs(&model),
        samples,
        settings => printable(&config.to_toml()),
    };
    render(&[HEAD, include_str!("page.html")], page)
}

/// The page's first chart alone, as SVG: the `history` of `model`, from ln V down to the floor.
pub fn loss_curve(model: &LanguageModel, history: &[Metrics]) -> Result<String> {
    let lines = lines(model, history, &model.evaluate(shown_split(&[model.setup()]))?);
    render(&["{{ plot(whole)|trim|safe }}"], context! { whole => chart::whole(UNIT, &lines) })
}

/// The split whose figures a page shows: validation if all of `setups` have it, and else training.
pub(super) fn shown_split(setups: &[&Setup]) -> Split {
    let are_validated = setups.iter().all(|setup| setup.has(Split::Validation));
    if are_validated { Split::Validation } else { Split::Train }
}

/// The loss curves, and the baselines as levels. `best` is the evaluation on the [`shown_split`].
fn lines(model: &LanguageModel, history: &[Metrics], best: &Evaluation) -> Vec<Line> {
    let [blue, red, green, pink, sky, grey, ..] = COLOURS;
    let curve = |name: &str, loss: fn(&Metrics) -> f64, colour, best| Line {
        name: name.into(),
        colour,
        points: history.iter().map(|metrics| (metrics.step as f64, loss(metrics))).collect(),
        best,
    };
    let level = |name: &str, loss: f64, colour| Line {
        name: format!("{name} {loss:.3}"),
        colour,
        points: vec![(0.0, loss)],
        best: None,
    };
    let ring = Some((best.step as f64, best.loss));
    let uniform = level("ln V", best.baselines.uniform, grey);
    let mut lines = if model.setup().has(Split::Validation) {
        vec![
            curve("training", |metrics| metrics.train_loss, blue, None),
            curve("validation", |metrics| metrics.validation_loss, red, ring),
            uniform,
            level("unigram", best.baselines.unigram, pink),
            level("Kneser-Ney", best.baselines.kneser_ney, green),
        ]
    } else {
        vec![curve("training", |metrics| metrics.train_loss, blue, ring), uniform]
    };
    lines.push(level("floor", model.setup().pairs(Split::Train).floor(), sky));
    lines.retain(|line| !line.points.is_empty());
    lines
}
