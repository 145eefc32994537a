//! Sets of indices in words.

/// The index of element `number` of `shape`, in row-major order.
pub(super) fn index_of(shape: &[usize], mut number: usize) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, &size) in index.iter_mut().zip(shape).rev() {
        (*at, number) = (number % size, number / size);
    }
    index
}

/// Describes the indices at which `set` is true, as ranges or as a repeating pattern.
pub(super) fn indices(set: &[bool]) -> String {
    /// Longer lists of ranges are cut short.
    const MOST_RANGES: usize = 6;
    let (mut ranges, mut start) = (Vec::new(), 0);
    for run in set.chunk_by(|a, b| a == b) {
        match (run[0], run.len()) {
            _ if ranges.len() > MOST_RANGES => break,
            (false, _) => {}
            (true, 1) => ranges.push(start.to_string()),
            (true, len) => ranges.push(format!("{start} to {}", start + len - 1)),
        }
        start += run.len();
    }
    let repeats = |&period: &usize| set[period..] == set[..set.len() - period];
    if ranges.len() > 1
        && let Some(period) = (2..=(set.len() / 2).min(1024)).find(repeats)
    {
        return format!("{} in each {period}", indices(&set[..period]));
    }
    if ranges.len() > MOST_RANGES {
        ranges.truncate(MOST_RANGES);
        ranges.push("...".into());
    }
    ranges.join(", ")
}

/// What precedes the name of a complex element, for each of its parts.
pub(super) const PART_OF: [&str; 2] = ["the real part of ", "the imaginary part of "];

/// As [`region`], where `set` has an entry for each of the `parts` of an element.
pub(super) fn region_of_parts(name: &str, shape: &[usize], parts: usize, set: &[bool]) -> String {
    let elements = Vec::from_iter(set.chunks(parts).map(|it| it.contains(&true)));
    let has = |&part: &usize| set.chunks(parts).any(|it| it[part]);
    let which = match Vec::from_iter((0..parts).filter(has))[..] {
        [only] if parts > 1 => PART_OF[only],
        _ => "",
    };
    format!("{which}{}", region(name, shape, &elements))
}

/// Describes the elements of the array `name` at which `set`, in row-major order, is true.
fn region(name: &str, shape: &[usize], set: &[bool]) -> String {
    let members = set.iter().filter(|&&is| is).count();
    if members == set.len() {
        return format!("all of {name}");
    }
    let axis_name = |axis: usize| match (shape.len(), axis) {
        (1, _) => "indices".into(),
        (2, 0) => "rows".into(),
        (2, _) => "columns".into(),
        _ => format!("axis {axis} at"),
    };
    let (mut slabs, mut sides) = (Vec::new(), Vec::new());
    let (mut outside_slabs, mut in_box) = (1, 1);
    for (axis, &size) in shape.iter().enumerate() {
        // For each index along the axis, whether all elements there are members, and whether any is.
        let (mut full, mut touched) = (vec![true; size], vec![false; size]);
        let slices = set.chunks(shape[axis + 1..].iter().product());
        for (slice, at) in slices.zip((0..size).cycle()) {
            full[at] &= !slice.contains(&false);
            touched[at] |= slice.contains(&true);
        }
        outside_slabs *= full.iter().filter(|&&is| !is).count();
        in_box *= touched.iter().filter(|&&is| is).count();
        let words = |set| format!("{} {}", axis_name(axis), indices(set));
        slabs.extend(full.contains(&true).then(|| words(&full)));
        sides.extend(touched.contains(&false).then(|| words(&touched)));
    }
    let place = match set.iter().position(|&is| is) {
        _ if set.len() - outside_slabs == members => slabs.join(" and "),
        Some(first) if in_box != members => format!("first {:?}", index_of(shape, first)),
        _ => sides.join(" of "),
    };
    format!(
        "{members} of the {} elements of {name} ({place})",
        set.len()
    )
}
