//! The default model on a large vocabulary: beside KenLM, and beside a loop that only gathers.

use std::fs;
use std::hint::black_box;
use std::path::Path;

use anyhow::Result;
use bigram::{Run, Split};
use rayon::prelude::*;

use crate::measure::{BIGRAM, Process, absolute, in_turns, median_seconds, step_seconds};

const WORDS: &str = "tokenizer.kind=word";

pub fn run(corpus: &Path, kenlm: &Path) -> Result<()> {
    let [ours, plain, theirs] = in_turns(
        5,
        [
            &|| Process::train(corpus, &[WORDS]),
            &|| Process::train(corpus, &[WORDS, "model.classes=0"]),
            &|| Process::lmplz(kenlm, "1G", corpus),
        ],
    )?;
    println!("lmplz: {theirs}; our V is {}", ours.number("/vocab_size"));
    for (name, ours) in [("classes", &ours), ("model.classes = 0", &plain)] {
        println!(
            "{name}: {ours}, {:.2} times lmplz's time, {:.4} of Kneser-Ney's perplexity",
            ours.seconds / theirs.seconds,
            ours.over_kneser_ney()
        );
    }
    let whole = ours.run()?;
    let sampled = Process::new(BIGRAM, &["sample", &absolute(whole.path())?, "--tokens=1000000"])?;
    println!(
        "a million sampled tokens: {sampled}, {:.2} of training",
        sampled.seconds / ours.seconds
    );

    // Vocabulary grows more slowly than text, so a tenth of it takes a fifteenth of the text.
    let (text, part) = (fs::read_to_string(corpus)?, tempfile::NamedTempFile::new()?);
    fs::write(&part, &text[..text.floor_char_boundary(text.len() / 15)])?;
    let start = |corpus: &Path, words: &[&str]| {
        Process::train(corpus, &[&[WORDS, "--stop-after=0"], words].concat())?.run()
    };
    let (small, large) = (Cost::of(&start(part.path(), &[])?)?, Cost::of(&whole)?);
    println!(
        "a step takes {:.2} ms, and {:.1} times that with {:.1} times the pairs and {:.1} times V",
        small.step * 1e3,
        large.step / small.step,
        large.pairs / small.pairs,
        large.tokens / small.tokens
    );

    // With V the same, what more pairs add to a step is the passes over pairs and their update.
    let same = [&*format!("tokenizer.vocab_size={}", small.tokens)];
    let large = Cost::of(&start(corpus, &same)?)?;
    let for_a_pair = |small_seconds: f64, large_seconds: f64| {
        1e9 * (large_seconds - small_seconds) / (large.pairs - small.pairs)
    };
    let (ours, bare) = (for_a_pair(small.step, large.step), for_a_pair(small.gather, large.gather));
    println!("a pair adds {ours:.2} ns to a step, and {bare:.2} ns to the bare loop");
    Ok(())
}

struct Cost {
    pairs: f64,
    tokens: f64,
    step: f64,
    gather: f64,
}

impl Cost {
    fn of(run: &Run) -> Result<Self> {
        let pairs = &run.dataset()[Split::Train].pairs;
        let mut by_target = Vec::from_iter(pairs.iter().map(|(input, target, _)| (target, input)));
        by_target.sort_unstable();
        let inputs = Vec::from_iter(by_target.into_iter().map(|(_, input)| input));
        let rows = [(); 2].map(|()| vec![Row([1.0; 32]); pairs.vocab_size()]);
        // As a step does: each pair's target by input, and then each pair's input by target.
        let both = |_| {
            black_box([gather(&rows[0], pairs.targets()), gather(&rows[1], &inputs)]);
            Ok(())
        };
        Ok(Self {
            pairs: pairs.distinct() as f64,
            tokens: pairs.vocab_size() as f64,
            step: step_seconds(run, 41)?,
            gather: rayon::scope(|_| median_seconds(41, both))?,
        })
    }
}

/// One token's 32 classes.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row([f32; 32]);

fn gather(rows: &[Row], tokens: &[u32]) -> f32 {
    let sum = |tokens: &[u32]| {
        let mut sum = [0.0; 32];
        for &token in tokens {
            sum.iter_mut().zip(&rows[token as usize].0).for_each(|(sum, value)| *sum += value);
        }
        sum.iter().sum::<f32>()
    };
    tokens.par_chunks(8192).map(sum).sum()
}
