//! Tensors print their values.

use crosskern::{Device, Result, bf16, f16};

#[test]
fn values_have_the_digits_of_their_type() -> Result<()> {
    let dev = Device::open("cpu")?;
    let halves = [0.1, 65504.0, f32::NAN, f32::NEG_INFINITY, -0.0].map(f16::from_f32);
    let printed = dev.upload(&halves, [5])?.to_string();
    assert_eq!(printed, "[    0.1, 65504.0,     NaN,    -inf,    -0.0]");
    assert_eq!(dev.full(bf16::from_f32(3.3), [])?.to_string(), "3.3");
    assert_eq!(dev.full(1e-30_f32, [])?.to_string(), "1e-30");
    assert_eq!(dev.full(1e30_f32, [])?.to_string(), "1e30");
    let sum = dev.full(0.1 + 0.2_f64, [1])?;
    assert_eq!(sum.to_string(), "[0.30000000000000004]");
    assert_eq!(dev.zeros::<f32>([3, 0])?.to_string(), "[]");
    Ok(())
}

#[test]
fn views_print_in_their_own_order() -> Result<()> {
    let values = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
    let x = Device::open("cpu")?.upload(&values, [2, 2, 2])?;
    let right = "[[[5, 7],\n  [6, 8]],\n\n [[1, 3],\n  [2, 4]]]";
    assert_eq!(format!("{:.0}", x.flip(0)?.t()), right);
    Ok(())
}

#[test]
fn a_large_tensor_shows_its_ends() -> Result<()> {
    let dev = Device::open("cpu")?;
    let values = Vec::from_iter((0..2000_u16).map(f32::from));
    let x = dev.upload(&values, [2, 1000])?;
    let right =
        "[[ 999,  998,  997, ...,    2,    1,    0],\n [1999, 1998, 1997, ..., 1002, 1001, 1000]]";
    assert_eq!(format!("{:.0}", x.flip(1)?), right);
    let row = x.select(0, 0)?.to_string();
    assert!(!row.contains("...") && row.lines().all(|line| line.len() <= 100));

    // Neither would fit in memory, and the axes of the second are too short to have ends.
    let one = dev.full(7.0_f32, [])?;
    for (shape, shown) in [(&[1 << 20; 2][..], 36), (&[2; 50], 512)] {
        let printed = one.broadcast_to(shape)?.to_string();
        assert_eq!(printed.matches("7.0").count(), shown);
    }
    Ok(())
}

#[test]
fn a_failed_download_is_printed() -> Result<()> {
    let dev = Device::open("cpu")?;
    let (x, mut printed) = (dev.zeros::<f32>([2])?, String::new());
    let _ = dev.record(|| {
        printed = x.to_string();
        Ok(())
    })?;
    assert!(
        printed.contains("cannot be read") && printed.contains("record"),
        "{printed}"
    );
    Ok(())
}
