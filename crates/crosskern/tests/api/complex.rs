//! Complex tensors through each door of the library. The conformance suite has their arithmetic.

use crosskern::{
    AnyTensor, EinsumPlan, Expr, Grid, Options, PlanOptions, Precision, Result, Source, Tensor,
    c32, c64, concat, einsum, einsum_into,
};

use crate::fixtures::{assert_refused, cpu};

const Z: [c32; 4] = [
    c32::new(1.0, 2.0),
    c32::new(-3.0, 0.5),
    c32::new(0.0, -1.0),
    c32::new(4.0, 4.0),
];

fn conjugates() -> [c32; 4] {
    Z.map(|it| it.conj())
}

#[test]
fn a_conjugated_view_is_read_and_written_by_every_transfer() -> Result<()> {
    let dev = cpu();
    let z = dev.upload(&Z, [2, 2])?;
    assert!(z.is_contiguous() && !z.conj().is_contiguous() && z.conj().conj().is_contiguous());
    assert_eq!(z.conj().to_vec()?, conjugates());
    assert_eq!(
        z.conj().t().select(0, 1)?.to_vec()?,
        [Z[1].conj(), Z[3].conj()]
    );
    assert_eq!(z.conj().to_device(&cpu())?.to_vec()?, conjugates());
    assert_eq!(*z.conj().read_async(dev.pinned(4)?)?.wait()?, conjugates());
    assert_eq!(
        concat(&[&z, &z.conj()], 0)?.to_vec()?,
        [Z, conjugates()].concat()
    );

    z.conj().write(&Z)?;
    assert_eq!(z.to_vec()?, conjugates());
    z.conj().fill(Z[0])?;
    assert_eq!(z.to_vec()?, [Z[0].conj(); 4]);
    let mut host = dev.pinned(4)?;
    host.copy_from_slice(&conjugates());
    z.conj().write_async(host)?.wait()?;
    assert_eq!(z.to_vec()?, Z);
    Ok(())
}

#[test]
fn what_hands_out_memory_refuses_a_conjugated_view() -> Result<()> {
    let dev = cpu();
    let z = dev.upload(&Z, [4])?.conj();
    assert_refused(z.imag(), &["imag", "conjugated", "copy"]);
    assert_refused(
        AnyTensor::from(z.clone()).address(),
        &["address", "conjugated"],
    );
    let kernel = dev.compile(&Source::rust("idle", |_| ()))?;
    // SAFETY: the kernel touches no memory.
    assert_refused(
        unsafe { dev.launch(&kernel, Grid::linear(1, 1), &[(&z).into()]) },
        &["launch", "conjugated"],
    );
    assert_eq!(z.expr().imag().eval()?.to_vec()?, Z.map(|it| -it.im));
    assert_eq!(z.copy()?.imag()?.to_vec()?, Z.map(|it| -it.im));
    Ok(())
}

#[test]
fn parts_are_views_that_overlap_their_numbers_and_not_each_other() -> Result<()> {
    let mut z = cpu().upload(&Z, [4])?;
    z.real().copy_from(&z.imag()?.flip(0)?)?;
    assert_eq!(z.real().to_vec()?, [4.0, -1.0, 0.5, 2.0]);
    // Each result is written where another reads.
    z.assign(Expr::complex(z.real().flip(0)?, z.real()))?;
    assert_eq!(z.real().to_vec()?, [2.0, 0.5, -1.0, 4.0]);
    assert_eq!(z.imag()?.to_vec()?, [4.0, -1.0, 0.5, 2.0]);
    assert_refused(z.clone().copy_from(&z.conj()), &["an input"]);
    z.assign(z.conj())?;
    assert_eq!(z.imag()?.to_vec()?, [-4.0, 1.0, -0.5, -2.0]);
    assert!(z.slice(0, ..0)?.imag()?.to_vec()?.is_empty());
    Ok(())
}

#[test]
fn factors_are_complex_for_complex_tensors_alone() -> Result<()> {
    let dev = cpu();
    let (x, mut y) = (dev.upload(&Z, [4])?, dev.upload(&Z, [4])?);
    y.saxpy(c64::I, &x.conj())?;
    y.scale(c32::new(0.0, 2.0))?;
    y.saxpy(2, &x)?;
    let right = Z.map(|z| (z + c32::I * z.conj()) * c32::new(0.0, 2.0) + 2.0 * z);
    assert_eq!(y.to_vec()?, right);
    // The same plan with factors of another kind.
    for (alpha, beta) in [
        (c32::ONE, c32::ZERO),
        (c32::I, c32::ONE),
        (2.0.into(), c32::I),
        (c32::ZERO, c32::I),
    ] {
        let mut total = dev.full(Z[0], [])?;
        einsum_into(
            "i,i,i->",
            &[&x, &x.conj(), &x],
            &mut total,
            Options::new().alpha(alpha).beta(beta),
        )?;
        assert_eq!(
            total.item()?,
            alpha * Z.iter().map(|z| z * z.conj() * z).sum::<c32>() + beta * Z[0]
        );
    }
    let mut real = dev.full(1.0_f32, [4])?;
    real.scale(c32::new(2.0, 0.0))?;
    assert_refused(
        real.scale(c32::new(1.0, -2.0)),
        &["f32 cannot hold", "1.0-2.0i"],
    );
    assert_refused((&real * c32::I).eval(), &["f32 cannot hold"]);
    assert_eq!(real.to_vec()?, [2.0; 4]);
    Ok(())
}

#[test]
fn a_fill_keeps_the_signs_of_zeros_and_a_real_factor_makes_no_nan() -> Result<()> {
    let dev = cpu();
    let zero = dev.full(c32::new(-0.0, -0.0), [])?.item()?;
    assert!(zero.re.is_sign_negative() && zero.im.is_sign_negative());
    let mut z = dev.full(c32::new(f32::INFINITY, 1.0), [3])?;
    z.scale(2.0)?;
    assert_eq!(
        (2.0 * z.conj().expr()).eval()?.to_vec()?,
        [c32::new(f32::INFINITY, -4.0); 3]
    );
    Ok(())
}

#[test]
fn what_has_no_meaning_for_complex_numbers_is_refused() -> Result<()> {
    let z = cpu().upload(&Z, [4])?;
    assert_refused(z.max_axis(0), &["max of c32", "`real` or `abs`"]);
    assert_refused(z.maximum(&z), &["maximum of c32"]);
    assert_refused(z.expr().lt(0).eval(), &["lt of c32"]);
    assert_refused(
        z.expr().cast::<f32>().eval(),
        &["imaginary parts", "`real` or `abs`"],
    );
    let split = PlanOptions::new().precision(Precision::F32Split);
    assert_refused(
        EinsumPlan::<c64>::new(z.device(), "ij,jk", &[&[2, 2], &[2, 2]], split),
        &["f32 and c32", "c64"],
    );
    Ok(())
}

#[test]
fn numbers_stand_on_either_side_and_types_convert() -> Result<()> {
    let dev = cpu();
    let z = dev.upload(&Z, [4])?;
    assert_eq!(
        (c32::I * &z - 1 + (2.0 * &z) / c32::I).eval()?.to_vec()?,
        Z.map(|z| -c32::I * z - 1.0)
    );
    let wide: Tensor<c64> = z.expr().cast().eval()?;
    assert_eq!(wide.expr().mean(0).eval()?.item()?, c64::new(0.5, 1.375));
    assert_eq!(wide.select(0, 2)?.abs()?.item()?, c64::ONE);
    assert_eq!(
        (&z - Z[1]).cast::<bool>().eval()?.to_vec()?,
        [true, false, true, true]
    );
    assert_eq!(
        dev.index::<c32>([2], 0).eval()?.to_vec()?,
        [c32::ZERO, c32::ONE]
    );
    assert_eq!(
        dev.adopt(Z.to_vec(), [4])?.imag()?.to_vec()?,
        Z.map(|it| it.im)
    );
    Ok(())
}

#[test]
fn a_recorded_step_follows_its_input() -> Result<()> {
    let dev = cpu();
    let turn = dev.upload(&[c32::ZERO, c32::I, c32::I, c32::ZERO], [2, 2])?;
    let mut state = dev.upload(&Z[..2], [2])?;
    dev.record(|| state.copy_from(&einsum("ij,j->i", &[&turn, &state])?))?
        .replay(3)?;
    assert_eq!(state.to_vec()?, [-c32::I * Z[1], -c32::I * Z[0]]);
    Ok(())
}

#[test]
fn values_and_formulas_print() -> Result<()> {
    let z = cpu().upload(&[c32::new(0.1, 2.0), c32::new(-3.0, 0.5)], [2])?;
    assert_eq!(z.conj().to_string(), "[ 0.1-2.0i, -3.0-0.5i]");
    assert_eq!(format!("{z:.2}"), "[ 0.10+2.00i, -3.00+0.50i]");
    assert_eq!(
        (&z * z.conj()).real().to_string(),
        "x0: c32[2]\nx1: c32[2], conjugated\nreal(x0 * x1)"
    );
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_gives_the_same_product() -> Result<()> {
    let host = ndarray::Array2::from_shape_vec((2, 2), Z.to_vec()).unwrap();
    let z = cpu().upload_ndarray(&host.t())?;
    let product: ndarray::Array2<c32> = z.matmul(&z.conj())?.to_ndarray()?;
    assert_eq!(product, host.t().dot(&host.t().mapv(|it| it.conj())));
    Ok(())
}
