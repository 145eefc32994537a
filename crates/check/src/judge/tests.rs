//! Faults planted in a matmul that runs on the host, and the causes that the probes name.

use crosskern_core::{Backend, DType, Executor, Runtime};
use crosskern_cpu::Cpu;
use crosskern_harness::{Call, Operand, Operands, Problem};
use crosskern_ops::Layout;

use super::Cause::{self, *};
use super::diagnose::diagnose;
use super::probe::Prober;
use super::sizes::Space;
use crate::Sizes;

const N: usize = 12;

/// Computes the element at a row and a column, from buffers that start at `a`, `b` and `c`.
type Kernel = fn(usize, usize, &mut [f32], &[f32], &mut [f32]);

fn dot(i: usize, j: usize, a: &[f32], b: &[f32], terms: impl Iterator<Item = usize>) -> f32 {
    terms.map(|k| a[i * N + k] * b[k * N + j]).sum()
}

fn run(device: &dyn Executor, operands: &Operands, kernel: Kernel) -> crosskern_core::Result<()> {
    let arrays = [&operands.inputs[0], &operands.inputs[1], &operands.output];
    let mut host = [(); 3].map(|()| vec![0.0_f32; 2 * N * N]);
    for (array, host) in arrays.iter().zip(&mut host) {
        device.download(
            array.buffer(),
            array.window().offset,
            bytemuck::cast_slice_mut(host),
        )?;
    }
    let [a, b, c] = &mut host;
    (0..N * N).for_each(|at| kernel(at / N, at % N, a, b, c));
    let mut both = arrays.iter().zip(&host);
    both.try_for_each(|(array, host)| {
        device.upload(
            array.buffer(),
            array.window().offset,
            bytemuck::cast_slice(host),
        )
    })
}

#[track_caller]
fn names(causes: &[Cause], words: &str, kernel: Kernel) {
    let device = Runtime::<Cpu>::open(Cpu::discover().unwrap().remove(0)).unwrap();
    let matrix = |labels: [_; 2]| Operand {
        layout: Layout::contiguous(&[N, N]).unwrap(),
        labels: labels.to_vec(),
    };
    let problem = Problem::new(
        DType::F32,
        vec![matrix([0, 2]), matrix([2, 1])],
        matrix([0, 1]),
    )
    .unwrap()
    .with_names(["a", "b", "c"].map(String::from).into());
    let device: &dyn Executor = &device;
    let bind = |operands: &Operands| {
        let operands = operands.clone();
        Ok(Call::new("", move || run(device, &operands, kernel)))
    };
    let findings = diagnose(&mut Prober::new(device, &problem, &bind).unwrap());
    let findings = findings.unwrap().unwrap();
    let found: Vec<_> = findings.iter().map(|it| it.cause).collect();
    assert_eq!(found, causes, "{findings:#?}");
    assert!(format!("{findings:?}").contains(words), "{findings:#?}");
}

#[test]
fn no_cause_is_named_without_evidence() {
    names(&[], "", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, (0..N).rev())
    });
    names(&[], "", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, 0..N) + 0.5
    });
}

#[test]
fn a_count_that_most_elements_share_is_told() {
    names(
        &[TermsMissing],
        "add up 3 terms, not 12",
        |i, j, a, b, c| {
            let term = |k| a[(i + k) % N * N + (k + j) % N] * b[(k + i) % N * N + (j + k) % N];
            c[i * N + j] = (0..N).step_by(4).map(term).sum()
        },
    );
    names(&[Unknown], "result times 0.25", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, 0..N) / 4.0
    });
    names(&[Unknown], "as if they added up 24", |i, j, a, b, c| {
        c[i * N + j] = (0..N).map(|k| a[i * N + k] + b[k * N + j]).sum()
    });
}

#[test]
fn an_output_that_is_left_alone_is_not_called_accumulated() {
    names(&[Unwritten], "where a sum is zero", |i, j, a, b, c| {
        if dot(i, j, a, b, 0..N) != 0.0 {
            c[i * N + j] = dot(i, j, a, b, 0..N)
        }
    });
    names(&[EarlierRuns], "over other numbers", |i, j, a, b, c| {
        if c[i * N + j] == 0.0 {
            c[i * N + j] = dot(i, j, a, b, 0..N)
        }
    });
}

#[test]
fn layouts_are_told_apart() {
    names(&[Transposed], "Some(\"c=col\")", |i, j, a, b, c| {
        c[j * N + i] = dot(i, j, a, b, 0..N)
    });
    names(&[SwappedOperands], "Some(\"col\")", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, b, a, 0..N)
    });
    names(&[OperandTransposed], "Some(\"b=col\")", |i, j, a, b, c| {
        c[i * N + j] = (0..N).map(|k| a[i * N + k] * b[j * N + k]).sum()
    });
}

#[test]
fn terms_are_listed() {
    names(&[TermsMissing], "8 to 11", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, 0..8)
    });
    names(&[TermsRepeated], "terms: 3", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, (0..N).chain([3]))
    });
}

#[test]
fn faults_of_memory_are_placed() {
    names(
        &[Unwritten],
        "rows 8 to 11 and columns 8 to 11",
        |i, j, a, b, c| {
            if i < 8 && j < 8 {
                c[i * N + j] = dot(i, j, a, b, 0..N)
            }
        },
    );
    names(&[NotCleared], "added", |i, j, a, b, c| {
        c[i * N + j] += dot(i, j, a, b, 0..N)
    });
    names(&[OutOfBoundsRead], "outside b", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, 0..N + 1)
    });
    names(&[InputsChanged], "position 5", |i, j, a, b, c| {
        c[i * N + j] = dot(i, j, a, b, 0..N);
        a[5] += f32::from(i == N - 1);
    });
}

#[test]
fn lost_bits_are_counted() {
    names(&[LoweredPrecision], "11 of the 24", |i, j, a, b, c| {
        c[i * N + j] = half::f16::from_f32(dot(i, j, a, b, 0..N)).into()
    });
}

#[test]
fn several_faults_are_each_named() {
    let causes = [Transposed, TermsMissing, NotCleared, OutOfBoundsWrite];
    names(&causes, "1 to 3 in each 4", |i, j, a, b, c| {
        c[j * N + i] += dot(i, j, a, b, (0..N).step_by(4));
        c[N * N + j] = 0.0;
    });
}

#[test]
fn sizes_follow_the_step_and_shrink() {
    let n = |sizes: &Sizes| sizes.get("n").unwrap();
    let asked = Sizes::from_iter([("n", 960)]);
    let space = Space {
        asked: &asked,
        allows: &|it| n(it) % 48 == 0,
        points: &|it| n(it) as f64,
    };
    assert_eq!(
        space.awkward().iter().map(n).collect::<Vec<_>>(),
        [48, 96, 144, 240, 1056]
    );
    let smallest = space.shrink::<()>(asked.clone(), &mut |it| Ok(n(it) > 100));
    assert_eq!(n(&smallest.unwrap()), 144);
}
