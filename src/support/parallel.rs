//! Tasks on all of rayon's threads, with their results in order.
//!
//! rayon compiles its scheduler again for each closure that it is given. Here it gets one type of
//! closure, which shortens the build. A task must be worth far more than a lock and an indirect
//! call, so callers hand over chunks, and not single values.

use std::sync::Mutex;

use rayon::prelude::*;

/// Enough cheap values to pay for a task.
const VALUES_IN_A_TASK: usize = 1 << 15;

fn run(count: usize, task: &(dyn Fn(usize) + Sync)) {
    match count {
        1 => task(0),
        _ => (0..count).into_par_iter().with_max_len(1).for_each(task),
    }
}

/// Runs `work` on each of `tasks`.
pub(crate) fn for_each<T: Send>(tasks: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    let tasks = Vec::from_iter(tasks.into_iter().map(|task| Mutex::new(Some(task))));
    run(tasks.len(), &|index| {
        let task = tasks[index].lock().expect("no holder panics").take();
        work(task.expect("each task runs once"))
    });
}

/// The result of `work` on each of `tasks`.
pub(crate) fn map<T: Send, R: Send>(
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut slots = Vec::from_iter(tasks.into_iter().map(|task| (Some(task), None)));
    for_each(&mut slots, |(task, result)| *result = task.take().map(&work));
    slots.into_iter().map(|(_, result)| result.expect("each task has run")).collect()
}

/// The results of two tasks.
pub(crate) fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    let (mut first, mut second) = (Some(first), Some(second));
    let (mut of_first, mut of_second) = (None, None);
    let tasks: [&mut (dyn FnMut() + Send); 2] =
        [&mut || of_first = first.take().map(|first| first()), &mut || {
            of_second = second.take().map(|second| second())
        }];
    run_both(tasks);
    of_first.zip(of_second).expect("both have run")
}

fn run_both(tasks: [&mut (dyn FnMut() + Send); 2]) {
    for_each(tasks, |task| task());
}

/// Calls `write` with each index of `values`, and the value there. It should be cheap.
pub(crate) fn update<T: Send>(values: &mut [T], write: impl Fn(usize, &mut T) + Sync) {
    for_each(values.chunks_mut(VALUES_IN_A_TASK).enumerate(), |(task, values)| {
        (task * VALUES_IN_A_TASK..).zip(values).for_each(|(index, value)| write(index, value))
    });
}

/// The values of `value_at` for `0..length`. It should be cheap.
pub(crate) fn from_fn<T: Clone + Default + Send>(
    length: usize,
    value_at: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let mut values = vec![T::default(); length];
    update(&mut values, |index, value| *value = value_at(index));
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_the_order_of_their_tasks() {
        for length in [0, 1, 2, 3 * VALUES_IN_A_TASK + 1] {
            let squares = Vec::from_iter((0..length).map(|at| at * at));
            assert_eq!(join(|| map(0..length, |at| at * at), || length), (squares.clone(), length));
            assert_eq!(from_fn(length, |at| at * at), squares);
        }
    }
}
