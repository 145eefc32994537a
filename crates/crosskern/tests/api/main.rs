//! The library as its user sees it, on the CPU, and the examples' own tests.

mod complex;
mod einsum;
mod expressions;
mod fixtures;
mod halves;
#[cfg(feature = "ndarray")]
mod ndarray;
mod networks;
mod printing;
mod surface;
mod tensors;
#[cfg(feature = "harness")]
mod tune;

#[allow(dead_code, reason = "no example's `main` is called")]
#[path = "../../examples"]
mod examples {
    mod attention;
    mod conjugate_gradient;
    mod replay;
    mod tensor_network;
    #[cfg(feature = "harness")]
    mod timing;
    mod trace;
    mod transfers;
}
