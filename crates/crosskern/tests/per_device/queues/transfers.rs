//! Copies keep the order of the calls, whatever is dropped meanwhile.

use std::{mem, thread};

use crosskern::{Device, Error, HostBuffer, Result};

use super::pattern;

cases![
    host_buffers_start_as_zeros,
    copies_and_kernels_keep_their_order,
    copies_and_replays_keep_their_order,
    copies_of_one_tensor_keep_their_order,
    sync_and_time_wait_for_copies,
    anything_may_be_dropped_in_flight,
    other_threads_see_whole_copies,
    views_are_copied_in_row_major_order,
    wrong_transfers_are_refused,
    large_slices_of_odd_sizes_arrive,
    tensors_move_between_devices,
];

/// Enough for a copy or a kernel to be still running when the next call is made.
const LEN: usize = 1 << 19;

fn filled(dev: &Device, value: f32) -> Result<HostBuffer<f32>> {
    let mut host = dev.pinned(LEN)?;
    host.copy_from_slice(&vec![value; LEN]);
    Ok(host)
}

#[track_caller]
fn assert_all(values: &[f32], expected: f32) {
    assert_eq!(values.iter().find(|&&value| value != expected), None);
}

fn host_buffers_start_as_zeros(dev: &Device) -> Result<()> {
    drop(filled(dev, 1.0)?);
    let host = dev.pinned::<f32>(LEN)?;
    assert_eq!(host.len(), LEN);
    assert_all(&host, 0.0);
    let can_pin = matches!(dev.info().backend, "cuda" | "opencl");
    assert_eq!(host.is_pinned(), can_pin);

    let empty = dev.zeros::<f32>([0])?.write_async(dev.pinned(0)?)?;
    assert!(empty.is_done() && empty.wait()?.is_empty());
    let overflowing = dev.pinned::<f32>(usize::MAX);
    assert!(matches!(overflowing, Err(Error::Shape { .. })));
    let vast = dev.pinned::<f32>(usize::MAX / 16);
    assert!(matches!(
        vast,
        Err(Error::OutOfMemory { .. } | Error::Limit { .. })
    ));
    Ok(())
}

fn copies_and_kernels_keep_their_order(dev: &Device) -> Result<()> {
    let (mut x, mut sum) = (dev.zeros([LEN])?, dev.zeros([LEN])?);
    let hosts = (1..=4_u8).map(|round| Ok((filled(dev, round.into())?, dev.pinned(LEN)?)));
    let mut downloads = Vec::new();
    for (input, output) in hosts.collect::<Result<Vec<_>>>()? {
        drop(x.write_async(input)?);
        // Enough uses for the last of them to get no mark of its own.
        (0..20).try_for_each(|_| sum.saxpy(1.0, &x))?;
        downloads.push(sum.read_async(output)?);
    }
    sum.fill(-1.0)?;
    for (download, expected) in downloads.into_iter().zip([20.0, 60.0, 120.0, 200.0]) {
        assert_all(&download.wait()?, expected);
    }
    Ok(())
}

fn copies_and_replays_keep_their_order(dev: &Device) -> Result<()> {
    let (mut x, mut sum) = (dev.zeros([LEN])?, dev.zeros([LEN])?);
    let step = dev.record(|| sum.saxpy(1.0, &x))?;
    let (ones, hundreds, output) = (filled(dev, 1.0)?, filled(dev, 100.0)?, dev.pinned(LEN)?);
    drop(x.write_async(ones)?);
    step.replay(8)?;
    drop(x.write_async(hundreds)?);
    let between = sum.read_async(output)?;
    step.replay(2)?;
    assert_all(&between.wait()?, 8.0);
    assert_all(&sum.to_vec()?, 208.0);
    Ok(())
}

fn copies_of_one_tensor_keep_their_order(dev: &Device) -> Result<()> {
    let mut x = dev.zeros([LEN])?;
    let [ones, twos, first, second] = [1.0, 2.0, 0.0, 0.0].map(|value| filled(dev, value));
    drop(x.write_async(ones?)?);
    let first = x.read_async(first?)?;
    drop(x.write_async(twos?)?);
    let second = x.read_async(second?)?;
    x.write(&vec![3.0; LEN])?;
    assert_all(&first.wait()?, 1.0);
    let host = second.wait()?;
    assert_all(&host, 2.0);
    assert_all(&x.to_vec()?, 3.0);
    drop(x.write_async(host)?);
    assert_all(&x.to_vec()?, 2.0);
    Ok(())
}

fn sync_and_time_wait_for_copies(dev: &Device) -> Result<()> {
    let mut x = dev.zeros([LEN])?;
    let upload = x.write_async(filled(dev, 1.0)?)?;
    dev.sync()?;
    assert!(upload.is_done());
    let (host, mut download) = (upload.wait()?, None);
    dev.time(|| x.read_async(host).map(|started| download = Some(started)))?;
    assert!(download.is_some_and(|download| download.is_done()));
    Ok(())
}

fn anything_may_be_dropped_in_flight(dev: &Device) -> Result<()> {
    dev.sync()?;
    let in_use = dev.memory().in_use;
    for _ in 0..3 {
        let (ones, output) = (filled(dev, 1.0)?, dev.pinned(LEN)?);
        mem::forget(dev.zeros([LEN])?.write_async(ones)?);
        // These would get the dropped tensors' buffers, if the pool had them.
        let download = dev.full(2.0, [LEN])?.read_async(output)?;
        let next = dev.full(3.0, [LEN])?;
        assert_all(&download.wait()?, 2.0);
        assert_all(&next.to_vec()?, 3.0);
    }
    dev.sync()?;
    assert_eq!(dev.memory().in_use, in_use);

    let brief = Device::from_info(dev.info())?;
    let download = (brief.upload(&vec![4.0; LEN], [LEN])?).read_async(brief.pinned(LEN)?)?;
    drop(brief);
    assert_all(&download.wait()?, 4.0);
    Ok(())
}

fn other_threads_see_whole_copies(dev: &Device) -> Result<()> {
    let x = dev.zeros([LEN])?;
    let write_and_read = |value: f32| -> Result<()> {
        for _ in 0..3 {
            let upload = x.clone().write_async(filled(dev, value)?)?;
            let seen = x.copy()?.read_async(upload.wait()?)?.wait()?;
            assert!([1.0, 2.0].contains(&seen[0]));
            assert_all(&seen, seen[0]);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| write_and_read(1.0));
        write_and_read(2.0).and(other.join().unwrap())
    })
}

fn views_are_copied_in_row_major_order(dev: &Device) -> Result<()> {
    let x = dev.zeros([2, 3])?;
    let mut host = dev.pinned(6)?;
    host.copy_from_slice(&pattern(6));
    let host = x.t().write_async(host)?.wait()?;
    assert_eq!(x.to_vec()?, [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]);
    let flipped = x.flip(1)?.read_async(host)?.wait()?;
    assert_eq!(*flipped, [4.0, 2.0, 0.0, 5.0, 3.0, 1.0]);
    let row = x.select(0, 1)?.read_async(dev.pinned(3)?)?.wait()?;
    assert_eq!(*row, [1.0, 3.0, 5.0]);
    Ok(())
}

fn wrong_transfers_are_refused(dev: &Device) -> Result<()> {
    let mut x = dev.full(1.0_f32, [4])?;
    let short = x.write_async(dev.pinned(3)?);
    assert!(matches!(short, Err(Error::Shape { .. })));
    let repeated = x.broadcast_to([2, 4])?.write_async(dev.pinned(8)?);
    assert!(matches!(repeated, Err(Error::Overlap { .. })));
    let recording = dev.record(|| {
        let (write, read) = (
            x.write_async(dev.pinned(4)?),
            x.flip(0)?.read_async(dev.pinned(4)?),
        );
        assert!(matches!(write, Err(Error::Invalid { .. })));
        assert!(matches!(read, Err(Error::Invalid { .. })));
        Ok(())
    })?;
    assert_eq!((recording.launches(), x.to_vec()?), (0, vec![1.0; 4]));
    Ok(())
}

fn large_slices_of_odd_sizes_arrive(dev: &Device) -> Result<()> {
    // Around the size where staging starts, and past several rounds of chunks.
    for len in [(2 << 20) - 1, 2 << 20, (5 << 20) + 3] {
        let mut values = pattern(len);
        let x = dev.upload(&values, [len])?;
        let mut inner = x.slice(0, 1..len - 1)?;
        assert!(inner.to_vec()? == values[1..len - 1]);
        inner.write(&values[2..])?;
        values.copy_within(2.., 1);
        assert!(x.to_vec()? == values);
    }
    Ok(())
}

fn tensors_move_between_devices(dev: &Device) -> Result<()> {
    let other = Device::open("cpu").or_else(|_| Device::from_info(dev.info()))?;
    let x = dev.upload(&pattern(6), [2, 3])?;
    for target in [dev, &other] {
        let mut moved = x.t().to_device(target)?;
        assert_eq!((moved.device(), moved.shape()), (target, &[3, 2][..]));
        assert_eq!(moved.to_vec()?, [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
        // Another device's host buffer counts as ordinary memory.
        moved.write_async(dev.pinned(6)?)?.wait()?;
        assert_eq!((moved.to_vec()?, x.to_vec()?), (vec![0.0; 6], pattern(6)));
    }
    assert!(dev.zeros::<f32>([0, 2])?.to_device(&other)?.is_empty());

    // More than one piece, from an offset.
    let values = pattern((8 << 20) + 5);
    let large = other.upload(&values, [values.len()])?.slice(0, 1..)?;
    assert!(large.to_device(dev)?.to_vec()? == values[1..]);
    Ok(())
}
