//! The stated limits: input at one is taken, and input past it is refused in a few words.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crosskern_check::{Description, npy};
use crosskern_ops::Layout;
use tempfile::{TempDir, tempdir};

const MIB: u64 = 1 << 20;

/// A sound description of an empty kernel in a new folder.
fn saxpy() -> (TempDir, Description) {
    let folder = tempdir().unwrap();
    let mut it = Description::new(folder.path().join("axpy.cl"));
    fs::write(&it.file, "").unwrap();
    [it.operation, it.args, it.global] = ["saxpy", "n,x,y", "n"].map(|it| Some(it.into()));
    (folder, it)
}

/// Makes the kernel mention each define and tuning parameter, since others are refused.
fn use_names(it: &Description) {
    fs::write(&it.file, it.defines.join(";") + &it.tune.join(";")).unwrap();
}

/// Writes `start`, and zeros up to `bytes`, which take no room on most file systems.
fn write_padded(path: &Path, start: impl AsRef<[u8]>, bytes: u64) {
    fs::write(path, start).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(bytes).unwrap();
}

/// Writes `start`, and a comment up to `bytes`.
fn write_text(path: &Path, start: &str, bytes: u64) {
    let comment = format!("//{}", "x".repeat(bytes as usize - start.len() - 2));
    fs::write(path, format!("{start}{comment}")).unwrap();
}

fn array(folder: &TempDir, len: usize) -> PathBuf {
    let (path, header) = (
        folder.path().join("y.npy"),
        npy::of_floats(4, &[len]).unwrap(),
    );
    write_padded(&path, &header, header.len() as u64 + 4 * len as u64);
    path
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl ToString>, part: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.len() < 1000, "{} bytes", message.len());
    assert!(message.contains(part), "{message}");
}

#[test]
fn a_layout_has_up_to_64_axes() {
    let order = Vec::from_iter(0..65);
    let widest = Layout::contiguous(&[]).unwrap().broadcast_to(&[1; 64]);
    let widest = widest.unwrap().permute(&order[..64]).unwrap();
    assert_eq!(widest.rank(), 64);
    for refused in [
        Layout::contiguous(&[1; 65]),
        Layout::strided(&[1], &[1; 65], 0),
        widest.permute(&order),
        widest.broadcast_to(&[2; 65]),
        widest.reshape(&[1; 65]),
    ] {
        assert_refused(refused, "65 axes are more than the 64 allowed");
    }
}

#[test]
fn flags_and_lists_have_limits() {
    fn numbered(count: usize, item: fn(usize) -> String) -> Vec<String> {
        (0..count).map(item).collect()
    }
    type Fill = fn(&mut Description, usize);
    let cases: [(usize, &str, Fill); 7] = [
        (8192, "--global has 8193 bytes", |it, bytes| {
            it.global = Some(format!("{:bytes$}", "n"));
        }),
        (8192, "-D has 8193 bytes", |it, bytes| {
            it.defines = vec!["A".repeat(bytes)];
        }),
        (256, "--args has 257 items", |it, count| {
            it.args = Some(format!("x,y{}", ",n".repeat(count - 2)));
        }),
        (256, "--multiple-of has 257 items", |it, count| {
            it.multiple_of = Some("2,".repeat(count));
        }),
        (256, "--constraint has 257 items", |it, count| {
            it.constraints = vec!["n>0".into(), "n>1,".repeat(count - 1)];
        }),
        (256, "-D has 257 items", |it, count| {
            it.defines = numbered(count, |at| format!("D{at}=2"));
        }),
        (32, "--tune has 33 parameters", |it, count| {
            it.tune = numbered(count, |at| format!("T{at}=2"));
        }),
    ];
    for (most, what, fill) in cases {
        let (_folder, mut it) = saxpy();
        fill(&mut it, most);
        use_names(&it);
        assert_eq!(it.validate(), Ok(()), "{what}");
        fill(&mut it, most + 1);
        assert_refused(it.validate(), &format!("{what}, over the limit of {most}"));
    }
}

#[test]
fn a_tuning_space_has_up_to_100000_combinations() {
    let (_folder, mut it) = saxpy();
    let mut validate = |lens: &[usize]| {
        let values = |len: usize| String::from_iter((0..len).map(|value| format!("{value},")));
        let entry = |(at, &len)| format!("T{at}={}", values(len));
        it.tune = lens.iter().enumerate().map(entry).collect();
        use_names(&it);
        it.validate()
    };
    assert_eq!(validate(&[1000, 100]), Ok(()));
    assert_refused(validate(&[1001, 100]), "more than 100000 combinations");
    assert_refused(validate(&[1000; 20]), "more than 100000 combinations");
}

#[test]
fn a_description_has_up_to_1_mib() {
    let (folder, _) = saxpy();
    let path = folder.path().join("axpy.toml");
    let read = |start: &str, letter: &str, end: &str, bytes: u64| {
        let filler = letter.repeat(bytes as usize - start.len() - end.len());
        fs::write(&path, [start, &filler, end].concat()).unwrap();
        Description::read(&path)
    };
    assert_eq!(read("size = 7 #", "-", "", MIB).unwrap().size.unwrap(), "7");
    assert_refused(read("size = 7 #", "-", "", MIB + 1), "limit of 1 MiB");

    let long = MIB / 8;
    assert_refused(read("", "k", " = 1", long), "the nearest is");
    assert_refused(read("tolerance = '", "x", "'", long), "takes a number");
    assert_refused(read("file = '", "x", "'", long), "a path has");
    assert_refused(read("size = ", "[", "", long), "this is not TOML");
}

#[test]
fn a_kernel_has_up_to_16_mib() {
    let (_folder, mut it) = saxpy();
    // The refusal that comes next shows that the file was taken, and spares a search through it.
    it.operation = None;
    write_text(&it.file, "", 16 * MIB);
    assert_refused(it.validate(), "say what the kernel computes");
    write_padded(&it.file, "//", 16 * MIB + 1);
    assert_refused(it.validate(), "axpy.cl passes the limit of 16 MiB");
}

#[test]
fn includes_have_up_to_64_mib_together_and_count_once() {
    let (folder, mut it) = saxpy();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("vector")).unwrap();
    let code =
        "#include <vector>\n#include <math.h>\n#include \"vector/a.h\"\n# include <vector/c.h>";
    fs::write(&it.file, code).unwrap();
    write_text(
        &at("vector/a.h"),
        "#include \"a.h\"\n#include \"c.h\"\n",
        MIB,
    );
    write_text(&at("vector/c.h"), "#include \"b.h\"\n", MIB);
    write_text(&at("b.h"), "", 62 * MIB);
    // As above, the refusal that comes next shows that the files were taken.
    it.operation = None;
    assert_refused(it.validate(), "say what the kernel computes");
    write_padded(&at("b.h"), "//", 62 * MIB + 1);
    assert_refused(it.validate(), "64 MiB for all that a kernel includes");
}

#[test]
fn a_check_takes_up_to_256_arrays_of_2_to_the_28_elements() {
    let (folder, mut it) = saxpy();
    (it.operation, it.args) = (None, None);
    it.expected = vec![array(&folder, 1 << 28); 256];
    assert_eq!(it.sizes().unwrap().get("n"), Some(1 << 28));
    array(&folder, (1 << 28) + 1);
    assert_refused(it.validate(), "over the limit of 268435456");
    it.inputs = vec![array(&folder, 1); 257];
    assert_refused(it.validate(), "--input has 257 items");
}

#[cfg(target_os = "linux")]
mod gross {
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use crosskern_einsum::Spec;
    use crosskern_harness::Workload;

    use super::*;

    /// Runs itself again with 1 GB of address space and two minutes, so that a reader without a
    /// limit fails the test and not the machine.
    #[test]
    fn input_is_refused_under_a_cap_on_memory_and_time() {
        const CAPPED: &str = "CROSSKERN_TEST_IS_CAPPED";
        if std::env::var_os(CAPPED).is_some() {
            long_texts();
            return endless_files();
        }
        let run = Command::new("sh")
            .args(["-c", "ulimit -v 1000000 && exec timeout 120 \"$0\" gross::"])
            .arg(std::env::current_exe().unwrap())
            .env(CAPPED, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&run.stdout);
        assert!(
            run.status.success() && report.contains("1 passed"),
            "{run:?}"
        );
    }

    fn long_texts() {
        let commas = ",".repeat(100_000_000);
        assert_refused(Spec::parse(&commas), "limit of 4194304");
        assert_refused(
            Spec::parse("i").unwrap().bind_sizes(&commas),
            "limit of 4194304",
        );
        assert_refused(commas.parse::<Workload>(), "limit of 4096");
        let (_folder, mut it) = saxpy();
        it.args = Some(commas);
        assert_refused(it.validate(), "limit of 8192");

        let (labels, shape) = (vec![0; 10_000_000], vec![0; 10_000_000]);
        assert_refused(Spec::from_labels(&[&labels; 64], None), "limit of 64");
        assert_refused(
            Spec::from_labels(&vec![[0]; 50_000_000], None),
            "1 to 10000",
        );
        assert_refused(Spec::parse("i").unwrap().bind(&[&shape]), "limit of 64");
        assert_refused(
            Layout::contiguous(&[1]).unwrap().permute(&shape),
            "64 allowed",
        );
    }

    fn endless_files() {
        let makers: [fn(&Path); 4] = [
            |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
            |path| symlink("/dev/zero", path).unwrap(),
            |path| fs::create_dir(path).unwrap(),
            |path| write_padded(path, b"\x93NUMPY\x02\x00\xff\xff\xff\xff", 1 << 36),
        ];
        let special = "is not a regular file";
        for (make, cause) in makers
            .into_iter()
            .zip([special, special, special, "the limit of"])
        {
            let (folder, mut it) = saxpy();
            let path = folder.path().join("endless.cl");
            make(&path);
            assert_refused(Description::read(&path), cause);
            assert_refused(npy::Input::open(&path), cause);
            // Compilers pass over a folder of an include's name.
            if !path.is_dir() {
                fs::write(&it.file, "#include \"endless.cl\"").unwrap();
                assert_refused(it.validate(), cause);
            }
            it.file = path;
            assert_refused(it.validate(), cause);
        }
    }
}
