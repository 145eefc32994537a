//! Runs that copy operands or tiles, under a memory limit.

use super::*;

const COUNT: usize = 40;
/// The elements of an operand, and the bytes of all.
const SIZE: usize = 1 << 12;
const OPERAND_BYTES: u64 = (4 * COUNT * SIZE) as u64;
/// What the checks of a run take.
const CHECK_BYTES: u64 = 1 << 13;

/// Runs `work` with a budget that has `bytes` to spare.
fn within<T>(dev: &Device, bytes: u64, work: impl FnOnce() -> T) -> T {
    dev.set_memory_budget(dev.memory().in_use + bytes);
    let outcome = work();
    dev.set_memory_budget(u64::MAX);
    outcome
}

#[test]
fn copies_that_pass_the_limit_are_refused_with_one_that_serves() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; COUNT].join(",") + "->");
    let (down, up) = (dev.full(two(-30), [SIZE])?, dev.full(two(30), [SIZE])?);
    let plan = |limit| {
        EinsumPlan::new(
            &dev,
            &*spec,
            &[[SIZE]; COUNT],
            in_turn(COUNT).memory_limit(limit),
        )
    };
    let operands = [[&down; COUNT / 2], [&up; COUNT / 2]].concat();
    let (tight, enough) = (plan(OPERAND_BYTES / 2)?, (4 * OPERAND_BYTES).to_string());
    assert_refused(tight.run(&operands), &["copies of operands", &enough]);
    assert_refused(
        tight.run_scaled(&operands),
        &["copies of operands", &enough],
    );
    // Operands that need no copy run, and so do those whose copies the steps leave room for.
    assert_eq!(
        tight.run(&[&dev.full(1.0, [SIZE])?; COUNT])?.item()?,
        SIZE as f32
    );
    for times in [2, 4] {
        assert_eq!(
            plan(times * OPERAND_BYTES)?.run(&operands)?.item()?,
            SIZE as f32
        );
    }
    Ok(())
}

#[test]
fn several_devices_copy_neither_a_large_output_nor_a_strided_operand() -> Result<()> {
    let (dev, other, side) = (cpu(), Device::open("cpu")?, 1500);
    let elements = Vec::from_iter((0..side * side).map(|at| (at % 1001) as f32));
    let matrix = dev.upload(&elements, [side, side])?.t();
    let (scale, mut output) = (dev.full(2.0, [side])?, dev.zeros([side, side])?);
    let limit = 2 << 20;
    let options = PlanOptions::new().memory_limit(limit).also_on([&other]);
    let plan = EinsumPlan::new(&dev, "ij,j->ji", &[matrix.shape(), scale.shape()], options)?;
    let run = || plan.run_into(&[&matrix, &scale], &mut output, Options::new().alpha(0.5));
    within(&dev, limit, run)?;
    assert!(output.to_vec()? == elements);
    Ok(())
}

#[test]
fn four_times_the_operands_serve_although_the_pool_rounds_their_copies() -> Result<()> {
    let (dev, size) = (cpu(), 1025);
    let (down, up) = (dev.full(two(-30), [size])?, dev.full(two(30), [size])?);
    let operands = [[&down; COUNT / 2], [&up; COUNT / 2]].concat();
    // With two labels in turn, the results between steps are matrices that fill the limit.
    let spec = ["i", "j"].repeat(COUNT / 2).join(",") + "->";
    let options = in_turn(COUNT).memory_limit((4 * 4 * COUNT * size) as u64);
    let found = EinsumPlan::new(&dev, &*spec, &[[size]; COUNT], options)?.run(&operands)?;
    assert_eq!(found.item()?, (size * size) as f32);
    Ok(())
}

#[test]
fn a_limit_that_is_too_low_names_one_that_serves() {
    let (dev, shapes) = (cpu(), [&[2, 3][..], &[3, 2], &[2, 4], &[4], &[2]]);
    let plan = |limit| {
        let options = PlanOptions::new().min_slices(2).memory_limit(limit);
        EinsumPlan::<f32>::new(&dev, "ab,bc,de,e,d->a", &shapes, options)
    };
    let problem = plan(1).unwrap_err().to_string();
    let needed = problem.rsplit(' ').nth(1).unwrap().parse().unwrap();
    assert!(
        plan(needed).is_ok() && plan(needed - 1).is_err(),
        "{problem}"
    );
}

#[test]
fn copies_stay_for_the_next_tile_only_as_far_as_the_limit_allows() -> Result<()> {
    let (dev, spec) = (cpu(), ["i"; COUNT].join(",") + "->i");
    // Each tile needs its operands scaled, and then lifted too, since every other element underflows.
    let vector = |pair: [f32; 2]| dev.upload(&pair.repeat(SIZE / 2), [SIZE]);
    let (down, up) = (
        vector([-two(-30), two(-120)])?,
        vector([two(30), two(-60)])?,
    );
    let operands = [[&down; COUNT / 2], [&up; COUNT / 2]].concat();
    let limit = OPERAND_BYTES + OPERAND_BYTES / 4;
    let options = in_turn(COUNT).min_slices(4).memory_limit(limit);
    let plan = EinsumPlan::new(&dev, &*spec, &[[SIZE]; COUNT], options)?;
    let mut output = dev.zeros([SIZE])?;
    let run = || plan.run_into(&operands, &mut output, Options::new());
    within(&dev, limit + CHECK_BYTES, run)?;
    assert_eq!(output.to_vec()?, [1.0, 0.0].repeat(SIZE / 2));
    Ok(())
}
