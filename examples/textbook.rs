//! A bigram language model from text to test perplexity, in plain candle. Copy it, and change it.
//!
//! `cargo run --release --example textbook -- book.txt`. Without a file it reads built-in prose.
//!
//! A copy needs a text for `PROSE`, and these:
//! `cargo add candle-core@0.11 candle-nn@0.11 serde_json tokenizers@1`.

use std::collections::BTreeSet;
use std::path::Path;

use candle_core::{Device, Tensor};
use candle_nn::loss::cross_entropy;
use candle_nn::{AdamW, Embedding, Init, Module, Optimizer, ParamsAdamW, VarBuilder, VarMap};
use serde_json::{Map, json};
use tokenizers::{EncodeOptions, Tokenizer};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
/// Inputs, and the target of each.
type Batch = (Tensor, Tensor);

const PROSE: &str = include_str!("../data/prose.txt");
const STEPS: usize = 200;
const EVAL_EVERY: usize = 20;
const BATCH_SIZE: usize = 8192;
const LEARNING_RATE: f64 = 0.1;

fn main() -> Result<()> {
    let text = std::env::args().nth(1).map_or(Ok(PROSE.into()), std::fs::read_to_string)?;
    std::fs::create_dir_all("checkpoints")?;
    let test_loss = train(&text, STEPS, "checkpoints/textbook.safetensors".as_ref())?;
    println!("test loss {test_loss:.4}, perplexity {:.2}", test_loss.exp());
    Ok(())
}

/// Trains on `text`, saves the best weights in `checkpoint`, and returns their test loss.
pub fn train(text: &str, steps: usize, checkpoint: &Path) -> Result<f32> {
    // Three splits: 80% to learn from, 10% to choose the checkpoint, and 10% for the final figure.
    let characters: Vec<char> = text.chars().collect();
    if characters.len() < 20 {
        return Err("the text is too short for three splits".into());
    }
    let tenths = |tenths: usize| characters.len() * tenths / 10;
    let [train, validation, test] = [(0, 8), (8, 9), (9, 10)]
        .map(|(from, to)| String::from_iter(&characters[tenths(from)..tenths(to)]));

    let tokenizer = character_tokenizer(&train)?;
    let vocab_size = tokenizer.get_vocab_size(true);
    let train = batches(&tokenizer, &train)?;
    let validation = batches(&tokenizer, &validation)?;
    let test = batches(&tokenizer, &test)?;

    // The model is one table: row i holds the logits of the token after token i. All start at
    // zero, so each token gets 1 / V, and the first loss is ln V.
    let mut weights = VarMap::new();
    let builder = VarBuilder::from_varmap(&weights, candle_core::DType::F32, &Device::Cpu);
    let table = builder.get_with_hints((vocab_size, vocab_size), "table", Init::Const(0.0))?;
    let model = Embedding::new(table, vocab_size);

    let adam = ParamsAdamW { lr: LEARNING_RATE, weight_decay: 0.0, ..ParamsAdamW::default() };
    let mut optimizer = AdamW::new(weights.all_vars(), adam)?;
    let mut best_loss = f32::INFINITY;
    println!("ln V = {:.4}\n step  batch loss  validation loss", (vocab_size as f32).ln());
    for step in 0..=steps {
        let (inputs, targets) = &train[step % train.len()];
        let logits = model.forward(inputs)?; // [pairs, V]
        let loss = cross_entropy(&logits, targets)?; // The mean of -ln softmax(logits)[target].

        if step % EVAL_EVERY == 0 || step == steps {
            let validation_loss = mean_loss(&model, &validation)?;
            println!("{step:>5}  {:>10.4}  {validation_loss:>15.4}", loss.to_scalar::<f32>()?);
            if validation_loss < best_loss {
                best_loss = validation_loss;
                weights.save(checkpoint)?;
            }
        }

        // Finds each weight's gradient, and moves the weight against it.
        optimizer.backward_step(&loss)?;
    }

    // Validation chose the checkpoint, so only the test split gives an honest figure.
    weights.load(checkpoint)?;
    mean_loss(&model, &test)
}

/// An ID for each character of `text`, and one for any other. This is BPE with no merges.
fn character_tokenizer(text: &str) -> Result<Tokenizer> {
    let characters = BTreeSet::from_iter(text.chars());
    let tokens = characters.into_iter().map(String::from).chain(["<unk>".into()]);
    let vocab = Map::from_iter(tokens.zip(0..).map(|(token, id)| (token, id.into())));
    let model = json!({ "type": "BPE", "vocab": vocab, "merges": [], "unk_token": "<unk>" });
    tokenizers::from_str(&json!({ "version": "1.0", "model": model }).to_string())
}

/// Each token's target is the next: IDs [4, 8, 9] give inputs [4, 8] and targets [8, 9].
fn batches(tokenizer: &Tokenizer, text: &str) -> Result<Vec<Batch>> {
    let encodings = tokenizer.encode(text, &EncodeOptions::no_specials()).wait()?;
    let ids = encodings[0].ids();
    let inputs = &ids[..ids.len() - 1];
    let targets = &ids[1..];
    // Pairs are dealt out like cards, so that each batch draws on the whole text.
    let count = inputs.len().div_ceil(BATCH_SIZE);
    let hand = |ids: &[u32]| Tensor::from_iter(ids.iter().copied().step_by(count), &Device::Cpu);
    (0..count).map(|first| Ok((hand(&inputs[first..])?, hand(&targets[first..])?))).collect()
}

fn mean_loss(model: &Embedding, batches: &[Batch]) -> Result<f32> {
    let mut sum = 0.0;
    let mut pairs = 0.0;
    for (inputs, targets) in batches {
        let loss = cross_entropy(&model.forward(inputs)?, targets)?.to_scalar::<f32>()?;
        sum += loss * targets.elem_count() as f32;
        pairs += targets.elem_count() as f32;
    }
    Ok(sum / pairs)
}
