//! Predicts the time of a user's kernel from its timed launches.

use std::time::Duration;

use smallvec::SmallVec;

/// A size may grow by this factor before its kernel is timed again.
const GROWTH: f64 = 2.0;
/// The trials that a kernel keeps apart. Older ones are merged, so that timing always comes to an end.
const MOST_TRIALS: usize = 32;
/// Integers of up to 8e8 read as smaller floats than this, and are not taken for floats.
const SMALLEST_FLOAT: f64 = 1e-9;

/// All numbers of a launch that its time may grow with.
pub(crate) type Sizes = SmallVec<[f64; 32]>;

pub(crate) fn push_value(sizes: &mut Sizes, bytes: &[u8]) {
    let float = |it: f64| match it.is_finite() {
        true => it.abs().max(SMALLEST_FLOAT),
        false => SMALLEST_FLOAT,
    };
    for chunk in bytes.chunks(4) {
        let mut word = [0; 4];
        word[..chunk.len()].copy_from_slice(chunk);
        sizes.push(f64::from(i32::from_ne_bytes(word)).abs());
        sizes.extend((bytes.len() != 8).then(|| float(f32::from_ne_bytes(word).into())));
    }
    sizes.extend((bytes.try_into().ok()).map(|it| float(f64::from_ne_bytes(it))));
}

struct Trial {
    sizes: Sizes,
    time: Duration,
    /// A first run pays for loading code and for mapping memory, so a second one may shorten it.
    is_first: bool,
}

fn outgrows(sizes: &[f64], known: &[f64]) -> bool {
    let mut pairs = sizes.iter().zip(known);
    sizes.len() != known.len() || pairs.any(|(size, known)| *size > known * GROWTH)
}

impl Trial {
    fn is_refined_by(&self, sizes: &Sizes) -> bool {
        self.is_first && !outgrows(sizes, &self.sizes) && !outgrows(&self.sizes, sizes)
    }
}

/// What the timed launches of one user's kernel have taken, oldest first.
#[derive(Default)]
pub(crate) struct Trials(Vec<Trial>);

impl Trials {
    /// The time of a launch of `sizes`, or `None` if it should be timed. With `may_refine`, so
    /// should one that is like a first trial.
    pub fn predict(&self, sizes: &Sizes, may_refine: bool) -> Option<Duration> {
        if may_refine && self.0.iter().any(|trial| trial.is_refined_by(sizes)) {
            return None;
        }
        let covering = self.0.iter().filter(|it| !outgrows(sizes, &it.sizes));
        covering.map(|trial| trial.time).max()
    }

    pub fn note(&mut self, sizes: Sizes, time: Duration) {
        if let Some(first) = self.0.iter_mut().find(|it| it.is_refined_by(&sizes)) {
            (first.time, first.is_first) = (first.time.min(time), false);
            return;
        }
        self.0.push(Trial {
            sizes,
            time,
            is_first: true,
        });
        if self.0.len() > MOST_TRIALS {
            let oldest = self.0.remove(0);
            let next = &mut self.0[0];
            (next.time, next.is_first) = (next.time.max(oldest.time), false);
            (next.sizes.iter_mut().zip(oldest.sizes)).for_each(|(it, old)| *it = it.max(old));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_second_trial_corrects_the_first_only_at_the_same_sizes() {
        let [large, small] = [[1000.0, 8.0], [10.0, 8.0]].map(|it| Sizes::from_slice(&it));
        let mut trials = Trials::default();
        assert_eq!(trials.predict(&large, false), None);
        trials.note(large.clone(), 50 * MS);
        assert_eq!(trials.predict(&small, true), Some(50 * MS));
        assert_eq!(trials.predict(&large, false), Some(50 * MS));
        assert_eq!(trials.predict(&large, true), None);
        trials.note(large.clone(), 3 * MS);
        assert_eq!(trials.predict(&large, true), Some(3 * MS));
    }

    fn count_trials(trials: &mut Trials, launches: impl Iterator<Item = Sizes>) -> usize {
        let is_timed = |sizes: &Sizes| {
            let is_timed = trials.predict(sizes, true).is_none();
            is_timed.then(|| trials.note(sizes.clone(), MS)).is_some()
        };
        launches.filter(is_timed).count()
    }

    #[test]
    fn sizes_that_were_large_in_turns_are_timed_when_large_together() {
        let turns = [[1000.0, 1.0], [1.0, 1000.0]].map(|it| Sizes::from_slice(&it));
        let mut trials = Trials::default();
        let launches = turns.into_iter().cycle().take(100);
        assert_eq!(count_trials(&mut trials, launches), 4);
        assert_eq!(trials.predict(&Sizes::from_slice(&[1000.0; 2]), true), None);
    }

    #[test]
    fn timing_comes_to_an_end() {
        let one_large = |nth: usize| (0..100).map(|it| f64::from(it == nth % 100)).collect();
        let mut trials = Trials::default();
        count_trials(&mut trials, (0..300).map(one_large));
        assert_eq!(count_trials(&mut trials, (0..300).map(one_large)), 0);
    }

    #[test]
    fn a_value_grows_as_an_integer_or_as_a_float() {
        let grows = |from: &[u8], to: &[u8]| {
            let [mut old, mut new] = [(); 2].map(|()| Sizes::new());
            push_value(&mut old, from);
            push_value(&mut new, to);
            outgrows(&new, &old)
        };
        assert!(grows(&1_f32.to_ne_bytes(), &3_f32.to_ne_bytes()));
        assert!(grows(&1_f64.to_ne_bytes(), &3_f64.to_ne_bytes()));
        assert!(grows(&(-1_i32).to_ne_bytes(), &3_i32.to_ne_bytes()));
        assert!(!grows(&1_f32.to_ne_bytes(), &(-1.5_f32).to_ne_bytes()));
        let [old, new] = [100_000_000, 190_000_000].map(i32::to_ne_bytes);
        assert!(!grows(&old, &new));
    }
}
