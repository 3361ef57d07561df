//! A model of your own in bigram's training loop: an embedding and a hidden layer.
//!
//! `cargo run --release --example own_model -- book.txt`. Without a file it reads built-in prose.

use std::ops::ControlFlow;
use std::path::Path;

use bigram::candle_core::{self, DType, Device, Module, Tensor};
use bigram::candle_nn::{Embedding, Linear, VarBuilder, VarMap, embedding, linear};
use bigram::train::{ModuleModel, Setup, State, Step, TrainingLoop, randomize};
use bigram::{Checkpoint, Result, Settings, Source, Split};

const STEPS: u64 = 200;
const EMBEDDING_WIDTH: usize = 32;
const HIDDEN_WIDTH: usize = 64;

pub struct Network {
    embedding: Embedding,
    hidden: Linear,
    output: Linear,
}

impl Module for Network {
    /// From `[inputs]` token IDs to `[inputs, V]` logits for the token after each.
    fn forward(&self, inputs: &Tensor) -> candle_core::Result<Tensor> {
        let embedded = self.embedding.forward(inputs)?;
        let hidden = self.hidden.forward(&embedded)?.tanh()?;
        self.output.forward(&hidden)
    }
}

pub type Training = TrainingLoop<ModuleModel<Network>>;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args_os().nth(1).unwrap_or("preset:prose.txt".into());
    // Split the text, fit a tokenizer and count the pairs. `settings.tokenizer` says which kind.
    let setup = bigram::prepare(&Settings::default(), Source::files([file]), &|_| Ok(()))?;

    std::fs::create_dir_all("checkpoints")?;
    let mut training = train_in_halves(&setup, "checkpoints/own_model.safetensors".as_ref())?;

    // Validation chose the checkpoint, so only the test split gives an honest figure.
    let test = training.evaluate_on(Checkpoint::Best, setup.pairs(Split::Test))?;
    println!("test perplexity {:.2}, at step {}", test.perplexity, test.step);
    println!("Kneser-Ney's    {:.2}", test.baselines.kneser_ney.exp());
    Ok(())
}

/// A new network, in a loop at step 0.
pub fn start(setup: &Setup) -> Result<Training> {
    let vocab_size = setup.tokenizer.vocabulary().size;
    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
    let network = Network {
        embedding: embedding(vocab_size, EMBEDDING_WIDTH, builder.pp("embedding"))?,
        hidden: linear(EMBEDDING_WIDTH, HIDDEN_WIDTH, builder.pp("hidden"))?,
        output: linear(HIDDEN_WIDTH, vocab_size, builder.pp("output"))?,
    };
    // Small weights start near ln V, and a seed makes the run repeat. candle's own has no seed.
    randomize(&variables, 0.02, 0)?;

    let mut settings = Settings::default();
    settings.train.steps = Some(STEPS);
    let [training, validation] = [Split::Train, Split::Validation].map(|split| setup.pairs(split));
    TrainingLoop::new(network, &variables, training, validation, &settings.train)
}

/// Trains halfway, saves to `state_file`, and lets a new network go on from that file.
pub fn train_in_halves(setup: &Setup, state_file: &Path) -> Result<Training> {
    let mut training = start(setup)?;
    let first = training.history().latest();
    println!("step  train loss  validation loss");
    println!("{:>4}  {:>10.4}  {:>15.4}", 0, first.train_loss, first.validation_loss);
    while training.steps_taken() < STEPS / 2 {
        print_losses(training.step()?);
    }
    training.state()?.save(state_file)?;
    println!("saved to {}, and resumed from there", state_file.display());

    let mut resumed = start(setup)?;
    resumed.restore(State::load(state_file)?)?;
    resumed.run(|step| {
        print_losses(step);
        ControlFlow::Continue(())
    })?;
    Ok(resumed)
}

fn print_losses(step: Step) {
    if let Some(now) = step.metrics {
        let mark = if step.is_best { "  * best" } else { "" };
        println!("{:>4}  {:>10.4}  {:>15.4}{mark}", now.step, now.train_loss, now.validation_loss);
    }
}
