//! Every kernel configuration, on every SIMD path, at the edges of its tiles.

use crosskern_core::Job;

use super::problems::View::{Dense, Offset, Reversed, Stepped, Transposed};
use super::session::{CONTRACT, Check, Session, compile_ahead, each, ensure};
use crate::Problem;

/// The sizes that register tiles and workgroups' tiles have.
const EDGES: [usize; 12] = [4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256];
/// The depths of their slices, each with its neighbours.
const DEPTHS: [usize; 12] = [3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33];
/// The elements in a vector access.
const VECTOR: usize = 4;

/// The common edges, and any other number in the name of a candidate.
fn edges(name: &str) -> Vec<usize> {
    let numbers = name.split(|letter: char| !letter.is_ascii_digit());
    let numbers = numbers.filter_map(|number| number.parse().ok());
    let mut edges: Vec<_> = numbers.filter(|&edge| edge > 2).chain(EDGES).collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Products whose sides are each edge and its neighbours at `distance`.
fn around_edges(s: &Session<'_>, name: &str, distance: usize) -> Vec<Problem> {
    let mut depths = DEPTHS.into_iter().cycle();
    let mut problems = Vec::new();
    for edge in edges(name).into_iter().filter(|&edge| edge > distance) {
        let (below, above) = (edge - distance, edge + distance);
        let sides = [[below, above], [edge, edge], [above, below]];
        for ([m, n], k) in sides.into_iter().zip(&mut depths) {
            problems.push(s.matmul([m, n, k].map(|size| size.next_multiple_of(distance))));
        }
        // Rotates the depths against the sides.
        depths.next();
    }
    problems
}

fn problems(s: &Session<'_>, name: &str) -> Vec<Problem> {
    // Each problem has a kernel of its own there, and they have a case to themselves.
    if !s.is_native() && name.starts_with("boxed") {
        return vec![s.matmul([259, 261, 35]).scaled(2.0, -3.0)];
    }
    let mut problems = around_edges(s, name, 1);
    if !s.is_native() {
        // With no operand aligned, all sizes share the kernel that makes no vector access.
        let unaligned = |problem: Problem| problem.viewed([Offset(1); 3]);
        problems = problems.into_iter().map(unaligned).collect();
    }
    problems.extend([
        s.matmul([259, 261, 35]).scaled(2.0, -3.0),
        s.matmul([35, 37, 4099]).scaled(-1.0, 1.0),
        s.matmul([67, 35, 131])
            .viewed([Transposed, Stepped(2), Reversed]),
        s.matmul([35, 67, 131]).viewed([Dense, Transposed]),
        s.saxpy(144),
        s.saxpy(4099),
        s.saxpy(20_004),
    ]);
    problems.push(s.matmul([260, 264, 100]).scaled(2.0, -3.0));
    if !s.is_software() {
        problems.extend(around_edges(s, name, VECTOR));
        problems.push(s.matmul([260, 264, 1028]).scaled(2.0, -3.0));
    }
    if s.is_native() {
        problems.extend([
            s.matmul([132, 136, 40]).viewed([Transposed]),
            s.problem("dac,dcb->dab", &[35, 67, 33, 3]),
            s.problem("eafb,dfce->acbd", &[11, 9, 13, 7, 5, 6]),
            s.problem("ab->ba", &[67, 131]),
            s.problem("ab->ba", &[97, 2063]).viewed([Dense, Offset(3)]),
            s.problem("abcde->dbeac", &[9, 3, 11, 5, 7])
                .scaled(2.0, -3.0),
            s.problem("ab->a", &[67, 131]),
            s.problem("ab->b", &[67, 131]),
        ]);
    } else {
        problems.extend(layouts_for(s, name));
    }
    problems
}

/// The layouts that a GPU's candidate treats in a way of its own.
fn layouts_for(s: &Session<'_>, name: &str) -> Vec<Problem> {
    let cases: &[(&str, &[usize])] = match name {
        "vector" => &[("a,b->ab", &[5, 68]), ("abc,ac->abc", &[3, 5, 8])],
        "permute" => &[
            ("ab->ba", &[63, 129]),
            ("ab->ba", &[64, 96]),
            ("abcd->dbac", &[5, 7, 9, 11]),
            ("ab,ba->ab", &[65, 31]),
        ],
        "direct" | "direct-split" => &[
            ("ab,b->a", &[259, 1028]),
            ("ab,a->b", &[259, 1028]),
            ("dac,dcb->dab", &[7, 8, 5, 1031]),
            ("ab,ba->", &[96, 72]),
        ],
        "tiled-in-place" | "tiled-packed" | "panel" => &[
            ("adb,cd->cba", &[24, 48, 9, 20]),
            ("dac,bcd->ba", &[36, 33, 12, 20]),
            ("abd,bcd->acd", &[17, 19, 23, 5]),
        ],
        // Cuts along an outer axis that leave one index of it, and along the batch.
        "tiled-tail" => &[
            ("dab,cd->cba", &[2, 132, 9, 20]),
            ("abd,bcd->acd", &[17, 19, 23, 5]),
        ],
        _ => &[],
    };
    let problem = |&(spec, sizes): &(&str, &[usize])| s.problem(spec, sizes).scaled(2.0, -1.0);
    cases.iter().map(problem).collect()
}

pub(super) fn tile_edges(s: &Session<'_>) -> Check {
    let candidates = s.candidates()?;
    ensure!(!candidates.is_empty(), "the planner lists no candidate");
    let mut lists = Vec::new();
    for s in &candidates {
        let name = s.planner.settings().candidate.as_deref().unwrap_or("");
        let mut problems = problems(s, name);
        // What a candidate cannot compute goes to the usual kernels, which other cases cover.
        let goes_elsewhere = |job: Job| !job.plan().uses(name);
        problems.retain(|problem| !s.plan(problem, CONTRACT).is_ok_and(goes_elsewhere));
        lists.push((s, name, problems));
    }
    let all = (lists.iter()).flat_map(|(s, _, list)| list.iter().map(|problem| (*s, problem)));
    compile_ahead(all, CONTRACT);
    each(lists, |(s, name, problems)| {
        ensure!(
            !problems.is_empty(),
            "no problem makes the planner use {name}"
        );
        (problems.iter()).try_for_each(|problem| s.verify(problem, CONTRACT).map(drop))
    })
}
