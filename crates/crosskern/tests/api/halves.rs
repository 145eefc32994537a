//! The 16-bit types and the precisions, on the CPU.

use crosskern::{
    Device, EinsumPlan, Element, Options, PlanOptions, Precision, Result, Tensor, bf16, einsum,
    einsum_into, f16,
};

/// Small integers, whose sums are exact in `f32` and soon inexact in 16 bits.
fn integers<T: Element>(dev: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let value = |at: usize| T::from_f64((at.wrapping_mul(2_654_435_761) >> 9 & 7) as f64 - 3.0);
    dev.upload(
        &Vec::from_iter((0..shape.iter().product()).map(value)),
        shape,
    )
}

/// An update with reversed operands, and an alpha that no 16-bit type holds.
fn update<T: Element>(dev: &Device, spec: &str, shapes: &[&[usize]]) -> Result<Vec<T>> {
    let operands = shapes.iter().map(|shape| integers(dev, shape)?.flip(0));
    let operands = operands.collect::<Result<Vec<Tensor<T>>>>()?;
    let operands: Vec<_> = operands.iter().collect();
    let shape = einsum(spec, &operands)?.shape().to_vec();
    let mut output = integers(dev, &shape)?;
    let options = Options::new().alpha(4097.0 / 32768.0).beta(2.0);
    einsum_into(spec, &operands, &mut output, options)?;
    output.to_vec()
}

fn rounds_once<T: Element>() -> Result<()> {
    let cases: [(&str, &[&[usize]]); 9] = [
        ("ik,kj->ij", &[&[67, 301], &[301, 45]]),
        ("bki,bjk->jbi", &[&[3, 50, 21], &[3, 19, 50]]),
        ("akcl,lbk->cba", &[&[5, 9, 7, 11], &[11, 23, 9]]),
        ("ik,k->i", &[&[37, 1100], &[1100]]),
        ("k,kj->j", &[&[2100], &[2100, 37]]),
        ("k,k->", &[&[300_001], &[300_001]]),
        ("i,j->ij", &[&[33], &[70]]),
        ("ijk->kji", &[&[70, 3, 90]]),
        ("iij->j", &[&[20, 20, 600]]),
    ];
    let dev = Device::open("cpu")?;
    for (spec, shapes) in cases {
        let exact = update::<f32>(&dev, spec, shapes)?;
        let expected: Vec<_> = exact.iter().map(|&it| T::from_f64(it.into())).collect();
        for limit in [0, 100, 5000, 60_000, 256 << 20] {
            dev.set_workspace_limit(limit)?;
            let plan = EinsumPlan::<T>::new(&dev, spec, shapes, PlanOptions::new())?;
            assert!(plan.workspace_bytes() <= limit, "{plan}");
            assert!(update::<T>(&dev, spec, shapes)? == expected, "{plan}");
        }
    }
    Ok(())
}

#[test]
fn results_are_those_of_f32_rounded_once_under_any_workspace_limit() -> Result<()> {
    rounds_once::<f16>()?;
    rounds_once::<bf16>()
}

#[test]
fn views_fill_saxpy_and_replay_work_in_16_bits() -> Result<()> {
    let dev = Device::open("cpu")?;
    let x = dev.upload(&[1.0, -0.0, 3.0, 4.0].map(f16::from_f32), [2, 2])?;
    let bits = |values: Vec<f16>| Vec::from_iter(values.into_iter().map(f16::to_bits));
    let transposed = [1.0, 3.0, -0.0, 4.0].map(f16::from_f32);
    assert_eq!(bits(x.t().to_vec()?), bits(transposed.into()));
    let mut y = dev.full(f16::NAN, [2, 2])?;
    x.matmul_into(&x, &mut y, Options::new())?;
    assert_eq!(y.to_vec()?, [1.0, 0.0, 15.0, 16.0].map(f16::from_f32));
    y.fill(f16::ONE)?;
    let recording = dev.record(|| y.saxpy(f16::from_f32(2.0), &x.t()))?;
    recording.replay(2)?;
    assert_eq!(y.to_vec()?, [5.0, 13.0, 1.0, 17.0].map(f16::from_f32));
    Ok(())
}

#[test]
fn factors_are_not_rounded_to_16_bits() -> Result<()> {
    fn check<T: Element>(value: f64, factor: f64) -> Result<()> {
        let dev = Device::open("cpu")?;
        let full = |value| dev.full(T::from_f64(value), [100]);
        let (mut x, mut y) = (full(value)?, full(-value)?);
        y.saxpy(1.0 - 1.0 / 8192.0, &x)?;
        assert_eq!(y.to_vec()?, [T::from_f64(-value / 8192.0); 100]);

        let product = T::from_f64(value * factor);
        assert_ne!(product, T::from_f64(value * T::from_f64(factor).to_f64()));
        x.scale(factor)?;
        assert_eq!(x.to_vec()?, [product; 100]);
        Ok(())
    }
    check::<f16>(32768.0, 1e-8)?;
    check::<bf16>(255.0, 1.003)
}

#[test]
fn a_copy_keeps_every_value() -> Result<()> {
    fn check<T: Element>(from_bits: fn(u16) -> T) -> Result<()> {
        let all = Vec::from_iter((0..=u16::MAX).map(from_bits));
        let copy = Device::open("cpu")?.upload(&all, [all.len()])?.copy()?;
        for (was, is) in all.into_iter().zip(copy.to_vec()?) {
            let (was, is) = (was.to_f64(), is.to_f64());
            assert!(
                was.to_bits() == is.to_bits() || (was.is_nan() && is.is_nan()),
                "{was} became {is}"
            );
        }
        Ok(())
    }
    check(f16::from_bits)?;
    check(bf16::from_bits)
}

#[test]
fn an_alpha_too_small_for_f16_is_not_zero() -> Result<()> {
    let dev = Device::open("cpu")?;
    let (a, mut c) = (
        dev.full(f16::from_f32(32768.0), [1, 1])?,
        dev.zeros([1, 1])?,
    );
    a.matmul_into(&a, &mut c, Options::new().alpha(0.5_f64.powi(30)))?;
    assert_eq!(c.to_vec()?, [f16::ONE]);
    Ok(())
}

#[test]
fn precisions_are_refused_by_name() -> Result<()> {
    fn refusals<T: Element>(dev: &Device, precision: Precision) -> Result<[String; 3]> {
        let (a, mut c) = (dev.zeros::<T>([2, 2])?, dev.zeros([2, 2])?);
        let options = Options::new().precision(precision);
        let planned = PlanOptions::new().precision(precision);
        let outcomes = [
            a.matmul_into(&a, &mut c, options.clone()),
            einsum_into("ij,jk", &[&a, &a], &mut c, options),
            EinsumPlan::<T>::new(dev, "ij,jk", &[[2, 2]; 2], planned).map(drop),
        ];
        Ok(outcomes.map(|outcome| outcome.unwrap_err().to_string()))
    }
    let dev = Device::open("cpu")?;
    for precision in [Precision::Tf32, Precision::F32Split] {
        for text in refusals::<f32>(&dev, precision)? {
            assert!(
                text.contains(precision.name()) && text.contains("cpu:0"),
                "{text}"
            );
        }
        for text in refusals::<bf16>(&dev, precision)? {
            assert!(
                text.contains(precision.name()) && text.contains("bf16"),
                "{text}"
            );
        }
    }
    let text = dev.set_tensor_cores("volta").unwrap_err().to_string();
    assert!(
        text.contains("`volta`") && text.contains("wgmma, mma, off"),
        "{text}"
    );
    dev.set_tensor_cores("off")
}

#[test]
fn a_result_between_steps_may_pass_the_range_of_f16() -> Result<()> {
    let dev = Device::open("cpu")?;
    let x = dev.full(f16::from_f32(300.0), [2])?;
    let y = dev.full(f16::from_f32(0.001), [5])?;
    let right = f16::from_f64(180_000.0 * f16::from_f32(0.001).to_f64());
    assert_eq!(einsum("i,i,j->j", &[&x, &x, &y])?.to_vec()?, [right; 5]);
    assert!((right.to_f64() - 180.0).abs() < 0.2);
    Ok(())
}
