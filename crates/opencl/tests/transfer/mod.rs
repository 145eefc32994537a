//! Pinned memory, and copies beside the main queue.

use std::time::Instant;

use crosskern_core::{Backend, Direction, PinnedCopy, Window};
use crosskern_opencl::OpenCl;

use crate::contract::{Fixture, assert_refused};
use crate::portable::churn;

/// An upload, two kernels and a download that nothing but events orders.
pub fn copies_and_kernels_follow_their_events(f: &Fixture) {
    const BYTES: u64 = 8 << 20;
    let backend = OpenCl::open(f.device.info()).unwrap();
    let kernel = backend.compile(&f.source("churn")).unwrap();
    let [y, busy] = [BYTES, 256].map(|bytes| backend.alloc(bytes).unwrap());
    let host = backend.alloc_pinned(2 * BYTES).unwrap().unwrap();
    let (values, count) = (host.start().cast::<f32>().as_ptr(), BYTES as usize / 4);
    assert_eq!(values.addr() % 64, 0);
    let copy = |direction| {
        let mut copy = PinnedCopy::new(direction, &y, Window::first(BYTES), &*host);
        copy.is_traced = true;
        copy
    };
    let before = Instant::now();
    // SAFETY: every range lies inside its memory and is written before it is read, and the events
    // order all uses of `y`.
    let (events, found) = unsafe {
        std::slice::from_raw_parts_mut(values, count).fill(8.0);
        backend.upload(&busy, 0, &[0; 256]).unwrap();
        let upload = backend.start_copy(&copy(Direction::Upload)).unwrap();
        backend.follow(&*upload).unwrap();
        let [slow, step] = [(&busy, &20_000), (&y, &1)].map(|(y, steps)| {
            let launch = churn::<OpenCl>(&kernel, y, steps);
            backend.launch_traced(&launch).unwrap().unwrap()
        });
        let (mark, mut back) = (backend.mark().unwrap(), copy(Direction::Download));
        let after = [&*mark];
        (back.after, back.host_offset) = (&after, BYTES);
        let download = backend.start_copy(&back).unwrap();
        download.wait().unwrap();
        assert!(mark.is_done().unwrap());
        let found = std::slice::from_raw_parts(values.add(count), count);
        ([upload, slow, step, download], found)
    };
    assert_eq!(found[..64], [7.0; 64]);
    assert!(found[64..].iter().all(|&value| value == 8.0));
    let [upload, _, step, download] = events.map(|event| event.span().unwrap().unwrap());
    assert!(before <= upload.start && upload.start < step.start && step.start < download.end);
    assert!(!upload.is_empty() && !download.is_empty());
    // Pinned memory may outlive its backend.
    drop(backend);
    drop(host);
}

pub fn what_another_device_made_is_refused(f: &Fixture) {
    let [one, other] = [(); 2].map(|()| OpenCl::open(f.device.info()).unwrap());
    assert_refused(one.follow(&*other.mark().unwrap()), "an event of another");
    let (buffer, host) = (
        one.alloc(16).unwrap(),
        other.alloc_pinned(16).unwrap().unwrap(),
    );
    let copy = PinnedCopy::new(Direction::Upload, &buffer, Window::first(16), &*host);
    // SAFETY: the copy is refused.
    assert_refused(
        unsafe { one.start_copy(&copy) }.map(drop),
        "pinned memory of another",
    );
    assert!(one.alloc_pinned(u64::MAX).is_err());
}
