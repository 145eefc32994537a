//! The released interface, spelled out: a change that would break a user's program fails to compile
//! here. Add what a release adds, and change or remove nothing.
#![allow(dead_code, reason = "most functions here need only compile")]
#![allow(clippy::type_complexity, reason = "whole signatures are the point")]

/// Each function has, or coerces to, its type.
macro_rules! signatures {
    ($($function:expr => $signature:ty;)*) => {
        $(let _: $signature = $function;)*
    };
}

/// The struct has these public fields.
macro_rules! fields {
    ($struct:ty { $($field:ident: $type:ty),* $(,)? }) => {
        $(let _: fn($struct) -> $type = |it| it.$field;)*
    };
}

/// Each type has all the traits.
macro_rules! implements {
    ([$($bounds:tt)*] $($type:ty),* $(,)?) => {{
        fn has<T: $($bounds)*>() {}
        $(has::<$type>();)*
    }};
}

mod backend;
mod devices;
mod features;
mod tensors;
