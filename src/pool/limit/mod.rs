//! How a volume's size is limited.

mod image;
pub mod quota;

pub use image::{Image, ImageTools};
