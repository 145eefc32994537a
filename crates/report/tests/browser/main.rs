//! The HTML report in Chromium, which is `CROSSKERN_CHROMIUM` or else found on the `PATH`.

#[path = "../../../core/tests/contract/require.rs"]
mod require;
#[path = "../html/runs.rs"]
mod runs;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};

const NAMES: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // The probe reads the documents of its frames.
    "--allow-file-access-from-files",
    "--dump-dom",
];

/// A name, and a check of what `probe.html` saw.
type Check = (&'static str, fn(&Value));

const CHECKS: [Check; 8] = [
    ("fits_a_narrow_screen", |seen| {
        assert_eq!(seen["light"]["overflow"], 0);
        assert_eq!(seen["large"]["overflow"], 0);
    }),
    ("follows_light_and_dark", |seen| {
        let contrast =
            |it: &Value| it["background"].as_f64().unwrap() - it["text"].as_f64().unwrap();
        assert!(contrast(&seen["light"]) > 150.0 && contrast(&seen["dark"]) < -150.0);
        assert_ne!(seen["light"]["mark"], seen["dark"]["mark"]);
    }),
    ("shows_names_as_text", |seen| {
        assert_eq!(seen["light"]["planted"], 0);
        assert_eq!(seen["light"]["workload"], runs::HOSTILE);
        assert!(
            seen["light"]["tip"]
                .as_str()
                .unwrap()
                .contains(runs::HOSTILE)
        );
    }),
    ("refers_to_nothing_outside", |seen| {
        assert_eq!(seen["light"]["external"], 0);
        let policy = seen["light"]["policy"].as_str().unwrap();
        assert!(policy.starts_with("default-src 'none';"));
    }),
    ("filters_2000_rows", |seen| {
        let hint = "does the policy in page.html hold the hash of filter.js?";
        assert_eq!(seen["large"]["has_filter"], true, "{hint}");
        assert_eq!(seen["large"]["rows"], json!([500, 1, 0, 500]));
    }),
    (
        "keeps_the_header_in_view_as_only_the_page_scrolls",
        |seen| {
            assert_eq!(
                [
                    &seen["large"]["inner_scrollers"],
                    &seen["desktop"]["inner_scrollers"]
                ],
                [0, 0]
            );
            assert!(seen["desktop"]["header"].as_f64().unwrap().abs() < 2.0);
        },
    ),
    ("has_a_picture_on_the_first_screen", |seen| {
        assert!((1.0..720.0).contains(&seen["desktop"]["picture"].as_f64().unwrap()));
    }),
    ("reads_without_scripts", |seen| {
        assert_eq!(seen["scriptless"]["has_filter"], false);
        assert_eq!(seen["scriptless"]["rows"][0], 2);
    }),
];

fn main() -> ExitCode {
    let trials = match find() {
        Some(browser) => {
            let seen = Arc::new(OnceLock::new());
            let trial = |(name, check): Check| {
                let (browser, seen) = (browser.clone(), Arc::clone(&seen));
                Trial::test(format!("chromium::{name}"), move || {
                    check(seen.get_or_init(|| probe(&browser)));
                    Ok(())
                })
            };
            CHECKS.map(trial).into()
        }
        None => vec![require::absent(
            "chromium",
            "not on the PATH; install it, or set CROSSKERN_CHROMIUM",
        )],
    };
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn find() -> Option<PathBuf> {
    if let Some(own) = env::var_os("CROSSKERN_CHROMIUM").filter(|it| !it.is_empty()) {
        return Some(own.into());
    }
    let path = env::var_os("PATH")?;
    let mut files = env::split_paths(&path).flat_map(|folder| NAMES.map(|it| folder.join(it)));
    files.find(|file| file.is_file())
}

fn probe(browser: &Path) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("hostile.html", &runs::html(runs::named(runs::HOSTILE)));
    write("large.html", &runs::html(vec![runs::large(500)]));
    write("probe.html", include_str!("probe.html"));
    let profile = folder.path().join("profile");
    let user = Command::new("id").arg("-u").output();
    // Chromium refuses to start as root with its sandbox on.
    let is_root = user.is_ok_and(|it| it.stdout.trim_ascii() == b"0");
    let output = Command::new(browser)
        .args(FLAGS)
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.display()))
        .arg(format!("file://{}/probe.html", folder.path().display()))
        .output()
        .unwrap_or_else(|error| panic!("{} does not start: {error}", browser.display()));
    let [page, log] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let json = (page.split_once("<pre>")).and_then(|it| it.1.split_once("</pre>"));
    let seen = json.and_then(|it| serde_json::from_str(it.0).ok());
    seen.unwrap_or_else(|| panic!("the probe saw nothing ({}): {log}", output.status))
}
