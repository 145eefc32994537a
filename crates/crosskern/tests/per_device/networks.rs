//! Sliced networks on every device, alone and beside the CPU.

use crosskern::{
    Device, DeviceInfo, EinsumOrder, EinsumPlan, Element, PlanOptions, Result, Subscripts, Tensor,
    bf16, c32,
};
use libtest_mimic::Trial;

const RING: &str = "ab,bc,cd,da->b";

fn ring<T: Element>(device: &Device, scale: f64) -> Result<Tensor<T>> {
    device.upload(
        &Vec::from_iter((0..64).map(|at| T::from_f64(scale * f64::from(at * at % 7 - 3)))),
        [8, 8],
    )
}

/// The result for a `scale` of 1, by plain loops.
fn right() -> Vec<f64> {
    let x = |row: i32, column: i32| f64::from((8 * row + column).pow(2) % 7 - 3);
    let term =
        |b, at: i32| x(at % 8, b) * x(b, at / 8 % 8) * x(at / 8 % 8, at / 64) * x(at / 64, at % 8);
    (0..8)
        .map(|b| (0..512).map(|at| term(b, at)).sum())
        .collect()
}

fn beside_the_cpu(device: &Device) -> Result<()> {
    let Ok(cpu) = Device::open("cpu") else {
        return Ok(());
    };
    for (own, other) in [(device, &cpu), (&cpu, device)] {
        let plan = EinsumPlan::new(own, RING, &[[8, 8]; 4], PlanOptions::new().also_on([other]))?;
        let found = plan.run(&[&ring::<f32>(own, 1.0)?; 4])?.to_vec()?;
        assert!(
            plan.slices() >= 16 && found.into_iter().map(f64::from).eq(right()),
            "{plan}"
        );
    }
    Ok(())
}

fn scaled(device: &Device) -> Result<()> {
    let plan = EinsumPlan::new(device, RING, &[[8, 8]; 4], PlanOptions::new().min_slices(2))?;
    for (scale, power) in [(1e30, 120), (1e-30, -120)] {
        let (value, exponent) = plan.run_scaled(&[&ring::<c32>(device, scale)?; 4])?;
        for (found, right) in value.to_vec()?.into_iter().zip(right()) {
            let found = f64::from(found.re) * 10_f64.powi((exponent - power) as i32);
            assert!((found - right).abs() < 1e-2, "{found} for {right}");
        }
    }
    Ok(())
}

/// The product of 40 pairs, from left to right. The first two and the last two are given as powers of two, and the others are ones.
fn product<T: Element>(device: &Device, first: [i32; 2], last: [i32; 2]) -> Result<Vec<f64>> {
    let pair = |it: [i32; 2]| device.upload(&it.map(|it| T::from_f64(2_f64.powi(it))), [2]);
    let spread = [first[0], 0, 0, first[1]].map(|it| T::from_f64(2_f64.powi(it)));
    let with_gaps = device.upload(&spread, [4])?.step_by(0, 3)?;
    let (first, one, last) = (pair(first)?, pair([0; 2])?, pair(last)?);
    let steps = (0..39).map(|step| vec![0, if step == 0 { 1 } else { 39 - step }]);
    let options = PlanOptions::new().order(EinsumOrder::new(steps));
    let plan = EinsumPlan::new(device, &*(["i"; 40].join(",") + "->i"), &[[2]; 40], options)?;
    let found = plan.run(&[&[&first, &with_gaps][..], &[&one; 36], &[&last; 2]].concat())?;
    Ok(found.to_vec()?.into_iter().map(T::to_f64).collect())
}

/// Both an operand's elements and a step's can be too small to multiply.
fn sinking(device: &Device) -> Result<()> {
    for product in [product::<f32>, product::<bf16>, product::<c32>] {
        assert_eq!(product(device, [-100; 2], [100; 2])?, [1.0; 2]);
        assert_eq!(product(device, [-55; 2], [-20; 2])?, [0.0; 2]);
        assert_eq!(product(device, [0, -100], [0; 2])?, [1.0, 0.0]);
        assert_eq!(product(device, [0, -55], [0, -20])?, [1.0, 0.0]);
        assert_eq!(product(device, [-50, 0], [50, 0])?, [1.0; 2]);
        let refusal = product(device, [0, -100], [0, 100]).unwrap_err();
        assert!(refusal.to_string().contains("too far below"), "{refusal}");
    }
    Ok(())
}

/// The first factors sink to where `f32` has few digits or none, and the others raise the product again.
fn drifting(device: &Device) -> Result<()> {
    for half in [43, 60] {
        let links = Vec::from_iter((0..2 * half).map(|link| [link, link + 1]));
        let count = links.len();
        let steps =
            (0..count - 1).map(|step| vec![0, if step == 0 { 1 } else { count - 1 - step }]);
        let options = PlanOptions::new().order(EinsumOrder::new(steps));
        let subscripts = Subscripts::labels(&links, &[]);
        let plan = EinsumPlan::new(device, subscripts, &vec![[2, 2]; count], options)?;
        let [small, large] = [0.05_f32, 5.0].map(|entry| device.full(entry, [2, 2]));
        let (small, large) = (small?, large?);
        let operands = [&small, &large].map(|it| vec![it; count / 2]).concat();
        let found = plan.run(&operands)?.item()?;
        assert!((found - 2.0).abs() < 1e-4, "{found} for {count} factors");
    }
    Ok(())
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    type Test = fn(&Device) -> Result<()>;
    let tests: [(_, Test); 4] = [
        ("sinking", sinking),
        ("drifting", drifting),
        ("beside_the_cpu", beside_the_cpu),
        ("scaled", scaled),
    ];
    tests.into_iter().map(move |(name, test)| {
        let info = info.clone();
        Trial::test(format!("{}::networks::{name}", info.id()), move || {
            Ok(test(&Device::from_info(&info)?)?)
        })
    })
}
