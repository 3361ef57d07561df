//! `bigram sample`.

use std::io::{self, Write};

use crate::config::Document;
use crate::display::printable;
use crate::{Run, Sampler, Sampling};

use super::arguments::Sample;
use super::terminal::print_warning;

pub fn sample(arguments: Sample) -> anyhow::Result<()> {
    let Sample { weights, prompt, tokens, count, temperature, top_k, top_p, seed } = arguments;
    let (run, prompt) = (Run::open(&weights.run)?, prompt.unwrap_or_default());
    let sampling = Sampling { tokens, temperature, top_k: top_k.map(|k| k as usize), top_p, seed };
    let mut sampler = Sampler::new(&run, weights.checkpoint, sampling)?;
    if sampler.ends_in_unknown(&prompt)? {
        print_warning(
            "the prompt ends in a token that the model does not know, so it goes on from <unk>",
        );
    }

    let has_documents = run.tokenizer().vocabulary().boundary.is_some();
    let mut output = io::stdout().lock();
    for index in 0..count.unwrap_or(if has_documents { 10 } else { 1 }) {
        // Anything but line documents may have line ends of its own, so a blank line parts them.
        if index > 0 && run.config().data.document != Document::Line {
            writeln!(output)?;
        }
        sampler.stream(&prompt, index, |text| {
            anyhow::Ok(output.write_all(printable(text).as_bytes())?)
        })?;
        writeln!(output)?;
    }
    Ok(())
}
