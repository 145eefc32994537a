//! Results with a power of ten.

use crosskern::{Element, c32};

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

/// A chain of 2 by 2 matrices that is multiplied from left to right, and whose two ends are open.
fn chain<T: Element>(dev: &Device, count: u32, options: PlanOptions) -> Result<EinsumPlan<T>> {
    let links = Vec::from_iter((0..count).map(|link| [link, link + 1]));
    let latest = |step: u32| if step == 0 { 1 } else { count - 1 - step };
    let order = EinsumOrder::new((0..count - 1).map(|step| vec![0, latest(step) as usize]));
    let shapes = vec![[2, 2]; links.len()];
    EinsumPlan::new(
        dev,
        Subscripts::labels(&links, &[0, count]),
        &shapes,
        options.order(order),
    )
}

#[test]
fn a_long_network_whose_steps_leave_the_range_still_has_its_result() -> Result<()> {
    let (dev, other) = (cpu(), Device::open("cpu")?);
    let (small, large) = (dev.full(0.05_f32, [2, 2])?, dev.full(5.0, [2, 2])?);
    // Halfway, the product is subnormal, zero, or infinite.
    for (half, factors) in [
        (43, [&small, &large]),
        (60, [&small, &large]),
        (60, [&large, &small]),
    ] {
        let operands = factors.map(|it| vec![it; half]).concat();
        let all = PlanOptions::new();
        for options in [
            all.clone(),
            all.clone().min_slices(4),
            all.also_on([&other]),
        ] {
            let plan = chain(&dev, 2 * half as u32, options)?;
            let mut sum = dev.full(1.0, [2, 2])?;
            plan.run_into(&operands, &mut sum, Options::new().alpha(4.0).beta(3.0))?;
            let found = sum.to_vec()?;
            assert!(
                found.iter().all(|it| (it - 5.0).abs() < 1e-4),
                "{found:?} by {plan:?}"
            );
        }
        let plan = chain(&dev, 2 * half as u32, PlanOptions::new().min_slices(4))?;
        let mut shares = [plan.share(&operands, 0, 2)?, plan.share(&operands, 1, 2)?];
        (shares.iter_mut()).try_for_each(|it| plan.run_share(&operands, it, |_| Ok(())))?;
        let found = Share::combine(&shares)?.to_vec::<f32>()?;
        assert!(found.iter().all(|it| (it - 0.5).abs() < 1e-4), "{found:?}");
    }
    Ok(())
}

#[test]
fn the_guard_keeps_a_result_that_is_zero_or_not_finite() -> Result<()> {
    let dev = cpu();
    let plan = chain(&dev, 40, PlanOptions::new())?;
    let half = dev.full(0.5_f64, [2, 2])?;
    for odd in [0.0, f64::INFINITY, f64::NAN] {
        let (mut operands, own) = (vec![&half; 40], dev.full(odd, [2, 2])?);
        operands[20] = &own;
        let found = plan.run(&operands)?.to_vec()?;
        assert!(
            found
                .iter()
                .all(|it| *it == odd || it.is_nan() && odd.is_nan()),
            "{found:?}"
        );
    }
    Ok(())
}

#[test]
fn an_element_or_a_tile_that_leaves_the_range_spoils_no_other() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; 80].join(",") + "->i");
    let pair = |first: f32, second| dev.upload(&[first, second], [2]);
    let apart = einsum(&*spec, &[&pair(4.0, 0.5)?; 80])?.to_vec()?;
    assert_eq!(apart, [f32::INFINITY, 0.5_f32.powi(80)]);

    let options = in_turn(80).min_slices(2);
    let plan = EinsumPlan::new(&dev, &*spec, &[[2]; 80], options)?;
    for octaves in [[0, 4], [4, 0], [0, 10], [10, 0]] {
        let [down, up] = [-1, 1].map(|sign| octaves.map(|it| 2_f32.powi(sign * it)));
        let (down, up) = (pair(down[0], down[1])?, pair(up[0], up[1])?);
        let found = plan.run(&[[&down; 40], [&up; 40]].concat())?.to_vec()?;
        assert_eq!(found, [1.0; 2], "{octaves:?}");
    }
    Ok(())
}

#[test]
fn an_element_that_sinks_beside_larger_ones_is_kept_or_refused() -> Result<()> {
    let dev = cpu();
    for output in ["i", ""] {
        let spec = ["i"; 80].join(",") + "->" + output;
        let run = |options, down: f32, up: f32| {
            let [down, up] = [down, up].map(|it| dev.upload(&[1.0, it], [2]));
            let plan = EinsumPlan::new(&dev, &*spec, &[[2]; 80], options)?;
            plan.run(&[[&down?; 40], [&up?; 40]].concat())?.to_vec()
        };
        let sum = |found: Vec<f32>| found.iter().sum::<f32>();
        assert_refused(run(in_turn(80), 0.01, 100.0), &["too far below", "f64"]);
        assert_eq!(sum(run(in_turn(80), 0.25, 4.0)?), 2.0);
        // One that stays small does no harm.
        assert_eq!(sum(run(in_turn(80), 0.01, 2.0)?), 1.0);
        // A slice has a scale of its own.
        assert_eq!(
            sum(run(in_turn(80).min_slices(2), 1.0 / 128.0, 128.0)?),
            2.0
        );
    }
    Ok(())
}

#[test]
fn the_only_element_of_a_sparse_tensor_is_not_missed() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; 40].join(",") + "->i");
    for size in [10_007, 3 << 19] {
        let only = |value: f32| {
            let mut elements = vec![0.0; size];
            elements[9001] = value;
            dev.upload(&elements, [size])
        };
        let (down, up) = (only(0.0064)?, only(156.25)?);
        let plan = EinsumPlan::new(&dev, &*spec, &[[size]; 40], in_turn(40))?;
        let found = plan.run(&[[&down; 20], [&up; 20]].concat())?.to_vec()?[9001];
        assert!((found - 1.0).abs() < 1e-5, "{found} of {size}");
    }
    Ok(())
}

#[test]
fn an_element_that_sinks_in_a_balanced_tree_is_not_lost() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; 96].join(",") + "->i");
    // Each step takes the two oldest values.
    let options = PlanOptions::new().order(EinsumOrder::new(vec![vec![0, 1]; 95]));
    let plan = EinsumPlan::new(&dev, &*spec, &[[2]; 96], options)?;
    let [down, up] = [1.0 / 1024.0, 4.0_f32].map(|it| dev.upload(&[1.0, it], [2]));
    let (down, up) = (down?, up?);
    let found = plan.run(&[&[&down; 16][..], &[&up; 80]].concat());
    assert_refused(found, &["too far below", "f64"]);
    Ok(())
}

#[test]
fn an_element_is_missed_neither_for_a_steep_fall_nor_beside_millions() -> Result<()> {
    let dev = cpu();
    // The octaves of each falling factor, their number, and the operands' size.
    for (octaves, count, size) in [(20, 8, 2), (80, 2, 2), (40, 4, 7), (10, 16, 3 << 19)] {
        let spec = vec!["i"; count + 40].join(",") + "->i";
        let with = |value: f32| {
            let mut elements = vec![c32::ONE; size];
            elements[9001 % size] = c32::new(0.0, value);
            dev.upload(&elements, [size])
        };
        let (down, up) = (with(0.5_f32.powi(octaves))?, with(16.0)?);
        let operands = [vec![&down; count], vec![&up; 40]].concat();
        let shapes = vec![[size]; count + 40];
        let plan = EinsumPlan::new(&dev, &*spec, &shapes, in_turn(count + 40))?;
        assert_refused(plan.run(&operands), &["too far below", "c64"]);
    }
    Ok(())
}

#[test]
fn tiny_operands_count_only_where_the_result_depends_on_them() -> Result<()> {
    let (tiny, huge) = (two(-100), two(100));
    let run =
        |first: [f32; 2], last: [f32; 2]| product(&[&[first; 2], &[[1.0; 2]; 36], &[last; 2]]);
    assert_eq!(run([tiny; 2], [huge; 2])?, [1.0; 2]);
    assert_eq!(run([1.0, tiny], [1.0; 2])?, [1.0, 0.0]);
    assert_refused(run([1.0, tiny], [1.0, huge]), &["too far below"]);
    Ok(())
}

#[test]
fn lost_elements_do_not_hide_by_cancelling_each_other() -> Result<()> {
    let dev = cpu();
    let spec = ["i"; 42].join(",") + "->";
    let plan = EinsumPlan::new(&dev, &*spec, &[[3]; 42], in_turn(42))?;
    let both = |it: f32| dev.upload(&[1.0, it, it], [3]);
    let (down, up) = (both(0.5_f32.powi(10))?, both(2_f32.powi(10))?);
    let (sizes, signs) = (
        dev.upload(&[1.0, 3.0, 1.0], [3])?,
        dev.upload(&[1.0, 1.0, -1.0], [3])?,
    );
    // The sum is 3, and 1 without them.
    let found = plan.run(&[&[&sizes][..], &[&down; 20], &[&up; 20], &[&signs]].concat());
    assert_refused(found, &["too far below"]);
    Ok(())
}

/// The elementwise product of `rows`, from left to right.
fn product<const N: usize>(rows: &[&[[f32; N]]]) -> Result<Vec<f32>> {
    let (dev, rows) = (cpu(), rows.concat());
    let (spec, shapes) = (
        vec!["i"; rows.len()].join(",") + "->i",
        vec![[N]; rows.len()],
    );
    let plan = EinsumPlan::new(&dev, &*spec, &shapes, in_turn(rows.len()))?;
    let tensors: Vec<_> = (rows.iter().map(|it| dev.upload(it, [N]))).collect::<Result<_>>()?;
    plan.run(&Vec::from_iter(&tensors))?.to_vec()
}

#[test]
fn a_scaled_element_is_not_replaced_by_one_that_underflowed() -> Result<()> {
    let first = [
        [1.0, two(-100), two(-100) / 1024.0, two(-130)],
        [0.0, 1.0, 1.0, 1.0],
    ];
    let found = product(&[
        &first,
        &[[two(-10); 4]; 16],
        &[[two(10); 4]; 16],
        &[[two(100); 4]],
    ])?;
    assert_eq!(found[..3], [0.0, 1.0, 1.0 / 1024.0]);
    Ok(())
}

#[test]
fn an_infinite_element_excuses_no_loss_in_another() {
    let (apart, back) = ([1.0, two(10), two(-10)], [1.0, two(-10), two(10)]);
    assert_refused(product(&[&[apart; 17], &[back; 17]]), &["too far below"]);
}

#[test]
fn what_comes_near_underflow_and_loses_nothing_is_not_refused() -> Result<()> {
    // Scaling would lose the second element.
    let found = product(&[&[[two(3), two(-3)]; 40], &[[two(-3), two(3)]; 40]])?;
    assert_eq!(found, [1.0; 2]);
    // The result is itself below the range.
    let found = product(&[&[[1.0, two(-56)]; 3], &[[1.0; 2]; 30], &[[0.0, 1.0]]])?;
    assert_eq!(found, [0.0; 2]);
    Ok(())
}

#[test]
fn a_product_that_sinks_by_cancelling_still_has_its_result() -> Result<()> {
    let dev = cpu();
    let matrix = |own: f32, other: f32| dev.upload(&[own, other, other, own], [2, 2]);
    // No element is below 1, and all the arithmetic is exact.
    let (ones, down, up) = (
        matrix(1.0, 1.0)?,
        matrix(1.0 + two(-20), -1.0)?,
        matrix(two(20), 0.0)?,
    );
    let operands = [&[&ones][..], &[&down; 16], &[&up; 16]].concat();
    let found = chain(&dev, 33, PlanOptions::new())?.run(&operands)?;
    assert_eq!(found.to_vec()?, [1.0; 4]);
    Ok(())
}

/// Four `factors` on the output's label, and then a chain of `count` matrices with these `entries` for each output.
fn averaged(factors: [[f32; 2]; 4], entries: [&[f32; 16]; 2], count: u32) -> Result<Vec<f32>> {
    let dev = cpu();
    let mut labels = [vec![vec![0]; 4], vec![vec![1]]].concat();
    labels.extend((1..=count).map(|link| vec![0, link, link + 1]));
    let mut tensors: Vec<_> =
        (factors.iter().map(|it| dev.upload(it, [2]))).collect::<Result<_>>()?;
    tensors.push(dev.full(0.25, [4])?);
    tensors.resize(
        labels.len(),
        dev.upload(&entries.map(|it| *it).concat(), [2, 4, 4])?,
    );
    let shapes = Vec::from_iter(tensors.iter().map(|it| it.shape()));
    let subscripts = Subscripts::labels(&labels, &[0]);
    let plan = EinsumPlan::new(&dev, subscripts, &shapes, in_turn(labels.len()))?;
    plan.run(&Vec::from_iter(&tensors))?.to_vec()
}

#[test]
fn a_loss_grows_with_the_sums_that_it_enters() {
    let (down, up, one) = ([two(-80), 1.0], [two(80), 1.0], [1.0; 2]);
    let found = averaged([down, down, up, up], [&[0.25; 16]; 2], 30);
    assert_refused(found, &["too far below"]);
    // Only the lost element's sums have four terms.
    let identity = std::array::from_fn(|at| f32::from(at % 5 == 0));
    let found = averaged([down, down, one, one], [&[1.0; 16], &identity], 80);
    assert_refused(found, &["too far below"]);
}

#[test]
fn a_loss_that_no_sum_raises_is_not_refused() -> Result<()> {
    let (dev, count) = (cpu(), 400);
    let plan = chain(&dev, count, PlanOptions::new())?;
    // The bound on the loss doubles in each step, beside the largest element.
    let matrix = dev.upload(&[4.0_f32, 0.0, 0.0, 1.0], [2, 2])?;
    let (value, exponent) = plan.run_scaled(&vec![&matrix; count as usize])?;
    let found = f64::from(value.to_vec()?[0]) * 10_f64.powi(exponent as i32);
    assert!((found / 4_f64.powi(400) - 1.0).abs() < 1e-6, "{found}");
    Ok(())
}

#[test]
fn a_loss_grows_by_the_modulus_of_a_complex_factor() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; 402].join(",") + "->");
    let [down, up] =
        [c32::from(two(-80)), c32::new(1.0, 1.0)].map(|it| dev.upload(&[c32::ONE, it], [2]));
    let (down, up) = (down?, up?);
    let plan = EinsumPlan::new(&dev, &*spec, &[[2]; 402], in_turn(402))?;
    let operands = [vec![&down; 2], vec![&up; 400]].concat();
    assert_refused(plan.run(&operands), &["too far below"]);
    assert_refused(plan.run_scaled(&operands), &["too far below"]);
    Ok(())
}

#[test]
fn a_lost_element_does_not_hide_beside_one_that_cancels() -> Result<()> {
    let dev = cpu();
    let small = dev.upload(&[1.0, two(-80), two(-100)], [3])?;
    let mixing = dev.upload(&[1.0, 0.0, 0.0, 0.0, two(-30), 0.0, 0.0, 1.0, 1.0], [3, 3])?;
    let signs = dev.upload(&[1.0, 0.0, 0.0, 1.0, 0.0, -1.0], [3, 2])?;
    let (up, one) = (dev.upload(&[two(-25), two(25)], [2])?, dev.full(1.0, [2])?);
    // The third element's two terms cancel. Once lifted, they would absorb the second's, which is nearly all of the result.
    let operands = [
        &[&small, &small, &mixing, &signs][..],
        &[&up; 4],
        &[&one; 26],
    ]
    .concat();
    let spec = format!("i,i,ij,jk,{}->", ["k"; 30].join(","));
    let shapes = Vec::from_iter(operands.iter().map(|it| it.shape()));
    let plan = EinsumPlan::new(&dev, &*spec, &shapes, in_turn(34))?;
    assert_refused(plan.run(&operands), &["too far below"]);
    assert_refused(plan.run_scaled(&operands), &["too far below"]);
    Ok(())
}
