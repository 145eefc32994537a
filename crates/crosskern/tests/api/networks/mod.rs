//! Large networks: slices, memory and progress.

#[cfg(feature = "json")]
mod files;
mod memory;
mod scaling;
mod shares;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crosskern::{
    Device, EinsumOrder, EinsumPlan, EinsumProgress, Error, Network, Options, PlanOptions, Result,
    Share, Subscripts, Tensor, c64, einsum, f16,
};

use crate::fixtures::{assert_refused, cpu};

/// Each pair of its four tensors shares a label, so every order has a result of four axes between steps.
const CLIQUE: &str = "abcx,ade,bdf,cefy->yx";

fn clique(dev: &Device, size: usize) -> Result<(Network, Vec<Tensor<f64>>)> {
    let shapes: [&[usize]; 4] = [
        &[size, size, size, 2],
        &[size; 3],
        &[size; 3],
        &[size, size, size, 3],
    ];
    let operand = |(nth, shape): (usize, &&[usize])| {
        let value = |at: usize| ((at * at + 3 * nth) % 13) as f64 - 6.0;
        dev.upload(
            &Vec::from_iter((0..shape.iter().product()).map(value)),
            shape,
        )
    };
    Ok((
        Network::new(CLIQUE, &shapes)?,
        shapes
            .iter()
            .enumerate()
            .map(operand)
            .collect::<Result<_>>()?,
    ))
}

fn plan<T: crosskern::Storable>(
    dev: &Device,
    network: &Network,
    options: PlanOptions,
) -> Result<EinsumPlan<T>> {
    EinsumPlan::new(dev, network, &network.shapes(), options)
}

/// The order that multiplies `count` operands from left to right.
fn in_turn(count: usize) -> PlanOptions {
    let steps = (0..count - 1).map(|step| vec![0, if step == 0 { 1 } else { count - 1 - step }]);
    PlanOptions::new().order(EinsumOrder::new(steps))
}

fn two(octaves: i32) -> f32 {
    2_f64.powi(octaves) as f32
}

#[test]
fn a_sliced_run_keeps_to_its_memory_limit() -> Result<()> {
    let dev = cpu();
    let (network, operands) = clique(&dev, 18)?;
    let operands = Vec::from_iter(&operands);
    let mut output = einsum(&network, &operands)?;
    let right = output.to_vec()?;
    for limit in [900_000, 200_000, 30_000] {
        let plan = plan(&dev, &network, PlanOptions::new().memory_limit(limit))?;
        dev.release_pooled_memory();
        plan.run_into(&operands, &mut output, Options::new().alpha(2.0).beta(-1.0))?;
        assert!(
            plan.slices() > 1 && plan.peak_bytes() <= limit && dev.memory().pooled <= limit,
            "{:?}\n{plan}",
            dev.memory()
        );
        assert_eq!(output.to_vec()?, right);
    }
    Ok(())
}

#[test]
fn a_full_device_slices_by_default() -> Result<()> {
    let dev = cpu();
    let (network, operands) = clique(&dev, 18)?;
    let operands = Vec::from_iter(&operands);
    let (right, whole) = (
        einsum(CLIQUE, &operands)?.to_vec()?,
        plan::<f64>(&dev, &network, PlanOptions::new())?,
    );
    dev.set_memory_budget(dev.memory().in_use + whole.intermediate_bytes() / 4);
    assert_eq!(einsum(CLIQUE, &operands)?.to_vec()?, right);
    // Other tensors can take the memory after a plan was made.
    dev.set_memory_budget(u64::MAX);
    let _other = dev.zeros::<u8>([1 << 24])?;
    dev.set_memory_budget(dev.memory().in_use + whole.intermediate_bytes() / 4);
    assert_eq!(whole.run(&operands)?.to_vec()?, right);
    Ok(())
}

#[test]
fn what_no_slice_changes_is_computed_once() -> Result<()> {
    let order = EinsumOrder::new([[0, 1], [0, 2], [0, 1]]).slice("d");
    let options = PlanOptions::new().order(order.clone());
    let dev = cpu();
    let plan = EinsumPlan::<f32>::new(&dev, "ab,bc,cd,da->", &[[40, 40]; 4], options)?;
    assert_eq!(
        Vec::from_iter(plan.steps().iter().map(|step| step.runs)),
        [1, 40, 40]
    );
    assert_eq!(
        (plan.cost(), plan.order().sliced()),
        (2 * 64_000 + 1600, order.sliced())
    );
    assert_eq!(
        plan.run(&[&dev.full(1.0, [40, 40])?; 4])?.item()?,
        2_560_000.0
    );
    Ok(())
}

#[test]
fn tiny_steps_on_sliced_operands_are_replayed_together() -> Result<()> {
    let dev = cpu();
    let links = Vec::from_iter((0..100).map(|link| [link, (link + 1) % 100, 100]));
    let network = Network::new(Subscripts::labels(&links, &[]), &[[2, 2, 50]; 100])?;
    let order = plan::<c64>(&dev, &network, PlanOptions::new())?
        .order()
        .slice(100);
    // For each index of the shared label, a matrix of ones times half a power of i.
    let values = Vec::from_iter((0..200).map(|at| 0.5 * c64::I.powi(at % 50)));
    let (x, plan) = (
        dev.upload(&values, [2, 2, 50])?.conj(),
        plan(&dev, &network, PlanOptions::new().order(order))?,
    );
    dev.start_trace();
    assert_eq!(plan.run(&vec![&x; 100])?.item()?, c64::new(50.0, 0.0));
    let trace: serde_json::Value = serde_json::from_str(&dev.finish_trace()?.to_json()).unwrap();
    let is_replay = |event: &&serde_json::Value| event["args"]["launches"].as_u64() >= Some(99);
    assert!(
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_replay)
            .count()
            >= 40
    );
    Ok(())
}

#[test]
fn two_operands_that_move_apart_meet_at_every_alignment() -> Result<()> {
    let dev = cpu();
    dev.set_workspace_limit(0)?;
    let x = dev.upload(
        &Vec::from_iter((0..3 * 37).map(|at| (at % 11) as f32)),
        [3, 37],
    )?;
    let options = PlanOptions::new().order(EinsumOrder::new([[0, 1]]).slice('x').slice('y'));
    let plan = EinsumPlan::new(&dev, "kx,ky->xy", &[x.shape(); 2], options)?;
    assert_eq!(plan.run(&[&x, &x])?.to_vec()?, x.t().matmul(&x)?.to_vec()?);
    Ok(())
}

#[test]
fn a_watcher_adds_no_slices_and_no_copy_of_a_large_output() -> Result<()> {
    let (dev, shapes) = (
        cpu(),
        [[1 << 15, 1 << 9], [1 << 9, 1 << 9], [1 << 9, 1 << 15]],
    );
    let plan = |options| {
        EinsumPlan::<f32>::new(&dev, "ab,bc,cd->ad", &shapes, options).map(|it| it.peak_bytes())
    };
    assert_eq!(
        plan(PlanOptions::new().on_progress(|_| true))?,
        plan(PlanOptions::new())?
    );
    Ok(())
}

#[test]
fn integers_booleans_and_halves_are_sliced_and_recorded_too() -> Result<()> {
    let (dev, options) = (cpu(), PlanOptions::new().min_slices(600));
    let network = Network::new("ab,bc,ca->", &[[10, 10]; 3])?;
    let big = dev.full(1_000_003_i64, [10, 10])?;
    let (plan_of_big, mut total) = (
        plan(&dev, &network, options.clone())?,
        dev.zeros::<i64>([])?,
    );
    dev.record(|| plan_of_big.run_into(&[&big; 3], &mut total, Options::new().beta(1.0)))?
        .replay(2)?;
    assert_eq!(total.item()?, 1_000_003_i64.pow(3).wrapping_mul(2000));
    assert!(
        plan(&dev, &network, options.clone())?
            .run(&[&dev.full(true, [10, 10])?; 3])?
            .item()?
    );
    let half = dev.full(f16::from_f32(2.0), [10, 10])?;
    assert_eq!(
        plan(&dev, &network, options)?
            .run(&[&half; 3])?
            .item()?
            .to_f32(),
        8000.0
    );
    Ok(())
}

#[test]
fn ten_thousand_operands_and_thirty_axes_are_ordinary() -> Result<()> {
    let dev = cpu();
    let shear = dev.upload(&[1.0_f32, 1.0, 0.0, 1.0], [2, 2])?;
    let links = Vec::from_iter((0..10_000).map(|link| [link, link + 1]));
    let product = einsum(
        Subscripts::labels(&links, &[0, 10_000]),
        &vec![&shear; 10_000],
    )?;
    assert_eq!(product.to_vec()?, [1.0, 10_000.0, 0.0, 1.0]);

    // The view has 2^30 elements in little memory, and its strides let no two axes merge.
    let wide = dev
        .upload(&[1_f32; 1 << 15], [[2, 1]; 15].concat())?
        .broadcast_to([2; 30])?;
    let labels = [Vec::from_iter(0..30), vec![29, 7]];
    let sums = einsum(Subscripts::labels(&labels, &[7]), &[&wide, &shear])?;
    assert_eq!(sums.to_vec()?, [1 << 28, 1 << 29].map(|it| it as f32));
    Ok(())
}

#[test]
fn a_run_tells_its_time_first_and_can_be_stopped() -> Result<()> {
    let dev = cpu();
    let (network, operands) = clique(&dev, 60)?;
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let options = PlanOptions::new()
        .min_slices(1 << 24)
        .on_progress(move |progress| {
            log.lock().unwrap().push(progress);
            log.lock().unwrap().len() < 2
        });
    let plan = plan(&dev, &network, options)?;
    assert!(matches!(
        plan.run(&Vec::from_iter(&operands)),
        Err(Error::Stopped { .. })
    ));
    let [
        EinsumProgress::Running {
            done: 0.0,
            remaining,
            slices,
            ..
        },
        EinsumProgress::Running { done, .. },
    ] = heard.lock().unwrap()[..]
    else {
        panic!("{heard:?}");
    };
    assert!(
        slices == plan.slices() && done < slices as f64 && remaining >= plan.predicted_time() / 2
    );
    Ok(())
}

#[test]
fn work_that_would_never_end_is_refused_with_its_time() -> Result<()> {
    let dev = cpu();
    let x = dev.full(1.0_f32, [])?.broadcast_to([9000; 3])?;
    let plan = EinsumPlan::new(
        &dev,
        "abc,ade,bdf,cef->",
        &[x.shape(); 4],
        PlanOptions::new().memory_limit(1000),
    )?;
    assert!(plan.predicted_time() > Duration::from_secs(365 * 86_400));
    assert_refused(plan.run(&[&x; 4]), &["years", "slices"]);
    Ok(())
}

fn shares(plan: &EinsumPlan<f64>, operands: &[&Tensor<f64>], count: u64) -> Result<Vec<Share>> {
    let finished = |index| {
        let mut share = plan.share(operands, index, count)?;
        plan.run_share(operands, &mut share, |_| Ok(()))?;
        Share::from_bytes(&share.to_bytes())
    };
    (0..count).map(finished).collect()
}
