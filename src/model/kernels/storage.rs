//! Tensors on the CPU as slices, without a copy.

use std::cell::Cell;
use std::ops::{Deref, Range};

use candle_core::{
    Context, CpuStorage, InplaceOp1, Layout, Result, Storage, Tensor, WithDType, bail,
};

/// A contiguous tensor's values. Nothing can write to the tensor while this lives.
pub fn values<T: WithDType>(tensor: &Tensor) -> Result<impl Deref<Target = [T]>> {
    struct TensorValues<Guard, T>(Guard, Range<usize>, std::marker::PhantomData<T>);

    impl<Guard: Deref<Target = Storage>, T: WithDType> Deref for TensorValues<Guard, T> {
        type Target = [T];

        fn deref(&self) -> &[T] {
            &on_cpu(&self.0).expect("it was checked")[self.1.clone()]
        }
    }

    fn on_cpu<T: WithDType>(storage: &Storage) -> Result<&[T]> {
        let Storage::Cpu(storage) = storage else { bail!("kernels need tensors on the CPU") };
        storage.as_slice()
    }

    let (storage, layout) = tensor.storage_and_layout();
    on_cpu::<T>(&storage)?;
    Ok(TensorValues(storage, range(layout)?, std::marker::PhantomData))
}

/// Runs `kernel` on a contiguous f32 tensor's values, as an in-place candle operation.
pub fn in_place<R>(tensor: &Tensor, kernel: impl FnOnce(&mut [f32]) -> Result<R>) -> Result<R> {
    struct Operation<Kernel, R>(Cell<Option<Kernel>>, Cell<Option<R>>);

    impl<Kernel: FnOnce(&mut [f32]) -> Result<R>, R> InplaceOp1 for Operation<Kernel, R> {
        fn name(&self) -> &'static str {
            "bigram-kernel"
        }

        fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> Result<()> {
            let CpuStorage::F32(values) = storage else { bail!("kernels need f32 tensors") };
            let kernel = self.0.take().context("a kernel runs once")?;
            self.1.set(Some(kernel(&mut values[range(layout)?])?));
            Ok(())
        }
    }

    let operation = Operation(Cell::new(Some(kernel)), Cell::new(None));
    tensor.inplace_op1(&operation)?;
    operation.1.take().context("the kernel has run")
}

/// Where a contiguous tensor's values lie in its storage.
pub fn range(layout: &Layout) -> Result<Range<usize>> {
    let (start, end) = layout.contiguous_offsets().context("kernels need contiguous tensors")?;
    Ok(start..end)
}
