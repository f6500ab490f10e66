//! A redb file that is only read. What is written to it stays in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redb::{BackendError, StorageBackend};

const PAGE_BYTES: u16 = 4096;

#[derive(Debug)]
pub struct Overlay(Mutex<Pages>);

#[derive(Debug)]
struct Pages {
    file: File,
    /// How much of the file still shows. Zeros follow.
    shown_bytes: u64,
    length: u64,
    /// By their offsets.
    written: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub fn over(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self(Pages { file, shown_bytes: length, length, written: BTreeMap::new() }.into()))
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pages {
    /// The whole pages that hold a range: where they start, their bytes, and how far in the range begins.
    fn around(&self, offset: u64, length: usize) -> io::Result<(u64, Vec<u8>, usize)> {
        if offset.saturating_add(length as u64) > self.length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let lead = usize::try_from(offset % u64::from(PAGE_BYTES)).unwrap_or_default();
        let start = offset - lead as u64;
        let mut bytes = vec![0; (lead + length).next_multiple_of(PAGE_BYTES.into())];
        for (at, page) in
            (start..).step_by(PAGE_BYTES.into()).zip(bytes.chunks_mut(PAGE_BYTES.into()))
        {
            if let Some(written) = self.written.get(&at) {
                page.copy_from_slice(written);
            } else {
                let shown = self.shown_bytes.saturating_sub(at).min(PAGE_BYTES.into());
                let shown = page.get_mut(..usize::try_from(shown).unwrap_or_default());
                self.file.read_exact_at(shown.unwrap_or_default(), at)?;
            }
        }
        Ok((start, bytes, lead))
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.pages().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (_, bytes, lead) = self.pages().around(offset, out.len())?;
        Ok(io::Read::read_exact(&mut bytes.get(lead..).unwrap_or_default(), out)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut pages = self.pages();
        let (start, mut bytes, lead) = pages.around(offset, data.len())?;
        io::Write::write_all(&mut bytes.get_mut(lead..).unwrap_or_default(), data)?;
        let changed = bytes.chunks(PAGE_BYTES.into()).map(<[u8]>::to_vec);
        pages.written.extend((start..).step_by(PAGE_BYTES.into()).zip(changed));
        Ok(())
    }

    /// redb's files are whole pages.
    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut pages = self.pages();
        pages.written.retain(|at, _| *at < length);
        (pages.length, pages.shown_bytes) = (length, pages.shown_bytes.min(length));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_a_copy_would_and_leaves_its_file_alone() {
        let (mut random, path) =
            (fastrand::Rng::with_seed(1), tempfile::NamedTempFile::new().unwrap());
        let original: Vec<_> = (0..5 * 4096).map(|_| random.u8(..)).collect();
        std::fs::write(&path, &original).unwrap();
        let (overlay, mut copy) =
            (Overlay::over(File::open(&path).unwrap()).unwrap(), original.clone());
        for _ in 0..500 {
            let start = random.usize(..copy.len());
            let range = start..random.usize(start..=copy.len());
            let mut bytes = vec![random.u8(..); range.len()];
            match random.u8(..8) {
                0 => {
                    copy.resize(random.usize(3..9) * 4096, 0);
                    overlay.set_len(copy.len() as u64).unwrap();
                }
                1 => {
                    overlay.write(start as u64, &bytes).unwrap();
                    copy[range].copy_from_slice(&bytes);
                }
                _ => {
                    overlay.read(start as u64, &mut bytes).unwrap();
                    assert!(bytes == copy[range]);
                }
            }
        }
        assert!(overlay.read(copy.len() as u64, &mut [0]).is_err());
        assert!(std::fs::read(&path).unwrap() == original);
    }
}
