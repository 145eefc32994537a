//! `crosskern tune`

use libtest_mimic::Trial;

use crate::sandbox::{Sandbox, mentions, row, text};

const MATMUL: &str = "matmul/f32/8x8x20000";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        bench_says_whether_a_winner_is_used,
        a_complex_product_is_tuned,
        a_formula_without_a_product_has_nothing_to_tune,
        tuning_without_a_cache_is_refused,
    ]
}

fn bench_says_whether_a_winner_is_used() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    let printed = sandbox.run(&format!("tune {MATMUL} -d cpu --budget 1"), 0);
    mentions(&printed.stdout, &[MATMUL, "default", "winner", "Cache"]);
    // Whether anything wins depends on the machine.
    let has_winner = !printed.stdout.contains("the default stays");
    let (_, run) = sandbox.bench(&format!("{MATMUL} -d cpu --hot"), 0);
    let configuration = text(&row(&run, MATMUL, "tuned", "ok")["configuration"]);
    assert_eq!(configuration.ends_with("autotuned"), has_winner);
    let removed = format!("winners {}", usize::from(has_winner));
    mentions(&sandbox.run("tune --clear", 0).stdout, &[&removed]);
}

fn a_complex_product_is_tuned() {
    let (sandbox, product) = (
        Sandbox::new().set("CROSSKERN_CACHE", "cache"),
        "matmul/c32/8x8x900",
    );
    let printed = sandbox.run(&format!("tune {product} -d cpu --budget 0.1"), 0);
    mentions(&printed.stdout, &[product, "candidates", "winner"]);
    let (_, run) = sandbox.bench(&format!("{product} -d cpu --hot"), 0);
    let configuration = text(&row(&run, product, "tuned", "ok")["configuration"]);
    assert_eq!(
        configuration.ends_with("autotuned"),
        !printed.stdout.contains("the default stays")
    );
}

fn a_formula_without_a_product_has_nothing_to_tune() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    let printed = sandbox.run("tune gelu/f32/1000 -d cpu", 0);
    mentions(&printed.stdout, &["nothing to tune", "the default stays"]);
}

fn tuning_without_a_cache_is_refused() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "off");
    let printed = sandbox.run(&format!("tune {MATMUL} -d cpu"), 2);
    mentions(&printed.stderr, &["off", "CROSSKERN_CACHE"]);
}
