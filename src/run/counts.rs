//! One split of a dataset, as tensors of `counts.safetensors`.

use crate::corpus::Split;
use crate::dataset::{
    CountedText, Extras, FIRST_TOKEN, Group, LineSample, PairCounts, TextSummary,
};
use crate::error::Result;
use crate::support::container::Container;
use crate::tokenizer::spelling::SYMBOLS;

pub(super) fn put_split<'a>(file: &mut Container<'a>, split: Split, counted: &'a CountedText) {
    let CountedText { pairs, extras, groups, .. } = counted;
    let name = |part: &str| format!("{split}.{part}");
    let sizes = |group: &Group| {
        [group.pairs.len() as f64, group.extras.len() as f64, group.bytes as f64, group.weight]
    };
    let mut inputs = Vec::with_capacity(pairs.distinct());
    pairs.inputs_in_rows(0..pairs.vocab_size()).for_each(|input| inputs.push(input));
    file.put(&name("inputs"), &[], inputs);
    file.put(&name("targets"), &[], pairs.targets());
    file.put(&name("counts"), &[], bytemuck::cast_slice::<_, i64>(pairs.counts()));
    file.put(&name("extras"), &[3], Vec::from_iter(flattened(extras)));
    file.put(&name("groups"), &[4], Vec::from_iter(groups.iter().flat_map(sizes)));
    file.put(
        &name("group_pairs"),
        &[3],
        Vec::from_iter(groups.iter().flat_map(|group| group.pairs.concat())),
    );
    file.put(
        &name("group_extras"),
        &[3],
        Vec::from_iter(groups.iter().flat_map(|group| flattened(&group.extras))),
    );
    if let Some(lines) = &counted.lines {
        file.put(&name("lines"), &[2], bytemuck::cast_slice::<_, i64>(&lines.0));
    }
    file.put(&name("group_shares"), &[], Vec::from_iter(groups.iter().map(|group| group.share)));
}

/// The file's checksum has been verified, so this checks only that no ID is out of range.
pub(super) fn get_split(
    file: &Container,
    split: Split,
    text: TextSummary,
    vocab_size: usize,
) -> Result<CountedText> {
    let name = |part: &str| format!("{split}.{part}");
    let misfit = || file.misfit(&name("targets"));
    let inputs = file.get::<u32>(&name("inputs"), &[])?;
    let targets = file.get::<u32>(&name("targets"), &[])?;
    let counts = file.get::<i64>(&name("counts"), &[])?;
    let entries = inputs
        .iter()
        .zip(&*targets)
        .zip(&*counts)
        .map(|((&input, &target), &count)| (input, target, count as u64));
    let pairs = PairCounts::from_sorted_with_capacity(vocab_size, entries, targets.len())
        .ok_or_else(misfit)?;
    let extras =
        to_extras(file.get(&name("extras"), &[3])?.as_chunks().0, vocab_size).ok_or_else(misfit)?;

    let all_pairs = file.get::<u32>(&name("group_pairs"), &[3])?;
    let all_extras = file.get::<i64>(&name("group_extras"), &[3])?;
    let mut pairs_left = all_pairs.as_chunks::<3>().0;
    let mut extras_left = all_extras.as_chunks().0;
    let group = |(&[pairs, extras, bytes, weight], &share): (&[f64; 4], &f64)| {
        let pairs = pairs_left.split_off(..pairs as usize)?.to_vec();
        let extras = to_extras(extras_left.split_off(..extras as usize)?, vocab_size)?;
        let fits =
            pairs.iter().all(|&[input, target, _]| (input.max(target) as usize) < vocab_size);
        fits.then_some(Group { pairs, extras, bytes: bytes as u64, weight, share })
    };
    let shares = file.get(&name("group_shares"), &[])?;
    let groups = file
        .get(&name("groups"), &[4])?
        .as_chunks()
        .0
        .iter()
        .zip(&*shares)
        .map(group)
        .collect::<Option<_>>();
    let lines = file.has(&name("lines")).then(|| file.get::<i64>(&name("lines"), &[2]));
    let lines = lines.transpose()?.map(|lines| LineSample(bytemuck::cast_slice(&lines).to_vec()));
    Ok(CountedText { pairs: pairs.into(), text, extras, lines, groups: groups.ok_or_else(misfit)? })
}

fn flattened(extras: &Extras) -> impl Iterator<Item = i64> {
    extras
        .iter()
        .flat_map(|(&(context, symbol), &count)| [context.into(), symbol.into(), count as i64])
}

fn to_extras(rows: &[[i64; 3]], vocab_size: usize) -> Option<Extras> {
    let entry = |&[context, symbol, count]: &[i64; 3]| {
        let key = (context as u32, symbol as u32);
        let symbols = if key.0 == FIRST_TOKEN { vocab_size } else { SYMBOLS };
        (key.0 <= FIRST_TOKEN && (key.1 as usize) < symbols).then_some((key, count as u64))
    };
    rows.iter().map(entry).collect()
}
