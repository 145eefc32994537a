//! Prints the work on a thread's tile of sums.

use std::ops::Range;

use super::memory::Place;
use super::{LANES, NAMES, Printer, combination, digit};
use crate::gpu::boxed::shape::Chunk;
use crate::gpu::boxed::{BATCH, K, M, N};
use crate::gpu::print::dialect::say;
use crate::program::{A, B, C};

/// The multiply-adds and the reads that a loop's body has at the most. More take long to compile.
const UNROLLED: [usize; 2] = [640, 64];

/// Rows or columns of a tile that are written to local memory together.
struct Piece {
    indices: Range<usize>,
    /// Its offset there: a variable, and a constant.
    base: String,
    constant: usize,
    exists: Vec<String>,
}

impl Printer<'_> {
    pub(super) fn start_sums(&mut self) {
        for (group, name) in LANES.into_iter().enumerate() {
            let digits = self.boxed.digits().filter(|it| it.group == group);
            let terms = digits.map(|it| {
                (
                    digit("thread", it.place, Some(it.radix)),
                    it.weight as isize,
                )
            });
            self.out.constant("i32", name, combination(terms));
        }
        let [rows, columns] = self.boxed.tile;
        for nth in 0..rows * columns {
            self.out
                .variable("real", format!("sum{}_{}", nth / columns, nth % columns), 0);
        }
    }

    /// Adds the products of the stage `nth` to the sums.
    pub(super) fn multiply(&mut self, nth: &str) {
        let (boxed, terms) = (self.boxed, self.boxed.step_terms());
        // An input has a source for each width of its chunks.
        let mut sources = Vec::new();
        for input in [A, B] {
            let pitches = self.staging.operands[input].pitches;
            let mut widths = Vec::from_iter(boxed.chunks(input).map(|chunk| chunk.width));
            widths.dedup();
            for width in widths {
                let lanes = [(BATCH, 1), (M + input, width), (K, terms)];
                let start =
                    combination(lanes.map(|(it, step)| (LANES[it], (step * pitches[it]) as isize)));
                let name = format!("{}_source{width}", NAMES[input]);
                self.out.variable(
                    "i32",
                    &name,
                    format!("{start} + {}", self.stage_of(input, nth)),
                );
                sources.push((name, pitches[K]));
            }
        }
        let (all, stride) = (boxed.extents()[K], boxed.k_lanes * terms);
        let reads = [A, B].map(|it| boxed.reads(it) * if boxed.along_k[it] { 1 } else { terms });
        let most = (UNROLLED[0] / (boxed.tile[0] * boxed.tile[1] * terms))
            .min(UNROLLED[1] / (reads[A] + reads[B]))
            .max(1);
        let (whole, mut done) = (all / stride, 0);
        if whole > most + most / 4 {
            // The body that leaves the fewest steps over, and of those the longest.
            let bodies = (most.div_ceil(2)..=most).rev();
            let body = bodies.min_by_key(|body| whole % body).unwrap_or(1);
            self.open_loop("lap", 0, whole / body, 1);
            (0..body).for_each(|step| self.step(step * stride, usize::MAX));
            for (source, pitch) in sources {
                say!(self.out, "{source} += {};", body * stride * pitch);
            }
            self.out.close();
            done = whole / body * body * stride;
        }
        for first in (done..all).step_by(stride) {
            self.step(first - done, all - first);
        }
    }

    /// Where the thread's `chunk` of `input` lies, `term` terms behind its source.
    fn source(&self, input: usize, chunk: Chunk, term: usize) -> Place {
        let (pitches, lanes) = (
            self.staging.operands[input].pitches,
            self.boxed.lanes()[M + input],
        );
        let constant = chunk.row(0, lanes) * pitches[M + input] + term * pitches[K];
        Place::local(format!("{}_source{}", NAMES[input], chunk.width), constant)
    }

    /// Multiplies one step, which starts `first` terms behind the sources and has at most `left` terms.
    fn step(&mut self, first: usize, left: usize) {
        let (boxed, terms) = (self.boxed, self.boxed.step_terms());
        let has_term = |term: usize| {
            let having = (left - term).div_ceil(terms);
            Vec::from_iter((having < boxed.k_lanes).then(|| format!("k_lane < {having}")))
        };
        self.guarded(&has_term(0), |it| {
            let lines = [A, B].map(|input| {
                let chunks = boxed.chunks(input).filter(|_| boxed.along_k[input]);
                Vec::from_iter(chunks.map(|chunk| it.read(&it.source(input, chunk, first), terms)))
            });
            for term in 0..terms.min(left) {
                let conditions = Some(has_term(term)).filter(|own| *own != has_term(0));
                it.guarded(&conditions.unwrap_or_default(), |it| {
                    let factors = [A, B].map(|input| match boxed.along_k[input] {
                        true => Vec::from_iter(lines[input].iter().map(|line| line[term].clone())),
                        false => (boxed.chunks(input))
                            .flat_map(|chunk| {
                                it.read(&it.source(input, chunk, first + term), chunk.width)
                            })
                            .collect(),
                    });
                    it.outer_product(&factors);
                });
            }
        });
    }

    /// Goes to and fro along the tile's short side. Each multiply-add then shares a factor with the one
    /// before, which NVIDIA's units keep and need not fetch again.
    fn outer_product(&mut self, [rows, columns]: &[Vec<String>; 2]) {
        let (long, short) = (rows.len().max(columns.len()), rows.len().min(columns.len()));
        for outer in 0..long {
            for step in 0..short {
                let inner = if outer % 2 == 0 {
                    step
                } else {
                    short - 1 - step
                };
                let (i, j) = if rows.len() == long {
                    (outer, inner)
                } else {
                    (inner, outer)
                };
                say!(self.out, "sum{i}_{j} += {} * {};", rows[i], columns[j]);
            }
        }
    }

    /// The offset in the output's box of this `index` of `group`.
    fn offset_in_box(&self, group: usize, index: &str) -> String {
        let (axes, mut place) = (self.staging.output_axes(self.boxed, group), 1);
        combination(axes.iter().enumerate().map(|(nth, &(extent, stride))| {
            place *= extent;
            let radix = (nth + 1 < axes.len()).then_some(extent);
            (digit(index, place / extent, radix), stride as isize)
        }))
    }

    /// The pieces of the tile along `group`.
    fn tile_pieces(&mut self, group: usize) -> Vec<Piece> {
        let (boxed, lane, mut pieces) = (self.boxed, LANES[group], Vec::new());
        let (lanes, axes) = (boxed.lanes()[group], self.staging.output_axes(boxed, group));
        let has_vectors = self.staging.written_along(boxed) == Some(group);
        for chunk in boxed.chunks(group - M) {
            let width = if has_vectors { chunk.width } else { 1 };
            for within in (0..chunk.width).step_by(width) {
                let (own, first) = (chunk.first + within, chunk.row(0, lanes) + within);
                let (base, constant) = match axes[..] {
                    [(_, stride)] => (format!("{lane} * {}", chunk.width * stride), first * stride),
                    _ => {
                        let offset = self
                            .offset_in_box(group, &format!("{lane} * {} + {first}", chunk.width));
                        self.out
                            .constant("i32", format!("place{group}_{own}"), offset);
                        (format!("place{group}_{own}"), 0)
                    }
                };
                let having = boxed.extents()[group]
                    .saturating_sub(first)
                    .div_ceil(chunk.width);
                pieces.push(Piece {
                    indices: own..own + width,
                    exists: Vec::from_iter((having < lanes).then(|| format!("{lane} < {having}"))),
                    base,
                    constant,
                });
            }
        }
        pieces
    }

    /// Writes the thread's sums to the output's box in local memory, with `alpha` if they are whole.
    pub(super) fn stage_sums(&mut self) {
        let (boxed, apart) = (self.boxed, self.staging.operands[C].pitches[K]);
        let matrix = self.offset_in_box(BATCH, LANES[BATCH]);
        self.out
            .constant("i32", "matrix", format!("{matrix} + k_lane * {apart}"));
        let [rows, columns] = [M, N].map(|group| self.tile_pieces(group));
        let active: usize = boxed.lanes().iter().product();
        let is_active =
            Vec::from_iter((active < boxed.threads()).then(|| format!("thread < {active}")));
        let factor = &if boxed.k_lanes == 1 {
            self.out.argument("alpha") + " * "
        } else {
            String::new()
        };
        let write = |it: &mut Self, row: &Piece, column: &Piece| {
            let of_row = |i| {
                column
                    .indices
                    .clone()
                    .map(move |j| format!("{factor}sum{i}_{j}"))
            };
            let place = Place::local(
                format!("matrix + {} + {}", row.base, column.base),
                row.constant + column.constant,
            );
            it.write(
                &place,
                &Vec::from_iter(row.indices.clone().flat_map(of_row)),
            );
        };
        // Pieces under the same conditions share a branch.
        let is_alike = |x: &Piece, y: &Piece| x.exists == y.exists;
        for rows in rows.chunk_by(is_alike) {
            for columns in columns.chunk_by(is_alike) {
                self.guarded(
                    &[&is_active[..], &rows[0].exists, &columns[0].exists].concat(),
                    |it| {
                        for row in rows {
                            columns.iter().for_each(|column| write(it, row, column));
                        }
                    },
                );
            }
        }
    }
}
