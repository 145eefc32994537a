//! The peer on the CPU's buffers, with a stand-in for the library.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use crosskern_core::Error;
use crosskern_harness::{Rigor, Verifier};

use super::*;

/// The only stream that the stand-in takes.
const STREAM: Opaque = std::ptr::without_provenance_mut(77);

/// The stand-in's file.
static STAND_IN: LazyLock<&str> = LazyLock::new(|| {
    let library = std::env::current_exe()
        .unwrap()
        .with_extension("cutensor.so");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cutensor.rs");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]);
    assert!(rustc.args([&library, &source]).status().unwrap().success());
    library.display().to_string().leak()
});

/// Binds the peer to an einsum and verifies the call. Gives its configuration.
fn verified(einsum: &str) -> Result<String> {
    let search = Search {
        variable: "CROSSKERN_NO_SUCH_VARIABLE",
        names: std::slice::from_ref(&*STAND_IN),
        ..SEARCH
    };
    let loaded = search.find(|library| adopt(library, STREAM)).unwrap();
    assert_eq!(loaded.version.as_deref(), Some("2.3.4"));
    let mut info = crosskern::Device::select("cpu")?.remove(0);
    // The flush before each sample takes a share of this.
    info.limits.memory_bytes = 4 << 20;
    let device = crosskern::open_executor(info)?;
    let workload: Workload = format!("einsum/{einsum}").parse()?;
    let mut verifier = Verifier::with(&*device, &workload.problem()?, 5, Rigor::BeforeTiming, 0)?;
    let mut call = (loaded.variant).bind(&*device, &workload, verifier.operands())?;
    verifier.verify(&mut call.enqueue).expect(einsum);
    verifier.recheck(&mut call.enqueue).expect(einsum);
    Ok(call.configuration)
}

#[test]
fn contractions_reductions_and_permutations_are_right_in_every_type() {
    for mode in ["f32", "f64", "f16", "bf16", "tf32", "c32", "c64"] {
        let chosen = verified(&format!("{mode}/kbi,jkb->ibj/b=2,i=3,j=5,k=7")).unwrap();
        assert!(chosen.ends_with("2 timed"), "{chosen}");
    }
    verified("c32/i,i->/i=9").unwrap();
    // The stand-in has no patient plan for these.
    for (einsum, chosen) in [
        ("tf32/ijk->ki", "32F default, 1 timed; refused: 32F patient"),
        ("c64/ijk->", "64F default, 1 timed; refused: 64F patient"),
        (
            "c32-split/ijk->kij",
            "32F default, 1 timed; refused: 32F patient",
        ),
    ] {
        assert_eq!(verified(&format!("{einsum}/i=2,j=3,k=4")).unwrap(), chosen);
    }
}

#[test]
fn the_fastest_plan_that_is_accurate_enough_is_taken() {
    let split = "9X16BF patient, 6 timed; faster but inaccurate: 3XTF32 patient";
    for (mode, chosen) in [
        ("f64", "64F default, 2 timed"),
        ("tf32", "TF32 patient, 2 timed"),
        ("f32-split", split),
        ("c32-split", split),
    ] {
        let einsum = format!("{mode}/ik,kj->ij/i=3,j=5,k=11");
        assert_eq!(verified(&einsum).unwrap(), chosen);
    }
}

#[test]
fn any_other_einsum_is_skipped() {
    for (einsum, cause) in [
        ("ij,jk,kl->il/i=2,j=2,k=2,l=2", "more than two operands"),
        ("ii,i->/i=3", "a diagonal"),
        ("ij,k->ik/i=2,j=3,k=4", "a sum within one"),
        ("ij,j->i/i=2,j=0", "a size of 0"),
        ("abcdefg->/a=2,b=2,c=2,d=2,e=2,f=2,g=2", "NOT_SUPPORTED"),
    ] {
        match verified(&format!("f32/{einsum}")) {
            Err(Error::Unsupported { what, .. }) => assert!(what.contains(cause), "{what}"),
            other => panic!("{einsum}: {other:?}"),
        }
    }
}
