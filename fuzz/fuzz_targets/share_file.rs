//! A share that is taken is written as one that reads the same. Alone it combines to as many elements as its shape has, or is refused.

#![no_main]

use crosskern::{Share, c64};
use xxhash_rust::xxh3::xxh3_64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Mutations never keep a checksum right.
    let body = &input[..input.len().saturating_sub(8)];
    let Ok(share) = Share::from_bytes(&[body, &xxh3_64(body).to_le_bytes()].concat()) else {
        return assert!(Share::from_bytes(input).is_err());
    };
    let bytes = share.to_bytes();
    assert_eq!(Share::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    let Ok(sum) = Share::combine([&share]) else {
        return;
    };
    assert!(share.is_finished() && share.count() == 1);
    let len = match sum.dtype().is_complex() {
        true => sum.to_vec::<c64>().unwrap().len(),
        false => sum.to_vec::<f64>().unwrap().len(),
    };
    assert_eq!(
        len,
        sum.shape()
            .iter()
            .fold(1, |len: usize, &size| len.saturating_mul(size))
    );
});
