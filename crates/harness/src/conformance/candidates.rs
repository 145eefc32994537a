//! Every kernel configuration, on every SIMD path, at the edges of its tiles.

use super::problems::View::{Dense, Reversed, Stepped, Transposed};
use super::session::{CONTRACT, Check, Session, each, ensure};
use crate::Problem;

/// The sizes that register tiles and workgroups' tiles have.
const EDGES: [usize; 12] = [4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256];
/// The depths of their slices, each with its neighbours.
const DEPTHS: [usize; 12] = [3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33];

/// The common edges, and any other number in the name of a candidate.
fn edges(name: &str) -> Vec<usize> {
    let numbers = name.split(|letter: char| !letter.is_ascii_digit());
    let numbers = numbers.filter_map(|number| number.parse().ok());
    let mut edges: Vec<_> = numbers.filter(|&edge| edge > 2).chain(EDGES).collect();
    edges.sort_unstable();
    edges.dedup();
    edges
}

fn problems(s: &Session<'_>, name: &str) -> Vec<Problem> {
    let mut depths = DEPTHS.into_iter().cycle();
    let mut problems = Vec::new();
    for edge in edges(name) {
        let sides = [[edge - 1, edge + 1], [edge, edge], [edge + 1, edge - 1]];
        let shapes = sides.into_iter().zip(&mut depths);
        problems.extend(shapes.map(|([m, n], k)| s.matmul([m, n, k])));
        // Rotates the depths against the sides.
        depths.next();
    }
    problems.extend([
        s.matmul([259, 261, 35]).scaled(2.0, -3.0),
        s.matmul([35, 37, 4099]).scaled(-1.0, 1.0),
        s.matmul([67, 35, 131])
            .viewed([Transposed, Stepped(2), Reversed]),
        s.matmul([132, 136, 40])
            .viewed([Transposed])
            .scaled(1.0, 1.0),
        s.matmul([35, 67, 131]).viewed([Dense, Transposed]),
        s.saxpy(144),
        s.saxpy(4099),
        s.problem("ab->ba", &[67, 131]),
    ]);
    if s.is_native() {
        problems.extend([
            s.problem("dac,dcb->dab", &[35, 67, 33, 3]),
            s.problem("eafb,dfce->acbd", &[11, 9, 13, 7, 5, 6]),
            s.problem("ab->a", &[67, 131]),
            s.problem("ab->b", &[67, 131]),
        ]);
    }
    problems
}

pub(super) fn tile_edges(session: &Session<'_>) -> Check {
    let candidates = session.candidates()?;
    ensure!(!candidates.is_empty(), "the planner lists no candidate");
    each(candidates, |s| {
        let name = s.planner.settings().candidate.as_deref().unwrap_or("");
        let mut used = false;
        for problem in problems(&s, name) {
            let job = s.verify(&problem, CONTRACT)?;
            used |= job.plan().configuration.starts_with(name);
        }
        ensure!(used, "no problem made the planner use {name}");
        Ok(())
    })
}
