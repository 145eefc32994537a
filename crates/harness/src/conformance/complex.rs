//! What only complex problems have: the ways in which they become real ones, conjugates, and real operands.

use crosskern_core::{Language, c64};
use crosskern_ops::{Expression, Notation};

use super::session::{CONTRACT, Check, EINSUM, Entry, Session, compile_ahead, each, ensure};
use crate::Problem;
use crate::Reading::{self, Conjugated, Plain, Real};

/// A problem for each method, with the words by which a plan names that.
fn one_of_each(s: &Session<'_>) -> Vec<(Problem, &'static str)> {
    vec![
        (s.problem("ab->ab", &[33, 67]), "as reals"),
        (s.problem("ab->a", &[67, 1031]), "as reals"),
        (s.matmul([5, 7, 3]), "in pairs"),
        (s.matmul([259, 35, 67]), "b in blocks"),
        (s.problem("ca,bc->ba", &[35, 259, 67]), "a in blocks"),
        (s.matmul([9, 11, 2053]), "by parts"),
    ]
}

pub(super) fn methods(s: &Session<'_>) -> Check {
    let mut all = one_of_each(s);
    let keeps_subnormals = matches!(s.info().language, Language::Rust | Language::CudaC);
    let has_bits = s.dtype.size() == size_of::<f64>() && s.info().has_f64 && keeps_subnormals;
    all.push((
        s.problem("ab->ba", &[67, 131]),
        if has_bits { "as f64" } else { "in pairs" },
    ));
    compile_ahead(all.iter().map(|it| (s, &it.0)), CONTRACT);
    each(all, |(problem, method)| {
        let job = s.verify(&problem, CONTRACT)?;
        let found = &job.plan().configuration;
        ensure!(
            found.starts_with(method),
            "{problem} is planned as `{found}`, not {method}"
        );
        Ok(())
    })
}

/// Each method with each choice of conjugates, and complex factors with every other choice.
pub(super) fn conjugates(s: &Session<'_>) -> Check {
    let choices: &[usize] = s.afford([&[0, 1, 2, 3, 4, 5, 6, 7], &[1, 2, 3, 4, 7], &[3, 4]]);
    let varied = |(problem, _): (Problem, _)| {
        choices.iter().map(move |&bits| {
            let last = problem.inputs().len();
            let bit = |operand: usize| if operand == last { 2 } else { operand };
            let readings = (0..=last).map(|operand| [Plain, Conjugated][bits >> bit(operand) & 1]);
            let problem = problem.clone().read_as(readings);
            match bits % 2 {
                0 => problem.scaled(c64::new(2.0, -3.0), c64::new(-1.0, 2.0)),
                _ => problem.scaled(-2.0, 1.0),
            }
        })
    };
    s.verify_all(one_of_each(s).into_iter().flat_map(varied), CONTRACT)?;
    let chain = s.problem("ab,bc,cd->da", &[13, 67, 35, 9]);
    let chain = chain.read_as([Conjugated, Plain, Conjugated, Conjugated]);
    s.verify_all([chain.scaled(c64::I, c64::new(1.0, 1.0))], EINSUM)
}

/// The kernel that is printed for one problem, on the real forms of each method that stages an operand.
pub(super) fn boxes(s: &Session<'_>) -> Check {
    let forced = s.with(|settings| settings.candidate = Some("boxed".into()))?;
    let problems = [
        s.problem("acd,cbd->abd", &[43, 11, 23, 7])
            .read_as([Conjugated])
            .scaled(c64::new(2.0, -3.0), c64::I),
        s.problem("abcdefghijkl,mnobfk->amcdenghijol", &[2; 15])
            .read_as([Plain, Conjugated]),
        s.problem("acd,bdc->ab", &[5, 7, 67, 31])
            .read_as([Plain, Plain, Conjugated]),
    ];
    let problems = &problems[..s.afford([3, 3, 1])];
    compile_ahead(problems.iter().map(|it| (&forced, it)), CONTRACT);
    each(problems, |problem| {
        let job = forced.verify(problem, CONTRACT)?;
        ensure!(
            job.plan().uses("boxed"),
            "{problem} is planned as `{}`",
            job.plan().configuration
        );
        Ok(())
    })
}

/// An einsum as an expression, in which real operands are cast.
const WITH_CASTS: Entry = |it, planner| {
    let (dtype, (inputs, output)) = (it.output.dtype(), it.labels.split_at(it.inputs.len()));
    let notation = Notation::Labels {
        inputs: inputs.iter().map(Vec::as_slice).collect(),
        output: &output[0],
    };
    let shapes = Vec::from_iter(it.inputs.iter().map(|input| input.shape()));
    let schedule = planner.schedule(&notation, dtype, &shapes, &Default::default())?;
    let operands = it
        .inputs
        .iter()
        .map(|array| match Expression::input(array.clone()) {
            input if input.dtype() == dtype => Ok(input),
            input => input.cast(dtype),
        });
    let operands = operands.collect::<Result<_, _>>()?;
    let expression = Expression::einsum(&schedule, operands, planner.settings().precision)?;
    planner.evaluate("einsum", &expression, &it.output)
};

pub(super) fn real_operands(s: &Session<'_>) -> Check {
    let choices: [[Reading; 3]; 3] = [
        [Plain, Real, Plain],
        [Real, Conjugated, Plain],
        [Conjugated, Real, Conjugated],
    ];
    let read = |shape| choices.map(|it| s.matmul(shape).read_as(it));
    let mut all = Vec::from_iter([[5, 7, 3], [131, 35, 67]].into_iter().flat_map(read));
    all.push(s.problem("ab,b->ab", &[33, 67]).read_as([Conjugated, Real]));
    all.push(
        s.problem("ab,bc,cd->da", &[13, 67, 35, 9])
            .read_as([Real, Plain, Real]),
    );
    all.push(
        s.problem("ab,bc,cd->da", &[3, 67, 5, 99])
            .read_as([Real, Real, Plain]),
    );
    s.verify_all(all, WITH_CASTS)?;
    let job = s.plan(&s.matmul([131, 35, 67]).read_as(choices[0]), WITH_CASTS)?;
    let found = &job.plan().configuration;
    ensure!(
        found.starts_with("as reals"),
        "a real operand is not read in place: {found}"
    );
    Ok(())
}

/// Stages that pass the workspace, and sums that have none.
pub(super) fn pieces(s: &Session<'_>) -> Check {
    each([0, 32 << 10], |cap| {
        let s = s.with(|settings| settings.workspace_bytes = cap)?;
        let problems = [
            s.matmul([131, 35, 67]).scaled(c64::new(1.0, 2.0), c64::I),
            s.matmul([37, 41, 521]).read_as([Conjugated]),
            s.problem("a,a->", &[300_007])
                .read_as([Conjugated])
                .scaled(c64::I, 2.0),
        ];
        s.verify_all(problems, CONTRACT)
    })
}
