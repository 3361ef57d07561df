//! What training will take of a machine: its device, its memory and its time.

use candle_core::Device;
use sysinfo::System;

use crate::config::{Config, DeviceKind, ModelKind};
use crate::error::{Error, Result};
use crate::support::display::{grouped, size};

/// The largest V for a table. One copy of it then takes 1 GiB, and training needs seven.
const LARGEST_TABLE: u64 = 16_384;
/// An upper bound on the rows of factors that `RowMap::pooled` makes.
const MOST_ROWS: u64 = 41_000;

/// Opens a device, or says why this build or this machine cannot.
pub fn device(kind: DeviceKind) -> Result<Device> {
    if kind == DeviceKind::Cpu {
        return Ok(Device::Cpu);
    }
    Device::new_cuda(0).map_err(|reason| {
        let problem = match cfg!(feature = "cuda") {
            true => format!("no GPU could be opened ({reason}): check the driver"),
            false => "this program was built without it: build with `--features cuda`".into(),
        };
        Error::setting("train.device", format!("is \"cuda\", but {problem}, or set it to \"cpu\""))
    })
}

/// Refuses a model that is past its limit or cannot fit in memory, before any of it is allocated.
pub fn check_size(config: &Config, vocab_size: usize, distinct_pairs: usize) -> Result<()> {
    if config.only_counts() {
        return Ok(());
    }
    let tokens = vocab_size as u64;
    let is_table = config.model.kind == ModelKind::Table;
    // In f32s: weights, gradients, the optimizer's state, the best weights and a copy to evaluate.
    let (values, remedy) = if is_table {
        (7 * tokens * tokens, "set model.kind = \"sparse\"")
    } else {
        let factors = tokens.min(MOST_ROWS) * config.model.classes as u64;
        (
            8 * distinct_pairs as u64 + 16 * tokens + 10 * factors,
            "lower tokenizer.vocab_size or model.classes",
        )
    };
    let bytes = 4 * values;
    let obstacle = if is_table && tokens > LARGEST_TABLE {
        format!("the limit is V = {}", grouped(LARGEST_TABLE))
    } else if fits_in_memory(bytes) {
        return Ok(());
    } else {
        "this process cannot have that much memory".into()
    };
    Err(Error::TooLarge(format!(
        "a {} model for V = {} needs {} in training, and {obstacle}: {remedy}",
        config.model.kind,
        grouped(tokens),
        size(bytes),
    )))
}

fn fits_in_memory(bytes: u64) -> bool {
    // The reservation touches no page, and fails under `ulimit -v`.
    let can_reserve =
        std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes as usize).is_ok();
    let Ok(mut system) = System::new() else { return can_reserve };
    system.refresh_memory();
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    can_reserve && bytes <= in_container.min(system.available_memory()) + system.free_swap()
}

/// Roughly how long a step takes on a CPU. It visits every weight, however small its batch is.
pub fn seconds_for_a_step(config: &Config, vocab_size: usize, distinct_pairs: usize) -> f64 {
    let tokens = vocab_size as f64;
    let pairs = distinct_pairs as f64;
    // The constants were measured on the machine that docs/benchmarks.md describes.
    let nanoseconds = match (config.model.kind, config.train.kernels) {
        (ModelKind::KneserNey, _) => 0.0,
        (ModelKind::Table, true) => 2.0 * tokens * tokens,
        (ModelKind::Sparse, true) => pairs * (4.0 + config.model.classes as f64 / 8.0),
        (ModelKind::Sparse, false) => pairs * (60.0 + 30.0 * config.model.classes as f64),
        (ModelKind::Table, false) => 30.0 * tokens * tokens,
    };
    if config.train.device == DeviceKind::Cpu { nanoseconds * 1e-9 } else { 0.0 }
}
