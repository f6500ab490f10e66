//! The program under test.

use std::env;
use std::path::PathBuf;

pub fn binary() -> PathBuf {
    env::var_os("HOLDALL_BIN").map_or(env!("CARGO_BIN_EXE_holdall").into(), PathBuf::from)
}
