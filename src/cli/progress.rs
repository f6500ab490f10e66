//! A progress bar on stderr, for a terminal only.

use std::io::{self, IsTerminal, Read, Write};
use std::time::{Duration, Instant};

use crate::model::Quantity;

const WIDTH: u64 = 30;
const PAUSE: Duration = Duration::from_millis(200);

/// Counts the bytes that pass through `stream`.
pub struct Progress<S> {
    stream: S,
    /// A guess.
    total: Option<u64>,
    done: u64,
    /// `None` when no one is watching.
    drawn: Option<Instant>,
}

impl<S> Progress<S> {
    pub fn new(stream: S, total: Option<u64>) -> Self {
        Self { stream, total, done: 0, drawn: io::stderr().is_terminal().then(Instant::now) }
    }

    fn advance(&mut self, count: usize) {
        self.done += count as u64;
        if self.drawn.is_some_and(|at| at.elapsed() > PAUSE) {
            self.drawn = Some(Instant::now());
            self.draw("");
        }
    }

    fn draw(&self, end: &str) {
        let bar = self.total.map_or(String::new(), |total| {
            let share =
                |of: u64| self.done.saturating_mul(of).checked_div(total).unwrap_or(of).min(of);
            let cells: String =
                (0..WIDTH).map(|cell| if cell < share(WIDTH) { '#' } else { ' ' }).collect();
            format!("[{cells}] {:3}% ", share(100))
        });
        let _ = write!(io::stderr(), "\r{bar}{:<8}{end}", Quantity(self.done).rounded());
    }
}

impl<S> Drop for Progress<S> {
    fn drop(&mut self) {
        self.drawn.inspect(|_| self.draw("\n"));
    }
}

impl<S: Read> Read for Progress<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|count| self.advance(*count))
    }
}

impl<S: Write> Write for Progress<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes).inspect(|count| self.advance(*count))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
