//! Files that were written once stay readable, and damaged ones are refused.

use std::fs;
use std::path::Path;

use crosskern_report::{FileError, Measurement, Outcome, Replacement, Run, TUNED};

/// A file of format 1 with invented, round figures. It never changes.
const FORMAT_1: &str = include_str!("format-1.json");

fn read(bytes: impl AsRef<[u8]>) -> Result<Run, FileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Run::read(file.path())
}

fn write(run: &Run, path: &Path) {
    let mut next = Replacement::of(path).unwrap();
    run.write_to(next.file()).unwrap();
    next.commit().unwrap();
}

#[test]
fn format_1_is_read_and_survives_writing() {
    let run = read(FORMAT_1).unwrap();
    let row = run.row("saxpy/f32/1000000", "cuda:0", TUNED).unwrap();
    assert_eq!(row.rate(), Some(12e6 / 8e-6));
    assert!(run.has_failures());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    fs::write(&path, "old").unwrap();
    write(&run, &path);
    assert_eq!(Run::read(&path).unwrap(), run);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn what_other_tools_add_changes_nothing() {
    let run = read(FORMAT_1).unwrap();
    let windows = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let extended = FORMAT_1.replace("{", r#"{"later": 1, "#);
    assert_eq!(read(&windows).unwrap(), run);
    assert_eq!(read(&wide).unwrap(), run);
    let unmarked = read(&wide[2..]).unwrap_err().to_string();
    assert!(unmarked.contains("save it as UTF-8"), "{unmarked}");
    let big: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read(big).unwrap(), run);
    assert_eq!(read(FORMAT_1.replace(": 1,", ": 1.0,")).unwrap(), run);
    for word in ["format", "results", "clock", "ok", "memory", "f32", "peers"] {
        let quoted = format!("\"{word}\"");
        let shouted = FORMAT_1.replace(&quoted, &quoted.to_uppercase());
        assert_eq!(read(shouted).unwrap(), run, "{word}");
    }
    assert_eq!(read(extended).unwrap().results, run.results);
}

#[test]
fn a_newer_or_damaged_file_is_refused_with_the_cause() {
    for (text, cause) in [
        (r#"{"format": 2, "results": "elsewhere"}"#, "has format 2"),
        (&FORMAT_1[..FORMAT_1.len() / 2], "is truncated"),
        (" \n", "is empty"),
        (&FORMAT_1.replace(": 8e-06", ": NaN"), "not JSON near `NaN,"),
        ("```json\n{}", "not JSON near ````json`"),
        (&FORMAT_1.replace("2026-01-02", "2/1/2026"), "`started`"),
        (r#"{"FORMAT": 2}"#, "has format 2"),
        (r#"{"format": 0, "results": []}"#, "no format 0"),
        (r#"{"Format": 1, "FORMAT": 1}"#, "another letter case"),
        (&FORMAT_1.replace("[7.84e-06", "[0"), "0 in `samples_s`"),
        (&FORMAT_1.replace(": 8e-06", ": -1"), "`median_s` -1"),
        (
            &FORMAT_1.replace("[0, 0, 0]", "[0]"),
            "but 1 `sample_rounds`",
        ),
        (&FORMAT_1.replace("kernel:small", "tuned"), "results[4]"),
        (&FORMAT_1.replace("wgpu:1", "wgpu:0"), "listed twice"),
        (&FORMAT_1.replace("0.0098, 0.01, 0.0102", ""), "is empty"),
        (r#"{"results": []}"#, "`format`"),
        (
            &FORMAT_1.replace("\"median_s\"", "\"mean_s\""),
            "`median_s`",
        ),
        (&FORMAT_1.replace("\"wrong\"", "\"fine\""), "`fine`"),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn variables_keep_their_letter_case() {
    let method = r#""METHOD": {"environment": {"Status": "A"}, "#;
    let run = read(FORMAT_1.replace(r#""method": {"#, method)).unwrap();
    assert_eq!(run.method.environment["Status"], "A");
}

#[test]
fn rows_are_found_after_any_change_to_them() {
    let mut run = read(FORMAT_1).unwrap();
    let find = |run: &Run| run.row("saxpy/f32/1000000", "cuda:0", TUNED).cloned();
    let first = find(&run).unwrap();
    run.results.reverse();
    assert_eq!(find(&run).as_ref(), Some(&first));
    run.results.pop();
    assert_eq!(find(&run), None);
    run.record(first.clone());
    assert_eq!(find(&run), Some(first));
}

#[test]
fn rounds_merge_and_one_wrong_round_takes_the_speed_away() {
    let mut run = read(FORMAT_1).unwrap();
    let mut row = run.results[0].clone();
    run.results.clear();
    let mut record = |outcome| {
        row.outcome = outcome;
        run.record(row.clone());
        assert_eq!(run.results.len(), 1);
        run.results[0].measurement().cloned()
    };
    let ok = |samples: &[f64], round| Outcome::Ok(Measurement::from_samples(samples.into(), round));
    record(ok(&[4.0, 1.0], 0));
    let both = record(ok(&[2.0], 1)).unwrap();
    assert_eq!((both.median_s, both.sample_rounds), (2.0, vec![0, 0, 1]));
    let reason = "element 3".into();
    assert_eq!(record(Outcome::Wrong { reason }), None);
    assert_eq!(record(ok(&[1.0], 3)), None);
}

#[test]
#[cfg(unix)]
fn a_replaced_file_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    write(&read(FORMAT_1).unwrap(), file.path());
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o640
    );
}
