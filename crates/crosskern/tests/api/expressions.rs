//! Expressions as users write them. The conformance suite has their values on every device.

use crosskern::{
    AnyTensor, Device, Error, Expr, Precision, Result, Tensor, bf16, concat, einsum, f16, stack,
};

use crate::fixtures::{assert_refused, counting, cpu};

fn launches<T: crosskern::Storable>(dev: &Device, expr: &Expr<T>) -> Result<usize> {
    Ok(dev.record(|| expr.eval().map(drop))?.launches())
}

#[test]
fn operators_take_tensors_expressions_and_numbers_on_either_side() -> Result<()> {
    let x = cpu().upload(&[1.0_f32, 2.0], [2])?;
    let all = (10.0 - &x) / 2 + &x * x.expr() - 4.0 / -&x + x.clone().expr().powi(3) * 2_u8;
    assert_eq!(all.eval()?.to_vec()?, [11.5, 26.0]);
    let n = x.device().upload(&[7_i32, -7], [2])?;
    assert_eq!(
        (100 * (&n / 2) + &n % 4 + &n / 0).eval()?.to_vec()?,
        [303, -303]
    );
    assert_eq!(((&n & 3) | (!&n ^ -1) & 8).eval()?.to_vec()?, [3, 9]);
    assert_eq!(
        (!n.expr().gt(0) | n.expr().eq(8)).eval()?.to_vec()?,
        [false, true]
    );
    assert_eq!(n.expr().powi(0).eval()?.to_vec()?, [1, 1]);
    Ok(())
}

#[test]
fn each_method_reaches_its_own_function() -> Result<()> {
    let x = cpu().upload(&[1.5_f64], [])?.expr();
    let v = 1.5_f64;
    let floats = [
        (x.floor(), 1.0),
        (x.ceil(), 2.0),
        ((&x + 1).round(), 2.0),
        ((-&x).trunc(), -1.0),
        ((-&x).abs(), v),
        (x.sqrt(), v.sqrt()),
        (x.rsqrt(), 1.0 / v.sqrt()),
        (x.exp(), v.exp()),
        (x.exp_m1(), v.exp_m1()),
        (x.ln(), v.ln()),
        (x.ln_1p(), v.ln_1p()),
        (x.log2(), v.log2()),
        (x.log10(), v.log10()),
        (x.pow(2.5), v.powf(2.5)),
        (x.sin(), v.sin()),
        (x.cos(), v.cos()),
        (x.tan(), v.tan()),
        (x.tanh(), v.tanh()),
        (x.sigmoid(), 1.0 / (1.0 + (-v).exp())),
        (x.erf(), 0.966_105_146_475_310_8),
        (x.clamp(0, 1), 1.0),
        (x.clamp(2, 3), 2.0),
        (x.square(), 2.25),
    ];
    for (expr, right) in floats {
        assert!((expr.eval()?.item()? - right).abs() < 1e-14, "{expr}");
    }
    let y = x.eval()?.device().upload(&[1.0, v, 2.0, f64::NAN], [4])?;
    let conditions = [
        x.lt(&y),
        x.le(&y),
        x.gt(&y),
        x.ge(&y),
        x.eq(&y),
        x.ne(&y),
        y.expr().is_nan(),
    ];
    for (expr, right) in conditions
        .iter()
        .zip(["0010", "0110", "1000", "1100", "0100", "1011", "0001"])
    {
        assert_eq!(
            expr.eval()?.to_vec()?,
            Vec::from_iter(right.chars().map(|it| it == '1')),
            "{expr}"
        );
    }
    Ok(())
}

#[test]
fn sixteen_bit_values_are_rounded_only_by_a_store_or_a_cast() -> Result<()> {
    let dev = cpu();
    let d = dev.full(f16::from_f32(300.0), [4])?;
    assert_eq!((&d * &d).mean(0).sqrt().eval()?.item()?.to_f32(), 300.0);
    assert!(
        (&d * &d)
            .cast::<f16>()
            .sqrt()
            .max(0)
            .eval()?
            .item()?
            .is_infinite()
    );
    assert_eq!((&d * &d).matmul(&d / 1e6).eval()?.item()?.to_f32(), 108.0);
    let one = dev.full(bf16::ONE, [])?;
    assert_eq!(
        ((&one + 1e-3 - 1.0).cast::<f32>() * 1e3)
            .round()
            .eval()?
            .item()?,
        1.0
    );
    Ok(())
}

#[test]
fn reductions_take_any_axes() -> Result<()> {
    let dev = cpu();
    let x = counting(&dev, &[2, 3, 2]).flip(1)?.expr();
    assert_eq!(x.sum([0, 2]).eval()?.to_vec()?, [30.0, 22.0, 14.0]);
    assert_eq!(x.min(1..).eval()?.to_vec()?, [0.0, 6.0]);
    assert_eq!(x.mean(&[0, 1][..]).shape()?, [1, 1, 2]);
    assert_eq!(
        (x.argmax(..).eval()?.item()?, x.argmin(0..3).eval()?.item()?),
        (7, 4)
    );
    assert_eq!(x.gt(2).sum(..).eval()?.item()?, 9_i64);
    assert_eq!(x.sum(3..).shape()?, [2, 3, 2]);
    assert_refused(x.sum(4..).eval(), &["sum", "no axis 4"]);
    assert_refused(x.max([1, 1]).eval(), &["max", "axis 1 is named twice"]);
    assert_refused(x.sum(0..usize::MAX).eval(), &["no axis 3"]);
    let none = dev.zeros::<f32>([2, 0])?.expr();
    assert_eq!((none.sum(1) + 1).eval()?.to_vec()?, [1.0, 1.0]);
    assert!(none.mean(..).eval()?.item()?.is_nan());
    assert_refused(none.argmin(1).eval(), &["argmin", "empty"]);
    Ok(())
}

#[test]
fn views_of_an_expression_agree_with_those_of_its_result() -> Result<()> {
    let value = &counting(&cpu(), &[2, 1, 3]) + 1;
    let stored = value.eval()?;
    let pairs = [
        (value.t(), stored.t()),
        (value.permute([2, 0, 1]), stored.permute([2, 0, 1])?),
        (
            value.broadcast_to([2, 2, 4, 3]),
            stored.broadcast_to([2, 2, 4, 3])?,
        ),
        (value.squeeze(1).unsqueeze(2), stored.reshape([2, 3, 1])?),
    ];
    for (view, right) in pairs {
        assert_eq!(
            (view.shape()?, view.eval()?.to_vec()?),
            (right.shape(), right.to_vec()?)
        );
    }
    assert_refused(value.squeeze(0).eval(), &["squeeze", "[2, 1, 3]"]);
    Ok(())
}

#[test]
fn rows_stencils_and_small_products_are_one_launch() -> Result<()> {
    let dev = cpu();
    let x = counting(&dev, &[6, 40]);
    let d = &x - x.expr().mean(1);
    assert_eq!(
        launches(&dev, &(&d * (d.square().mean(1) + 1e-5).rsqrt()))?,
        1
    );
    let second = &x.slice(1, 2..)? - 2.0 * &x.slice(1, 1..39)? + x.slice(1, ..38)?;
    assert_eq!(
        (launches(&dev, &second)?, second.eval()?.to_vec()?),
        (1, vec![0.0; 228])
    );
    assert_eq!(
        launches(&dev, &(x.expr().matmul(x.select(0, 0)?) + 1).tanh())?,
        1
    );
    assert_eq!(
        launches(&dev, &(&x - x.expr().mean(0) - x.expr().mean(1)))?,
        2
    );
    Ok(())
}

#[test]
fn an_einsum_in_an_expression_is_the_einsum() -> Result<()> {
    let dev = cpu();
    let (a, b) = (counting(&dev, &[3, 3]), counting(&dev, &[1, 3]));
    let cases: [(&str, &[&Tensor<f32>]); 6] = [
        ("ii", &[&a]),
        ("ii->i", &[&a]),
        ("ij,kl->lj", &[&a, &b]),
        ("ij,ij->ji", &[&a, &b]),
        ("ij,jk,lk->il", &[&a, &a, &b]),
        ("ij,jk", &[&a.slice(1, ..0)?, &a.slice(0, ..0)?]),
    ];
    for (subscripts, operands) in cases {
        let found = (Expr::einsum(subscripts, operands.iter().map(|&it| it + 0)) * 1).eval()?;
        let right = einsum(subscripts, operands)?;
        assert_eq!(
            (found.shape(), found.to_vec()?),
            (right.shape(), right.to_vec()?),
            "{subscripts}"
        );
    }
    assert_refused(Expr::einsum("ijl,jk", [&a, &b]).eval(), &["einsum"]);
    assert_refused(
        a.expr().matmul_in(&a, Precision::Tf32).eval(),
        &["unsupported"],
    );
    Ok(())
}

#[test]
fn an_assignment_reads_everything_before_it_writes() -> Result<()> {
    let dev = cpu();
    let n = 300;
    let mut x = counting(&dev, &[n, n]);
    let before = x.copy()?;
    x.assign(x.t())?;
    assert_eq!(x.to_vec()?, before.t().to_vec()?);
    x.assign(&x - x.select(0, 0)?)?;
    assert_eq!(x.select(1, 7)?.to_vec()?, counting(&dev, &[n]).to_vec()?);
    x.assign(x.expr().matmul(&dev.full(1.0, [n, n])?) / n as f32 + &x)?;
    assert_eq!(x.select(0, 5)?.to_vec()?, vec![10.0; n]);
    assert_eq!(dev.record(|| x.assign(&x * &x))?.launches(), 1);
    assert!(matches!(
        x.broadcast_to([2, n, n])?.assign(1),
        Err(Error::Overlap { .. })
    ));
    assert_refused(
        x.select(0, 0)?.assign(&before),
        &["assign", "[300, 300]", "[300]"],
    );
    Ok(())
}

#[test]
fn integers_are_exact_or_refused() -> Result<()> {
    let dev = cpu();
    let large = dev.full(i64::MAX - 1, [2])?;
    assert_eq!((&large - (i64::MAX - 4)).eval()?.to_vec()?, [3, 3]);
    assert_eq!(
        large.dot(&dev.upload(&[2, -1], [2])?)?.item()?,
        i64::MAX - 1
    );
    let mut bytes = dev.upload(&[200_u8, 100], [2])?;
    assert_eq!(((&bytes + 100) / 2).eval()?.to_vec()?, [22, 100]);
    assert_eq!(bytes.expr().sum(0).eval()?.item()?, 300);
    assert_eq!(bytes.to_string(), "[200, 100]");
    assert_refused(bytes.sum(), &["would wrap around", "i64"]);
    assert_refused((&bytes + 256).eval(), &["u8 cannot hold the number 256"]);
    assert_refused((&large * 0.5).eval(), &["i64 cannot hold the number 0.5"]);
    assert_refused((&large * 2_f64.powi(63)).eval(), &["cannot hold"]);
    assert_refused(bytes.scale(1.5), &["scale", "cannot hold"]);
    assert_refused(bytes.exp(), &["cpu:0", "exp", "u8", "cast"]);
    for meaningless in [bytes.exp(), bytes.sum(), bytes.sum_axis(0)] {
        assert!(matches!(meaningless, Err(Error::Unsupported { .. })));
    }
    let paths = dev.upload(&[false, true, true, true], [2, 2])?;
    assert_eq!(
        einsum("ij,jk", &[&paths, &paths])?.to_string(),
        "[[true, true],\n [true, true]]"
    );
    Ok(())
}

#[test]
fn an_index_out_of_range_writes_nothing() -> Result<()> {
    let dev = cpu();
    let (table, mut row) = (counting(&dev, &[3, 2]), dev.zeros([2])?);
    for wrong in [3, -1, i64::MIN, 1 << 32] {
        let refusal = row.assign(table.expr().take(0, dev.full(wrong, [])?));
        assert_refused(refusal, &["take", &format!("index {wrong} "), "size 3"]);
    }
    assert_eq!(row.to_vec()?, [0.0; 2]);
    assert_eq!(
        table.take(1, &dev.upload(&[1_u8], [1, 1])?)?.shape(),
        [3, 1, 1]
    );
    assert!(
        table
            .slice(0, ..0)?
            .take(0, &dev.zeros::<i32>([0])?)?
            .is_empty()
    );

    let mut at = dev.zeros::<i32>([])?;
    let step = dev.record(|| {
        row.assign(table.expr().take(0, &at))?;
        at.assign((&at + 1) % 4)
    })?;
    step.replay(3)?;
    assert_eq!(row.to_vec()?, [4.0, 5.0]);
    assert_refused(step.replay(2), &["index 3 "]);
    step.replay(1)?;
    assert_eq!(row.to_vec()?, [2.0, 3.0]);
    Ok(())
}

#[test]
fn tensors_join_along_any_axis() -> Result<()> {
    let dev = cpu();
    let x = counting(&dev, &[2, 2]);
    let joined = concat(&[&x.t(), &x.slice(1, ..0)?, &x.slice(1, 1..)?], 1)?;
    assert_eq!(joined.to_vec()?, [0.0, 2.0, 1.0, 1.0, 3.0, 3.0]);
    assert_eq!(
        stack(&[&x, &x.t()], 2)?.to_vec()?,
        [0.0, 0.0, 1.0, 2.0, 2.0, 1.0, 3.0, 3.0]
    );
    assert_refused(concat(&[&x, &joined], 0), &["concat", "tensor 1", "[2, 3]"]);
    assert_refused(concat(&[&x], 2), &["no axis 2"]);
    assert_refused(stack(&[&x, &joined], 1), &["stack", "tensor 1"]);
    assert_refused(stack::<f32>(&[], 0), &["no tensor"]);
    assert!(matches!(
        concat(&[&x, &counting(&cpu(), &[2, 2])], 0),
        Err(Error::WrongDevice { .. })
    ));
    Ok(())
}

#[test]
fn mistakes_surface_at_the_evaluation() -> Result<()> {
    let x = counting(&cpu(), &[2, 3]);
    let wrong = (&x + x.t()).exp().sum(0) * 2;
    assert_refused(wrong.eval(), &["add", "[2, 3] and [3, 2]"]);
    assert!(wrong.to_string().contains("do not broadcast") && wrong.shape().is_err());
    assert!(matches!(
        (&x + counting(&cpu(), &[3])).eval(),
        Err(Error::WrongDevice { .. })
    ));
    assert_refused(
        crosskern::IntoExpr::<f32>::into_expr(1.0).eval(),
        &["no device"],
    );
    assert_refused(
        Tensor::<i32>::try_from(AnyTensor::from(x)),
        &["holds f32, not i32"],
    );
    Ok(())
}

#[test]
fn the_size_of_an_expression_is_limited() -> Result<()> {
    let dev = cpu();
    let x = dev.full(1.0_f64, [3])?;
    let doubled = |times| (0..times).fold(x.expr(), |sum, _| &sum + &sum);
    assert_eq!(doubled(511).eval()?.to_vec()?, [2_f64.powi(511); 3]);
    assert_refused(doubled(1_000_000).eval(), &["over 512", "evaluate a part"]);
    let many: Vec<_> = (0..300)
        .map(|nth| dev.full(f64::from(nth), &[2; 9][..nth as usize % 10]))
        .collect::<Result<_>>()?;
    let total = |count: usize| {
        many[1..count]
            .iter()
            .fold(many[0].expr(), |sum, it| sum + it.t())
    };
    assert_eq!(total(256).max(..).shape()?, [1; 9]);
    assert_eq!(total(256).eval()?.to_vec()?, [32_640.0; 512]);
    assert_refused(total(300).eval(), &["over 512"]);
    Ok(())
}

#[test]
fn a_trace_and_the_source_name_the_users_operations() -> Result<()> {
    let dev = cpu();
    let x = counting(&dev, &[2, 3]);
    let expr = (&x - x.expr().max(1)).exp().gt(0.5).where_(-&x, 1);
    assert!(
        expr.kernel_source()?
            .starts_with("// For max, sub, exp, gt, neg, where: kernel")
    );
    assert_eq!(
        expr.to_string(),
        "x0: f32[2, 3]\nwhere(exp(x0 - max(x0, axes=[1])) > 0.5, -x0, 1)"
    );
    assert_eq!(
        ((&x - (&x - 1.5)) * -2).to_string(),
        "x0: f32[2, 3]\n(x0 - (x0 - 1.5)) * -2"
    );
    dev.start_trace();
    expr.eval()?;
    assert!(
        dev.finish_trace()?
            .summary()
            .to_string()
            .contains("max, sub, exp, gt, neg, where")
    );
    Ok(())
}

#[test]
fn a_table_with_one_value_ignores_a_product_as_its_indices() -> Result<()> {
    let dev = cpu();
    let (a, b) = (dev.zeros::<i32>([2, 3])?, dev.zeros::<i32>([3, 2])?);
    let one = dev.upload(&[7], [1])?;
    for table in [one.broadcast_to([5])?, one] {
        let taken = table.expr().take(0, a.expr().matmul(&b));
        assert_eq!(taken.eval()?.to_vec()?, [7; 4]);
    }
    Ok(())
}

#[test]
fn casts_to_16_bits_round_once() -> Result<()> {
    let dev = cpu();
    let reals = dev.upload(&[2_049.000_000_1_f64, 2_050.999_999_9, 65_519.999_999], [3])?;
    let halves = reals.expr().cast::<crosskern::f16>().cast::<f32>();
    assert_eq!(halves.eval()?.to_vec()?, [2050.0, 2050.0, 65_504.0]);
    let wholes = dev.upload(&[(257 << 22) + 1, 1 - (259 << 22)], [2])?;
    let brains = wholes.expr().cast::<crosskern::bf16>().cast::<i32>();
    assert_eq!(brains.eval()?.to_vec()?, [258 << 22, -(258 << 22)]);
    Ok(())
}

#[test]
fn a_16_bit_index_is_not_rounded() -> Result<()> {
    let dev = cpu();
    let last = (dev.index::<crosskern::f16>([100_000], 0) - 99_998).max(0);
    assert_eq!(last.cast::<f32>().eval()?.item()?, 1.0);
    let last = (dev.index::<crosskern::bf16>([1000], 0) - 998).max(0);
    assert_eq!(last.cast::<f32>().eval()?.item()?, 1.0);
    Ok(())
}

#[test]
fn a_refused_assignment_leaves_no_check_in_a_recording() -> Result<()> {
    let dev = cpu();
    let (table, beyond) = (dev.zeros::<f32>([4])?, dev.upload(&[9, 9], [2])?);
    let mut out = dev.zeros::<f32>([1])?;
    let recording = dev.record(|| {
        assert_refused(out.assign(table.expr().take(0, &beyond)), &["[2]", "[1]"]);
        out.fill(1.0)
    })?;
    recording.replay(1)?;
    assert_eq!(out.item()?, 1.0);
    Ok(())
}

#[test]
fn an_assignment_drops_leading_axes_of_size_one() -> Result<()> {
    let dev = cpu();
    let x = dev.upload(&[1, 2, 3, 4], [2, 2])?.expr();
    let (mut columns, mut total) = (dev.zeros::<i32>([2])?, dev.zeros::<i32>([])?);
    columns.assign(x.sum(..1))?;
    total.assign(x.sum(0..=1))?;
    assert_eq!((columns.to_vec()?, total.item()?), (vec![4, 6], 10));
    assert_refused(columns.assign(x.sum(1)), &["[2, 1]", "[2]"]);
    Ok(())
}

#[test]
fn a_long_row_keeps_its_values_from_pass_to_pass() -> Result<()> {
    let x = cpu().index::<i64>([5000], 0).eval()?;
    let first = (&x * 3 + 1) * 2;
    let second = (&first - first.min(0)) * 2 + 1;
    let found = (&second + second.max(0)).eval()?.to_vec()?;
    assert_eq!(
        found,
        Vec::from_iter((0..5000).map(|it| 12 * (it + 4999) + 2))
    );
    Ok(())
}
