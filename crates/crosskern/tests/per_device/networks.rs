//! Sliced networks on every device, alone and beside the CPU.

use std::process::Command;

use crosskern::{
    Device, DeviceInfo, EinsumOrder, EinsumPlan, Element, PlanOptions, Result, Subscripts, Tensor,
    bf16, c32, c64,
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

/// The einsum of `operands`, from left to right.
fn in_turn<T: Element>(spec: &str, operands: &[&Tensor<T>]) -> Result<Vec<T>> {
    let last = operands.len() - 1;
    let steps = (0..last).map(|step| vec![0, if step == 0 { 1 } else { last - step }]);
    let options = PlanOptions::new().order(EinsumOrder::new(steps));
    let shapes = Vec::from_iter(operands.iter().map(|it| it.shape()));
    let plan = EinsumPlan::new(operands[0].device(), spec, &shapes, options)?;
    plan.run(operands)?.to_vec()
}

fn two(octaves: i32) -> f64 {
    2_f64.powi(octaves / 2) * 2_f64.powi(octaves - octaves / 2)
}

/// The product of 40 pairs. The first two and the last two are given as powers of two, and the others are ones.
fn product<T: Element>(device: &Device, first: [i32; 2], last: [i32; 2]) -> Result<Vec<f64>> {
    let pair = |it: [i32; 2]| device.upload(&it.map(|it| T::from_f64(two(it))), [2]);
    let spread = [first[0], 0, 0, first[1]].map(|it| T::from_f64(two(it)));
    let with_gaps = device.upload(&spread, [4])?.step_by(0, 3)?;
    let (first, one, last) = (pair(first)?, pair([0; 2])?, pair(last)?);
    let operands = [&[&first, &with_gaps][..], &[&one; 36], &[&last; 2]].concat();
    let found = in_turn(&(["i"; 40].join(",") + "->i"), &operands)?;
    Ok(found.into_iter().map(T::to_f64).collect())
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

/// `2^least` is the least number of `T`.
fn subnormal<T: Element>(device: &Device, least: i32) -> Result<()> {
    let spec = ["i"; 40].join(",") + "->i";
    let row = |all: &[f64]| {
        let elements = Vec::from_iter(all.iter().map(|&it| T::from_f64(it)));
        device.upload(&elements, [all.len()])
    };
    let (tiny, huge) = (two(least), two(-least / 2));
    let (ones, up) = (row(&[1.0; 2])?, row(&[huge; 2])?);
    for has_gaps in [false, true] {
        // The first step's terms are far from underflow.
        let run = |[a, b]: [f64; 2], up: &Tensor<T>| -> Result<Vec<f64>> {
            let own = match has_gaps {
                true => row(&[a, 1.0, 1.0, b])?.step_by(0, 3)?,
                false => row(&[a, b])?,
            };
            let found = in_turn(&spec, &[&[&own, up, up][..], &[&ones; 37]].concat())?;
            Ok(found.into_iter().map(T::to_f64).collect())
        };
        let unit = tiny * huge * huge;
        assert_eq!(run([tiny, -5.0 * tiny], &up)?, [unit, -5.0 * unit]);
        assert_eq!(run([0.0, 96.0 * tiny], &up)?, [0.0, 96.0 * unit]);
        assert_eq!(run([-0.0; 2], &up)?, [0.0; 2]);
        let harmless = run([1.0, tiny], &ones)?;
        assert!(harmless == [1.0, 0.0] || harmless == [1.0, tiny]);
        match run([1.0, tiny], &row(&[1.0, huge])?) {
            Ok(found) => assert_eq!(found, [1.0, unit]),
            Err(refusal) => assert!(refusal.to_string().contains("too far below"), "{refusal}"),
        }
    }
    Ok(())
}

/// Some devices take these for 0, in comparisons too.
fn subnormal_operands(device: &Device) -> Result<()> {
    subnormal::<f32>(device, -149)?;
    subnormal::<bf16>(device, -133)?;
    subnormal::<c32>(device, -149)?;
    if device.info().supports(f64::DTYPE) {
        subnormal::<f64>(device, -1074)?;
        subnormal::<c64>(device, -1074)?;
    }
    let real = |octaves| device.full(c32::from(two(octaves) as f32), [2]);
    let own = device.full(c32::new(0.0, two(-140) as f32), [2])?.conj();
    let (up, one) = (real(70)?, real(0)?);
    let operands = [&[&own, &up, &up][..], &[&one; 37]].concat();
    let found = in_turn(&(["i"; 40].join(",") + "->i"), &operands)?;
    assert_eq!(found, [c32::new(0.0, -1.0); 2]);
    Ok(())
}

/// The lesser part of a complex number, and two numbers that differ only in their last bits.
fn subnormal_details(device: &Device) -> Result<()> {
    let real = |octaves| device.full(c32::from(two(octaves) as f32), [2]);
    let own = device.full(c32::new(1.0, 0.75) * f32::MIN_POSITIVE, [2])?;
    let (up, one) = (real(63)?, real(0)?);
    let operands = [&[&own, &up, &up][..], &[&one; 37]].concat();
    let found = in_turn(&(["i"; 40].join(",") + "->i"), &operands)?;
    assert_eq!(found, [c32::new(1.0, 0.75); 2]);

    let least = f32::from_bits(1);
    let rows = device.upload(&[3.0 * least, -least, 1.0, 0.0], [2, 2])?;
    let (up, one) = (
        device.upload(&[two(74) as f32, 1.0], [2])?,
        device.full(1.0, [2])?,
    );
    let operands = [&[&rows, &one, &up, &up][..], &[&one; 36]].concat();
    match in_turn(&format!("ij,j,{}->i", ["i"; 38].join(",")), &operands) {
        Ok(found) => assert_eq!(found, [1.0; 2]),
        Err(refusal) => assert!(refusal.to_string().contains("too far below"), "{refusal}"),
    }
    Ok(())
}

/// Slices are copied, and a real number of `c32` has the bits of a subnormal `f64`.
fn real_complex(device: &Device) -> Result<()> {
    let plan = EinsumPlan::new(
        device,
        RING,
        &[[8, 8]; 4],
        PlanOptions::new().min_slices(64),
    )?;
    let found = plan.run(&[&ring::<c32>(device, 1.0)?; 4])?.to_vec()?;
    assert!(found.into_iter().map(|it| f64::from(it.re)).eq(right()));
    let rows = device.upload(&[1.0, 2.0, 3.0, 4.0].map(c32::from), [2, 2])?;
    assert_eq!(rows.t().to_vec()?, [1.0, 3.0, 2.0, 4.0].map(c32::from));
    Ok(())
}

/// The terms are normal numbers, and their sum is not.
fn subnormal_difference(device: &Device) -> Result<()> {
    let pair = |it: [f64; 2]| device.upload(&it.map(|it| it as f32), [2]);
    let (a, b) = (pair([1.5 * two(-63), -two(-63)])?, pair([two(-63); 2])?);
    let (up, one) = (pair([two(63); 2])?, pair([1.0; 2])?);
    let operands = [&[&a, &b, &up, &up][..], &[&one; 36]].concat();
    let found = in_turn(&format!("j,j,{}->i", ["i"; 38].join(",")), &operands)?;
    assert_eq!(found, [0.5; 2]);

    // Beside a large element, scaling cannot raise it.
    let rows = |[a, b]: [f64; 2]| device.upload(&[1.0, 0.0, a as f32, b as f32], [2, 2]);
    let (a, b) = (rows([1.5 * two(-63), -two(-63)])?, rows([two(-63); 2])?);
    let options = PlanOptions::new().order(EinsumOrder::new([[0, 1], [0, 1]]));
    let plan = EinsumPlan::new(device, "ij,ij,i->", &[&[2, 2][..], &[2, 2], &[2]], options)?;
    match plan.run_scaled(&[&a, &b, &pair([0.0, 1.0])?]) {
        Ok((value, exponent)) => {
            let found = f64::from(value.item()?) * 10_f64.powi(exponent as i32);
            assert!((found / two(-127) - 1.0).abs() < 1e-6, "{found}");
        }
        Err(refusal) => assert!(refusal.to_string().contains("too far below"), "{refusal}"),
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

/// The other tests once more, in a process whose PoCL flushes subnormal numbers.
fn flushing(info: &DeviceInfo) -> Trial {
    let group = format!("{}::networks::", info.id());
    Trial::test(format!("{group}flushing"), move || {
        let output = Command::new(std::env::current_exe()?)
            .args([&group, "--skip", "flushing"])
            .env("POCL_EXTRA_BUILD_FLAGS", "-cl-denorms-are-zero")
            .output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && text.contains("subnormal_operands"),
            "{text}"
        );
        Ok(())
    })
}

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    type Test = fn(&Device) -> Result<()>;
    let tests: [(_, Test); 8] = [
        ("real_complex", real_complex),
        ("subnormal_details", subnormal_details),
        ("sinking", sinking),
        ("subnormal_operands", subnormal_operands),
        ("subnormal_difference", subnormal_difference),
        ("drifting", drifting),
        ("beside_the_cpu", beside_the_cpu),
        ("scaled", scaled),
    ];
    let flushing = info
        .driver
        .contains("Portable Computing")
        .then(|| flushing(&info));
    let own = tests.into_iter().map(move |(name, test)| {
        let info = info.clone();
        Trial::test(format!("{}::networks::{name}", info.id()), move || {
            Ok(test(&Device::from_info(&info)?)?)
        })
    });
    own.chain(flushing)
}
