//! Arithmetic through the public API, on every device.

use crosskern::{
    Device, DeviceInfo, Element, Error, Options, Result, Tensor, bf16, einsum_into, f16,
};
use libtest_mimic::Trial;

fn tensor<T: Element>(dev: &Device, values: &[f64], shape: &[usize]) -> Result<Tensor<T>> {
    dev.upload(
        &Vec::from_iter(values.iter().map(|&it| T::from_f64(it))),
        shape,
    )
}

fn values<T: Element>(tensor: &Tensor<T>) -> Result<Vec<f64>> {
    Ok(tensor.to_vec()?.into_iter().map(T::to_f64).collect())
}

/// A method's name and result, with the right shape and elements.
type Outcome<'a, T> = (&'a str, Tensor<T>, &'a [usize], &'a [f64]);

/// Each method reaches its own operation, with its operands in order.
fn each_method<T: Element>(dev: &Device, tolerance: f64) -> Result<()> {
    let x = tensor::<T>(dev, &[1.0, 4.0, 2.0, 8.0], &[2, 2])?;
    let y = tensor::<T>(dev, &[-4.0, 5.0], &[2])?;
    let of_x = |function: fn(f64) -> f64| [1.0, 4.0, 2.0, 8.0].map(function);
    let mut scaled = x.copy()?;
    scaled.scale(-0.5)?;
    let results: [Outcome<'_, T>; 16] = [
        ("add", x.add(&y)?, &[2, 2], &[-3.0, 9.0, -2.0, 13.0]),
        ("sub", y.sub(&x.t())?, &[2, 2], &[-5.0, 3.0, -8.0, -3.0]),
        ("mul", x.mul(&y)?, &[2, 2], &[-4.0, 20.0, -8.0, 40.0]),
        ("div", x.div(&y)?, &[2, 2], &[-0.25, 0.8, -0.5, 1.6]),
        ("maximum", x.maximum(&y)?, &[2, 2], &[1.0, 5.0, 2.0, 8.0]),
        ("minimum", x.minimum(&y)?, &[2, 2], &[-4.0, 4.0, -4.0, 5.0]),
        ("exp", x.exp()?, &[2, 2], &of_x(f64::exp)),
        ("ln", x.ln()?, &[2, 2], &of_x(f64::ln)),
        ("sqrt", x.sqrt()?, &[2, 2], &of_x(f64::sqrt)),
        ("tanh", x.tanh()?, &[2, 2], &of_x(f64::tanh)),
        ("abs", y.flip(0)?.abs()?, &[2], &[5.0, 4.0]),
        ("scale", scaled, &[2, 2], &[-0.5, -2.0, -1.0, -4.0]),
        ("dot", x.dot(&x.t())?, &[], &[81.0]),
        ("sum", x.sum()?, &[], &[15.0]),
        ("sum_axis", x.sum_axis(0)?, &[1, 2], &[3.0, 12.0]),
        ("max_axis", x.max_axis(1)?, &[2, 1], &[4.0, 8.0]),
    ];
    for (name, result, shape, right) in results {
        let found = values(&result)?;
        let is_near =
            |(found, right): (&f64, &f64)| (found - right).abs() <= tolerance * right.abs();
        assert!(found.iter().zip(right).all(is_near), "{name}: {found:?}");
        assert!(
            result.shape() == shape && result.is_contiguous(),
            "{name}: {result:?}"
        );
    }
    assert_eq!(x.select(0, 1)?.slice(0, 1..)?.item()?, T::from_f64(8.0));
    Ok(())
}

fn methods_in_every_type(dev: &Device) -> Result<()> {
    each_method::<f32>(dev, 1e-6)?;
    each_method::<f16>(dev, 1e-3)?;
    each_method::<bf16>(dev, 4e-3)?;
    match dev.info().has_f64 {
        true => each_method::<f64>(dev, 2e-15),
        false => Ok(()),
    }
}

/// The method is exact after as many steps as there are unknowns.
fn conjugate_gradients_stay_on_the_device(dev: &Device) -> Result<()> {
    let a = tensor::<f32>(
        dev,
        &[4.0, 1.0, 0.0, 1.0, 3.0, -1.0, 0.0, -1.0, 2.0],
        &[3, 3],
    )?;
    let mut r = a.matmul(&tensor(dev, &[1.0, -2.0, 3.0], &[3])?)?;
    let (mut x, mut p) = (dev.zeros([3])?, r.copy()?);
    let step = dev.record(|| {
        let (ap, before) = (a.matmul(&p)?, r.dot(&r)?);
        let alpha = before.div(&p.dot(&ap)?)?;
        x.saxpy(1.0, &alpha.mul(&p)?)?;
        r.copy_from(&r.sub(&alpha.mul(&ap)?)?)?;
        p.copy_from(&r.add(&r.dot(&r)?.div(&before)?.mul(&p)?)?)
    })?;
    assert_eq!(x.to_vec()?, [0.0; 3]);
    step.replay(3)?;
    let found = x.to_vec()?;
    let mut pairs = found.iter().zip([1.0, -2.0, 3.0]);
    assert!(
        pairs.all(|(found, right)| (found - right).abs() < 1e-4),
        "{found:?}"
    );
    Ok(())
}

fn a_recorded_softmax_follows_its_input(dev: &Device) -> Result<()> {
    let (mut scores, mut softmax) = (dev.zeros::<f32>([2, 2])?, dev.zeros([2, 2])?);
    let recording = dev.record(|| {
        let weights = scores.sub(&scores.max_axis(1)?)?.exp()?;
        let total = weights.sum_axis(1)?;
        assert!(matches!(total.sum()?.item(), Err(Error::Invalid { .. })));
        softmax.copy_from(&weights.div(&total)?)
    })?;
    for (input, right) in [
        ([500.0, 500.0, 3.0, -1e9], [0.5, 0.5, 1.0, 0.0]),
        ([-1e9, -700.0, 0.0, 3.0_f32.ln()], [0.0, 1.0, 0.25, 0.75]),
    ] {
        scores.write(&input)?;
        recording.replay(1)?;
        let found = softmax.to_vec()?;
        let mut pairs = found.iter().zip(right);
        assert!(
            pairs.all(|(found, right)| (found - right).abs() <= 1e-6 * right),
            "{found:?}"
        );
    }
    Ok(())
}

/// What the rounding of a sum loses is what a compensated sum goes by.
fn sums_keep_their_order(dev: &Device) -> Result<()> {
    fn lost<T: Element>(dev: &Device, large: f64) -> Result<Vec<f64>> {
        let (a, b) = (
            tensor::<T>(dev, &[large], &[1])?,
            tensor::<T>(dev, &[1.0], &[1])?,
        );
        values(&(&b - ((&a + &b) - &a)).eval()?)
    }
    assert_eq!(lost::<f32>(dev, 1e8)?, [1.0]);
    if dev.info().has_f64 {
        assert_eq!(lost::<f64>(dev, 1e17)?, [1.0]);
    }
    Ok(())
}

fn a_sign_is_a_difference_of_conditions(dev: &Device) -> Result<()> {
    fn signs<T: Element>(dev: &Device) -> Result<Vec<f32>> {
        let (x, y) = (
            tensor::<T>(dev, &[-3.0, 1.0, 5.0], &[3])?.expr(),
            tensor::<T>(dev, &[1.0; 3], &[3])?,
        );
        (x.gt(&y).cast::<i32>() - x.lt(&y).cast::<i32>())
            .cast::<f32>()
            .eval()?
            .to_vec()
    }
    assert_eq!(signs::<i32>(dev)?, [-1.0, 0.0, 1.0]);
    if dev.info().has_i64 {
        assert_eq!(signs::<i64>(dev)?, [-1.0, 0.0, 1.0]);
    }
    Ok(())
}

fn indices_line_up_with_their_table(dev: &Device) -> Result<()> {
    let table = dev.upload(&[0, 1, 2, 10, 11, 12], [2, 3])?.expr();
    let (columns, rows) = (
        dev.upload(&[2, 0, 1, 1], [2, 2])?,
        dev.upload(&[1, 0, 1], [1, 3])?,
    );
    assert_eq!(
        table.take_along_axis(1, &columns).eval()?.to_vec()?,
        [2, 0, 11, 11]
    );
    assert_eq!(
        table.take_along_axis(0, &rows).eval()?.to_vec()?,
        [10, 1, 12]
    );
    assert_eq!(
        table.take_along_axis(1, &rows).sum(1).eval()?.to_vec()?,
        [2, 32]
    );
    let misfit = table.take_along_axis(0, &columns).eval();
    assert!(matches!(misfit, Err(Error::Shape { .. })));
    Ok(())
}

fn wrong_arguments_are_refused(dev: &Device) -> Result<()> {
    let (x, none) = (dev.full(1.0_f32, [2, 3])?, dev.zeros::<f32>([0, 3])?);
    let tall = x
        .slice(0, ..1)?
        .reshape([3, 1, 1])?
        .broadcast_to([3, 1 << 40, 1])?;
    let wide = dev.zeros([])?.broadcast_to([1 << 40])?;
    for (refusal, parts) in [
        (x.add(&x.t()).map(drop), ["add", "[2, 3] and [3, 2]"]),
        (x.mul(&none).map(drop), ["mul", "2 and 0 differ"]),
        (x.dot(&x.t()).map(drop), ["dot", "[2, 3] and [3, 2]"]),
        (x.sum_axis(usize::MAX).map(drop), ["sum_axis", "no axis"]),
        (x.sum()?.max_axis(0).map(drop), ["max_axis", "no axis 0"]),
        (none.max_axis(0).map(drop), ["max_axis", "empty"]),
        (x.item().map(drop), ["item", "6 elements"]),
        (none.item().map(drop), ["item", "0 elements"]),
        (tall.sub(&wide).map(drop), ["shape", "overflows"]),
    ] {
        let error = refusal.unwrap_err();
        let names_all = parts.iter().all(|part| error.to_string().contains(part));
        assert!(names_all && matches!(error, Error::Shape { .. }), "{error}");
    }
    let too_large = wide.exp().unwrap_err();
    assert!(
        matches!(too_large, Error::OutOfMemory { .. } | Error::Limit { .. }),
        "{too_large}"
    );
    let repeated = x.broadcast_to([2, 2, 3])?.scale(2.0);
    assert!(matches!(repeated, Err(Error::Overlap { .. })));
    let foreign = Device::from_info(dev.info())?.upload(&[1.0_f32], [])?;
    assert!(matches!(x.div(&foreign), Err(Error::WrongDevice { .. })));
    assert_eq!((x.sum()?.item()?, none.sum()?.item()?), (6.0, 0.0));
    Ok(())
}

/// Kernels skip a factor of 0 or 1, and a NaN must pass for neither.
fn a_factor_of_nan_reaches_every_element(dev: &Device) -> Result<()> {
    const NAN: f32 = f32::NAN;
    let (x, none) = (dev.full(2.0_f32, [3, 3])?, dev.zeros([3, 0])?);
    let check = |name: &str, update: &dyn Fn(&mut Tensor<f32>) -> Result<()>| {
        let mut y = x.copy()?;
        update(&mut y)?;
        let found = y.to_vec()?;
        assert!(found.iter().all(|it| it.is_nan()), "{name}: {found:?}");
        Ok::<_, Error>(())
    };
    let (alpha, beta) = (|| Options::new().alpha(NAN), || Options::new().beta(NAN));
    check("fill", &|y| y.fill(NAN))?;
    check("scale", &|y| y.scale(NAN))?;
    check("saxpy", &|y| y.saxpy(NAN, &x))?;
    check("matmul", &|y| x.matmul_into(&x, y, beta()))?;
    check("permutation", &|y| einsum_into("ab->ba", &[&x], y, alpha()))?;
    check("empty sum", &|y| {
        einsum_into("ak,bk", &[&none, &none], y, beta())
    })?;
    assert!(dev.full(f16::NAN, [])?.item()?.is_nan());
    Ok(())
}

/// An upload is no launch, so unlike `full` it is not repeated.
fn a_replay_fills_anew_and_uploads_nothing(dev: &Device) -> Result<()> {
    let mut made = Vec::new();
    let step = dev.record(|| {
        made = vec![dev.full(1.0_f32, [])?, dev.upload(&[1.0], [])?];
        made.iter_mut().try_for_each(|it| it.scale(2.0))
    })?;
    step.replay(3)?;
    assert_eq!([made[0].item()?, made[1].item()?], [2.0, 8.0]);
    Ok(())
}

type Test = fn(&Device) -> Result<()>;

const TESTS: [(&str, Test); 9] = [
    (
        "a_sign_is_a_difference_of_conditions",
        a_sign_is_a_difference_of_conditions,
    ),
    ("methods_in_every_type", methods_in_every_type),
    (
        "conjugate_gradients_stay_on_the_device",
        conjugate_gradients_stay_on_the_device,
    ),
    (
        "a_recorded_softmax_follows_its_input",
        a_recorded_softmax_follows_its_input,
    ),
    ("wrong_arguments_are_refused", wrong_arguments_are_refused),
    (
        "a_factor_of_nan_reaches_every_element",
        a_factor_of_nan_reaches_every_element,
    ),
    (
        "a_replay_fills_anew_and_uploads_nothing",
        a_replay_fills_anew_and_uploads_nothing,
    ),
    ("sums_keep_their_order", sums_keep_their_order),
    (
        "indices_line_up_with_their_table",
        indices_line_up_with_their_table,
    ),
];

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    // PoCL takes long over its many kernels, which the conformance cases for arithmetic have too.
    let is_slow = !crate::require::is_full() && info.backend == "opencl" && !info.kind.is_gpu();
    let tests = TESTS
        .into_iter()
        .filter(move |test| !is_slow || test.0 != "methods_in_every_type");
    tests.map(move |(name, test)| {
        let info = info.clone();
        Trial::test(format!("{}::{name}", info.id()), move || {
            Ok(test(&Device::from_info(&info)?)?)
        })
    })
}
