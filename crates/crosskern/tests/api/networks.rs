//! Large networks: slices, memory, progress, scaling and shares.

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
fn scaling_spreads_no_nan_and_drops_no_element_of_an_operand() -> Result<()> {
    let dev = cpu();
    let plan = EinsumPlan::new(&dev, "ab,b->a", &[&[2, 2][..], &[2]], PlanOptions::new())?;
    let run = |elements: [f32; 4]| {
        plan.run_scaled(&[&dev.upload(&elements, [2, 2])?, &dev.full(1.0, [2])?])
    };
    let (value, exponent) = run([10.0, 20.0, f32::NAN, 1.0])?;
    assert!(
        (value.to_vec()?[0] - 3.0).abs() < 1e-6 && value.to_vec()?[1].is_nan() && exponent == 1
    );
    assert_refused(run([1e25, 1e-25, 0.0, 1.0]), &["operand 0", "f64"]);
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

#[test]
fn shares_add_up_in_any_number_and_sequence() -> Result<()> {
    let dev = cpu();
    let (network, operands) = clique(&dev, 6)?;
    let operands = Vec::from_iter(&operands);
    let right = einsum(&network, &operands)?.to_vec()?;
    let steps = || EinsumOrder::new([[0, 1], [0, 1], [0, 1]]);
    for order in [
        steps(),
        steps().slice("x").slice_into("a", 3).slice("y"),
        steps().slice("d").slice("x"),
    ] {
        let plan = plan(&dev, &network, PlanOptions::new().order(order))?;
        for count in [1, 2, 5, 23] {
            assert_eq!(
                Share::combine(shares(&plan, &operands, count)?.iter().rev())?.to_vec::<f64>()?,
                right,
                "{count} of {plan}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_stopped_share_goes_on_to_the_same_bits() -> Result<()> {
    let (dev, options) = (cpu(), PlanOptions::new().min_slices(16));
    let ring = |side| Network::new("ab,bc,ca->", &[[side; 2]; 3]).unwrap();
    // Reports come by the predicted time as well, so this work has a second one on any machine.
    let is_long = |&side: &usize| {
        plan::<f64>(&dev, &ring(side), options.clone())
            .unwrap()
            .predicted_time()
            .as_millis()
            > 300
    };
    let side = (256..).step_by(256).find(is_long).unwrap();
    let x = dev.uniform::<f64>(1, [side; 2])?;
    let (network, operands) = (ring(side), [&x; 3]);
    let impatient = options
        .clone()
        .on_progress(|it| matches!(it, EinsumProgress::Running { done, .. } if done < 1.0));
    let (plan, impatient) = (
        plan(&dev, &network, options)?,
        plan(&dev, &network, impatient)?,
    );
    let (mut share, mut saved) = (plan.share(&operands, 0, 1)?, Vec::new());
    let save = |share: &Share| {
        saved = share.to_bytes();
        Ok(())
    };
    assert!(matches!(
        impatient.run_share(&operands, &mut share, save),
        Err(Error::Stopped { .. })
    ));
    let mut share = Share::from_bytes(&saved)?;
    assert!(share.done() > 0);
    assert_refused(Share::combine([&share]), &["share 0 of 1 is unfinished"]);
    plan.run_share(&operands, &mut share, |_| Ok(()))?;
    assert_eq!(share, shares(&plan, &operands, 1)?[0]);
    Ok(())
}

#[test]
fn lost_doubled_foreign_and_damaged_shares_are_refused() -> Result<()> {
    let dev = cpu();
    let (network, tensors) = clique(&dev, 4)?;
    let (operands, own) = (
        Vec::from_iter(&tensors),
        plan(&dev, &network, PlanOptions::new().min_slices(4))?,
    );
    let (all, other_data) = (
        shares(&own, &operands, 3)?,
        [operands[0], operands[2], operands[1], operands[3]],
    );
    let of_other_plan = shares(
        &plan(&dev, &network, PlanOptions::new().min_slices(16))?,
        &operands,
        3,
    )?;
    assert_refused(
        Share::combine([&all[2], &all[0]]),
        &["share 1 of 3 is missing"],
    );
    assert_refused(
        Share::combine(all.iter().chain([&all[1]])),
        &["share 1 of 3 is given twice"],
    );
    assert_refused(
        Share::combine([&all[0], &of_other_plan[1], &all[2]]),
        &["share 1", "another plan"],
    );
    assert_refused(
        Share::combine([&all[0], &all[1], &shares(&own, &other_data, 3)?[2]]),
        &["share 2", "other data"],
    );
    assert_refused(
        own.run_share(&other_data, &mut all[0].clone(), |_| Ok(())),
        &["other data"],
    );
    assert_refused(own.share(&operands, 3, 3), &["no share 3 of 3"]);
    assert_refused(
        Share::combine([&own.share(&operands, 0, u64::MAX)?]),
        &["share 1 of", "more"],
    );
    let bytes = all[1].to_bytes();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 1;
        assert!(
            Share::from_bytes(&changed).is_err() && Share::from_bytes(&bytes[..at]).is_err(),
            "byte {at}"
        );
    }
    Ok(())
}

#[test]
fn two_devices_each_take_slices() -> Result<()> {
    let (dev, other) = (cpu(), cpu());
    let (network, operands) = clique(&dev, 12)?;
    let operands = Vec::from_iter(&operands);
    let mut output = einsum(&network, &operands)?;
    let right = output.to_vec()?;
    // The watcher holds the first device up, so the other has time to take a slice.
    let options = PlanOptions::new()
        .min_slices(2000)
        .also_on([&other, &dev, &other])
        .on_progress(|_| {
            std::thread::sleep(Duration::from_millis(110));
            true
        });
    other.start_trace();
    plan(&dev, &network, options.clone())?.run_into(
        &operands,
        &mut output,
        Options::new().alpha(3.0).beta(-2.0),
    )?;
    assert!(other.finish_trace()?.summary().downloaded_bytes > 0);
    assert_eq!(output.to_vec()?, right);
    assert_refused(
        plan::<i32>(&dev, &network, options),
        &["several devices", "i32"],
    );
    Ok(())
}

#[cfg(feature = "json")]
mod files {
    use super::*;

    /// Files of version 1, which every later release must read.
    const PLAN: &str = r#"{"crosskern_plan":1,"inputs":[["a","7"],["7","long word"],["long word","a"]],"output":[],"size_dict":{"a":2,"7":4,"long word":3},"path":[[0,1],[1,0]],"sliced":["7"],"parts":{"7":2}}"#;
    const SHARE: &[u8] = include_bytes!("version-1.share");

    #[test]
    fn a_plan_and_a_share_of_version_1_still_fit_each_other() -> Result<()> {
        let (dev, network) = (cpu(), Network::from_json(PLAN)?);
        let plan = plan::<f64>(&dev, &network, PlanOptions::new())?;
        assert_eq!(plan.network().to_json(), PLAN);
        let operands: Vec<_> = network
            .shapes()
            .into_iter()
            .map(|shape| dev.full(2.0, shape))
            .collect::<Result<_>>()?;
        let own = shares(&plan, &Vec::from_iter(&operands), 2)?;
        assert_eq!(
            Share::combine([&Share::from_bytes(SHARE)?, &own[1]])?.to_vec::<f64>()?,
            [192.0]
        );
        Ok(())
    }

    #[test]
    fn a_saved_plan_is_the_same_elsewhere_or_is_sliced_further() -> Result<()> {
        let (network, _) = clique(&cpu(), 18)?;
        let made = plan::<f64>(&cpu(), &network, PlanOptions::new().largest_tensor(6000))?;
        let (small, loaded) = (cpu(), Network::from_json(&made.network().to_json())?);
        assert_eq!(
            plan::<f64>(&small, &loaded, PlanOptions::new())?.steps(),
            made.steps()
        );
        small.set_memory_budget(350_000);
        assert!(plan::<f64>(&small, &loaded, PlanOptions::new())?.slices() > made.slices());
        Ok(())
    }

    #[test]
    fn a_file_as_python_writes_it_is_the_same() -> Result<()> {
        let plain = r#"{"inputs": [["a","b"], ["b"]], "output": ["a"], "size_dict": {"a": 2, "b": 3}, "path": [[0,1]], "sliced": ["b"]}"#;
        let other = r#"{"inputs": ["ab", "b"], "output": "a", "size_dict": {"a": 2.0, "b": 3}, "path": ["einsum_path", [0,1]],
            "sliced_inds": {"b": [true, "b", 3, null]}}"#;
        assert_eq!(Network::from_json(other)?, Network::from_json(plain)?);
        assert_eq!(
            Network::from_json(&plain.replace(r#"["b"]}"#, "null}"))?.order(),
            Some(&EinsumOrder::new([[0, 1]]))
        );
        Ok(())
    }

    #[test]
    fn a_bad_file_names_its_fault() {
        for (old, new, cause) in [
            (":1,", ":2,", "version 2"),
            (r#""a":2,"#, "", "no size for label a"),
            (r#""a":2,"#, r#""a":2,"a":3,"#, "as 2 and as 3"),
            (
                r#""a":2,"#,
                r#""a":-2,"#,
                "size_dict.a: -2 is no whole number",
            ),
            (r#""output":[]"#, r#""output":["z"]"#, "label z"),
            (
                r#""output":[]"#,
                r#""output":[],"shapes":[[2,4],[5,3],[3,2]]"#,
                "but size 5",
            ),
            (",[1,0]]", "]", "no step takes operand 2"),
            (r#"{"7":2}"#, r#"{"7":3}"#, "not 3 equal parts"),
            ("}}", "}", "EOF"),
        ] {
            assert_refused(Network::from_json(&PLAN.replace(old, new)), &[cause]);
        }
    }
}
