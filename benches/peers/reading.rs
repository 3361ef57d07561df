//! Counting a large corpus, beside a bare counting loop and a bare tokenizer.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use crate::measure::{Process, absolute, in_turns, start_of};

const CHUNK_BYTES: usize = 128 << 10;

pub fn run(corpus: &Path, tokenizers: &[PathBuf]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tenth = start_of(corpus, 10, folder.path())?;
    let megabytes = corpus.metadata()?.len() as f64 * 1e-6;
    let beside = |name: &str, settings: &[&str], peer: &dyn Fn() -> Result<()>| {
        let settings = [settings, &["train.steps=0"]].concat();
        let [small, large, peer] = in_turns(
            3,
            [&|| Process::train(&tenth, &settings), &|| Process::train(corpus, &settings), &|| {
                Process::timing(peer)
            }],
        )?;
        println!("{name}: {large}, {:.0} MB/s", megabytes / large.seconds);
        println!(
            "  the bare loop: {:.3} s; ours is {:.2} times that rate",
            peer.seconds,
            peer.seconds / large.seconds
        );
        println!(
            "  over its first tenth: {:.1} times the time, {:.2} times the memory",
            large.seconds / small.seconds,
            large.megabytes / small.megabytes
        );
        anyhow::Ok(())
    };
    for kind in ["char", "byte"] {
        beside(kind, &[&format!("tokenizer.kind={kind}")], &|| count_byte_pairs(corpus))?;
    }
    for tokenizer in tokenizers {
        let source = format!("tokenizer.source={}", absolute(tokenizer)?);
        beside(&source, &["tokenizer.kind=pretrained", &source], &|| encode(corpus, tokenizer))?;
    }
    Ok(())
}

/// Loads the tokenizer, reads the file, encodes it and throws the IDs away.
fn encode(path: &Path, tokenizer: &Path) -> Result<()> {
    let tokenizer = tokenizers::from_file(tokenizer).map_err(|reason| anyhow!(reason))?;
    let mut file = BufReader::new(File::open(path)?);
    let options = tokenizers::EncodeOptions::no_specials();
    let chunks = std::iter::from_fn(|| {
        let mut bytes = Vec::with_capacity(2 * CHUNK_BYTES);
        let read = file
            .by_ref()
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut bytes)
            .and_then(|_| file.read_until(b'\n', &mut bytes));
        (read.is_err() || !bytes.is_empty()).then(|| read.map(|_| bytes))
    });
    chunks.par_bridge().try_for_each_init(Vec::new, |ids, bytes| {
        ids.clear();
        tokenizer
            .encode_into(str::from_utf8(&bytes?)?, &options, ids)
            .map_err(|reason| anyhow!(reason))
    })
}

fn count_byte_pairs(path: &Path) -> Result<()> {
    let mut file = File::open(path)?;
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut previous = 0_u8;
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
