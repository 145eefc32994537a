//! Each operation over shapes, factors and layouts, with the kernels that the planner chooses.

use crosskern_core::c64;

use super::problems::View::{self, *};
use super::session::{CONTRACT, Check, MATMUL, SAXPY, Session, Stop, each};
use crate::{Operands, Problem, Rigor};

/// A product that is small, one that is large enough for tiles, and one with a long sum.
const SHAPES: [[usize; 3]; 3] = [[5, 7, 3], [131, 97, 67], [19, 23, 2053]];

/// `problem` with each view on one operand at a time, and then on all.
fn under_views(problem: &Problem) -> Vec<Problem> {
    let count = problem.operands.len();
    let mut problems = vec![problem.clone()];
    for view in View::WRITABLE.into_iter().skip(1).chain([Repeated]) {
        for operand in 0..count - usize::from(view == Repeated) {
            let views = (0..count).map(|index| if index == operand { view } else { Dense });
            problems.push(problem.clone().viewed(views));
        }
        if view != Repeated && count > 1 {
            problems.push(problem.clone().viewed(std::iter::repeat(view)));
        }
    }
    problems
}

pub(super) fn saxpy_sizes(s: &Session<'_>) -> Check {
    let around_powers = (2..=16).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
    let sizes = [0, 1, 2, 144, 1_000_003].into_iter().chain(around_powers);
    s.verify_all(sizes.map(|n| s.saxpy(n)), SAXPY)?;
    let factors = [0.0, 1.0, 0.1].map(|alpha| s.saxpy(1021).scaled(alpha, 1.0));
    s.verify_all(factors, SAXPY)
}

pub(super) fn saxpy_views(s: &Session<'_>) -> Check {
    let matrix = s.problem("ab->ab", &[37, 52]).scaled(2.0, 1.0);
    s.verify_all([s.saxpy(4100), matrix].iter().flat_map(under_views), SAXPY)
}

pub(super) fn copies(s: &Session<'_>) -> Check {
    let problems = [
        s.problem("ab->ab", &[67, 129]),
        s.problem("abc->abc", &[3, 40, 64]),
    ];
    let problems = problems.iter().flat_map(under_views);
    let empty = s.problem("ab->ab", &[4, 0]);
    s.verify_all(problems.chain([empty]), |it, planner| {
        planner.copy(&it.inputs[0], &it.output)
    })
}

pub(super) fn fills(s: &Session<'_>) -> Check {
    let problems = [s.problem("->", &[]), s.problem("->a", &[0])].into_iter();
    let problems = problems.chain(under_views(&s.problem("->ab", &[33, 68])));
    s.verify_all(
        problems.map(|it| it.scaled(c64::new(7.0, -2.0), 0.0)),
        |it, planner| planner.fill(it.alpha, &it.output),
    )
}

pub(super) fn sums(s: &Session<'_>) -> Check {
    let vectors = [0, 1, 2, 255, 257, 65_537, 1_000_003].map(|n| s.problem("a->", &[n]));
    let matrices = under_views(&s.problem("ab->", &[131, 67]));
    s.verify_all(vectors.into_iter().chain(matrices), |it, planner| {
        planner.sum(&it.inputs[0], &it.output)
    })
}

pub(super) fn primes(s: &Session<'_>) -> Check {
    let shapes = [
        [2, 3, 5],
        [17, 13, 11],
        [31, 127, 61],
        [257, 251, 241],
        [3, 1021, 509],
        [1021, 3, 509],
        [509, 521, 7],
        [37, 41, 10_007],
        [300, 300, 300],
    ];
    s.verify_all(shapes.map(|shape| s.matmul(shape)), MATMUL)
}

pub(super) fn zero_and_one(s: &Session<'_>) -> Check {
    let size = |digit: usize| [0, 1, 67][digit % 3];
    let shapes = (0..27).map(|number| [size(number), size(number / 3), size(number / 9)]);
    let products = shapes.map(|shape| s.matmul(shape));
    let more = [
        s.matmul([5, 6, 0]).scaled(1.0, -2.0),
        s.problem("b,ba->a", &[67, 129]),
        s.problem("ab,b->a", &[67, 129]),
        s.problem("a,a->", &[129]),
        s.problem("abd,adc->abc", &[0, 2, 3, 4]),
    ];
    s.verify_all(products.chain(more), MATMUL)
}

pub(super) fn alpha_beta(s: &Session<'_>) -> Check {
    let factors = [
        (1.0, 1.0),
        (-2.0, 0.0),
        (3.0, -5.0),
        (0.0, 2.0),
        (0.0, 0.0),
        (0.1, -0.7),
    ];
    let scaled = |shape| factors.map(|(alpha, beta)| s.matmul(shape).scaled(alpha, beta));
    s.verify_all(SHAPES.into_iter().flat_map(scaled), MATMUL)?;
    let problem = s.matmul(SHAPES[1]);
    let mut verifier = s.verifier(&problem)?;
    each(problem.factors_to_try(Rigor::Thorough), |factors| {
        let mut run = |operands: &Operands| s.device.run(&MATMUL(operands, &s.planner)?);
        let verdict = verifier.verify_factors(factors, &mut run);
        verdict.map_err(|failure| Stop::Failed(format!("{problem} with {factors:?}: {failure}")))
    })
}

pub(super) fn transposes(s: &Session<'_>) -> Check {
    let views = |bits: usize| [0, 1, 2].map(|operand| [Dense, Transposed][bits >> operand & 1]);
    let every_way = |shape| (0..8).map(move |bits| s.matmul(shape).viewed(views(bits)));
    let aligned = [128, 96, 72];
    s.verify_all(
        SHAPES.into_iter().chain([aligned]).flat_map(every_way),
        MATMUL,
    )
}

pub(super) fn batches(s: &Session<'_>) -> Check {
    let problems = [[5, 7, 3], [67, 97, 35]].into_iter().flat_map(|[m, n, k]| {
        let batched = |spec| s.problem(spec, &[m, n, k, 3, 2]);
        [
            batched("dac,dcb->dab").scaled(2.0, 1.0),
            batched("dac,cb->dab"),
            batched("ac,dcb->dab"),
            batched("dac,dcb->dab").broadcasting(0, 0),
            batched("edac,edcb->edab")
                .broadcasting(0, 1)
                .broadcasting(1, 0),
            batched("edac,dcb->edab"),
            batched("dac,c->da"),
        ]
    });
    let long_sums = s.problem("dac,dcb->dab", &[19, 23, 4099, 3]);
    s.verify_all(problems.chain([long_sums]), MATMUL)
}

pub(super) fn matmul_views(s: &Session<'_>) -> Check {
    // Sizes that allow vector accesses show whether a view rules them out when it must.
    let problems = [[5, 7, 3], [132, 100, 68]].map(|shape| s.matmul(shape).scaled(1.0, 2.0));
    s.verify_all(problems.iter().flat_map(under_views), MATMUL)
}

pub(super) fn axis_groups(s: &Session<'_>) -> Check {
    let problems = [
        s.problem("eafb,dfce->acbd", &[11, 9, 13, 7, 5, 6])
            .scaled(2.0, -1.0),
        s.problem("aebgf,gdhfech->hagcbd", &[9, 8, 5, 12, 3, 7, 2, 3]),
        s.problem("abcd->dbac", &[5, 17, 3, 33]),
        s.problem("abcd->ca", &[13, 6, 21, 35]),
        s.problem("a,b->ba", &[67, 131]),
        s.problem("ab,ba->ab", &[67, 131]),
        s.problem("abc,cd->a", &[33, 5, 17, 3]),
        s.problem("aab,bc->ac", &[33, 17, 35]),
        s.problem("aa->", &[67]),
    ];
    s.verify_all(problems, CONTRACT)
}

pub(super) fn shared_buffer(s: &Session<'_>) -> Check {
    let square = |n| s.matmul([n, n, n]).scaled(-1.0, 1.0);
    let problems = [
        s.saxpy(1000).in_buffer_of(0, Dense, 1000),
        s.saxpy(1001).in_buffer_of(0, Stepped(2), 1),
        square(5).in_buffer_of(1, Dense, 25),
        // Two blocks of one matrix, side by side.
        square(97).in_buffer_of(0, Padded(97), 97),
        square(97).in_buffer_of(1, Padded(97), 97),
    ];
    s.verify_all(problems, CONTRACT)
}
