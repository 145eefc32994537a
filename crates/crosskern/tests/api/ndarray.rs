//! Conversions to and from ndarray.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crosskern::{Device, Element, Error, Result, bf16, einsum, f16};
use ndarray::{
    ArcArray2, Array, Array2, ArrayD, ArrayRef, ArrayView, Axis, CowArray, Dimension, Ix0, Ix1,
    Ix2, Ix3, IxDyn, ShapeBuilder, Slice, arr0, array, s,
};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

/// Counts the bytes that each thread asks for.
struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(layout.size()));
        // SAFETY: the caller gives a layout whose size is not zero.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller got `pointer` from `alloc`, and so from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// 1, 2, 3 and so on in the order of memory. Every type holds these exactly up to 256.
fn counting<T: Element, S: ShapeBuilder>(shape: S) -> Array<T, S::Dim> {
    let mut last = 0.0;
    Array::from_shape_simple_fn(shape, || {
        last += 1.0;
        T::from_f64(last)
    })
}

fn round_trip<T: Element, D: Dimension>(dev: &Device, array: &ArrayRef<T, D>) -> Result<()> {
    let (shape, strides) = (array.shape(), array.strides());
    let case = format!("{} {shape:?} by {strides:?} on {dev}", T::DTYPE);
    let tensor = dev.upload_ndarray(array)?;
    assert_eq!(tensor.shape(), shape, "{case}");
    let values = Vec::from_iter(array.iter().copied());
    assert_eq!(tensor.to_vec()?, values, "{case}");
    let back = tensor.to_ndarray::<D>()?;
    assert!(back.is_standard_layout(), "{case}");
    assert_eq!(back, array.view(), "{case}");
    Ok(())
}

fn typical_layouts<T: Element>(dev: &Device) -> Result<()> {
    let a = counting::<T, _>((3, 4, 5));
    round_trip(dev, &a)?;
    round_trip(dev, &counting::<T, _>((3, 4, 5).f()))?;
    round_trip(dev, &a.view().permuted_axes([1, 2, 0]))?;
    round_trip(dev, &a.slice(s![1.., ..;-1, ..]))?;
    round_trip(dev, &a.slice(s![..;-2, 1, 1..;2]))?;
    round_trip(dev, &a.slice(s![.., 1..2, 3]).broadcast((2, 3, 4)).unwrap())?;
    round_trip(dev, &a.slice(s![.., 2..2, ..;-1]))?;
    round_trip(dev, &a.slice(s![2, 1, 3]))
}

#[test]
fn every_type_makes_the_round_trip_on_every_device() -> Result<()> {
    for info in Device::select("all")? {
        let dev = Device::from_info(&info)?;
        typical_layouts::<f32>(&dev)?;
        typical_layouts::<f16>(&dev)?;
        typical_layouts::<bf16>(&dev)?;
        match typical_layouts::<f64>(&dev) {
            Err(Error::Unsupported { .. }) if !info.has_f64 => {}
            other => other?,
        }
    }
    Ok(())
}

#[test]
fn every_mix_of_slices_orders_and_broadcasts_keeps_its_values() -> Result<()> {
    let dev = Device::open("cpu")?;
    let a = counting::<f32, _>((3, 4, 5));
    let slices = [(0, None, 1), (0, None, -1), (0, None, 2), (1, None, -2)];
    let slices = [&slices[..], &[(2, Some(3), -1), (1, Some(1), 1)]].concat();
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    for picks in ndarray::indices([slices.len(); 3].as_slice()) {
        let sliced = a.slice_each_axis(|axis| {
            let (start, end, step) = slices[picks[axis.axis.index()]];
            Slice::new(start, end, step)
        });
        for order in orders {
            let view = sliced.permuted_axes(order);
            round_trip(&dev, &view)?;
            let widen = |axis| match view.len_of(Axis(axis)) {
                1 => 3,
                size => size,
            };
            let wider = (2, widen(0), widen(1), widen(2));
            round_trip(&dev, &view.broadcast(wider).unwrap())?;
        }
    }
    Ok(())
}

#[test]
fn every_kind_of_array_is_taken() -> Result<()> {
    let dev = Device::open("cpu")?;
    let mut a = counting::<f64, _>((2, 3));
    round_trip(&dev, &a.view_mut())?;
    round_trip(&dev, &ArcArray2::from(a.clone()))?;
    round_trip(&dev, &CowArray::from(a.t()))?;
    round_trip(&dev, &a.diag())?;
    round_trip(&dev, &a.clone().slice_move(s![1.., ..;-1]))?;
    round_trip(&dev, &arr0(7.0_f64))?;
    round_trip(&dev, &arr0(7.0_f64).into_dyn())?;
    round_trip(&dev, &counting::<f64, _>((2, 1, 3, 2, 1, 2).f()))?;
    round_trip(&dev, &counting::<f64, _>(vec![2; 8]).t())?;
    round_trip(&dev, &counting::<f64, _>((3, 0, 2)))?;
    // Sliding windows, in which each element is in up to three rows.
    let windows = ArrayView::from_shape((4, 3).strides((1, 1)), a.as_slice().unwrap());
    round_trip(&dev, &windows.unwrap())
}

#[test]
fn memory_without_gaps_is_not_copied_on_the_host() -> Result<()> {
    let dev = Device::open("cpu")?;
    let a = counting::<f32, _>((32, 64, 128));
    let bytes = size_of::<f32>() * a.len();
    let allocated_by = |view: ArrayView<'_, f32, Ix3>| {
        // The first upload leaves the device's memory for the second in the pool.
        dev.upload_ndarray(&view)?;
        let before = ALLOCATED.get();
        let tensor = dev.upload_ndarray(&view)?;
        Result::<_>::Ok((ALLOCATED.get() - before, tensor))
    };
    let plane = a.index_axis(Axis(0), 1);
    let views = [
        a.view(),
        a.t(),
        a.slice(s![..;-1, .., ..;-1]).permuted_axes([1, 2, 0]),
        plane.broadcast(a.dim()).unwrap(),
    ];
    for view in views {
        let (allocated, tensor) = allocated_by(view)?;
        assert!(allocated < bytes / 64, "{allocated} bytes");
        assert_eq!(tensor.strides(), view.strides());
    }
    let (allocated, tensor) = allocated_by(a.slice(s![.., .., ..;2]))?;
    assert!((bytes / 2..bytes).contains(&allocated), "{allocated} bytes");
    assert!(tensor.is_contiguous());
    Ok(())
}

#[test]
fn only_a_broadcast_cannot_be_written() -> Result<()> {
    let dev = Device::open("cpu")?;
    let a = counting::<f32, _>((3, 3));
    let windows = ArrayView::from_shape((3, 3).strides((1, 1)), a.as_slice().unwrap());
    for view in [a.t(), a.slice(s![..;-1, ..;2]), windows.unwrap()] {
        let mut tensor = dev.upload_ndarray(&view)?;
        tensor.saxpy(2.0, &tensor.copy()?)?;
        assert_eq!(tensor.to_ndarray()?, &view * 3.0);
    }
    // ndarray gives an empty array strides of 0, which repeat nothing.
    dev.upload_ndarray(&Array2::<f32>::zeros((3, 0)))?
        .fill(1.0)?;
    let row = a.row(1);
    let rows = row.broadcast((2, 3)).unwrap();
    let mut tensor = dev.upload_ndarray(&rows)?;
    assert!(matches!(tensor.fill(0.0), Err(Error::Overlap { .. })));
    let mut own = tensor.copy()?;
    own.saxpy(1.0, &tensor)?;
    assert_eq!(own.to_ndarray()?, &rows * 2.0);
    Ok(())
}

#[test]
fn an_upload_while_recording_has_its_values_at_once() -> Result<()> {
    let dev = Device::open("cpu")?;
    let (a, mut tensors) = (counting::<f32, _>((2, 3)), Vec::new());
    let recording = dev.record(|| dev.upload_ndarray(&a.t()).map(|it| tensors.push(it)))?;
    assert_eq!(recording.launches(), 0);
    assert_eq!(tensors[0].to_ndarray()?, a.t());
    Ok(())
}

#[test]
fn a_wrong_number_of_axes_is_refused() -> Result<()> {
    let a = Device::open("cpu")?.upload_ndarray(&array![[1.0_f32, 2.0, 3.0]])?;
    let errors = [
        (0, a.to_ndarray::<Ix0>().err()),
        (1, a.to_ndarray::<Ix1>().err()),
        (3, a.to_ndarray::<Ix3>().err()),
    ];
    for (rank, error) in errors {
        let Some(error @ Error::Shape { .. }) = error else {
            panic!("rank {rank} gives {error:?}");
        };
        let expected = format!("shape [1, 3] has rank 2, but the array has rank {rank}");
        assert!(error.to_string().contains(&expected), "{error}");
    }
    assert_eq!(a.to_ndarray::<IxDyn>()?, array![[1.0, 2.0, 3.0]].into_dyn());
    Ok(())
}

#[test]
#[cfg(target_pointer_width = "64")]
fn arrays_beyond_the_limits_are_refused() -> Result<()> {
    let dev = Device::open("cpu")?;
    let deep = dev.upload_ndarray(&ArrayD::<f32>::zeros(vec![1; 65]));
    assert!(matches!(deep, Err(Error::Shape { .. })), "{deep:?}");

    let one = arr0(1.0_f32);
    let vast = dev.upload_ndarray(&one.broadcast(1 << 62).unwrap());
    assert!(matches!(vast, Err(Error::Shape { .. })), "{vast:?}");
    let large = dev.upload_ndarray(&one.broadcast(1 << 56).unwrap())?;
    let error = large
        .to_ndarray::<Ix1>()
        .map(|array| array.len())
        .unwrap_err();
    assert_host_lacks(&error, 4 << 56);

    // These few elements overlap to more than any address space holds.
    let elements = vec![0.0_f32; 4 << 14];
    let windows = ArrayView::from_shape([1 << 14; 4].strides([1; 4]), &elements).unwrap();
    let error = dev.upload_ndarray(&windows).unwrap_err();
    assert_host_lacks(&error, 4 << 56);
    round_trip(&dev, &one)
}

#[track_caller]
fn assert_host_lacks(error: &Error, bytes: u64) {
    let is_right = matches!(error, Error::OutOfMemory { requested, .. } if *requested == bytes);
    assert!(
        is_right && error.to_string().starts_with("the host is out of memory"),
        "{error}"
    );
}

/// Small integers, so that every order of summation gives the same bits.
fn integers(shape: impl ShapeBuilder<Dim = Ix2>) -> Array2<f32> {
    Array::from_shape_fn(shape, |(i, j)| ((i * i + 5 * j + i * j) % 11) as f32 - 4.0)
}

#[test]
fn products_equal_those_of_ndarray_on_every_device() -> Result<()> {
    let (a, b, c) = (
        integers((37, 29)),
        integers((29, 45).f()),
        integers((90, 23)),
    );
    let (c, x) = (c.slice(s![..;-2, 2..]), b.column(7));
    for info in Device::select("all")? {
        let dev = Device::from_info(&info)?;
        let up = |array: &ArrayRef<f32, Ix2>| dev.upload_ndarray(array);
        let (ta, tb, tc, tx) = (up(&a)?, up(&b)?, up(&c)?, dev.upload_ndarray(&x)?);
        assert_eq!(ta.matmul(&tb)?.to_ndarray()?, a.dot(&b), "{dev}");
        assert_eq!(tb.matmul(&tc)?.to_ndarray()?, b.dot(&c), "{dev}");
        assert_eq!(ta.matmul(&tx)?.to_ndarray()?, a.dot(&x), "{dev}");
        let chain = einsum("ij,jk,kl->li", &[&ta, &tb, &tc])?;
        assert_eq!(chain.to_ndarray()?, a.dot(&b).dot(&c).t(), "{dev}");
        let square = einsum("i,i", &[&tx, &tx])?;
        assert_eq!(square.to_ndarray()?, arr0(x.dot(&x)), "{dev}");
    }
    Ok(())
}
