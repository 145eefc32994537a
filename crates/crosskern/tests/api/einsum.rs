//! Einsum and its plans as their user sees them. The conformance suite covers each device's kernels.

use std::path::Path;

use crosskern::{
    Device, EinsumPlan, Options, PlanOptions, Result, Subscripts, einsum, einsum_into,
};

use crate::fixtures::{assert_refused, counting, cpu};

const CHAIN: &str = "ab,bc,cd->ad";

fn plan(dev: &Device, spec: &str, shapes: &[&[usize]]) -> Result<EinsumPlan<f32>> {
    EinsumPlan::new(dev, spec, shapes, PlanOptions::new())
}

#[test]
fn a_plan_takes_any_strides_and_no_other_shapes() -> Result<()> {
    let dev = cpu();
    let plan = plan(&dev, CHAIN, &[&[3, 3], &[3, 3], &[3, 2]])?;
    let (x, y) = (counting(&dev, &[3, 3]), counting(&dev, &[3, 4]));
    for (a, c) in [
        (x.clone(), y.slice(1, 2..)?),
        (x.t(), y.step_by(1, 2)?),
        (x.flip(0)?, y.slice(1, ..2)?),
    ] {
        let right = a.matmul(&x)?.matmul(&c)?.to_vec()?;
        assert_eq!(plan.run(&[&a, &x, &c])?.to_vec()?, right);
        let mut output = dev.full(1.0, [2, 3])?.t();
        plan.run_into(
            &[&a, &x, &c],
            &mut output,
            Options::new().alpha(2.0).beta(-1.0),
        )?;
        assert_eq!(
            output.to_vec()?,
            Vec::from_iter(right.iter().map(|it| 2.0 * it - 1.0))
        );
    }
    assert_refused(plan.run(&[&x, &x, &y]), &["operand 2", "[3, 4]", "[3, 2]"]);
    assert_refused(plan.run(&[&x, &x]), &["3 operands", "got 2"]);
    assert_refused(plan.run(&[]), &["3 operands", "got 0"]);
    Ok(())
}

#[test]
fn bad_calls_are_refused_and_leave_the_device_usable() -> Result<()> {
    let dev = cpu();
    let (x, foreign) = (counting(&dev, &[2, 2]), counting(&cpu(), &[2, 2]));
    let mut wide = counting(&dev, &[2, 3]);
    assert_refused(einsum::<f32>("", &[]), &["no operand"]);
    assert_refused(einsum("i%", &[&x]), &["i%", "^"]);
    assert_refused(
        einsum("ij,jk", &[&wide, &x]),
        &["label j", "operand 0", "operand 1"],
    );
    assert_refused(
        einsum(&["ij"; 10_001].join(","), &[&x; 10_001]),
        &["10000", "10001"],
    );
    assert_refused(
        einsum(Subscripts::labels(&[[1, 2]], &[3]), &[&x]),
        &["label 3"],
    );
    assert_refused(einsum("ij,jk", &[&x, &foreign]), &["another opening"]);
    assert_refused(
        einsum("ij,jk", &[&x.slice(0, ..0)?, &foreign]),
        &["another opening"],
    );
    assert_refused(
        plan(&dev, "ij", &[&[2, 2]])?.run(&[&foreign]),
        &["another opening"],
    );
    let into = |output: &mut _| einsum_into(CHAIN, &[&x; 3], output, Options::new());
    assert_refused(into(&mut wide), &["[2, 2]", "[2, 3]"]);
    assert_refused(into(&mut x.t()), &["overlaps an input"]);
    assert_refused(into(&mut foreign.clone()), &["another opening"]);
    assert_refused(
        into(&mut wide.as_strided([2, 2], [0, 1])?),
        &["overlaps itself"],
    );
    assert_refused(plan(&dev, "i,j", &[&[1 << 40], &[1 << 40]]), &["overflows"]);
    assert_refused(plan(&dev, "ij->", &[&[usize::MAX, 2]]), &["overflows"]);
    assert_eq!(einsum(CHAIN, &[&x; 3])?.to_vec()?, [6., 11., 22., 39.]);
    Ok(())
}

#[test]
fn a_result_is_new_where_numpy_gives_a_view() -> Result<()> {
    let mut x = counting(&cpu(), &[2, 2]);
    let same = einsum("ij->ij", &[&x])?;
    x.fill(9.0)?;
    assert_eq!(same.to_vec()?, [0., 1., 2., 3.]);
    Ok(())
}

#[test]
fn integer_labels_reach_beyond_the_letters() -> Result<()> {
    let shear = cpu().upload(&[1.0_f64, 1.0, 0.0, 1.0], [2, 2])?;
    let bond = |index: u32| u32::MAX - 1000 * index;
    let inputs: Vec<_> = (0..64).map(|link| [bond(link), bond(link + 1)]).collect();
    let transposed = einsum(
        Subscripts::labels(&inputs, &[bond(64), bond(0)]),
        &[&shear; 64],
    )?;
    assert_eq!(transposed.to_vec()?, [1.0, 0.0, 64.0, 1.0]);
    Ok(())
}

#[test]
fn a_string_takes_the_symbols_of_opt_einsum() -> Result<()> {
    let shear = cpu().upload(&[1.0_f64, 1.0, 0.0, 1.0], [2, 2])?;
    let symbols = ('a'..='z').chain('A'..='Z').chain('À'..);
    let bonds: Vec<_> = symbols.skip(30).take(65).collect();
    let terms: Vec<String> = bonds.windows(2).map(String::from_iter).collect();
    let spec = format!("{}->{}{}", terms.join(","), bonds[64], bonds[0]);
    assert_eq!(
        einsum(&spec, &[&shear; 64])?.to_vec()?,
        [1.0, 0.0, 64.0, 1.0]
    );
    Ok(())
}

#[test]
fn a_run_takes_the_reported_peak_and_no_more() -> Result<()> {
    let dev = cpu();
    let (x, mut output) = (dev.full(1.0_f32, [128, 128])?, dev.zeros([128, 128])?);
    let plan = plan(&dev, "ab,bc,cd,de,ef,fg->ag", &[x.shape(); 6])?;
    assert!((2..=3).contains(&(plan.intermediate_bytes() / (128 * 128 * 4))));
    dev.release_pooled_memory();
    plan.run_into(&[&x; 6], &mut output, Options::new())?;
    let (taken, peak) = (dev.memory().pooled, plan.peak_bytes());
    assert!(
        (peak..=peak + peak / 8).contains(&taken),
        "{taken} bytes for\n{plan}"
    );

    // With room for the intermediates alone, the steps do without their workspace.
    dev.set_memory_budget(dev.memory().in_use + plan.intermediate_bytes());
    plan.run_into(&[&x; 6], &mut output, Options::new().beta(1.0))?;
    assert_eq!(output.to_vec()?, vec![2.0 * 128_f32.powi(5); 128 * 128]);
    Ok(())
}

#[test]
fn every_memory_limit_is_kept_or_refused() -> Result<()> {
    let dev = cpu();
    let shapes = [
        [30, 35],
        [35, 15],
        [15, 5],
        [5, 10],
        [10, 20],
        [20, 25],
        [25, 40],
    ];
    let spec = "ab,bc,cd,de,ef,fg,gh->ah";
    let within =
        |bytes| EinsumPlan::<f64>::new(&dev, spec, &shapes, PlanOptions::new().memory_limit(bytes));
    let ones: Vec<_> = shapes
        .iter()
        .map(|it| dev.full(1.0, it))
        .collect::<Result<_>>()?;
    let terms: f64 = shapes[1..].iter().map(|it| it[0] as f64).product();
    let free = within(u64::MAX)?;
    let mut tightest = u64::MAX;
    for limit in (0..=free.intermediate_bytes()).rev().step_by(40) {
        match within(limit) {
            Ok(plan) => {
                assert!(plan.peak_bytes() <= limit && plan.cost() >= free.cost());
                // The tightest limits take millions of slices.
                if plan.slices() < 2000 {
                    assert_eq!(
                        plan.run(&Vec::from_iter(&ones))?.to_vec()?,
                        vec![terms; 1200]
                    );
                }
                tightest = limit;
            }
            refused => assert_refused(refused, &["memory limit", &limit.to_string()]),
        }
    }
    assert!(tightest <= 120);
    Ok(())
}

#[test]
fn an_intermediate_follows_the_order_of_its_neighbours() -> Result<()> {
    // The last step sums `b` and `c`, which merge only if they lie as in the third operand.
    let shapes: [&[usize]; 3] = [&[40, 45, 50], &[45, 60], &[3000, 60, 50]];
    let plan = plan(&cpu(), "axb,xc,dcb->ad", &shapes)?;
    assert_eq!(plan.steps()[0].spec, "axb,xc->acb", "{plan}");
    Ok(())
}

#[test]
fn intermediates_keep_a_long_axis_innermost() -> Result<()> {
    let shapes: [&[usize]; 5] = [&[80; 4], &[80, 3], &[80, 70], &[80, 4], &[80, 60]];
    let plan = plan(&cpu(), "pqrs,pa,qb,rc,sd->abcd", &shapes)?;
    for step in plan.steps() {
        assert!(step.shape.last() >= Some(&60), "{plan}");
    }
    Ok(())
}

#[test]
fn a_plan_far_beyond_memory_is_explained_without_any() -> Result<()> {
    let dev = cpu();
    let n = 1 << 17;
    let plan = plan(&dev, "ab,bc,c->a", &[&[n, n], &[n, n], &[n]])?;
    assert_eq!((dev.memory().in_use, dev.memory().pooled), (0, 0));
    assert_eq!((plan.cost(), plan.flops()), (1 << 35, 1 << 36));
    assert_eq!(
        (plan.output_shape(), plan.intermediate_bytes()),
        (&[n][..], 4 << 17)
    );
    let text = plan.to_string();
    for step in plan.steps() {
        assert!(
            text.contains(&step.spec) && text.contains(&step.kernel),
            "{text}"
        );
    }
    assert!(
        text.contains("34359738368") && text.contains("peak memory"),
        "{text}"
    );
    Ok(())
}

#[test]
fn the_source_of_a_cpu_kernel_names_its_file() -> Result<()> {
    let dev = cpu();
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for spec in [
        "ab,bc->ac",
        "ab,ab->ab",
        "ab,ab->a",
        "ab,ab->b",
        "ab,ba->ab",
    ] {
        let source = plan(&dev, spec, &[&[300, 300], &[300, 300]])?.kernel_source();
        let file = source.split_whitespace().find(|word| word.ends_with(".rs"));
        assert!(
            file.is_some_and(|file| workspace.join(file).exists()),
            "{source}"
        );
    }
    Ok(())
}

#[test]
fn an_empty_sum_is_one_step_of_zeros() -> Result<()> {
    let dev = cpu();
    let plan = plan(&dev, CHAIN, &[&[2, 0], &[0, 2], &[2, 2]])?;
    assert_eq!(
        (plan.steps().len(), plan.cost(), plan.peak_bytes()),
        (1, 0, 0)
    );
    let (a, c) = (dev.zeros([2, 0])?, dev.full(f32::NAN, [2, 2])?);
    assert_eq!(plan.run(&[&a, &a.t(), &c])?.to_vec()?, [0.0; 4]);
    Ok(())
}

#[test]
fn a_recording_keeps_the_intermediates_of_its_einsum() -> Result<()> {
    let dev = cpu();
    let (x, mut total) = (counting(&dev, &[2, 2]), dev.zeros([2, 2])?);
    let step = dev.record(|| einsum_into(CHAIN, &[&x; 3], &mut total, Options::new().beta(1.0)))?;
    let bystander = dev.full(5.0_f32, [2, 2])?;
    step.replay(10)?;
    assert_eq!(total.to_vec()?, [60., 110., 220., 390.]);
    assert_eq!(bystander.to_vec()?, [5.0; 4]);
    Ok(())
}
