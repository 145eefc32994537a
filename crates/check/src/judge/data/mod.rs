//! Judges a kernel by arrays in files.

mod allowance;
mod conjugate;
mod expected;
mod file;
mod nudge;
mod timed;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{DType, Executor, NumberType};
use crosskern_harness::rig::{Contents, Place, Rig, Trespass};
use crosskern_harness::{Call, Stretch};
use crosskern_ops::Layout;

use super::guard::guard_len;
use super::number::Number;
use crate::steps::Loop;
use crate::subject::bind::View;
use crate::{CheckError, DataSlot, Subject};
use allowance::{Histogram, Terms};
use expected::Expected;
use file::Stored;

/// Repeated, this byte is NaN in every float type.
const POISON: u8 = 0xff;
/// Repeated, this byte is a small number in every float type, so that adding to it shows.
const MARK: u8 = 0x3c;
/// In an output that looks finished, one element in this many is wrong. No tile is a multiple of it.
const SPARSE: usize = 61;

/// What one run starts from. Unless it says otherwise, zeros fill the outputs and surround the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Setting {
    Plain,
    /// The outputs hold this byte.
    Over(u8),
    /// They hold the result of the plain run, but one element in this many is wrong.
    OverResult(usize),
    /// They hold values that are only just wrong.
    OverNearResult,
    /// Poison surrounds the inputs.
    BesidePoison,
    /// The float inputs are a little off, in the way of this number.
    Nudged(u64),
    /// The complex input at this place is conjugated.
    Conjugated(usize),
}

/// One buffer of the kernel.
struct Slot {
    name: String,
    number: NumberType,
    /// The count of its numbers, and of those in one element.
    len: usize,
    parts: usize,
    input: Option<Arc<Vec<u8>>>,
    is_input_complex: bool,
    /// Whether the input has an element that is no whole number.
    has_fractions: bool,
    expected: Option<Expected>,
    /// What the latest plain run left in an output.
    plain: Vec<u8>,
}

/// A kernel with the arrays of its files on the device, between guard zones.
pub struct Data<'a> {
    device: &'a dyn Executor,
    subject: &'a Subject,
    slots: Vec<Slot>,
    /// The places of each input and output that the steps of `--repeat` swap.
    pairs: Vec<[usize; 2]>,
    rig: Rig<'a>,
    /// Whether nudged inputs have ever given another result than the plain ones.
    has_responded: bool,
    /// The timed runs so far, and the parts of each output that are read after the next.
    runs: u64,
    stretches: Vec<(usize, Stretch)>,
}

/// The slot's input as the type that the kernel takes, and its expected array.
fn read(
    subject: &Subject,
    slot: &DataSlot,
) -> Result<(Slot, Option<Stored>, Vec<usize>), CheckError> {
    let description = subject.description();
    let read =
        |paths: &[PathBuf], at: Option<usize>| at.map(|at| Stored::read(&paths[at])).transpose();
    let (input, output) = (
        read(&description.inputs, slot.input)?,
        read(&description.expected, slot.expected)?,
    );
    let name = match slot.expected {
        Some(at) => format!("out{at}"),
        None => format!("in{}", slot.input.unwrap_or(0)),
    };
    let Some(first) = input.as_ref().or(output.as_ref()) else {
        return Err(CheckError::Input(format!("{name} has no file")));
    };
    // The signature does not tell what a struct of two parts is made of.
    let named = match (description.element_type()?, first.parts) {
        (Some(DType::C32), 2) => Some(NumberType::F32),
        (Some(DType::C64), 2) => Some(NumberType::F64),
        _ => None,
    };
    let number = slot.element.or(named).unwrap_or(first.number);
    let (len, shape) = (first.len(), first.shape.clone());
    let parts = output.as_ref().unwrap_or(first).parts;
    if let Some(count) = output
        .as_ref()
        .map(Stored::len)
        .filter(|&count| count != len)
    {
        let unit = match first.parts.max(parts) {
            1 => "elements",
            _ => "real numbers",
        };
        return Err(CheckError::Input(format!(
            "{name} is in place, but its input has {len} {unit} and its expected array {count}"
        )));
    }
    let input = input.map(|it| it.converted(number, &name)).transpose()?;
    // Floats are compared with all the digits that their file has.
    let output = output.map(|it| match number.is_float() {
        true => Ok(it),
        false => it.converted(number, &name),
    });
    let output = output.transpose()?;
    let slot = Slot {
        name,
        number,
        len,
        parts,
        is_input_complex: input.as_ref().is_some_and(|it| it.parts == 2),
        has_fractions: (input.as_ref()).is_some_and(|it| it.values().any(nudge::is_nudged)),
        input: input.map(|it| Arc::new(it.bytes)),
        expected: None,
        plain: Vec::new(),
    };
    Ok((slot, output, shape))
}

/// What the inputs among `slots` say of the terms of the outputs.
fn terms_of<'s>(slots: impl Iterator<Item = &'s Slot> + Clone) -> Terms {
    /// The smallest hundredth of ordinary data is within this factor of 1.
    const ORDINARY: f64 = 8192.0;
    let inputs = slots
        .clone()
        .filter_map(|slot| Some(Number::all(slot.number, slot.input.as_ref()?)));
    if slots.clone().any(|slot| slot.has_fractions) {
        // Formulas such as `1 + tanh(x)` cancel against 1, unless the data is far smaller than that.
        let smallest =
            (inputs.clone()).filter_map(|it| Histogram::of(it.map(Number::real)).quantile(0.01));
        let nudged = inputs.flatten().filter(|&value| nudge::is_nudged(value));
        return Terms {
            constant: (ORDINARY * smallest.fold(1.0, f64::min)).min(1.0),
            largest: nudged.fold(0.0, |most, value| value.real().abs().max(most)),
        };
    }
    // Nothing is nudged, and a sum may take all of an input, as in a Fourier transform.
    let sums = inputs.map(|it| {
        it.map(|value| value.real().abs())
            .filter(|it| it.is_finite())
            .sum()
    });
    Terms {
        constant: sums.reduce(f64::min).unwrap_or(1.0).max(1.0),
        largest: 0.0,
    }
}

/// What each buffer holds before a run over zeros, in the type that the kernel takes.
pub(crate) fn buffers_of(subject: &Subject) -> Result<Vec<Arc<Vec<u8>>>, CheckError> {
    let contents = |slot: &DataSlot| match read(subject, slot)?.0 {
        Slot {
            input: Some(input), ..
        } => Ok(input),
        output => Ok(Arc::new(crosskern_core::host_buffer(
            output.len * output.number.size(),
        )?)),
    };
    subject.slots().iter().map(contents).collect()
}

/// The pairs among `slots` that a loop swaps. Each output then starts as its input, as it does under a host that copies both.
fn pair_up(subject: &Subject, slots: &mut [Slot]) -> Result<Vec<[usize; 2]>, CheckError> {
    let (description, given, mut pairs) = (subject.description(), subject.slots(), Vec::new());
    if description.repeat.is_none() {
        return Ok(pairs);
    }
    let place = |input, expected| {
        given
            .iter()
            .position(|it| (it.input, it.expected) == (input, expected))
    };
    for [output, input] in description.feeds() {
        let places = place(Some(input), None).zip(place(None, Some(output)));
        let Some(Ok([from, to])) = places.map(|it| slots.get_disjoint_mut(it.into())) else {
            continue;
        };
        if from.len * to.parts != to.len * from.parts {
            continue;
        }
        if (from.number, from.parts) != (to.number, to.parts) {
            return Err(CheckError::Input(format!(
                "--repeat cannot swap {} and {}, whose types differ",
                from.name, to.name
            )));
        }
        (to.input, to.has_fractions, to.is_input_complex) = (
            from.input.clone(),
            from.has_fractions,
            from.is_input_complex,
        );
        pairs.extend(places.map(<[usize; 2]>::from));
    }
    match slots.iter().any(|it| it.input.is_some() && it.expected.is_some()) {
        true => Ok(pairs),
        false => Err(CheckError::Input(
            "--repeat has nothing to pass from one launch to the next: out0 needs as many elements as in0, or an array must be in place (in0:out0)".into(),
        )),
    }
}

/// Refuses expected arrays, each with the kernel's type for it, that a wrong kernel would give as well.
fn refuse_empty_evidence<'s>(
    subject: &Subject,
    expected: impl Iterator<Item = (NumberType, &'s Stored)>,
) -> Result<(), CheckError> {
    let steps = subject.description().steps()?;
    let mut values = expected
        .flat_map(|(number, file)| file.values().map(move |it| (number, it)))
        .peekable();
    let is_in_range = |(number, value): (NumberType, Number)| {
        let stored = Number::collect(number, 1, [value].into_iter());
        stored.is_ok_and(|bytes| Number::all(number, &bytes).any(|it| it.real().is_normal()))
    };
    let problem = match steps {
        _ if values.peek().is_none() => return Ok(()),
        1 if values.all(|it| it.1.real().is_nan()) => "the expected result is all NaN, which shows nothing about the kernel; give inputs within the function's domain".into(),
        2.. if !values.any(is_in_range) => format!("after {steps} steps the expected result is all zeros or beyond its type's range, which shows nothing about the kernel; use fewer steps"),
        _ => return Ok(()),
    };
    Err(CheckError::Input(problem))
}

impl<'a> Data<'a> {
    /// Reads the files of the description, as the types that the kernel takes, and uploads them.
    pub fn load(device: &'a dyn Executor, subject: &'a Subject) -> Result<Self, CheckError> {
        let all = subject.slots().into_iter().map(|slot| read(subject, &slot));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        refuse_empty_evidence(
            subject,
            all.iter()
                .filter_map(|it| Some((it.0.number, it.1.as_ref()?))),
        )?;
        let guard = guard_len(all.iter().map(|it| &it.2[..]));
        let terms = terms_of(all.iter().map(|it| &it.0));
        let tolerance = subject.description().tolerance;
        let (mut slots, mut places) = (Vec::new(), Vec::new());
        for (mut slot, output, _) in all {
            slot.expected = output.map(|file| Expected::new(file, slot.number, tolerance, terms));
            places.push(Place {
                name: slot.name.clone(),
                size: slot.parts * slot.number.size(),
                layout: Layout::contiguous(&[slot.len / slot.parts])?,
                host: None,
            });
            slots.push(slot);
        }
        let mut data = Self {
            pairs: pair_up(subject, &mut slots)?,
            // SAFETY: it is loaded below, before a kernel can be bound to it.
            rig: unsafe { Rig::new(device, &places, guard) }?,
            device,
            subject,
            slots,
            has_responded: false,
            runs: 0,
            stretches: Vec::new(),
        };
        data.prepare(Setting::Plain).map(|()| data)
    }

    /// The index of each slot that is an output.
    fn output_places(&self) -> impl Iterator<Item = usize> {
        self.outputs().map(|it| it.0)
    }

    fn outputs(&self) -> impl Iterator<Item = (usize, &Expected)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(place, slot)| Some((place, slot.expected.as_ref()?)))
    }

    /// The index of each slot that a run may change.
    fn written_places(&self) -> Vec<usize> {
        self.output_places()
            .chain(self.pairs.iter().map(|it| it[0]))
            .collect()
    }

    fn buffers(&self) -> Vec<View> {
        (0..self.slots.len())
            .map(|place| self.rig.window(place))
            .collect()
    }

    fn steps(&self) -> Result<Option<Loop<'a>>, CheckError> {
        let new = |_| Loop::new(self.device, self.subject, &self.buffers(), &self.pairs);
        self.subject.description().repeat.map(new).transpose()
    }

    /// The kernel bound to the arrays, on what they hold.
    fn bare_call(&self) -> Result<Call<'a>, CheckError> {
        match self.steps()? {
            Some(steps) => Ok(steps.launched()),
            None => self.subject.bind_buffers(self.device, &self.buffers()),
        }
    }

    /// The kernel bound to the arrays. Its `reset` puts back those that it changes in place.
    pub fn call(&self) -> Result<Call<'a>, CheckError> {
        Ok(self.restoring(self.bare_call()?))
    }

    /// The same from a recording, for a kernel that is repeated.
    pub fn replayed(&self) -> Result<Option<Call<'a>>, CheckError> {
        self.steps()?
            .map(|it| Ok(self.restoring(it.replayed()?)))
            .transpose()
    }

    fn restoring(&self, mut call: Call<'a>) -> Call<'a> {
        let device = self.device;
        let in_place =
            |place: usize| Some((self.rig.window(place), self.slots[place].input.clone()?));
        let in_place = Vec::from_iter(self.written_places().into_iter().filter_map(in_place));
        let mut own = call.reset.take();
        call.reset = Some(Box::new(move || {
            for ((buffer, window), bytes) in &in_place {
                device.upload(buffer, window.offset, bytes)?;
            }
            own.as_mut().map_or(Ok(()), |reset| reset())
        }));
        call
    }

    fn prepare(&mut self, setting: Setting) -> Result<(), CheckError> {
        let inside = |(place, slot): (usize, &Slot)| match (&slot.input, &slot.expected, setting) {
            (Some(input), _, Setting::Conjugated(only)) if only == place => slot.conjugated(input),
            (Some(input), _, Setting::Nudged(run)) if slot.has_fractions => {
                slot.nudged(input, run, self.nudge().unwrap_or(0.0))
            }
            (Some(input), ..) => Ok(Contents::bytes(Arc::clone(input))),
            (_, _, Setting::Over(byte)) => Ok(Contents::byte(byte)),
            (_, Some(expected), Setting::OverResult(period)) => {
                let values = Number::all(slot.number, &slot.plain).enumerate();
                let is_spoilt = |at: usize| at % period == period - 1;
                let values = values.map(|(at, it)| {
                    if is_spoilt(at) {
                        expected.spoilt(at)
                    } else {
                        it
                    }
                });
                Ok(Contents::bytes(Arc::new(Number::collect(
                    slot.number,
                    slot.len,
                    values,
                )?)))
            }
            (_, Some(expected), Setting::OverNearResult) => {
                let values = (0..slot.len).map(|at| expected.nearly(at));
                Ok(Contents::bytes(Arc::new(Number::collect(
                    slot.number,
                    slot.len,
                    values,
                )?)))
            }
            _ => Ok(Contents::byte(0)),
        };
        let inside = self
            .slots
            .iter()
            .enumerate()
            .map(inside)
            .collect::<Result<Vec<_>, _>>()?;
        // Runs that were not observed may have changed the outputs.
        self.written_places()
            .into_iter()
            .for_each(|it| self.rig.forget(it));
        let around = |place: usize| match (&self.slots[place].expected, setting) {
            (Some(_), _) => Contents::byte(MARK),
            (None, Setting::BesidePoison) => Contents::byte(POISON),
            (None, _) => Contents::byte(0),
        };
        Ok(self.rig.load(&inside, around)?)
    }

    /// Runs once, and gives the writes outside the outputs. The results are the rig's.
    fn run(&mut self, setting: Setting) -> Result<Vec<Trespass>, CheckError> {
        self.prepare(setting)?;
        let (mut call, outputs) = (self.bare_call()?, self.written_places());
        Ok(self.rig.observe(&outputs, |_| {
            call.reset.as_mut().map_or(Ok(()), |reset| reset())?;
            (call.enqueue)()
        })?)
    }

    /// Makes the results of the latest run the plain ones, which others are compared with.
    fn keep_as_plain(&mut self) -> Result<(), CheckError> {
        for place in Vec::from_iter(self.output_places()) {
            let (result, plain) = (self.rig.result(place), &mut self.slots[place].plain);
            if plain.is_empty() {
                *plain = crosskern_core::host_buffer(result.len())?;
            }
            plain.copy_from_slice(result);
        }
        Ok(())
    }

    /// Whether the latest run left the same bits as the plain one.
    fn is_as_plain(&self) -> bool {
        (self.output_places()).all(|place| self.rig.result(place) == self.slots[place].plain)
    }

    /// The latest times to upload the inputs and to download the outputs.
    pub fn transfers(&self) -> (Duration, Duration) {
        let inputs = (0..self.slots.len()).filter(|&place| self.slots[place].input.is_some());
        (self.rig).transfers(
            &Vec::from_iter(inputs),
            &Vec::from_iter(self.output_places()),
        )
    }
}
