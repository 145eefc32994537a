//! Declares the windows of printed code, and reads and writes their elements, singly or in fours.
//!
//! What is read is raw: elements of a plain type, or the words that hold narrow ones. They are widened
//! only once all of a thread's loads are on their way.

use crosskern_core::DType;

use super::dialect::{Text, say};
use super::interface::Binding;

/// A window with the ways in which the code uses it.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub number: usize,
    pub binding: Binding,
    pub has_vectors: bool,
    /// Whether it is written in fours, and singly.
    pub stores: [bool; 2],
}

fn is_narrow(dtype: DType) -> bool {
    dtype != dtype.accumulator()
}

/// The type of a raw value.
pub(super) fn raw_type(dtype: DType) -> &'static str {
    if is_narrow(dtype) {
        "u32"
    } else {
        dtype.name()
    }
}

/// The raw values that hold four elements.
pub(super) fn raws_in_four(dtype: DType) -> usize {
    dtype.size().min(4)
}

/// Element `element` of the four that `raw(0)`, `raw(1)` and so on hold, in its compute type.
pub(super) fn widened(dtype: DType, element: usize, raw: impl Fn(usize) -> String) -> String {
    let byte = element * dtype.size();
    match byte % 4 {
        _ if !is_narrow(dtype) => raw(element),
        0 => format!("widen_{dtype}({})", raw(byte / 4)),
        skipped => format!("widen_{dtype}({} >> {}u)", raw(byte / 4), 8 * skipped),
    }
}

/// The raw values of four elements, from the raw value of each.
pub(super) fn packed(dtype: DType, elements: &[String]) -> Vec<String> {
    let word = |elements: &[String]| {
        let shifted = elements.iter().enumerate().map(|(nth, element)| match nth {
            0 => element.clone(),
            _ => format!("({element} << {}u)", 8 * nth * dtype.size()),
        });
        Vec::from_iter(shifted).join(" | ")
    };
    elements.chunks(4 / raws_in_four(dtype)).map(word).collect()
}

impl Buffer {
    fn dtype(&self) -> DType {
        self.binding.dtype
    }

    fn is_written(&self) -> bool {
        self.stores.contains(&true)
    }

    /// The raw values in a vector of at most 16 bytes.
    fn components(&self) -> usize {
        raws_in_four(self.dtype()).min(16 / self.dtype().size())
    }

    /// The elements in such a vector, as a power of two.
    fn vector_bits(&self) -> u32 {
        (16 / self.dtype().size()).min(4).ilog2()
    }

    fn vector_type(&self, text: &Text) -> String {
        match (self.components(), raw_type(self.dtype())) {
            (1, raw) => raw.into(),
            (count, raw) if text.is_wgsl() => format!("vec{count}<{raw}>"),
            (count, raw) => format!("{raw}x{count}"),
        }
    }

    /// Whether WGSL binds it as vectors, and as elements. A store to one component of a vector would
    /// race with stores to the others, so a window that is written both ways is bound twice.
    pub fn views(&self) -> [bool; 2] {
        [self.has_vectors, !self.has_vectors || self.stores[1]]
    }

    /// The other parts of a word may be another thread's, or no part of the output.
    fn is_atomic(&self) -> bool {
        is_narrow(self.dtype()) && self.stores[1]
    }

    /// Declares its views in WGSL, from binding `next` on.
    pub fn declare(&self, text: &mut Text, next: &mut usize) {
        let element = match self.is_atomic() {
            true => "atomic<u32>",
            false => raw_type(self.dtype()),
        };
        // A buffer cannot be bound both as read-only and as writable.
        let access = if self.binding.is_shared {
            "read_write"
        } else {
            "read"
        };
        let views = [
            ("vectors", self.vector_type(text)),
            ("buffer", element.into()),
        ];
        for ((name, ty), _) in views.into_iter().zip(self.views()).filter(|it| it.1) {
            let number = self.number;
            say!(
                text,
                "@group(0) @binding({next}) var<storage, {access}> {name}{number}: array<{ty}>;"
            );
            *next += 1;
        }
    }

    /// Its parameter in C. It `is_alone` if no other window lies in a buffer that is written.
    pub fn parameter(&self, is_alone: bool) -> String {
        let ty = match self.dtype().size() {
            1 => "unsigned char",
            2 => "unsigned short",
            _ => self.dtype().name(),
        };
        let constness = if self.is_written() { "" } else { "const " };
        let restrict = if is_alone || !self.binding.is_shared {
            "RESTRICT "
        } else {
            ""
        };
        format!("GLOBAL {constness}{ty} *{restrict}buffer{}", self.number)
    }

    /// The raw value of the element at `at`.
    pub fn load(&self, text: &Text, at: &str) -> String {
        let (number, dtype) = (self.number, self.dtype());
        match (text.is_wgsl(), is_narrow(dtype)) {
            (false, _) => format!("{}(buffer{number}[{at}])", raw_type(dtype)),
            (true, true) => format!(
                "(({} >> {}) & {}u)",
                self.word(at),
                self.shift(at),
                self.mask()
            ),
            (true, false) => self.word(at),
        }
    }

    /// Sets `raws` from the four 16-bit elements from `at` on, in WGSL. They lie in two or three words.
    pub fn load_four_halves(&self, text: &mut Text, at: &str, raws: &[String]) {
        let words = [0, 1, 3].map(|further| self.word(&format!("{at} + {further}")));
        let is_odd = format!("(({at}) & 1) != 0");
        for (raw, [low, high], even) in [(&raws[0], [0, 1], 0), (&raws[1], [1, 2], 2)] {
            say!(
                text,
                "{raw} = select({}, ({} >> 16u) | ({} << 16u), {is_odd});",
                words[even],
                words[low],
                words[high]
            );
        }
    }

    /// In WGSL, the element at `at`, or the word that holds it.
    fn word(&self, at: &str) -> String {
        let (number, dtype) = (self.number, self.dtype());
        let within = (4 / raws_in_four(dtype)).ilog2();
        let index = match within {
            0 => format!("({at})"),
            _ => format!("(({at}) >> {within}u)"),
        };
        match (self.views()[1], self.components()) {
            (true, _) if self.is_atomic() => format!("atomicLoad(&buffer{number}[{index}])"),
            (true, _) => format!("buffer{number}[{index}]"),
            (false, 1) => format!("vectors{number}[{index}]"),
            (false, count) => {
                format!(
                    "vectors{number}[{index} >> {}u][{index} & {}]",
                    count.ilog2(),
                    count - 1
                )
            }
        }
    }

    /// The bits of its word below the narrow element at `at`.
    fn shift(&self, at: &str) -> String {
        let size = self.dtype().size();
        format!("({}u * u32(({at}) & {}))", 8 * size, 4 / size - 1)
    }

    fn mask(&self) -> u32 {
        (1 << (8 * self.dtype().size())) - 1
    }

    /// Vector `nth` of the four elements from `at`, a multiple of 4, on.
    fn vector(&self, text: &Text, at: &str, nth: usize) -> String {
        let (number, ty) = (self.number, self.vector_type(text));
        let constness = if self.is_written() { "" } else { "const " };
        match text.is_wgsl() {
            true => format!(
                "vectors{number}[(({at}) >> {}u) + {nth}]",
                self.vector_bits()
            ),
            false => format!("((GLOBAL {constness}{ty} *)(buffer{number} + ({at})))[{nth}]"),
        }
    }

    fn component(&self, vector: &str, nth: usize) -> String {
        match self.components() {
            1 => vector.into(),
            _ => format!("{vector}.{}", ["x", "y", "z", "w"][nth]),
        }
    }

    /// Sets the variables `raws` from the four elements from `at`, a multiple of 4, on.
    pub fn load_four(&self, text: &mut Text, at: &str, raws: &[String]) {
        for (nth, raws) in raws.chunks(self.components()).enumerate() {
            let name = format!("{}_all", raws[0]);
            text.constant(self.vector_type(text), &name, self.vector(text, at, nth));
            for (component, raw) in raws.iter().enumerate() {
                say!(text, "{raw} = {};", self.component(&name, component));
            }
        }
    }

    fn narrowed(&self, value: &str) -> String {
        match is_narrow(self.dtype()) {
            true => format!("narrow_{}({value})", self.dtype()),
            false => value.into(),
        }
    }

    /// Rounds `value` and writes it to `at`.
    pub fn store(&self, text: &mut Text, at: &str, value: &str) {
        let (number, raw) = (self.number, self.narrowed(value));
        if !(text.is_wgsl() && self.is_atomic()) {
            return say!(text, "buffer{number}[{at}] = {raw};");
        }
        let word = format!(
            "&buffer{number}[({at}) >> {}u]",
            (4 / self.dtype().size()).ilog2()
        );
        say!(
            text,
            "atomicAnd({word}, ~({}u << {}));",
            self.mask(),
            self.shift(at)
        );
        say!(text, "atomicOr({word}, {raw} << {});", self.shift(at));
    }

    /// The same for four values, from a multiple of 4 on.
    pub fn store_four(&self, text: &mut Text, at: &str, values: &[String]) {
        let dtype = self.dtype();
        let raws = match dtype.size() {
            2 => Vec::from_iter(
                values
                    .chunks(2)
                    .map(|it| format!("pair_{dtype}({})", it.join(", "))),
            ),
            _ => packed(
                dtype,
                &Vec::from_iter(values.iter().map(|it| self.narrowed(it))),
            ),
        };
        for (nth, raws) in raws.chunks(self.components()).enumerate() {
            let name = format!("stored{}_{nth}", self.number);
            say!(text, "{};", text.declared(self.vector_type(text), &name));
            for (component, raw) in raws.iter().enumerate() {
                say!(text, "{} = {raw};", self.component(&name, component));
            }
            say!(text, "{} = {name};", self.vector(text, at, nth));
        }
    }
}
