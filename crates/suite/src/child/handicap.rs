//! Makes our kernels really slower, to show that comparisons notice.

use crosskern_core::{DType, Error, Executor, Result};
use crosskern_harness::{Call, Operands, Tuned, Variant, Workload};
use crosskern_ops::Array;

/// Holds `WORKLOAD+N`, any number of times, with spaces between.
const VARIABLE: &str = "CROSSKERN_HANDICAP";

/// Our own kernels. In each run of a workload that [`VARIABLE`] names, a saxpy of N elements follows
/// them on the device.
pub struct Handicapped<'p>(pub Tuned<'p>);

impl Variant for Handicapped<'_> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let mut call = self.0.bind(device, workload, operands)?;
        let Some(len) = extra_len(&setting(), &workload.to_string())? else {
            return Ok(call);
        };
        let planner = self.0.0;
        let filled = |value| -> Result<Array> {
            // SAFETY: the fill writes all of it.
            let array = unsafe { Array::uninit(device, DType::F32, &[len]) }?;
            device.run(&planner.fill(value, &array)?)?;
            Ok(array)
        };
        let extra = planner.saxpy(0.5, &filled(1.0)?, &filled(2.0)?)?;
        device.prepare(extra.plan())?;
        let mut own = call.enqueue;
        call.enqueue = Box::new(move || own().and_then(|()| device.run(&extra)));
        call.configuration += &format!(", handicapped by a saxpy of {len}");
        Ok(call)
    }
}

/// Refuses a malformed [`VARIABLE`].
pub fn check() -> Result<()> {
    entries(&setting()).map(drop)
}

fn setting() -> String {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    value.to_string_lossy().into_owned()
}

/// The N that `setting` gives to `workload`.
fn extra_len(setting: &str, workload: &str) -> Result<Option<usize>> {
    let mut all = entries(setting)?.into_iter();
    Ok(all.rfind(|it| it.0.to_string() == workload).map(|it| it.1))
}

fn entries(setting: &str) -> Result<Vec<(Workload, usize)>> {
    let parse = |entry: &str| {
        let parts = entry.rsplit_once('+');
        let parsed = parts.and_then(|(name, len)| Some((name.parse().ok()?, len.parse().ok()?)));
        parsed.ok_or_else(|| Error::Invalid {
            operation: VARIABLE,
            problem: format!("`{entry}` is not WORKLOAD+N, such as saxpy/f32/1000+500"),
        })
    };
    setting.split_whitespace().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::extra_len;

    #[test]
    fn only_the_named_workload_is_handicapped() {
        let setting = "saxpy/f32/8+100 matmul/f32/2x2x2+7";
        assert_eq!(extra_len(setting, "matmul/f32/2x2x2").unwrap(), Some(7));
        assert_eq!(extra_len(setting, "saxpy/f32/80").unwrap(), None);
        assert_eq!(extra_len("", "saxpy/f32/8").unwrap(), None);
        assert!(extra_len("saxpy/f32/8", "saxpy/f32/8").is_err());
    }
}
