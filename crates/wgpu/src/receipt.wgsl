// Advances the number of the last submission that has run, if the one before has run too.

struct Receipt {
    // Copied in by each submission, along with its other bytes.
    current: u32,
    last: u32,
}

@group(0) @binding(0) var<storage, read_write> receipt: Receipt;

@compute @workgroup_size(1)
fn sign() {
    if receipt.current == receipt.last + 1 {
        receipt.last = receipt.current;
    }
}
