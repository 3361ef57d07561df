//! A large corpus, beside KenLM, a bare tokenizer loop and a bare counting loop.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use crate::measure::{Process, absolute, median_seconds};

const CHUNK_BYTES: usize = 128 << 10;

pub fn run(small: &Path, lmplz: &Path, gpt2: &Path) -> Result<()> {
    let (folder, once) = (tempfile::tempdir()?, fs::read_to_string(small)?);
    let (large, held_out, text) =
        (folder.path().join("large.txt"), folder.path().join("held-out.txt"), once.repeat(10));
    fs::write(&large, &text)?;
    fs::write(&held_out, &once[..once.floor_char_boundary(1_000_000)])?;
    File::open(&large)?.sync_all()?;
    let rate = |seconds: f64| text.len() as f64 * 1e-6 / seconds;
    let train = |name: &str, settings: &[&str]| {
        let (small, large) =
            (Process::train(5, small, settings)?, Process::train(5, &large, settings)?);
        let growth = [large.seconds / small.seconds, large.megabytes / small.megabytes];
        println!(
            "{name}: {large}, {:.0} MB/s; over one copy, {:.1} times the time and {:.2} times the memory",
            rate(large.seconds),
            growth[0],
            growth[1]
        );
        anyhow::Ok(large.seconds)
    };

    let bare = median_seconds(5, |_| count_byte_pairs(&large))?;
    println!("bare loop that counts byte pairs on one thread: {:.0} MB/s", rate(bare));
    for kind in ["char", "byte"] {
        println!(
            "  {:.0}% of the bare loop's rate",
            100.0 * bare / train(kind, &[&format!("tokenizer.kind={kind}")])?
        );
    }

    let theirs = Process::lmplz(1, lmplz, "1G", &large)?;
    println!("lmplz: {theirs}");
    println!(
        "  {:.1} times faster than lmplz",
        theirs.seconds / train("word", &["tokenizer.kind=word", "tokenizer.vocab_size=100000"])?
    );

    let tokenizer = tokenizers::from_file(gpt2).map_err(|reason| anyhow!(reason))?;
    let cut = |index: usize| text.floor_char_boundary(index * CHUNK_BYTES);
    let encode = |ids: &mut Vec<_>, index| {
        ids.clear();
        tokenizer
            .encode_into(
                &text[cut(index)..cut(index + 1)],
                &tokenizers::EncodeOptions::no_specials(),
                ids,
            )
            .map_err(|reason| anyhow!(reason))
    };
    let (chunks, mut ids) = (0..text.len().div_ceil(CHUNK_BYTES), Vec::new());
    let on_one =
        median_seconds(3, |_| chunks.clone().try_for_each(|index| encode(&mut ids, index)))?;
    let on_all =
        median_seconds(3, |_| chunks.clone().into_par_iter().try_for_each_init(Vec::new, encode))?;
    println!(
        "bare GPT-2 loop over text in memory: {:.0} MB/s on one thread, {:.0} MB/s on all",
        rate(on_one),
        rate(on_all)
    );
    let (source, validation) = (
        format!("tokenizer.source={}", absolute(gpt2)?),
        format!("data.validation_files={}", absolute(&held_out)?),
    );
    let settings = ["tokenizer.kind=pretrained", &source, &validation, "--stop-after=0"];
    for (name, settings) in
        [("GPT-2, read, count and save", &settings[..]), ("GPT-2, and train too", &settings[..3])]
    {
        let seconds = train(name, settings)?;
        println!(
            "  {:.0}% of the one-thread rate, {:.0}% of the all-thread rate",
            100.0 * on_one / seconds,
            100.0 * on_all / seconds
        );
    }
    Ok(())
}

fn count_byte_pairs(path: &Path) -> Result<()> {
    let (mut file, mut buffer, mut previous) = (File::open(path)?, vec![0; CHUNK_BYTES], 0_u8);
    let mut counts = Box::new([0_u64; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        for &byte in &buffer[..length] {
            counts[usize::from(u16::from_be_bytes([previous, byte]))] += 1;
            previous = byte;
        }
    }
    black_box(counts);
    Ok(())
}
