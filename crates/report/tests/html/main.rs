//! What the HTML report says. `tests/browser` checks how it behaves.

mod runs;

use crosskern_report::{Ceilings, Measurement, Outcome, Run, Study, Work};
use runs::{HOSTILE, device, html, large, named, row, run};

fn section<'a>(page: &'a str, id: &str) -> &'a str {
    let (_, rest) = page
        .split_once(&format!("<section id=\"{id}\">"))
        .expect(id);
    rest.split_once("</section>").unwrap().0
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
}

#[test]
fn sections_come_in_the_order_of_interest() {
    let page = html(named("plain"));
    let ids = page.split("<section id=\"").skip(1);
    let ids: Vec<_> = ids.map(|it| it.split('"').next().unwrap()).collect();
    let expected =
        "wrong changed fastest regressed results rooflines sizes samples studies trends setting";
    assert_eq!(ids.join(" "), expected);
    assert_says(section(&page, "regressed"), &[">slower<", "2.000x"]);
    assert_says(
        section(&page, "trends"),
        &["+100.0%", "Time (% of the first)"],
    );
}

#[test]
fn names_stay_text() {
    let (plain, hostile) = (html(named("plain")), html(named(HOSTILE)));
    for mark in ['<', '>', '"'] {
        assert_eq!(hostile.matches(mark).count(), plain.matches(mark).count());
    }
}

#[test]
fn the_fastest_device_and_the_ratios_follow_from_the_times() {
    let rows = vec![
        row(1000, "cuda:0", "tuned", 4e-3),
        row(1000, "cuda:1", "kernel:own", 1e-3),
        row(1000, "cuda:1", "peer:other", 0.5e-3),
    ];
    let page = html(vec![run(1, ["cuda:0", "cuda:1"].map(device).into(), rows)]);
    let (winners, _) = section(&page, "fastest").split_once("</table>").unwrap();
    let parts = [
        "\"good\">cuda:1",
        "2.00 TFLOP/s",
        "4.00x the next",
        "cuda:0: 0.25x",
        "the best peer: 2.00x",
    ];
    assert_says(winners, &parts);
    let cell = [
        "\"best\"",
        "kernel:own",
        "0.5% of ceiling",
        "0.50x peer:other (500 µs)",
    ];
    assert_says(section(&page, "results"), &cell);
    assert_says(
        section(&page, "rooflines"),
        &["bf16 peak 400 TFLOP/s", "(FLOP/byte)"],
    );
}

#[test]
fn devices_within_three_percent_tie_and_machines_are_named() {
    let ids = ["cuda:0", "cuda:1", "cuda:2"];
    let rows = ids
        .into_iter()
        .zip([1.02e-3, 1e-3, 2e-3])
        .map(|(id, time)| row(1000, id, "tuned", time));
    let mut run = run(1, ids.map(device).into(), rows.collect());
    run.machine.hostname = "rack-7".into();
    let page = html(vec![run]);
    assert_says(
        section(&page, "fastest"),
        &[
            "Tie: cuda:0, cuda:1",
            "2.00x the next",
            "Card cuda:2 on rack-7",
        ],
    );
    assert_eq!(section(&page, "results").matches("\"best\"").count(), 2);
}

#[test]
fn a_wrong_row_has_no_speed_even_if_it_once_had() {
    let day = |day| {
        run(
            day,
            vec![device("cuda:0")],
            vec![row(8, "cuda:0", "tuned", 1e-3)],
        )
    };
    let mut last = day(3);
    last.results[0].outcome = Outcome::Wrong {
        reason: "3 is not 4".into(),
    };
    let page = html(vec![day(1), day(2), last]);
    assert_says(section(&page, "wrong"), &["3 is not 4"]);
    assert_says(section(&page, "regressed"), &[">now wrong<"]);
    assert_says(section(&page, "trends"), &[">wrong<"]);
    assert!(!section(&page, "results").contains(" ms"));
    for id in ["fastest", "rooflines", "sizes", "samples"] {
        assert!(!page.contains(&format!("id=\"{id}\"")), "{id}");
    }
}

#[test]
fn a_study_shows_where_the_time_went() {
    let mut copying = row(8, "cuda:0", Study::COPYING, 4.0);
    copying.tags.study = Some("saxpy-transfers".into());
    if let Outcome::Ok(times) = &mut copying.outcome {
        (times.phases.upload_s, times.phases.kernel_s) = (Some(3.0), Some(1.0));
    }
    let mut run = run(1, vec![device("cuda:0")], vec![copying]);
    run.studies.push(Study {
        name: "saxpy-transfers".into(),
        device: "cuda:0".into(),
        conclusions: vec!["Copies decide.".into()],
        ..Study::default()
    });
    let parts = [
        "Copies decide.",
        "upload 3.00 s",
        r#"x="75.00%" width="25.00%""#,
    ];
    assert_says(section(&html(vec![run]), "studies"), &parts);
}

#[test]
fn degenerate_data_gives_finite_figures() {
    assert_says(&html(vec![Run::default()]), &["No result was measured."]);
    assert_says(&html(Vec::new()), &["No result was measured."]);
    for ceiling in [None, Some(0.0), Some(1e12)] {
        let mut card = device("cuda:0");
        card.ceilings = Ceilings {
            bytes_per_s: ceiling,
            ..Ceilings::default()
        };
        let times = [(1, 1e-3), (2, 0.0), (3, 1.0), (4, 1.0), (5, 1.0)];
        let mut rows = times.map(|(n, time)| row(n, "cuda:0", "tuned", time));
        rows[2].work = Work::default();
        rows[3].outcome = Outcome::Ok(Measurement::from_samples(vec![1.0], 0));
        rows[4].outcome = Outcome::Ok(Measurement::default());
        for rows in rows.chunks(1).chain([&rows[..]]) {
            let page = html(
                [1, 2]
                    .map(|day| run(day, vec![card.clone()], rows.into()))
                    .into(),
            );
            assert!(!page.contains("NaN") && !page.contains("inf"), "{page}");
        }
    }
}

#[test]
fn ten_thousand_rows_make_a_small_file() {
    let page = html(vec![large(2500)]);
    assert_eq!(section(&page, "results").matches("<tr>").count(), 2501);
    assert_says(section(&page, "samples"), &["The 1000 noisiest of 10000"]);
    assert!(page.len() < 4 << 20, "{} bytes", page.len());
}
