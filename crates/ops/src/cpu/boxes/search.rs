//! Searches for the box that the model likes best.
//!
//! For each choice of lanes, a box grows along whichever axis gains most. The best few of those then trade
//! one axis against another for as long as that gains.

use crosskern_kernels::cpu::{Edge, Role};

use super::cost::Model;

/// Each axis whose last box is shorter doubles the shapes that the kernel has tables for.
const MOST_RAGGED: usize = 6;
/// The most lanes that short axes make up together.
const MOST_JOINED: usize = 32;
/// The boxes that are refined, and the most rounds of that.
const FINALISTS: usize = 3;
const ROUNDS: usize = 4;
/// The factors by which an axis may grow in one step.
const GROWTH: [f64; 4] = [1.4, 2.0, 4.0, 16.0];

/// A box with its cycles.
type Rated = (f64, Vec<Edge>);

/// The best box with lanes in one of `roles`. The `edges` have one index each.
pub(super) fn best_box(model: &Model<'_>, edges: &[Edge], roles: &[Role]) -> Option<Vec<Edge>> {
    let seeds = roles
        .iter()
        .flat_map(|&role| seeds(edges, role, model.lanes()));
    let mut all = Vec::from_iter(seeds.filter_map(|seed| grow(model, seed, None)));
    all.sort_by(|x, y| x.0.total_cmp(&y.0));
    let refined = all.into_iter().take(FINALISTS).map(|it| refine(model, it));
    refined.min_by(|x, y| x.0.total_cmp(&y.0)).map(|it| it.1)
}

/// The first box for each choice of lanes in the group `role`: along one axis, or along it and the short ones
/// that follow it.
fn seeds(edges: &[Edge], role: Role, lanes: usize) -> impl Iterator<Item = Vec<Edge>> {
    let firsts = (0..edges.len()).filter(move |&first| edges[first].role == role);
    firsts.filter_map(move |first| {
        let (mut edges, mut joined) = (edges.to_vec(), 1);
        for edge in edges[first..].iter_mut().filter(|edge| edge.role == role) {
            if joined > 1 && (2 * joined > lanes || joined * edge.size > MOST_JOINED) {
                break;
            }
            edge.has_lanes = true;
            edge.extent = if joined == 1 {
                edge.size.min(lanes)
            } else {
                edge.size
            };
            joined *= edge.size;
        }
        (2 * joined > lanes).then_some(edges)
    })
}

fn rate(model: &Model<'_>, edges: &[Edge]) -> Option<f64> {
    let is_tame = edges.iter().filter(|edge| edge.is_ragged()).count() <= MOST_RAGGED;
    Some(model.cycles(edges).filter(|_| is_tame)?.0)
}

/// The extent of `edge` times about `factor`, with boxes that are as equal as they can be.
fn scaled(edge: &Edge, factor: f64, lanes: usize) -> usize {
    let boxes = (edge.boxes() as f64 / factor).round() as usize;
    let extent = match factor > 1.0 {
        true => (edge.size.div_ceil(boxes.min(edge.boxes() - 1).max(1))).max(edge.extent + 1),
        false => edge.size.div_ceil(boxes.max(edge.boxes() + 1)),
    };
    extent
        .next_multiple_of(if edge.has_lanes { lanes } else { 1 })
        .min(edge.size)
}

/// The other extents that `factors` give an axis.
fn steps(edge: Edge, factors: &[f64], lanes: usize) -> Vec<usize> {
    // Joined axes are whole, and each is shorter than that.
    let is_fixed = edge.has_lanes && edge.size <= MOST_JOINED / 2 && edge.extent == edge.size;
    let mut all = Vec::from_iter(factors.iter().map(|&it| scaled(&edge, it, lanes)));
    all.retain(|&extent| extent != edge.extent && !is_fixed);
    all.dedup();
    all
}

/// Grows a box for as long as it fits, but not along the axis that is `kept`, and gives the best on the way.
fn grow(model: &Model<'_>, mut edges: Vec<Edge>, kept: Option<usize>) -> Option<Rated> {
    let mut best = (rate(model, &edges)?, edges.clone());
    let mut present = best.0;
    loop {
        let (mut next, size) = (
            None::<(f64, f64, usize, usize)>,
            model.scratch(&edges) as f64,
        );
        for nth in (0..edges.len()).filter(|&nth| Some(nth) != kept) {
            let before = edges[nth];
            for extent in steps(before, &GROWTH, model.lanes()) {
                edges[nth].extent = extent;
                let Some(cycles) = rate(model, &edges) else {
                    break;
                };
                let gain =
                    (present / cycles).ln() / (model.scratch(&edges) as f64 / size).ln().max(0.05);
                if next.is_none_or(|it| gain > it.0) {
                    next = Some((gain, cycles, nth, extent));
                }
            }
            edges[nth] = before;
        }
        let Some((_, cycles, nth, extent)) = next else {
            return Some(best);
        };
        (edges[nth].extent, present) = (extent, cycles);
        if cycles < best.0 {
            best = (cycles, edges.clone());
        }
    }
}

/// Shrinks each axis in turn, and lets the others take the room.
fn refine(model: &Model<'_>, mut best: Rated) -> Rated {
    for _ in 0..ROUNDS {
        let before = best.0;
        for nth in 0..best.1.len() {
            for extent in steps(best.1[nth], &[0.5, 0.125], model.lanes()) {
                let mut edges = best.1.clone();
                edges[nth].extent = extent;
                best = grow(model, edges, Some(nth))
                    .filter(|it| it.0 < best.0)
                    .unwrap_or(best);
            }
        }
        if best.0 > 0.99 * before {
            break;
        }
    }
    best
}
