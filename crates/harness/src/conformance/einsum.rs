//! Networks of any number of operands, and the single steps that einsum leans on.

use crosskern_core::{DType, Job};
use crosskern_ops::{Demands, Label, Slicer, TensorCores};

use super::problems::View::{self, Offset, Padded, Repeated, Reversed, Stepped, Transposed};
use super::property::verify_random;
use super::session::{Check, EINSUM, Entry, Session, Stop, each, ensure};
use crate::Problem;
use crate::dice::Dice;

/// A network over `sizes.len()` labels, with hyperedges, diagonals and axes that broadcast.
fn random_network(s: &Session<'_>, dice: &mut Dice, operands: usize, sizes: &[usize]) -> Problem {
    let letters: Vec<_> = ('a'..).take(sizes.len()).collect();
    let term = |dice: &mut Dice| {
        let rank = dice.pick(&[0, 1, 2, 2, 2, 3, 3, 4]);
        (0..rank).map(|_| dice.pick(&letters)).collect::<String>()
    };
    let terms: Vec<_> = (0..operands).map(|_| term(dice)).collect();
    let used =
        (letters.iter().copied()).filter(|&letter| terms.iter().any(|it| it.contains(letter)));
    let kept = used.filter(|_| dice.below(2) == 0).collect();
    // The last comma keeps a scalar in the last place.
    let mut problem = s.problem(
        &format!("{},->{}", terms.join(","), dice.shuffled(kept)),
        sizes,
    );
    // Only the first operand shrinks, along a label that it has once and another has in full.
    for (axis, letter) in terms[0].chars().enumerate() {
        let is_shared = terms[1..].iter().any(|term| term.contains(letter));
        if is_shared && terms[0].matches(letter).count() == 1 && dice.below(3) == 0 {
            problem = problem.broadcasting(0, axis);
        }
    }
    problem
}

pub(super) fn small_networks(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([900, 200, 24]), EINSUM, |dice| {
        let operands = 1 + dice.below(6);
        let labels = 2 + dice.below(6);
        let sizes: Vec<_> = (0..labels).map(|_| dice.size(7)).collect();
        random_network(s, dice, operands, &sizes)
    })
}

/// A path of large operands, whose steps are products of matrices with batches and split axes.
fn random_path(s: &Session<'_>, dice: &mut Dice) -> Problem {
    let operands = 2 + dice.below(3);
    // Operand `i` has the bonds `i` and `i + 1`. The two short labels after them go anywhere.
    let bonds = (0..=operands)
        .map(|_| 90 + dice.below(70))
        .collect::<Vec<_>>();
    let sizes = [bonds, vec![2 + dice.below(3), 2 + dice.below(3)]].concat();
    let letters: Vec<_> = ('a'..).take(sizes.len()).collect();
    let mut terms: Vec<_> = letters
        .windows(2)
        .take(operands)
        .map(<[_]>::to_vec)
        .collect();
    let mut output = vec![letters[0], letters[operands]];
    for &short in &letters[operands + 1..] {
        let first = dice.below(operands);
        let holders =
            (terms.iter_mut().enumerate()).filter(|(at, _)| *at == first || dice.below(3) == 0);
        holders.for_each(|(_, term)| term.push(short));
        output.extend((dice.below(3) > 0).then_some(short));
    }
    let terms: Vec<_> = terms.into_iter().map(|term| dice.shuffled(term)).collect();
    s.problem(
        &format!("{}->{}", terms.join(","), dice.shuffled(output)),
        &sizes,
    )
}

pub(super) fn large_networks(s: &Session<'_>) -> Check {
    let count = s.afford([24, 16, 3]);
    verify_random(s, count, EINSUM, |dice| random_path(s, dice))?;
    // The problems are there to test the tiled kernels too, which tensor cores and boxes displace.
    let plain = s.with(|it| (it.tensor_cores, it.specializes) = (TensorCores::Off, false))?;
    if plain.planner.candidates(s.dtype) != s.planner.candidates(s.dtype) {
        verify_random(&plain, count, EINSUM, |dice| random_path(s, dice))?;
    }
    let (tiled, mut reached) = (s.afford(["matmul", "tiled", "tiled"]), 0);
    for mut dice in (0..count).map(Dice::numbered) {
        let problem = random_path(s, &mut dice);
        let job = plain.plan(&dice.vary(problem), EINSUM)?;
        let mut kernels = job.plan().steps.iter().map(|step| step.source.entry());
        reached += usize::from(kernels.any(|kernel| kernel == tiled || kernel == "panel"));
    }
    ensure!(
        2 * reached >= count,
        "only {reached} of {count} networks reach `{tiled}`"
    );
    Ok(())
}

pub(super) fn permutations(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([150, 60, 5]), EINSUM, |dice| {
        permutation(s, dice)
    })
}

pub(super) fn permutation(s: &Session<'_>, dice: &mut Dice) -> Problem {
    let rank = 2 + dice.below(5);
    let most = [300, 40, 13, 7, 5][rank - 2];
    let sizes: Vec<_> = (0..rank).map(|_| 3 + 2 * dice.below(most)).collect();
    let letters: Vec<_> = ('a'..).take(rank).collect();
    let from = String::from_iter(&letters);
    s.problem(&format!("{from}->{}", dice.shuffled(letters)), &sizes)
}

pub(super) fn tiny_batches(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([90, 40, 3]), EINSUM, |dice| {
        let [m, n, k] = [(); 3].map(|()| 1 + dice.below(9));
        let specs = [
            "dac,dcb->dab",
            "acd,cbd->abd",
            "dac,dbc->dba",
            "dac,dc->da",
            "dac,dcb,db->da",
        ];
        s.problem(dice.pick(&specs), &[m, n, k, 1000 + dice.below(9000)])
    })
}

/// Gates on a state of 20 or 21 qubits: tensors whose axes all have size 2, and hardly merge.
pub(super) fn many_axes(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([6, 6, 1]), EINSUM, |dice| {
        let rank = 20 + dice.below(2);
        let mut wires: Vec<_> = ('a'..).take(rank).collect();
        let (mut terms, mut fresh) = (vec![String::from_iter(&wires)], ('a'..).skip(rank));
        for _ in 0..dice.below(3) {
            let first = dice.below(rank);
            let mut gate = Vec::new();
            for wire in [first, (first + 1 + dice.below(rank - 1)) % rank] {
                gate.push(wires[wire]);
                wires[wire] = fresh.next().unwrap_or_default();
                gate.push(wires[wire]);
            }
            terms.push(dice.shuffled(gate));
        }
        s.problem(
            &format!("{}->{}", terms.join(","), dice.shuffled(wires)),
            &[2; 25],
        )
    })
}

/// Each rule of a single contraction, in a network with intermediates.
pub(super) fn edges(s: &Session<'_>) -> Check {
    let chain = |sizes: [usize; 4]| s.problem("ab,bc,cd->ad", &sizes);
    let square = || chain([9; 4]);
    let views: [[View; 4]; 2] = [
        [Repeated, Reversed, Stepped(2), Transposed],
        [Offset(1), Repeated, Transposed, Padded(3)],
    ];
    let problems = [
        chain([0, 3, 4, 5]),
        chain([2, 3, 0, 5]),
        chain([2, 0, 4, 5]).scaled(2.0, -3.0),
        chain([2, 3, 0, 5]).broadcasting(1, 1),
        chain([1; 4]),
        square().scaled(0.0, 2.0),
        square().scaled(0.0, 0.0),
        square().scaled(-3.0, 2.0),
        square().in_buffer_of(0, Stepped(2), 1),
        square().in_buffer_of(2, Stepped(2), 1),
        s.problem(",,,->", &[]),
        s.problem("ab,cd->", &[31, 33, 35, 37]),
        s.problem("aab,bcc,b->ca", &[5, 6, 7]),
    ];
    s.verify_all(
        problems
            .into_iter()
            .chain(views.map(|it| square().viewed(it))),
        EINSUM,
    )?;

    // One array as three operands.
    let ones = s.array(&[5, 5], |_| 1.0)?;
    let cube = s.array(&[5, 5], |_| f64::NAN)?;
    let inputs: [(_, &[Label]); 3] = [(&ones, &[0, 1]), (&ones, &[1, 2]), (&ones, &[2, 3])];
    s.expect_run(
        &s.planner.einsum(1.0, &inputs, 0.0, (&cube, &[0, 3]))?,
        &cube,
        |_| 25.0,
    )?;
    s.expect_refusal(
        s.planner.einsum(1.0, &inputs, 0.0, (&ones, &[0, 3])),
        &["overlaps"],
    )
}

/// Results between steps may be larger or smaller than any number of a 16-bit type.
pub(super) fn wide_steps(s: &Session<'_>) -> Check {
    let power = |exponent| move |_| 2_f64.powi(exponent);
    // With these sizes the first two are multiplied first, on a GPU by tensor cores.
    let [m, k, n, last] = s.afford([
        [32, 512, 64, 512],
        [256, 4096, 512, 4096],
        [8, 128, 16, 128],
    ]);
    for (first, second) in [(8, -14), (-14, 15)] {
        let (x, y) = (s.array(&[2], power(first))?, s.array(&[5], power(second))?);
        let output = s.array(&[5], |_| f64::NAN)?;
        let inputs: [(_, &[Label]); 3] = [(&x, &[0]), (&x, &[0]), (&y, &[1])];
        let job = s.planner.einsum(1.0, &inputs, 0.0, (&output, &[1]))?;
        s.expect_run(&job, &output, power(2 * first + second + 1))?;

        let a = s.array(&[m, k], power(first))?;
        let b = s.array(&[k, n], power(first))?;
        let c = s.array(&[n, last], power(second))?;
        let output = s.array(&[m, last], |_| f64::NAN)?;
        let inputs: [(_, &[Label]); 3] = [(&a, &[0, 1]), (&b, &[1, 2]), (&c, &[2, 3])];
        let alpha = 1.0 / (k * n) as f64;
        let job = s.planner.einsum(alpha, &inputs, 0.0, (&output, &[0, 3]))?;
        s.expect_run(&job, &output, power(2 * first + second))?;
    }
    // A step's operands can differ in type in each place, and in each kernel.
    let chain = |sizes: [usize; 4]| s.problem("ab,bc,cd->ad", &sizes);
    let [long, short] = s.afford([[259, 131], [1028, 516], [131, 67]]);
    let views = [Transposed, Offset(1), Reversed, Transposed];
    let problems = [
        chain([short, long, short + 1, long]).scaled(2.0, -3.0),
        chain([long, short, long, short]).viewed(views),
        chain([short + 4, 2 * long, short + 4, 2 * long]),
        chain([2 * long, short + 4, 2 * long, short + 2]),
        s.problem("ab,bc,cd,de->ae", &[short, long, short, long, short]),
        s.problem("ab,bc,ac->ca", &[short, long, 35]),
        s.problem("ab,b,ac->c", &[long, short, long]),
    ];
    s.verify_all(problems, EINSUM)?;
    let mut names = s.planner.candidates(s.dtype);
    // Of the tiles, Hopper's store in several ways. The others differ only in their sizes.
    let is_distinct =
        |name: &str| !name.contains('x') || name.starts_with("hopper-") && name.contains("128x128");
    names.retain(|name| is_distinct(name) && s.dtype == DType::F16);
    each(names, |name| {
        let s = s.with(|settings| settings.candidate = Some(name))?;
        // The output's rows are whole vectors, whole pairs, and neither.
        let sizes = [[8, 68, 12, 72], [68, 12, 68, 10], [8, 68, 12, 67]];
        s.verify_all(sizes.map(chain), EINSUM)
    })
}

/// 64 permutation matrices with 65 labels: each shifts by one place, and some also reverse.
pub(super) fn longest_chain(s: &Session<'_>) -> Check {
    const SIZE: usize = 7;
    let image = |link: usize, row: usize| match link % 5 {
        0 => SIZE - 1 - row,
        _ => (row + 1) % SIZE,
    };
    let matrix = |link| {
        s.array(&[SIZE; 2], |at| {
            f64::from(image(link, at / SIZE) == at % SIZE)
        })
    };
    let matrices: Vec<_> = (0..64).map(matrix).collect::<Result<_, _>>()?;
    let labels: Vec<Label> = (1000..1065).collect();
    let inputs: Vec<_> = matrices.iter().zip(labels.windows(2)).collect();
    let product = s.array(&[SIZE; 2], |_| f64::NAN)?;
    let job = s
        .planner
        .einsum(1.0, &inputs, 0.0, (&product, &[1000, 1064]))?;
    let end = |row| (0..64).fold(row, |row, link| image(link, row));
    s.expect_run(&job, &product, |at| f64::from(end(at / SIZE) == at % SIZE))?;
    // Even a balanced tree has at most seven intermediates alive at once.
    let buffers = job.plan().temporaries.len();
    ensure!(buffers <= 8, "62 intermediates take {buffers} buffers");
    Ok(())
}

/// The cheapest order of this chain has an intermediate of 2 by 39, and the other one of 10 by 7.
pub(super) fn memory_limit(s: &Session<'_>) -> Check {
    const ELEMENTS: u64 = 70;
    let capped: Entry = |it, planner| {
        let memory_limit = Some(ELEMENTS * it.output.dtype().size() as u64);
        let schedule = it.schedule(
            planner,
            &Demands {
                memory_limit,
                ..Demands::default()
            },
        )?;
        planner.network(
            &schedule,
            it.alpha.into(),
            &Vec::from_iter(&it.inputs),
            it.beta.into(),
            &it.output,
        )
    };
    let problem = s.problem("ab,bc,cd->ad", &[2, 10, 39, 7]).scaled(2.0, -1.0);
    let limit = ELEMENTS * s.dtype.size() as u64;
    let taken = |job: Job| job.plan().workspace_bytes();
    let (free, bound) = (
        taken(s.plan(&problem, EINSUM)?),
        taken(s.verify(&problem, capped)?),
    );
    ensure!(
        bound <= limit && limit < free,
        "{bound} bytes under a limit of {limit}, {free} without"
    );
    Ok(())
}

/// Verifies `problem` in the slices that `demands` lead to, and gives their number.
fn verify_sliced(s: &Session<'_>, problem: &Problem, demands: &Demands<'_>) -> Check<u64> {
    let mut verifier = s.verifier(problem)?;
    let operands = verifier.operands().clone();
    let schedule = operands.schedule(&s.planner, demands)?;
    let (inputs, factors) = (
        Vec::from_iter(&operands.inputs),
        [operands.alpha.into(), operands.beta.into()],
    );
    if schedule.is_sliced()
        && s.planner
            .check_network(&schedule, factors, &inputs, &operands.output)?
    {
        let verdict = verifier.verify(&mut || {
            Slicer::plain(s.device, &s.planner, &schedule, &operands.inputs)?.run_into(
                factors,
                &operands.output,
                &mut |_| Ok(()),
            )
        });
        let path = schedule.network().path(schedule.order());
        verdict.map_err(|failure| Stop::Failed(format!("{problem} as {path:?}: {failure}")))?;
    }
    Ok(schedule.order().slices())
}

/// Random networks in at least a few slices, and chains whose limits ask for many.
pub(super) fn sliced_networks(s: &Session<'_>) -> Check {
    each(0..s.afford([300, 60, 6]), |index| {
        let mut dice = Dice::numbered(index);
        let (operands, labels) = (1 + dice.below(7), 2 + dice.below(6));
        let sizes: Vec<_> = (0..labels).map(|_| 1 + dice.size(7)).collect();
        let problem = random_network(s, &mut dice, operands, &sizes);
        let problem = dice.vary(problem);
        let least_slices = dice.pick(&[1, 2, 6, 40, 40]);
        verify_sliced(
            s,
            &problem,
            &Demands {
                least_slices,
                ..Demands::default()
            },
        )
        .map(drop)
    })?;
    let ring = s
        .problem("ab,bc,cd,de,ea->", &[12, 14, 15, 16, 9])
        .scaled(2.0, -1.0);
    let chain = s.problem("ab,bc,cd->da", &[24, 20, 22, 18]).viewed([
        Transposed,
        Reversed,
        Offset(1),
        Padded(3),
    ]);
    let bytes = s.dtype.size() as u64;
    each(
        [
            (&ring, Some(120 * bytes), 0, 2),
            (&ring, None, 300, 300),
            (&chain, Some(200 * bytes), 0, 2),
        ],
        |(problem, memory_limit, least_slices, least)| {
            let slices = verify_sliced(
                s,
                problem,
                &Demands {
                    memory_limit,
                    least_slices,
                    ..Demands::default()
                },
            )?;
            ensure!(
                slices >= least,
                "{problem} has {slices} slices under a limit of {memory_limit:?}"
            );
            Ok(())
        },
    )
}
