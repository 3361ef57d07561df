//! `bigram sample`.

use std::io::{self, Write};

use super::arguments::SampleArguments;
use super::terminal::{print_aside, print_warnings};
use crate::Sampling;
use crate::config::Document;
use crate::support::display::printable;

pub fn sample(arguments: SampleArguments) -> anyhow::Result<()> {
    let SampleArguments { weights, prompt, tokens, count, temperature, top_k, top_p, seed } =
        arguments;
    let model = weights.open()?;
    let prompt = prompt.unwrap_or_default();
    let mut sampler = model.sampler(Sampling {
        tokens,
        temperature,
        top_k: top_k.map(|k| k as usize),
        top_p,
        seed: seed.unwrap_or(0),
    })?;
    print_warnings(sampler.warning(&prompt)?);

    let has_documents = model.vocabulary().boundary.is_some();
    let mut output = io::stdout().lock();
    for index in 0..count.unwrap_or(if has_documents { 10 } else { 1 }) {
        // Unless documents are lines, a sample may have line ends, so a blank line separates
        // samples.
        if index > 0 && model.setup().config.data.document != Document::Line {
            writeln!(output)?;
        }
        sampler.stream(&prompt, index, |text| {
            anyhow::Ok(output.write_all(printable(text).as_bytes())?)
        })?;
        writeln!(output)?;
    }
    let is_random = temperature > 0.0 && top_k != Some(1);
    if seed.is_none() && is_random {
        print_aside(
            "\nThe seed is 0, so this command repeats its text. For another, add --seed 1.",
        );
    }
    Ok(())
}
