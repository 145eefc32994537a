//! The host time of a repeated small einsum or expression, with the allocation and the drop of its
//! result, and the time of an expression's first call.
//!
//! On a backend that does nothing, all of the time is the library's own. On a GPU it includes the
//! driver's, and on the CPU the kernels. Run it with
//! `CROSSKERN_CACHE=off cargo bench -p crosskern --features all --bench overhead`.

use std::hint::black_box;
use std::time::Instant;

use crosskern::backend::{Backend, RawLaunch};
use crosskern::{
    Device, DeviceInfo, EinsumPlan, Expr, Language, PlanOptions, Result, Source, Tensor, einsum,
};

/// Few enough that no queue fills up.
const CALLS: u32 = 200;
const SAMPLES: usize = 101;

/// Gets a GPU's plans, and drops them.
struct Null;

// SAFETY: its buffers hold nothing and its kernels do nothing, so no effect can be out of order.
unsafe impl Backend for Null {
    const NAME: &'static str = "null";

    type Buffer = ();
    type Kernel = ();
    type Recording = ();

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(vec![DeviceInfo::new(
            Self::NAME,
            0,
            "nothing",
            Language::CudaC,
        )])
    }

    fn open(_: &DeviceInfo) -> Result<Self> {
        Ok(Self)
    }

    fn alloc(&self, _: u64) -> Result<()> {
        Ok(())
    }

    unsafe fn upload(&self, (): &(), _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, (): &(), _: u64, data: &mut [u8]) -> Result<()> {
        data.fill(0);
        Ok(())
    }

    fn compile(&self, _: &Source) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        black_box(launches);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}

/// The median over samples of the microseconds that one call takes.
fn microseconds(device: &Device, call: impl Fn() -> Result<Tensor<f32>>) -> Result<f64> {
    let sample = |_| {
        device.sync()?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| black_box(call()).map(drop))?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS))
    };
    let mut samples: Vec<_> = (0..SAMPLES).map(sample).collect::<Result<_>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2])
}

fn einsums() -> Result<()> {
    let cases: [(&str, &[&[usize]]); 4] = [
        ("ik,kj->ij", &[&[8, 8], &[8, 8]]),
        ("...ik,...kj", &[&[2, 3, 4, 4], &[3, 4, 4]]),
        ("ab,bc,cd->ad", &[&[8, 8], &[8, 8], &[8, 8]]),
        ("abcde,efg,gdh->abcfh", &[&[2; 5], &[2; 3], &[2; 3]]),
    ];
    println!("device  {:22}  einsum (us)  plan.run (us)", "spec");
    for name in ["null", "cpu"] {
        let device = Device::open(name)?;
        for (spec, shapes) in cases {
            let tensors = shapes.iter().map(|shape| device.full(1.0, shape));
            let tensors: Vec<_> = tensors.collect::<Result<_>>()?;
            let operands = Vec::from_iter(&tensors);
            let plan = EinsumPlan::new(&device, spec, shapes, PlanOptions::new())?;
            let called = microseconds(&device, || einsum(black_box(spec), &operands))?;
            let planned = microseconds(&device, || plan.run(&operands))?;
            println!("{name:6}  {spec:22}  {called:11.2}  {planned:13.2}");
        }
    }
    Ok(())
}

/// An expression of a square matrix and a vector.
type Formula = fn(&Tensor<f32>, &Tensor<f32>) -> Expr<f32>;

fn gelu(x: Expr<f32>) -> Expr<f32> {
    0.5 * &x * (1.0 + (0.797_884_6 * (&x + 0.044715 * x.powi(3))).tanh())
}

const FORMULAS: [(&str, Formula); 5] = [
    ("x * v + 1", |x, v| x * v + 1),
    ("gelu", |x, _| gelu(x.expr())),
    ("softmax", |x, _| {
        let e = (x - x.expr().max(1)).exp();
        &e / e.sum(1)
    }),
    ("layer norm", |x, v| {
        let d = x - x.expr().mean(1);
        &d * (d.square().mean(1) + 1e-5).rsqrt() * v + v
    }),
    ("gelu(x x + v)", |x, v| gelu(x.expr().matmul(x) + v)),
];

fn expressions(device: &Device) -> Result<()> {
    let (x, v) = (
        device.upload(&[0.5; 256], [16, 16])?,
        device.upload(&[0.5; 16], [16])?,
    );
    for (name, formula) in FORMULAS {
        let start = Instant::now();
        formula(&x, &v).eval()?;
        device.sync()?;
        let first = start.elapsed().as_secs_f64();
        let built = microseconds(device, || formula(&x, &v).eval())?;
        let kept = formula(&x, &v);
        let evaluated = microseconds(device, || kept.eval())?;
        println!(
            "{:8}  {name:14}  {first:14.3}  {built:19.2}  {evaluated:9.2}",
            device.info().id()
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    Device::register::<Null>()?;
    einsums()?;
    println!("\ndevice    expression      first call (s)  build and eval (us)  eval (us)");
    (Device::select("all")?.iter()).try_for_each(|info| expressions(&Device::from_info(info)?))
}
