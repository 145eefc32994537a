//! Each array of an archive has the elements that its header gives, or is refused. None takes more memory than deflating explains.

#![no_main]

use crosskern_check::npy::Input;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    for array in Input::open_all(file.path()).into_iter().flatten() {
        let bytes = array.header.len * array.header.scalar.size;
        assert!(
            bytes <= 1033 * input.len() && !array.path.to_string_lossy().contains(char::is_control)
        );
        assert!(
            array
                .read_bytes()
                .ok()
                .is_none_or(|read| read.len() == bytes)
        );
    }
});
