//! The page about one run.

use minijinja::context;
use minijinja::value::Serde;

use super::chart::{self, COLOURS, Line};
use super::film::Film;
use super::lookup::{Lookup, to_script};
use super::tables;
use super::templates::{HEAD, render};
use super::tokens::Mentions;
use crate::account::figures;
use crate::config::{Config, KEYS, ModelKind};
use crate::corpus::Split;
use crate::error::{Error, Result};
use crate::language_model::{Evaluation, LanguageModel, Sampling};
use crate::run::Run;
use crate::setup::Setup;
use crate::support::display::{as_argument, printable, shortened};
use crate::training_loop::{Checkpoint, Metrics};

const UNIT: &str = "loss (nats)";

/// For the film and the lookup together. With the heat map and the text, a page stays under 2 MB.
const MOST_BYTES_OF_DATA: usize = 1_500_000;

/// A sample or a list of files is cut off at this many characters, to bound the page's size.
const LONGEST_TEXT: usize = 2000;

/// They share one scope, and each uses only those before it.
const SCRIPT: &str = concat!(
    include_str!("scripts/numbers.js"),
    include_str!("scripts/elements.js"),
    include_str!("scripts/row.js"),
    include_str!("scripts/typed.js"),
    include_str!("scripts/player.js"),
);

/// The page for the best checkpoint of `run`.
pub fn report(run: &Run) -> Result<String> {
    let model = run.language_model(Checkpoint::Best)?;
    let config = run.config();
    let account = model.account()?;
    let is_validated = account.validation.is_some();
    let evaluation = account.validation.clone().map_or_else(|| model.evaluate(Split::Train), Ok)?;
    let curve = run.curve(model.history())?;
    let lines = lines(&model, &curve, &evaluation);
    let absolute = std::fs::canonicalize(run.path()).map_err(Error::io("find", run.path()))?;
    let name = printable(&absolute.file_name().unwrap_or_default().to_string_lossy());

    let commonest = model.setup().pairs(Split::Train).commonest();
    let film = Film::new(&model, run.checkpoints().read_snapshots()?, &curve);
    let mentions = Mentions::new(&model);
    let tables = context! {
        heat_map => film.heat_map(&mentions),
        successors => tables::successors(&mentions, &commonest),
        classes => tables::classes(&mentions, &commonest),
        pairs => tables::telling_pairs(&mentions),
    };
    let film = to_script(&film);
    let room = MOST_BYTES_OF_DATA.saturating_sub(film.len());
    let lookup = Lookup::new(&model, &commonest, &mentions.into_ids(), room);

    let page = context! {
        title => format!("{name}: a bigram run"),
        name,
        run => as_argument(run.path()),
        tokenizer => model.vocabulary().kind.to_string(),
        model => config.model_name(),
        is_validated,
        is_learned => config.takes_steps(),
        has_penalties => config.model.kind == ModelKind::Sparse,
        account => Serde(&account),
        headline => account.headline(),
        advice => Serde(&account.advice_as_flags),
        evaluation => Serde(&evaluation),
        how_split => figures::how_split(model.setup(), Split::Validation),
        meaning => figures::meaning_of(evaluation.loss),
        against_kneser_ney => figures::against_kneser_ney(&evaluation),
        losses => Serde(figures::losses("model", &model, Checkpoint::Best, &evaluation)),
        facts => Serde(figures::facts(&evaluation)),
        whole => chart::whole(UNIT, &lines),
        close_up => chart::close_up(UNIT, &lines, Some(evaluation.baselines.kneser_ney)),
        row_count => lookup.rows.len(),
        can_draw => lookup.is_whole(),
        can_type => lookup.alphabet.is_some(),
        film,
        lookup => to_script(&lookup),
        script => SCRIPT,
        samples => samples(&model)?,
        settings => settings(config),
        ..tables
    };
    render(&[HEAD, include_str!("page.html")], page)
}

fn samples(model: &LanguageModel) -> Result<Vec<String>> {
    let mut sampler = model.sampler(Sampling { tokens: 120, ..Sampling::default() })?;
    let count = if model.vocabulary().boundary.is_some() { 8 } else { 3 };
    let sample = |index| Ok(shortened(&printable(&sampler.sample("", index)?), LONGEST_TEXT));
    (0..count).map(sample).collect()
}

/// A line for each setting that has an effect on the run.
fn settings(config: &Config) -> String {
    let values = config.values();
    let applying = KEYS.iter().filter(|key| key.applies_to(config));
    let lines =
        applying.filter_map(|key| Some(format!("{} = {}", key.name, values.get(key.name)?)));
    Vec::from_iter(lines.map(|line| shortened(&printable(&line), LONGEST_TEXT))).join("\n")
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
        tag: String::new(),
        colour,
        points: history.iter().map(|metrics| (metrics.step as f64, loss(metrics))).collect(),
        best,
    };
    let level = |name: &str, loss: f64, colour| Line {
        name: format!("{name} {loss:.3}"),
        tag: String::new(),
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
