//! Results with a power of ten.

use super::*;

#[test]
fn a_result_beyond_the_range_comes_with_its_power_of_ten() -> Result<()> {
    let dev = cpu();
    let links = Vec::from_iter((0..1000).map(|link| [link, (link + 1) % 1000]));
    let network = Network::new(Subscripts::labels(&links, &[]), &[[4, 4]; 1000])?;
    // The trace of the 1000th power of a matrix with the one eigenvalue 10i, or 0.1i.
    for (entry, power, slices) in [(2.5, 1000, 1), (0.025, -1000, 8)] {
        let plan = plan(&dev, &network, PlanOptions::new().min_slices(slices))?;
        let (value, exponent) =
            plan.run_scaled(&vec![&dev.full(c64::new(0.0, entry), [4, 4])?; 1000])?;
        assert!(
            (value.item()? * 10_f64.powi((exponent - power) as i32) - 1.0).norm() < 1e-11,
            "{value} at {exponent}"
        );
    }
    let (zero, exponent) = plan(&dev, &network, PlanOptions::new())?
        .run_scaled(&vec![&dev.zeros::<f32>([4, 4])?; 1000])?;
    assert_eq!((zero.item()?, exponent), (0.0, 0));
    Ok(())
}

#[test]
fn scaling_spreads_no_nan() -> Result<()> {
    let dev = cpu();
    let plan = EinsumPlan::new(&dev, "ab,b->a", &[&[2, 2][..], &[2]], PlanOptions::new())?;
    let run = |elements: [f32; 4]| {
        plan.run_scaled(&[&dev.upload(&elements, [2, 2])?, &dev.full(1.0, [2])?])
    };
    let (value, exponent) = run([10.0, 20.0, f32::NAN, 1.0])?;
    assert!(
        (value.to_vec()?[0] - 3.0).abs() < 1e-6 && value.to_vec()?[1].is_nan() && exponent == 1
    );
    Ok(())
}

#[test]
fn scaling_refuses_a_result_only_if_it_depends_on_what_underflows() -> Result<()> {
    let dev = cpu();
    let options = PlanOptions::new().order(EinsumOrder::new([[0, 1], [0, 1]]));
    let plan = EinsumPlan::<f32>::new(&dev, "i,i,i->", &[[2]; 3], options)?;
    // The small element is lost in an operand, in a product, and in a division.
    for [a, b] in [
        [[1e25, 1e-25], [1.0; 2]],
        [[1.0, 1e-30]; 2],
        [[1e6, 1e-18]; 2],
    ] {
        let [a, b] = [dev.upload(&a, [2])?, dev.upload(&b, [2])?];
        let (both, small) = (dev.full(2.0, [2])?, dev.upload(&[0.0, 2.0], [2])?);
        let (value, exponent) = plan.run_scaled(&[&a, &b, &both])?;
        let product = f64::from(a.to_vec()?[0] * b.to_vec()?[0]);
        assert!(
            (f64::from(value.item()?) * 10_f64.powi(exponent as i32) / product - 2.0).abs() < 1e-5
        );
        assert_refused(
            plan.run_scaled(&[&a, &b, &small]),
            &["too far below", "f64"],
        );
        let mut share = plan.share(&[&a, &b, &small], 0, 1)?.scaled();
        plan.run_share(&[&a, &b, &small], &mut share, |_| Ok(()))?;
        assert_refused(
            Share::combine([&Share::from_bytes(&share.to_bytes())?]),
            &["too far below"],
        );
    }
    Ok(())
}
