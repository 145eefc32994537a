//! Complex kernels: the ways to declare one, and the causes of wrong ones.

use crosskern_check::Cause::{self, *};
use crosskern_check::Check;
use crosskern_core::{Backend, Executor, Runtime};
use crosskern_opencl::OpenCl;
use crosskern_ops::{Planner, Settings};
use crosskern_wgpu::Wgpu;
use libtest_mimic::Trial;

use crate::{description_of, require};

enum Verdict {
    /// In every pass.
    Right,
    /// In the usual passes, which have complex factors. That is enough to test a binding.
    Bound,
    /// It has these causes and no others.
    Wrong(&'static [Cause]),
    Refused,
}
use Verdict::*;

/// A name, a kernel, keys of its description, its verdict, and words of the text.
type Case = (
    &'static str,
    &'static str,
    &'static str,
    Verdict,
    &'static str,
);

#[rustfmt::skip]
const OPENCL: &[Case] = &[
    ("vectors", "gemm", "args=n,alpha,a,b,beta,c,0", Right, "matmul/c32/12x12x12"),
    ("literal_factors", "gemm", "type=complex64; args=n,1+2j,a,b,0,c,0", Bound, "matmul/c32"),
    ("a_conjugate_transpose", "gemm", "args=n,alpha,a,b,beta,c,3; layout=a=col+conj", Bound, ""),
    ("structs", "structs", "", Bound, "saxpy/c32"),
    ("parts_by_name", "floats", "", Bound, ""),
    ("one_item_for_both_parts", "floats", "args=n,alpha,x,y", Bound, ""),
    ("an_item_for_each_part", "floats", "args=n,alpha.re,alpha.im,x,y", Bound, ""),
    ("literal_parts", "floats", "args=n,2.0,0.0,x,y", Bound, ""),
    ("exchanged_parts", "floats", "args=n,alpha.im,alpha.re,x,y", Wrong(&[Parts]), "on real inputs"),
    ("a_factor_in_memory", "pointed", "args=n,[alpha.re,alpha.im],x,y", Bound, ""),
    ("a_real_factor_in_memory", "pointed", "args=n,[alpha],x,y", Bound, ""),
    ("a_real_factor", "real_alpha", "", Right, "alpha is declared as f32"),
    ("an_einsum", "dots", "layout=in0=conj", Bound, "einsum/c64"),
    ("a_missing_conjugate", "gemm", "args=n,alpha,a,b,beta,c,0; layout=a=conj", Wrong(&[Conjugate]), "a is not conjugated, and should be"),
    ("a_surplus_conjugate", "gemm", "args=n,alpha,a,b,beta,c,2", Wrong(&[Conjugate]), "say --layout b=conj"),
    ("the_other_conjugate", "dots", "layout=in1=conj", Wrong(&[Conjugate]), "in0 is conjugated, and should not be; in1 is not"),
    ("a_surplus_conjugate_transpose", "gemm", "args=n,alpha,a,b,beta,c,3", Wrong(&[OperandTransposed, Conjugate]), "say --layout a=col+conj"),
    ("a_transpose_beside_a_right_conjugate", "gemm", "args=n,alpha,a,b,beta,c,1; layout=a=conj,b=col", Wrong(&[OperandTransposed]), "say --layout a=conj"),
    ("a_product_of_vectors", "gemm", "args=n,alpha,a,b,beta,c,4", Wrong(&[Parts]), "a by i multiplies c by 0, not by i"),
    ("a_wrong_sign", "gemm", "args=n,alpha,a,b,beta,c,5", Wrong(&[Parts]), "a and b by i multiplies c by 1, not by -1"),
    ("swapped_parts", "gemm", "args=n,alpha,a,b,beta,c,6", Wrong(&[Parts]), "on real inputs"),
    ("planes_of_parts", "planar", "args=n,a,b,c", Wrong(&[Parts]), "c doubles with a"),
    ("an_unwritten_part", "gemm", "args=n,alpha,a,b,beta,c,7", Wrong(&[Unwritten]), "the imaginary part of all of c kept"),
    ("a_conjugated_alpha", "gemm", "args=n,alpha,a,b,beta,c,8", Wrong(&[Factors]), "alpha = 0.70710677+2.7182817i"),
    ("a_conjugated_old_output", "gemm", "args=n,alpha,a,b,beta,c,9", Wrong(&[Conjugate]), "c holds -93i"),
    ("a_missing_term", "gemm", "args=n,alpha,a,b,beta,c,10", Wrong(&[TermsMissing]), "1 of its 12 terms: 11"),
    ("a_transposed_result", "gemm", "args=n,alpha,a,b,beta,c,11", Wrong(&[Transposed]), "say --layout c=col"),
    ("an_unscaled_old_output", "gemm", "args=n,alpha,a,b,beta,c,12", Wrong(&[BetaIgnored]), "where the real part of c["),
    ("lost_bits", "gemm", "args=n,alpha,a,b,beta,c,13", Wrong(&[LoweredPrecision]), "11 of the 24"),
    ("a_row_too_many", "gemm", "args=n,alpha,a,b,beta,c,14", Wrong(&[OutOfBoundsWrite]), "12 elements past the end"),
    ("a_row_too_many_for_a_complex_alpha", "gemm", "args=n,alpha,a,b,beta,c,16", Wrong(&[OutOfBoundsWrite]), "12 elements past the end"),
    ("a_dropped_old_part", "gemm", "args=n,alpha,a,b,beta,c,15", Wrong(&[Parts]), "is 0, not -186i"),
    ("no_type", "real_alpha", "type=f32", Wrong(&[OutOfBoundsWrite]), "say --type c32"),
    ("the_other_type", "floats", "type=c64", Refused, "differs in type"),
    ("a_complex_factor_of_a_real_type", "dots", "type=f64", Refused, "say --type c64"),
    ("a_part_of_a_real_factor", "floats", "type=f32; args=n,alpha.re,alpha.im,x,y", Refused, "`alpha.im` needs complex"),
    ("a_complex_size", "floats", "args=2i,alpha,x,y,y", Refused, "takes no complex number"),
    ("the_conjugate_of_reals", "floats", "type=f32; layout=x=conj", Refused, "needs complex operands"),
    ("a_conjugated_output", "floats", "layout=conj", Refused, "as in x=conj"),
    ("a_split_type", "floats", "type=c32-split", Refused, "c32 or c64, not"),
];

#[rustfmt::skip]
const WGSL: &[Case] = &[
    ("vectors_and_structs", "main", "args=a,b,c,n,0,alpha,beta", Right, "matmul/c32"),
    ("an_item_for_each_part", "main", "args=a,b,c,n,1,alpha.re,alpha.im,beta.re,beta.im; layout=a=conj", Bound, ""),
    ("a_missing_conjugate", "main", "args=a,b,c,n,0,alpha,beta; layout=a=conj", Wrong(&[Conjugate]), "a is not conjugated"),
];

pub fn trials() -> impl Iterator<Item = Trial> {
    on::<OpenCl>("complex.cl", OPENCL).chain(on::<Wgpu>("complex.wgsl", WGSL))
}

fn on<B: Backend>(file: &'static str, cases: &'static [Case]) -> impl Iterator<Item = Trial> {
    let info = B::discover().into_iter().flatten().next();
    cases.iter().filter_map(move |case| {
        let info = info.clone()?;
        let name = format!("{}::complex::{}", info.id(), case.0);
        Some(Trial::test(name, move || {
            judge(&Runtime::<B>::open(info)?, file, case);
            Ok(())
        }))
    })
}

fn judge(device: &dyn Executor, file: &str, (_, kernel, keys, verdict, words): &Case) {
    let usual = match *kernel {
        "gemm" | "planar" | "main" => "as=matmul; type=c32; groups=cdiv(n,8),cdiv(n,8); local=8,8",
        "dots" => {
            "as=einsum:ij,ij->i; type=c64; args=i,j,alpha,in0,in1,out; groups=cdiv(i,8); local=8"
        }
        _ => "as=saxpy; type=c32; groups=cdiv(n,8); local=8",
    };
    let is_kept = |key: &&str| !(key.starts_with("type=") && keys.contains("type="));
    let all = usual
        .split("; ")
        .filter(is_kept)
        .chain(keys.split_terminator("; "));
    let keys = format!(
        "kernel={kernel}; size=12; {}",
        Vec::from_iter(all).join("; ")
    );
    let check = Check {
        verify_only: true,
        one_size: matches!(verdict, Bound),
        ..Check::default()
    };
    let planner = Planner::new(device.info(), Settings::default()).unwrap();
    let mut description = description_of(file, &keys);
    // Other sizes take most of the time, and the gallery's complex kernel gets them.
    if !require::is_full() {
        let sizes = if *kernel == "dots" {
            "i==12,j==12"
        } else {
            "n==12"
        };
        description.constraints.push(sizes.into());
    }
    // SAFETY: these kernels end, and stay within their arrays and the guard zones.
    let ended = unsafe { check.run(device, &planner, &description, &mut |_| ()) };
    let text = ended
        .as_ref()
        .map_or_else(ToString::to_string, ToString::to_string);
    let is_as_expected = match (verdict, ended) {
        (Refused, Err(error)) => error.is_input(),
        (Right | Bound, Ok(findings)) => findings.is_right(),
        (Wrong(causes), Ok(findings)) => {
            (findings.verdict.fault()).is_some_and(|it| it.causes().eq(causes.iter().copied()))
        }
        _ => false,
    };
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(is_as_expected && line.contains(words), "{text}");
}
