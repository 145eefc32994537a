//! Tensors as their user sees them. The conformance suite covers the kernels of each device.

use crosskern::{Device, Error, Grid, Options, Result, Source};

use crate::fixtures::{assert_refused, counting, cpu};

#[test]
fn views_show_the_right_elements() -> Result<()> {
    let x = counting(&cpu(), &[2, 3]);
    assert_eq!(x.t().to_vec()?, [0., 3., 1., 4., 2., 5.]);
    assert_eq!(x.permute([1, 0])?.strides(), [1, 3]);
    assert_eq!(x.slice(1, 1..)?.to_vec()?, [1., 2., 4., 5.]);
    assert_eq!(x.slice(1, 3..)?.shape(), [2, 0]);
    assert_eq!(x.step_by(1, 2)?.to_vec()?, [0., 2., 3., 5.]);
    assert_eq!(x.select(0, 1)?.flip(0)?.to_vec()?, [5., 4., 3.]);
    assert_eq!(
        x.select(1, 2)?.broadcast_to([2, 2])?.to_vec()?,
        [2., 5., 2., 5.]
    );
    assert_eq!(x.reshape([3, 2])?.select(1, 0)?.to_vec()?, [0., 2., 4.]);
    assert_eq!(x.as_strided([2], [4])?.to_vec()?, [0., 4.]);
    assert_eq!(x.t().copy()?.reshape([6])?.to_vec()?, x.t().to_vec()?);
    Ok(())
}

#[test]
fn bad_views_are_refused() {
    let x = counting(&cpu(), &[2, 3]);
    let views = [
        x.permute([0, 0]),
        x.permute([0]),
        x.slice(2, ..),
        x.slice(1, 2..4),
        x.slice(1, ..=usize::MAX),
        x.step_by(0, 0),
        x.select(0, 2),
        x.flip(2),
        x.broadcast_to([2, 4]),
        x.broadcast_to([usize::MAX, 2, 3]),
        x.reshape([5]),
        x.t().reshape([6]),
        x.as_strided([3], [3]),
        x.as_strided([2], [-1]),
        x.as_strided([3], [isize::MAX]),
        x.as_strided([2, 2], [1]),
    ];
    for (index, view) in views.into_iter().enumerate() {
        assert!(view.is_err(), "view {index} is {view:?}");
    }
}

#[test]
fn clones_and_views_share_elements_and_copies_do_not() -> Result<()> {
    let x = counting(&cpu(), &[2, 3]);
    let copy = x.copy()?;
    x.select(1, 0)?.write(&[10., 30.])?;
    x.clone().select(1, 2)?.fill(-1.0)?;
    assert_eq!(x.to_vec()?, [10., 1., -1., 30., 4., -1.]);
    assert_eq!(copy.to_vec()?, [0., 1., 2., 3., 4., 5.]);
    Ok(())
}

#[test]
fn matmul_follows_numpys_shape_rules() -> Result<()> {
    let dev = cpu();
    let product = |a: &[usize], b: &[usize]| counting(&dev, a).matmul(&counting(&dev, b));
    assert_eq!(product(&[3], &[3])?.shape(), [0; 0]);
    assert_eq!(product(&[3], &[3])?.to_vec()?, [5.]);
    assert_eq!(product(&[2, 3], &[3])?.to_vec()?, [5., 14.]);
    assert_eq!(product(&[2], &[2, 3])?.to_vec()?, [3., 4., 5.]);
    assert_eq!(product(&[7, 1, 2, 3], &[5, 3, 4])?.shape(), [7, 5, 2, 4]);
    assert_eq!(product(&[2, 0], &[0, 2])?.to_vec()?, [0.; 4]);
    assert_eq!(product(&[0, 3], &[3, 2])?.shape(), [0, 2]);
    assert_refused(product(&[2, 3], &[4, 5]), &["[2, 3]", "[4, 5]"]);
    assert_refused(product(&[2, 1], &[3, 5]), &["[2, 1]", "[3, 5]"]);
    assert_refused(product(&[2, 2, 3], &[3, 3, 5]), &["[2, 2, 3]"]);
    assert_refused(product(&[], &[3]), &["matmul"]);
    Ok(())
}

#[test]
fn an_output_may_share_a_tensor_but_no_element_with_an_input() -> Result<()> {
    let x = counting(&cpu(), &[2, 4]);
    let (left, mut right) = (x.slice(1, ..2)?, x.slice(1, 2..)?);
    left.matmul_into(&left, &mut right, Options::new().beta(1.0))?;
    assert_eq!(x.to_vec()?, [0., 1., 6., 8., 4., 5., 26., 36.]);
    assert_refused(x.slice(1, 1..3)?.saxpy(1.0, &left), &["overlaps an input"]);
    assert_refused(
        left.broadcast_to([2, 2, 2])?.fill(0.0),
        &["overlaps itself"],
    );
    Ok(())
}

#[test]
fn bad_input_leaves_the_device_usable() -> Result<()> {
    let dev = cpu();
    let mut x = counting(&dev, &[2, 2]);
    assert_refused(dev.upload(&[1.0_f32; 5], [2, 3]), &["5", "[2, 3]"]);
    assert_refused(dev.zeros::<f32>([usize::MAX, 2]), &["overflow"]);
    assert_refused(dev.zeros::<f64>([1 << 50]), &["9007199254740992"]);
    assert_refused(x.write(&[1.0]), &["[2, 2]"]);
    assert_refused(x.matmul(&counting(&cpu(), &[2, 2])), &["another opening"]);
    assert_refused(dev.set_simd("mmx"), &["mmx", "portable"]);
    assert_refused(Device::open("tpu"), &["tpu", "cuda", "gpu"]);
    assert_refused(Device::open("cpu:7"), &["cpu:0"]);
    assert_eq!(x.matmul(&x)?.to_vec()?, [2., 3., 6., 11.]);
    Ok(())
}

#[test]
fn a_failing_main_prints_the_message_with_its_lines() {
    let error = crosskern::einsum("i?j", &[&counting(&cpu(), &[2, 2])]).unwrap_err();
    assert!(error.to_string().contains('\n'));
    assert_eq!(format!("{error:?}"), error.to_string());
}

#[test]
fn a_product_runs_when_only_its_operands_fit() -> Result<()> {
    let dev = cpu();
    let (a, b) = (dev.full(1.0_f32, [200, 3000])?, dev.full(2.0, [3000, 200])?);
    let mut c = dev.zeros([200, 200])?;
    dev.set_memory_budget(dev.memory().in_use);
    assert!(matches!(a.matmul(&b), Err(Error::OutOfMemory { .. })));
    a.matmul_into(&b, &mut c, Options::new())?;
    assert_eq!(c.to_vec()?, vec![6000.0; 40_000]);
    Ok(())
}

#[test]
fn the_pool_holds_a_products_workspace_within_the_limit() -> Result<()> {
    let dev = cpu();
    let (a, mut c) = (dev.full(1.0_f32, [500, 500])?, dev.zeros([500, 500])?);
    dev.set_workspace_limit(256 << 10)?;
    a.t().matmul_into(&a.t(), &mut c, Options::new())?;
    assert!((1..=256 << 10).contains(&dev.memory().pooled));
    assert_eq!(c.to_vec()?, vec![500.0; 250_000]);
    Ok(())
}

#[test]
fn a_recording_outlives_its_tensors_and_its_device() -> Result<()> {
    let dev = cpu();
    let mut total = dev.zeros([2, 2])?;
    let x = counting(&dev, &[2, 2]);
    let step = dev.record(|| total.saxpy(1.0, &x.matmul(&x)?))?;
    drop((x, dev));
    assert_eq!(total.to_vec()?, [0.; 4]);
    step.replay(10)?;
    assert_eq!(total.to_vec()?, [20., 30., 60., 110.]);
    Ok(())
}

#[test]
fn a_rust_kernel_runs_on_tensors() -> Result<()> {
    let dev = cpu();
    let source = Source::rust("shift", |group| {
        let (x, by) = (group.buffer::<f32>(0), group.value::<f32>(1));
        // SAFETY: there is one workgroup per element.
        unsafe { (*x)[group.id()[0] as usize] += by };
    });
    let (shift, mut x) = (dev.compile(&source)?, counting(&dev, &[4]));
    // SAFETY: the grid has one workgroup for each of the four elements.
    unsafe {
        dev.launch(
            &shift,
            Grid::linear(4, 1),
            &[(&mut x).into(), 0.5_f32.into()],
        )
    }?;
    assert_eq!(x.to_vec()?, [0.5, 1.5, 2.5, 3.5]);
    Ok(())
}
