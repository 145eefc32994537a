//! Whatever happens to the folder, a read gives what was written or nothing.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use crosskern_disk::DiskCache;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn cache(most_bytes: u64) -> (tempfile::TempDir, DiskCache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = DiskCache::new(folder.path().into(), most_bytes);
    (folder, cache)
}

#[test]
fn every_truncation_and_changed_byte_is_a_miss() {
    let (folder, cache) = cache(1 << 20);
    cache.write("key", &[b"one", b""]).unwrap();
    assert_eq!(cache.read("key"), Some([b"one".into(), vec![]]));
    assert_eq!(cache.read::<1>("key"), None);
    let path = files(folder.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x80;
        for damaged in [&whole[..at], &changed] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.read::<2>("key"), None, "byte {at}");
        }
    }
    cache.write("key", &[b"two"]).unwrap();
    assert_eq!(cache.read("key"), Some([b"two".into()]));
}

#[test]
fn an_entry_under_the_name_of_another_is_a_miss() {
    let (folder, cache) = cache(1 << 20);
    cache.write("a", &[b"1"]).unwrap();
    cache.write("b", &[b"2"]).unwrap();
    let paths = files(folder.path());
    fs::copy(&paths[0], &paths[1]).unwrap();
    let hits = ["a", "b"].map(|key| cache.read::<1>(key));
    assert_eq!(hits.iter().flatten().count(), 1);
}

#[test]
fn concurrent_writers_leave_whole_entries() {
    let (folder, cache) = cache(1 << 20);
    thread::scope(|scope| {
        for writer in 0..4_u8 {
            let cache = &cache;
            scope.spawn(move || {
                for _ in 0..25 {
                    cache.write("key", &[&[writer; 10_000]]).unwrap();
                    let [value] = cache.read("key").unwrap();
                    assert_eq!(value, [value[0]; 10_000]);
                }
            });
        }
    });
    assert_eq!(files(folder.path()).len(), 1);
}

#[test]
fn a_folder_that_cannot_be_made_is_a_miss() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cache = DiskCache::kernels(file.path());
    assert!(cache.write("key", &[b"value"]).is_err());
    assert_eq!(cache.read::<1>("key"), None);
    assert_eq!(cache.clear().unwrap(), 0);
}

#[test]
fn the_least_recently_used_go_and_foreign_files_stay() {
    let (folder, cache) = cache(2 * 4096);
    cache.write("used", &[]).unwrap();
    cache.write("idle", &[]).unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, [0; 10_000]).unwrap();
    for path in files(folder.path()) {
        let file = fs::File::options().write(true).open(path).unwrap();
        let past = SystemTime::now() - Duration::from_secs(60);
        file.set_modified(past).unwrap();
    }
    cache.read::<0>("used").unwrap();
    cache.write("new", &[]).unwrap();
    let hits = ["used", "idle", "new"].map(|key| cache.read::<0>(key).is_some());
    assert_eq!(hits, [true, false, true]);
    assert_eq!(cache.clear().unwrap(), 2);
    assert_eq!(files(folder.path()), [notes]);
}

#[test]
fn an_entry_larger_than_its_cache_or_without_an_end_is_a_miss() {
    let (folder, roomy) = cache(1 << 20);
    roomy.write("key", &[&[7; 5000]]).unwrap();
    assert_eq!(roomy.read("key"), Some([vec![7; 5000]]));
    let tight = DiskCache::new(folder.path().into(), 4096);
    assert_eq!(tight.read::<1>("key"), None);
    #[cfg(unix)]
    {
        let path = files(folder.path()).remove(0);
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("/dev/zero", &path).unwrap();
        assert_eq!(roomy.read::<1>("key"), None);
        roomy.write("key", &[b"new"]).unwrap();
        assert_eq!(roomy.read("key"), Some([b"new".into()]));
    }
}

#[test]
fn the_draft_of_a_killed_writer_goes_and_that_of_a_living_one_stays() {
    let (folder, cache) = cache(1 << 20);
    let drafts = [("dead", 7200), ("living", 0)].map(|(writer, age)| {
        let path = folder.path().join(format!("draft-{writer}.crosskern1"));
        let written = SystemTime::now() - Duration::from_secs(age);
        let file = fs::File::create(&path).unwrap();
        file.set_modified(written).unwrap();
        path
    });
    cache.write("key", &[]).unwrap();
    assert_eq!(drafts.map(|path| path.exists()), [false, true]);
}
