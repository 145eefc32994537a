//! What a measurement needs of a verifier.

use std::time::Duration;

use crosskern_core::Result;

use crate::verify::NetworkVerifier;
use crate::{Failure, Operands, Pass, Verifier, Witness};

/// The methods are those of [`Verifier`].
pub(super) trait Examiner: Witness {
    fn operands(&self) -> &Operands;
    fn passes(&self) -> Vec<Pass>;
    fn check(
        &mut self,
        pass: Pass,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<f64, Failure>;
    fn recheck(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<(), Failure>;
    fn transfers(&self) -> (Duration, Duration);
}

macro_rules! examiners {
    ($($verifier:ident),*) => {$(
        impl Examiner for $verifier<'_> {
            fn operands(&self) -> &Operands {
                $verifier::operands(self)
            }

            fn passes(&self) -> Vec<Pass> {
                $verifier::passes(self)
            }

            fn check(&mut self, pass: Pass, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<f64, Failure> {
                $verifier::check(self, pass, enqueue)
            }

            fn recheck(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<(), Failure> {
                $verifier::recheck(self, enqueue)
            }

            fn transfers(&self) -> (Duration, Duration) {
                $verifier::transfers(self)
            }
        }
    )*};
}

examiners!(Verifier, NetworkVerifier);
