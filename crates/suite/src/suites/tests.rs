use super::*;

fn names(work: &Work, kind: &str) -> Vec<String> {
    let mut device = Listed::default();
    device.record.kind = kind.into();
    work.on(&[device]).iter().map(|w| w.to_string()).collect()
}

#[test]
fn the_matmul_suite_has_ten_shapes_on_every_kind_of_device() {
    let work = Work::new(Some("matmul"), &[], &[]).unwrap();
    for (kind, own) in [
        ("cpu", "64x64x64"),
        ("software", "64x64x64"),
        ("discrete-gpu", "8192x8192x8192"),
    ] {
        let names = names(&work, kind);
        assert_eq!(names.len(), 10, "{kind}");
        assert!(names.contains(&format!("matmul/f32/{own}")), "{kind}");
    }
}

#[test]
fn a_named_workload_runs_once_everywhere_under_the_generous_cap() {
    let large = "matmul/f32/8192x8192x8192".to_owned();
    let work = Work::new(Some("matmul"), &[], &[large.clone(), large.clone()]).unwrap();
    let names = names(&work, "cpu");
    assert_eq!(names.iter().filter(|name| **name == large).count(), 1);
    assert_eq!(work.time_cap, NAMED_TIME_CAP);
    assert!(Work::new(None, &[], &[]).unwrap().time_cap < NAMED_TIME_CAP);
}

#[test]
fn the_built_in_lists_keep_their_ids_and_families() {
    for (suite, prefix, count, first) in [
        ("drawn", "", 48, ["drawn-mode-0", "mode"]),
        ("TCCG", "", 59, ["tccg-abc-bda-dc", "intensli"]),
        ("tccg", "tccg-", 48, ["tccg-abc-bda-dc", "intensli"]),
        ("tccg", "ml-", 11, ["ml-attention-scores", "ml"]),
    ] {
        let work = Work::new(Some(suite), &[prefix.into()], &[]).unwrap();
        assert_eq!((work.workloads.len(), work.notices.len()), (count, 0));
        let tags = work.tags(&work.workloads[0], &Listed::default());
        assert_eq!([tags.id.unwrap(), tags.family.unwrap()], first);
    }
    let included = read("include = ['drawn', 'tccg']").unwrap();
    assert_eq!(included.workloads.len(), 48 + 59);
    assert_eq!(included.files().count(), 1);
}

const FIXTURE: &str = include_str!("../../tests/fixtures/format-1.toml");

fn device(id: &str, kind: &str) -> Listed {
    let mut device = Listed::default();
    device.record.backend = id.split(':').next().unwrap().into();
    (device.record.id, device.record.kind) = (id.into(), kind.into());
    device.record.vendor = "NVIDIA".into();
    device
}

fn read_only(bytes: impl AsRef<[u8]>, prefixes: &[String]) -> Result<Work, Failure> {
    let folder = tempfile::tempdir().unwrap();
    let list = include_str!("../../tests/fixtures/contractions.tsv");
    for name in ["contractions.tsv", "CONTRACTIONS.TSV"] {
        std::fs::write(folder.path().join(name), list).unwrap();
    }
    let path = folder.path().join("suite.Toml");
    std::fs::write(&path, bytes).unwrap();
    Work::new(path.to_str(), prefixes, &[])
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Work, Failure> {
    read_only(bytes, &[])
}

#[test]
fn format_1_keeps_its_meaning_however_it_is_saved() {
    let windows = format!("\u{feff}{}", FIXTURE.replace('\n', "\r\n"));
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let capitals = FIXTURE.to_uppercase().replace("TIME-CAP", "Time_Cap");
    let capitals = capitals.replace("IJ->JI/I={I},J", "ij->ji/i={i},j");
    let typed = FIXTURE.replace(" = 4\n", "\u{a0}= '4'\n");
    let typed = typed.replace("bench]]\nworkloads = [", "Bench]]\nworkloads = [");
    for bytes in [
        typed.as_bytes(),
        FIXTURE.as_bytes(),
        windows.as_bytes(),
        &wide,
        capitals.as_bytes(),
    ] {
        let work = read(bytes).unwrap();
        assert_eq!(work.devices, ["cpu", "gpu"]);
        assert_eq!((work.time_cap.as_secs(), work.rounds), (30, Some(4)));
        assert_eq!((work.cache, work.peers), (Some(Cache::Hot), true));
        let everywhere = [
            "einsum/f32/i,i->/i=64",
            "saxpy/f32/1000",
            "matmul/f32/16x16x8",
            "matmul/f32/64x64x8",
            "matmul/f64/16x16x8",
            "matmul/f64/64x64x8",
        ];
        assert_eq!(names(&work, "cpu"), everywhere);
        let on_gpus = [7, 10, 20, 30].map(|i| format!("einsum/f32/ij->ji/i={i},j=3"));
        assert_eq!(names(&work, "discrete-gpu")[everywhere.len()..], on_gpus);

        let (cpu, gpu) = (device("cpu:0", "cpu"), device("cuda:0", "discrete-gpu"));
        let tags = |name: &str, device| work.tags(&name.parse().unwrap(), device);
        assert_eq!(tags("saxpy/f32/1000", &cpu).threshold, Some(0.25));
        assert_eq!(tags("saxpy/f32/1000", &gpu).threshold, Some(0.05));
        assert_eq!(tags(&on_gpus[0], &gpu).threshold, Some(0.02));
        assert_eq!(tags(everywhere[0], &cpu).id.unwrap(), "dot");
        assert!(
            tags(everywhere[2], &cpu)
                .family
                .unwrap()
                .eq_ignore_ascii_case("thin")
        );
        assert_eq!(work.studies_on(&cpu), []);
        let [study] = work.studies_on(&gpu)[..] else {
            panic!("{:?}", work.studies);
        };
        assert_eq!(work.study_tags(study, &gpu).threshold, Some(0.02));
    }
}

#[test]
fn format_1_keeps_its_kernels() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let work = Work::new(folder.join("format-1-kernels.toml").to_str(), &[], &[]).unwrap();
    assert_eq!(work.time_cap.as_secs(), 120);
    assert_eq!(names(&work, "cpu"), ["saxpy/f32/512"]);
    let device = device("opencl:0", "software");
    let describe = |(kernel, tags): (crate::UserKernel, Tags)| {
        let (variant, workload) = (kernel.variant(), kernel.workload());
        format!(
            "{variant} {workload} {:?} {:?}",
            tags.family, tags.threshold
        )
    };
    assert_eq!(
        Vec::from_iter(work.kernels_on(&device).map(describe)),
        [
            "user:axpy saxpy/f32/256 None Some(0.08)",
            "user:axpy saxpy/f32/512 Some(\"own\") Some(0.2)"
        ]
    );
}

#[test]
fn a_name_on_the_command_line_takes_any_case_as_in_a_file() {
    let typed = ["MatMul/F32/2X3X4", "Einsum/F64/iI->i/i=2,I=3"].map(String::from);
    assert_eq!(
        names(&Work::new(None, &[], &typed).unwrap(), "cpu"),
        ["matmul/f32/2x3x4", "einsum/f64/iI->i/i=2,I=3"]
    );
}

#[test]
fn only_picks_rows_of_the_included_lists() {
    let work = read_only(FIXTURE, &["do".into()]).unwrap();
    assert_eq!(names(&work, "discrete-gpu"), ["einsum/f32/i,i->/i=64"]);
    assert_eq!(work.studies, []);
}

#[test]
fn entries_narrow_the_devices_and_say_what_is_left_out() {
    let text = "[[bench]]\nworkloads = 'saxpy/f32/1'\ndevices = ['cuda:1', 'OpenCL:nvid']\n\
                [[bench]]\ninclude = 'matmul'\ndevices = 'cuda'";
    let work = read(text).unwrap();
    for (id, count) in [
        ("cuda:0", 10),
        ("cuda:1", 11),
        ("opencl:0", 1),
        ("wgpu:1", 0),
    ] {
        let devices = [device(id, "discrete-gpu")];
        assert_eq!(work.on(&devices).len(), count, "{id}");
        assert_eq!(work.left_out(&devices).is_ok(), count > 0, "{id}");
    }
    let notice = work.left_out(&[device("opencl:0", "discrete-gpu")]);
    assert!(notice.unwrap().unwrap().starts_with("11 of the suite's 12"));
}

#[test]
fn labels_keep_their_case_and_a_fractional_factor_rounds() {
    let text = "[[bench]]\nworkloads = 'Einsum/F32/iI->i/i={i},I={I}'\n\
                sweep = { I = 9, i = { from = 1, to = 4, factor = 1.4142135624 } }";
    let expected = [1, 2, 3, 4].map(|i| format!("einsum/f32/iI->i/i={i},I=9"));
    assert_eq!(names(&read(text).unwrap(), "cpu"), expected);
}

#[test]
fn a_fault_has_its_line() {
    let top = [
        ("treshold = '5%'", "`treshold`; the nearest is `threshold`"),
        ("[[bnech]]", "the nearest is `bench`"),
        ("format = 2\nkernels = 1", "format 2 is newer"),
        ("threshold = 0.05", "or \"0.5%\", not 0.05"),
        ("threshold = 'nan%'", "a percentage"),
        ("time-cap = inf", "seconds above 0"),
        ("rounds = -1", "from 1 to 1000, not -1"),
        ("cache = 'warm'", "\"cold\" or \"hot\""),
        ("PEERS = true", "repeats the key `peers`"),
        ("devices = ['cpu', 'cdua']", "not \"cdua\""),
        ("devices = []", "an empty list"),
        ("workloads = ['matmul/f32/3']", "one size in place of 3"),
        ("workloads = saxpy", "not TOML"),
        ("include = 'absent.tsv'", "neither a file nor a suite"),
        ("include = 'suite.Toml'", "built-in suites and lists"),
        ("sweep.n = 1", "belongs in a [[bench]]"),
        ("[[bench]]", "neither `workloads` nor `include`"),
        ("workloads = 'saxpy/f32/{n}'", "`{n}` has no values"),
    ];
    let entry = [
        ("rounds = 3", "move it above"),
        ("sweep = { n = 1, m = 2 }", "contains `{m}`"),
        ("sweep.n = []", "at least one value"),
        ("sweep.n = 1.5", "whole numbers"),
        (
            "sweep.n = { from = 1, to = 9 }",
            "either `step` or `factor`",
        ),
        (
            "sweep.n = { from = 1, to = 9, stpe = 1 }",
            "nearest is `step`",
        ),
        ("sweep.n = { from = 9, to = 1, step = 1 }", "at least the 9"),
        ("sweep.n = { from = 1, to = 9, step = 0 }", "above 0"),
        ("sweep.n = { from = 1, to = 9, factor = 1 }", "above 1"),
        (
            "sweep.n = { from = 1, to = 9000000000000000000, step = 1 }",
            "limit of 10000",
        ),
    ];
    let product = [(
        "workloads = 'matmul/f32/{m}x{n}x1'\nsweep.n = { from = 1, to = 999, step = 1 }",
        "limit of 10000",
    )];
    for (start, cases) in [
        ("peers = false\n", &top[..]),
        ("[[bench]]\nworkloads = 'saxpy/f32/{n}'", &entry),
        (
            "[[bench]]\nsweep.m = { from = 1, to = 999, step = 1 }",
            &product,
        ),
    ] {
        for (line, cause) in cases {
            let Err(Failure::Usage(message)) = read(format!("{start}\n{line}")) else {
                panic!("{line} is accepted");
            };
            assert!(
                message.contains("line 3: ") && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn an_empty_or_huge_file_is_refused() {
    let huge = "#".repeat(3 << 20);
    for (text, cause) in [
        ("", "is empty"),
        ("workloads = []", "is empty"),
        (&huge, "2 MiB"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
