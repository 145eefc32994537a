//! What a backend in another crate implements.
//!
//! A [`Backend`] moves bytes, compiles kernels and launches them. It names the
//! [`Language`](crate::Language) that it takes, and gets every operation from that. After
//! [`Device::register`](crate::Device::register), selectors know its name.
//!
//! | Items | For |
//! |---|---|
//! | [`Backend`], [`RawLaunch`], [`Launch`], [`Arg`], [`Window`] | Every backend |
//! | [`NativeFn`], [`NativeArg`] | One that runs Rust kernels |
//! | [`Pinned`], [`PinnedCopy`], [`Direction`], [`Event`] | Copies beside the queue, and traces |
//! | [`Foreign`] | Memory of other libraries |
//! | [`Signature`], [`Parameter`], [`ParameterKind`], [`NumberType`], [`Occupancy`] | Checks of users' kernels |
//!
//! The module `conformance`, of the feature `harness`, tests it. In the repository,
//! `docs/extending.md` walks through a whole one.

#[doc(hidden)]
pub use crosskern_core::NativeQueue;
pub use crosskern_core::{
    Arg, Backend, Direction, Event, Foreign, Launch, NativeArg, NativeFn, NumberType, Occupancy,
    Parameter, ParameterKind, Pinned, PinnedCopy, RawLaunch, Signature, Window,
};
