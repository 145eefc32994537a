//! Copies any range of bytes between host and device, though wgpu copies only whole words.

use std::sync::{Arc, mpsc};

use crosskern_core::Result;
use parking_lot::Mutex;
use wgpu::{Buffer, BufferUsages};

use crate::queue::{Queue, Write};
use crate::staging::PIECE;

const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;
/// The start of the readback buffer holds a receipt. Data follows on a cache line of its own.
const HEAD: usize = 256;

pub(crate) struct Copier {
    readback: Mutex<Readback>,
    queue: Arc<Queue>,
}

struct Readback {
    /// Made at the start, so that results can be read when memory has run out.
    buffer: Buffer,
    /// The last submission that is known to have run.
    confirmed: u32,
}

impl Copier {
    pub fn new(queue: &Arc<Queue>) -> Result<Self> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        // An unaligned piece reaches into one more word.
        let buffer = queue.gpu.buffer((HEAD + PIECE + WORD) as u64, usage)?;
        Ok(Self {
            readback: Mutex::new(Readback {
                buffer,
                confirmed: 0,
            }),
            queue: Arc::clone(queue),
        })
    }

    pub fn write(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let to_word = (offset.next_multiple_of(WORD as u64) - offset) as usize;
        let (head, rest) = data.split_at(to_word.min(data.len()));
        let (words, tail) = rest.split_at(rest.len() / WORD * WORD);
        self.patch(buffer, offset, head)?;
        let mut at = offset + head.len() as u64;
        for piece in words.chunks(PIECE) {
            self.write_words(buffer, at, piece)?;
            at += piece.len() as u64;
        }
        self.patch(buffer, at, tail)
    }

    fn write_words(&self, buffer: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let write = Write {
            bytes,
            targets: &[buffer],
            offset,
        };
        self.queue.submit("upload", write, |_| ()).map(drop)
    }

    /// Replaces part of one word.
    fn patch(&self, buffer: &Buffer, offset: u64, part: &[u8]) -> Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        let (skip, mut word) = (offset % WORD as u64, [0; WORD]);
        let start = offset - skip;
        self.read(buffer, start, &mut word)?;
        word[skip as usize..][..part.len()].copy_from_slice(part);
        self.write_words(buffer, start, &word)
    }

    pub fn read(&self, buffer: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        let mut readback = self.readback.lock();
        let mut pieces = (offset..).step_by(PIECE).zip(data.chunks_mut(PIECE));
        pieces.try_for_each(|(at, piece)| self.fetch(&mut readback, Some((buffer, at)), piece))
    }

    /// Waits for all that is submitted, and fails if any of it has not run.
    pub fn finish(&self) -> Result<()> {
        if self.queue.receipts.is_some() {
            let mut readback = self.readback.lock();
            if readback.confirmed != self.queue.latest() {
                return self.fetch(&mut readback, None, &mut []);
            }
        }
        self.queue.gpu.wait()
    }

    /// Fills `piece` from an offset in a buffer, and checks the receipt if there are any.
    fn fetch(
        &self,
        readback: &mut Readback,
        source: Option<(&Buffer, u64)>,
        piece: &mut [u8],
    ) -> Result<()> {
        let Readback { buffer, confirmed } = readback;
        let Queue { gpu, receipts, .. } = &*self.queue;
        let skip = source.map_or(0, |(_, at)| (at % WORD as u64) as usize);
        let bytes = (skip + piece.len()).next_multiple_of(WORD) as u64;
        let range = ..HEAD as u64 + bytes;
        let mut fetch = || {
            let (sender, mapped) = mpsc::channel();
            let number = self
                .queue
                .submit("download", Write::default(), |commands| {
                    commands.sign();
                    let encoder = &mut commands.encoder;
                    if let Some((source, at)) = source {
                        let from = at - skip as u64;
                        encoder.copy_buffer_to_buffer(source, from, buffer, HEAD as u64, bytes);
                    }
                    // It is new only if the data before it is.
                    receipts.iter().for_each(|it| it.fetch(encoder, buffer));
                    encoder.map_buffer_on_submit(buffer, wgpu::MapMode::Read, range, move |end| {
                        let _ = sender.send(end);
                    });
                })?;
            gpu.wait()?;
            // Another thread's wait may be the one that runs the callback.
            let mapped = mapped.recv().unwrap_or(Err(wgpu::BufferAsyncError));
            mapped.map_err(|error| gpu.failure("download", error))?;
            let view = buffer.get_mapped_range(range);
            let view = view.map_err(|error| gpu.failure("download", error))?;
            if receipts.is_some() && view[..WORD] != number.to_le_bytes() {
                return Err(gpu.lose("the system ended some of its work, perhaps as too long"));
            }
            *confirmed = number;
            piece.copy_from_slice(&view[HEAD + skip..][..piece.len()]);
            Ok(())
        };
        let fetched = fetch();
        // A failure can leave the mapping made or pending, which would fail every later read.
        buffer.unmap();
        fetched
    }
}

#[cfg(test)]
mod tests {
    use crosskern_core::Backend;

    use super::*;
    use crate::Wgpu;

    /// No public call makes a submission fail. The contract's tests fail where a device is required.
    #[test]
    fn a_failed_copy_spoils_no_later_one() {
        for info in Wgpu::discover().unwrap_or_default() {
            let (Wgpu { gpu, copier, .. }, mut found) = (&Wgpu::open(&info).unwrap(), [0; 16]);
            let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let [gone, kept] = [(); 2].map(|()| gpu.buffer(16, usage).unwrap());
            gone.destroy();
            let refusal = copier.read(&gone, 0, &mut found).unwrap_err();
            assert!(refusal.to_string().contains("download failed"), "{refusal}");
            (0..20).for_each(|_| drop(copier.write(&gone, 0, &[1; 16]).unwrap_err()));
            copier.write(&kept, 0, &[7; 16]).unwrap();
            copier.read(&kept, 0, &mut found).unwrap();
            assert_eq!(found, [7; 16]);
        }
    }
}
