//! The host time of a repeated small einsum, with the allocation and the drop of its result.
//!
//! On a backend that does nothing, all of the time is the library's own. On the CPU it includes the
//! kernels. Run it with `cargo bench -p crosskern --bench einsum_overhead`.

use std::hint::black_box;
use std::time::Instant;

use crosskern::backend::{Backend, RawLaunch};
use crosskern::{
    Device, DeviceInfo, EinsumPlan, Language, PlanOptions, Result, Source, Tensor, einsum,
};

const CALLS: u32 = 2000;
const SAMPLES: usize = 31;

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
fn microseconds(call: impl Fn() -> Result<Tensor<f32>>) -> Result<f64> {
    let sample = |_| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| black_box(call()).map(drop))?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS))
    };
    let mut samples: Vec<_> = (0..SAMPLES).map(sample).collect::<Result<_>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2])
}

fn main() -> Result<()> {
    Device::register::<Null>()?;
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
            let called = microseconds(|| einsum(black_box(spec), &operands))?;
            let planned = microseconds(|| plan.run(&operands))?;
            println!("{name:6}  {spec:22}  {called:11.2}  {planned:13.2}");
        }
    }
    Ok(())
}
