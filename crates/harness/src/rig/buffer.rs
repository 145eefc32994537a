//! One buffer of a rig: operands, and guards at every position that they do not take.

use std::ops::Range;
use std::time::{Duration, Instant};

use crosskern_core::{Buffer, Executor, Result, host_buffer};
use crosskern_ops::Layout;
use rayon::prelude::*;

use super::{Contents, Trespass};

/// Elements per parallel task.
const BLOCK: usize = 1 << 14;

/// An operand in a buffer.
pub(super) struct Member {
    /// Its index among the operands of the rig.
    pub operand: usize,
    name: String,
    pub span: Range<usize>,
    /// Which positions of the span it takes, if not all.
    taken: Option<Vec<bool>>,
    /// What was last loaded into it.
    contents: Option<Contents>,
    /// Whether it is known to hold that still.
    is_intact: bool,
}

/// Whether `layout` takes every position from its lowest element to its highest.
pub(crate) fn has_no_gaps(layout: &Layout) -> bool {
    let axes = layout.strides().iter().zip(layout.shape());
    let mut axes: Vec<_> = axes.map(|(by, &size)| (by.unsigned_abs(), size)).collect();
    axes.retain(|&(stride, size)| stride != 0 && size > 1);
    axes.sort_unstable();
    let follows = |step, &(stride, size): &(usize, usize)| (stride == step).then(|| step * size);
    axes.iter().try_fold(1, follows).is_some()
}

impl Member {
    pub fn new(operand: usize, name: &str, layout: &Layout) -> Self {
        let span = layout.span();
        let taken = (!has_no_gaps(layout)).then(|| {
            let mut taken = vec![false; span.len()];
            let positions = layout.positions();
            positions.for_each(|position| taken[position - span.start] = true);
            taken
        });
        Self {
            operand,
            name: name.into(),
            span,
            taken,
            contents: None,
            is_intact: false,
        }
    }

    fn takes(&self, position: usize) -> bool {
        let taken = |taken: &Vec<bool>| taken[position - self.span.start];
        self.span.contains(&position) && self.taken.as_ref().is_none_or(taken)
    }

    fn fills(&self, range: &Range<usize>) -> bool {
        self.taken.is_none() && self.span.start <= range.start && range.end <= self.span.end
    }
}

/// The changes in a part of a buffer: the least and the greatest position of each kind.
#[derive(Clone, Copy, Default)]
struct Changes {
    before: Option<usize>,
    after: Option<usize>,
    gap: Option<usize>,
    input: Option<usize>,
}

impl Changes {
    /// Joins the changes of a part with those of a later part.
    fn then(self, later: Self) -> Self {
        Self {
            before: self.before.or(later.before),
            after: later.after.or(self.after),
            gap: self.gap.or(later.gap),
            input: self.input.or(later.input),
        }
    }
}

pub(super) struct Guarded {
    pub buffer: Buffer,
    /// Bytes per element.
    pub size: usize,
    len: usize,
    pub members: Vec<Member>,
    guard: Option<Contents>,
    /// Whether the guards are known to hold `guard`.
    is_intact: bool,
    /// The whole buffer as last fetched, if an output lies in it.
    pub fetched: Vec<u8>,
    /// What the last upload and the last download into `fetched` took.
    pub upload: Duration,
    pub download: Duration,
}

impl Guarded {
    /// # Safety
    ///
    /// Nothing may read the buffer before [`load`](Self::load) has succeeded.
    pub unsafe fn new(
        device: &dyn Executor,
        size: usize,
        len: usize,
        members: Vec<Member>,
    ) -> Result<Self> {
        Ok(Self {
            // SAFETY: the caller loads it first, and the first load writes all of it.
            buffer: unsafe { device.alloc((len as u64).saturating_mul(size as u64)) }?,
            size,
            len,
            members,
            guard: None,
            is_intact: false,
            fetched: Vec::new(),
            upload: Duration::ZERO,
            download: Duration::ZERO,
        })
    }

    pub fn bytes(&self) -> usize {
        self.len * self.size
    }

    /// Makes the next load write all of `operand`.
    pub fn forget(&mut self, operand: usize) {
        let members = self.members.iter_mut().filter(|it| it.operand == operand);
        members.for_each(|member| member.is_intact = false);
    }

    /// Marks everything as unknown, and returns what was known.
    pub fn distrust(&mut self) -> Vec<bool> {
        let members = self.members.iter_mut().map(|it| &mut it.is_intact);
        let all = members.chain([&mut self.is_intact]);
        all.map(std::mem::take).collect()
    }

    /// Takes back what [`distrust`](Self::distrust) returned.
    pub fn trust(&mut self, known: Vec<bool>) {
        let members = self.members.iter_mut().map(|it| &mut it.is_intact);
        let all = members.chain([&mut self.is_intact]);
        all.zip(known).for_each(|(is_intact, was)| *is_intact = was);
    }

    /// Uploads, through `piece`, what the buffer does not hold yet of `inside`, which has the
    /// contents of each operand of the rig, and of `guard`.
    pub fn load(
        &mut self,
        device: &dyn Executor,
        inside: &[Contents],
        guard: &Contents,
        piece: &mut [u8],
    ) -> Result<()> {
        let is_new =
            |it: &&Member| !it.is_intact || it.contents.as_ref() != Some(&inside[it.operand]);
        let hull = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        let spans = self.members.iter().filter(is_new).map(|it| it.span.clone());
        let stale = match self.is_intact && self.guard.as_ref() == Some(guard) {
            true => spans.filter(|span| !span.is_empty()).reduce(hull),
            false => Some(0..self.len),
        };
        for member in &mut self.members {
            member.contents = Some(inside[member.operand].clone());
        }
        self.guard = Some(guard.clone());
        let known = vec![true; self.distrust().len()];
        if let Some(stale) = stale {
            self.upload = Duration::ZERO;
            for range in pieces(stale, piece.len() / self.size) {
                let bytes = &mut piece[..range.len() * self.size];
                let blocks = bytes.par_chunks_mut(BLOCK * self.size).enumerate();
                blocks.for_each(|(at, block)| self.paint(range.start + at * BLOCK, block, &[]));
                let began = Instant::now();
                device.upload(&self.buffer, (range.start * self.size) as u64, bytes)?;
                device.sync()?;
                self.upload += began.elapsed();
            }
        }
        self.trust(known);
        Ok(())
    }

    /// Fills `bytes` with what was loaded from position `first` on, as if the `skipped` operands
    /// were guards.
    fn paint(&self, first: usize, bytes: &mut [u8], skipped: &[usize]) {
        let (size, range) = (self.size, first..first + bytes.len() / self.size);
        let members = || (self.members.iter()).filter(|it| !skipped.contains(&it.operand));
        if let Some(guard) = &self.guard
            && !members().any(|member| member.fills(&range))
        {
            guard.paint(size, 0, first, bytes);
        }
        for member in members() {
            let (start, end) = (first.max(member.span.start), range.end.min(member.span.end));
            let Some(contents) = member.contents.as_ref().filter(|_| start < end) else {
                continue;
            };
            let part = &mut bytes[(start - first) * size..(end - first) * size];
            if member.taken.is_none() {
                contents.paint(size, member.span.start, start, part);
                continue;
            }
            let mut whole = vec![0; part.len()];
            contents.paint(size, member.span.start, start, &mut whole);
            let elements = part.chunks_exact_mut(size).zip(whole.chunks_exact(size));
            let taken = (start..).zip(elements).filter(|it| member.takes(it.0));
            taken.for_each(|(_, (to, from))| to.copy_from_slice(from));
        }
    }

    /// Downloads the buffer, through `piece` unless one of the `outputs` lies in it, and compares all
    /// but those with what was loaded.
    pub fn inspect(
        &mut self,
        device: &dyn Executor,
        outputs: &[usize],
        piece: &mut [u8],
    ) -> Result<Vec<Trespass>> {
        let mut changes = Changes::default();
        if self.members.iter().any(|it| outputs.contains(&it.operand)) {
            if self.fetched.is_empty() {
                self.fetched = host_buffer(self.bytes())?;
                // This touches the pages, which keeps their faults out of the download's time.
                self.fetched.par_chunks_mut(BLOCK).for_each(|it| it.fill(1));
            }
            let began = Instant::now();
            device.download(&self.buffer, 0, &mut self.fetched)?;
            self.download = began.elapsed();
            changes = self.compare(0, &self.fetched, outputs);
        } else {
            for range in pieces(0..self.len, piece.len() / self.size) {
                let bytes = &mut piece[..range.len() * self.size];
                device.download(&self.buffer, (range.start * self.size) as u64, bytes)?;
                changes = changes.then(self.compare(range.start, bytes, outputs));
            }
        }
        Ok(self.describe(changes))
    }

    /// The changes in `found`, which holds the elements from position `first` on.
    fn compare(&self, first: usize, found: &[u8], outputs: &[usize]) -> Changes {
        let (size, last) = (self.size, self.last());
        let in_block = |(at, found): (usize, &[u8])| {
            let (first, mut changes) = (first + at * BLOCK, Changes::default());
            let range = first..first + found.len() / size;
            let written = || (self.members.iter()).filter(|it| outputs.contains(&it.operand));
            if written().any(|member| member.fills(&range)) {
                return changes;
            }
            let mut loaded = vec![0; found.len()];
            self.paint(first, &mut loaded, outputs);
            for member in written().filter(|member| member.taken.is_none()) {
                let clamped = |end: usize| (end.clamp(first, range.end) - first) * size;
                let free = clamped(member.span.start)..clamped(member.span.end);
                loaded[free.clone()].copy_from_slice(&found[free]);
            }
            if loaded == found {
                return changes;
            }
            let pairs = loaded.chunks_exact(size).zip(found.chunks_exact(size));
            for (position, _) in range.zip(pairs).filter(|(_, (then, now))| then != now) {
                match self.members.iter().find(|member| member.takes(position)) {
                    Some(member) if outputs.contains(&member.operand) => {}
                    Some(_) => changes.input = changes.input.or(Some(position)),
                    None if position < last.span.start => {
                        changes.before = changes.before.or(Some(position));
                    }
                    None if position >= last.span.end => changes.after = Some(position),
                    None => changes.gap = changes.gap.or(Some(position)),
                }
            }
            changes
        };
        let blocks = found.par_chunks(BLOCK * size).enumerate();
        blocks.map(in_block).reduce(Changes::default, Changes::then)
    }

    /// The operand from which the guards are counted: the output, where two share the buffer.
    fn last(&self) -> &Member {
        &self.members[self.members.len() - 1]
    }

    fn describe(&self, changes: Changes) -> Vec<Trespass> {
        let Member { name, span, .. } = self.last();
        let outside = changes.before.or(changes.after).map(|_| Trespass::Outside {
            name: name.clone(),
            before: changes.before.map(|position| span.start - position),
            after: changes.after.map(|position| position - span.end + 1),
        });
        let gap = changes.gap.map(|position| Trespass::Gap {
            name: name.clone(),
            position: position - span.start,
        });
        let input = changes.input.and_then(|position| {
            let owner = self.members.iter().find(|member| member.takes(position))?;
            Some(Trespass::Input {
                name: owner.name.clone(),
                position: position - owner.span.start,
            })
        });
        [outside, gap, input].into_iter().flatten().collect()
    }
}

/// `range` in parts of at most `len`.
fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    (range.step_by(len)).map(move |start| start..end.min(start + len))
}
