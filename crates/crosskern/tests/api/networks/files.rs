//! Network files and saved plans.

use super::*;

/// Files of version 1, which every later release must read.
const PLAN: &str = r#"{"crosskern_plan":1,"inputs":[["a","7"],["7","long word"],["long word","a"]],"output":[],"size_dict":{"a":2,"7":4,"long word":3},"path":[[0,1],[1,0]],"sliced":["7"],"parts":{"7":2}}"#;
const SHARE: &[u8] = include_bytes!("version-1.share");

#[test]
fn a_plan_and_a_share_of_version_1_still_fit_each_other() -> Result<()> {
    let (dev, network) = (cpu(), Network::from_json(PLAN)?);
    let plan = plan::<f64>(&dev, &network, PlanOptions::new())?;
    assert_eq!(plan.network().to_json(), PLAN);
    let operands: Vec<_> = network
        .shapes()
        .into_iter()
        .map(|shape| dev.full(2.0, shape))
        .collect::<Result<_>>()?;
    let own = shares(&plan, &Vec::from_iter(&operands), 2)?;
    assert_eq!(
        Share::combine([&Share::from_bytes(SHARE)?, &own[1]])?.to_vec::<f64>()?,
        [192.0]
    );
    Ok(())
}

#[test]
fn a_saved_plan_is_the_same_elsewhere_or_is_sliced_further() -> Result<()> {
    let (network, _) = clique(&cpu(), 18)?;
    let made = plan::<f64>(&cpu(), &network, PlanOptions::new().largest_tensor(6000))?;
    let (small, loaded) = (cpu(), Network::from_json(&made.network().to_json())?);
    assert_eq!(
        plan::<f64>(&small, &loaded, PlanOptions::new())?.steps(),
        made.steps()
    );
    small.set_memory_budget(350_000);
    assert!(plan::<f64>(&small, &loaded, PlanOptions::new())?.slices() > made.slices());
    Ok(())
}

#[test]
fn a_file_as_python_writes_it_is_the_same() -> Result<()> {
    let plain = r#"{"inputs": [["a","b"], ["b"]], "output": ["a"], "size_dict": {"a": 2, "b": 3}, "path": [[0,1]], "sliced": ["b"]}"#;
    let other = r#"{"inputs": ["ab", "b"], "output": "a", "size_dict": {"a": 2.0, "b": 3}, "path": ["einsum_path", [0,1]],
            "sliced_inds": {"b": [true, "b", 3, null]}}"#;
    assert_eq!(Network::from_json(other)?, Network::from_json(plain)?);
    assert_eq!(
        Network::from_json(&plain.replace(r#"["b"]}"#, "null}"))?.order(),
        Some(&EinsumOrder::new([[0, 1]]))
    );
    Ok(())
}

#[test]
fn a_bad_file_names_its_fault() {
    for (old, new, cause) in [
        (":1,", ":2,", "version 2"),
        (r#""a":2,"#, "", "no size for label a"),
        (r#""a":2,"#, r#""a":2,"a":3,"#, "as 2 and as 3"),
        (
            r#""a":2,"#,
            r#""a":-2,"#,
            "size_dict.a: -2 is no whole number",
        ),
        (r#""output":[]"#, r#""output":["z"]"#, "label z"),
        (
            r#""output":[]"#,
            r#""output":[],"shapes":[[2,4],[5,3],[3,2]]"#,
            "but size 5",
        ),
        (",[1,0]]", "]", "no step takes operand 2"),
        (r#"{"7":2}"#, r#"{"7":3}"#, "not 3 equal parts"),
        ("}}", "}", "EOF"),
    ] {
        assert_refused(Network::from_json(&PLAN.replace(old, new)), &[cause]);
    }
}
