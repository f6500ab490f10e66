//! Sizes, in the grammar of Kubernetes quantities.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
const LARGEST: u64 = i64::MAX.unsigned_abs();
const LONGEST_TEXT: usize = 128;

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Quantity(pub u64);

/// Why a text is not a size.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{text:?} is not a size; {advice}")]
    Malformed { text: String, advice: String },
    #[error("{0:?} is out of range; a size is not negative and is less than 8Ei")]
    OutOfRange(String),
}

impl Quantity {
    /// The size rounded for reading, such as `1.5Gi`.
    pub fn rounded(self) -> String {
        let Some((unit, suffix)) = units(1024, BINARY).filter(|(unit, _)| self.0 >= *unit).last()
        else {
            return self.0.to_string();
        };
        let tenths = (u128::from(self.0) * 10 + u128::from(unit / 2)) / u128::from(unit);
        match tenths % 10 {
            0 => format!("{}{suffix}", tenths / 10),
            tenth => format!("{}.{tenth}{suffix}", tenths / 10),
        }
    }
}

fn units(base: u64, suffixes: [&'static str; 6]) -> impl Iterator<Item = (u64, &'static str)> {
    (1..=6).map(move |power| base.pow(power)).zip(suffixes)
}

/// The exact size, in the largest unit that divides it.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, suffix) = units(1024, BINARY)
            .chain(units(1000, DECIMAL))
            .filter(|(unit, _)| self.0 != 0 && self.0.is_multiple_of(*unit))
            .max()
            .unwrap_or((1, ""));
        write!(f, "{}{suffix}", self.0 / unit)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.trim_prefix(['+', '-']);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix).unwrap_or_default();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).collect();
        let is_number = !digits.is_empty() && !fraction.contains('.') && text.len() <= LONGEST_TEXT;
        let Some((factor, exponent)) = scale(suffix).filter(|_| is_number) else {
            return Err(QuantityError::Malformed {
                text: text.chars().take(LONGEST_TEXT).collect(),
                advice: advice(number, suffix, is_number),
            });
        };
        let exponent = i64::from(exponent) - i64::try_from(fraction.len()).unwrap_or_default();
        ceiling(&digits, factor, exponent)
            .filter(|bytes| *bytes <= LARGEST && (*bytes == 0 || !text.starts_with('-')))
            .map(Self)
            .ok_or_else(|| QuantityError::OutOfRange(text.to_owned()))
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u64, i32)> {
    let small = [("", 0), ("m", -3), ("u", -6), ("n", -9)];
    if let Some((_, exponent)) = small.into_iter().find(|(name, _)| *name == suffix) {
        return Some((1, exponent));
    }
    match units(1024, BINARY).chain(units(1000, DECIMAL)).find(|(_, name)| *name == suffix) {
        Some((unit, _)) => Some((unit, 0)),
        None => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// `digits * factor * 10^exponent`, rounded up. Long multiplication keeps any precision exact.
fn ceiling(digits: &[u8], factor: u64, exponent: i64) -> Option<u64> {
    let mut digits = digits.iter().rev().map(|digit| u128::from(digit - b'0')).peekable();
    let (mut total, mut carry, mut inexact, mut place) = (0_u128, 0_u128, false, exponent);
    while digits.peek().is_some() || carry > 0 {
        carry += digits.next().unwrap_or(0) * u128::from(factor);
        let digit = carry % 10;
        carry /= 10;
        if place < 0 {
            inexact |= digit != 0;
        } else if digit != 0 {
            let weight = 10_u128.checked_pow(place.try_into().ok()?)?;
            total = total.checked_add(weight.checked_mul(digit)?)?;
        }
        place += 1;
    }
    total.checked_add(inexact.into())?.try_into().ok()
}

fn advice(number: &str, suffix: &str, is_number: bool) -> String {
    let unit = suffix.trim().to_lowercase();
    let unit = unit.trim_suffix('b');
    let spelled = |names: [&'static str; 6], unit: &str| {
        names.into_iter().find(|name| is_number && name.eq_ignore_ascii_case(unit))
    };
    match (spelled(BINARY, unit), spelled(BINARY, &format!("{unit}i")), spelled(DECIMAL, unit)) {
        (Some(binary), ..) => format!("did you mean \"{number}{binary}\"?"),
        (_, Some(binary), Some(decimal)) => {
            format!("did you mean \"{number}{binary}\" or \"{number}{decimal}\"?")
        }
        _ => "write a number and a unit, such as \"10Gi\" or \"500M\"".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_reads_them() {
        for (text, bytes) in [
            ("5", 5),
            ("5.", 5),
            (".5Ki", 512),
            ("+5.5", 6),
            ("0.5Gi", 1 << 29),
            ("2E", 2_000_000_000_000_000_000),
            ("2E3", 2000),
            ("2e-3", 1),
            ("100m", 1),
            ("1n", 1),
            ("0e999999", 0),
            ("-0", 0),
            ("1.000000000000000000000000000000000000000000001Gi", (1 << 30) + 1),
            ("9223372036854775807", LARGEST),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(bytes)), "{text}");
        }
    }

    #[test]
    fn a_bad_size_is_refused_with_the_likely_spelling() {
        for (text, expected) in [
            ("10GB", r#"did you mean "10Gi" or "10G"?"#),
            ("2K", r#"did you mean "2Ki" or "2k"?"#),
            ("10 GiB", r#"did you mean "10Gi"?"#),
            ("10gi", r#"did you mean "10Gi"?"#),
            ("", "a number and a unit"),
            ("Gi", "a number and a unit"),
            ("1.2.3", "a number and a unit"),
            ("1,5Gi", "a number and a unit"),
            ("1e3Ki", "a number and a unit"),
            ("8Ei", "out of range"),
            ("1e2147483647", "out of range"),
            ("-1", "out of range"),
        ] {
            let error = text.parse::<Quantity>().unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn any_size_agrees_with_plain_arithmetic_and_survives_printing() {
        let mut random = fastrand::Rng::with_seed(1);
        let all: Vec<_> = units(1024, BINARY).chain(units(1000, DECIMAL)).collect();
        for _ in 0..5000 {
            let (thousandths, (unit, suffix)) = (random.u64(..20_000_000), all[random.usize(..12)]);
            let text = format!("{}.{:03}{suffix}", thousandths / 1000, thousandths % 1000);
            let exact = (u128::from(thousandths) * u128::from(unit)).div_ceil(1000);
            let expected = u64::try_from(exact).ok().filter(|bytes| *bytes <= LARGEST);
            assert_eq!(text.parse().ok(), expected.map(Quantity), "{text}");
            if let Some(size) = expected.map(Quantity) {
                assert_eq!(size.to_string().parse(), Ok(size));
            }
        }
    }

    #[test]
    fn rounding_keeps_one_decimal() {
        for (bytes, text) in [(0, "0"), (1023, "1023"), (1536, "1.5Ki"), (u64::MAX, "16Ei")] {
            assert_eq!(Quantity(bytes).rounded(), text);
        }
    }
}
