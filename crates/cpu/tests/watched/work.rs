//! What a watched child runs. Each result is checked too, since unwritten memory holds NaN.

use crosskern_core::{
    Arg, Backend, DType, DeviceInfo, Executor, Grid, Launch, Precision, Result, Runtime, Source,
};
use crosskern_kernels::studies::{self, FUSED_SUBSTEPS, Loops, Rung};
use crosskern_ops::{Array, Expression, Function, Planner, Reduction, Settings};

use super::case::{Case, Storage, decode, encode};
use super::tight::{LAUNCHED, Tight};

/// Einsum specs with their sizes, and how the inputs and the output are stored.
pub type Problems<'a> = &'a [(&'a str, &'a [usize], [Storage; 3])];

/// The output is left unread and read in turn.
const SCALARS: [[f64; 2]; 2] = [[-2.0, 0.5], [1.0, 0.0]];

/// A device on which each launch has buffers of exactly its windows' size.
pub struct Rig {
    pub device: Box<dyn Executor>,
}

impl Rig {
    pub fn open<B: Backend>(info: DeviceInfo) -> Self {
        let device = Box::new(Runtime::<Tight<B>>::open(info).unwrap());
        Self { device }
    }

    /// A planner for the device as `change` describes it.
    pub fn planner(&self, settings: Settings, change: impl FnOnce(&mut DeviceInfo)) -> Planner {
        let mut info = self.device.info().clone();
        change(&mut info);
        Planner::new(&info, settings).unwrap()
    }

    /// Runs each problem under each planner, unless it cannot use the candidate that it forces.
    /// Every planner must find a problem.
    pub fn contractions(&self, dtype: DType, planners: &[Planner], problems: Problems<'_>) {
        let (device, mut runs) = (&*self.device, vec![0; planners.len()]);
        for (&(spec, sizes, storage), scalars) in problems.iter().zip(SCALARS.iter().cycle()) {
            let case = Case::new(spec, sizes, storage, *scalars);
            let loaded = case.load(device, dtype);
            for (planner, runs) in planners.iter().zip(&mut runs) {
                let forced = planner.settings().candidate.as_deref();
                if forced.is_none_or(|name| loaded.job(planner).plan().uses(name)) {
                    // A spare buffer would bring the right values of the run before.
                    device.release_pooled();
                    loaded.check(device, planner);
                    *runs += 1;
                }
            }
        }
        for (planner, runs) in planners.iter().zip(runs) {
            assert!(runs > 0, "no {dtype} problem for {:?}", planner.settings());
        }
    }

    pub fn peak(&self, dtype: DType, planner: &Planner) {
        let probe = planner.peak_probe(&*self.device, dtype, 1).unwrap();
        self.device.run(&probe.job).unwrap();
        self.expect("peak", &probe.output, probe.expected);
    }

    /// Expressions with ragged edges: a function, reductions along either axis and in several parts, rows
    /// that are reduced and then used, an epilogue, and a `take` whose indices are far out of range.
    pub fn arithmetic(&self, dtype: DType, planner: &Planner) -> Result<()> {
        let full = |shape: &[usize], value| Expression::input(self.full(dtype, shape, value));
        let check = |what: &str, expression: Expression, right: f64| {
            let output = self.full(dtype, expression.shape(), f64::NAN);
            self.device.release_pooled();
            self.device
                .run(&planner.evaluate("watched", &expression, &output)?)?;
            self.expect(what, &output, right);
            Result::<()>::Ok(())
        };
        let minus = |x, y| Expression::apply(Function::Sub, [x, y]);
        check(
            "sub",
            minus(full(&[3, 1367], 1.0), full(&[1367], 3.0))?,
            -2.0,
        )?;
        for (shape, axis) in [([5, 67], 1), ([67, 5], 0), ([1, 50_021], 1)] {
            let x = full(&shape, -3.0);
            let most = x.clone().reduce(Reduction::Max, [axis])?;
            check("max", most.clone(), -3.0)?;
            check("rows", minus(x.clone(), most)?, 0.0)?;
            check(
                "argmax",
                x.reduce(Reduction::ArgMax, [axis])?.cast(dtype)?,
                0.0,
            )?;
        }
        let product =
            Expression::matmul(full(&[67, 61], 1.0), full(&[61, 69], 1.0), Precision::Full)?;
        check("epilogue", minus(product, full(&[69], 1.0))?, 60.0)?;
        let wild = Array::upload(&*self.device, &[i32::MIN, -1, 5, i32::MAX, 2], &[5])?;
        check(
            "take",
            full(&[5, 67], 7.0).take(0, Expression::input(wild))?,
            7.0,
        )
    }

    /// The studies' kernels, at sizes that leave a ragged edge on a second workgroup.
    pub fn studies(&self) {
        let language = self.device.info().language;
        let sizes @ [m, n, k] = [5, 67, 19];
        let lens = [m * k, k * n, m * n];
        for rung in Rung::ALL {
            self.on_ones(DType::F32, rung.launch(language, sizes), &lens, &sizes, k);
        }
        for loops in Loops::ALL {
            self.on_ones(DType::F64, loops.launch(language, sizes), &lens, &sizes, k);
        }
        for (side, substeps) in [(35, 1), (17, FUSED_SUBSTEPS)] {
            let kernel = studies::jacobi(language, side, substeps);
            self.on_ones(DType::F32, kernel, &[side * side; 2], &[side], 1);
        }
        self.on_ones(
            DType::F32,
            studies::square(language, 259),
            &[259; 2],
            &[259],
            1,
        );
    }

    /// Launches `source` on 33 floats, which the pool rounds up to 36. Nothing is checked.
    pub fn planted(&self, source: Source, grid: Grid) {
        let array = self.full(DType::F32, &[33], 1.0);
        self.launch(&(source, grid), &[array], &[]);
    }

    /// Fails unless each of these kernels has run.
    pub fn assert_launched<'a>(&self, labels: impl IntoIterator<Item = &'a str>) {
        let launched = LAUNCHED.lock().unwrap();
        for label in labels {
            assert!(launched.contains(label), "no `{label}` in {launched:?}");
        }
    }

    /// Runs a kernel whose inputs are all 1, and whose last buffer must then be all `right`.
    fn on_ones(
        &self,
        dtype: DType,
        kernel: (Source, Grid),
        lens: &[usize],
        sizes: &[usize],
        right: usize,
    ) {
        let array = |(index, &len): (usize, &usize)| {
            let is_output = index + 1 == lens.len();
            self.full(dtype, &[len], if is_output { f64::NAN } else { 1.0 })
        };
        let arrays: Vec<_> = lens.iter().enumerate().map(array).collect();
        self.launch(&kernel, &arrays, sizes);
        self.expect(kernel.0.label(), &arrays[lens.len() - 1], right as f64);
    }

    fn launch(&self, (source, grid): &(Source, Grid), arrays: &[Array], sizes: &[usize]) {
        let kernel = self.device.compile(source).unwrap();
        let sizes: Vec<_> = sizes.iter().map(|&it| (it as u32).to_ne_bytes()).collect();
        let arrays = (arrays.iter()).map(|array| Arg::Buffer(array.buffer(), array.window()));
        let args = arrays.chain(sizes.iter().map(|size| Arg::Value(size)));
        // SAFETY: the kernel takes these arguments. A planted fault stays within the sanitizer's
        // red zones, in a process of its own.
        unsafe { self.device.launch(&[Launch::new(&kernel, *grid, args)]) }.unwrap();
    }

    fn full(&self, dtype: DType, shape: &[usize], value: f64) -> Array {
        let bytes = encode(dtype, &[value]).repeat(shape.iter().product());
        // SAFETY: the upload writes all of it.
        let array = unsafe { Array::uninit(&*self.device, dtype, shape) }.unwrap();
        self.device.upload(array.buffer(), 0, &bytes).unwrap();
        array
    }

    fn read(&self, array: &Array) -> Vec<f64> {
        let mut bytes = vec![0; array.buffer().bytes() as usize];
        self.device.download(array.buffer(), 0, &mut bytes).unwrap();
        decode(array.dtype(), &bytes).collect()
    }

    fn expect(&self, what: &str, array: &Array, right: f64) {
        let wrong = self.read(array).into_iter().find(|&found| found != right);
        assert_eq!(wrong, None, "{what} should give {right}");
    }
}
