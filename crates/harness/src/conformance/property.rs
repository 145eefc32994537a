//! Random problems from a fixed seed. A failure prints its problem in full.

use crosskern_core::c64;

use super::problems::View;
use super::session::{CONTRACT, Check, Entry, MATMUL, SEED, Session, each};
use crate::dice::Dice;
use crate::rig::random;
use crate::{Problem, Reading};

impl Dice {
    /// The dice of the problem with this index.
    pub fn numbered(index: usize) -> Self {
        Self::new(random(SEED, index as u64))
    }

    /// From 1 to `most`, with small sizes and multiples of four more likely than others.
    pub fn size(&mut self, most: usize) -> usize {
        let size = 1 + self.below(most);
        let choices = [size, size, size.div_ceil(8), size.next_multiple_of(4)];
        self.pick(&choices)
    }

    pub fn shuffled(&mut self, mut letters: Vec<char>) -> String {
        self.shuffle(&mut letters);
        letters.into_iter().collect()
    }

    /// Gives a problem random factors and views, and a complex one random conjugates.
    pub fn vary(&mut self, problem: Problem) -> Problem {
        let (alpha, beta) = (
            self.pick(&[1.0, -2.0, 3.0]),
            self.pick(&[0.0, 0.0, 1.0, -3.0]),
        );
        let views = std::iter::repeat_with(|| {
            let view = self.pick(&View::WRITABLE);
            self.pick(&[View::Dense, view])
        });
        let problem = problem.scaled(alpha, beta).viewed(views);
        if !problem.dtype.is_complex() {
            return problem;
        }
        let [alpha, beta] = [alpha, beta].map(|re| c64::new(re, self.pick(&[0.0, 0.0, 2.0])));
        let readings = [Reading::Plain, Reading::Plain, Reading::Conjugated];
        problem
            .scaled(alpha, beta)
            .read_as(std::iter::repeat_with(|| self.pick(&readings)))
    }
}

/// Verifies `count` problems that `make` throws dice for, shared out among the SIMD paths.
pub(super) fn verify_random(
    s: &Session<'_>,
    count: usize,
    entry: Entry,
    make: impl Fn(&mut Dice) -> Problem,
) -> Check {
    let paths = s.simd_paths()?;
    each(paths.iter().enumerate(), |(first, s)| {
        let problems = (first..count).step_by(paths.len()).map(|index| {
            let mut dice = Dice::numbered(index);
            let problem = make(&mut dice);
            dice.vary(problem)
        });
        s.verify_all(problems, entry)
    })
}

pub(super) fn matmuls(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([300, 100, 20]), MATMUL, |dice| {
        let depth = dice.pick(&[70, 70, 70, 1500]);
        let sizes = [200, 200, depth, 3].map(|most| dice.size(most));
        let spec = dice.pick(&["ac,cb->ab", "ac,cb->ab", "dac,dcb->dab", "dac,cb->dab"]);
        s.problem(spec, &sizes)
    })
}

pub(super) fn contractions(s: &Session<'_>) -> Check {
    verify_random(s, s.afford([600, 100, 20]), CONTRACT, |dice| {
        contraction(s, dice)
    })
}

/// Two operands with up to six labels, in any roles and any order.
pub(super) fn contraction(s: &Session<'_>, dice: &mut Dice) -> Problem {
    /// The operands that a label is in, as bits for the two inputs and the output. The roles in a
    /// matrix product come twice.
    const ROLES: [u8; 9] = [
        0b101, 0b110, 0b011, 0b101, 0b110, 0b011, 0b111, 0b001, 0b010,
    ];
    let labels = 2 + dice.below(5);
    let most = [300, 90, 30, 16, 10][labels - 2];
    let sizes: Vec<_> = (0..labels).map(|_| dice.size(most)).collect();
    let roles: Vec<_> = (0..labels).map(|_| dice.pick(&ROLES)).collect();
    let [a, b, c] = [0, 1, 2].map(|operand| {
        let letters = ('a'..)
            .zip(&roles)
            .filter(|(_, role)| *role >> operand & 1 == 1);
        dice.shuffled(letters.map(|(letter, _)| letter).collect())
    });
    s.problem(&format!("{a},{b}->{c}"), &sizes)
}
