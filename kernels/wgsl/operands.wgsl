// The bindings of a hand-written kernel's operands, and how their items are read and written as `real` or `real4`.
//
// Parameters, for X = A, B and C: X_FORMAT (0 for `real`, 1 for f16, 2 for bf16) and X_VECTOR (an
// item is four elements); SHARES_BUFFER; WINDOWS (these three and those of an epilogue).

fn widen_1(half: u32) -> f32 { return widen_f16(half); }
fn widen_2(half: u32) -> f32 { return widen_bf16(half); }
fn narrow_1(value: f32) -> u32 { return narrow_f16(value); }
fn narrow_2(value: f32) -> u32 { return narrow_bf16(value); }

#for X in A B C
#if $X_VECTOR
alias $X_item = real4;
#else
alias $X_item = real;
#end
#if $X_FORMAT == 0
alias $X_stored = $X_item;

fn $X_load(index: i32) -> $X_item {
    return $X_buffer[index];
}
#end
#for format in 1 2
#if $X_FORMAT == $format
#if $X_VECTOR
alias $X_stored = vec2<u32>;

fn $X_load(index: i32) -> real4 {
    let words = $X_buffer[index];
    return real4(widen_$format(words.x), widen_$format(words.x >> 16), widen_$format(words.y), widen_$format(words.y >> 16));
}
#else
alias $X_stored = $X_word;

fn $X_load(index: i32) -> real {
    return widen_$format($X_word_at(index >> 1) >> (16 * u32(index & 1)));
}
#end
#end
#end
#end

#for X in A B
alias $X_word = u32;
#if $X_FORMAT
#if $X_VECTOR == 0
fn $X_word_at(index: i32) -> u32 {
    return $X_buffer[index];
}
#end
#end
#end

#if C_FORMAT == 0
fn C_store(index: i32, value: C_item) {
    C_buffer[index] = value;
}
#end
#for format in 1 2
#if C_FORMAT == $format
#if C_VECTOR
fn C_store(index: i32, value: real4) {
    let low = vec2(narrow_$format(value.x), narrow_$format(value.z));
    C_buffer[index] = low | (vec2(narrow_$format(value.y), narrow_$format(value.w)) << vec2(16u));
}
#else
// The other half of the word may be another thread's, or no part of the output.
alias C_word = atomic<u32>;

fn C_word_at(index: i32) -> u32 {
    return atomicLoad(&C_buffer[index]);
}

fn C_store(index: i32, value: real) {
    let shift = 16 * u32(index & 1);
    atomicAnd(&C_buffer[index >> 1], ~(0xffffu << shift));
    atomicOr(&C_buffer[index >> 1], narrow_$format(value) << shift);
}
#end
#end
#end

// A buffer cannot be bound both as read-only and as writable, so with SHARES_BUFFER, which says that
// the output lies in an input's buffer, the inputs are declared writable too.
#if SHARES_BUFFER
@group(0) @binding(0) var<storage, read_write> A_buffer: array<A_stored>;
@group(0) @binding(1) var<storage, read_write> B_buffer: array<B_stored>;
#else
@group(0) @binding(0) var<storage, read> A_buffer: array<A_stored>;
@group(0) @binding(1) var<storage, read> B_buffer: array<B_stored>;
#end
@group(0) @binding(2) var<storage, read_write> C_buffer: array<C_stored>;
@group(0) @binding(WINDOWS) var<uniform> values: Values;
