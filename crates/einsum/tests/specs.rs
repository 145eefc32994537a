//! Parsing, binding and the messages for bad input.

use crosskern_einsum::{Error, Network, Result, Spec, is_label};
use proptest::prelude::*;

fn bind(spec: &str, shapes: &[&[usize]]) -> Result<Network> {
    Spec::parse(spec)?.bind(shapes)
}

fn message(spec: &str, shapes: &[&[usize]]) -> String {
    bind(spec, shapes).unwrap_err().to_string()
}

/// The quoted text and the mark under it.
fn marked(error: &Error) -> Vec<String> {
    error
        .to_string()
        .lines()
        .skip(1)
        .map(|line| line[2..].to_owned())
        .collect()
}

#[test]
fn the_implicit_output_is_the_ellipsis_then_single_labels_in_ascii_order() {
    for (text, explicit) in [
        ("b a,aC", "ba,aC->Cb"),
        ("z...a,ii", "z...a,ii->...az"),
        ("", "->"),
        (",", ",->"),
    ] {
        assert_eq!(Spec::parse(text).unwrap().to_string(), explicit);
    }
}

#[test]
fn ellipses_align_from_the_right_and_broadcast() {
    let network = bind("...ij,j...->i...", &[&[7, 1, 2, 3], &[3, 5]]).unwrap();
    assert_eq!(network.output_shape(), [2, 7, 5]);
    assert_eq!(network.shape(0), [7, 1, 2, 3]);
    assert_eq!(
        network.step_spec(&network.order(), 0),
        "...0 ...1 i j,j ...1->i ...0 ...1"
    );
}

#[test]
fn one_broadcasts_against_zero() {
    let network = bind("i,i->i", &[&[1], &[0]]).unwrap();
    assert_eq!(network.output_shape(), [0]);
    assert!(network.has_empty_label());
    assert_eq!(network.order().cost, 0);
}

#[test]
fn integer_labels_keep_their_names() {
    let spec = Spec::from_labels(&[[u32::MAX, 7], [7, 300]], None).unwrap();
    assert_eq!(spec.to_string(), "4294967295 7,7 300->300 4294967295");
    assert_eq!(spec.bind(&[[2, 3], [3, 4]]).unwrap().output_shape(), [4, 2]);
    assert_eq!(
        spec.bind_sizes("7=3,300=4,4294967295=2"),
        spec.bind(&[[2, 3], [3, 4]])
    );
    let refusal = |output: &[u32]| {
        Spec::from_labels(&[[1, 2]], Some(output))
            .unwrap_err()
            .to_string()
    };
    assert_eq!(refusal(&[3]), "output label 3 appears in no operand");
    assert_eq!(refusal(&[2, 2]), "label 2 appears twice in the output");
}

#[test]
fn a_spec_has_1_to_10000_operands() {
    assert_eq!(
        Spec::parse(&",".repeat(9999)).unwrap().operand_count(),
        10_000
    );
    assert_eq!(
        Spec::parse(&",".repeat(10_000)),
        Err(Error::OperandLimit { terms: 10_001 })
    );
    assert_eq!(
        Spec::from_labels(&[[0]; 0], None),
        Err(Error::OperandLimit { terms: 0 })
    );
}

#[test]
fn a_spec_and_a_list_of_sizes_have_up_to_4_mib() {
    let padded = |text: &str, bytes: usize| text.to_owned() + &" ".repeat(bytes - text.len());
    let spec = Spec::parse(&padded("ij", 4 << 20)).unwrap();
    assert_eq!(
        message(&padded("ij", 1 + (4 << 20)), &[]),
        "the einsum spec has 4194305 bytes, over the limit of 4194304"
    );
    let sized = |bytes: usize| spec.bind_sizes(&padded("i=2,j=3", bytes));
    assert_eq!(sized(4 << 20).unwrap().output_shape(), [2, 3]);
    assert_eq!(
        sized(1 + (4 << 20)).unwrap_err().to_string(),
        "the list of sizes has 4194305 bytes, over the limit of 4194304"
    );
}

#[test]
fn the_largest_spec_parses_and_prints_within_the_limit() {
    let term = format!("...{}", "\u{10000}".repeat(64));
    let spec = Spec::parse(&vec![term; 10_000].join(",")).unwrap();
    let network = spec.to_string().parse::<Spec>().unwrap();
    let network = network.bind(&vec![[1; 64]; 10_000]).unwrap();
    assert_eq!(network.order().steps.len(), 9999);
}

#[test]
fn operands_and_the_output_have_up_to_64_axes() {
    let labels: Vec<u32> = (0..65).collect();
    let full = Spec::from_labels(&[&labels[..64]], None).unwrap();
    assert_eq!(full.bind(&[[1; 64]]).unwrap().output_shape(), [1; 64]);
    let widest = bind("...,i", &[&[1; 63], &[2]]).unwrap();
    assert_eq!(widest.output().len(), 64);

    let halves = [&labels[..30], &labels[30..]];
    for (refused, whose) in [
        (
            Spec::parse(&format!("i,{}", "j".repeat(65))).err(),
            "operand 1",
        ),
        (Spec::from_labels(&[&labels], None).err(), "operand 0"),
        (bind("...", &[&[1; 65]]).err(), "operand 0"),
        (Spec::from_labels(&halves, None).err(), "the output"),
        (
            Spec::from_labels(&halves, Some(&labels)).err(),
            "the output",
        ),
        (bind("...,i", &[&[1; 64], &[2]]).err(), "the output"),
    ] {
        let message = format!("{whose} has 65 axes, over the limit of 64");
        assert_eq!(refused.unwrap().to_string(), message);
    }
}

#[test]
fn the_mark_is_under_the_fault() {
    for (spec, quoted, mark) in [
        ("ij,j%->i", "ij,j%->i", "    ^"),
        ("i- >i", "i- >i", " ^"),
        ("i->i,j", "i->i,j", "    ^"),
        ("i->i->", "i->i->", "    ^^"),
        ("...i...", "...i...", "    ^^^"),
        ("i..j", "i..j", " ^^"),
        ("ij -> j ...i j", "ij -> j ...i j", "             ^"),
        ("ij->ik", "ij->ik", "     ^"),
        ("i\tj\n", r"i\tj\n", " ^^"),
        ("ij»i", r"ij\u{bb}i", "  ^^^^^^"),
        ("×->×÷", r"\u{d7}->\u{d7}\u{f7}", "              ^^^^^^"),
    ] {
        assert_eq!(marked(&Spec::parse(spec).unwrap_err()), [quoted, mark]);
    }
}

#[test]
fn every_symbol_of_opt_einsum_is_a_label() {
    for code in (0xC0..0x3100).chain([0x4EAC, 0xE000, 0xFEFF, 0x1_0000]) {
        let label = char::from_u32(code).unwrap();
        let spec = Spec::parse(&format!("{label}z")).unwrap();
        assert_eq!(spec.to_string(), format!("{label}z->z{label}"));
        let network = spec.bind_sizes(&format!("z=2, {label} =3")).unwrap();
        assert_eq!(network.output_shape(), [2, 3], "{code:x}");
    }
}

#[test]
fn a_long_spec_is_cut_around_the_mark() {
    let lines = marked(&Spec::parse(&format!("{0}?{0}", "ab".repeat(200))).unwrap_err());
    assert!(lines[0].len() <= 78);
    assert_eq!(lines[0].find('?'), lines[1].find('^'));
}

#[test]
fn shapes_that_do_not_fit_are_explained() {
    assert_eq!(
        message("i,i,ji", &[&[2], &[1], &[5, 3]]),
        "label i has size 2 in operand 0 (axis 0) but size 3 in operand 2 (axis 1); sizes must be equal, or 1"
    );
    assert_eq!(
        message("i,ii", &[&[3], &[1, 3]]),
        "label i has size 1 in operand 1 (axis 0) but size 3 in operand 1 (axis 1); a diagonal needs equal sizes"
    );
    assert_eq!(
        message("i,j", &[&[2]]),
        "the spec `i,j->ij` takes 2 operands, but got 1"
    );
    assert_eq!(
        message("i,jk", &[&[2], &[3]]),
        "operand 1 has 1 axis (shape [3]), but its term `jk` has 2 labels\n  i,jk\n    ^^"
    );
    assert!(message("...i->i", &[&[2, 3]]).starts_with("the ellipsis stands for 1 axis,"));
}

#[test]
fn sizes_bind_by_label() {
    let spec = Spec::parse("ij,jk").unwrap();
    assert_eq!(
        spec.bind_sizes("k=0, i = 2,j=3"),
        spec.bind(&[[2, 3], [3, 0]])
    );
    assert_eq!(
        Spec::parse("")
            .unwrap()
            .bind_sizes("")
            .unwrap()
            .label_count(),
        0
    );
    for (list, problem) in [
        ("j=3", "no size is given for i, k"),
        ("i=2,x=3", "has no label `x`\n  i=2,x=3\n      ^^^"),
        ("i=2,i=2", "label i is given twice"),
        ("i=2,", "each entry is `label=size`"),
        ("i=-2", "the size of i must be a whole number"),
        ("i=99999999999999999999999", "the size of i is more than"),
    ] {
        let message = spec.bind_sizes(list).unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
    let error = Spec::parse("i,...i")
        .unwrap()
        .bind_sizes("i=2")
        .unwrap_err();
    assert_eq!(marked(&error), ["i,...i", "  ^^^^"]);
}

fn is_printable(error: &Error) -> bool {
    let message = error.to_string();
    let is_plain = |c: char| matches!(c, ' '..='~' | '\n') || (is_label(c) && !c.is_control());
    message.lines().count() <= 3 && message.chars().all(is_plain)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_parses_and_prints_back_or_is_refused(
        text in r"([abC ,]|\.\.\.|->){0,9}|([abC ,.>-]|(?s:.)){0,9}",
        shapes in prop::collection::vec(prop::collection::vec(0..3usize, 0..4), 10),
    ) {
        let network = Spec::parse(&text).and_then(|spec| {
            let printed = spec.to_string();
            assert_eq!(Spec::parse(&printed).unwrap().to_string(), printed);
            spec.bind(&shapes[..spec.operand_count()])
        });
        match network {
            Ok(network) => prop_assert_eq!(&network.order().steps.pop().unwrap().labels, network.output()),
            Err(error) => prop_assert!(is_printable(&error), "{error}"),
        }
    }

    #[test]
    fn any_list_of_sizes_binds_or_is_refused(list in r"(i=[0-9]|[ij=, 0-9]|(?s:.)){0,6}") {
        match Spec::parse("i").unwrap().bind_sizes(&list) {
            Ok(network) => prop_assert!(list.contains(&network.size(0).to_string())),
            Err(error) => prop_assert!(is_printable(&error), "{error}"),
        }
    }
}
