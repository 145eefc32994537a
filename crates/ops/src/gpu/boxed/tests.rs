//! When the planner takes the kernel, and what it then costs in compilations.

use crosskern_core::{DType, DeviceInfo, Plan};

use crate::Settings;
use crate::form::{Axis, Form};
use crate::gpu::tests::card;

/// `abc,cd->adb`, whose output is contiguous along another axis than the large input.
fn mode_product([a, b, c, d]: [usize; 4]) -> Form {
    let axes = [
        (a, [b * c, 0, d * b]),
        (b, [c, 0, 1]),
        (c, [1, d, 0]),
        (d, [0, 1, b]),
    ];
    let axes = axes.map(|(size, strides)| Axis::new(size, strides.map(|it| it as isize)));
    Form::of_axes(DType::F32, 2, axes)
}

fn planned(info: &DeviceInfo, settings: &Settings, work: &Form) -> Plan {
    crate::gpu::plan(info, settings, work).unwrap()
}

#[test]
fn only_long_work_is_compiled_for_its_sizes_and_only_if_allowed() {
    let info = card("sm_90", 227);
    for (rows, specializes, is_boxed) in
        [(9000, true, true), (9000, false, false), (90, true, false)]
    {
        let settings = Settings {
            specializes,
            ..Settings::default()
        };
        let plan = planned(&info, &settings, &mode_product([rows, 211, 13, 9]));
        assert_eq!(plan.uses("boxed"), is_boxed, "{}", plan.configuration);
    }
}

#[test]
fn a_growing_outermost_axis_keeps_its_kernel() {
    let info = card("sm_90", 227);
    let [first, second] = [17_011, 19_001].map(|rows| {
        planned(
            &info,
            &Settings::default(),
            &mode_product([rows, 211, 13, 9]),
        )
    });
    assert!(first.uses("boxed") && first.steps[0].grid.groups < second.steps[0].grid.groups);
    assert_eq!(first.steps[0].source.code(), second.steps[0].source.code());
}

#[test]
fn a_box_fits_each_limit_of_a_smaller_card() {
    let mut info = card("sm_75", 8);
    info.limits.workgroup_size = 64;
    let settings = Settings {
        candidate: Some("boxed".into()),
        ..Settings::default()
    };
    let plan = planned(&info, &settings, &mode_product([900, 211, 130, 90]));
    let step = &plan.steps[0];
    assert!(plan.uses("boxed") && step.grid.local_bytes <= 8 << 10 && step.grid.workgroup[0] <= 64);
    assert!(!step.source.code().contains("cp.async"));
}

#[test]
fn sliding_windows_keep_the_size_of_each_axis() {
    let (info, settings) = (card("sm_90", 227), Settings::default());
    let machine = super::Machine::new(&info, DType::F32, &settings);
    for (p, q) in [
        (1000, 1500),
        (1500, 1000),
        (1500, 1500),
        (5000, 20),
        (20, 5000),
    ] {
        let axes = [
            (8, [1, 0, 8]),
            (8, [0, 1, 1]),
            (p, [8, 8, 0]),
            (q, [8, 8, 0]),
        ];
        let work = Form::of_axes(
            DType::F32,
            2,
            axes.map(|(size, strides)| Axis::new(size, strides)),
        );
        let boxed = super::BoxedChoice::new(&machine, &work, 0)
            .unwrap()
            .found
            .boxed;
        let mut sizes = Vec::from_iter(boxed.axes.iter().map(|axis| axis.size));
        sizes.sort_unstable();
        assert_eq!(sizes, [8, 8, p.min(q), p.max(q)]);
    }
}
