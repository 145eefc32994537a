//! The arithmetic of complex numbers, written into a program of real ones.

use crosskern_kernels::program::Function::{Abs, Add, Div, Equal, Less, Maximum, Mul, Neg, Sub};
use crosskern_kernels::program::{Id, Program};

/// The nodes of a number's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pair {
    pub re: Id,
    /// None for a real number. That spares multiplications, and keeps an infinity from meeting a 0.
    pub im: Option<Id>,
}

impl Pair {
    pub fn real(re: Id) -> Self {
        Self { re, im: None }
    }

    pub fn new(re: Id, im: Id) -> Self {
        Self { re, im: Some(im) }
    }

    /// Both parts, with 0 for a missing one.
    pub fn both(self, p: &mut Program) -> [Id; 2] {
        let compute = p.nodes[self.re].compute;
        [self.re, self.im.unwrap_or_else(|| p.constant(compute, 0))]
    }

    /// `change` of each part. It must keep a 0.
    pub fn map(self, mut change: impl FnMut(Id) -> Id) -> Self {
        Self {
            re: change(self.re),
            im: self.im.map(change),
        }
    }

    pub fn conjugated_if(self, p: &mut Program, holds: bool) -> Self {
        match (self.im, holds) {
            (Some(im), true) => Self::new(self.re, p.apply(Neg, &[im])),
            _ => self,
        }
    }

    /// The number times `i`, or `backwards` times `-i`.
    pub fn turned(self, p: &mut Program, backwards: bool) -> Self {
        let [re, im] = self.both(p);
        match backwards {
            true => Self::new(im, p.apply(Neg, &[re])),
            false => Self::new(p.apply(Neg, &[im]), re),
        }
    }

    pub fn plus(self, p: &mut Program, other: Self) -> Self {
        Self {
            re: p.apply(Add, &[self.re, other.re]),
            im: (self.im.into_iter().chain(other.im)).reduce(|x, y| p.apply(Add, &[x, y])),
        }
    }

    pub fn minus(self, p: &mut Program, other: Self) -> Self {
        Self {
            re: p.apply(Sub, &[self.re, other.re]),
            im: match other.im {
                Some(taken) => {
                    let own = self.both(p)[1];
                    Some(p.apply(Sub, &[own, taken]))
                }
                None => self.im,
            },
        }
    }

    pub fn times(self, p: &mut Program, other: Self) -> Self {
        match (self.im, other.im) {
            (None, _) => other.map(|part| p.apply(Mul, &[self.re, part])),
            (_, None) => self.map(|part| p.apply(Mul, &[part, other.re])),
            (Some(b), Some(d)) => {
                let (a, c) = (self.re, other.re);
                let [ac, bd, ad, bc] = [[a, c], [b, d], [a, d], [b, c]].map(|it| p.apply(Mul, &it));
                Self::new(p.apply(Sub, &[ac, bd]), p.apply(Add, &[ad, bc]))
            }
        }
    }

    /// Its parts and the factor that they have been multiplied by, so that two of them can be added, and divided by on a GPU.
    fn with_headroom(self, p: &mut Program) -> ([Id; 2], Id) {
        let (parts, compute) = (self.both(p), p.nodes[self.re].compute);
        let sizes = parts.map(|it| p.apply(Abs, &[it]));
        let [large, lower, one] = [2_f64.powi(64), 0.0625, 1.0].map(|it| p.constant(compute, it));
        let larger = p.apply(Maximum, &sizes);
        let is_large = p.apply(Less, &[large, larger]);
        let factor = p.select(is_large, lower, one);
        (parts.map(|it| p.apply(Mul, &[it, factor])), factor)
    }

    /// The quotient by Smith's method, which squares nothing and so keeps the type's range.
    pub fn over(self, p: &mut Program, other: Self) -> Self {
        if other.im.is_none() {
            return self.map(|part| p.apply(Div, &[part, other.re]));
        }
        let [([a, b], of_dividend), ([c, d], of_divisor)] =
            [self, other].map(|it| it.with_headroom(p));
        let (factor, zero) = (
            p.apply(Div, &[of_divisor, of_dividend]),
            p.constant(p.nodes[c].compute, 0),
        );
        let sizes = [c, d].map(|it| p.apply(Abs, &[it]));
        let is_steep = p.apply(Less, &sizes);
        // A steep divisor is turned back by a quarter, and the dividend with it.
        let [minus_a, minus_c] = [a, c].map(|it| p.apply(Neg, &[it]));
        let [a, b, c, d] = [[b, a], [minus_a, b], [d, c], [minus_c, d]]
            .map(|[turned, own]| p.select(is_steep, turned, own));
        let (ratio, is_zero) = (p.apply(Div, &[d, c]), p.apply(Equal, &[c, zero]));
        let ratio = p.select(is_zero, d, ratio);
        let [a_share, b_share, d_share] = [a, b, d].map(|it| p.apply(Mul, &[it, ratio]));
        let divisor = p.apply(Add, &[c, d_share]);
        let dividend = Self::new(p.apply(Add, &[a, b_share]), p.apply(Sub, &[b, a_share]));
        dividend.map(|part| {
            let quotient = p.apply(Div, &[part, divisor]);
            p.apply(Mul, &[quotient, factor])
        })
    }
}
