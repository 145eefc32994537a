//! What the table says about a run whose figures can be checked in the head.

use crosskern_report::{Format, Measurement, Outcome, Report, Run, table};

fn run() -> Run {
    serde_json::from_str(include_str!("format-1.json")).unwrap()
}

/// For each line of the wide table that starts with `label`, its text under each device.
fn cells(run: &Run, label: &str) -> Vec<Vec<String>> {
    let tidy = |cell: &str| cell.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = table(run, 300);
    let lines = text.lines().filter(|line| line.contains('|'));
    let lines = lines.filter(|line| line.trim_start().starts_with(label));
    let cells = |line: &str| line.split('|').skip(1).map(tidy).collect();
    lines.map(cells).collect()
}

#[test]
fn a_row_has_its_figures_and_marks_and_a_wrong_one_has_none() {
    let run = run();
    assert_eq!(
        cells(&run, "clock"),
        [["host", "device", "mixed", "device"]]
    );
    let saxpy = &cells(&run, "saxpy")[0];
    assert_eq!(saxpy[0], "200 µs ±3.0% 60.0 GB/s !120%");
    assert_eq!(saxpy[2], "*10.0 µs ±3.0% 1.20 TB/s 60%");
    let matmul = &cells(&run, "matmul")[0];
    assert_eq!(matmul[1], "100 µs ±3.0% 20.0 TFLOP/s 40%");
    assert_eq!(matmul[3], "WRONG");
    let text = table(&run, 300);
    for part in [
        "! Above",
        "* On the host's",
        "cold",
        "wgpu:1: element 7 is 3",
    ] {
        assert!(text.contains(part), "{part}");
    }
}

#[test]
fn means_hold_us_against_the_faster_peer_of_each_workload() {
    // On the CPU: twice OpenBLAS on saxpy, and half of faer, the faster one, on matmul.
    assert_eq!(
        cells(&run(), "to peer"),
        [["1.00x (2)", "0.71x (2)", "", ""]]
    );
}

#[test]
fn only_the_same_card_is_held_against_cublas() {
    let mut run = run();
    assert_eq!(cells(&run, "to cuBLAS"), [["", "", "0.40x (2)", ""]]);
    // Without addresses, two cards of one name cannot be told apart.
    run.devices[1].pci_address = None;
    assert!(cells(&run, "to cuBLAS").is_empty());
    run.devices.pop();
    assert_eq!(cells(&run, "to cuBLAS"), [["", "", "0.40x (2)"]]);
}

#[test]
fn each_peer_on_the_card_has_its_mean_and_the_fastest_is_shown() {
    let mut run = run();
    let slower = Vec::from_iter(
        run.results
            .iter()
            .filter(|it| it.variant == "peer:cublas")
            .cloned(),
    );
    for mut row in slower {
        let Some(halved) = row.measurement().map(|it| it.median_s / 2.0) else {
            continue;
        };
        row.variant = "peer:torch-compile".into();
        row.outcome = Outcome::Ok(Measurement::from_samples(vec![halved], 0));
        run.record(row);
    }
    assert_eq!(cells(&run, "to cuBLAS")[0][2], "0.40x (2)");
    assert_eq!(cells(&run, "to torch.compile")[0][2], "0.20x (2)");
    assert!(table(&run, 300).contains("0.10x on wgpu:0 at matmul"));
}

#[test]
fn each_family_has_its_means_and_the_lowest_row_is_named() {
    let mut run = run();
    for row in &mut run.results {
        let operation = row.workload.split('/').next().map(String::from);
        (row.tags.id, row.tags.family) = (operation.clone(), operation);
        row.variant = row.variant.replace("cublas", "torch");
    }
    let on_wgpu = |label| -> Vec<_> { cells(&run, label).iter().map(|it| it[2].clone()).collect() };
    assert_eq!(
        on_wgpu("to PyTorch"),
        ["0.80x (1)", "0.20x (1)", "0.40x (2)"]
    );
    assert_eq!(on_wgpu("lowest").last().unwrap(), "0.20x");
    assert!(table(&run, 300).contains("0.20x on wgpu:0 at matmul"));
}

#[test]
fn the_median_and_the_lowest_ratio_stand_beside_the_mean() {
    let mut run = run();
    let model = run.results[0].clone();
    run.results = Default::default();
    for (n, ratio) in [0.5, 64.0, 2.0, 4.5].into_iter().enumerate() {
        for (variant, seconds) in [("tuned", 1.0), ("peer:other", ratio)] {
            let mut row = model.clone();
            (row.workload, row.variant) = (format!("saxpy/f32/{n}"), variant.into());
            row.device.clone_from(&run.devices[0].id);
            row.outcome = Outcome::Ok(Measurement::from_samples(vec![seconds], 0));
            run.record(row);
        }
    }
    let figures = ["to peer", "median", "lowest"].map(|it| cells(&run, it).remove(0).remove(0));
    assert_eq!(figures, ["4.12x (4)", "3.00x", "0.50x"]);
    let report = Report::new(vec![run], None, &Default::default()).unwrap();
    let page = report.render(Format::Html);
    for part in ["4.12x", "median: 3.00x", "lowest of 4: 0.50x"] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn complex_products_are_held_against_the_peak_of_their_parts() {
    let mut row = run().results[0].clone();
    row.outcome = Outcome::Ok(Measurement::from_samples(vec![1.0], 0));
    (row.work.flops, row.work.bound) = (2.0, crosskern_report::Bound::Compute);
    let ceilings = crosskern_report::Ceilings {
        flops_per_s: [("f32".into(), 8.0), ("f64".into(), 4.0)].into(),
        ..Default::default()
    };
    for (mode, share) in [("c32", Some(0.25)), ("c64", Some(0.5)), ("c32-split", None)] {
        row.workload = format!("matmul/{mode}/1x1x1");
        assert_eq!(row.share_of(&ceilings), share, "{mode}");
    }
}

#[test]
fn it_fits_its_width_and_prints_no_control_character() {
    let mut run = run();
    run.devices[0].peers[0].name = "\x1b[2J\n".into();
    run.devices[0].name = "\x1b[2J".into();
    for width in [80, 120, 300] {
        for line in table(&run, width).lines() {
            assert!(line.chars().count() <= width, "{line}");
            assert!(!line.contains(char::is_control), "{line:?}");
        }
    }
}

#[test]
fn a_row_without_ours_stands_under_its_own_workload() {
    let mut run = run();
    for (workload, variant) in [("saxpy/f32/77", "user:mine"), ("saxpy/f32/88", "peer:lone")] {
        let mut row = run.results[0].clone();
        (row.workload, row.variant) = (workload.into(), variant.into());
        run.record(row);
    }
    for width in [40, 100, 300] {
        let text = table(&run, width);
        let lines: Vec<_> = text.lines().collect();
        for (workload, variant) in [("saxpy/f32/77", "user:mine"), ("saxpy/f32/88", "peer:lone")] {
            let at = lines.iter().position(|it| it.contains(variant)).unwrap();
            let title = lines[..at].iter().rfind(|it| !it.starts_with(' ')).unwrap();
            assert!(title.starts_with(workload), "{text}");
        }
    }
    let report = Report::new(vec![run], None, &Default::default()).unwrap();
    let markdown = report.render(Format::Markdown);
    let line = markdown.lines().find(|it| it.contains("user:mine"));
    assert!(line.unwrap().starts_with("| `saxpy/f32/77` |"));
    let page = report.render(Format::Html);
    let results = page.split_once("<section id=\"results\">").unwrap().1;
    let line = results.split("<tr").find(|it| it.contains("user:mine"));
    assert!(line.unwrap().contains("saxpy/f32/<wbr>77"));
}
