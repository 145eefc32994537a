//! Takes the bulk of a view's offset out of its plan, so that one plan serves all slices of an array.
//!
//! A plan is made for what is left, and the job moves its windows by the rest when it is launched.

use crosskern_core::{DeviceInfo, Language};

use crate::Array;

/// No kernel's choice depends on alignment beyond this many bytes.
const ALIGNMENT: u64 = 128;

/// The bytes by which the windows in the buffer of `array` are moved, in a job of `inputs` and `output`.
#[inline]
pub(crate) fn shift<'a>(
    info: &DeviceInfo,
    array: &Array,
    inputs: impl Iterator<Item = &'a Array>,
    output: Option<&'a Array>,
) -> u64 {
    if array.layout().offset() == 0 {
        return 0;
    }
    let is_beside = |other: &&Array| other.buffer().is(array.buffer());
    let (read, written) = (
        inputs.filter(is_beside).map(|it| it.window().offset).min(),
        output.filter(is_beside),
    );
    // A moved window is a sub-buffer there, and OpenCL leaves writing to one that overlaps another undefined.
    if info.language == Language::OpenClC && read.is_some() && written.is_some() {
        return 0;
    }
    let lowest = read
        .into_iter()
        .chain(written.map(|it| it.window().offset))
        .min()
        .unwrap_or(0);
    lowest - lowest % alignment(info)
}

/// The bytes of which every shift is a multiple.
pub(crate) fn alignment(info: &DeviceInfo) -> u64 {
    info.limits.binding_alignment.max(ALIGNMENT)
}

/// The offset of `array` in windows that are moved by `shift`.
#[inline]
pub(crate) fn offset(array: &Array, shift: u64) -> usize {
    array.layout().offset() - shift as usize / array.dtype().size()
}
