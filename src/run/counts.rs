//! A dataset as the tensors of `counts.safetensors`.

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::{Device, Tensor, WithDType};

use super::container::Contents;
use crate::corpus::Split;
use crate::dataset::{CountedText, Dataset, Extras, FIRST_TOKEN, Group, PairCounts, TextSummary};
use crate::error::Result;
use crate::model::kernels::storage::values;
use crate::tokenizer::Omission;
use crate::tokenizer::spelling::SYMBOLS;

pub(super) fn to_tensors(dataset: &Dataset) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = BTreeMap::new();
    for split in Split::ALL {
        let CountedText { pairs, extras, groups, grouped_share, .. } = &dataset[split];
        let sizes = |group: &Group| {
            [group.pairs.len() as f64, group.extras.len() as f64, group.bytes as f64, group.weight]
        };
        let named = [
            ("inputs", Tensor::from_iter(pairs.iter().map(|(input, ..)| input), &Device::Cpu)?),
            ("targets", Tensor::new(pairs.targets(), &Device::Cpu)?),
            ("counts", Tensor::new(bytemuck::cast_slice::<_, i64>(pairs.counts()), &Device::Cpu)?),
            ("extras", table(rows(extras))?),
            ("groups", table(groups.iter().map(sizes))?),
            ("group_pairs", table(groups.iter().flat_map(|group| group.pairs.iter().copied()))?),
            ("group_extras", table(groups.iter().flat_map(|group| rows(&group.extras)))?),
            ("grouped_share", Tensor::new(&[*grouped_share], &Device::Cpu)?),
        ];
        tensors.extend(named.map(|(name, tensor)| (format!("{split}.{name}"), tensor)));
    }
    Ok(tensors)
}

/// Takes one split out of a file of this `format`.
pub(super) fn take_split(
    contents: &mut Contents,
    format: u64,
    split: Split,
    text: TextSummary,
    vocab_size: usize,
) -> Result<CountedText> {
    let name = |part: &str| format!("{split}.{part}");
    let inputs = take::<u32, 1>(contents, &name("inputs"))?;
    let (targets, counts) =
        (take::<u32, 1>(contents, &name("targets"))?, take::<i64, 1>(contents, &name("counts"))?);
    let entries = inputs
        .iter()
        .zip(&targets)
        .zip(&counts)
        .map(|((&[input], &[target]), &[count])| (input, target, count as u64));
    let pairs = PairCounts::from_sorted(vocab_size, entries)
        .filter(|pairs| [inputs.len(), targets.len(), counts.len()] == [pairs.distinct(); 3]);
    let pairs = Arc::new(pairs.ok_or_else(|| contents.misfit(&name("targets")))?);
    if format == 1 {
        let text = TextSummary { omission: Some(Omission::OlderFormat), ..text };
        return Ok(CountedText {
            pairs,
            text,
            extras: Extras::new(),
            groups: Vec::new(),
            grouped_share: 0.0,
        });
    }

    let extras = to_extras(take(contents, &name("extras"))?, vocab_size);
    let mut group_pairs = take::<u32, 3>(contents, &name("group_pairs"))?.into_iter();
    let mut group_extras = take::<i64, 3>(contents, &name("group_extras"))?.into_iter();
    let group = |[pairs, extras, bytes, weight]: [f64; 4]| {
        let pairs = Vec::from_iter(group_pairs.by_ref().take(pairs as usize));
        let extras = to_extras(group_extras.by_ref().take(extras as usize), vocab_size)?;
        let fits =
            pairs.iter().all(|&[input, target, _]| (input.max(target) as usize) < vocab_size);
        fits.then_some(Group { pairs, extras, bytes: bytes as u64, weight })
    };
    let groups = take(contents, &name("groups"))?.into_iter().map(group).collect();
    match (extras, groups, take(contents, &name("grouped_share"))?.as_slice()) {
        (Some(extras), Some(groups), &[[grouped_share]]) => {
            Ok(CountedText { pairs, text, extras, groups, grouped_share })
        }
        _ => Err(contents.misfit(&name("extras"))),
    }
}

fn rows(extras: &Extras) -> impl Iterator<Item = [i64; 3]> {
    extras.iter().map(|(&(context, symbol), &count)| [context.into(), symbol.into(), count as i64])
}

fn to_extras(rows: impl IntoIterator<Item = [i64; 3]>, vocab_size: usize) -> Option<Extras> {
    let entry = |[context, symbol, count]: [i64; 3]| {
        let (context, symbol) = (u32::try_from(context).ok()?, u32::try_from(symbol).ok()?);
        let symbols = if context == FIRST_TOKEN { vocab_size } else { SYMBOLS };
        (context <= FIRST_TOKEN && (symbol as usize) < symbols)
            .then_some(((context, symbol), count as u64))
    };
    rows.into_iter().map(entry).collect()
}

fn table<T: WithDType, const WIDTH: usize>(
    rows: impl Iterator<Item = [T; WIDTH]>,
) -> Result<Tensor> {
    let rows = Vec::from_iter(rows);
    let shape = (rows.len(), WIDTH);
    Ok(Tensor::from_vec(rows.into_flattened(), shape, &Device::Cpu)?)
}

/// The rows of a table, or with a width of 1 the values of a vector.
fn take<T: WithDType, const WIDTH: usize>(
    contents: &mut Contents,
    name: &str,
) -> Result<Vec<[T; WIDTH]>> {
    let tensor =
        contents.take(name, T::DTYPE, |shape| shape.iter().skip(1).product::<usize>() == WIDTH)?;
    Ok(values::<T>(&tensor)?.as_chunks().0.to_vec())
}
