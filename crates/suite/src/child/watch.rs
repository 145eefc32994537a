//! The child's part under a sanitizer: plain launches, at sizes that a slow tool gets through.

use std::fs;

use crosskern_check::{Kind, Sizes, Subject};
use crosskern_core::Executor;

use crate::protocol::{Doing, Reach, Setback, WatchTask, Watched};

/// A tool that watches every access gets problems of about this many multiplications, and no
/// vector longer than this.
const WATCHED_VOLUME: f64 = (1 << 18) as f64;
const WATCHED_LENGTH: usize = 2048;
/// A barrier that is missing at the end of a loop shows only from the second tile of the sum on. So
/// a matmul gets the first of these that its launch allows.
const MATMULS: [[usize; 3]; 2] = [[64, 32, 128], [64, 64, 128]];
/// A work item costs a tool about as much as this many multiplications.
const COST_OF_WORK_ITEM: f64 = 16.0;

/// Launches at a few sizes, smallest first, and reports each as a stage.
pub fn watch(
    device: &dyn Executor,
    task: &WatchTask,
    report: &mut dyn FnMut(Doing),
) -> Result<Watched, Setback> {
    let subject = Subject::new(device, &task.description, &task.tuning)?;
    let (odd, round) = small_sizes(&subject, &task.largest);
    let mut all = Vec::new();
    for sizes in odd.iter().chain([&round]).chain(&task.suspect) {
        if !all.contains(&sizes) && is_within(task.reach, &subject, sizes) {
            all.push(sizes);
        }
    }
    for sizes in all {
        report(Doing::new(sizes, Vec::new()));
        subject.launch_bare(device, sizes, *sizes == round)?;
    }
    // The odd size may be a single tile, where a missing barrier need not show.
    Ok(match is_within(task.reach, &subject, &round) {
        true => Watched::Done,
        false => Watched::TooLarge(round),
    })
}

fn is_within(reach: Reach, subject: &Subject, sizes: &Sizes) -> bool {
    let description = subject.description();
    let (flops, bytes) = match subject.workload(sizes) {
        Ok(workload) => (workload.flops(), workload.bytes() as f64),
        Err(_) => {
            let files = description.inputs.iter().chain(&description.expected);
            let bytes: u64 = files
                .filter_map(|it| Some(fs::metadata(it).ok()?.len()))
                .sum();
            (subject.counts().0.unwrap_or(bytes as f64), bytes as f64)
        }
    };
    subject.grid(sizes).is_ok_and(|grid| {
        let items: f64 = grid
            .groups
            .into_iter()
            .chain(grid.workgroup)
            .map(f64::from)
            .product();
        (flops / 2.0).max(items * COST_OF_WORK_ITEM) <= reach.multiplications
            && bytes <= reach.bytes
    })
}

/// Odd sizes if the kernel takes them, and the least round ones that still span several tiles.
fn small_sizes(subject: &Subject, largest: &Sizes) -> (Option<Sizes>, Sizes) {
    let asked = subject.sizes();
    if subject.description().is_data() {
        return (None, asked.clone());
    }
    let axes = if subject.is_square() { 3 } else { asked.len() };
    let side = WATCHED_VOLUME.powf(1.0 / axes.max(1) as f64).round() as usize;
    let side = side.min(WATCHED_LENGTH).next_power_of_two();
    let cut = |most: &[usize]| {
        let limits = asked.iter().zip(most.iter().cycle());
        let sizes = limits.map(|((name, size), &most)| {
            let largest = largest.get(name).unwrap_or(size).max(1);
            // A round size fills its allocation, so that a read just past its end is seen.
            let round = size.max(1 << largest.ilog2());
            (
                name,
                most.min(if most.is_power_of_two() {
                    round
                } else {
                    largest
                }),
            )
        });
        Some(sizes.collect::<Sizes>()).filter(|sizes| subject.grid(sizes).is_ok())
    };
    let has_three_sizes = subject.kind() == Kind::Matmul && asked.len() == 3;
    let mut matmuls = MATMULS.iter().filter(|_| has_three_sizes);
    let round = matmuls.find_map(|it| cut(it)).unwrap_or_else(|| {
        let doubled = || (0..20).find_map(|shift| cut(&[side << shift]));
        match cut(&[side]).unwrap_or_else(|| subject.sizes_from(side)) {
            near if near == *asked => doubled().unwrap_or(near),
            near => near,
        }
    });
    (cut(&[side / 2 + 3]), round)
}
