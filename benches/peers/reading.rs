//! A large corpus, beside KenLM, a bare tokenizer loop and a bare counting loop.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use crate::measure::{Process, absolute, in_turns};

const CHUNK_BYTES: usize = 128 << 10;

pub fn run(small: &Path, kenlm: &Path, gpt2: &Path) -> Result<()> {
    let (folder, once) = (tempfile::tempdir()?, fs::read_to_string(small)?);
    let (large, held_out, text) =
        (folder.path().join("large.txt"), folder.path().join("held-out.txt"), once.repeat(10));
    fs::write(&large, &text)?;
    fs::write(&held_out, &once[..once.floor_char_boundary(1_000_000)])?;
    File::open(&large)?.sync_all()?;
    let rate =
        |process: &Process| format!("{:.0} MB/s", text.len() as f64 * 1e-6 / process.seconds);
    let beside =
        |name: &str, settings: &[&str], peer_name: &str, peer: &dyn Fn() -> Result<Process>| {
            let [small, large, peer] = in_turns(
                5,
                [&|| Process::train(small, settings), &|| Process::train(&large, settings), peer],
            )?;
            println!("{name}: {large}, {}", rate(&large));
            println!(
                "  {peer_name}: {:.3} s, {}; ours is {:.2} times that rate",
                peer.seconds,
                rate(&peer),
                peer.seconds / large.seconds
            );
            println!(
                "  over one copy: {:.1} times the time, {:.2} times the memory",
                large.seconds / small.seconds,
                large.megabytes / small.megabytes
            );
            anyhow::Ok(())
        };

    for kind in ["char", "byte"] {
        let bare = || Process::timing(|| count_byte_pairs(&large));
        beside(kind, &[&format!("tokenizer.kind={kind}")], "bare loop on one thread", &bare)?;
    }
    beside("word", &["tokenizer.kind=word", "tokenizer.vocab_size=100000"], "lmplz", &|| {
        Process::lmplz(kenlm, "1G", &large)
    })?;

    let source = format!("tokenizer.source={}", absolute(gpt2)?);
    let validation = format!("data.validation_files={}", absolute(&held_out)?);
    let settings = ["tokenizer.kind=pretrained", &source, &validation, "--stop-after=0"];
    for threads in [1, rayon::current_num_threads()] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        let bare = || Process::timing(|| pool.install(|| encode(&large, gpt2)));
        beside("GPT-2, to step 0", &settings, &format!("bare loop, threads: {threads}"), &bare)?;
    }
    println!("GPT-2, trained to the end: {}", Process::train(&large, &settings[..3])?);
    Ok(())
}

/// Loads the tokenizer, reads the file, encodes it and throws the IDs away.
fn encode(path: &Path, tokenizer: &Path) -> Result<()> {
    let tokenizer = tokenizers::from_file(tokenizer).map_err(|reason| anyhow!(reason))?;
    let (mut file, options) =
        (BufReader::new(File::open(path)?), tokenizers::EncodeOptions::no_specials());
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
