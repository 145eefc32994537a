//! `crosskern devices`

use libtest_mimic::Trial;
use serde_json::Value;

use crate::sandbox::{Sandbox, list, mentions, text};

pub fn trials() -> Vec<Trial> {
    crate::trials![text_and_json_show_the_same_devices_and_absences]
}

fn text_and_json_show_the_same_devices_and_absences() {
    let sandbox = Sandbox::without_drivers();
    let plain = sandbox.run("devices", 0).stdout;
    let json: Value = serde_json::from_str(&sandbox.run("devices --json", 0).stdout).unwrap();
    let [cpu] = list(&json["devices"]) else {
        panic!("{json}");
    };
    assert_eq!(cpu["id"], "cpu:0");
    assert!(cpu["limits"]["memory_bytes"].as_u64() > Some(0));
    assert!(!list(&cpu["kernels"]["f32"]).is_empty());
    mentions(
        &plain,
        &[
            "cpu:0",
            text(&cpu["name"]),
            "memory",
            "bf16 c32 c64 f16 f32 f64",
        ],
    );

    let absent = list(&json["unavailable"]);
    let backends: Vec<_> = absent.iter().map(|entry| text(&entry["backend"])).collect();
    assert_eq!(backends, ["cuda", "opencl", "wgpu"]);
    for entry in absent {
        mentions(&plain, &[text(&entry["reason"])]);
    }
}
