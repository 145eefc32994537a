//! Slices that are divided among shares or devices.

use super::*;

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
