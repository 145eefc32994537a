//! Plans for NVIDIA's cards, which need none to be checked.

use std::collections::HashMap;
use std::sync::Arc;

use crosskern_core::{Compute, DeviceKind, Language, Precision, Slot, Step, TensorMap};
use crosskern_kernels::program::{Id, Op, Program, Reducer};

use super::*;
use crate::form::{Analysis, Axis, C, Home, Operand};
use crate::select::plan_kernels;
use crate::{Function, Layout, TuningPoint, Winners};

pub(super) fn card(architecture: &str, local_kib: u64) -> DeviceInfo {
    let mut info = DeviceInfo::new("cuda", 0, architecture, Language::CudaC);
    info.kind = DeviceKind::DiscreteGpu;
    info.architecture = Some(architecture.into());
    (info.compute_units, info.has_f64) = (Some(132), true);
    let limits = &mut info.limits;
    (limits.buffer_bytes, limits.binding_bytes) = (80 << 30, 80 << 30);
    (limits.local_bytes, limits.binding_alignment) = (local_kib << 10, 1);
    (limits.workgroup_size, limits.workgroup_axes) = (1024, [1024, 1024, 64]);
    limits.groups[0] = i32::MAX as u32;
    info = info.with_profile();
    info.capabilities.has_tensor_maps = true;
    info
}

fn dense(shape: [usize; 2]) -> Layout {
    Layout::contiguous(&shape).unwrap()
}

fn product(dtype: DType, a: &Layout, b: &Layout) -> Form {
    let c = dense([a.shape()[0], b.shape()[1]]);
    match Form::analyse("", dtype, &[(a, &[0, 2]), (b, &[2, 1])], (&c, &[0, 1])) {
        Ok(Analysis::Work(work)) => *work,
        _ => panic!("the product is empty"),
    }
}

fn split() -> Settings {
    Settings {
        precision: Precision::F32Split,
        ..Settings::default()
    }
}

#[test]
fn a_broadcast_input_is_planned_under_any_workspace() {
    let repeated = |rows| dense([1, 4096]).broadcast_to(&[rows, 4096]).unwrap();
    let square = dense([4096, 4096]);
    for workspace_bytes in [0, 16 << 20, 256 << 20] {
        for rows in [4096, 65_536] {
            let turned = repeated(rows).permute(&[1, 0]).unwrap();
            for (a, b) in [(&repeated(rows), &square), (&square, &turned)] {
                let settings = Settings {
                    workspace_bytes,
                    ..Settings::default()
                };
                let work = product(DType::BF16, a, b);
                let plan = plan(&card("sm_90", 227), &settings, &work).unwrap();
                assert!(plan.workspace_bytes() <= workspace_bytes);
            }
        }
    }
}

#[test]
fn a_product_is_cut_only_where_that_makes_its_copies_fit() {
    let square = dense([8192, 8192]);
    let work = product(DType::F32, &square, &square);
    let planned = |workspace_bytes| {
        let settings = Settings {
            workspace_bytes,
            ..split()
        };
        plan(&card("sm_90", 227), &settings, &work).unwrap()
    };
    assert_eq!(planned(0).steps.len(), 1);
    assert!(planned(256 << 20).configuration.starts_with("hopper-"));
}

#[test]
fn every_tile_fits_a_smaller_shared_memory_in_every_orientation() {
    let info = card("sm_86", 99);
    let ways = |[rows, columns]: [usize; 2]| {
        let turned = dense([columns, rows]).permute(&[1, 0]).unwrap();
        [dense([rows, columns]), turned]
    };
    for (dtype, precision) in [
        (DType::F64, Precision::Full),
        (DType::BF16, Precision::Full),
        (DType::F32, Precision::Tf32),
        (DType::F32, Precision::F32Split),
    ] {
        let mut settings = Settings {
            precision,
            ..Settings::default()
        };
        for name in candidates(&info, &settings, dtype) {
            settings.candidate = Some(name);
            for a in ways([200, 1032]) {
                for b in ways([1032, 136]) {
                    let plan = plan(&info, &settings, &product(dtype, &a, &b)).unwrap();
                    let fits = |bytes| bytes <= info.limits.local_bytes;
                    let all_fit = plan.steps.iter().all(|it| fits(it.grid.local_bytes));
                    assert!(all_fit, "{dtype} {}", plan.configuration);
                }
            }
        }
    }
}

#[test]
fn no_winner_splits_a_short_sum() {
    let info = card("sm_90", 227);
    for (k, is_granted) in [(128, false), (348, false), (352, true)] {
        let work = product(DType::F32, &dense([4096, k]), &dense([k, 4096]));
        let winners = Winners::trial(HashMap::new());
        let settings = Settings {
            winners: Some(winners.clone()),
            ..split()
        };
        plan_kernels(&info, &settings, &work).unwrap();
        let names = candidates(&info, &settings, DType::F32);
        let name = names.iter().rfind(|it| it.starts_with("hopper-")).unwrap();
        let choice = TuningPoint {
            candidate: Some(name.clone()),
            splits: None,
        };
        winners.set(&winners.asked()[0], &choice).unwrap();
        let plan = plan_kernels(&info, &settings, &work).unwrap();
        assert_eq!(plan.uses(name), is_granted);
    }
}

/// The plan of a dense product on Hopper's tile of 128 by 128.
fn on_hopper(dtype: DType, [m, n, k]: [usize; 3], splits: usize) -> Plan {
    let settings = Settings {
        candidate: Some("hopper-128x128x1".into()),
        splits: Some(splits),
        precision: Precision::Tf32,
        ..Settings::default()
    };
    let work = product(dtype, &dense([m, k]), &dense([k, n]));
    plan(&card("sm_90", 227), &settings, &work).unwrap()
}

fn hopper_step(plan: &Plan) -> &Step {
    let mut steps = plan.steps.iter();
    steps.find(|step| step.source.entry() == "hopper").unwrap()
}

fn has(step: &Step, parameter: &str) -> bool {
    let mut defines = step.source.defines().iter();
    defines.any(|(name, value)| name == parameter && value == "1")
}

#[test]
fn rows_of_16_bits_are_stored_as_widely_as_they_are_aligned() {
    for (n, ways) in [
        (1432, [true, false, false]),
        (1430, [false, true, true]),
        (1431, [false, false, true]),
    ] {
        let plan = on_hopper(DType::BF16, [2560, n, 88], 1);
        let step = hopper_step(&plan);
        assert_eq!(
            ["C_MAPPED", "C_PAIRS", "C_VECTORS"].map(|it| has(step, it)),
            ways,
            "{n}"
        );
    }
}

#[test]
fn only_contiguous_lines_of_16_bits_are_copied_in_pieces() {
    let first = |plan: &Plan| plan.steps[0].source.label().to_owned();
    let plan = on_hopper(DType::BF16, [200, 136, 1031], 1);
    assert_eq!(first(&plan), "align_lines");
    assert_eq!(plan.steps[0].grid.groups[0], (200 * 129_u32).div_ceil(256));
    assert_eq!(
        first(&on_hopper(DType::F32, [200, 136, 1031], 1)),
        "elementwise"
    );

    let settings = Settings {
        candidate: Some("hopper-128x128x1".into()),
        ..Settings::default()
    };
    let stepped = Layout::strided(&[200, 1031], &[2062, 2], 0).unwrap();
    let work = product(DType::BF16, &stepped, &dense([1031, 136]));
    let plan = super::plan(&card("sm_90", 227), &settings, &work).unwrap();
    assert_eq!(first(&plan), "elementwise");
}

#[test]
fn tma_stores_each_split_as_a_matrix_of_sums() {
    let plan = on_hopper(DType::BF16, [200, 136, 4096], 5);
    let step = hopper_step(&plan);
    let Some(Slot::Value(bytes)) = step.args.last() else {
        panic!("the last argument is the output's map");
    };
    let map: TensorMap = bytemuck::pod_read_unaligned(bytes);
    assert!(has(step, "C_MAPPED"));
    assert_eq!((map.element_bytes, map.sizes), (4, [136, 200, 5]));
    assert_eq!(map.strides, [4 * 136, 4 * 136 * 200]);
    assert_eq!(plan.workspace_bytes(), map.offset + 5 * map.strides[1]);
}

#[test]
fn a_few_splits_meet_in_a_cluster_if_all_run_at_once() {
    let plan = on_hopper(DType::BF16, [200, 136, 4096], 4);
    assert_eq!(
        plan.configuration,
        "hopper-128x128x1, 4 splits in a cluster"
    );
    assert_eq!((plan.steps.len(), plan.workspace_bytes()), (1, 0));
    assert_eq!(plan.steps[0].grid.groups, [4 * 4, 1, 1]);
    let plan = on_hopper(DType::BF16, [1024, 1024, 4096], 4);
    assert_eq!(plan.configuration, "hopper-128x128x1, 4 splits");
}

#[test]
fn partial_results_lie_as_the_output_does() {
    // In 32 bits this `b` can only take the place of `a`, which turns the output.
    let plan = on_hopper(DType::F32, [2048, 768, 3072], 2);
    assert_eq!(plan.configuration, "hopper-128x128x1, 2 splits");
    assert!(has(hopper_step(&plan), "C_ALONG_M"));
}

#[test]
fn many_short_sums_are_tiled() {
    let turned = dense([424, 40]).permute(&[1, 0]).unwrap();
    let work = product(DType::F32, &dense([208, 40]), &turned);
    let plan = plan(&card("sm_90", 227), &Settings::default(), &work).unwrap();
    assert!(plan.configuration.starts_with("tiled-"));
}

/// The plan that stores `value` of the one input's elements, along axes that each have a size and
/// strides in that input and in the output.
fn plan_of(axes: &[(usize, [isize; 2])], value: impl Fn(&mut Program, Id) -> Id) -> Plan {
    const INPUT: usize = C + 1;
    let mut program = Program::default();
    let element = program.push(Op::Load(INPUT), Compute::F32);
    program.stores = vec![(C, value(&mut program, element))];
    let mut work = Form::of_axes(DType::F32, 0, []);
    (work.program, work.is_plain) = (Arc::new(program), false);
    work.operands
        .push(Operand::new(INPUT, Home::Operand(0), DType::F32, 0));
    for &(size, [input, output]) in axes {
        let mut axis = Axis::new(size, [0, 0, output]);
        axis.strides[INPUT] = input;
        work.insert(axis, output == 0);
    }
    work.tidy();
    plan(&card("sm_90", 227), &Settings::default(), &work).unwrap()
}

fn exponential(program: &mut Program, x: Id) -> Id {
    program.apply(Function::Exp, &[x])
}

#[test]
fn a_function_beyond_32_bit_offsets_is_cut_into_adjoining_pieces() {
    let (m, n) = (98_305, 65_536);
    let mut end = 0;
    for step in &plan_of(&[(n, [1, 1]), (m, [0, n as isize])], exponential).steps {
        let Slot::Operand(C, window) = step.args[0] else {
            panic!("the output comes first");
        };
        assert!(window.offset == end && window.bytes / 4 <= i32::MAX as u64);
        end += window.bytes;
    }
    assert_eq!(end, 4 * (m * n) as u64);
}

#[test]
fn later_pieces_of_a_maximum_beyond_32_bit_indices_read_the_output() {
    let largest =
        |program: &mut Program, x| program.push(Op::Reduce(Reducer::Max, x), Compute::F32);
    let plan = plan_of(&[((1 << 33) + 1, [1, 0])], largest);
    let writes = |step: &&Step| step.args.iter().any(|it| matches!(it, Slot::Operand(C, _)));
    let reads = |step: &Step| {
        step.source
            .code()
            .contains(&format!("[sizes.origin{C} + at{C}_m])"))
    };
    let reading = Vec::from_iter(plan.steps.iter().filter(writes).map(reads));
    assert!(
        reading.len() > 4 && !reading[0] && !reading[1..].contains(&false),
        "{reading:?}"
    );
}

#[test]
fn plans_share_the_text_of_a_kernel() {
    let [first, second] = [15, 770].map(|size| plan_of(&[(size, [1, 1])], exponential));
    assert!(Arc::ptr_eq(&first.steps[0].source, &second.steps[0].source));
}
