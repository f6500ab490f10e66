//! Fills small files and sets their attributes on a second core, while the first makes the next ones.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use super::build::set_on_open;
use super::{Attributes, at};

/// Handed over together. Three times as many descriptors may be open.
const BATCH: usize = 16;

pub struct SmallFile {
    pub path: PathBuf,
    pub file: File,
    pub bytes: Vec<u8>,
    pub attributes: Attributes,
}

impl SmallFile {
    fn finish(self) -> io::Result<()> {
        let filled = match self.bytes.iter().all(|byte| *byte == 0) {
            true => self.file.set_len(self.bytes.len() as u64),
            false => self.file.write_all_at(&self.bytes, 0),
        };
        filled
            .and_then(|()| set_on_open(self.file.as_fd(), &self.attributes))
            .map_err(|error| at(&self.path, &error))
    }
}

pub struct Finisher {
    batch: Vec<SmallFile>,
    batches: async_channel::Sender<Vec<SmallFile>>,
    worker: Option<JoinHandle<io::Result<()>>>,
}

impl Finisher {
    pub fn start() -> io::Result<Self> {
        let (batches, inbox) = async_channel::bounded(1);
        let worker = thread::Builder::new().name("finisher".to_owned()).spawn(move || {
            std::iter::from_fn(|| inbox.recv_blocking().ok())
                .flatten()
                .try_for_each(SmallFile::finish)
        })?;
        Ok(Self { batch: Vec::new(), batches, worker: Some(worker) })
    }

    pub fn add(&mut self, file: SmallFile) -> io::Result<()> {
        self.batch.push(file);
        if self.batch.len() >= BATCH
            && self.batches.send_blocking(std::mem::take(&mut self.batch)).is_err()
        {
            return self.wait();
        }
        Ok(())
    }

    /// Until every file is finished, or one has failed.
    pub fn wait(&mut self) -> io::Result<()> {
        self.batches.close();
        let stopped = || io::Error::other("its files were not finished");
        self.worker.take().ok_or_else(stopped)?.join().map_err(|_| stopped())??;
        self.batch.drain(..).try_for_each(SmallFile::finish)
    }
}

impl Drop for Finisher {
    /// A failed draft is purged next, and nothing may still be writing there.
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
