//! False alarms and detection under seeded noise.

use std::f64::consts::TAU;

use crosskern_report::{ChangeKind, Clock, Measurement, Outcome, Run};

use crate::runs::*;

const TRIALS: usize = 100;

struct Machine {
    state: u64,
    clock: Clock,
    /// The deviation between rounds, and between the samples of one.
    noise: f64,
    /// The share of rounds that take half as long again.
    disturbed: f64,
    /// The share of samples that an interruption makes 2 to 200 times as long.
    interrupted: f64,
    /// The share of rounds that are stalled throughout: half of them by a factor over 2, an eighth
    /// over 3, and so on without limit.
    stalled: f64,
}

impl Machine {
    fn processor() -> Self {
        Self {
            state: 1,
            clock: Clock::Host,
            noise: 0.08,
            disturbed: 0.06,
            interrupted: 0.0,
            stalled: 0.0,
        }
    }

    /// A virtual machine whose host is overbooked.
    fn crowded() -> Self {
        Self {
            interrupted: 0.03,
            stalled: 0.02,
            ..Self::processor()
        }
    }

    fn card() -> Self {
        Self {
            clock: Clock::Device,
            noise: 0.005,
            disturbed: 0.0,
            ..Self::processor()
        }
    }

    fn uniform(&mut self) -> f64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1);
        ((self.state >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    fn factor(&mut self) -> f64 {
        let normal = (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos();
        (self.noise * normal).exp()
    }

    /// Whether something with this `chance` happens. No number is drawn for what never does.
    fn happens(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.uniform() < chance
    }

    fn sample(&mut self, time: f64) -> f64 {
        let time = time * self.factor();
        match self.happens(self.interrupted) {
            true => time * 2.0 * 100_f64.powf(self.uniform()),
            false => time,
        }
    }

    /// Adds a round to each of `rows` rows, of which the first takes `first` times as long.
    fn measure(&mut self, run: &mut Run, round: u32, rows: usize, first: f64) {
        for at in 0..rows {
            let mut time = self.factor() * if at == 0 { first } else { 1.0 };
            if self.uniform() < self.disturbed {
                time *= 1.5;
            }
            if self.happens(self.stalled) {
                time *= 1.6 * self.uniform().powf(-0.3);
            }
            let samples = (0..5).map(|_| self.sample(time)).collect();
            let measurement = Measurement {
                clock: self.clock,
                ..Measurement::from_samples(samples, round)
            };
            run.record(row(&format!("w{at}"), GPU, Outcome::Ok(measurement)));
        }
    }

    /// How many trials fail. Alternated runs stop as soon as a row fails for good, or none is open.
    fn failures(&mut self, rows: usize, rounds: u32, alternated: bool, first: f64) -> usize {
        let trial = |_: &usize| {
            let (mut old, mut new) = (run([]), run([]));
            old.id = "old".into();
            new.paired_with = alternated.then(|| old.id.clone());
            for round in 0..rounds {
                self.measure(&mut old, round, rows, 1.0);
                self.measure(&mut new, round, rows, first);
                if alternated && round >= 2 {
                    let so_far = compare(&old, &new);
                    let has_failed = so_far.changes.iter().any(|it| it.fails && !it.is_open());
                    if has_failed || !so_far.changes.iter().any(|it| it.is_open()) {
                        break;
                    }
                }
            }
            compare(&old, &new).fails()
        };
        (0..TRIALS).filter(trial).count()
    }
}

#[test]
fn a_noisy_processor_raises_few_alarms_and_shows_a_quarter() {
    for (rounds, alternated) in [(20, false), (30, true)] {
        let mut machine = Machine::processor();
        let alarms = machine.failures(3, rounds, alternated, 1.0);
        let caught = machine.failures(3, rounds, alternated, 1.25);
        assert!(alarms <= 3 && caught >= 95, "{alarms} and {caught}");
    }
}

#[test]
fn interruptions_and_stalls_of_both_runs_raise_few_alarms() {
    for (rows, rounds, alternated) in [(3, 3, false), (3, 20, false), (30, 5, false), (3, 30, true)]
    {
        let alarms = Machine::crowded().failures(rows, rounds, alternated, 1.0);
        assert!(alarms <= 5, "{alarms} with {rows} rows of {rounds} rounds");
    }
}

#[test]
fn slow_samples_and_gross_rounds_are_caught_in_the_noise() {
    type Slowdown = fn(u32, usize) -> f64;
    let slowdowns: [Slowdown; 3] = [
        |_, sample| if sample % 5 < 2 { 100.0 } else { 1.0 },
        |round, _| if round % 5 == 2 { 10.0 } else { 1.0 },
        |round, _| if round == 7 { 10.0 } else { 1.0 },
    ];
    for (kind, slowdown) in slowdowns.into_iter().enumerate() {
        let mut machine = Machine::processor();
        let trial = |_: &usize| {
            let (mut old, mut new) = (run([]), run([]));
            for round in 0..10 {
                machine.measure(&mut old, round, 3, 1.0);
                machine.measure(&mut new, round, 3, 1.0);
            }
            let Outcome::Ok(times) = &mut new.results[0].outcome else {
                unreachable!("every row is ok");
            };
            for (at, time) in times.samples_s.iter_mut().enumerate() {
                *time *= slowdown(times.sample_rounds[at], at);
            }
            compare(&old, &new).fails()
        };
        let caught = (0..TRIALS).filter(trial).count();
        assert!(caught >= 95, "{caught} of kind {kind}");
    }
}

#[test]
fn three_rounds_on_a_card_show_a_tenth() {
    for alternated in [false, true] {
        let mut machine = Machine::card();
        let alarms = machine.failures(12, 3, alternated, 1.0);
        let caught = machine.failures(12, 3, alternated, 1.1);
        assert!(alarms == 0 && caught >= 99, "{alarms} and {caught}");
    }
}

#[test]
fn many_rows_raise_no_more_alarms() {
    let alarms = Machine::processor().failures(100, 5, false, 1.0);
    assert!(alarms <= 5, "{alarms}");
}

#[test]
fn pairing_cancels_what_both_runs_suffer() {
    let rounds = [1.0, 1.6, 1.2, 2.0, 1.4];
    let mut old = single(timed(&rounds));
    let mut new = single(timed(&rounds.map(|time| time * 1.1)));
    assert_eq!(verdicts(&compare(&old, &new)), [ChangeKind::Inconclusive]);
    (old.id, new.paired_with) = ("old".into(), Some("old".into()));
    assert_eq!(verdicts(&compare(&old, &new)), [ChangeKind::Slower]);
    assert_eq!(verdicts(&compare(&new, &old)), [ChangeKind::Faster]);
}
